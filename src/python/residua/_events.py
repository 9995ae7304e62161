"""What a call reports while it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

EventKind: TypeAlias = Literal["warning", "progress", "started", "step", "epoch", "checkpoint"]


@dataclass(frozen=True)
class Event:
    """What a callback is given.

    Attributes:
        kind: Which of the six it is.
        text: The warning, the name of the work that progresses, the heading of the run that has
            started, or the checkpoint's file.
        done, total: The items of the work that progresses, or else the run's steps.
        figures: For a step, its epoch, train_loss, lr and images_per_second. An epoch also has
            step, and after validation val_loss, val_top1 and so on.
    """

    kind: EventKind
    text: str
    done: int
    total: int
    figures: dict[str, float]


Callback: TypeAlias = Callable[[Event], object]
