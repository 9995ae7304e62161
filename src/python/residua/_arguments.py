"""Turns Python's values into the text and the bytes that the C++ library takes and checks."""

import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from residua._errors import DataError

AnyPath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = AnyPath | tuple[ArrayLike, ArrayLike]
Images: TypeAlias = AnyPath | Iterable[AnyPath] | ArrayLike

# These are an array's bytes, its type and its shape.
RawArray: TypeAlias = tuple[NDArray[np.uint8], str, tuple[int, ...]]
# These are images, their labels, and the names of the labels' columns.
RawArrays: TypeAlias = tuple[RawArray, RawArray | None, list[str]]

# NumPy would take the other modes' numbers, such as a palette's indices, for intensities.
PILLOW_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "F")


def settings_of(options: Mapping[str, object]) -> dict[str, str]:
    """Spells each value as the command line would. None leaves an option out."""
    return {name: _text_of(name, value) for name, value in options.items() if value is not None}


def _text_of(name: str, value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real | np.bool_):
        return str(value)
    if isinstance(value, np.ndarray):
        return _text_of(name, value.tolist())
    if isinstance(value, list | tuple | range):
        is_height_and_width = name == "image_size" and isinstance(value, tuple)
        return ("x" if is_height_and_width else ",").join(_text_of(name, item) for item in value)
    raise TypeError(
        f"{name}: expected a number, text, a path or a list of these, not {type(value).__name__}."
    )


def split_data(name: str, data: Data | None) -> tuple[AnyPath | None, RawArrays | None]:
    """Returns a data set either as its path or as its arrays."""
    if data is None or isinstance(data, str | os.PathLike):
        return data, None
    if not isinstance(data, tuple | list) or len(data) != 2 or data[1] is None:
        raise TypeError(
            f"{name}: expected a path, or a pair of arrays as in {name}=(images, labels)."
        )
    images, labels = data
    columns = list(getattr(labels, "columns", ()))
    names = columns if all(isinstance(column, str) for column in columns) else []
    return None, (_raw(_images_of(name, images)), _raw(_labels_of(name, labels)), names)


def split_images(images: Images | None) -> tuple[list[AnyPath], RawArrays | None]:
    """Returns images to predict either as paths or as an array."""
    if images is None:
        return [], None
    if isinstance(images, str | os.PathLike):
        return [images], None
    array = _images_of("images", list(images) if isinstance(images, Iterator) else images)
    items: list[Any] = array.tolist() if array.ndim == 1 else [None]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return items, None
    return [], (_raw(array), None, [])


def _images_of(name: str, values: object) -> NDArray[Any]:
    for image in values if isinstance(values, list | tuple) else ():
        if hasattr(image, "getbands") and image.mode not in PILLOW_MODES:
            raise DataError(f'{name}: an image has the mode {image.mode}. Use its convert("RGB").')
    return _array_of(name, values, "Resize them to one, or give their files.")


def _array_of(name: str, values: object, remedy_for_shapes: str) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise DataError(f"{name}: has masked values. Say what they stand for with filled().")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name}: its items differ in shape. {remedy_for_shapes}") from error
    if array.ndim == 0:
        raise TypeError(f"{name}: expected an array, not {type(values).__name__}.")
    return array


def _labels_of(name: str, values: ArrayLike) -> NDArray[Any]:
    labels = _array_of(name, values, "Give several labels as a row of 0 and 1 for each image.")
    # pandas keeps names as objects, and NumPy would turn a missing one in a list into "nan".
    is_list_of_names = labels.dtype.kind == "U" and not isinstance(values, np.ndarray)
    if labels.dtype.kind not in "OT" and not is_list_of_names:
        return labels
    items = np.asarray(values, dtype=object)
    kind = str if any(isinstance(item, str) for item in items.flat) else numbers.Real
    for index, item in np.ndenumerate(items):
        if not isinstance(item, kind):
            raise DataError(
                f"{name}: the label in row {index[0]} is {item!r}. Give each image a label, "
                "either all as names or all as numbers."
            )
    return np.array(items.tolist())


def _raw(array: NDArray[Any]) -> RawArray:
    """Copies the array only if it is not contiguous, or not in this machine's byte order."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    # An array of objects has no bytes to give, and the library refuses it by its type.
    flat = np.ascontiguousarray(b"" if array.dtype.hasobject else array).reshape(-1)
    return flat.view(np.uint8), array.dtype.str[1:], array.shape
