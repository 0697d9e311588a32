"""Compare Halflit with PyTorch on one device, and print Markdown tables. Run it on an idle machine.

It needs no network. On a GPU, `checks` compares that GPU with the CPU, and should come first.

    python scripts/bench.py [PART ...] [--cifar FOLDER] [--fashion FOLDER] [--device cuda]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import bench_accuracy
import bench_commands
import bench_methods
import bench_steps
import check_gpu
from bench_accuracy import SIDES, Task
from running import Halflit, build

CPU_PARTS = ["steps", "methods", "commands", "start", "accuracy", "ingredients"]
# Each is meant to take under ten minutes.
GPU_PARTS = ["checks", "steps", "methods", "accuracy", "labels", "pytorch"]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", help=f"by default all: on a CPU {CPU_PARTS}, on a GPU {GPU_PARTS}")
    add("--cifar", type=Path, help="CIFAR-10 as image files, in train/ and test/")
    add("--fashion", type=Path, help="Fashion-MNIST's four gzipped IDX files")
    add("--device", choices=["cpu", "wgpu", "cuda"], default="cpu")
    add("--halflit", type=Path, help="the binary; by default the checkout is built")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a key for each of Halflit's runs")
    add("--cases", nargs="+", default=[], choices=[*bench_steps.CPU_CASES | bench_steps.GPU_CASES, "augment"])
    add("--modes", nargs="+", choices=bench_steps.MODES, default=bench_steps.MODES, help="of PyTorch's steps")
    add("--bf16", action="store_true", help="PyTorch in bf16, as it always is on a GPU")
    add("--sides", nargs="+", choices=SIDES, help="of the accuracy runs")
    add("--seeds", nargs="+", type=int, help="by default three on a CPU, and one on a GPU")
    add("--budgets", nargs="+", type=int, help="seconds, in place of each task's own")
    add("--labels-per-class", type=int, help="in place of each task's own")
    add("--tiny", action="store_true", help="checks that a software driver can finish")
    args = parser.parse_args()
    known = CPU_PARTS if args.device == "cpu" else GPU_PARTS
    args.parts = args.parts or known
    if unknown := set(args.parts) - set(known):
        parser.error(f"on {args.device} there is no part {unknown.pop()}")
    if set(args.parts) - {"checks", "steps", "methods", "commands"} and not (args.cifar or args.fashion):
        parser.error("these parts need --cifar or --fashion")
    if "pytorch" in args.parts and not args.cifar:
        parser.error("the part pytorch needs --cifar")
    return args


def tasks_of(args: argparse.Namespace) -> list[Task]:
    tasks = [
        Task("CIFAR-10", args.cifar, 25, [120, 600] if args.device == "cpu" else [60, 300]),
        Task("Fashion-MNIST", args.fashion, 10, [60, 300]),
    ]
    changes = {key: value for key in ["budgets", "labels_per_class"] if (value := getattr(args, key))}
    return [replace(task, **changes) for task in tasks if task.folder]


def run_part(part: str, halflit: Halflit, args: argparse.Namespace) -> None:
    on_gpu, tasks = args.device != "cpu", tasks_of(args)
    seeds = args.seeds or ([0] if on_gpu else [0, 1, 2])
    torch_flags = ["--device=cuda", "--bf16"] if on_gpu else ["--bf16"] * args.bf16
    match part:
        case "checks":
            check_gpu.checks(halflit, args.tiny)
        case "steps":
            bench_steps.steps(halflit, args.cases, args.modes, torch_flags)
        case "methods":
            bench_methods.methods(halflit)
        case "commands":
            bench_commands.table(halflit)
        case "start":
            bench_accuracy.first_step(halflit, tasks[0])
        case "ingredients":
            bench_accuracy.ingredients(halflit, tasks[0], seeds)
        case "accuracy":
            if on_gpu:
                # Times are for a warm cache of kernels.
                halflit.train(tasks[0].keys, "--steps", 1)
            bench_accuracy.accuracy(halflit, tasks, args.sides or (SIDES[:1] if on_gpu else SIDES), seeds, torch_flags)
        case "labels":
            counts = [
                replace(tasks[0], labels_per_class=count, budgets=tasks[0].budgets[:1]) for count in [4, 400, 5000]
            ]
            bench_accuracy.accuracy(halflit, counts[:2], ["halflit"], seeds, torch_flags)
            bench_accuracy.accuracy(halflit, counts[2:], ["labels-only"], seeds, torch_flags)
        case "pytorch":
            bench_accuracy.measure_tuned_pytorch(tasks[0], seeds)


def main() -> None:
    args = arguments()
    with tempfile.TemporaryDirectory() as scratch:
        keys = dict(assignment.split("=", 1) for assignment in args.set)
        halflit = Halflit(args.halflit or build("halflit"), args.device, Path(scratch), keys)
        for part in args.parts:
            run_part(part, halflit, args)


if __name__ == "__main__":
    main()
