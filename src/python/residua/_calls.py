"""Makes a call into the C++ library, and passes its events and exceptions on."""

import contextlib
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from residua import _native
from residua._arguments import AnyPath, RawArrays, settings_of
from residua._errors import Error, ResiduaWarning
from residua._events import Callback, Event, EventKind
from residua._notebook import ProgressBar, is_in_notebook

Outcome = TypeVar("Outcome")

_calling_threads: list[threading.Thread] = []
_python_is_exiting = threading.Event()


def _stop_if_exiting() -> None:
    if _python_is_exiting.is_set() and threading.current_thread() is not threading.main_thread():
        raise SystemExit


@contextlib.contextmanager
def in_library() -> Iterator[None]:
    """Marks the thread as one that Python must wait for before it exits."""
    _calling_threads.append(threading.current_thread())
    try:
        _stop_if_exiting()
        yield
    finally:
        _calling_threads.remove(threading.current_thread())


def end_other_threads_calls() -> None:
    """Stops daemon threads' calls. Python would kill them within C++, which aborts the process."""
    _python_is_exiting.set()
    # A forked child inherits the list, but not the threads.
    while any(thread.is_alive() for thread in _calling_threads[:]):
        time.sleep(0.01)


def warn(text: str) -> None:
    """Warns from the line that called the package, so that the user's filters match it."""
    level, frame = 1, sys._getframe()
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, ResiduaWarning, stacklevel=level)


class Call:
    """The inputs of one call. Afterwards it has the figures of the epochs that were trained."""

    def __init__(
        self,
        options: Mapping[str, object],
        *,
        data: RawArrays | None = None,
        val_data: RawArrays | None = None,
        paths: Sequence[AnyPath] = (),
        callback: Callback | None = None,
        progress: bool | None = None,
    ) -> None:
        self.settings = settings_of(options)
        self.data, self.val_data, self.paths = data, val_data, paths
        self.callback = callback
        self.epochs: list[dict[str, float]] = []
        self._has_started = False
        in_notebook = is_in_notebook()
        if progress is None:
            progress = in_notebook or os.isatty(2)
        self._prints = progress and not in_notebook
        self._bar = ProgressBar() if progress and in_notebook else None

    def run(
        self,
        function: Callable[[_native.Call], Outcome],
        on_interrupt: Callable[[Outcome, BaseException], None] | None = None,
    ) -> Outcome:
        """Raises what a signal handler or the callback has raised, once the work has stopped."""
        native = _native.Call(
            self.settings,
            self.data,
            self.val_data,
            self.paths,
            print=self._prints,
            listener=self._hear,
            every_event=self.callback is not None,
        )
        try:
            with in_library():
                outcome = function(native)
        except Error as error:
            # Before training starts, the error only says that the work was stopped.
            if (raised := native.take_raised()) is None:
                raise
            raise raised from (error if self._has_started else None)
        finally:
            if self._bar:
                self._bar.close()
        if (raised := native.take_raised()) is None:
            return outcome
        if on_interrupt:
            on_interrupt(outcome, raised)
        raise raised

    def _hear(
        self, kind: EventKind, text: str, done: int, total: int, figures: dict[str, float]
    ) -> bool:
        _stop_if_exiting()
        figures |= {name: int(figures[name]) for name in ("epoch", "step") if name in figures}
        event = Event(kind, text, done, total, figures)
        if kind == "warning":
            warn(text)
        self._has_started |= kind == "started"
        if kind == "epoch":
            self.epochs.append(figures)
        if self._bar:
            self._bar.show(event)
        answer = self.callback(event) if self.callback else None
        return answer is not False and answer is not np.False_
