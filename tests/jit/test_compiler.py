import subprocess
import sys

import numpy as np
import pytest

from chainrule.jit.function import FunctionBuilder
from chainrule.jit.target import Machine, get_target


def create_builder(name):
    return FunctionBuilder(Machine(get_target(), np.dtype(np.float32)), name)


def test_dump_switch_writes_ir_and_assembly(monkeypatch, tmp_path):
    monkeypatch.setenv("CHAINRULE_DUMP_IR", str(tmp_path / "dump"))
    builder = create_builder("store_constant")
    builder.add_pointer_parameter("i64")[0] = 12345
    builder.compile()
    ir_path, assembly_path = sorted((tmp_path / "dump").glob("store_constant-*"))
    assert "store i64 12345" in ir_path.read_text()
    assert "12345" in assembly_path.read_text()


def test_invalid_ir_raises_instead_of_aborting():
    builder = create_builder("invalid")
    builder.emit("add i64 %undefined, 1")
    with pytest.raises(RuntimeError, match="undefined"):
        builder.compile()


def test_unsupported_target_name_is_rejected(monkeypatch):
    monkeypatch.setenv("CHAINRULE_TARGET", "vax")
    with pytest.raises(ValueError, match="CHAINRULE_TARGET is 'vax'"):
        get_target()


def test_python_exits_while_a_daemon_thread_compiles():
    script = """
import threading, chainrule
from chainrule.jit import compiler

network = chainrule.Network([1, 2])
network.predict([[0.0]])
is_locked = threading.Event()
threading.Thread(
    target=lambda: (compiler._llvm_lock.acquire(), is_locked.set()), daemon=True
).start()
is_locked.wait()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
