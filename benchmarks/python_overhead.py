#!/usr/bin/env python3
"""Time the Python module against the program, in alternating runs with an empty kernel cache.

Run it with the Python in which the wheel, PyTorch and scikit-learn are installed, on an idle
machine. The module's process lasts, as a notebook's does, and uses both of those before each run,
so that their threads exist. Runs are short and many, because a machine's speed drifts.
"""

import argparse
import functools
import json
import os
import pathlib
import random
import statistics
import subprocess
import sys
import tempfile

PROGRAM = pathlib.Path(__file__).resolve().parents[1] / "build" / "bin" / "residua"
Options = dict[str, str | int]
WORK: list[tuple[str, Options]] = [
    ("train", {"model": "resnet20", "steps": 20}),
    ("bench", {"model": "resnet18", "batch_size": 8, "steps": 6}),
]
SCRIPT = """
import json, os, sys, {imports}
for line in sys.stdin:
    folder, command, options = json.loads(line)
    os.chdir(folder)
    os.environ["RESIDUA_CACHE"] = folder
    torch.nn.Conv2d(3, 8, 3)(torch.ones(8, 3, 64, 64)).sum().backward()
    sklearn.cluster.KMeans(3).fit(torch.rand(1000, 4).numpy())
    print(getattr(residua, command)(**options)["images_per_second"], flush=True)
"""
ORDERS = ["residua, torch, sklearn.cluster", "sklearn.cluster, torch, residua"]


def program_speed(folder: str, command: str, options: Options) -> float:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    done = subprocess.run(
        [PROGRAM, command, *flags, "--json=-"],
        cwd=folder,
        env=os.environ | {"RESIDUA_CACHE": folder},
        capture_output=True,
        check=True,
    )
    return float(json.loads(done.stdout)["images_per_second"])


@functools.cache
def python_with(imports: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-c", SCRIPT.format(imports=imports)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def module_speed(imports: str, folder: str, command: str, options: Options) -> float:
    python = python_with(imports)
    assert python.stdin is not None
    assert python.stdout is not None
    python.stdin.write(json.dumps([folder, command, options]).encode() + b"\n")
    return float(python.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    rounds = parser.parse_args().rounds
    runners = {imports: functools.partial(module_speed, imports) for imports in ORDERS}
    runners["program"] = functools.partial(program_speed)
    shuffler = random.Random(0)
    for command, options in WORK:
        speeds: dict[str, list[float]] = {name: [] for name in runners}
        for _ in range(rounds):
            for name in shuffler.sample(list(runners), len(runners)):
                with tempfile.TemporaryDirectory() as folder:
                    speeds[name].append(runners[name](folder, command, options))
        for imports in ORDERS:
            ratios = [a / b for a, b in zip(speeds[imports], speeds["program"], strict=True)]
            low, median, high = statistics.quantiles(ratios)
            print(
                f"{command} {options}, import {imports}: {median:.3f} of the program's speed "
                f"(quartiles {low:.3f} and {high:.3f})"
            )


if __name__ == "__main__":
    main()
