"""Train FixMatch in PyTorch for a fixed time: the accuracy baseline.

It follows the paper (Pillow RandAugment, joint batch norm, Nesterov SGD, cosine schedule, EMA) with the
schedule and the averages shortened to fit the budget. Reading the data and the final test are not timed.

    python scripts/torch_fixmatch.py CIFAR_FOLDER --labels-per-class 25 --seconds 600 [--labels-only] [--bf16]
    python scripts/torch_fixmatch.py FASHION_MNIST_FOLDER --labels-per-class 10 --seconds 300
"""

import argparse
import copy
import gzip
import json
import math
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageEnhance, ImageOps

import torch_nets

Op = Callable[[Image.Image], Image.Image]


def read_split(root: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    if (root / split).is_dir():
        files = [(f, c) for c, d in enumerate(sorted((root / split).iterdir())) for f in sorted(d.iterdir())]
        return np.stack([np.asarray(Image.open(f).convert("RGB")) for f, _ in files]), np.array([c for _, c in files])
    stem = {"train": "train", "test": "t10k"}[split]

    def idx(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((root / f"{stem}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    return idx("images-idx3", 16).reshape(-1, 28, 28, 1).repeat(3, 3), idx("labels-idx1", 8).astype(np.int64)


def affine(*rows: float) -> Op:
    return lambda im: im.transform(im.size, Image.Transform.AFFINE, rows)


def enhance(enhancer: type, factor: float, image: Image.Image) -> Image.Image:
    return enhancer(image).enhance(factor)


def random_op(side: int) -> Op:
    u = random.random()
    factor, shift = 0.05 + 0.9 * u, 0.6 * u - 0.3
    enhancers = [ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness]
    ops: list[Op] = [partial(enhance, enhancer, factor) for enhancer in enhancers]
    ops += [lambda im: im, ImageOps.autocontrast, ImageOps.equalize, lambda im: im.rotate(100 * shift)]
    ops += [lambda im: ImageOps.posterize(im, 4 + int(4 * u)), lambda im: ImageOps.solarize(im, math.ceil(256 * u))]
    ops += [affine(1, shift, 0, 0, 1, 0), affine(1, 0, 0, shift, 1, 0)]
    ops += [affine(1, 0, shift * side, 0, 1, 0), affine(1, 0, 0, 0, 1, shift * side)]
    return random.choice(ops)


def weak(image: np.ndarray) -> np.ndarray:
    side, pad = len(image), len(image) // 8
    y, x = random.randint(0, 2 * pad), random.randint(0, 2 * pad)
    image = np.pad(image, ((pad, pad), (pad, pad), (0, 0)), "reflect")[y : y + side, x : x + side]
    return image[:, ::-1] if random.random() < 0.5 else image


def strong(image: np.ndarray) -> np.ndarray:
    side, picture = len(image), Image.fromarray(weak(image))
    for _ in range(2):
        picture = random_op(side)(picture)
    image, half = np.array(picture), random.randint(0, side // 4)
    y, x = random.randrange(side), random.randrange(side)
    image[max(0, y - half) : y + half, max(0, x - half) : x + half] = 127
    return image


class Batches(torch.utils.data.Dataset):
    """Batch `step`: the labeled images' weak views, then the pool's weak and strong views; and the labels."""

    def __init__(self, pool: np.ndarray, truth: np.ndarray, known: np.ndarray, args: argparse.Namespace) -> None:
        self.pool, self.truth, self.known, self.args = pool, truth, known, args

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.args.seed, step])
        rows = rng.choice(self.known, self.args.batch)
        extra = self.pool[rng.integers(len(self.pool), size=0 if self.args.labels_only else self.args.mu * len(rows))]
        return np.stack([*map(weak, self.pool[rows]), *map(weak, extra), *map(strong, extra)]), self.truth[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--labels-per-class", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--net", default="cnn")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--mu", type=int, default=3)
    parser.add_argument("--labels-only", action="store_true")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=0, help="augmenting processes; use 14 beside a GPU")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    random.seed(args.seed)
    torch.manual_seed(args.seed)
    rng = np.random.default_rng(args.seed)
    (pool, truth), (test, test_truth) = read_split(args.data, "train"), read_split(args.data, "test")
    known = np.concatenate(
        [rng.choice(np.flatnonzero(truth == c), args.labels_per_class, False) for c in np.unique(truth)]
    )
    net = torch_nets.build(args.net, truth.max() + 1).to(args.device, memory_format=torch.channels_last)
    ema = copy.deepcopy(net).eval()
    groups = [
        {"params": [p for p in net.parameters() if p.ndim > 1], "weight_decay": 5e-4},
        {"params": [p for p in net.parameters() if p.ndim == 1]},
    ]
    sgd = torch.optim.SGD(groups, 0.03, momentum=0.9, nesterov=True, fused=True)

    def logits(model: torch.nn.Module, images: np.ndarray) -> torch.Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            return model(torch.as_tensor(images).to(args.device).permute(0, 3, 1, 2) / 127.5 - 1).float()

    torch.backends.cudnn.benchmark = True
    source = Batches(pool, truth, known, args)
    batches = iter(torch.utils.data.DataLoader(source, None, sampler=range(10**9), num_workers=args.workers))
    start, step = time.perf_counter(), 0
    while (progress := (time.perf_counter() - start) / args.seconds) < 1:
        views, labels = next(batches)
        extra = (len(views) - args.batch) // 2
        labeled, weak_view, strong_view = logits(net, views).split([args.batch, extra, extra])
        loss = F.cross_entropy(labeled, labels.to(args.device))
        if extra:
            confidence, guess = weak_view.detach().softmax(1).max(1)
            loss = loss + (F.cross_entropy(strong_view, guess, reduction="none") * (confidence >= 0.95)).mean()
        for group in sgd.param_groups:
            group["lr"] = 0.03 * math.cos(7 * math.pi * progress / 16)
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        step += 1
        with torch.no_grad():
            torch._foreach_lerp_(list(ema.parameters()), list(net.parameters()), max(0.001, 9 / (step + 9)))

    with torch.no_grad():
        for averaged, live in zip(ema.buffers(), net.buffers(), strict=True):
            averaged.copy_(live)
        guesses = torch.cat([logits(ema, part).argmax(1) for part in np.array_split(test, 50)]).cpu().numpy()
    print(json.dumps(vars(args) | {"steps": step, "test_accuracy": (guesses == test_truth).mean()}, default=str))


if __name__ == "__main__":
    main()
