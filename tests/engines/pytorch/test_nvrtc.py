"""NVIDIA's compiler accepts the generated source. These tests need no GPU."""

import numpy as np
import pytest
from factories import make_branched_architecture, make_branched_examples, make_random_model

import chainrule
from chainrule.formulas.activations import ACTIVATIONS

ELF_MAGIC = b"\x7fELF"


@pytest.fixture
def driver(torch):
    pytest.importorskip("cuda.bindings")
    from chainrule.engines.pytorch import driver

    return driver


@pytest.fixture(params=[0, -1], ids=["oldest_gpu", "newest_gpu"])
def cubins(request, driver, fuse_on_cpu, monkeypatch):
    """Make ``engine="torch"`` compile the fused kernels, but not run them. Return the binaries."""
    capability = divmod(driver.list_supported_architectures()[request.param], 10)
    binaries = []

    class CompiledModule:
        def __init__(self, source, device):
            binaries.append(driver.compile_cubin(source, capability))

        def launch(self, *arguments):
            pass

    monkeypatch.setattr(driver, "load_module", CompiledModule)
    return binaries


def test_training_step_with_every_activation_compiles(cubins):
    sizes = (8, *[8] * len(ACTIVATIONS), 3)
    network = chainrule.Network(sizes, list(ACTIVATIONS), dropout=0.1, engine="torch")
    network.fit(np.ones((4, 8)), [0, 1, 2, 0], epochs=1)
    assert cubins
    assert all(cubin.startswith(ELF_MAGIC) for cubin in cubins)


def test_gradient_of_every_kind_of_layer_compiles_in_float64(cubins):
    architecture = make_branched_architecture()
    model = make_random_model(architecture, np.float64, "torch")
    model.compute_gradient(make_branched_examples(architecture, 5, np.float64), 1.0, noise_key=1)
    assert [cubin[:4] for cubin in cubins] == [ELF_MAGIC]


def test_compiler_error_contains_the_log(driver):
    with pytest.raises(RuntimeError, match="undefined_name"):
        driver.compile_cubin("__global__ void kernel() { undefined_name(); }", (9, 0))
