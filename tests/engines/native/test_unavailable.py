"""Everything except the native engine works without a JIT compiler."""

import subprocess
import sys

import pytest

HIDE_LLVMLITE = """
import sys
sys.modules["llvmlite"] = None
"""
FORBID_EXECUTABLE_MEMORY = """
import errno, llvmlite.binding

def refuse(*arguments):
    raise OSError(errno.EPERM, "cannot allocate executable memory")

llvmlite.binding.check_jit_execution = refuse
llvmlite.binding.create_mcjit_compiler = None
"""
SCRIPT = """
import importlib, pkgutil
import chainrule

for module in pkgutil.walk_packages(chainrule.__path__, "chainrule."):
    if not any(part in module.name for part in (".jit", ".native", ".pytorch", "__main__")):
        importlib.import_module(module.name)

X = [[0.0, 1.0], [1.0, 0.0]]
network = chainrule.Network([2, 8, 2])
network.fit(X, [0, 1], epochs=200, learning_rate=0.05, progress=False)
assert network.predict(X).argmax(axis=1).tolist() == [0, 1]
try:
    chainrule.Network([2, 2], engine="native")
except ValueError as error:
    print(error)
"""


@pytest.mark.parametrize(
    "setup", [HIDE_LLVMLITE, FORBID_EXECUTABLE_MEMORY], ids=["no_llvmlite", "no_executable_memory"]
)
def test_package_imports_and_trains_on_the_array_engine(setup):
    result = subprocess.run([sys.executable, "-c", setup + SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "engine='native' needs llvmlite" in result.stdout
