"""Runs an example with chainrule and, if it is installed, with PyTorch, and prints both results."""

import argparse
import time
from collections.abc import Callable
from importlib.util import find_spec

type Job = Callable[[int], float]
"""Trains for the given number of epochs or steps, and returns the quality that it reached."""


def time_job(job: Job, length: int) -> tuple[float, float]:
    start_time = time.perf_counter()
    quality = job(length)
    return time.perf_counter() - start_time, quality


def compare(
    description: str, chainrule_job: Job, pytorch_job: Job, length: int, quality_format: str
) -> None:
    """Time both jobs. chainrule's first run includes compilation; PyTorch gets a warm-up."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="train for a twentieth of the time")
    parser.add_argument(
        "--pytorch-threads", type=int, default=1, help="1 is fastest at these sizes"
    )
    arguments = parser.parse_args()
    if arguments.quick:
        length = max(length // 20, 1)

    def report(name: str, job: Job) -> float:
        seconds, quality = time_job(job, length)
        print(f"{name:22} {seconds:6.2f} s   {quality_format.format(quality)}", flush=True)
        return seconds

    first_seconds = report("chainrule, first run", chainrule_job)
    later_seconds = report("chainrule, second run", chainrule_job)
    if find_spec("torch") is None:
        print("Install PyTorch to time the same job there.")
        return
    import torch

    torch.set_num_threads(arguments.pytorch_threads)
    pytorch_job(1)  # loads the modules that PyTorch imports on first use
    torch.manual_seed(0)
    pytorch_seconds = report("PyTorch", pytorch_job)
    print(
        f"chainrule is {pytorch_seconds / first_seconds:.1f}x as fast in its first run, "
        f"and {pytorch_seconds / later_seconds:.1f}x once compiled."
    )


def fit_in_pytorch(module, compute_loss, X, Y, *, epochs, batch_size, learning_rate) -> None:
    """Do what ``Network.fit(..., schedule="cosine")`` does, with PyTorch's fused Adam."""
    import torch

    inputs = torch.from_numpy(X)
    targets = torch.from_numpy(Y)
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, learning_rate, fused=True)
    step_count = epochs * len(range(0, len(X), batch_size))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count)
    for _ in range(epochs):
        for row_indices in torch.randperm(len(X)).split(batch_size):
            optimizer.zero_grad()
            outputs = module(inputs.index_select(0, row_indices))
            compute_loss(outputs, targets.index_select(0, row_indices)).backward()
            optimizer.step()
            schedule.step()


def predict_in_pytorch(module, X):
    import torch

    with torch.inference_mode():
        return module(torch.from_numpy(X)).numpy()
