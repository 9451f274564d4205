"""Train on MNIST (LeCun, Cortes and Burges), and time scikit-learn on the same network.

    python examples/mnist.py DIRECTORY

DIRECTORY holds the four gzipped IDX files, such as train-images-idx3-ubyte.gz. With --quick, the
script uses scikit-learn's 8x8 digits instead.
"""

import argparse
import gzip
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import chainrule

HIDDEN_WIDTH = 256
BATCH_SIZE = 128
EPOCH_COUNT = 10
LEARNING_RATE = 0.003

type Split = tuple[np.ndarray, np.ndarray]


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def read_mnist(directory: Path, split_name: str) -> Split:
    pixels = read_idx(directory / f"{split_name}-images-idx3-ubyte.gz", header_bytes=16)
    labels = read_idx(directory / f"{split_name}-labels-idx1-ubyte.gz", header_bytes=8)
    return pixels.reshape(-1, 784) / np.float32(255), labels


def load_splits(directory: Path | None) -> tuple[Split, Split]:
    if directory is not None:
        return read_mnist(directory, "train"), read_mnist(directory, "t10k")
    pixels, labels = load_digits(return_X_y=True)
    X = (pixels / 16).astype(np.float32)
    return (X[:1400], labels[:1400]), (X[1400:], labels[1400:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("directory", type=Path, nargs="?")
    source.add_argument("--quick", action="store_true")
    parser.add_argument("--precision", default="float32")
    arguments = parser.parse_args()
    (X, y), (X_test, y_test) = load_splits(arguments.directory)

    start_time = time.perf_counter()
    sizes = [X.shape[1], HIDDEN_WIDTH, 10]
    network = chainrule.Network(sizes, dropout=0.1, precision=arguments.precision)
    network.fit(
        X,
        y,
        epochs=EPOCH_COUNT,
        batch_size=BATCH_SIZE,
        learning_rate=LEARNING_RATE,
        schedule="cosine",
    )
    seconds = time.perf_counter() - start_time
    accuracy = (network.predict(X_test).argmax(axis=1) == y_test).mean()
    print(f"chainrule:    test accuracy {accuracy:.2%} after {seconds:.1f} s")

    warnings.simplefilter("ignore", ConvergenceWarning)
    start_time = time.perf_counter()
    classifier = MLPClassifier(
        HIDDEN_WIDTH, batch_size=BATCH_SIZE, max_iter=EPOCH_COUNT, random_state=0
    ).fit(X, y)
    seconds = time.perf_counter() - start_time
    accuracy = classifier.score(X_test, y_test)
    print(f"scikit-learn: test accuracy {accuracy:.2%} after {seconds:.1f} s")


if __name__ == "__main__":
    main()
