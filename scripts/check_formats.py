"""Check the event files with TensorBoard's own reader, and the config schema with a validator. It needs no network."""

import argparse
import json
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
from jsonschema import Draft7Validator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from running import QUIET, Halflit, Run, build, run

RECIPES = Path(__file__).parent.parent / "configs"
WRONG = [
    "train.batchh = 3",
    "train.batch = 0",
    "optimizer.name = 'adam'",
    "method.name = 'fixmach'",
    "method = { name = 'uda', threshold = 1.5 }",
    "method = { name = 'vat', threshold = 0.5 }",
    "when.vat.method.threshold = 0.5",
    "when.uda.data.label = 'x'",
]


def killed_and_resumed(halflit: Halflit) -> Run:
    """The steps before the kill are taken twice, and must show once."""
    out = halflit.new_folder()
    keys: dict[str, object] = {"data.source": "digits", "method.name": "vat", "data.val_share": 0.4}
    command = halflit.command(keys, "--steps=3000", "--out", out, "--resume")
    with subprocess.Popen(command, env=QUIET) as child:
        while child.poll() is None and not any(path.read_text().count("\n") > 1 for path in out.glob("metrics.jsonl")):
            time.sleep(0.001)
        child.kill()
    if (out / "summary.json").exists():
        raise SystemExit("the run ended before it was killed")
    run(*command)
    return Run(out)


def check_events(trained: Run) -> None:
    events = EventAccumulator(str(trained.folder)).Reload()
    lines = [line | line["terms"] for line in trained.metrics]
    tags = {"loss/labeled": "labeled_loss", "terms/entropy": "entropy", "validation/accuracy": "val_accuracy"}
    expected = {tag: [(line["step"], line[key]) for line in lines if key in line] for tag, key in tags.items()}
    expected["result/test accuracy"] = [(trained.summary["steps"], trained.summary["test_accuracy"])]
    for tag, points in expected.items():
        found = [(event.step, event.value) for event in events.Scalars(tag)]
        np.testing.assert_allclose(found, points, rtol=1e-6, err_msg=tag)


def check_schema(halflit: Halflit, trained: Run) -> None:
    schema = json.loads(run(halflit.binary, "schema")[0])
    Draft7Validator.check_schema(schema)
    validator = Draft7Validator(schema)
    for path in [*RECIPES.glob("*.toml"), trained.folder / "config.toml"]:
        validator.validate(tomllib.loads(path.read_text()))
    validator.validate(tomllib.loads("data = { label = 3, labels = 'a.csv', labels_per_class = 'default' }"))
    if passed := [text for text in WRONG if validator.is_valid(tomllib.loads(text))]:
        raise SystemExit(f"the schema lets these pass: {passed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halflit", type=Path, help="the binary; by default the checkout is built")
    with tempfile.TemporaryDirectory() as scratch:
        halflit = Halflit(parser.parse_args().halflit or build("halflit"), "cpu", Path(scratch))
        trained = killed_and_resumed(halflit)
        check_events(trained)
        check_schema(halflit, trained)
    print("TensorBoard reads the events, and the schema fits the recipes.")


if __name__ == "__main__":
    main()
