import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

from chainrule.jit import compiler, disk_cache
from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.target import get_target

IR = "define i32 @answer() {\nret i32 42\n}"


@pytest.fixture
def cache_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("CHAINRULE_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def compile_and_call(ir=IR):
    function = CompiledFunction("answer", ir, get_target())
    return ctypes.CFUNCTYPE(ctypes.c_int)(function.address)()


def test_cached_function_is_loaded_without_generating_code(cache_directory, monkeypatch):
    assert compile_and_call() == 42
    assert compile_and_call(IR.replace("42", "43")) == 43
    monkeypatch.setattr(compiler, "_generate_code", None)
    assert compile_and_call() == 42


@pytest.mark.parametrize("kept_bytes", [0, 10, 100])
def test_damaged_entry_is_replaced(cache_directory, kept_bytes):
    compile_and_call()
    (path,) = cache_directory.iterdir()
    content = path.read_bytes()
    path.write_bytes(content[:kept_bytes])
    assert compile_and_call() == 42
    assert path.read_bytes() == content


def test_empty_variable_disables_the_cache(monkeypatch):
    monkeypatch.setenv("CHAINRULE_CACHE_DIR", "")
    disk_cache.write_entry("key", b"code")
    assert disk_cache.read_entry("key") is None


def test_unusable_directory_is_ignored(cache_directory):
    cache_directory.write_text("a file")
    assert compile_and_call() == 42


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_directory_that_others_can_write_is_not_used(cache_directory):
    cache_directory.mkdir()
    cache_directory.chmod(0o777)
    assert compile_and_call() == 42
    assert not any(cache_directory.iterdir())


def test_oldest_entries_are_removed(cache_directory, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_ENTRY_COUNT", 4)
    cache_directory.mkdir(mode=0o700)
    for age, name in enumerate(["a.kernel", "b.kernel", "c.kernel", "d.kernel", "e.kernel", "f"]):
        (cache_directory / name).touch()
        os.utime(cache_directory / name, (1000 - age, 1000 - age))
    disk_cache.read_entry("a")
    assert sorted(os.listdir(cache_directory)) == ["a.kernel", "b.kernel", "f"]


def test_second_process_compiles_nothing_and_gets_the_same_result(cache_directory):
    script = """
import logging, numpy, chainrule
from chainrule.engines.native import program, recorder

recorder.MIN_WORK_PER_THREAD = 1e-3
program.MIN_PARALLEL_WORK = 0
logging.basicConfig(level=logging.DEBUG)
print(*chainrule.Network([3, 2], n_threads=2).predict(numpy.ones((20, 3)))[19])
"""
    first, second = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert "Compiled" in first.stderr
    assert "Compiled" not in second.stderr
    assert second.stdout == first.stdout
    assert np.isclose(sum(map(float, first.stdout.split())), 1)
