"""Checks a GPU against the CPU, through the binary. `bench.py checks` runs this."""

import csv
import math
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from running import QUIET, SCRIPTS, Halflit, Run, print_header, print_row, run

# What was checked, what was found, and the most that may be.
Finding = tuple[str, float, float]

DIGITS: dict[str, object] = {
    "data.source": "digits",
    "data.image_size": 8,
    "train.batch": 4,
    "train.unlabeled_ratio": 2,
    "train.recalibrate": 0,
    "verdict.enabled": "false",
    # Without these, so few rows learn nothing in a hundred steps.
    "augment.shift": 0,
    "augment.operations": 0,
}
# A threshold of 0 makes sure that the pool's term has a gradient, and that the lean step runs the same rows.
METHODS: dict[str, dict[str, object]] = {
    "fixmatch": {"method.threshold": 0, "method.passes": "lean"},
    "freematch": {"method.passes": "joint", "method.align": "true"},
    "mean-teacher": {"method.ramp": 0},
    "pseudo-label": {"method.threshold": 0, "method.ramp": 0},
    "pi-model": {"method.ramp": 0},
    "vat": {"method.ramp": 0},
    "mixmatch": {"method.ramp": 0},
    "remixmatch": {"method.ramp": 0, "method.rotation": 0.5},
    "uda": {"method.threshold": 0, "method.annealing": "exp"},
    "flexmatch": {},
    "adamatch": {"method.threshold": 0, "method.ramp": 0, "method.passes": "joint"},
    "softmatch": {},
    "comatch": {"method.threshold": 0},
    "simmatch": {"method.threshold": 0, "method.warmup": 0},
    "simclr": {},
    "labels-only": {"optimizer.name": "sgd"},
}
# The methods whose step is a captured graph.
REPLAYED_METHODS: dict[str, dict[str, object]] = {
    "fixmatch": {"method.passes": "lean", "method.align": "true"},
    # With a short decay, the adaptive threshold reaches the mean confidence within a few steps.
    "freematch": {"method.passes": "lean", "method.decay": 0.3},
    "mean-teacher": {"method.ramp": 0.5},
    "labels-only": {},
}
MAX_KERNEL_LAUNCHES = 200
ENCODERS = SCRIPTS.parent / "tests/encoders"


def distance(found: Run, expected: Run, group: str) -> float:
    """How far apart two checkpoints are in one group of tensors, relative to its norm."""
    files = [load_file(one.folder / "checkpoint/state.safetensors") for one in (found, expected)]
    names = [name for name in files[1] if name.startswith(group)]
    ours, theirs = (np.concatenate([file[name].ravel() for name in names]) for file in files)
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def compare_one_step(name: str, gpu: Halflit, cpu: Halflit, keys: dict[str, object]) -> Iterator[Finding]:
    actual, expected = (halflit.train(keys | {"train.steps": 1, "train.precision": "f32"}) for halflit in (gpu, cpu))
    # After one step the velocity is the gradient. TF32 moves a few activations across their kinks.
    yield f"{name}: gradients", distance(actual, expected, "velocity"), 5e-2
    yield f"{name}: weights", distance(actual, expected, "average"), 1e-3
    yield f"{name}: batch-norm statistics", distance(actual, expected, "moments"), 1e-3


def one_step(gpu: Halflit, cpu: Halflit, keys: dict[str, object]) -> Iterator[Finding]:
    for name, settings in METHODS.items():
        yield from compare_one_step(name, gpu, cpu, keys | settings | {"method.name": name})


def measure_accepted_fraction(cpu: Halflit, keys: dict[str, object]) -> float:
    """The fraction of unlabeled rows that pass the threshold, in the steps of the last metrics line."""
    return cpu.train(keys | {"train.precision": "f32"}).metrics[-1]["accepted"]


def find_threshold(cpu: Halflit, keys: dict[str, object], accepted_fraction: float) -> float:
    """Bisects for the highest `method.threshold` that accepts at least `accepted_fraction` of the rows."""
    low, high = 0.0, 1.0
    for _ in range(12):
        middle = (low + high) / 2
        is_reached = measure_accepted_fraction(cpu, keys | {"method.threshold": middle}) >= accepted_fraction
        low, high = (middle, high) if is_reached else (low, middle)
    return low


def require_partial_acceptance(cpu: Halflit, keys: dict[str, object]) -> None:
    if not 0 < (accepted_fraction := measure_accepted_fraction(cpu, keys)) < 1:
        raise SystemExit(f"expected an accepted fraction between 0 and 1, got {accepted_fraction} with {keys}")


def check_models(gpu: Halflit, cpu: Halflit) -> Iterator[Finding]:
    """One lean FixMatch step of each residual model, in which only some rows are accepted."""
    for model in ["resnet9-8", "wrn-10-1"]:
        keys = DIGITS | {"method.name": "fixmatch", "method.passes": "lean", "model.name": model, "train.steps": 1}
        # The middle of the widest gap between the 8 rows' confidences, so that rounding moves no row across it.
        row_confidences = sorted(find_threshold(cpu, keys, row_count / 8) for row_count in range(2, 7))
        keys["method.threshold"] = sum(max(pairwise(row_confidences), key=lambda gap: gap[1] - gap[0])) / 2
        require_partial_acceptance(cpu, keys)
        yield from compare_one_step(model, gpu, cpu, keys)


def check_replay(gpu: Halflit, cpu: Halflit, base_keys: dict[str, object]) -> Iterator[Finding]:
    """Replayed steps must read new batches, augmentation parameters, schedules and accepted rows, as eager ones do."""
    for name, settings in REPLAYED_METHODS.items():
        keys = base_keys | settings | {"method.name": name, "train.steps": 8}
        if name in ["fixmatch", "mean-teacher"]:
            keys["method.threshold"] = find_threshold(cpu, keys, 0.5)
        if name != "labels-only":
            require_partial_acceptance(cpu, keys)
        replayed, eager = (gpu.train(keys | {"train.replay": value}) for value in ["true", "false"])
        yield f"{name}: no step replayed with train.replay=true", float(not replayed.summary["replayed_steps"]), 0
        yield f"{name}: steps replayed with train.replay=false", eager.summary["replayed_steps"], 0
        for group in ["student", "average", "velocity", "moments"]:
            yield f"{name}: replayed against eager, {group}", distance(replayed, eager, group), 1e-6


def check_launch_count(gpu: Halflit, base_keys: dict[str, object]) -> Iterator[Finding]:
    keys = base_keys | {"model.name": "cnn-16", "method.align": "true", "train.steps": 4}
    launch_count = gpu.train(keys, "--config", "fixmatch_cifar").summary["kernel_launches_per_step"]
    # A count of 0 means that the counter is broken.
    yield f"fixmatch_cifar: {launch_count} kernel launches a step", launch_count or math.inf, MAX_KERNEL_LAUNCHES


def compute_embeddings(halflit: Halflit, data: Path, encoder: Path) -> np.ndarray:
    output_path = halflit.new_folder() / "embeddings.npy"
    run(halflit.binary, "embed", data, "--encoder", encoder, "--device", halflit.device, "--out", output_path)
    return np.load(output_path)


def check_encoders(gpu: Halflit, cpu: Halflit) -> Iterator[Finding]:
    """Frozen encoders use f16 on tensor cores. So few samples bypass the embedding cache."""
    texts, images = gpu.new_folder() / "texts.csv", ENCODERS / "pictures"
    texts.write_text("text\nI have lost my card again\nWhy did I pay twice for this order\nWhere is my refund now\n")
    for name, data in [("bert", texts), ("vit", images), ("resnet", images)]:
        actual, expected = (compute_embeddings(halflit, data, ENCODERS / name) for halflit in (gpu, cpu))
        yield f"{name}: embeddings", float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)), 1e-2


def check_other_inputs(gpu: Halflit, cpu: Halflit) -> Iterator[Finding]:
    """Views that the host computes, with replay, and gradients that stock operations report."""
    keys: dict[str, object] = {"method.name": "fixmatch", "method.threshold": 0, "train.batch": 2}
    keys |= {"train.steps": 4, "train.precision": "f32", "verdict.enabled": "false"}
    tickets = ENCODERS.parent / "stored/v1/encoder/tickets.csv"
    cases: dict[str, dict[str, object]] = {
        "table": {"data.source": "moons", "model.name": "mlp-16", "optimizer.name": "muon"},
        "fine-tuning": {"data.source": tickets, "model.encoder": ENCODERS / "bert", "model.finetune": 1},
    }
    for name, settings in cases.items():
        actual, expected = (halflit.train(keys | settings) for halflit in (gpu, cpu))
        yield f"{name}: velocities after 4 steps", distance(actual, expected, "velocity"), 5e-2


def interrupted(first: Halflit, then: Halflit, keys: dict[str, object]) -> Run:
    """A run that is stopped after its first step and resumed."""
    out = first.new_folder()
    command = first.command(keys, "--out", out)
    with subprocess.Popen(command, env=QUIET, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not any(path.stat().st_size for path in out.glob("metrics.jsonl")):
            time.sleep(0.001)
        child.send_signal(signal.SIGINT)
        if "stopped after step" not in (message := child.communicate()[1]):
            raise SystemExit(f"the run was not stopped: {message}")
    run(*then.command({}, "--out", out, "--resume"))
    return Run(out)


def confidences(halflit: Halflit, trained: Run) -> np.ndarray:
    output, _ = run(halflit.binary, "predict", trained.folder, "digits", "--device", halflit.device)
    return np.array([float(row["confidence"]) for row in csv.DictReader(output.splitlines())])


def long_runs(gpu: Halflit, cpu: Halflit, keys: dict[str, object], steps: int) -> Iterator[Finding]:
    keys = keys | {"train.steps": steps}
    whole = gpu.train(keys)
    held = [line["device_bytes"] for line in whole.metrics if line["step"] >= steps // 4]
    yield f"growth of memory over {steps} steps", held[-1] / held[0] - 1, 0.1
    yield "resumed against unbroken", distance(interrupted(gpu, gpu, keys), whole, "average"), 1e-4
    yield "predictions on the CPU", float(abs(confidences(gpu, whole) - confidences(cpu, whole)).max()), 1e-2
    # Long runs drift apart, so a run that moves is only held to learning as much as one that does not.
    least = cpu.train(keys).summary["test_accuracy"]
    yield "errors of the CPU's run", 1 - least, 0.5
    runs = {"GPU": whole, "GPU, then CPU": interrupted(gpu, cpu, keys), "CPU, then GPU": interrupted(cpu, gpu, keys)}
    drift = 0.1 if steps >= 1000 else 0.2
    for name, trained in runs.items():
        yield f"{name}: accuracy below the CPU's {least:.2f}", least - trained.summary["test_accuracy"], drift


def checks(gpu: Halflit, tiny: bool) -> None:
    """`tiny` suits a software driver."""
    half_precision = "f16" if tiny else "auto"
    for precision in ["f32", half_precision]:
        run(gpu.binary, "check", "--device", gpu.device, f"--set=train.precision={precision}")
    cpu = replace(gpu, device="cpu")
    keys = DIGITS | {"model.name": "cnn-8" if tiny else "wrn-16-2"}
    augmented_keys = {key: value for key, value in keys.items() if not key.startswith("augment.")}
    half_precision_keys = augmented_keys | {"train.precision": half_precision}
    print_header("Check", "Found", "Allowed", "")
    failed = False
    for findings in (
        one_step(gpu, cpu, keys),
        check_models(gpu, cpu),
        check_replay(gpu, cpu, half_precision_keys),
        check_launch_count(gpu, half_precision_keys),
        check_encoders(gpu, cpu),
        check_other_inputs(gpu, cpu),
        long_runs(gpu, cpu, keys, 100 if tiny else 2000),
    ):
        for name, found, allowed in findings:
            print_row(name, f"{found:.1e}", f"{allowed:.0e}", "passed" if found <= allowed else "FAILED")
            failed |= not found <= allowed
    if failed:
        raise SystemExit("the GPU does not agree with the CPU")
