"""Import a PyTorch model, and adapt it to new data with its first layer frozen. Needs PyTorch.

The model has learned clean 8x8 digits. The new data are shifted by up to one pixel, with noise.
"""

import copy

import numpy as np
import torch
from comparison import compare, fit_in_pytorch, predict_in_pytorch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

import chainrule

OPTIONS = {"batch_size": 64, "learning_rate": 0.003}


def distort_images(images, rng):
    shifts = rng.integers(-1, 2, (len(images), 2))
    shifted = [
        np.roll(image.reshape(8, 8), shift, (0, 1)).ravel()
        for image, shift in zip(images, shifts, strict=True)
    ]
    return rng.normal(shifted, 0.1).astype(np.float32)


def pretrain_module(X, y):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    module = nn.Sequential(
        nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    fit_in_pytorch(module, cross_entropy, X, y, epochs=10, **OPTIONS)
    return module


IMAGES, LABELS = load_digits(return_X_y=True)
IMAGES = (IMAGES / 16).astype(np.float32)
PRETRAINED = pretrain_module(IMAGES[:1400], LABELS[:1400])
X = distort_images(np.tile(IMAGES[:1400], (10, 1)), np.random.default_rng(0))
Y = np.tile(LABELS[:1400], 10)
X_TEST = distort_images(np.tile(IMAGES[1400:], (10, 1)), np.random.default_rng(1))
Y_TEST = np.tile(LABELS[1400:], 10)


def train_with_chainrule(epochs):
    network = chainrule.Network.from_torch(PRETRAINED, "cross_entropy")
    network.fit(
        X, Y, epochs=epochs, frozen_layers=[0], schedule="cosine", progress=False, **OPTIONS
    )
    module = network.to_torch()
    return np.mean(predict_in_pytorch(module, X_TEST).argmax(axis=1) == Y_TEST)


def train_with_pytorch(epochs):
    module = copy.deepcopy(PRETRAINED)
    module[0].requires_grad_(False)
    fit_in_pytorch(module, cross_entropy, X, Y, epochs=epochs, **OPTIONS)
    return np.mean(predict_in_pytorch(module, X_TEST).argmax(axis=1) == Y_TEST)


if __name__ == "__main__":
    compare(__doc__, train_with_chainrule, train_with_pytorch, 40, "test accuracy {:.1%}")
