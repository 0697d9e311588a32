"""Check that ONNX Runtime agrees with `halflit predict` for every kind of model and encoder. It needs no network.

The inputs are made as docs/export.md says, from the exported file alone.
"""

import argparse
import csv
import io
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image
from tokenizers import Tokenizer

from running import QUIET, Halflit, build, print_header, print_row, run

TESTS = Path(__file__).parent.parent / "tests"
TOLERANCE, MOST_CHECKED = 1e-4, 500
CALIBRATED: list[dict[str, object]] = [{"method.name": "label-spreading"}, {"train.steps": 50}]
PHRASES = ["my card is lost", "where is the refund", "i cannot log in"]


def write_rows(path: Path, rows: list[dict[str, object]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return path


def make_data(folder: Path, side: int) -> dict[str, Path]:
    rng = np.random.default_rng(0)
    photos: list[dict[str, object]] = []
    tickets: list[dict[str, object]] = []
    pixels: list[dict[str, object]] = []
    for item in range(24):
        label: dict[str, object] = {"label": item % 3 if item < 9 else ""}
        blots = Image.fromarray((rng.integers(0, 180, (4, 4, 3)) + 75 * np.eye(3)[item % 3]).astype(np.uint8))
        blots.resize((side, side)).save(folder / f"{item}.png")
        photos.append({"path": f"{item}.png", **label})
        text = PHRASES[item % 3] + f" {item} now" * rng.integers(1, 4)
        tickets.append({"text": text, "channel": ["mail", "app"][item % 2], "wait": rng.normal(), **label})
        pixels.append({**{f"p{place}": rng.integers(0, 17) for place in range(16)}, **label})
    tables = {"photos": photos, "tickets": tickets, "pixels": pixels}
    return {name: write_rows(folder / f"{name}.csv", rows) for name, rows in tables.items()}


def many_rows(folder: Path) -> Path:
    """So many that a graph's model looks for neighbours in a few cells only."""
    points = np.random.default_rng(0).normal(size=(28_000, 8)).round(3)
    labels = [{"label": int(point[0] > 0) if item < 40 else ""} for item, point in enumerate(points)]
    rows = [{**dict(zip("abcdefgh", point, strict=True)), **label} for point, label in zip(points, labels, strict=True)]
    return write_rows(folder / "many.csv", rows)


def cases(halflit: Halflit, data: dict[str, Path], encoders: list[str]) -> Iterator[tuple[Path, dict[str, object]]]:
    for table in [TESTS / "tables/customers.csv", TESTS / "moons/clean.csv"]:
        yield table, {}
        for method in ["label-spreading", "poisson", "self-training"]:
            yield table, {"method.name": method}
        yield from ((table, {"method.name": method, "method.gamma": 0.5}) for method in ["label-propagation", "s3vm"])
        yield table, {"method.name": "label-spreading", "method.distance": "cosine", "method.kernel": "directed-knn"}
        yield table, {"data.foreign": "true", "train.balance": "true"}
        yield from ((table, {"model.name": model, "train.steps": 20}) for model in ["linear", "mlp"])
    for model in ["cnn-8", "resnet9-8", "wrn-16-2"]:
        yield data["photos"], {"model.name": model, "train.steps": 3}
    yield from ((TESTS / "moons/clean.csv", keys | {"data.val": TESTS / "moons/clean-test.csv"}) for keys in CALIBRATED)
    yield many_rows(halflit.new_folder()), {"method.name": "label-spreading", "verdict.enabled": "false"}
    yield data["pixels"], {"data.image_size": 4, "train.steps": 3}
    yield data["tickets"], {"model.encoder": "none"}
    simclr: dict[str, object] = {"method.name": "simclr", "model.name": "cnn-8", "train.steps": 5}
    yield data["photos"], simclr
    for encoder in [*encoders, str(halflit.train(simclr, data["photos"]).folder / "encoder.safetensors")]:
        is_text = any(word in Path(encoder).name.lower() for word in ["bert", "minilm", "e5"])
        alone = {"data.ignore": "channel,wait"} if is_text else {}
        source = data["tickets" if is_text else "photos"]
        yield source, {"model.encoder": encoder}
        yield source, {"model.encoder": encoder, "model.finetune": 1, "train.steps": 2, "train.batch": 2} | alone


def inputs(session: Any, halflit: Halflit, table: Path) -> dict[str, np.ndarray]:
    metadata, rows = session.get_modelmeta().custom_metadata_map, list(csv.DictReader(table.open()))
    wanted, made = {one.name: one.shape for one in session.get_inputs()}, {}
    if "pixels" in wanted:
        size, resample = wanted["pixels"][1:3], Image.Resampling[metadata["resize"].upper()]
        pictures = [Image.open(table.parent / row["path"]).resize(size, resample) for row in rows]
        made["pixels"] = np.array(pictures, np.float32)
    if "features" in wanted:

        def value(column: dict[str, Any], cell: str) -> float:
            return column["categories"].index(cell.lower()) if "categories" in column else float(cell or "nan")

        columns = json.loads(metadata["columns"])
        made["features"] = np.array([[value(one, row[one["name"]]) for one in columns] for row in rows], np.float32)
    if "input_ids" in wanted:
        tokenizer = Tokenizer.from_str(metadata["tokenizer"])
        tokenizer.enable_truncation(int(metadata["max_tokens"]))
        tokenizer.enable_padding()
        encodings = tokenizer.encode_batch([row["text"] for row in rows])
        made["input_ids"] = np.array([one.ids for one in encodings], np.int64)
        made["attention_mask"] = np.array([one.attention_mask for one in encodings], np.int64)
    if "embedding" in wanted:
        file = halflit.new_folder() / "embedding.npy"
        run(halflit.binary, "embed", table, "--encoder=none", "--out", file)
        made["embedding"] = np.load(file)
    return made


def difference(halflit: Halflit, table: Path, keys: dict[str, object]) -> float:
    """The most that the runtime's probability of a predicted class is off by."""
    folder = halflit.train(keys, table).folder
    run(halflit.binary, "export", folder, "--onnx", folder / "model.onnx")
    answers = csv.DictReader(io.StringIO(run(halflit.binary, "predict", folder, table, "--device=cpu")[0]))
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    first = {name: values[:MOST_CHECKED] for name, values in inputs(session, halflit, table).items()}
    pairs = zip(session.run(None, first)[0], list(answers)[:MOST_CHECKED], strict=True)
    both = ((row[classes.index(one["label"])] if one["label"] else row.max(), one["confidence"]) for row, one in pairs)
    return float(np.max([abs(theirs - float(confidence)) for theirs, confidence in both]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halflit", type=Path, help="the binary; by default the checkout is built")
    parser.add_argument("--encoders", nargs="+", help="hub ids, in place of the tests' tiny encoders")
    args = parser.parse_args()
    tiny = sorted(str(path.parent) for path in TESTS.glob("encoders/*/model.safetensors"))
    print_header("Data", "Keys", "Largest difference")
    with tempfile.TemporaryDirectory() as scratch:
        QUIET.update(HALFLIT_CACHE=os.path.join(scratch, "cache"), HALFLIT_LOG="error")
        halflit, failed = (
            Halflit(args.halflit or build("halflit"), "cpu", Path(scratch), {"verdict.fallback": "false"}),
            0,
        )
        # At the encoders' own size, so that resizing plays no part.
        data = make_data(Path(scratch), 224 if args.encoders else 32)
        for table, keys in cases(halflit, data, args.encoders or tiny):
            if "model.encoder" in keys or not args.encoders:
                off = difference(halflit, table, keys)
                print_row(table.name, ", ".join(Path(str(value)).name for value in keys.values()), f"{off:.0e}")
                failed += not off <= TOLERANCE
    if failed:
        raise SystemExit(f"{failed} models are off by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
