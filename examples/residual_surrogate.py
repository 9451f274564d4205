"""Replace a simulation with a residual network of 20 layers.

The simulation is a damped, driven pendulum. The network predicts its final angle and velocity from
the initial state and three physical constants.
"""

import numpy as np
from comparison import compare, fit_in_pytorch, predict_in_pytorch

import chainrule

OPTIONS = {"batch_size": 64, "learning_rate": 0.005}


def simulate_pendulum(X):
    angle, velocity, stiffness, damping, drive = (X * [2, 1, 0.5, 0.2, 1] + [0, 0, 1.5, 0.3, 0]).T
    for time in np.arange(0, 3, 0.02):
        acceleration = drive * np.cos(time) - stiffness * np.sin(angle) - damping * velocity
        velocity = velocity + 0.02 * acceleration
        angle = angle + 0.02 * velocity
    return np.column_stack([angle, velocity]).astype(np.float32)


X, X_TEST = np.random.default_rng(0).uniform(-1, 1, (2, 8000, 5)).astype(np.float32)
Y = simulate_pendulum(X)
Y_TEST = simulate_pendulum(X_TEST)


def create_network():
    return chainrule.Network([5, *[32] * 20, 2], "silu", "mse", residual=True, normalization="rms")


def compute_rmse(predictions):
    return np.sqrt(np.mean((predictions - Y_TEST) ** 2))


def train_with_chainrule(epochs):
    network = create_network()
    network.fit(X, Y, epochs=epochs, schedule="cosine", progress=False, **OPTIONS)
    return compute_rmse(network.predict(X_TEST))


def train_with_pytorch(epochs):
    from torch.nn.functional import mse_loss

    module = create_network().to_torch()
    fit_in_pytorch(module, mse_loss, X, Y, epochs=epochs, **OPTIONS)
    return compute_rmse(predict_in_pytorch(module, X_TEST))


if __name__ == "__main__":
    compare(__doc__, train_with_chainrule, train_with_pytorch, 20, "test RMSE {:.4f}")
