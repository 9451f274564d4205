"""Validation of the device, and the choice between the fused and the eager engine."""

import logging
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from chainrule.backprop.engine import ExecutionPlan
from chainrule.engines.pytorch import driver
from chainrule.engines.pytorch.eager import EagerStep
from chainrule.engines.pytorch.fused import FusedStep
from chainrule.engines.pytorch.program import BlockRunner, TensorProgram
from chainrule.engines.pytorch.workspace import Workspace

logger = logging.getLogger(__name__)


def resolve_device(name: str) -> torch.device:
    """Return the CPU, or a GPU with an explicit index. Raise `ValueError` if it does not exist."""
    if name == "cpu":
        return torch.device(name)
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    index = torch.device(name).index
    if (index or 0) >= gpu_count:
        raise ValueError(
            f"device={name!r} is not available: PyTorch {torch.__version__} detects {gpu_count} "
            "CUDA GPUs. Set device='cpu' to run without one."
        )
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


def find_compilation_obstacle(device: torch.device) -> str | None:
    """Return the reason why kernels cannot be compiled for ``device``, or None if they can."""
    if not torch.version.cuda:
        return "PyTorch was not built for NVIDIA's CUDA"
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        return "the package cuda-bindings is not installed"
    try:
        architectures = driver.list_supported_architectures()
    except RuntimeError as error:  # the bindings load the library on their first call
        return f"NVRTC cannot be loaded ({error})"
    major, minor = torch.cuda.get_device_capability(device)
    if 10 * major + minor not in architectures:
        return f"the installed NVRTC does not support compute capability {major}.{minor}"
    return None


def create_fused_step(plan: ExecutionPlan, workspace: Workspace) -> BlockRunner:
    """Return the fused step, or the eager one if ``plan`` has an operation without a kernel."""
    try:
        return FusedStep(plan, workspace)
    except NotImplementedError as error:
        logger.info("Using the eager engine on %s: %s.", workspace.device, error)
        return EagerStep(plan, workspace)


def create_program(
    engine: str, device_name: str, plan: ExecutionPlan, dtype: np.dtype[Any]
) -> TensorProgram:
    """Return the program for ``plan``. ``"auto"`` is the fused engine wherever that compiles."""
    device = resolve_device(device_name)
    if engine not in ("auto", "native"):
        return TensorProgram(plan, dtype, device, EagerStep)
    obstacle = find_compilation_obstacle(device)
    if obstacle is None:
        return TensorProgram(plan, dtype, device, create_fused_step)
    if engine == "native":
        raise ValueError(f"engine='native' cannot run on {device}: {obstacle}. Use engine='auto'.")
    logger.info("Using the eager engine on %s: %s.", device, obstacle)
    return TensorProgram(plan, dtype, device, EagerStep)
