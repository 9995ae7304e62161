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
# The first holds Residua, oneDNN and OpenVINO to AVX2, and the others the rest of PyTorch.
AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Measurement:
    images_per_second: float
    peak_rss_mib: float

    def __str__(self) -> str:
        return f"{self.images_per_second:.2f} images/s in {self.peak_rss_mib:,.0f} MiB"


@dataclass(frozen=True)
class Rival:
    """A peer in one of its modes."""

    peer: str
    mode: str
    # The peer's script with its flags, to which the --mode is added.
    script: list[str]

    def __str__(self) -> str:
        return f"{self.peer} {self.mode}"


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


def measure_peer(rival: Rival) -> Measurement:
    prefix = HERE.parent / ".deps" / rival.peer
    python = prefix / "bin" / "python"
    # The system's allocator slows PyTorch by a third, and beating that would prove nothing.
    # OpenVINO crashes under tcmalloc.
    preloaded = [] if rival.peer == "openvino" else [prefix / "lib" / "libtcmalloc_minimal.so"]
    for file in [python, *preloaded]:
        if not file.exists():
            sys.exit(f"{file} is missing. Start this through benchmarks/run.")
    script, *flags = rival.script
    command = [str(python), str(HERE / script), "--mode", rival.mode, *flags]
    return measure(command, {"LD_PRELOAD": " ".join(map(str, preloaded))})


def fastest(rivals: list[Rival]) -> Rival:
    def rate_of(rival: Rival) -> float:
        measurement = measure_peer(rival)
        print(f"{rival}: {measurement}", flush=True)
        return measurement.images_per_second

    return rivals[0] if len(rivals) == 1 else max(rivals, key=rate_of)


def residua(*arguments: str) -> list[str]:
    return [RESIDUA, *arguments, "--device", "cpu", "--json", "-"]


def pytorch_rivals(script: list[str]) -> list[Rival]:
    return [Rival("pytorch", mode, script) for mode in ("eager", "channels-last", "compile")]


def make_contest(flags: argparse.Namespace, folder: str) -> tuple[list[str], list[Rival]]:
    """Return our command, and the peers that do the same work."""
    if flags.work == "epoch":
        recipe = "--model resnet20 --epochs 1 --batch-size 128 --augment none --val-images 0"
        ours = residua("train", "--data", flags.data, *recipe.split(), "--no-save")
        return ours, pytorch_rivals(["pytorch_epoch.py", flags.data])
    sizes = ["--batch-size", flags.batch_size, "--image-size", flags.image_size]
    sizes += ["--steps", flags.steps, "--untimed-steps", "2"]
    precision = ["--precision", flags.precision]
    if flags.work == "training":
        work = ["--model", flags.model, *sizes, *precision]
        return residua("bench", *work), pytorch_rivals(["pytorch_step.py", *work])
    # One step gives both the same weights.
    one_step = f"--model {flags.model} --data synthetic --image-size {flags.image_size}"
    one_step += " --batch-size 2 --steps 1 --lr 0 --no-save"
    measure(residua("train", *one_step.split(), "--export", folder), {})
    exported = f"{folder}/model.onnx"
    rivals = [Rival("openvino", "latency", ["openvino_step.py", exported, *sizes, *precision])]
    # ONNX Runtime can neither be held to AVX2 nor be asked for bf16.
    if not flags.avx2 and flags.precision == "fp32":
        script = ["onnxruntime_step.py", exported, *sizes]
        rivals += [Rival("onnxruntime", mode, script) for mode in ("any-batch", "fixed-batch")]
    return residua("bench", "--forward-only", "--weights", folder, *sizes, *precision), rivals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", nargs="?", choices=["training", "epoch", "inference"], default="training"
    )
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--batch-size", default="32")
    parser.add_argument("--image-size", default="224")
    parser.add_argument("--steps", default="4")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--data", help="for epoch, the folder of Fashion-MNIST's four .gz files")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--modes", nargs="+", help="the peer's; by default all are tried")
    flags = parser.parse_args()
    if flags.work == "epoch" and not flags.data:
        parser.error("epoch needs --data. residua fetch fashion-mnist gets it, and says where.")
    if flags.work == "epoch" and flags.precision != "fp32":
        parser.error("epoch is only in fp32.")
    if flags.avx2:
        os.environ.update(AVX2_ONLY)

    speeds, memories = [], []
    with tempfile.TemporaryDirectory() as folder:
        command, rivals = make_contest(flags, folder)
        modes = [rival.mode for rival in rivals]
        if not set(flags.modes or []) <= set(modes):
            parser.error(f"the modes for this work are {', '.join(modes)}.")
        rival = fastest([rival for rival in rivals if rival.mode in (flags.modes or modes)])
        for pair in range(1, flags.pairs + 1):
            ours, theirs = measure(command, {}), measure_peer(rival)
            speeds.append(ours.images_per_second / theirs.images_per_second)
            memories.append(ours.peak_rss_mib / theirs.peak_rss_mib)
            print(f"pair {pair}: Residua {ours}; {rival} {theirs}", flush=True)
    print(
        f"Residua runs at {statistics.median(speeds):.2f}x {rival} "
        f"(from {min(speeds):.2f} to {max(speeds):.2f}), "
        f"in {statistics.median(memories):.2f}x the memory"
    )


if __name__ == "__main__":
    main()
