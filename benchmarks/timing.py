"""What the scripts that time a peer's inference have in common."""

import argparse
import statistics
import time
from collections.abc import Callable


def add_size_flags(parser: argparse.ArgumentParser) -> None:
    for flag in ("--batch-size", "--image-size", "--steps", "--untimed-steps"):
        parser.add_argument(flag, type=int, required=True)


def images_per_second(step: Callable[[], object], flags: argparse.Namespace) -> float:
    """Return the rate of the median timed step."""
    seconds = []
    for _ in range(flags.untimed_steps + flags.steps):
        began = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - began)
    return float(flags.batch_size / statistics.median(seconds[flags.untimed_steps :]))
