"""Time a fit and a prediction through Python beside the command line. Run it with the package installed."""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification

import halflit
from running import build, print_header, print_row, run

SIZES, ROUNDS = [10_000, 100_000], 2
METHODS = ["graph-teacher", "label-spreading", "fixmatch"]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(binary: Path, folder: Path, rows: int, method: str) -> list[float]:
    """The best times of the two fits and the two predictions. The commands read NumPy files, the quickest for them."""
    X, y = make_classification(rows, 32, n_informative=8, n_classes=4, class_sep=2, random_state=0)
    y[100:] = -1
    np.savez(folder / "train.npz", X=X, y=y)
    np.save(folder / "new.npy", X)
    model, times = halflit.AutoClassifier(method, device="cpu"), []
    for _ in range(ROUNDS):
        out = tempfile.mkdtemp(dir=folder)
        command = functools.partial(run, binary)
        works: list[Callable[[], object]] = [
            functools.partial(command, "train", folder / "train.npz", "--method", method, "--device=cpu", "--out", out),
            functools.partial(model.fit, X, y),
            functools.partial(command, "predict", out, folder / "new.npy", "--device=cpu"),
            functools.partial(model.predict, X),
        ]
        times.append([seconds(work) for work in works])
    return list(np.min(times, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halflit", type=Path, help="the binary; by default the checkout is built")
    binary = parser.parse_args().halflit or build("halflit")
    print_header("Method", "Rows", "`train`", "`fit`", "`halflit predict`", "`predict`")
    with tempfile.TemporaryDirectory() as scratch:
        for method in METHODS:
            for rows in SIZES:
                print_row(
                    method, f"{rows:,}", *(f"{one:.2f} s" for one in compare(binary, Path(scratch), rows, method))
                )


if __name__ == "__main__":
    main()
