#!/usr/bin/env python3
"""Measure what one busy process beside Residua does to its speed and to its results.

Build Residua first, and keep the machine otherwise idle. It uses two of the processors.
"""

import argparse
import contextlib
import hashlib
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

RESIDUA = str(pathlib.Path(__file__).resolve().parent.parent / "build" / "bin" / "residua")
PAIRS = 5


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def run(arguments: str, cache: pathlib.Path, *paths: str) -> str:
    command = [RESIDUA, *arguments.split(), *paths, "--device", "cpu", "--json", "-"]
    environment = os.environ | {"RESIDUA_CACHE": str(cache)}
    done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    return done.stdout


def mean_rate(flags: str, cache: pathlib.Path) -> float:
    """Return images a second over all timed steps, since a median would hide the stalls."""
    result = json.loads(run(f"bench {flags}", cache))
    return float(result["batch_size"] / statistics.mean(result["step_seconds"]))


def report(what: str, ratios: list[float]) -> None:
    print(f"{what}: {statistics.median(ratios):.2f}x (from {min(ratios):.2f} to {max(ratios):.2f})")


def compare_threads(folder: pathlib.Path) -> None:
    for flags in (
        "--model resnet20 --image-size 28 --batch-size 128 --steps 25",
        "--model resnet50 --batch-size 8 --steps 3",
    ):
        with busy_process():
            ratios = [
                mean_rate(f"{flags} --threads 2", folder)
                / mean_rate(f"{flags} --threads 1", folder)
                for _ in range(PAIRS)
            ]
        report(f"two threads against one, {flags}", ratios)


def compare_caches(folder: pathlib.Path) -> None:
    flags = "--model resnet50 --batch-size 32"
    with busy_process():
        mean_rate(f"{flags} --steps 1 --untimed-steps 1", folder / "busy")
    flags += " --steps 3 --untimed-steps 1"
    ratios = [
        mean_rate(flags, folder / "busy") / mean_rate(flags, folder / "clean") for _ in range(PAIRS)
    ]
    report("after a first run beside the busy process, against a clean cache", ratios)


def compare_weights(folder: pathlib.Path) -> None:
    digests = set()
    for trial in range(PAIRS):
        out = folder / f"run-{trial}"
        with busy_process() if trial % 2 == 0 else contextlib.nullcontext():
            flags = "--model resnet50 --data synthetic --batch-size 8 --steps 2 --out"
            run(f"train {flags}", folder / f"cache-{trial}", str(out))
        digests.add(hashlib.sha256((out / "model.safetensors").read_bytes()).hexdigest())
    print(f"different weights from {PAIRS} empty caches, with and without it: {len(digests)}")


def main() -> None:
    checks = {"threads": compare_threads, "caches": compare_caches, "weights": compare_weights}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    check = checks[parser.parse_args().check]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        check(pathlib.Path(folder))


if __name__ == "__main__":
    main()
