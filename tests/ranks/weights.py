"""Compares what runs have trained."""

import numpy as np
from safetensors.numpy import load_file


def flat_weights(folder):
    weights = load_file(folder / "model.safetensors")
    return np.concatenate([weights[name].ravel() for name in sorted(weights)])


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
