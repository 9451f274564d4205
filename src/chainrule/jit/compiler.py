"""Compiles LLVM IR to machine code, with caches in memory and on disk.

If the environment variable ``CHAINRULE_DUMP_IR`` names a directory, the IR and the assembly of
every compiled function are written there.
"""

import functools
import hashlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from chainrule.jit import disk_cache
from chainrule.jit.target import Target

logger = logging.getLogger(__name__)

MAX_CACHED_FUNCTIONS = 512
_CODEGEN_VERSION = 1  # increase it when the same IR should give other code

# A child that is forked while another thread is inside LLVM would deadlock on LLVM's locks.
_llvm_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_llvm_lock.acquire,
        after_in_parent=_llvm_lock.release,
        after_in_child=_llvm_lock.release,
    )


class CompiledFunction:
    """The machine code of the function ``name``. ``address`` is valid while this object lives."""

    def __init__(self, name: str, ir: str, target: Target) -> None:
        self.name = name
        self._resources = []
        with _llvm_lock:
            object_code = _get_object_code(name, ir, target)
            context = llvm.create_context()
            self._resources.append(context)
            # The engine asks its object cache for the code of this empty module, and links that.
            module = llvm.parse_assembly("", context)
            engine = llvm.create_mcjit_compiler(module, _create_target_machine(target))
            self._resources.append(engine)
            engine.set_object_cache(getbuffer_func=lambda module: object_code)
            engine.finalize_object()
            self.address: int = engine.get_function_address(name)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():  # a daemon thread may have been stopped while it held the lock
            return
        with _llvm_lock:
            while self._resources:
                self._resources.pop().close()


def _create_target_machine(target: Target) -> llvm.TargetMachine:
    llvm_target = llvm.Target.from_triple(llvm.get_process_triple())
    return llvm_target.create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )


# An execution engine takes ownership of its target machine, but code generation can share one.
_get_shared_target_machine = functools.cache(_create_target_machine)


def _get_object_code(name: str, ir: str, target: Target) -> bytes:
    """Return the object code of ``ir`` from the disk cache, or generate it and store it there."""
    identity = _CODEGEN_VERSION, llvmlite.__version__, llvm.llvm_version_info, target.cpu
    identity_text = repr((identity, llvm.get_process_triple(), target.features, ir))
    key = hashlib.sha256(identity_text.encode()).hexdigest()
    dump_directory = os.environ.get("CHAINRULE_DUMP_IR")
    if dump_directory:
        Path(dump_directory).mkdir(parents=True, exist_ok=True)
        return _generate_code(name, ir, target, Path(dump_directory) / f"{name}-{key[:8]}")
    object_code = disk_cache.read_entry(key)
    if object_code is None:
        object_code = _generate_code(name, ir, target)
        disk_cache.write_entry(key, object_code)
    return object_code


def _generate_code(name: str, ir: str, target: Target, dump_path: Path | None = None) -> bytes:
    start_time = time.perf_counter()
    target_machine = _get_shared_target_machine(target)
    if dump_path:  # before parsing, so that invalid IR can be inspected
        dump_path.with_suffix(".ll").write_text(ir, "utf-8")
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.triple = target_machine.triple
        module.data_layout = str(target_machine.target_data)
        module.verify()  # invalid IR must raise here, because the backend would abort
        _promote_variables(module, target_machine)
        if dump_path:
            with module.clone() as copy:
                dump_path.with_suffix(".s").write_text(target_machine.emit_assembly(copy), "utf-8")
        object_code: bytes = target_machine.emit_object(module)
    logger.debug("Compiled %s in %.0f ms.", name, 1e3 * (time.perf_counter() - start_time))
    return object_code


def _promote_variables(module: llvm.ModuleRef, target_machine: llvm.TargetMachine) -> None:
    """Turn stack variables into registers. The builder's IR needs no other optimization pass."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    with passes, options, llvm.create_pass_builder(target_machine, options) as pass_builder:
        passes.run(module, pass_builder)


function_cache = functools.lru_cache(MAX_CACHED_FUNCTIONS)(CompiledFunction)


def compile_ir(name: str, ir: str, target: Target) -> CompiledFunction:
    """Compile the function ``name`` of the module ``ir``, unless it is in the cache."""
    with _llvm_lock:  # a thread that needs the same function waits, and then hits the cache
        return function_cache(name, ir, target)
