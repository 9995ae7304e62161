"""What Jupyter shows: a progress bar, curves and tables. It is plain HTML and needs no widgets."""

import html
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from residua._events import Event

COLOURS = ("#1f77b4", "#e6711b")


def is_in_notebook() -> bool:
    """A kernel has imported IPython already, and nothing else should pay for importing it."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressBar:
    """One output of a cell, which is drawn again as events come."""

    def __init__(self) -> None:
        self._output: Any = None
        self._heading = ""
        self._figures: dict[str, float] = {}
        # Work that is over by then shows nothing.
        self._next_drawing = time.monotonic() + 0.5

    def show(self, event: Event) -> None:
        if event.kind in ("warning", "checkpoint"):
            return
        if event.kind == "started":
            self._heading = f"<pre>{html.escape(event.text.strip())}</pre>"
        if event.kind in ("step", "progress") and time.monotonic() < self._next_drawing:
            return
        self._next_drawing = time.monotonic() + 0.2
        self._figures |= event.figures
        words = [f"{event.text if event.kind == 'progress' else 'step'} {event.done}/{event.total}"]
        for name, form in [
            ("epoch", "epoch {}"),
            ("train_loss", "loss {:.3f}"),
            ("val_loss", "validation loss {:.3f}"),
            ("images_per_second", "{:,.0f} images/s"),
        ]:
            if name in self._figures:
                words.append(form.format(self._figures[name]))
        self._draw(
            f'<progress value="{event.done}" max="{event.total}" style="width:16em"></progress> '
            + html.escape(", ".join(words))
        )

    def close(self) -> None:
        """Leaves a run's heading and its last bar, and nothing of other work."""
        if self._output and not self._heading:
            self._draw("")

    def _draw(self, bar: str) -> None:
        shown = {"text/html": self._heading + bar, "text/plain": ""}
        if self._output:
            self._output.update(shown, raw=True)
        else:
            display = sys.modules["IPython.display"].display
            self._output = display(shown, raw=True, display_id=True)


def table_html(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row_of(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row_of('th', headings)}{''.join(row_of('td', row) for row in rows)}</table>"


def curves_html(history: Sequence[Mapping[str, float]], headline: str | None) -> str:
    """Draws the losses by epoch, and beside them the headline metric."""
    charts = [["train_loss", "val_loss"], [f"val_{headline}", f"train_{headline}"]]
    return "<div>" + "".join(_chart(history, names) for names in charts) + "</div>"


def _chart(history: Sequence[Mapping[str, float]], names: Sequence[str]) -> str:
    curves = {name: [(row["epoch"], row[name]) for row in history if name in row] for name in names}
    curves = {name: points for name, points in curves.items() if points}
    if not curves:
        return ""
    epochs, values = zip(*(point for points in curves.values() for point in points), strict=True)
    left, right, top, bottom = 56, 350, 26, 180

    def place(value: float, among: Sequence[float], start: float, end: float) -> float:
        span = max(among) - min(among)
        return round(start + (end - start) * ((value - min(among)) / span if span else 0.5), 1)

    def label(x: float, y: float, anchor: str, text: str, colour: str = "currentColor") -> str:
        attributes = f'x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}"'
        return f"<text {attributes}>{html.escape(text)}</text>"

    parts = [f'<path d="M{left} {top - 6}V{bottom + 6}H{right}" fill="none" stroke="gray"/>']
    for value in sorted({min(values), max(values)}):
        parts.append(label(left - 6, place(value, values, bottom, top) + 4, "end", f"{value:.3g}"))
    for epoch in sorted({min(epochs), max(epochs)}):
        parts.append(
            label(place(epoch, epochs, left + 6, right), bottom + 20, "middle", str(epoch))
        )
    parts.append(label((left + right) / 2, bottom + 34, "middle", "epoch"))
    for number, (name, points) in enumerate(curves.items()):
        colour = COLOURS[number]
        places = [
            (place(x, epochs, left + 6, right), place(y, values, bottom, top)) for x, y in points
        ]
        line = " ".join(f"{x},{y}" for x, y in places)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="2" fill="{colour}"/>' for x, y in places]
        parts.append(label(left + 110 * number, 12, "start", name, colour))
    return f'<svg width="370" height="220" font-size="12" role="img">{"".join(parts)}</svg>'
