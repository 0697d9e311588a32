"""Write scikit-learn's answers for the graph and classical methods to tests/expected/sklearn.safetensors."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import save_file
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelPropagation, LabelSpreading, SelfTrainingClassifier

TESTS = Path(__file__).parent.parent / "tests"


def moons(name: str) -> tuple[Any, Any]:
    table = pd.read_csv(TESTS / f"moons/{name}.csv")
    return table.iloc[:, :2].to_numpy(), table.iloc[:, 2].fillna(-1).to_numpy(int)


def digits() -> tuple[Any, Any]:
    """A little noise leaves no two neighbours equally near, where scikit-learn's choice is arbitrary."""
    x, y = (part[:200] for part in load_digits(return_X_y=True))
    return (x + np.random.default_rng(0).random(x.shape)) / 64, np.where(np.arange(200) < 30, y, -1)


def answers(x: Any, y: Any) -> dict[str, Any]:
    found = {"points": x, "labels": y}
    for kernel in ["rbf", "knn"]:
        for name, method in [("spreading", LabelSpreading), ("propagation", LabelPropagation)]:
            model = method(kernel).fit(x, y)
            found[f"{name}.{kernel}.distributions"] = model.label_distributions_
            found[f"{name}.{kernel}.iterations"] = np.array([model.n_iter_])
            found[f"{name}.{kernel}.new"] = np.nan_to_num(model.predict_proba(1.01 * x[:40]))
    # The default tolerance stops short of the optimum.
    logistic = LogisticRegression(C=1 if x.shape[1] == 2 else 100, tol=1e-10, max_iter=10_000)
    found["logistic"] = logistic.fit(x[y >= 0], y[y >= 0]).predict_proba(x)
    for criterion in ["threshold", "k_best"]:
        model = SelfTrainingClassifier(logistic, criterion=criterion).fit(x, y)
        found |= {f"{criterion}.rounds": model.labeled_iter_, f"{criterion}.probabilities": model.predict_proba(x)}
    return found


def main() -> None:
    warnings.simplefilter("ignore")
    cases = {name: moons(name) for name in ["clean", "noisy", "four-labels"]} | {"digits": digits()}
    arrays = {
        f"{case}.{name}": np.ascontiguousarray(array, np.float32)
        for case, (x, y) in cases.items()
        for name, array in answers(x.astype(np.float32).astype(np.float64), y).items()
    }
    save_file(arrays, TESTS / "expected/sklearn.safetensors")


if __name__ == "__main__":
    main()
