"""Semi-supervised training: a few labels and a pile of unlabeled data in, a classifier out."""

import importlib
from typing import TYPE_CHECKING, Any

from ._native import VERSION

if TYPE_CHECKING:
    from ._runs import Answers, Model, Run, load, train
    from .semi_supervised import AutoClassifier, FixMatch, LabelPropagation, LabelSpreading, MeanTeacher

__version__ = VERSION
__all__ = [
    "Answers",
    "AutoClassifier",
    "FixMatch",
    "LabelPropagation",
    "LabelSpreading",
    "MeanTeacher",
    "Model",
    "Run",
    "load",
    "train",
]


def __getattr__(name: str) -> Any:
    """NumPy and scikit-learn take a second to import, which the command line should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'halflit' has no attribute {name!r}")
    runs = importlib.import_module("._runs", __name__)
    return getattr(runs if hasattr(runs, name) else importlib.import_module(".semi_supervised", __name__), name)


def __dir__() -> list[str]:
    return __all__
