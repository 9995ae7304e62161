#!/usr/bin/env python3
"""Compare Residua's CPU training step with PyTorch's fastest mode, in alternating runs.

Start it through benchmarks/run, which installs PyTorch and tcmalloc. Keep the machine idle.
"""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import sys
from dataclasses import dataclass

HERE = pathlib.Path(__file__).resolve().parent


@dataclass(frozen=True)
class Measurement:
    images_per_second: float
    peak_rss_mib: float

    def __str__(self) -> str:
        return f"{self.images_per_second:.2f} images/s in {self.peak_rss_mib:,.0f} MiB"


def measure(command: list[str], extra_environment: dict[str, str]) -> Measurement:
    run = subprocess.run(
        command, env=os.environ | extra_environment, capture_output=True, text=True, check=False
    )
    if run.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{run.stderr[-2000:]}")
    result = json.loads(run.stdout)
    return Measurement(result["images_per_second"], result["peak_rss_mib"])


def measure_residua(work: list[str]) -> Measurement:
    program = HERE.parent / "build" / "bin" / "residua"
    where = ["--device", "cpu", "--precision", "fp32", "--json", "-"]
    return measure([str(program), "bench", *work, *where], {})


def measure_pytorch(work: list[str], mode: str) -> Measurement:
    # The system's allocator slows PyTorch by a third, and beating that would prove nothing.
    tcmalloc = pathlib.Path(sys.prefix) / "lib" / "libtcmalloc_minimal.so"
    if not tcmalloc.exists():
        sys.exit(f"{tcmalloc} is missing. Start this through benchmarks/run.")
    command = [sys.executable, str(HERE / "pytorch_step.py"), "--mode", mode, *work]
    return measure(command, {"LD_PRELOAD": str(tcmalloc)})


def fastest_mode(work: list[str], modes: list[str]) -> str:
    if len(modes) == 1:
        return modes[0]
    rates = {}
    for mode in modes:
        measurement = measure_pytorch(work, mode)
        print(f"PyTorch {mode}: {measurement}", flush=True)
        rates[mode] = measurement.images_per_second
    return max(rates, key=rates.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--batch-size", default="32")
    parser.add_argument("--image-size", default="224")
    parser.add_argument("--steps", default="4")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--modes", nargs="+", default=["eager", "channels-last", "compile"])
    flags = parser.parse_args()
    work = ["--model", flags.model, "--batch-size", flags.batch_size]
    work += ["--image-size", flags.image_size, "--steps", flags.steps, "--untimed-steps", "2"]

    mode = fastest_mode(work, flags.modes)
    speeds, memories = [], []
    for pair in range(1, flags.pairs + 1):
        ours, theirs = measure_residua(work), measure_pytorch(work, mode)
        speeds.append(ours.images_per_second / theirs.images_per_second)
        memories.append(ours.peak_rss_mib / theirs.peak_rss_mib)
        print(f"pair {pair}: Residua {ours}; PyTorch {mode} {theirs}", flush=True)
    print(
        f"Residua runs at {statistics.median(speeds):.2f}x PyTorch {mode} "
        f"(from {min(speeds):.2f} to {max(speeds):.2f}), "
        f"in {statistics.median(memories):.2f}x the memory"
    )


if __name__ == "__main__":
    main()
