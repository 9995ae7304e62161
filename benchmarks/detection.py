#!/usr/bin/env python3
"""Count how often diagnose and compare notice a slowdown, and how often they cry wolf.

A process is slowed from outside, by stopping it for a share of every tenth of a second. diagnose
needs an mpirun on PATH. Keep the machine idle.
"""

import argparse
import collections
import contextlib
import json
import os
import pathlib
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable

RESIDUA = str(pathlib.Path(__file__).resolve().parents[1] / "build" / "bin" / "residua")
WORK = ["--device", "cpu", "--model", "resnet20", "--batch-size", "32"]
PERIOD = 0.1
RANKS = 4


def run_slowed(
    command: list[str], folder: pathlib.Path, share: float, victim: Callable[[int], int | None]
) -> None:
    """`victim` is given the command's process, and gives the one to slow once it is known."""
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    while process.poll() is None:
        time.sleep(PERIOD * (1 - share))
        if share > 0 and (pid := victim(process.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
                try:
                    time.sleep(PERIOD * share)
                finally:
                    os.kill(pid, signal.SIGCONT)
    if process.returncode not in (0, 4, 5):
        raise RuntimeError((folder / "log").read_text())


def try_diagnose(folder: pathlib.Path, trial: int, share: float) -> str:
    slow = trial % RANKS
    note_pid = 'echo $$ >"pid-${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" && exec "$@"'
    launch = [RESIDUA, "launch", "-np", str(RANKS), "sh", "-c", note_pid, "sh"]

    def victim(_: int) -> int | None:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int((folder / f"pid-{slow}").read_text())
        return None

    run_slowed([*launch, RESIDUA, "diagnose", *WORK, "--out", "."], folder, share, victim)
    result = json.loads((folder / "diagnosis.json").read_text())
    failed = [device for device in result["devices"] if device["verdict"] == "fail"]
    for device in failed:
        print(f"  {device['name']}: {'; '.join(device['reasons'])}")
    if not failed:
        return str(result["verdict"])
    named = share > 0 and [device["rank"] for device in failed] == [slow]
    return "named the slow rank" if named else "failed a sound rank"


def try_compare(folder: pathlib.Path, share: float, flags: list[str]) -> str:
    for name, slowdown in [("old.json", 0), ("new.json", share)]:
        bench = [RESIDUA, "bench", *WORK, *flags, "--json", name]
        run_slowed(bench, folder, slowdown, lambda pid: pid)
    command = [RESIDUA, "compare", "old.json", "new.json", "--json", "-"]
    result = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    change = result["workloads"][0]
    print(f"  {change['change']:+.1%} ({change['low']:+.1%} to {change['high']:+.1%})")
    return str(result["verdict"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["diagnose", "compare"])
    parser.add_argument("--slowdown", type=float, default=0.2)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--bench", default="--steps 50 --repeat 5", help="compare's flags of bench")
    flags = parser.parse_args()

    counts: dict[float, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for trial in range(flags.trials):
        for share in (flags.slowdown, 0):
            with tempfile.TemporaryDirectory() as name:
                folder = pathlib.Path(name)
                if flags.command == "diagnose":
                    outcome = try_diagnose(folder, trial, share)
                else:
                    outcome = try_compare(folder, share, flags.bench.split())
            print(f"trial {trial + 1}, slowed by {share:.0%}: {outcome}", flush=True)
            counts[share][outcome] += 1
    for share, outcomes in counts.items():
        print(f"Slowed by {share:.0%}:", ", ".join(f"{n} {what}" for what, n in outcomes.items()))


if __name__ == "__main__":
    main()
