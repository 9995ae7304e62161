#!/usr/bin/env python3
"""Time PyTorch's training step on synthetic images, and print the result as one JSON line."""

import argparse
import json
import resource
import statistics
import time

import torch
import torchvision


def make_model(name: str) -> torch.nn.Module:
    if "res" in name and name in torchvision.models.list_models():
        return torchvision.models.get_model(name)
    # Timing a ResNet must work where timm is not installed.
    import timm

    return timm.create_model(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["eager", "channels-last", "compile"], required=True)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--model", required=True)
    for flag in ("--batch-size", "--image-size", "--steps", "--untimed-steps"):
        parser.add_argument(flag, type=int, required=True)
    flags = parser.parse_args()
    gpu = flags.device == "cuda"
    torch.backends.cudnn.benchmark = True

    network = make_model(flags.model).to(flags.device)
    batch = torch.randn(flags.batch_size, 3, flags.image_size, flags.image_size).to(flags.device)
    answers = torch.randint(0, 1000, (flags.batch_size,)).to(flags.device)
    if flags.mode != "eager":
        network = network.to(memory_format=torch.channels_last)
        batch = batch.to(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4, fused=True)
    if flags.mode == "compile":
        network = torch.compile(network, mode="reduce-overhead" if gpu else "default")

    # Waiting for a GPU after every step would keep PyTorch from queueing the next one's work.
    steps_per_sample = 5 if gpu else 1

    def sample() -> float:
        began = time.perf_counter()
        for _ in range(steps_per_sample):
            sgd.zero_grad()
            with torch.autocast(flags.device, torch.bfloat16, enabled=flags.precision == "bf16"):
                loss = torch.nn.functional.cross_entropy(network(batch), answers)
            loss.backward()
            sgd.step()
        if gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / steps_per_sample

    samples = [sample() for _ in range(flags.untimed_steps + flags.steps)]
    result = {
        "version": torch.__version__,
        "threads": torch.get_num_threads(),
        "images_per_second": flags.batch_size / statistics.median(samples[flags.untimed_steps :]),
        "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
