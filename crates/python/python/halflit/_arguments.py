"""Turns Python's values into flags of the `train` command, and into data in memory."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Data

Labels = tuple[list[str], NDArray[np.int64]]


def as_labels(y: Any) -> NDArray[Any]:
    """NumPy would turn the NaN in a list of names into the name "nan"."""
    labels = np.asarray(y)
    is_mixed = labels.dtype.kind == "U" and isinstance(y, list | tuple) and not all(isinstance(one, str) for one in y)
    return np.array(y, object) if is_mixed else labels


def one_each(answers: NDArray[Any], data: Any) -> NDArray[Any]:
    """Answers without ids have to line up with the items."""
    if not isinstance(data, str | os.PathLike) and hasattr(data, "__len__") and len(answers) != len(data):
        raise ValueError(f"{len(data) - len(answers)} of the items cannot be read, as the log says. Remove them.")
    return answers


def is_unlabeled(y: NDArray[Any]) -> NDArray[np.bool_]:
    """-1, as in scikit-learn, and whatever pandas or a file would have for a blank."""
    if y.dtype.kind in "biuf":
        return (y == -1) | np.isnan(y)
    return np.array([_is_missing(label) or label in (-1, "-1", "") for label in y.tolist()], bool)


def _is_missing(value: Any) -> bool:
    # NaN differs from itself, and pandas' NA refuses to say.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def encode(y: Any) -> tuple[NDArray[Any], Labels]:
    """The sorted classes, and the labels as the native module takes them."""
    y = as_labels(y)
    if y.ndim != 1:
        raise ValueError(f"y has the shape {y.shape}. Give one label for each item.")
    known, places = ~is_unlabeled(y), np.full(len(y), -1, np.int64)
    classes, places[known] = np.unique(y[known], return_inverse=True)
    # A column of whole numbers with a gap comes as floats.
    names = [str(int(one) if isinstance(one, float) and one.is_integer() else one) for one in classes.tolist()]
    return classes, (names, places)


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "iloc")


def is_numbers(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def is_texts(data: Any) -> bool:
    """Whether this is a list, series or vector of strings or paths."""
    is_vector = isinstance(data, list | tuple) or getattr(data, "ndim", 0) == 1
    return is_vector and any(isinstance(item, str | os.PathLike) for item in data)


def _texts(column: Any) -> list[str]:
    return ["" if _is_missing(cell) else str(cell) for cell in column]


def in_memory(data: Any, labels: Labels | None) -> Data:
    if is_frame(data):
        names = [str(name) for name in data.columns]
        is_exact = [_is_plain_numbers(column) for _, column in data.items()]
        parts = [data] if all(is_exact) else [column.to_frame() for _, column in data.items()]
        columns: list[NDArray[np.float64] | list[str]] = [
            part.to_numpy(np.float64, na_value=np.nan) if exact else _texts(part.iloc[:, 0])
            for part, exact in zip(parts, is_exact, strict=False)
        ]
        return Data.table(names, columns, labels)
    if is_texts(data):
        return Data.table(None, [_texts(data)], labels)
    array = np.asarray(data)
    if array.ndim <= 2:
        return Data.table(None, [array.astype(np.float64, copy=False)], labels)
    if array.dtype != np.uint8:
        raise ValueError(f"the pictures are of type {array.dtype}. Give them as uint8, from 0 to 255.")
    return Data.pictures(array, labels)


def _is_plain_numbers(column: Any) -> bool:
    """As in a file, true and false are categories, and large whole numbers are ids, which a float would round."""
    return column.dtype.kind == "f" or (column.dtype.kind in "iu" and not (column.abs() >= 2**53).any())


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else os.fspath(value)


def arguments(
    data: Mapping[str, Any], flags: Mapping[str, Any], keys: Mapping[str, Any] | None
) -> tuple[list[str], dict[str, Data]]:
    """`data` has a path, items, or a pair of items and labels for `source`, `test` or `val`. None is left out."""
    keys, held = dict(keys or {}), {}
    for part, given in data.items():
        items, labels = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        if isinstance(items, str | os.PathLike):
            if labels is not None:
                raise ValueError(f"{items} is a path, and has its own labels. Leave y out.")
            keys[f"data.{part}"] = items
        elif items is not None:
            held[f"data.{part}"] = (
                items if isinstance(items, Data) else in_memory(items, None if labels is None else encode(labels)[1])
            )
    words = [
        f"--set={key}={json.dumps(value, default=_plain, ensure_ascii=False)}"
        for key, value in keys.items()
        if value is not None
    ]
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        for one in value if isinstance(value, list | tuple) else [value]:
            if one is not None and one is not False:
                words.append(flag if one is True else f"{flag}={one}")
    return words, held


def categories(data: Any) -> dict[str, Any]:
    """pandas' categorical columns stay so, even if they hold numbers."""
    names = [str(name) for name, dtype in data.dtypes.items() if dtype.name == "category"] if is_frame(data) else []
    return {"data.categories": names} if names else {}
