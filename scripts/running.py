"""Runs Halflit and the PyTorch baselines as other processes, for the benchmarks and the GPU checks."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).parent
QUIET = {"HALFLIT_LOG": "warn"} | dict(os.environ)


def run(*command: object) -> tuple[str, float]:
    """Returns a command's output and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen([str(word) for word in command], stdout=output, env=QUIET)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(map(str, command))}")
        output.seek(0)
        return output.read(), usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def baseline(script: str, *words: object) -> tuple[dict[str, Any], float]:
    """Returns what a PyTorch script reports, and its peak memory."""
    output, megabytes = run(sys.executable, SCRIPTS / script, *words)
    return json.loads(output), megabytes


def build(name: str) -> Path:
    """Builds the checkout, and returns the binary or example of that name."""
    messages, _ = run("cargo", "build", "--release", "--quiet", "--bins", "--examples", "--message-format=json")
    built = [json.loads(line) for line in messages.splitlines()]
    return next(Path(one["executable"]) for one in built if one.get("executable") and one["target"]["name"] == name)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


@dataclass(frozen=True)
class Run:
    folder: Path
    megabytes: float = 0

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.folder / "metrics.jsonl").read_text().splitlines()]


@dataclass(frozen=True)
class Halflit:
    """The binary, with the device to run it on and a folder for its runs."""

    binary: Path
    device: str
    scratch: Path
    # Laid over those of every run.
    keys: dict[str, object] = field(default_factory=dict)
    # The words before the binary's, such as mpirun's.
    launcher: list[str] = field(default_factory=list)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def command(self, keys: dict[str, object], *flags: object) -> list[str]:
        assignments = [f"--set={key}={value}" for key, value in (keys | self.keys).items()]
        words = [*self.launcher, self.binary, "train", f"--device={self.device}", *assignments, *flags]
        return [str(word) for word in words]

    def train(self, keys: dict[str, object], *flags: object) -> Run:
        out = self.new_folder()
        return Run(out, run(*self.command(keys, "--out", out, *flags))[1])
