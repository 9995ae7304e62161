#!/usr/bin/env python3
"""Time an epoch of ResNet-20 on Fashion-MNIST in PyTorch, and print the result as one JSON line.

All images lie normalised in one tensor, which is PyTorch's fastest input.
"""

import argparse
import gzip
import json
import pathlib
import time

import numpy as np
import torch
from torch import Tensor, nn

BATCH_SIZE = 128


def conv_norm(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.first = conv_norm(width // stride, width, stride)
        self.second = conv_norm(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        branch: Tensor = self.second(self.first(x).relu_())
        if self.stride > 1:
            added = x.shape[1] // 2
            x = nn.functional.pad(x[..., ::2, ::2], [0, 0, 0, 0, added, added])
        return branch.add_(x).relu_()


def idx_bytes(file: pathlib.Path, dimensions: int) -> Tensor:
    with gzip.open(file) as stream:
        return torch.tensor(np.frombuffer(stream.read(), np.uint8)[4 + 4 * dimensions :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=pathlib.Path)
    parser.add_argument("--mode", choices=["eager", "channels-last", "compile"], required=True)
    flags = parser.parse_args()

    pixels = idx_bytes(flags.data / "train-images-idx3-ubyte.gz", 3).reshape(-1, 1, 28, 28).float()
    pixels = (pixels - pixels.mean()) / pixels.std()
    answers = idx_bytes(flags.data / "train-labels-idx1-ubyte.gz", 1).long()
    blocks = [
        Residual(width, 2 if i == 0 and width > 16 else 1)
        for width in (16, 32, 64)
        for i in range(3)
    ]
    network = nn.Sequential(conv_norm(1, 16, 1), nn.ReLU(inplace=True), *blocks)
    network.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)])
    if flags.mode != "eager":
        network = network.to(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9, weight_decay=5e-4, fused=True)
    forward = torch.compile(network) if flags.mode == "compile" else network

    def train_on(batches: Tensor) -> None:
        for chosen in batches:
            sgd.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(forward(pixels[chosen]), answers[chosen])
            )
            sgd.step()

    order = torch.randperm(len(pixels))[: len(pixels) // BATCH_SIZE * BATCH_SIZE].view(
        -1, BATCH_SIZE
    )
    train_on(order[:2])  # Compiling is not counted.
    began = time.perf_counter()
    train_on(order)
    rate = order.numel() / (time.perf_counter() - began)
    print(json.dumps({"version": torch.__version__, "images_per_second": rate}))


if __name__ == "__main__":
    main()
