"""train and bench, which the ranks of an MPI job run together."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import threading
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from residua import _native
from residua._arguments import AnyPath, Data, split_data
from residua._calls import Call, end_other_threads_calls, warn
from residua._docstrings import with_options
from residua._errors import Error, UsageError
from residua._events import Callback
from residua._options import BenchOptions, TrainOptions
from residua._results import Benchmark, Run

if TYPE_CHECKING:
    from typing_extensions import Unpack

# This has the folders of runs that were interrupted and had no `out`, by their calls.
_interrupted_runs: dict[str, str] = {}


@with_options(TrainOptions)
def train(
    data: Data | None = None,
    *,
    val_data: Data | None = None,
    config: AnyPath | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    **options: Unpack[TrainOptions],
) -> Run:
    """Trains a network, as `residua train` does.

    Ctrl-C saves the run and raises KeyboardInterrupt, and the same call then resumes it. In
    another process, that takes the same `out`.

    Args:
        data: The path of a data set, or (images, labels). The images are an array of the shape
            (N, H, W) or (N, H, W, C), in uint8, uint16 or float32. Each has a number, a name or
            a row of targets as its label. Default: a bundled sample of Fashion-MNIST.
        val_data: The validation images, in either form.
        config: A built-in recipe, such as "fine-tune", or a YAML file. Options win over it.
        callback: Is given each Event. If it returns False, the run takes at most one more step,
            saves, and returns unfinished. Before the run has started, that raises Error.
        progress: Whether to show progress. Default: in a notebook and on a terminal.
    """
    path, arrays = split_data("data", data)
    val_path, val_arrays = split_data("val_data", val_data)
    call = Call(
        {"data": path, "val_data": val_path, "config": config, **options},
        data=arrays,
        val_data=val_arrays,
        callback=callback,
        progress=progress,
    )
    identity = _identity_of(call)
    if earlier := _interrupted_runs.pop(identity, None):
        call.settings["out"] = earlier

    def remember(outcome: tuple[int, str, str], raised: BaseException) -> None:
        out = Run(*outcome[1:], call.epochs).out
        if out is None:
            return
        if options.get("out") is None:
            _interrupted_runs[identity] = str(out)
        if sys.version_info >= (3, 11):
            raised.add_note(f"The run is saved in {out}. Make the same call again to resume it.")

    with _saving_on_signals():
        try:
            _, document, summary = call.run(_native.train, remember)
        except BaseException as error:
            # A UsageError may say that the earlier run is another one. The user did not name its
            # folder and so could never get past that, but any other failure may pass.
            if earlier and not isinstance(error, UsageError):
                _interrupted_runs.setdefault(identity, earlier)
            raise
    return Run(document, summary, call.epochs)


def _identity_of(call: Call) -> str:
    """Tells calls apart cheaply. The run's folder has the last word on what may resume there."""
    arrays = [raw for given in (call.data, call.val_data) if given for raw in given[:2] if raw]
    samples = [
        (kind, shape, zlib.crc32(raw[:: raw.size // 100_000 | 1].tobytes()))
        for raw, kind, shape in arrays
    ]
    return repr((os.getcwd(), sorted(call.settings.items()), samples))


@contextlib.contextmanager
def _saving_on_signals() -> Iterator[None]:
    """For a while, a scheduler's signals that would kill Python raise SystemExit instead."""

    def stop(_number: int, _frame: object) -> NoReturn:
        raise SystemExit(os.EX_TEMPFAIL)

    numbers = (signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2)
    # signal.getsignal() misses the handlers that C code has set, such as faulthandler's.
    with open("/proc/self/status", "rb") as status:
        taken = sum(
            int(line.split()[1], 16) for line in status if line.startswith((b"SigCgt", b"SigIgn"))
        )
    with contextlib.ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if not taken >> (number - 1) & 1:
                stack.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, stop)
        yield


@with_options(BenchOptions)
def bench(
    data: Data | None = None,
    *,
    config: AnyPath | None = None,
    progress: bool | None = None,
    **options: Unpack[BenchOptions],
) -> Benchmark:
    """Times the training step and checks its arithmetic, as `residua bench` does.

    A list for model, batch_size, global_batch_size, image_size or precision times each combination.
    Wrong arithmetic raises Error, so that no speed is taken from it.

    Args:
        data: Images to feed the step, as for train. Default: noise.
        config: A built-in recipe, such as "peak", or a YAML file. Options win over it.
        progress: Whether to show progress. Default: in a notebook and on a terminal.
    """
    path, arrays = split_data("data", data)
    call = Call({"data": path, "config": config, **options}, data=arrays, progress=progress)
    code, document, summary = call.run(_native.bench)
    result = Benchmark(document, summary)
    if result.verdict == "fail":
        raise Error(f"the benchmark's verdict is fail.\n{summary}")
    if code != 0:
        warn(f"the benchmark's verdict is {result.verdict}.\n{summary}")
    return result


def rank() -> int:
    """Returns this process's rank under mpirun or srun, and otherwise 0."""
    return _native.rank()


@atexit.register
def _leave() -> None:
    end_other_threads_calls()
    # After an uncaught exception, the other ranks must not wait for this one.
    uncaught = getattr(sys, "last_value", None)
    _native.leave_job("" if uncaught is None else ascii(uncaught))
