#!/usr/bin/env python3
"""Compare Residua on the CPU with a peer's fastest mode, in alternating runs.

Start it through benchmarks/run, which installs the peers and tcmalloc. Keep the machine idle.
"""

import argparse
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass

HERE = pathlib.Path(__file__).resolve().parent
RESIDUA = str(HERE.parent / "build" / "bin" / "residua")
ON_THE_CPU = ["--device", "cpu", "--precision", "fp32", "--json", "-"]


@dataclass(frozen=True)
class Measurement:
    images_per_second: float
    peak_rss_mib: float

    def __str__(self) -> str:
        return f"{self.images_per_second:.2f} images/s in {self.peak_rss_mib:,.0f} MiB"


@dataclass(frozen=True)
class Contest:
    ours: list[str]
    peer: str
    # The peer's script with its flags, to which a --mode is added.
    theirs: list[str]
    modes: list[str]


def measure(command: list[str], extra_environment: dict[str, str]) -> Measurement:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(
            command, env=os.environ | extra_environment, stdout=out, stderr=err
        )
        _, status, usage = os.wait4(process.pid, 0)
        out.seek(0)
        err.seek(0)
        if status != 0:
            raise RuntimeError(f"{' '.join(command)} failed:\n{err.read()[-2000:]}")
        return Measurement(json.load(out)["images_per_second"], usage.ru_maxrss / 1024)


def measure_peer(contest: Contest, mode: str) -> Measurement:
    # The system's allocator slows PyTorch by a third, and beating that would prove nothing.
    prefix = HERE.parent / ".deps" / contest.peer
    tcmalloc = prefix / "lib" / "libtcmalloc_minimal.so"
    if not tcmalloc.exists():
        sys.exit(f"{tcmalloc} is missing. Start this through benchmarks/run.")
    script, *flags = contest.theirs
    command = [str(prefix / "bin" / "python"), str(HERE / script), "--mode", mode, *flags]
    return measure(command, {"LD_PRELOAD": str(tcmalloc)})


def fastest_mode(contest: Contest, modes: list[str]) -> str:
    if len(modes) == 1:
        return modes[0]
    rates = {}
    for mode in modes:
        measurement = measure_peer(contest, mode)
        print(f"{contest.peer} {mode}: {measurement}", flush=True)
        rates[mode] = measurement.images_per_second
    return max(rates, key=rates.__getitem__)


def make_contest(flags: argparse.Namespace, folder: str) -> Contest:
    pytorch_modes = ["eager", "channels-last", "compile"]
    if flags.work == "epoch":
        recipe = (
            "--model resnet20 --epochs 1 --batch-size 128 --augment none --val-images 0 --no-save"
        )
        ours = [RESIDUA, "train", "--data", flags.data, *recipe.split(), *ON_THE_CPU]
        return Contest(ours, "pytorch", ["pytorch_epoch.py", flags.data], pytorch_modes)
    sizes = ["--batch-size", flags.batch_size, "--image-size", flags.image_size]
    sizes += ["--steps", flags.steps, "--untimed-steps", "2"]
    if flags.work == "training":
        work = ["--model", flags.model, *sizes]
        ours = [RESIDUA, "bench", *work, *ON_THE_CPU]
        return Contest(ours, "pytorch", ["pytorch_step.py", *work], pytorch_modes)
    # One step gives both the same weights.
    making = [
        "train",
        "--model",
        flags.model,
        "--data",
        "synthetic",
        "--image-size",
        flags.image_size,
    ]
    making += ["--batch-size", "2", "--steps", "1", "--lr", "0", "--no-save", "--export", folder]
    measure([RESIDUA, *making, *ON_THE_CPU], {})
    ours = [RESIDUA, "bench", "--forward-only", "--weights", folder, *sizes, *ON_THE_CPU]
    theirs = ["onnxruntime_step.py", f"{folder}/model.onnx", *sizes]
    return Contest(ours, "onnxruntime", theirs, ["any-batch", "fixed-batch"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", nargs="?", choices=["training", "epoch", "inference"], default="training"
    )
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--batch-size", default="32")
    parser.add_argument("--image-size", default="224")
    parser.add_argument("--steps", default="4")
    parser.add_argument("--data", help="for epoch, the folder of Fashion-MNIST's four .gz files")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--modes", nargs="+", help="the peer's; by default all are tried")
    flags = parser.parse_args()
    if flags.work == "epoch" and not flags.data:
        parser.error("epoch needs --data. residua fetch fashion-mnist gets it, and says where.")

    speeds, memories = [], []
    with tempfile.TemporaryDirectory() as folder:
        contest = make_contest(flags, folder)
        mode = fastest_mode(contest, flags.modes or contest.modes)
        for pair in range(1, flags.pairs + 1):
            ours, theirs = measure(contest.ours, {}), measure_peer(contest, mode)
            speeds.append(ours.images_per_second / theirs.images_per_second)
            memories.append(ours.peak_rss_mib / theirs.peak_rss_mib)
            print(f"pair {pair}: Residua {ours}; {contest.peer} {mode} {theirs}", flush=True)
    print(
        f"Residua runs at {statistics.median(speeds):.2f}x {contest.peer} {mode} "
        f"(from {min(speeds):.2f} to {max(speeds):.2f}), "
        f"in {statistics.median(memories):.2f}x the memory"
    )


if __name__ == "__main__":
    main()
