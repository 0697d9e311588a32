"""Write tests/expected/torch.safetensors: three steps of each method, in float64 PyTorch.

To keep the file small, weights and inputs come from a formula that the Rust test repeats, and each large tensor is
stored as its root mean square and a few of its values.
"""

import copy
import itertools
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.numpy import save_file
from torch import Tensor, nn

import torch_nets
from torch_methods import CLASSES, Batch, Method, Unusable

OUT = Path(__file__).parent.parent / "tests/expected/torch.safetensors"
SIDE, SAMPLES = 8, 8
# Each step's progress, labeled items and pool items. One of those comes twice.
STEPS = [(0.2, [0, 1, 2], [0, 1, 2, 3]), (0.3, [3, 2, 1], [4, 0, 4, 1]), (0.7, [0, 3, 1], [2, 3, 4, 0])]
# An input to a ReLU that is closer to zero than this could fall on the other side in f32.
MARGIN = 2e-5

SHARED = {"model.norm_momentum": 0.1, "train.ema_decay": 0.9, "optimizer.rate": 0.03, "optimizer.name": "sgd"}
FIXMATCH = {"method.name": "fixmatch", "method.threshold": 0.6, "method.passes": "joint", "method.align": False}
FREEMATCH = {"method.name": "freematch", "method.fairness": 0.5, "method.decay": 0.3, "method.align": False}
LEAN = {"model.name": "cnn-16", "method.passes": "lean", "method.align": True, "method.decay": 0.3}
SMOOTH = {"method.smoothing": 0.2}
SMALL = {"model.name": "cnn-4"}
RUNNING = SMALL | {"method.decay": 0.3}
CONTRASTIVE = RUNNING | {"method.threshold": 0.5, "method.projection": 5}
COMATCH = CONTRASTIVE | {"method.name": "comatch", "method.queue": 2, "method.edge": 0.36}
SIMMATCH = CONTRASTIVE | {"method.name": "simmatch", "method.warmup": 0.25}
UDA = SMALL | {"method.name": "uda", "method.threshold": 0.6}
SIMCLR = {"method.pretrain": 0.25, "method.finetune": 0.2, "method.distil_rate": 0.5, "method.distil_temperature": 0.5}
CASES: dict[str, dict[str, Any]] = {
    "fixmatch": FIXMATCH | {"model.name": "wrn-10-2"},
    "mean-teacher": {"method.name": "mean-teacher", "model.name": "wrn-16-1"},
    "fixmatch-resnet9": FIXMATCH | {"model.name": "resnet9-4"},
    "fixmatch-lean": FIXMATCH | LEAN,
    "freematch": FREEMATCH | SMALL | {"method.passes": "joint"},
    "freematch-lean-muon": FREEMATCH | LEAN | SMOOTH | {"optimizer.name": "muon", "optimizer.muon_rate": 0.05},
    "pseudo-label": {"method.name": "pseudo-label", "method.threshold": 0.6, "model.name": "mlp-24"},
    "labels-only": SMOOTH | {"method.name": "labels-only", "model.name": "cnn-16"},
    "pi-model": SMALL | {"method.name": "pi-model"},
    "vat": SMALL | {"method.name": "vat", "method.radius": 0.3},
    "mixmatch": SMALL | {"method.name": "mixmatch", "method.ramp": 0.4, "optimizer.rate": 0.003},
    "remixmatch": RUNNING | {"method.name": "remixmatch", "method.views": 2, "method.ramp": 0.4},
    "uda": UDA,
    "uda-lean-log": UDA | {"method.passes": "lean", "method.annealing": "log", "model.name": "mlp-24"},
    "uda-linear": UDA | {"method.annealing": "linear", "model.name": "mlp-24"},
    "uda-exp": UDA | {"method.annealing": "exp", "model.name": "mlp-24"},
    "flexmatch": SMALL | {"method.name": "flexmatch", "method.threshold": 0.6},
    "adamatch": RUNNING | {"method.name": "adamatch"},
    "adamatch-lean": RUNNING | {"method.name": "adamatch", "method.passes": "lean"},
    "softmatch": RUNNING | {"method.name": "softmatch"},
    "comatch": COMATCH,
    "comatch-lean": COMATCH | {"method.passes": "lean", "method.queue": 1},
    "simmatch": SIMMATCH,
    "simmatch-lean": SIMMATCH | {"method.passes": "lean", "method.warmup": 0.0},
    "simclr": SMALL | SIMCLR | {"method.name": "simclr", "method.projection": 5},
}
# Of the pool, where a method does not take two.
VIEWS = {"remixmatch": 3, "comatch": 3}


class Values:
    """SplitMix64, as numbers from -0.5 to 0.5."""

    def __init__(self, seed: int) -> None:
        self.count = seed << 32

    def draw(self, *shape: int) -> Tensor:
        size = math.prod(shape)
        z = (np.arange(1, size + 1, dtype=np.uint64) + np.uint64(self.count)) * np.uint64(0x9E3779B97F4A7C15)
        self.count += size
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
            z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
        return torch.from_numpy((z >> np.uint64(40)) / 2**24 - 0.5).reshape(shape)

    def normal(self, count: int) -> Tensor:
        """This and the next two stand in for a method's random draws."""
        return self.draw(count)

    def beta(self, alpha: float, count: int) -> Tensor:
        return 0.5 + alpha * self.draw(count)

    def permutation(self, count: int) -> Tensor:
        return self.draw(count).argsort()

    def fill(self, net: nn.Module) -> None:
        for weight in map(as_ours, net.parameters()):
            spread = 2 if weight.ndim == 1 else 8 / math.sqrt(weight[..., 0].numel())
            weight.copy_(spread * self.draw(*weight.shape))

    def inputs(self, rows: int, flat: bool) -> Tensor:
        images = 4 * self.draw(rows, SIDE, SIDE, 3)
        return images.flatten(1) if flat else images.permute(0, 3, 1, 2)


def as_ours(weight: Tensor) -> Tensor:
    """A view in Halflit's layout, which has the outputs last."""
    return weight.detach().permute({1: [0], 2: [1, 0], 4: [2, 3, 1, 0]}[weight.ndim])


def digest(tensors: Iterable[Tensor]) -> np.ndarray:
    flats = [as_ours(tensor).flatten().numpy() for tensor in tensors]
    rows = [[np.sqrt(np.mean(flat**2)), *flat[np.arange(SAMPLES) * 7919 % len(flat)]] for flat in flats]
    return np.array(rows, np.float32).reshape(-1, 1 + SAMPLES)


def muon(weight: Tensor, velocity: Tensor, rate: float) -> None:
    velocity.mul_(0.9).add_(weight.grad)
    x = F.normalize((weight.grad + 0.9 * velocity).flatten(), dim=0).reshape(len(weight), -1)
    for _ in range(3):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    norm = weight.norm()
    weight -= rate * norm * x.reshape_as(weight) / x.norm()
    weight *= norm / weight.norm()


def check_margin(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
    if output.abs().min() < MARGIN:
        raise Unusable


def networks(keys: dict[str, Any]) -> nn.ModuleList:
    """The classifier, and the method's own head if it has one."""
    name, net = keys["method.name"], torch_nets.build(keys["model.name"], CLASSES, SIDE * SIDE * 3)
    width, parts = net[-1].in_features, [net]
    if name == "simclr":
        net.insert(len(net) - 1, nn.Sequential(nn.Linear(width, width), nn.ReLU()))
    if name == "remixmatch":
        parts.append(nn.Linear(width, 4))
    if projection := keys.get("method.projection"):
        parts.append(nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, projection)))
    return nn.ModuleList(parts).double()


def stage_at(keys: dict[str, Any], progress: float) -> tuple[int, float, float]:
    """The stage, the progress through it, and its share of the learning rate."""
    if keys["method.name"] != "simclr":
        return 0, progress, 1
    pretrain = keys["method.pretrain"]
    ends = [0, pretrain, pretrain + (1 - pretrain) * keys["method.finetune"], 1]
    stage = sum(progress >= end for end in ends[1:])
    through = (progress - ends[stage]) / (ends[stage + 1] - ends[stage])
    return stage, through, [1, 0.1, keys["method.distil_rate"]][stage]


def run(keys: dict[str, Any], seed: int) -> dict[str, np.ndarray]:
    values, student = Values(seed), networks(keys)
    teacher = copy.deepcopy(student)
    values.fill(student)
    values.fill(teacher)
    norms = [module for module in student.modules() if isinstance(module, nn.BatchNorm2d)]
    for module in student.modules():
        if isinstance(module, nn.BatchNorm2d | nn.Linear):
            module.register_forward_hook(check_margin)
    weights, average = list(student.parameters()), list(teacher.parameters())
    first = [weight.detach().clone() for weight in weights + average]

    velocities = {w: torch.zeros_like(w) for w in weights if w.ndim == 4 and keys["optimizer.name"] == "muon"}
    groups = [
        {"params": [w for w in weights if w.ndim > 1 and w not in velocities], "weight_decay": 5e-4},
        {"params": [w for w in weights if w.ndim == 1]},
    ]
    sgd = torch.optim.SGD(groups, momentum=0.9, nesterov=True)
    method, last_stage = Method(keys, student[0], teacher[0], student[1] if len(student) > 1 else None), 0
    found: dict[str, np.ndarray] = {}
    for step, (progress, labeled, pool) in enumerate(STEPS):
        stage, through, rate = stage_at(keys, progress)
        if stage != last_stage:
            last_stage, method.earlier = stage, copy.deepcopy(student[0])
            sgd.state.clear()
        x, x_strong, *views = (values.inputs(len(rows), flat=not norms) for rows in [labeled] * 2 + [pool] * 3)
        batch = Batch(x, x_strong, labeled, views[: VIEWS.get(keys["method.name"], 2)], pool)
        terms = method.terms(batch, values, stage, through)
        found |= {f"{step}.loss.{name}": np.array([term.item()], np.float32) for name, term in terms.items()}
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        torch.stack(list(terms.values())).sum().backward()
        found[f"{step}.gradients"] = digest(weight.grad for weight in weights)
        share = rate * math.cos(7 * math.pi * through / 16)
        for group in sgd.param_groups:
            group["lr"] = share * keys["optimizer.rate"]
        sgd.step()
        with torch.no_grad():
            for weight, velocity in velocities.items():
                muon(weight, velocity, share * keys["optimizer.muon_rate"])
            torch._foreach_lerp_(average, weights, 1 - keys["train.ema_decay"])
    return found | {
        "changes": digest(now - then for now, then in zip(weights + average, first, strict=True)),
        "statistics": digest(torch.cat([norm.running_mean, norm.running_var]) for norm in norms),
    }


def main() -> None:
    arrays: dict[str, np.ndarray] = {}
    cases = []
    for name, own_keys in CASES.items():
        keys = SHARED | own_keys
        for seed in itertools.count():
            try:
                arrays |= {f"{name}.{part}": array for part, array in run(keys, seed).items()}
            except Unusable:
                continue
            cases.append([name, seed, keys])
            print(name, "seed", seed, flush=True)
            break
    save_file(arrays, OUT, {"cases": json.dumps(cases)})


if __name__ == "__main__":
    main()
