"""Measure verdicts, the fallback, hard pools and suggested labels, through the binary.

python scripts/bench_trust.py verdicts
python scripts/bench_trust.py long-tail FASHION     # the folder of IDX files
python scripts/bench_trust.py foreign FASHION
python scripts/bench_trust.py suggest TRAIN TEST    # two tables, fully labeled in their last column
"""

import argparse
import io
import statistics
import tempfile
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score

from bench_accuracy import percent
from bench_graph import fashion
from running import QUIET, Halflit, build, print_header, print_row, run

# Takes a count and a generator, and gives points with their classes. Only 0 and 1 ever have labels.
Family = Callable[[int, np.random.Generator], tuple[Any, Any]]
# A true difference that is as large as this is a clear one.
CLEAR = 0.05
PICTURES: dict[str, object] = {"data.image_size": 28, "augment.mirror": "true"}


def moons(noise: float) -> Family:
    return lambda count, rng: make_moons(count, noise=noise, random_state=int(rng.integers(1 << 31)))


def interleaved(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """Clusters that each hold both classes."""
    x = rng.normal(size=(count, 5))
    x[:, 1:] = 0.3 * x[:, 1:] + 3 * rng.integers(2, size=(count, 4))
    return x, (x[:, 0] > 0).astype(int)


def with_foreign(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
    y = rng.integers(4, size=count)
    return np.array([[-1, 0], [1, 0], [-0.8, 2.5], [2.5, -1.5]])[y] + 0.6 * rng.normal(size=(count, 2)), y


FAMILIES: dict[str, Family] = {
    "Clean moons": moons(0.08),
    "Noisy moons": moons(0.3),
    "Interleaved classes": interleaved,
    "Foreign classes": with_foreign,
    "Noise": lambda count, rng: (rng.normal(size=(count, 5)), rng.integers(2, size=count)),
}
METHODS: list[dict[str, object]] = [
    {"method.name": name} for name in ["graph-teacher", "label-spreading", "self-training"]
]
METHODS += [{"method.name": "fixmatch", "model.name": "mlp-32", "train.steps": 500}]


def write(path: Path, x: Any, y: Any, known: Any = slice(None)) -> Path:
    labels = np.full(len(y), np.nan, np.float32)
    labels[known] = y[known]
    np.save(path, np.column_stack([x, labels]).astype(np.float32))
    return path


def first_of_each(y: Any, counts: dict[int, int]) -> Any:
    return np.concatenate([np.flatnonzero(y == kind)[:count] for kind, count in counts.items()])


def verdicts_of(halflit: Halflit, family: Family, keys: dict[str, object], labels: int, seed: int) -> dict[str, Any]:
    """The truth is the two models' difference on 10,000 new points. Each run has the same two."""
    rng = np.random.default_rng(seed)
    x, y = family(500, rng)
    data = write(halflit.scratch / "train.npy", x, y, first_of_each(y, {0: labels, 1: labels}))

    def tested_on(count: int) -> dict[str, Any]:
        x, y = family(4 * count, rng)
        test = write(halflit.scratch / "test.npy", x[y < 2][:count], y[y < 2][:count])
        return halflit.train(keys, data, "--test", test).summary

    large = tested_on(10_000)
    return {
        "truth": large["comparison"]["method"] - large["comparison"]["labels_only"],
        "saved": large["test_accuracy"] - large["labels_only_test_accuracy"],
        "tested": tested_on(200)["verdict"],
        "crossed": halflit.train(keys, data).summary["verdict"],
    }


def verdicts(halflit: Halflit, seeds: int) -> None:
    cases = product(FAMILIES, METHODS, [3, 20], range(seeds))
    runs = pd.DataFrame(
        {"family": family, "method": keys["method.name"], "labels": labels}
        | verdicts_of(halflit, FAMILIES[family], keys, labels, seed)
        for family, keys, labels, seed in cases
    )
    print_header("Verdict from", "Runs", "Wrong in direction", "Clear gains called helped", "Clear losses called hurt")
    for name, said in {"200 test items": runs.tested, "The training labels": runs.crossed}.items():
        helped, hurt = said == "helped", said == "hurt"
        wrong = (helped & (runs.truth <= 0)) | (hurt & (runs.truth >= 0))
        found = (helped[runs.truth >= CLEAR], hurt[runs.truth <= -CLEAR])
        print_row(name, len(runs), wrong.sum(), *(f"{called.sum()} of {len(called)}" for called in found))
    gains = runs[runs.labels == 20].groupby(["family", "method"], sort=False)[["saved", "truth"]].mean() * 100
    print_header("Points gained (without the fallback)", *(str(keys["method.name"]) for keys in METHODS))
    for family in FAMILIES:
        print_row(family, *(f"{saved:+.1f} ({truth:+.1f})" for saved, truth in gains.loc[family].to_numpy()))


def shuffled_fashion(folder: Path, seed: int, tuning: bool) -> tuple[Any, Any, Any, Any]:
    """Training and test images with their classes. For tuning, the latter come from the training set too."""
    (x, y), order = fashion(folder), np.random.default_rng(seed).permutation(50_000)
    return x[order], y[order], *((x[50_000:], y[50_000:]) if tuning else fashion(folder, "t10k"))


def long_tail(halflit: Halflit, folder: Path, seeds: int, tuning: bool) -> None:
    """From the commonest class to the rarest, 4,500 images fall to 90, and 200 labels to 4."""
    sides: dict[str, dict[str, object]] = {
        "Plain FixMatch": {"method.name": "fixmatch", "train.balance": "false"},
        "FixMatch, balanced": {"method.name": "fixmatch"},
        "The defaults": {},
    }
    print_header("Seed", *sides)
    for seed in range(seeds):
        x, y, *test = shuffled_fashion(folder, seed, tuning)
        shares = {kind: 50 ** (-kind / 9) for kind in range(10)}
        kept = np.sort(first_of_each(y, {kind: round(4500 * share) for kind, share in shares.items()}))
        known = first_of_each(y[kept], {kind: round(200 * share) for kind, share in shares.items()})
        flags = [write(halflit.scratch / "train.npy", x[kept], y[kept], known), "--seed", seed, "--steps", 1500]
        flags += ["--test", write(halflit.scratch / "test.npy", *test), "--set=verdict.enabled=false"]
        runs = (halflit.train(PICTURES | keys, *flags).summary for keys in sides.values())
        print_row(seed, *(percent(one["test_balanced_accuracy"]) for one in runs))


def predictions(halflit: Halflit, model: Path, data: Path) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(run(halflit.binary, "predict", model, data)[0]), dtype={"label": str})


def foreign(halflit: Halflit, folder: Path, seeds: int, tuning: bool) -> None:
    """20,000 images of all ten classes, with 25 labels for each of six."""
    print_header("Without labels", "data.foreign", "Labels alone", "Accuracy on the six", "AUROC")
    for seed in range(seeds):
        x, y, test_x, test_y = shuffled_fashion(folder, seed, tuning)
        strangers = [6, 7, 8, 9] if seed == 0 else sorted(np.random.default_rng(seed).permutation(10)[:4].tolist())
        known = first_of_each(y[:20_000], {kind: 25 for kind in range(10) if kind not in strangers})
        is_foreign, data = (
            np.isin(test_y, strangers),
            write(halflit.scratch / "train.npy", x[:20_000], y[:20_000], known),
        )
        test = write(halflit.scratch / "test.npy", test_x[~is_foreign], test_y[~is_foreign])
        for setting in ["false", "true"]:
            trained = halflit.train(PICTURES | {"data.foreign": setting}, data, "--test", test, "--steps", 1500)
            answers = predictions(halflit, trained.folder, write(halflit.scratch / "all.npy", test_x, test_y))
            auroc = roc_auc_score(is_foreign, answers.get("foreign", 1 - answers.confidence))
            scores = (percent(trained.summary[key]) for key in ["labels_only_test_accuracy", "test_accuracy"])
            print_row(", ".join(map(str, strangers)), setting, *scores, f"{auroc:.2f}")


def suggest(halflit: Halflit, train: Path, test: Path, seeds: int) -> None:
    """Each draw is a random nine tenths of the training table, with its labels taken away."""
    table, truth = (pd.read_csv(path, sep=None, engine="python", dtype=str) for path in (train, test))
    pile, filled = halflit.scratch / "pile.csv", halflit.scratch / "labels.csv"
    print_header("Labels a class", "Random", "Suggested")
    for each in [1, 4]:
        count, scores = each * table.iloc[:, -1].nunique(), []
        for seed in range(seeds):
            drawn = table.sample(frac=0.9, random_state=seed, ignore_index=True).rename(lambda row: row + 1)
            drawn.iloc[:, :-1].to_csv(pile, index_label="id")
            asked = pd.read_csv(io.StringIO(run(halflit.binary, "suggest", pile, "-n", count)[0])).id
            for ids in [drawn.index[:count], asked]:
                drawn.iloc[:, -1][ids].rename("label").to_csv(filled, index_label="id")
                model = halflit.train({}, pile, "--labels", filled).folder
                scores.append((predictions(halflit, model, test).label == truth.iloc[:, -1]).mean())
        print_row(each, *(percent(statistics.mean(scores[side::2])) for side in [0, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["verdicts", "long-tail", "foreign", "suggest"])
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--halflit", type=Path, help="the binary; by default the checkout is built")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="score on held-out training images, not the test set")
    args = parser.parse_args()
    QUIET["HALFLIT_LOG"] = "error"
    with tempfile.TemporaryDirectory() as scratch:
        halflit = Halflit(args.halflit or build("halflit"), "cpu", Path(scratch))
        match args.part, args.data:
            case "verdicts", []:
                verdicts(halflit, args.seeds)
            case "long-tail", [folder]:
                long_tail(halflit, folder, args.seeds, args.tuning)
            case "foreign", [folder]:
                foreign(halflit, folder, args.seeds, args.tuning)
            case "suggest", [train, test]:
                suggest(halflit, train, test, args.seeds)
            case _:
                parser.error("that part takes other data")


if __name__ == "__main__":
    main()
