"""Selection of the engine and device that run a plan."""

import functools
import logging
import re
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from chainrule.backprop.engine import ExecutionPlan, InputLayout, Precision
from chainrule.engines.array_engine import ArrayProgram
from chainrule.engines.job import FastPredictor, Program
from chainrule.utils.array_types import IndexArray

logger = logging.getLogger(__name__)

ENGINES = ("auto", "native", "array", "torch")
MIN_NATIVE_PERMUTATION_LENGTH = 4096


class TorchEngineSpec(NamedTuple):
    """An engine that runs on PyTorch tensors. It is accepted wherever an engine name is."""

    engine: str
    device: str


def validate_device(device: object) -> str:
    """Return ``"cpu"``, ``"cuda"`` or ``"cuda:N"``, given that string or a ``torch.device``."""
    if device != "cpu" and not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", str(device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    return str(device)


def bind_device(engine: str, device: object) -> str | TorchEngineSpec:
    """Combine ``engine`` and ``device``. `compile_plan` checks that the device exists."""
    name = validate_device(device)
    return engine if name == "cpu" else TorchEngineSpec(engine, name)


@functools.cache
def _is_native_available() -> bool:
    try:
        from chainrule.jit import target
    except (ImportError, OSError) as error:  # OSError: llvmlite's shared library does not load
        logger.info("The native engine is unavailable: %s", error)
        return False
    return bool(target.detect_targets())


def resolve_engine(engine: object) -> str | TorchEngineSpec:
    """Return ``"native"``, ``"array"`` or a `TorchEngineSpec`. ``"auto"`` ignores timing."""
    name = engine.engine if isinstance(engine, TorchEngineSpec) else engine
    if name not in ENGINES:
        raise ValueError(f"engine must be 'auto', 'native', 'array' or 'torch', not {name!r}.")
    if isinstance(engine, TorchEngineSpec):
        return engine
    if engine == "torch":
        return TorchEngineSpec("torch", "cpu")
    if engine != "array" and _is_native_available():
        return "native"
    if engine == "native":
        raise ValueError(
            "engine='native' needs llvmlite, an x86-64 or ARM64 processor, and permission to "
            "allocate executable memory. engine='auto' falls back to NumPy without them."
        )
    return "array"


def supports_precision(engine: object, precision: Precision) -> bool:
    """Return whether ``engine`` implements ``precision`` on this processor."""
    if resolve_engine(engine) != "native":
        return False
    from chainrule.jit import target

    processor = target.get_target()
    return processor.supports_int16 if precision == "mixed" else processor.supports_bfloat16


def draw_permutation(seed: list[int], length: int) -> IndexArray:
    """Return ``np.random.default_rng(seed).permutation(length)``, by the fastest means."""
    if not (MIN_NATIVE_PERMUTATION_LENGTH <= length < 2**31 and _is_native_available()):
        return np.random.default_rng(seed).permutation(length)
    from chainrule.engines.native import shuffle

    return shuffle.draw_permutation(seed, length)


def _import_torch_devices() -> ModuleType:
    if find_spec("torch") is None:
        raise ImportError(
            "device='cuda' and engine='torch' need PyTorch: pip install torch. "
            "The defaults, device='cpu' and engine='auto', run without it."
        )
    from chainrule.engines.pytorch import devices

    return devices


def compile_plan(
    engine: str | TorchEngineSpec, plan: ExecutionPlan, layout: InputLayout, dtype: np.dtype[Any]
) -> Program:
    """Compile ``plan`` for an ``engine`` that `resolve_engine` returned."""
    if isinstance(engine, TorchEngineSpec):
        program: Program = _import_torch_devices().create_program(*engine, plan, dtype)
        return program
    if engine == "array":
        return ArrayProgram(plan, dtype)
    from chainrule.engines.native.program import NativeProgram

    return NativeProgram(plan, layout, dtype)


def compile_fast_predictor(
    plan: ExecutionPlan, layout: InputLayout, dtype: np.dtype[Any]
) -> FastPredictor:
    """Compile a prediction plan to a native function that skips the per-job bookkeeping."""
    from chainrule.engines.native.program import NativeProgram

    return NativeProgram(plan, layout, dtype).create_fast_predictor()
