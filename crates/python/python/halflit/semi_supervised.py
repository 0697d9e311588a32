"""scikit-learn estimators. In `y`, -1 marks an unlabeled item, as do None and NaN."""

import json
import numbers
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._arguments import (
    arguments,
    as_labels,
    categories,
    encode,
    in_memory,
    is_frame,
    is_numbers,
    is_texts,
    is_unlabeled,
    one_each,
)
from ._runs import Keys, Model


class _Estimator(ClassifierMixin, BaseEstimator):
    n_jobs: int | None
    # Whether gaps, categories, text and pictures are taken, besides finite numbers.
    _takes_anything = True

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Flags of the `train` command, and config keys. None leaves either to the defaults."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Learns from the labeled and the unlabeled items."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y = self._checked(X, reset=True), column_or_1d(as_labels(y), warn=True)
        check_consistent_length(X, y)
        classes, (names, places) = encode(y)
        check_classification_targets(np.array(y[places >= 0].tolist()) if y.dtype == object else y[places >= 0])
        if len(classes) < 2:
            raise ValueError(f"y has labels of {len(classes)} class(es). Label a few items of each of at least two.")
        flags, keys = self._settings()
        keys = {"data.merge_labels": False} | categories(X) | keys
        held = {"source": in_memory(X, (names, places))}
        native, summary, distributions, answers = _native.fit(*arguments(held, flags | self._threads(), keys))
        one_each(np.frombuffer(answers, np.int64), y)

        self.model_, self.summary_ = Model(native), json.loads(summary)
        self.n_iter_, self.verdict_ = self.summary_["steps"], self.summary_["verdict"]
        # Halflit orders classes by their names, and scikit-learn by their values.
        own = {name: place for place, name in enumerate(self.model_.classes)}
        self.classes_ = classes[[name in own for name in names]]
        self._order = np.array([own[name] for name in names if name in own])
        self.label_distributions_ = np.frombuffer(distributions).reshape(-1, len(own))[:, self._order]
        self.transduction_ = self._decoded(answers)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each item's class, or -1 where the model has no answer."""
        call = self._call(X)
        return one_each(self._decoded(self.model_._native.predict(*call)[1]), X)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A row for each item, and a column for each of `classes_`."""
        call = self._call(X)
        values = np.frombuffer(self.model_._native.probabilities(*call))
        return one_each(values.reshape(-1, len(self._order))[:, self._order], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the items that have a label, so that cross-validation can split partly labeled data."""
        y = column_or_1d(as_labels(y))
        check_consistent_length(X, y, sample_weight)
        known = ~is_unlabeled(y)
        if not known.any():
            raise ValueError("none of these items has a label to score by.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(self.predict(X)[known] == y[known], weights=weights))

    def _call(self, X: Any) -> tuple[list[str], dict[str, _native.Data]]:
        check_is_fitted(self, "model_")
        return arguments({"source": in_memory(self._checked(X, reset=False), None)}, self._threads(), None)

    def _checked(self, X: Any, reset: bool) -> Any:
        if self._takes_anything and is_texts(X):
            return X
        if self._takes_anything and is_frame(X) and not all(map(is_numbers, X.dtypes)):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        finite = "allow-nan" if self._takes_anything else True
        array = validate_data(self, X, reset=reset, ensure_all_finite=finite, allow_nd=self._takes_anything)
        # With its names, a saved model can read files by their headers.
        return (
            type(X)(array.astype(np.float64), columns=X.columns)
            if is_frame(X) and hasattr(self, "feature_names_in_")
            else array
        )

    def _decoded(self, answers: bytearray) -> NDArray[Any]:
        places, classes = np.frombuffer(answers, np.int64), self.classes_[np.argsort(self._order)]
        if (places < 0).any():
            classes = np.append(classes if classes.dtype.kind in "if" else classes.astype(object), -1)
        return classes[places]

    def _threads(self) -> dict[str, Any]:
        """As in scikit-learn, -2 leaves one core free. None uses all."""
        return {"threads": None if self.n_jobs is None else effective_n_jobs(self.n_jobs)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_anything
        return tags


class _Trained(_Estimator):
    model: str | None
    encoder: str | None
    steps: int | None
    budget: str | float | None
    device: str | None
    random_state: Any

    def _flags(self, method: str | None) -> dict[str, Any]:
        state = self.random_state
        is_plain = state is None or isinstance(state, numbers.Integral)
        flags = {name: getattr(self, name) for name in ["model", "encoder", "steps", "budget", "device"]}
        return flags | {"method": method, "seed": state if is_plain else check_random_state(state).randint(2**31)}


class AutoClassifier(_Trained):
    """Chooses the encoder, the method and the recipe from the data, as `halflit train` does.

    The parameters are that command's flags, and `settings` has any other config keys, as in `{"train.batch": 32}`.
    `random_state=None` is the seed 0, so that fits repeat. After `fit`, `verdict_` says whether the unlabeled items
    helped, `summary_` has the figures, and `model_` can be saved or exported.
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        config: str | None = None,
        model: str | None = None,
        encoder: str | None = None,
        steps: int | None = None,
        budget: str | float | None = None,
        settings: Keys = None,
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.method, self.config, self.model, self.encoder = method, config, model, encoder
        self.steps, self.budget, self.settings = steps, budget, settings
        self.device, self.n_jobs, self.random_state = device, n_jobs, random_state

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._flags(self.method) | {"config": self.config}, dict(self.settings or {})


class _Consistency(_Trained):
    _method: str

    def __init__(
        self,
        *,
        threshold: float | None = None,
        weight: float | None = None,
        model: str | None = None,
        encoder: str | None = None,
        steps: int | None = None,
        budget: str | float | None = None,
        settings: Keys = None,
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.threshold, self.weight, self.model, self.encoder = threshold, weight, model, encoder
        self.steps, self.budget, self.settings = steps, budget, settings
        self.device, self.n_jobs, self.random_state = device, n_jobs, random_state

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        own = {"method.threshold": self.threshold, "method.weight": self.weight}
        return self._flags(self._method), dict(self.settings or {}) | {k: v for k, v in own.items() if v is not None}


class FixMatch(_Consistency):
    """FixMatch, with its confidence `threshold` and the pool's `weight`. The rest is as in `AutoClassifier`."""

    _method = "fixmatch"


class MeanTeacher(_Consistency):
    """Mean Teacher, with its confidence `threshold` and the pool's `weight`. The rest is as in `AutoClassifier`."""

    _method = "mean-teacher"


class _Graph(_Estimator):
    kernel: str
    gamma: float
    n_neighbors: int
    max_iter: int
    tol: float
    _takes_anything = False

    def _graph(self, method: str) -> tuple[dict[str, Any], dict[str, Any]]:
        if self.kernel not in ["rbf", "knn"]:
            raise ValueError(f"the kernel is {self.kernel!r}. Use 'rbf' or 'knn'.")
        rbf = {"method.kernel": "rbf", "method.gamma": self.gamma}
        knn = {"method.kernel": "directed-knn", "method.neighbours": self.n_neighbors}
        keys = {
            "method.iterations": self.max_iter,
            "method.tolerance": self.tol,
            "data.scale": "none",
            "verdict.enabled": False,
        }
        return {"method": method, "device": "cpu"}, keys | (rbf if self.kernel == "rbf" else knn)


class LabelSpreading(_Graph):
    """scikit-learn's `LabelSpreading`, with its parameters and its results."""

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        alpha: float = 0.2,
        max_iter: int = 30,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel, self.gamma, self.n_neighbors, self.alpha = kernel, gamma, n_neighbors, alpha
        self.max_iter, self.tol, self.n_jobs = max_iter, tol, n_jobs

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        flags, keys = self._graph("label-spreading")
        return flags, keys | {"method.alpha": self.alpha}


class LabelPropagation(_Graph):
    """scikit-learn's `LabelPropagation`, with its parameters and its results."""

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel, self.gamma, self.n_neighbors = kernel, gamma, n_neighbors
        self.max_iter, self.tol, self.n_jobs = max_iter, tol, n_jobs

    def _settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._graph("label-propagation")
