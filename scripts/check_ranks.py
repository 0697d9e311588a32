"""Check training under Open MPI on this machine, against one process. The binary needs the feature `mpi`."""

import argparse
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from bench_steps import write_noise
from check_gpu import METHODS, Finding
from check_onnx import TESTS, make_data
from running import QUIET, Halflit, Run, print_header, print_row, run

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "2"]
DIGITS: dict[str, object] = {"data.source": "digits", "verdict.enabled": "false", "threads": 1}
# These pair a row only with others of its rank, or draw numbers for each rank's own rows.
WITHIN_RANKS = ["vat", "mixmatch", "remixmatch", "uda", "adamatch", "comatch", "simclr"]


def apart(found: Run, expected: Run) -> float:
    """The largest difference in any weight."""
    ours, theirs = (load_file(one.folder / "model.safetensors") for one in (found, expected))
    return max(float(np.abs(ours[name] - theirs[name]).max()) for name in theirs if name != "checksum")


def doubled_batch(one: Halflit, two: Halflit) -> Iterator[Finding]:
    for method, own in METHODS.items():
        keys = DIGITS | {"method.name": method, "train.steps": 40, "train.balance": "true"}
        variants: list[dict[str, object]] = [own]
        if method == "fixmatch":
            variants = [{"method.threshold": 0.6, "method.align": "true", "method.passes": "lean"}]
        if method == "freematch":
            variants = [
                {"method.fairness": 0.1, "method.decay": 0.7, "method.passes": how} for how in ["joint", "lean"]
            ]
        for variant in variants:
            found = two.train(keys | variant | {"train.batch": 4})
            if method in WITHIN_RANKS:
                yield f"{method}: errors", 1 - found.summary["test_accuracy"], 0.85
            else:
                yield (
                    f"{method}: against the doubled batch",
                    apart(found, one.train(keys | variant | {"train.batch": 8})),
                    1e-5,
                )


def broken_off(two: Halflit, keys: dict[str, object], how: signal.Signals, message: str) -> Run:
    """Signals the second rank once there is a checkpoint, and resumes."""
    out = two.new_folder()
    command = two.command(keys | {"train.checkpoint_every": "50ms"}, "--out", out, "--resume")
    with subprocess.Popen(command, env=QUIET, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None and not (out / "checkpoint/state.safetensors").exists():
            time.sleep(0.001)
        children = "".join(path.read_text() for path in Path(f"/proc/{job.pid}/task").glob("*/children"))
        os.kill(max(map(int, children.split())), how)
        output = job.communicate(timeout=60)[1]
    if job.returncode == 0 or message not in output:
        raise SystemExit(f"{how.name} did not end the job with a message: {output}")
    run(*command)
    return Run(out)


def resuming(two: Halflit) -> Iterator[Finding]:
    keys = DIGITS | {"data.image_size": 8, "model.name": "cnn-2", "train.steps": 150, "verdict.enabled": "true"}
    keys |= {"train.batch": 2, "train.recalibrate": 64}
    whole = two.train(keys)
    for how, message in [(signal.SIGKILL, "signal 9"), (signal.SIGTERM, "and saved")]:
        yield f"resumed after {how.name}", apart(broken_off(two, keys, how, message), whole), 0
    timed = two.train(DIGITS | {"method.name": "fixmatch", "train.budget": "500ms"})
    yield "a budget's run, repeated by count", apart(two.train({}, "--config", timed.folder / "config.toml"), timed), 0


def answers(halflit: Halflit, *words: object) -> np.ndarray:
    """The last column of what a command prints."""
    lines = run(*halflit.launcher, halflit.binary, *words, "--device=cpu")[0].splitlines()
    return np.array([float(line.rsplit(",", 1)[1]) for line in lines[1:]])


def sharding(one: Halflit, two: Halflit) -> Iterator[Finding]:
    data = make_data(one.new_folder(), 32)
    data["photos"].with_name("20.png").write_bytes(b"damaged")
    for name, family in [("photos", "dinov2"), ("tickets", "bert")]:
        encoder = TESTS / "encoders" / family
        trained = two.train({"model.encoder": encoder}, data[name])
        for words in [("embed", data[name], "--encoder", encoder), ("predict", trained.folder, data[name])]:
            found, expected = answers(two, *words), answers(one, *words)
            yield f"{words[0]} on {name}", float(np.abs(found - expected).max()), 1e-4


def speed(one: Halflit, two: Halflit) -> None:
    keys: dict[str, object] = {
        "data.source": write_noise(one.new_folder() / "data_batch_1.bin", 260),
        "train.batch": 8,
        "train.steps": 9,
        "threads": 1,
        "verdict.enabled": "false",
    }
    runs = [[side.train(keys, "--config", "fixmatch_cifar_paper").summary for side in (one, two)] for _ in range(3)]
    alone, both = np.max([[side["rows_per_step"] / side["seconds_per_step"] for side in pair] for pair in runs], axis=0)
    print(
        f"WRN-28-2: {alone:.0f} rows/s on one thread, {both:.0f} on two ranks of one thread: {both / alone:.2f} times."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("halflit", type=Path, help="the binary")
    parser.add_argument("--speed", action="store_true", help="time one rank and two instead, on an idle machine")
    args, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        QUIET.update(HALFLIT_CACHE=os.path.join(scratch, "cache"), HALFLIT_LOG="error")
        one = Halflit(args.halflit, "cpu", Path(scratch))
        two = replace(one, launcher=MPIRUN)
        if args.speed:
            return speed(one, two)
        print_header("Check", "Found", "Allowed", "")
        for findings in doubled_batch(one, two), resuming(two), sharding(one, two):
            for name, found, allowed in findings:
                print_row(name, f"{found:.1e}", f"{allowed:.0e}", "passed" if found <= allowed else "FAILED")
                failed |= not found <= allowed
    if failed:
        raise SystemExit("two ranks do not agree with one")


if __name__ == "__main__":
    main()
