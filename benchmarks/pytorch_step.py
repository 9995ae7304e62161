#!/usr/bin/env python3
"""Time PyTorch's training step on synthetic images, and print the result as one JSON line."""

import argparse
import json
import resource
import statistics
import time

import torch
import torchvision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["eager", "channels-last", "compile"], required=True)
    parser.add_argument("--model", required=True)
    for flag in ("--batch-size", "--image-size", "--steps", "--untimed-steps"):
        parser.add_argument(flag, type=int, required=True)
    flags = parser.parse_args()

    network = torchvision.models.get_model(flags.model)
    batch = torch.randn(flags.batch_size, 3, flags.image_size, flags.image_size)
    answers = torch.randint(0, network.fc.out_features, (flags.batch_size,))
    if flags.mode != "eager":
        network = network.to(memory_format=torch.channels_last)
        batch = batch.to(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4, fused=True)
    forward = torch.compile(network) if flags.mode == "compile" else network

    marks = [time.perf_counter()]
    for _ in range(flags.untimed_steps + flags.steps):
        sgd.zero_grad()
        torch.nn.functional.cross_entropy(forward(batch), answers).backward()
        sgd.step()
        marks.append(time.perf_counter())
    timed = [marks[i + 1] - marks[i] for i in range(flags.untimed_steps, len(marks) - 1)]
    result = {
        "version": torch.__version__,
        "threads": torch.get_num_threads(),
        "images_per_second": flags.batch_size / statistics.median(timed),
        "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
