"""Kill a run fifty times at random moments. It must never lose a checkpoint, and must end as an unbroken run."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from safetensors import safe_open

from running import QUIET, Halflit, Run, build, run

KILLS = 50
# A checkpoint after every step, so that many kills fall into a save.
KEYS: dict[str, object] = {
    "data.source": "digits",
    "data.image_size": 8,
    "method.name": "simclr",
    "model.name": "cnn-8",
    "train.steps": 600,
    "train.checkpoint_every": "0s",
}


def saved_steps(out: Path) -> int:
    """Of the method and of the labels-only network together."""
    steps = 0
    for path in out.rglob("state.safetensors"):
        with safe_open(path, "numpy") as file:
            steps += json.loads(file.metadata()["halflit"])["step"]
    return steps


def second_process_is_refused(halflit: Halflit) -> bool:
    out = halflit.new_folder()
    command = halflit.command(KEYS | {"train.steps": 1_000_000}, "--out", out, "--resume")
    with subprocess.Popen(command, env=QUIET) as first:
        while first.poll() is None and not saved_steps(out):
            time.sleep(0.01)
        try:
            second = subprocess.run(command, capture_output=True, text=True, timeout=60)
        finally:
            first.kill()
    return second.returncode == 2 and "another process is training" in second.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halflit", type=Path, help="the binary; by default the checkout is built")
    QUIET["HALFLIT_LOG"], rng, kills = "error", random.Random(0), 0
    with tempfile.TemporaryDirectory() as scratch:
        halflit = Halflit(parser.parse_args().halflit or build("halflit"), "cpu", Path(scratch))
        whole = halflit.train(KEYS)
        while kills < KILLS:
            broken, saved = Run(halflit.new_folder()), 0
            command = halflit.command(KEYS, "--out", broken.folder, "--resume")
            while kills < KILLS and not (broken.folder / "summary.json").exists():
                with subprocess.Popen(command, env=QUIET, stdout=subprocess.DEVNULL) as child:
                    time.sleep(rng.uniform(0, whole.summary["seconds"] / 12))
                    child.kill()
                if child.returncode > 0 or saved_steps(broken.folder) < saved:
                    raise SystemExit(f"after kill {kills + 1}, the run failed or lost a checkpoint")
                saved, kills = saved_steps(broken.folder), kills + (child.returncode < 0)
            run(*command)
            for name in ["model.safetensors", "encoder.safetensors", "labels.csv"]:
                if (broken.folder / name).read_bytes() != (whole.folder / name).read_bytes():
                    raise SystemExit(f"{name} is not the unbroken run's")
            steps = [line["step"] for line in broken.metrics]
            if steps != sorted(set(steps)) or broken.summary["comparison"] != whole.summary["comparison"]:
                raise SystemExit("the metrics repeat a step, or the verdict has changed")
        if not second_process_is_refused(halflit):
            raise SystemExit("two processes trained in one folder")
    print(f"{KILLS} kills changed nothing, and a second process was refused.")


if __name__ == "__main__":
    main()
