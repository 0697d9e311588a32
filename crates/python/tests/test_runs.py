"""`train` and `load`, and the commands that the package carries."""

import io
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import halflit

MOONS = Path(__file__).parents[3] / "tests/moons"


def command(name, *words):
    return subprocess.run([Path(sys.executable).with_name(name), *map(str, words)], capture_output=True, text=True)


def test_a_path_a_frame_arrays_and_the_command_give_one_model(tmp_path):
    file, test = MOONS / "clean.csv", MOONS / "clean-test.csv"
    table, held_out = pd.read_csv(file), pd.read_csv(test)
    arrays = [(one[["x1", "x2"]].to_numpy(), one.label) for one in (table, held_out)]
    flags = {"method": "vat", "steps": 50, "device": "cpu", "set": {"train.batch": np.int64(8)}}
    runs = [
        halflit.train(file, test=test, out=tmp_path / "path", **flags),
        halflit.train(table, test=held_out, out=tmp_path / "frame", **flags),
        halflit.train(*arrays[0], test=arrays[1], out=tmp_path / "arrays", **flags),
    ]
    words = ["--method=vat", "--steps=50", "--device=cpu", "--set=train.batch=8", "--out", tmp_path / "command"]
    assert command("train", file, *words).returncode == 0
    printed = command("halflit", "predict", tmp_path / "command", test, "--device=cpu").stdout
    expected = pd.read_csv(io.StringIO(printed), dtype={"id": str, "label": str})
    for run in runs:
        assert run.summary == json.loads((run.folder / "summary.json").read_text())
        assert run.model.evaluate(*arrays[1])["accuracy"] == run.summary["test_accuracy"]
        for data in [test, held_out[["x2", "x1"]], arrays[1][0]]:
            answers = run.model.predict(data)
            assert answers.id == list(expected.id) and list(answers.label) == list(expected.label)
            np.testing.assert_allclose(run.model.predict_proba(data).max(1), expected.confidence, atol=1e-6)

    runs[2].model.save(tmp_path / "copy.safetensors")
    assert command("halflit", "predict", tmp_path / "copy.safetensors", test, "--device=cpu").stdout == printed
    assert halflit.load(tmp_path / "copy.safetensors", "cpu").classes == ["0", "1"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": "moons", "stepz": 3}, "--steps"),
        ({"data": "moons", "set": {"train.batchh": 3}}, "mean `train.batch`"),
        ({"data": "nowhere.csv"}, "does not exist"),
        ({"data": "moons", "y": [0, 1]}, "its own labels"),
        ({"data": np.eye(3), "y": [0, 1]}, "3 items and 2 labels"),
        ({"data": np.full((3, 2), np.inf), "y": [0, 1, -1]}, "inf"),
        ({"data": np.zeros((3, 4, 4)), "y": [0, 1, -1]}, "uint8"),
        ({"data": np.zeros((3, 4, 5), np.uint8), "y": [0, 1, -1]}, "side, side"),
        ({"data": np.zeros((0, 2)), "y": []}, "empty"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(arguments, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        halflit.train(**arguments, out=tmp_path / "run", device="cpu")
    assert not (tmp_path / "run").exists()
    assert command("halflit", "train", "nowhere.csv").returncode == 2


def test_other_threads_run_meanwhile_and_ctrl_c_saves(tmp_path, caplog):
    flags = {"data": "moons", "steps": 6000, "device": "cpu", "set": {"verdict.enabled": False}}

    def interrupt():
        while not any(path.stat().st_size for path in tmp_path.glob("run/metrics.jsonl")):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    # A job in the background starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        halflit.train(out=tmp_path / "run", **flags)
    assert not (tmp_path / "run/summary.json").exists()
    with caplog.at_level(logging.INFO, "halflit"):
        halflit.train(out=tmp_path / "run", resume=True, **flags)
    assert "resuming after step" in caplog.text
    halflit.train(out=tmp_path / "whole", **flags)
    assert len({(tmp_path / run / "model.safetensors").read_bytes() for run in ["run", "whole"]}) == 1


def test_ctrl_c_ends_work_that_has_nothing_to_save(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(3000, 8)), np.arange(3000) % 2

    class Interrupter(logging.Handler):
        def emit(self, record):
            raise KeyboardInterrupt

    logger, threads = logging.getLogger("halflit"), len(os.listdir("/proc/self/task"))
    logger.addHandler(handler := Interrupter())
    logger.setLevel(logging.INFO)
    with pytest.raises(KeyboardInterrupt):
        halflit.train(X, y, labels_per_class=300, out=tmp_path / "run", device="cpu")
    logger.removeHandler(handler)
    logger.setLevel(logging.NOTSET)
    deadline = time.monotonic() + 60
    while len(os.listdir("/proc/self/task")) > threads and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not (tmp_path / "run").exists()
