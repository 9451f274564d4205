"""The ``backend`` fixture runs a test on each tensor engine that this machine supports."""

import ctypes
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EMULATOR_HEADER = Path(__file__).with_name("emulator.h")
# The sanitizer aborts on a misaligned vector load, as a GPU would.
COMPILER_OPTIONS = [
    "-shared",
    "-fPIC",
    "-std=c++14",
    "-fno-gnu-unique",
    "-fsanitize=alignment,signed-integer-overflow",
    "-fno-sanitize-recover",
]


class EmulatedModule:
    """A replacement for `driver.CudaModule` that compiles the same source for the CPU."""

    def __init__(self, source, library_path):
        for name in re.findall(r"(\w+)\(Arguments<\d+> arguments\)", source):
            source += (
                f'extern "C" void launch_{name}(int grid_size, int thread_count, void* arguments)'
                f"{{ launch({name}, grid_size, thread_count, arguments); }}\n"
            )
        command = ["g++", *COMPILER_OPTIONS, "-include", EMULATOR_HEADER, "-xc++", "-"]
        subprocess.run([*command, "-o", library_path], input=source, text=True, check=True)
        self._library = ctypes.CDLL(library_path)

    def launch(self, name, grid_size, thread_count, arguments):
        address = ctypes.c_void_p(arguments.ctypes.data)
        self._library[f"launch_{name}"](grid_size, thread_count, address)


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def require_gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def load_emulated_module(tmp_path_factory):
    """Return a replacement for `driver.load_module`."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs g++ on Linux")
    directory = tmp_path_factory.mktemp("kernels")
    modules = {}

    def load_module(source, device):
        if source not in modules:
            modules[source] = EmulatedModule(source, directory / f"{len(modules)}.so")
        return modules[source]

    return load_module


@pytest.fixture
def fuse_on_cpu(torch, monkeypatch):
    """Make ``engine="torch"`` select the engine that ``"auto"`` selects on a GPU."""
    from chainrule.engines.pytorch import devices, program

    def create_program(plan, dtype, device, create_runner):
        return program.TensorProgram(plan, dtype, device, devices.create_fused_step)

    monkeypatch.setattr(devices, "TensorProgram", create_program)


@pytest.fixture
def backend(request, torch, monkeypatch):
    """Return the keywords ``engine`` and ``device`` of a network."""
    engine, device = request.param.split("-")
    if device == "cuda":
        request.getfixturevalue("require_gpu")
    if device != "emulated":
        return {"engine": engine, "device": device}

    from chainrule.engines.pytorch import driver, fused

    monkeypatch.setattr(driver, "load_module", request.getfixturevalue("load_emulated_module"))
    request.getfixturevalue("fuse_on_cpu")
    # Small thread blocks emulate faster, and make even narrow layers span several tiles.
    monkeypatch.setattr(fused, "THREAD_COUNT", 64)
    monkeypatch.setattr(fused, "TARGET_ROW_TILE_COUNT", 4)
    return {"engine": "torch", "device": "cpu"}


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        backends = ["torch-cpu", "torch-cuda", "native-cuda"]
        if getattr(metafunc.module, "USES_EMULATOR", False):
            backends.append("native-emulated")
        metafunc.parametrize("backend", backends, indirect=True)
