"""Compare `halflit train DATA`, with no settings, against transformers and scikit-learn. Run it on an idle machine.

python scripts/bench_own_data.py agreement
python scripts/bench_own_data.py tickets BANKING77          # train.csv and test.csv
python scripts/bench_own_data.py photos CIFAR               # image files in train/ and test/
python scripts/bench_own_data.py tables TABLE.csv ...       # no header, label last
"""

import argparse
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from bench_accuracy import percent
from running import QUIET, Halflit, baseline, build, print_header, print_row, run

TEXTS = ["How do I get a new card?", "Où est ma carte ? 我的卡丢了 🙁", "I paid twice,\nplease refund me. " * 80]
TEXT_ENCODERS = ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"]
TEXT_ENCODERS += ["sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
IMAGE_ENCODERS = ["facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50"]
PICTURES = Path(__file__).parent.parent / "tests/encoders/pictures"


def seconds_of(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def reference(name: str) -> Any:
    """transformers' embeddings of the texts or pictures."""
    import torch
    import transformers
    from huggingface_hub import hf_hub_download

    def setting(file: str) -> Any:
        return pd.read_json(hf_hub_download(name, file), typ="series")

    model = transformers.AutoModel.from_pretrained(name).requires_grad_(False)
    if name in TEXT_ENCODERS:
        tokenizer, longest = transformers.AutoTokenizer.from_pretrained(name), setting("sentence_bert_config.json")
        tokens = tokenizer(TEXTS, padding=True, truncation=True, max_length=longest.max_seq_length, return_tensors="pt")
        return (model(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1)
    form = setting("preprocessor_config.json")
    pictures = [Image.open(path).convert("RGB") for path in sorted(PICTURES.iterdir())]
    pixels = np.array([picture.resize((224, 224), form.get("resample", 2)) for picture in pictures]) / 255
    output = model(torch.from_numpy((pixels - form.image_mean) / form.image_std).float().permute(0, 3, 1, 2))
    return output.pooler_output.flatten(1) if "resnet" in name else output.last_hidden_state[:, 0]


def agreement(halflit: Halflit) -> None:
    texts, out = halflit.scratch / "texts.csv", halflit.scratch / "embeddings.npy"
    pd.DataFrame({"text": TEXTS}).to_csv(texts, index=False)
    print_header("Encoder", "Least cosine")
    for name in TEXT_ENCODERS + IMAGE_ENCODERS:
        run(halflit.binary, "embed", texts if name in TEXT_ENCODERS else PICTURES, "--encoder", name, "--out", out)
        theirs = reference(name).numpy()
        print_row(name, f"{((np.load(out) * theirs).sum(1) / np.linalg.norm(theirs, axis=1)).min():.6f}")


def draws(halflit: Halflit, data: Path, test: Path, labels_per_class: int) -> None:
    """The first run finds the cache empty, and the others full."""
    flags = [data, "--test", test, "--labels-per-class", labels_per_class]
    runs = [halflit.train({}, *flags, "--seed", seed) for seed in range(5)]
    scores, seconds = ([one.summary[key] for one in runs] for key in ["test_accuracy", "seconds"])
    print(f"Halflit: {', '.join(map(percent, scores))}, mean {percent(statistics.mean(scores))}")
    for key in ["labels_only_test_accuracy", "test_calibration_error"]:
        print(f"{key}: {statistics.mean(one.summary[key] for one in runs):.3f}")
    print(f"{seconds[0]:.1f} s, and {statistics.median(seconds[1:]):.1f} s from the cache", flush=True)
    if test.suffix == ".csv":
        pd.read_csv(test)[:1].to_csv(one := halflit.scratch / "one.csv", index=False)
        print(f"One item: {max(seconds_of(halflit.binary, 'predict', runs[0].folder, one) for _ in range(5)):.2f} s")


def first_photos(cifar: Path, part: str, count: int, folder: Path) -> Path:
    files = [path for kind in sorted((cifar / part).iterdir()) for path in sorted(kind.iterdir())[:count]]
    rows = {"path": [path.resolve() for path in files], "label": [path.parent.name for path in files]}
    pd.DataFrame(rows).to_csv(folder / f"{part}.tsv", sep="\t", index=False)
    return folder / f"{part}.tsv"


def table_scores(halflit: Halflit, table: pd.DataFrame, labels_per_class: int, seed: int) -> dict[str, float]:
    """Each side gets the same labels, pool and test rows."""
    train, test = train_test_split(table, test_size=0.3, stratify=table.label, random_state=seed)
    known = train.index.isin(train.groupby("label").sample(labels_per_class, random_state=seed).index)
    train.assign(label=train.label.where(known)).to_csv(halflit.scratch / "train.csv", index=False)
    test.to_csv(halflit.scratch / "test.csv", index=False)
    ours = halflit.train({}, halflit.scratch / "train.csv", "--test", halflit.scratch / "test.csv")

    features = table.drop(columns="label")
    numbers = features.select_dtypes("number").columns
    features[numbers] = (features[numbers] - train[numbers].mean()) / train[numbers].std()
    features, classes = pd.get_dummies(features, dtype=float), table.label.astype("category").cat.codes
    x, y = features.loc[train.index].to_numpy(), classes[train.index].to_numpy()
    partial = np.where(known, y, -1)
    models = {
        "Logistic regression": LogisticRegression(max_iter=500).fit(x[known], y[known]),
        "Boosted trees": GradientBoostingClassifier(random_state=0).fit(x[known], y[known]),
        "Histogram trees": HistGradientBoostingClassifier(min_samples_leaf=5).fit(x[known], y[known]),
        "Self-training": SelfTrainingClassifier(LogisticRegression(max_iter=500)).fit(x, partial),
        "Spreading, kNN": LabelSpreading("knn", n_neighbors=15, alpha=0.9, max_iter=200, n_jobs=-1).fit(x, partial),
    }
    x, y = features.loc[test.index].to_numpy(), classes[test.index]
    scores = {name: balanced_accuracy_score(y, model.predict(x)) for name, model in models.items()}
    return scores | {"Halflit": ours.summary["test_balanced_accuracy"]}


def tables(halflit: Halflit, paths: list[Path], count: int) -> None:
    warnings.simplefilter("ignore")
    for path in paths:
        table = pd.read_csv(path, header=None)
        table.columns = [*(f"x{number}" for number in table.columns[:-1]), "label"]
        for labels_per_class in [20, 100]:
            means = pd.DataFrame(table_scores(halflit, table, labels_per_class, seed) for seed in range(count)).mean()
            if (path, labels_per_class) == (paths[0], 20):
                print_header("Table", "Labels a class", *means.index)
            print_row(path.stem, labels_per_class, *map(percent, means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["agreement", "tickets", "photos", "tables"])
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--halflit", type=Path, help="the binary; by default the checkout is built")
    parser.add_argument("--draws", type=int, default=20, help="for each table")
    parser.add_argument("--limit", type=int, default=200, help="photos a class for the baseline")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        QUIET.setdefault("HALFLIT_CACHE", scratch)
        halflit = Halflit(args.halflit or build("halflit"), "cpu", Path(scratch))
        match args.part, args.data:
            case "agreement", []:
                agreement(halflit)
            case "tickets", [folder]:
                draws(halflit, folder / "train.csv", folder / "test.csv", 5)
                print(baseline("embed_baselines.py", "text", folder, "--labels-per-class=5", "--draws=1")[0])
            case "photos", [folder]:
                parts = [first_photos(folder, *part, halflit.scratch) for part in [("train", 200), ("test", 40)]]
                draws(halflit, parts[0], parts[1], 4)
                print(
                    baseline("embed_baselines.py", "images", folder, "--labels-per-class=4", f"--limit={args.limit}")[0]
                )
            case "tables", [_, *_]:
                tables(halflit, args.data, args.draws)
            case _:
                parser.error("that part takes other data")


if __name__ == "__main__":
    main()
