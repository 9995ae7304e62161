"""Trained weights, loaded once and then used many times."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NoReturn, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from residua import _native
from residua._arguments import AnyPath, Data, Images, split_data, split_images
from residua._calls import Call, in_library
from residua._docstrings import with_options
from residua._options import EvaluateOptions, LoadOptions, PredictOptions
from residua._results import Evaluation

if TYPE_CHECKING:
    from typing_extensions import Unpack

Rows: TypeAlias = NDArray[np.float32]

MAX_BAD_IMAGES_HELP = "Give up to N damaged images a row of NaN, and raise no error (default: 0)"


class Model:
    """Trained weights, from load(). Several threads may use one model at once.

    Attributes:
        name: The network, such as "resnet18".
        task: "classify", "multilabel" or "regression".
        classes: The names of the classes, labels or targets, in the order of predict's columns.
    """

    def __init__(self, native: _native.Model) -> None:
        self._native = native
        self.name: str = native.name()
        self.task: str = native.task()
        self.classes: list[str] = native.classes()

    def __repr__(self) -> str:
        return f"<residua.Model {self.name}: {self.task}, {len(self.classes)} outputs>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Model cannot be copied. Pass the path of its weights, and load that.")

    @overload
    def predict(
        self,
        images: Images | None = None,
        *,
        data: AnyPath | None = None,
        logits: bool = False,
        return_paths: Literal[False] = False,
        progress: bool | None = None,
        **options: Unpack[PredictOptions],
    ) -> Rows: ...
    @overload
    def predict(
        self,
        images: Images | None = None,
        *,
        data: AnyPath | None = None,
        logits: bool = False,
        return_paths: Literal[True],
        progress: bool | None = None,
        **options: Unpack[PredictOptions],
    ) -> tuple[Rows, list[str]]: ...
    @with_options(PredictOptions, max_bad_images=MAX_BAD_IMAGES_HELP)
    def predict(
        self,
        images: Images | None = None,
        *,
        data: AnyPath | None = None,
        logits: bool = False,
        return_paths: bool = False,
        progress: bool | None = None,
        **options: Unpack[PredictOptions],
    ) -> Rows | tuple[Rows, list[str]]:
        """Returns a row for each image: the probabilities of `classes`, or a regression's targets.

        Args:
            images: A file, a folder, a list of these, or an array of the shape (N, H, W) or
                (N, H, W, C) in uint8, uint16 or float32.
            data: In place of `images`, a data set in any format. The options choose among it.
            logits: Return the last layer's outputs instead.
            return_paths: Also return the file of each row, as you need for a folder.
            progress: Whether to show progress. Default: in a notebook and on a terminal.
        """
        method = self._native.logits if logits else self._native.predict
        rows, paths = _rows_of(method, images, {"data": data, **options}, progress)
        return (rows, paths) if return_paths else rows

    @overload
    def embed(
        self,
        images: Images | None = None,
        *,
        data: AnyPath | None = None,
        return_paths: Literal[False] = False,
        progress: bool | None = None,
        **options: Unpack[PredictOptions],
    ) -> Rows: ...
    @overload
    def embed(
        self,
        images: Images | None = None,
        *,
        data: AnyPath | None = None,
        return_paths: Literal[True],
        progress: bool | None = None,
        **options: Unpack[PredictOptions],
    ) -> tuple[Rows, list[str]]: ...
    @with_options(PredictOptions, max_bad_images=MAX_BAD_IMAGES_HELP)
    def embed(
        self,
        images: Images | None = None,
        *,
        data: AnyPath | None = None,
        return_paths: bool = False,
        progress: bool | None = None,
        **options: Unpack[PredictOptions],
    ) -> Rows | tuple[Rows, list[str]]:
        """Returns a row for each image: the features that the last layer takes.

        The arguments are those of predict.
        """
        rows, paths = _rows_of(self._native.embed, images, {"data": data, **options}, progress)
        return (rows, paths) if return_paths else rows

    @with_options(EvaluateOptions)
    def evaluate(
        self, data: Data, *, progress: bool | None = None, **options: Unpack[EvaluateOptions]
    ) -> Evaluation:
        """Scores the model on labelled images, as `residua eval` does.

        Args:
            data: The path of a data set, or (images, labels) as for train.
            progress: Whether to show progress. Default: in a notebook and on a terminal.
        """
        path, arrays = split_data("data", data)
        call = Call({"data": path, **options}, data=arrays, progress=progress)
        _, document, summary = call.run(self._native.evaluate)
        return Evaluation(document, summary)

    def export(self, onnx: AnyPath) -> Path:
        """Writes the model to an ONNX file, as `residua export` does, and returns its path."""
        with in_library():
            self._native.export_onnx(onnx)
        return Path(onnx)


def _rows_of(
    method: Callable[[_native.Call], tuple[Rows, list[str]]],
    images: Images | None,
    options: Mapping[str, object],
    progress: bool | None,
) -> tuple[Rows, list[str]]:
    paths, arrays = split_images(images)
    return Call(options, data=arrays, paths=paths, progress=progress).run(method)


@with_options(LoadOptions)
def load(
    weights: AnyPath, *, progress: bool | None = None, **options: Unpack[LoadOptions]
) -> Model:
    """Reads trained weights. Later changes to their file do not affect the model.

    Args:
        weights: A file of Residua's, timm's or PyTorch's, or a name such as
            "hf:timm/resnet18.a1_in1k".
        progress: Whether to show a download's progress. Default: in a notebook and on a terminal.
    """
    name = os.fspath(weights)
    return Model(Call(options, progress=progress).run(lambda call: _native.Model(name, call)))
