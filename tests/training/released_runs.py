"""Training runs whose checkpoints a released version wrote.

Run this file with a released version on the path to regenerate its samples:
``python released_runs.py OUTPUT_DIRECTORY``. It uses only the public API.
"""

import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import chainrule
from chainrule import activations, optimizers, schedules

EPOCH_COUNT = 8
INTERRUPTED_EPOCH = 5


def make_data():
    X = np.sin(np.arange(360.0).reshape(90, 4) ** 1.5)
    return X, X[:, :3].argmax(axis=1)


class CustomTanh(activations.Tanh):
    """A user's activation."""


class Halving(schedules.Schedule):
    """A user's schedule that is not a dataclass."""

    def __call__(self, progress):
        return 0.5**progress


def define_network_run(activation="relu", dropout=0.0, has_validation=False, **options):
    def run(**run_options):
        X, y = make_data()
        network = chainrule.Network([4, 5, 3], activation, dropout=dropout, l2=0.1, dtype="float64")
        if has_validation:
            run_options["validation"] = X[60:], y[60:] % 2
        history = network.fit(
            X[:60], y[:60], epochs=EPOCH_COUNT, batch_size=16, **options | run_options
        )
        return np.r_[network.weights[0].ravel(), history.cost, history.validation_loss]

    return run


def define_mlp_run(estimator_class, has_validation=False, **parameters):
    def run(**run_options):
        X, y = make_data()
        estimator = estimator_class(
            hidden_layer_sizes=(5,), max_iter=EPOCH_COUNT, batch_size=16, random_state=1
        )
        estimator.set_params(**parameters)
        if has_validation:
            run_options |= {"X_val": X[60:], "y_val": y[60:]}
        with warnings.catch_warnings(action="ignore"):
            estimator.fit(X[:60], y[:60], **run_options)
        scores = estimator.validation_scores_ or []
        return np.r_[estimator.coefs_[0].ravel(), estimator.loss_curve_, scores, estimator.t_]

    return run


RUNS = {
    "network": define_network_run(),
    "network_validation": define_network_run(
        "leaky_relu", 0.2, has_validation=True, schedule="cosine", clip_norm=0.5
    ),
    "network_early_stopping": define_network_run(
        has_validation=True, patience=4, optimizer=optimizers.Momentum(0.2), train_biases=False
    ),
    "network_custom": define_network_run(CustomTanh(), schedule=Halving(), shuffle=False),
    "mlp": define_mlp_run(chainrule.MLPClassifier, shuffle=False),
    "mlp_validation": define_mlp_run(chainrule.MLPRegressor, has_validation=True, dropout=0.1),
    "mlp_early_stopping": define_mlp_run(
        chainrule.MLPClassifier, early_stopping=True, n_iter_no_change=5, learning_rate_init=0.01
    ),
    "mlp_adaptive": define_mlp_run(
        chainrule.MLPRegressor, solver="sgd", learning_rate="adaptive", n_iter_no_change=1, tol=0.5
    ),
}


def interrupt(epoch):
    if epoch.number == INTERRUPTED_EPOCH:
        raise KeyboardInterrupt
    time.sleep(0.5 if epoch.number == INTERRUPTED_EPOCH - 1 else 0)  # makes the next write due


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    np.savez(output_directory / "expected.npz", **{name: run() for name, run in RUNS.items()})
    for name, run in RUNS.items():
        with suppress(KeyboardInterrupt):
            run(checkpoint=output_directory / f"{name}.checkpoint", callbacks=[interrupt])
