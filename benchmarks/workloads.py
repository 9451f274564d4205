"""The benchmark workloads: six fixed ones, and random ones generated from a seed."""

import gzip
import math
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

# The formulas that the peers have too. A change here changes the workloads of every seed.
ACTIVATIONS = [
    "identity",
    "sigmoid",
    "tanh",
    "relu",
    "leaky_relu",
    "elu",
    "selu",
    "gelu",
    "silu",
    "softplus",
    "sine",
]
LOSSES = [
    "softmax_cross_entropy",
    "sigmoid_cross_entropy",
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
]
OPTIMIZERS = ["gradient_descent", "momentum", "nesterov", "rmsprop", "adam", "adamw"]

LEARNING_RATE = 0.001


@dataclass(frozen=True)
class Workload:
    """A network and its training settings. ``row_count`` is a multiple of ``batch_size``."""

    name: str
    sizes: tuple[int, ...]
    batch_size: int
    row_count: int
    activation: str = "relu"
    loss: str = "softmax_cross_entropy"
    optimizer: str = "adam"
    dropout: float = 0.0
    dtype: str = "float32"
    mnist_directory: Path | None = None  # if set, the data is MNIST instead of random
    residual: bool = False
    normalization: str | None = None

    @property
    def step_count(self) -> int:
        """The number of optimizer steps in an epoch."""
        return self.row_count // self.batch_size

    @property
    def flop_count(self) -> int:
        """The operations in one step's dense matmuls. The first layer has no backward matmul."""
        weight_counts = [inputs * outputs for inputs, outputs in pairwise(self.sizes)]
        return 2 * self.batch_size * (3 * sum(weight_counts) - weight_counts[0])

    def generate_data(self) -> tuple[np.ndarray, np.ndarray]:
        """Return inputs and learnable targets: class indices for a softmax, otherwise values."""
        if self.mnist_directory:
            X, y = load_mnist(self.mnist_directory, "train")
            return X[: self.row_count], y[: self.row_count]
        input_count = self.sizes[0]
        rng = np.random.default_rng(0)
        X = rng.standard_normal((self.row_count, input_count), np.float32).astype(self.dtype)
        true_weights = rng.standard_normal((input_count, self.sizes[-1])) / math.sqrt(input_count)
        Z = X @ true_weights.astype(self.dtype)
        if self.loss == "softmax_cross_entropy":
            return X, Z.argmax(axis=1)
        Y = {"sigmoid_cross_entropy": Z > 0, "poisson": np.round(abs(Z))}.get(self.loss, Z)
        return X, Y.astype(self.dtype)

    def shorten(self) -> Workload:
        """Return this workload with one batch in an epoch, for smoke runs."""
        return replace(self, row_count=self.batch_size)


STANDARD_WORKLOADS = [
    Workload("tiny", (8, 32, 32, 3), 32, 16_000),
    Workload("default", (20, 100, 3), 200, 20_000),
    Workload("course", (400, 25, 10), 200, 5_000),
    Workload("mnist", (784, 128, 10), 128, 30_720),
    Workload("table", (54, 256, 256, 256, 7), 256, 12_800),
    Workload("wide", (784, 1024, 1024, 10), 512, 2_560),
]
WORKLOADS_BY_NAME = {workload.name: workload for workload in STANDARD_WORKLOADS}


def load_mnist(directory: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Read the gzipped IDX files of ``split``, "train" or "t10k". Pixels are scaled to [0, 1]."""

    def read_values(suffix: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((directory / f"{split}-{suffix}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    pixels = read_values("images-idx3", 16).reshape(-1, 784)
    return pixels / np.float32(255), read_values("labels-idx1", 8).astype(np.int64)


def generate_workloads(seed: int, count: int = 30) -> list[Workload]:
    """Return workloads with log-uniform sizes that cover all the formulas listed above."""
    rng = np.random.default_rng(seed)

    def draw_log_uniform(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    def draw_evenly(names: list[str]) -> list[str]:
        return [names[index % len(names)] for index in rng.permutation(count)]

    activations = draw_evenly(ACTIVATIONS)
    losses = draw_evenly(LOSSES)
    optimizers = draw_evenly(OPTIMIZERS)
    workloads = []
    for index, formulas in enumerate(zip(activations, losses, optimizers, strict=True)):
        output_count = draw_log_uniform(2 if "softmax_cross_entropy" in formulas else 1, 1000)
        sizes = (*(draw_log_uniform(3, 2000) for _ in range(rng.integers(1, 7))), output_count)
        weight_count = sum(inputs * outputs for inputs, outputs in pairwise(sizes))
        max_rows = int(np.clip(1e9 / weight_count, 256, 8192))  # keeps an epoch short
        is_full_batch = rng.random() < 0.15
        batch_size = max_rows if is_full_batch else min(draw_log_uniform(1, 1024), max_rows)
        step_count = min(max_rows // batch_size, max(2, int(5e7 / weight_count)), 500)
        dropout = float(rng.choice([0, 0, 0.2])) if len(sizes) > 2 else 0.0
        dtype = str(rng.choice(["float32", "float64"]))
        row_count = batch_size * step_count
        workloads.append(
            Workload(str(index), sizes, batch_size, row_count, *formulas, dropout, dtype)
        )
    return workloads
