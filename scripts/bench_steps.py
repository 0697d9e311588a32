"""The time of a step in Halflit and in PyTorch, one after the other on the same device. `bench.py` runs this.

Halflit's steps include batching and augmentation, and its `predict` the whole process. PyTorch's inputs are ready
in memory, and it is credited with its fastest mode.
"""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from running import Halflit, baseline, build, print_header, print_row, run

MODES = ["eager", "channels_last", "compile"]
POOL_PER_LABEL = 7
# So many steps get past a GPU's first ones, which are not typical.
GPU_STEPS = 320


@dataclass(frozen=True)
class Case:
    net: str
    batch: int = 16
    side: int = 32
    task: str = "fixmatch"
    passes: str = "joint"
    steps: int = 20

    @property
    def rows(self) -> int:
        return self.batch * (1 + 2 * POOL_PER_LABEL)


CPU_CASES = {
    "wrn-28-2": Case("wrn-28-2", steps=9),
    "wrn-28-2-960": Case("wrn-28-2", batch=64, steps=5),
    "cnn": Case("cnn"),
    "wrn-28-2-lean": Case("wrn-28-2", passes="lean", steps=9),
    "cnn-lean": Case("cnn", passes="lean"),
    "cnn-28px": Case("cnn", side=28),
    "cnn-64px": Case("cnn", side=64, batch=8, steps=9),
    "cnn-96px": Case("cnn", side=96, batch=4, steps=9),
    "wrn-28-8": Case("wrn-28-8", batch=4, steps=5),
    "mlp": Case("mlp", side=64, steps=2000),
    "mean-teacher": Case("cnn", task="mean-teacher"),
    "predict": Case("cnn", task="predict"),
}
GPU_CASES = {
    f"{net}{'-lean' * (passes == 'lean')}": Case(net, batch=64, passes=passes, steps=GPU_STEPS)
    for net in ["wrn-28-2", "cnn", "wrn-28-8"]
    for passes in ["joint", "lean"]
}


@dataclass(frozen=True)
class Result:
    rows_per_second: float
    megabytes: float
    mode: str = ""
    kernel_launches_per_step: float | None = None


def write_noise(path: Path, count: int) -> Path:
    """Random pictures in ten classes, as a CIFAR-10 file. Returns its folder."""
    records = np.random.default_rng(0).integers(0, 256, (count, 3073), np.uint8)
    records[:, 0] = np.arange(count) % 10
    records.tofile(path)
    return path.parent


def time_halflit(halflit: Halflit, case: Case) -> Result:
    keys: dict[str, object] = {"train.batch": case.batch, "model.name": case.net, "train.steps": case.steps}
    if case.task == "mean-teacher":
        keys["method.name"] = case.task
    elif case.passes == "lean":
        # Accepting every row is the lean step's worst case.
        keys |= {"method.passes": "lean", "method.threshold": 0}
    data = write_noise(halflit.new_folder() / "data_batch_1.bin", 260)
    keys |= {"data.source": "digits"} if case.net == "mlp" else {"data.source": data, "data.image_size": case.side}
    trained = halflit.train(keys | {"verdict.enabled": "false"}, "--config", "fixmatch_cifar_paper")
    if case.task == "predict":
        new = write_noise(halflit.new_folder() / "test_batch.bin", 10_000)
        start = time.perf_counter()
        _, megabytes = run(halflit.binary, "predict", trained.folder, new, "--device", halflit.device)
        return Result(10_000 / (time.perf_counter() - start), megabytes)
    if trained.summary["rows_per_step"] != case.rows:
        raise SystemExit(f"Halflit ran {trained.summary['rows_per_step']} rows a step, and PyTorch runs {case.rows}")
    rows_per_second = case.rows / trained.summary["seconds_per_step"]
    launch_count = None if halflit.device == "cpu" else trained.summary["kernel_launches_per_step"]
    return Result(rows_per_second, trained.megabytes, kernel_launches_per_step=launch_count)


def time_torch(case: Case, mode: str, flags: list[str]) -> Result:
    options = {"net": case.net, "batch": case.batch, "side": case.side, "task": case.task, "mode": mode}
    options["steps"] = 3 if case.steps <= 5 else 5
    report, megabytes = baseline("torch_step.py", *(f"--{key}={value}" for key, value in options.items()), *flags)
    return Result(report["rows_per_second"], megabytes, mode)


def time_pillow() -> float:
    # Imported late: a child process's peak memory would count PyTorch in this one.
    from torch_fixmatch import strong

    pictures = np.random.default_rng(0).integers(0, 256, (5000, 32, 32, 3), np.uint8)
    start = time.perf_counter()
    for picture in pictures:
        strong(picture)
    return len(pictures) / (time.perf_counter() - start)


def print_speeds(name: str, rows: object, ours: Result, theirs: Result, *other_cells: object) -> None:
    speeds = f"{ours.rows_per_second:,.0f}", f"{theirs.rows_per_second:,.0f} ({theirs.mode})"
    print_row(name, rows, *speeds, f"{ours.rows_per_second / theirs.rows_per_second:.1f}×", *other_cells)


def steps(halflit: Halflit, names: list[str], modes: list[str], torch_flags: list[str]) -> None:
    """Times the cases of these names, or all."""
    on_gpu = halflit.device != "cpu"
    cases = GPU_CASES if on_gpu else CPU_CASES
    columns = ["Case", "Rows a step", "Halflit, rows/s", "PyTorch, rows/s", "Ratio", "Peak MB, Halflit / PyTorch"]
    print_header(*columns, *["Kernel launches a step"] * on_gpu)
    baselines: dict[tuple[object, ...], list[Result]] = {}
    for name in filter(lambda name: name != "augment", names or cases):
        case = cases[name]
        ours, key = time_halflit(halflit, case), (case.net, case.batch, case.side, case.task)
        if key not in baselines:
            baselines[key] = [time_torch(case, mode, torch_flags) for mode in modes]
        fastest = max(baselines[key], key=lambda result: result.rows_per_second)
        leanest = min(result.megabytes for result in baselines[key])
        memory = f"{ours.megabytes:,.0f} / {leanest:,.0f}"
        print_speeds(name, case.rows, ours, fastest, memory, *[ours.kernel_launches_per_step] * on_gpu)
    if "augment" in names or (not names and not on_gpu):
        ours = Result(float(run(build("strong_views"))[0]), 0)
        print_speeds("augment", "", ours, Result(time_pillow(), 0, "Pillow"), "")
