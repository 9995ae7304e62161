#!/usr/bin/env python3
"""Measure what --serve costs a benchmark on the CPU, with one client and with many bad ones.

A shared machine's speed varies by more than that, so this also counts the processor time of all
threads but the computing one. Keep the machine idle.
"""

import contextlib
import json
import os
import pathlib
import re
import socket
import statistics
import subprocess
import threading
import time

RESIDUA = str(pathlib.Path(__file__).resolve().parents[1] / "build" / "bin" / "residua")
BENCH = "bench --device cpu --threads 1 --model resnet20 --batch-size 32 --steps 200 --json -"
STATUS = b"GET /api/status HTTP/1.1\r\n\r\n"
BAD = [STATUS, b"GET / HTTP/1.1\r\n\r\n", b"GET / HTTP/1.1\r\nX-Slow: ", b"\x00\xff\r\n\r\n", b""]


def ask(port: int, request: bytes, pause: float, done: threading.Event) -> None:
    while not done.is_set():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(request)
            while client.recv(65536):
                pass
        done.wait(pause)


def seconds_of(stat: str) -> float:
    fields = pathlib.Path(stat).read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(clients: list[tuple[bytes, float]] | None) -> tuple[float, float, float]:
    """Gives images/s, the worst step over the median, and the other threads' share of the time."""
    serving = [] if clients is None else ["--serve", "0"]
    process = subprocess.Popen(
        [RESIDUA, *BENCH.split(), *serving],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert process.stdout is not None
    assert process.stderr is not None
    port = re.search(r":(\d+)/", process.stderr.readline())
    done = threading.Event()
    for request, pause in clients or []:
        assert port is not None
        threading.Thread(target=ask, args=(int(port[1]), request, pause, done)).start()
    time.sleep(5)
    everything = seconds_of(f"/proc/{process.pid}/stat")
    computing = seconds_of(f"/proc/{process.pid}/task/{process.pid}/stat")
    result = json.load(process.stdout)
    done.set()
    process.wait()
    worst = result["worst_step_seconds"] / result["median_step_seconds"]
    return result["images_per_second"], worst, max(everything - computing, 0) / everything


def main() -> None:
    cases = {"one page": [(STATUS, 5.0)], "50 clients": [(request, 0.0) for request in BAD * 10]}
    ratios: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(5):
        plain, worst, _ = measure(None)
        print(f"no server: {plain:.0f} images/s, worst step {worst:.2f}x")
        for name, clients in cases.items():
            speed, worst, share = measure(clients)
            ratios[name].append(speed / plain)
            print(
                f"{name}: {speed:.0f} images/s, worst step {worst:.2f}x, other threads {share:.2%}"
            )
    for name, found in ratios.items():
        print(
            f"{name}: {statistics.median(found):.3f}x (from {min(found):.3f} to {max(found):.3f})"
        )


if __name__ == "__main__":
    main()
