"""Runs and their models, as the command line has them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import arguments, categories, one_each

Keys = Mapping[str, Any] | None


class Answers(NamedTuple):
    """The columns that `halflit predict` prints. A label is None where the model has no answer."""

    id: list[str]
    label: NDArray[np.object_]
    confidence: NDArray[np.float64]


class Model:
    """A trained classifier. Its methods take what `train` takes as data, and its flags and `set` for reading that."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of `predict_proba`'s columns."""
        return self._native.classes()

    def predict(self, data: Any, *, set: Keys = None, **flags: Any) -> Answers:
        """Classifies each item."""
        ids, places, confidences = self._native.predict(*arguments({"source": (data, None)}, flags, set))
        labels = np.array([*self.classes, None], object)[np.frombuffer(places, np.int64)]
        return Answers(ids, labels, np.frombuffer(confidences))

    def predict_proba(self, data: Any, *, set: Keys = None, **flags: Any) -> NDArray[np.float64]:
        """A row for each item. It is all zeros where a graph method has no answer."""
        values = self._native.probabilities(*arguments({"source": (data, None)}, flags, set))
        return one_each(np.frombuffer(values).reshape(-1, len(self.classes)), data)

    def evaluate(self, data: Any, y: Any = None, *, set: Keys = None, **flags: Any) -> dict[str, Any]:
        """What `halflit eval --json` prints."""
        return json.loads(self._native.evaluate(*arguments({"source": (data, y)}, flags, set)))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a .safetensors file, which `load` and the command line open."""
        self._native.save(path, False)

    def export_onnx(self, path: str | PathLike[str]) -> None:
        """Writes what `halflit export` does."""
        self._native.save(path, True)


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, and what its summary.json holds."""

    folder: Path
    summary: dict[str, Any]

    @cached_property
    def model(self) -> Model:
        return load(self.folder, "cpu" if self.summary["device"] == "cpu" else "auto")


def train(data: Any = None, y: Any = None, *, test: Any = None, val: Any = None, set: Keys = None, **flags: Any) -> Run:
    """Does what the `train` command does, and takes its flags, as in `labels_per_class=5` or `out="run"`.

    `data` is a path, a built-in set, a data frame, a matrix, a list of texts or an array of pictures. Labels are in
    `y`, with -1 for none, or in the table. `test` and `val` are the same, or a pair of items and labels. `set` has any
    other config keys, as in `{"train.batch": 32}`.
    """
    parts = {"source": (data, y), "test": test, "val": val}
    folder, summary = _native.train(*arguments(parts, flags, categories(data) | dict(set or {})))
    return Run(folder, json.loads(summary))


def load(path: str | PathLike[str], device: str = "auto") -> Model:
    """Opens a run folder, or a model file."""
    return Model(_native.Model.load(path, device))
