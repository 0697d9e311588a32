"""Accuracy in a given time, and what each part of the recipe is worth. `bench.py` runs this."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from running import Halflit, baseline, print_header, print_row

SIDES = ["halflit", "labels-only", "pytorch"]
TUNED_RECIPE = "net=resnet9-64,steps=4000"


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    labels_per_class: int
    # PyTorch gets the last.
    budgets: list[int]

    @property
    def keys(self) -> dict[str, object]:
        # PyTorch's side mirrors both sets too, and trains no second model.
        data: dict[str, object] = {"data.source": self.folder, "data.labels_per_class": self.labels_per_class}
        return data | {"augment.mirror": "true", "model.encoder": "none", "verdict.enabled": "false"}


def percent(share: float) -> str:
    return f"{share:.1%}"


def score(halflit: Halflit, task: Task, side: str, seconds: int, seed: int, torch_flags: list[str]) -> float:
    if side == "pytorch":
        options = {"labels-per-class": task.labels_per_class, "seconds": seconds, "seed": seed}
        flags = [f"--{key}={value}" for key, value in options.items()]
        return baseline("torch_fixmatch.py", task.folder, *flags, *torch_flags)[0]["test_accuracy"]
    method = ["--method", side] if side == "labels-only" else []
    return halflit.train(task.keys, "--budget", seconds, "--seed", seed, *method).summary["test_accuracy"]


def accuracy(halflit: Halflit, tasks: list[Task], sides: list[str], seeds: list[int], torch_flags: list[str]) -> None:
    print_header("Data", "Labels a class", "Run", "Time", *(f"Seed {seed}" for seed in seeds), "Mean")
    for task in tasks:
        for side in sides:
            for seconds in task.budgets[-1:] if side == "pytorch" else task.budgets:
                scores = [score(halflit, task, side, seconds, seed, torch_flags) for seed in seeds]
                figures = map(percent, [*scores, statistics.mean(scores)])
                print_row(task.name, task.labels_per_class, side, f"{seconds} s", *figures)


def measure_tuned_pytorch(task: Task, seeds: list[int]) -> None:
    """Runs the best known PyTorch recipe for a GPU. Its time excludes reading the data and compiling."""
    print_header("Data", "Labels a class", "Tuned PyTorch", "Seed", "Training time", "Hidden labels", "Test")
    for seed in seeds:
        overrides = f"{TUNED_RECIPE},labels_per_class={task.labels_per_class},seed={seed}"
        report, _ = baseline("torch_tuned_fixmatch.py", task.folder, overrides)
        accuracies = (percent(report[key]) for key in ["pool_accuracy", "test_accuracy"])
        print_row(task.name, task.labels_per_class, TUNED_RECIPE, seed, f"{report['train_seconds']} s", *accuracies)


INGREDIENTS: dict[str, dict[str, object]] = {
    "The defaults": {},
    "SGD for Muon": {"optimizer.name": "sgd", "optimizer.rate": 0.1},
    "Joint passes for lean": {"method.passes": "joint"},
    "FixMatch's threshold of 0.95, and no smoothing": {"method.name": "fixmatch"},
    "No label smoothing": {"method.smoothing": 0},
    "With distribution alignment": {"method.align": "true"},
    "The labels alone": {"method.name": "labels-only"},
}


def ingredients(halflit: Halflit, task: Task, seeds: list[int]) -> None:
    """Scores on the labels that were hidden, so that choosing by this table never uses test data."""
    print_header(f"{task.name}, {task.budgets[0]} s", "Steps", "Accuracy on the pool")
    for name, keys in INGREDIENTS.items():
        runs = [halflit.train(task.keys | keys, "--budget", task.budgets[0], "--seed", seed).summary for seed in seeds]
        steps, right = (statistics.mean(run[key] for run in runs) for key in ["steps", "hidden_accuracy"])
        print_row(name, f"{steps:,.0f}", percent(right))


def first_step(halflit: Halflit, task: Task) -> None:
    seconds = [halflit.train(task.keys, "--steps", 1).metrics[0]["seconds"] for _ in range(3)]
    print(f"\nThe first step on {task.name} ends after {', '.join(f'{one:.1f}' for one in seconds)} s.", flush=True)
