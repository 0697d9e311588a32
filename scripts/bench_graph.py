"""Compare label spreading and the neighbour search with scikit-learn, FAISS and PyNNDescent. Run it on an idle machine.

python scripts/bench_graph.py spreading FASHION     # the folder of IDX files
python scripts/bench_graph.py search FASHION
python scripts/bench_graph.py scaling
"""

import argparse
import gzip
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading

from bench_accuracy import percent
from running import Halflit, build, print_header, print_row, run

K = 10
RECALL = 0.95
Search = tuple[str, Callable[[], Any]]


def fashion(folder: Path, part: str = "train") -> tuple[Any, Any]:
    def read(name: str, offset: int) -> Any:
        return np.frombuffer(
            gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset
        )

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def write_table(path: Path, x: Any, y: Any, seed: int) -> Any:
    """Keeps ten labels of each class, and returns the classes of the other rows."""
    table = pd.DataFrame(x).add_prefix("x").assign(label=y)
    known = table.index.isin(table.groupby("label").sample(10, random_state=seed).index)
    table.assign(label=table.label.astype("Int64").where(known)).to_csv(path, index=False)
    return y[~known]


def ours(halflit: Halflit, path: Path, truth: Any, new: Path) -> tuple[float, float, float, float, float]:
    """Seconds and accuracy; the same for classifying the labeled table `new`; and training's peak megabytes."""
    start = time.perf_counter()
    result = halflit.train({}, path, "--method", "label-spreading")
    trained = time.perf_counter()
    scores = json.loads(run(halflit.binary, "eval", result.folder, new, "--json", "--device=cpu")[0])
    times = trained - start, time.perf_counter() - trained
    accuracy = (pd.read_csv(result.folder / "labels.csv").label == truth).mean()
    return times[0], accuracy, times[1], scores["accuracy"], result.megabytes


def write_labeled(path: Path, x: Any, y: Any) -> Path:
    pd.DataFrame(x).add_prefix("x").assign(label=y).to_csv(path, index=False)
    return path


def spreading(halflit: Halflit, folder: Path, draws: int) -> None:
    path, rows = halflit.scratch / "fashion.csv", []
    test = write_labeled(halflit.scratch / "test.csv", *fashion(folder, "t10k"))
    for seed in range(draws):
        truth, start = write_table(path, *fashion(folder), seed), time.perf_counter()
        table = pd.read_csv(path)
        labels = table.pop("label").fillna(-1).astype(int)
        model = LabelSpreading("knn", n_neighbors=11, alpha=0.99, max_iter=1000, n_jobs=-1).fit(table, labels)
        pd.Series(spread := model.transduction_[labels < 0]).to_csv(halflit.scratch / "labels.csv")
        trained, new = time.perf_counter(), pd.read_csv(test)
        score = model.score(new.drop(columns="label"), new.label)
        theirs = trained - start, (spread == truth).mean(), time.perf_counter() - trained, score
        rows.append((*theirs, *ours(halflit, path, truth, test)[:4]))
    means = [statistics.mean(column) for column in zip(*rows, strict=True)]
    print_header("", "Seconds", "Accuracy", "Test images: seconds", "Accuracy")
    for name, own in [("scikit-learn", means[:4]), ("Halflit", means[4:])]:
        print_row(name, f"{own[0]:.1f}", percent(own[1]), f"{own[2]:.1f}", percent(own[3]))


def peers(x: Any) -> Iterator[list[Search]]:
    """Each peer's settings, cheapest first. A search returns each point and its K nearest."""
    import faiss
    from pynndescent import NNDescent

    def with_faiss(kind: str, setting: str) -> Any:
        index = faiss.index_factory(x.shape[1], kind)
        faiss.ParameterSpace().set_index_parameters(index, setting)
        index.train(x[::10])
        index.add(x)
        return index.search(x, K + 1)[1]

    def with_descent(kept: int) -> Any:
        return NNDescent(x, n_neighbors=kept, n_jobs=-1).neighbor_graph[0][:, : K + 1]

    for kind, name, values in [("IVF256,Flat", "nprobe", [3, 4, 5, 6, 8]), ("HNSW8", "efSearch", [11, 16, 24, 32, 64])]:
        yield [(f"FAISS {kind}, {name}={one}", partial(with_faiss, kind, f"{name}={one}")) for one in values]
    # Its compilation is not timed.
    NNDescent(x[:5000], n_neighbors=K + 1, n_jobs=-1)
    yield [(f"PyNNDescent, n_neighbors={kept}", partial(with_descent, kept)) for kept in [11, 13, 15, 20, 30]]


def search(example: Path, folder: Path, scratch: Path) -> None:
    x = fashion(folder)[0].astype(np.float32)
    truth = NearestNeighbors(n_neighbors=K + 1).fit(x).kneighbors(x[::30], return_distance=False)[:, 1:]

    def recall(found: Any) -> float:
        return float((found[::30, :, None] == truth[:, None]).any(1).mean())

    print_header("Search", "Seconds", "Recall")
    x.tofile(scratch / "points")
    seconds, _ = run(example, scratch / "points", x.shape[1], K, scratch / "found")
    print_row(
        "Halflit", f"{float(seconds):.1f}", f"{recall(np.fromfile(scratch / 'found', np.uint32).reshape(-1, K)):.3f}"
    )
    for settings in peers(x):
        for name, find in settings:
            start, found = time.perf_counter(), find()
            took = time.perf_counter() - start
            if recall(found) >= RECALL:
                print_row(name, f"{took:.1f}", f"{recall(found):.3f}")
                break


def scaling(halflit: Halflit) -> None:
    """Ten overlapping Gaussian clusters that fill all 64 dimensions: the worst case for a neighbour search."""
    print_header("Rows", "Seconds", "Accuracy", "Peak MB", "Seconds for 100,000 new rows")
    for count in [100_000, 1_000_000]:
        rng = np.random.default_rng(0)
        centres, y = rng.normal(0, 0.8, (10, 64)), rng.integers(10, size=count + 100_000)
        x, path = (centres[y] + rng.normal(size=(len(y), 64))).round(4), halflit.scratch / "rows.csv"
        new = write_labeled(halflit.scratch / "new.csv", x[count:], y[count:])
        seconds, accuracy, later, _, megabytes = ours(halflit, path, write_table(path, x[:count], y[:count], 0), new)
        print_row(f"{count:,}", f"{seconds:.1f}", percent(accuracy), f"{megabytes:.0f}", f"{later:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["spreading", "search", "scaling"])
    parser.add_argument("fashion", nargs="?", type=Path)
    parser.add_argument("--binary", type=Path, help="halflit or the example; by default the checkout is built")
    parser.add_argument("--draws", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        binary = args.binary or build("neighbours" if args.part == "search" else "halflit")
        match args.part, args.fashion:
            case "spreading", Path():
                spreading(Halflit(binary, "cpu", Path(scratch)), args.fashion, args.draws)
            case "search", Path():
                search(binary, args.fashion, Path(scratch))
            case "scaling", None:
                scaling(Halflit(binary, "cpu", Path(scratch)))
            case _:
                parser.error("that part takes other data")


if __name__ == "__main__":
    main()
