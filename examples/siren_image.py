"""Store a photograph in the weights of a SIREN: a network of sines from (x, y) to a color.

The photograph is scikit-learn's sample image of a flower (Flickr user vultilion, CC BY 2.0).
"""

import numpy as np
from comparison import compare, fit_in_pytorch, predict_in_pytorch
from sklearn.datasets import load_sample_image

import chainrule
from chainrule.activations import Sine

SIDE = 128
OPTIONS = {"batch_size": 128, "learning_rate": 0.0007}

PIXELS = load_sample_image("flower.jpg")[20 : 20 + 3 * SIDE, 120 : 120 + 3 * SIDE]
COLORS = (
    PIXELS.reshape(SIDE, 3, SIDE, 3, 3).mean(axis=(1, 3), dtype=np.float32).reshape(-1, 3) / 255
)
COORDINATES = np.indices((SIDE, SIDE), np.float32).reshape(2, -1).T.copy() / (SIDE / 2) - 1


def create_network():
    return chainrule.Network([2, 64, 64, 64, 3], Sine(30), "mse", initializer="siren")


def compute_psnr(predictions):
    return -10 * np.log10(np.mean((predictions - COLORS) ** 2))


def train_with_chainrule(epochs):
    network = create_network()
    network.fit(COORDINATES, COLORS, epochs=epochs, schedule="cosine", progress=False, **OPTIONS)
    return compute_psnr(network.predict(COORDINATES))


def train_with_pytorch(epochs):
    from torch.nn.functional import mse_loss

    module = create_network().to_torch()
    fit_in_pytorch(module, mse_loss, COORDINATES, COLORS, epochs=epochs, **OPTIONS)
    return compute_psnr(predict_in_pytorch(module, COORDINATES))


if __name__ == "__main__":
    compare(__doc__, train_with_chainrule, train_with_pytorch, 80, "PSNR {:.1f} dB")
