"""Results, as plain objects over the program's JSON. docs/files.md lists its keys."""

import html
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from residua._errors import Error
from residua._notebook import curves_html, table_html


class Result(Mapping[str, Any]):
    """A command's result. result["key"] is a key of the program's --json.

    Attributes:
        fields: All of those keys.
        summary: What the program would print at the end.
    """

    def __init__(self, document: str, summary: str) -> None:
        self.fields: dict[str, Any] = json.loads(document)
        self.summary = summary.strip("\n")

    def __getitem__(self, key: str) -> Any:  # noqa: ANN401 (each key has its own type)
        return self.fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __repr__(self) -> str:
        return self.summary

    def _summary_html(self) -> str:
        return f"<pre>{html.escape(self.summary)}</pre>"


class Run(Result):
    """A training run. In a notebook it displays its curves.

    Attributes:
        finished: False if the callback or time_limit stopped it.
        metrics: Those of the last validation, such as "top1". With folds, their means.
        history: The figures of each epoch, as in an Event. Those of earlier starts are among them.
        out: Its folder, or None under no_save.
    """

    def __init__(self, document: str, summary: str, epochs: list[dict[str, float]]) -> None:
        super().__init__(document, summary)
        self.finished: bool = self["finished"]
        self.metrics: dict[str, float] = self["metrics"]
        self.out: Path | None = Path(self["out"]).absolute() if self["out"] else None
        self.history: list[dict[str, float]] = []
        if "folds" not in self.fields:
            self.history = _saved_epochs(self.out) or epochs

    @property
    def weights(self) -> Path:
        """The file with the weights after the last epoch that was completed."""
        return self._file("model.safetensors", self.fields.get("weights") is not None)

    @property
    def best_weights(self) -> Path:
        """The file with the weights that did best in validation."""
        return self._file("best.safetensors", self.fields.get("best") is not None)

    def _file(self, name: str, exists: bool) -> Path:
        if self.out is None:
            raise Error("the run saved nothing. Leave out no_save.")
        if "folds" in self.fields:
            raise Error(f"each fold has weights of its own, such as {self.out}/fold-1/{name}.")
        if not exists:
            raise Error(
                f"the run has no {name}, which it writes once it has completed an epoch, or for "
                "the best weights a validation."
            )
        return self.out / name

    def _repr_html_(self) -> str:
        headline = self.fields.get("headline_metric")
        return curves_html(self.history, headline) + self._summary_html()


def _saved_epochs(out: Path | None) -> list[dict[str, float]]:
    # A rank on another host may not see the folder.
    if out is None or not (out / "metrics.jsonl").exists():
        return []
    names = "epoch step train_loss lr images_per_second train_top1 train_top5 val_loss"
    return [
        {name: line[name] for name in names.split() if line.get(name) is not None}
        | {f"val_{name}": value for name, value in line.get("metrics", {}).items()}
        for line in map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    ]


class Evaluation(Result):
    """A model's scores. In a notebook it displays a table of them.

    Attributes:
        metrics: Each metric that applies, such as "top1" or "mae".
        intervals: The 95% interval of each, as [low, high].
        per_class: The label, the count of images and the metrics of each class or target.
        confusion_matrix: A row for each true class, or None for another task.
    """

    def __init__(self, document: str, summary: str) -> None:
        super().__init__(document, summary)
        self.metrics: dict[str, float] = self["metrics"]
        self.intervals: dict[str, list[float]] = self["intervals"]
        self.per_class: list[dict[str, Any]] = self["per_class"]
        self.confusion_matrix: list[list[int]] | None = self["confusion_matrix"]

    def _repr_html_(self) -> str:
        rows = [
            [
                name,
                f"{value:.4f}",
                " to ".join(f"{end:.4f}" for end in self.intervals.get(name, [])),
            ]
            for name, value in self.metrics.items()
        ]
        return table_html(["metric", "value", "95% interval"], rows)


class Benchmark(Result):
    """A benchmark's speed. A sweep has each of its results under ["runs"].

    Attributes:
        images_per_second: Over all ranks. It is None for a sweep, a plan or an all-reduce.
        verdict: "pass" if the arithmetic was checked and is right. A plan has none.
    """

    def __init__(self, document: str, summary: str) -> None:
        super().__init__(document, summary)
        self.images_per_second: float | None = self.fields.get("images_per_second")
        self.verdict: str | None = self.fields.get("verdict")
