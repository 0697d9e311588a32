"""Time one step in PyTorch: the speed baseline.

A FixMatch step is a joint forward over B labeled, mu*B weak and mu*B strong images, the masked loss, backward,
Nesterov SGD and the EMA update. Inputs are ready on the device: loading and augmentation are left out, which
favours PyTorch.

    python scripts/torch_step.py --net wrn-28-2 --batch 16 --mode channels_last [--bf16] [--device cuda]
"""

import argparse
import copy
import json
import statistics
import time

import torch
import torch.nn.functional as F

import torch_nets

MODES = ["eager", "channels_last", "compile"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--net", default="wrn-28-2")
    parser.add_argument("--task", choices=["fixmatch", "mean-teacher", "predict"], default="fixmatch")
    parser.add_argument("--batch", type=int, default=16, help="labeled images per step")
    parser.add_argument("--mu", type=int, default=7)
    parser.add_argument("--side", type=int, default=32, help="of the images; for an MLP, the number of features")
    parser.add_argument("--mode", choices=MODES, default="channels_last")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=5)
    args = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    on_gpu, on_rows = args.device != "cpu", args.net.startswith("mlp")
    layout = torch.contiguous_format if args.mode == "eager" or on_rows else torch.channels_last
    net = torch_nets.build(args.net, features=args.side).to(args.device, memory_format=layout)
    teacher = copy.deepcopy(net).requires_grad_(False).train(args.task != "predict")
    weights, ema = list(net.parameters()), list(teacher.parameters())
    sgd = torch.optim.SGD(weights, 0.03, momentum=0.9, nesterov=True, weight_decay=5e-4, fused=True)
    sizes = [args.batch, args.mu * args.batch, args.mu * args.batch]
    shape = [args.side] if on_rows else [3, args.side, args.side]
    images = torch.randn(sum(sizes), *shape, device=args.device).contiguous(memory_format=layout)
    labels = torch.randint(10, (args.batch,), device=args.device)

    def logits(model: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            return model(images).float()

    def fixmatch(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        labeled, weak, strong = logits(net, images).split(sizes)
        confidence, guess = weak.detach().softmax(1).max(1)
        unlabeled = F.cross_entropy(strong, guess, reduction="none") * (confidence >= 0.95)
        return F.cross_entropy(labeled, labels) + unlabeled.mean()

    def mean_teacher(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        labeled, first, second = images.split(sizes)
        consistency = F.mse_loss(logits(net, second).softmax(1), logits(teacher, first).softmax(1))
        return F.cross_entropy(logits(net, labeled), labels) + 50 * consistency

    def predict(images: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        return logits(teacher, images).softmax(1)

    task = {"fixmatch": fixmatch, "mean-teacher": mean_teacher, "predict": predict}[args.task]
    if args.mode == "compile":
        task = torch.compile(task, mode="reduce-overhead" if on_gpu else None)

    def timed_steps(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            if args.task == "predict":
                with torch.no_grad():
                    task(images, labels)
                continue
            sgd.zero_grad()
            task(images, labels).backward()
            sgd.step()
            with torch.no_grad():
                torch._foreach_lerp_(ema, weights, 0.001)
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    group = 20 if on_gpu or on_rows else 1
    timed_steps(2 * group)
    seconds = statistics.median(timed_steps(group) for _ in range(args.steps))
    print(json.dumps(vars(args) | {"seconds_per_step": seconds, "rows_per_second": sum(sizes) / seconds}))


if __name__ == "__main__":
    main()
