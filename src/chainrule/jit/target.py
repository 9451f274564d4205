"""The instruction set and floating-point type that code is generated for."""

import functools
import logging
import os
from dataclasses import dataclass, field

import llvmlite.binding as llvm
import numpy as np

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """An instruction set: its CPU name and features for LLVM, and its vector registers."""

    name: str
    cpu: str
    features: str = field(repr=False)
    vector_bytes: int
    register_count: int
    supports_bfloat16: bool = False
    supports_int16: bool = False  # whether pmaddwd exists at this vector width

    @property
    def is_x86(self) -> bool:
        return self.name != "neon"

    @property
    def has_masked_loads(self) -> bool:
        return self.vector_bytes > 16


@dataclass(frozen=True)
class Machine:
    """A target together with the floating-point type that a function computes in."""

    target: Target
    dtype: np.dtype[np.floating]

    @functools.cached_property
    def item_size(self) -> int:
        """The bytes in one float."""
        return self.dtype.itemsize

    @functools.cached_property
    def lane_count(self) -> int:
        """The floats in one vector register."""
        return self.target.vector_bytes // self.item_size


@functools.cache
def detect_targets() -> dict[str, Target]:
    """Return the targets that this process can execute, by name, fastest first.

    The result is empty on an unsupported architecture, and where the operating system forbids
    executable memory, since calling generated code there would crash the process.
    """
    try:
        llvm.check_jit_execution()
    except OSError as error:
        logger.info("JIT compilation is unavailable: %s", error)
        return {}
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    architecture = llvm.get_process_triple().split("-")[0]
    cpu = llvm.get_host_cpu_name()
    if architecture in ("aarch64", "arm64"):
        return {"neon": Target("neon", cpu, "+neon", 16, 32)}
    if architecture != "x86_64":
        logger.info("JIT compilation does not support the architecture %s.", architecture)
        return {}
    host_features = llvm.get_host_cpu_features()
    targets = []
    if host_features.get("avx512f"):
        features = host_features.flatten() + ",-prefer-256-bit"
        supports_bfloat16 = bool(host_features.get("avx512bf16"))
        supports_int16 = bool(host_features.get("avx512bw"))
        targets.append(Target("avx512", cpu, features, 64, 32, supports_bfloat16, supports_int16))
    if host_features.get("avx2") and host_features.get("fma"):
        features = host_features.flatten() + ",-avx512f"
        targets.append(Target("avx2", cpu, features, 32, 16, supports_int16=True))
    targets.append(Target("sse2", "x86-64", "", 16, 16, supports_int16=True))
    logger.debug("CPU %s supports %s.", cpu, [target.name for target in targets])
    return {target.name: target for target in targets}


def get_target() -> Target:
    """Return the target that ``CHAINRULE_TARGET`` names, or else the fastest one."""
    targets = detect_targets()
    name = os.environ.get("CHAINRULE_TARGET") or next(iter(targets))
    if name not in targets:
        raise ValueError(
            f"CHAINRULE_TARGET is {name!r}, but this processor supports only {list(targets)}."
        )
    return targets[name]
