"""Compress 8x8 images of digits to 8 numbers, then use the encoder and the decoder separately."""

import numpy as np
from comparison import compare, fit_in_pytorch, predict_in_pytorch
from sklearn.datasets import load_digits

import chainrule

OPTIONS = {"batch_size": 64, "learning_rate": 0.005}

IMAGES = np.random.default_rng(0).permutation(load_digits().data / 16).astype(np.float32)
X, X_TEST = np.split(IMAGES, [1500])


def create_network():
    return chainrule.Network([64, 128, 8, 128, 64], ["relu", "linear", "relu"], "mse")


def compute_rmse(reconstructions):
    return np.sqrt(np.mean((reconstructions - X_TEST) ** 2))


def train_with_chainrule(epochs):
    network = create_network()
    network.fit(X, X, epochs=epochs, schedule="cosine", progress=False, **OPTIONS)
    encoder = network.slice_layers(0, 2)
    decoder = network.slice_layers(2)
    return compute_rmse(decoder.predict(encoder.predict(X_TEST)))


def train_with_pytorch(epochs):
    from torch.nn.functional import mse_loss

    module = create_network().to_torch()
    fit_in_pytorch(module, mse_loss, X, X, epochs=epochs, **OPTIONS)
    return compute_rmse(predict_in_pytorch(module[3:], predict_in_pytorch(module[:3], X_TEST)))


if __name__ == "__main__":
    compare(__doc__, train_with_chainrule, train_with_pytorch, 300, "test RMSE {:.4f}")
