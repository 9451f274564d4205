"""Run the engine tests and benchmarks that depend on hardware, and write one Markdown file.

A step that needs something this machine lacks is recorded as skipped. The timeouts of all steps add
up to less than ten minutes. The exit status is 1 if a step failed or timed out. Needs Linux.
"""

import argparse
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PACKAGES = ["chainrule", "llvmlite", "numpy", "torch", "cuda-bindings", "jax"]
CPU_FEATURES = {"avx2", "avx512f", "avx512_bf16", "avx512_vnni", "amx_bf16", "asimd"}
SANITIZED_TESTS = "native-cuda and (float32 or branches or chunks)"


class Step(NamedTuple):
    name: str
    title: str
    command: str
    timeout_seconds: int
    needs_gpu: bool = False


STEPS = [
    Step(
        "tests",
        "Engine tests",
        "python -m pytest -q -n auto --tb=short tests/engines tests/jit -k 'not emulated'",
        90,
    ),
    Step(
        "sanitizer",
        "Fused kernels under compute-sanitizer",
        "compute-sanitizer --error-exitcode 1 --target-processes all python -m pytest -q -n 8 "
        f"--tb=short tests/engines/pytorch/test_agreement.py -k '{SANITIZED_TESTS}'",
        60,
        needs_gpu=True,
    ),
    Step("gpu", "GPU: microseconds a step", "python benchmarks/gpu.py", 180, needs_gpu=True),
    Step("threads", "CPU: microseconds a step", "python benchmarks/thread_scaling.py", 260),
]
QUICK_STEPS = [Step("threads", "Smoke run", "python benchmarks/thread_scaling.py --quick", 100)]


def get_gpu_name():
    """Return the name of the first CUDA GPU, or None."""
    if not find_spec("torch"):
        return None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def describe_machine(gpu_name):
    """Return a Markdown list of the hardware and the package versions."""
    fields = {}
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        fields[key.strip()] = value.strip()
    features = CPU_FEATURES & set(fields.get("flags", fields.get("Features", "")).split())
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        versions += [f"{package} {found.version}" for found in metadata.distributions(name=package)]
    return (
        f"- CPU: {fields.get('model name', platform.machine())}, "
        f"{len(os.sched_getaffinity(0))} logical cores, with {', '.join(sorted(features))}\n"
        f"- GPU: {gpu_name or 'none'}\n"
        f"- Software: {', '.join(dict.fromkeys(versions))}\n"
    )


def run_step(step, has_gpu):
    """Return the status and the output of ``step``."""
    arguments = [sys.executable if word == "python" else word for word in shlex.split(step.command)]
    if step.needs_gpu and not has_gpu:
        return "skipped: no CUDA GPU", ""
    if not shutil.which(arguments[0]):
        return f"skipped: {arguments[0]} is not installed", ""
    with subprocess.Popen(
        arguments,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as process:
        try:
            output, _ = process.communicate(timeout=step.timeout_seconds)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
            os.killpg(process.pid, signal.SIGKILL)  # including the step's worker processes
            if isinstance(error, KeyboardInterrupt):
                raise
            return "timed out", process.communicate()[0]
    return ("failed" if process.returncode else "passed"), output


def main():
    step_names = [step.name for step in STEPS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="the results file; by default, only print")
    parser.add_argument("--steps", nargs="+", default=step_names, choices=step_names)
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    options = parser.parse_args()
    gpu_name = None if options.quick else get_gpu_name()
    steps = QUICK_STEPS if options.quick else [step for step in STEPS if step.name in options.steps]

    sections = [f"# Hardware results\n\n{describe_machine(gpu_name)}"]
    print(sections[0], flush=True)
    statuses = set()
    for step in steps:
        start_time = time.perf_counter()
        status, output = run_step(step, has_gpu=gpu_name is not None)
        statuses.add(status)
        duration = time.perf_counter() - start_time
        summary = f"`{step.command}`: {status} ({duration:.0f} s)"
        sections.append(f"## {step.title}\n\n{summary}\n\n```text\n{output}```\n")
        print(sections[-1], flush=True)
        if options.output:
            options.output.parent.mkdir(parents=True, exist_ok=True)
            options.output.write_text("\n".join(sections), "utf-8")
    sys.exit(1 if statuses & {"failed", "timed out"} else 0)


if __name__ == "__main__":
    main()
