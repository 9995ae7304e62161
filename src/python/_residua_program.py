"""The `residua` command, which turns into the program that the package holds.

It stands outside the package, so as not to load NumPy and OpenMP first. Under OMP_PROC_BIND they
would pin this thread, and the program would inherit a single core.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "residua", "bin", "residua"), sys.argv)
