"""Each deep method's loss in PyTorch, written from its paper's maths. `expect_torch.py` runs these."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CLASSES = 3
# The class of each labeled item, and the items in the pool.
LABELS, POOL_SIZE = torch.tensor([0, 1, 2, 0]), 5
LABEL_SHARES = LABELS.bincount().double() / len(LABELS)
EVEN = torch.full_like(LABEL_SHARES, 1 / CLASSES)

Terms = dict[str, Tensor]


class Unusable(Exception):
    """This seed gives a case that rounding could flip, or that tests too little."""


class Draws(Protocol):
    def normal(self, count: int) -> Tensor: ...
    def beta(self, alpha: float, count: int) -> Tensor: ...
    def permutation(self, count: int) -> Tensor: ...


@dataclass
class Batch:
    x: Tensor
    x_strong: Tensor
    labeled_places: list[int]
    views: list[Tensor]
    pool_places: list[int]

    @property
    def y(self) -> Tensor:
        return LABELS[self.labeled_places]


def quietly(net: nn.Module, inputs: Tensor) -> Tensor:
    """A pass on batch statistics that leaves the running ones alone."""
    return torch.func.functional_call(net, {name: value.clone() for name, value in net.named_buffers()}, inputs)


def normalised(values: Tensor) -> Tensor:
    return values / values.sum(-1, keepdim=True)


def sharpened(q: Tensor, temperature: float) -> Tensor:
    return normalised(q ** (1 / temperature))


def guess(logits: Tensor) -> Tensor:
    return logits.detach().softmax(1)


def reaches(values: Tensor, threshold: Tensor | float) -> Tensor:
    if (values - threshold).abs().min() < 1e-4:
        raise Unusable
    return values >= threshold


def some_but_not_all(mask: Tensor) -> Tensor:
    if mask.all() or not mask.any():
        raise Unusable
    return mask


class Method:
    """Each method is the function of its name, which returns its terms."""

    def __init__(self, keys: dict[str, Any], net: nn.Sequential, teacher: nn.Module, head: nn.Module | None) -> None:
        self.keys, self.net, self.teacher, self.head = keys, net, teacher, head
        self.body, self.classifier = net[:-1], net[-1]
        self.earlier: nn.Module = net
        self.running: dict[str, Any] = {}

    def terms(self, batch: Batch, draws: Draws, stage: int, progress: float) -> Terms:
        self.draws, self.stage, self.progress = draws, stage, progress
        return getattr(self, self.key("name").replace("-", "_"))(batch)

    def key(self, name: str, paper: Any = None) -> Any:
        return self.keys.get(f"method.{name}", paper)

    def ramp(self, share: float) -> float:
        return min(1, self.progress / self.key("ramp", share))

    def track(self, name: str, first: Tensor, value: Tensor) -> Tensor:
        self.running[name] = self.running.get(name, first).lerp(value, 1 - self.key("decay"))
        return self.running[name]

    def aligned(self, q: Tensor, target: Tensor, first: Tensor) -> Tensor:
        return normalised(q * (target + 1e-6) / (self.track("mean", first, q.mean(0)) + 1e-6))

    def smoothed(self, logits: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        return F.cross_entropy(logits, target, label_smoothing=self.key("smoothing", 0), reduction=reduction)

    def project(self, features: Tensor) -> Tensor:
        assert self.head
        return F.normalize(self.head(features))

    def labels_only(self, batch: Batch) -> Terms:
        return {"labeled": self.smoothed(self.net(batch.x), batch.y)}

    def pseudo_label(self, batch: Batch) -> Terms:
        logits = quietly(self.net, batch.views[0])
        confidence, guessed = guess(logits).max(1)
        mask = some_but_not_all(reaches(confidence, self.key("threshold")))
        pseudo = (F.cross_entropy(logits, guessed, reduction="none") * mask).mean()
        return self.labels_only(batch) | {"pseudo_label": self.ramp(0.4) * pseudo}

    def agreement(self, batch: Batch, teacher: nn.Module, weight: float) -> Terms:
        error = F.mse_loss(quietly(self.net, batch.views[1]).softmax(1), guess(quietly(teacher, batch.views[0])))
        return self.labels_only(batch) | {"consistency": weight * self.ramp(0.4) * error}

    def pi_model(self, batch: Batch) -> Terms:
        return self.agreement(batch, self.net, 10)

    def mean_teacher(self, batch: Batch) -> Terms:
        return self.agreement(batch, self.teacher, 50)

    def vat(self, batch: Batch) -> Terms:
        v = batch.views[0]
        clean = quietly(self.net, v)

        def divergence(r: Tensor) -> Tensor:
            return F.kl_div(quietly(self.net, v + r).log_softmax(1), guess(clean), reduction="batchmean")

        def unit(r: Tensor) -> Tensor:
            return r / r.flatten(1).norm(dim=1).view(-1, 1, 1, 1)

        epsilon = self.key("radius") * math.sqrt(v[0].numel())
        noise = self.draws.normal(v.numel()).view(v.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        probe = (0.1 * epsilon * unit(noise)).requires_grad_()
        r = epsilon * unit(torch.autograd.grad(divergence(probe), probe)[0])
        entropy = torch.distributions.Categorical(logits=clean).entropy().mean()
        consistency = 0.3 * self.ramp(0.4) * divergence(r)
        return self.labels_only(batch) | {"consistency": consistency, "entropy": 0.06 * entropy}

    def mix_up(self, batch: Batch, q: Tensor, alpha: float) -> tuple[Tensor, Tensor, Tensor]:
        """The loss on the labeled rows, and the logits and targets of the others."""
        inputs = torch.cat([batch.x, *batch.views])
        targets = torch.cat([F.one_hot(batch.y, CLASSES), *[q] * len(batch.views)])
        partners, b = self.draws.permutation(len(inputs)), self.draws.beta(alpha, len(inputs))
        own = torch.maximum(b, 1 - b)
        logits = self.net(inputs[partners].lerp(inputs, own.view(-1, 1, 1, 1)))
        targets, count = targets[partners].lerp(targets, own.view(-1, 1)), len(batch.x)
        return F.cross_entropy(logits[:count], targets[:count]), logits[count:], targets[count:]

    def mixmatch(self, batch: Batch) -> Terms:
        q = sharpened(torch.stack([guess(quietly(self.net, view)) for view in batch.views]).mean(0), 0.5)
        labeled, logits, targets = self.mix_up(batch, q, 0.5)
        return {"labeled": labeled, "mixed": 100 * self.ramp(1 / 64) * F.mse_loss(logits.softmax(1), targets)}

    def remixmatch(self, batch: Batch) -> Terms:
        assert self.head
        weak, strong, *_ = batch.views
        q = sharpened(self.aligned(guess(quietly(self.net, weak)), LABEL_SHARES, LABEL_SHARES), 0.5)
        labeled, logits, targets = self.mix_up(batch, q, 0.75)
        turns = torch.arange(len(strong)) % 4
        turned = torch.stack([image.rot90(int(k), (1, 2)) for image, k in zip(strong, turns, strict=True)])
        return {
            "labeled": labeled,
            "mixed": 1.5 * self.ramp(1 / 64) * F.cross_entropy(logits, targets),
            "unmixed": 0.5 * self.ramp(1 / 64) * F.cross_entropy(quietly(self.net, strong), q),
            "rotation": 0.5 * F.cross_entropy(self.head(quietly(self.body, turned)), turns),
        }

    def passes(self, x: Tensor, views: list[Tensor]) -> tuple[Tensor, Tensor, Callable[[int, Any], Tensor]]:
        """The features of the labeled and the weak rows, and a function for those of some rows of a strong view."""
        if self.key("passes") == "lean":
            return quietly(self.body, x), self.body(views[0]), lambda nth, rows: quietly(self.body, views[nth][rows])
        labeled, *parts = self.body(torch.cat([x, *views])).split([len(x), *map(len, views)])
        return labeled, parts[0], lambda nth, rows: parts[nth][rows]

    def weak_to_strong(self, batch: Batch, label: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Terms:
        """`label` takes q to targets and weights."""
        labeled, weak, strong = self.passes(batch.x, batch.views)
        target, weights = label(guess(self.classifier(weak)))
        self.labeled, self.kept = self.classifier(labeled), self.classifier(strong(1, weights > 0))
        pseudo = (self.smoothed(self.kept, target[weights > 0], "none") * weights[weights > 0]).sum() / len(weak)
        return {"labeled": self.smoothed(self.labeled, batch.y), "pseudo_label": pseudo}

    def fixmatch(self, batch: Batch) -> Terms:
        def label(q: Tensor) -> tuple[Tensor, Tensor]:
            confidence, guessed = (self.aligned(q, LABEL_SHARES, LABEL_SHARES) if self.key("align") else q).max(1)
            return guessed, some_but_not_all(reaches(confidence, self.key("threshold")))

        return self.weak_to_strong(batch, label)

    def uda(self, batch: Batch) -> Terms:
        def label(q: Tensor) -> tuple[Tensor, Tensor]:
            return sharpened(q, 0.4), some_but_not_all(reaches(q.amax(1), self.key("threshold")))

        terms = self.weak_to_strong(batch, label)
        if schedule := self.key("annealing"):
            f = self.progress
            risen = {"linear": f, "exp": math.exp(5 * (f - 1)), "log": 1 - math.exp(-5 * f)}[schedule]
            right = guess(self.labeled).gather(1, batch.y[:, None])[:, 0]
            kept = some_but_not_all(~reaches(right, 1 / CLASSES + (1 - 1 / CLASSES) * risen))
            terms["labeled"] = F.cross_entropy(self.labeled[kept], batch.y[kept])
        return terms

    def flexmatch(self, batch: Batch) -> Terms:
        memory = self.running.setdefault("memory", [None] * POOL_SIZE)

        def label(q: Tensor) -> tuple[Tensor, Tensor]:
            (confidence, guessed), tau = q.max(1), self.key("threshold")
            counts = torch.tensor([memory.count(c) for c in range(CLASSES)], dtype=q.dtype)
            beta = counts / max(memory.count(None), *counts)
            mask, sure = reaches(confidence, (tau * beta / (2 - beta))[guessed]), reaches(confidence, tau)
            for slot, item in enumerate(batch.pool_places):
                if sure[slot] and batch.pool_places.index(item) == slot:
                    memory[item] = int(guessed[slot])
            # All thresholds start at 0, so only later steps can reject a row.
            return guessed, some_but_not_all(mask) if self.progress > 0.6 else mask

        return self.weak_to_strong(batch, label)

    def freematch(self, batch: Batch) -> Terms:
        def label(q: Tensor) -> tuple[Tensor, Tensor]:
            q = self.aligned(q, LABEL_SHARES, LABEL_SHARES) if self.key("align") else q
            confidence, guessed = q.max(1)
            tau, p = self.track("tau", EVEN[0], confidence.mean()), self.track("p", EVEN, q.mean(0))
            self.track("h", EVEN, guessed.bincount(minlength=CLASSES).double() / len(q))
            return guessed, some_but_not_all(reaches(confidence, (tau * p / p.max())[guessed]))

        terms = self.weak_to_strong(batch, label)
        counts = self.kept.argmax(1).bincount(minlength=CLASSES).double()
        # The term is constant unless two classes are guessed.
        if self.progress > 0.6 and counts.count_nonzero() < 2:
            raise Unusable
        b = normalised(self.kept.softmax(1).mean(0) * (1 / counts).nan_to_num(posinf=0))
        a = normalised(self.running["p"] / self.running["h"])
        return terms | {"fairness": self.key("fairness") * (a * (b + 1e-12).log()).sum()}

    def softmatch(self, batch: Batch) -> Terms:
        def label(q: Tensor) -> tuple[Tensor, Tensor]:
            c = self.aligned(q, EVEN, EVEN).amax(1)
            mean, variance = self.track("m", EVEN[0], c.mean()), self.track("v", EVEN.sum(), c.var())
            some_but_not_all(c < mean)
            return q.argmax(1), torch.exp(-((c - mean).clamp(max=0) ** 2) / (2 * variance / 2**2))

        return self.weak_to_strong(batch, label)

    def adamatch(self, batch: Batch) -> Terms:
        both = torch.cat([batch.x, batch.x_strong])
        labeled, weak, strong = self.passes(both, batch.views)
        z = self.classifier(labeled)
        if self.key("passes") != "lean":
            z = quietly(self.net, both).lerp(z, self.draws.beta(1, z.numel()).view_as(z))
        z_weak, z_strong = z.chunk(2)
        q = self.aligned(guess(self.classifier(weak)), self.track("g", EVEN, guess(z_weak).mean(0)), EVEN)
        mask = some_but_not_all(reaches(q.amax(1), 0.9 * guess(z_weak).amax(1).mean()))
        pseudo = F.cross_entropy(self.classifier(strong(1, mask)), q.argmax(1)[mask], reduction="sum") / len(q)
        return {
            "labeled": (F.cross_entropy(z_weak, batch.y) + F.cross_entropy(z_strong, batch.y)) / 2,
            "pseudo_label": (0.5 - math.cos(min(math.pi, 2 * math.pi * self.progress)) / 2) * pseudo,
        }

    def soft_labels(self, labeled: Tensor, y: Tensor, strong: Tensor, q: Tensor) -> Terms:
        mask = some_but_not_all(reaches(q.amax(1), self.key("threshold")))
        pseudo = (F.cross_entropy(self.classifier(strong), q, reduction="none") * mask).mean()
        return {"labeled": F.cross_entropy(self.classifier(labeled), y), "pseudo_label": pseudo}

    def comatch(self, batch: Batch) -> Terms:
        labeled, weak, strong = self.passes(batch.x, batch.views)
        first, second = strong(1, slice(None)), strong(2, slice(None))
        e, aligned = self.project(weak).detach(), self.aligned(guess(self.classifier(weak)), EVEN, EVEN)
        queue, q = self.running.setdefault("queue", []), aligned
        if len(queue) >= self.key("queue"):
            keys, values = (torch.cat(parts) for parts in zip(*queue[-self.key("queue") :], strict=True))
            q = 0.9 * aligned + 0.1 * (e @ keys.T / 0.2).softmax(1) @ values
        queue.append(
            (torch.cat([e, self.project(labeled).detach()]), torch.cat([aligned, F.one_hot(batch.y, CLASSES)]))
        )
        graph = (q @ q.T).fill_diagonal_(1)
        edges = reaches(graph, self.key("edge"))
        some_but_not_all(edges[~torch.eye(len(q), dtype=torch.bool)])
        contrast = F.cross_entropy(self.project(first) @ self.project(second).T / 0.2, normalised(graph * edges))
        return self.soft_labels(labeled, batch.y, first, q) | {"graph": contrast}

    def simmatch(self, batch: Batch) -> Terms:
        labeled, weak, strong = self.passes(batch.x, batch.views)
        bank = self.running.get("bank", torch.zeros(len(LABELS), self.key("projection"), dtype=weak.dtype))
        q, features = self.aligned(guess(self.classifier(weak)), EVEN, EVEN), strong(1, slice(None))
        instance: Terms = {}
        if self.progress >= self.key("warmup"):
            a = guess(self.project(weak) @ bank.T / 0.1)
            instance["instance"] = F.cross_entropy(self.project(features) @ bank.T / 0.1, normalised(a * q[:, LABELS]))
            q = 0.9 * q + 0.1 * torch.zeros_like(q).index_add(1, LABELS, a)
        self.running["bank"], places = bank.clone(), batch.labeled_places
        self.running["bank"][places] = F.normalize(0.7 * bank[places] + 0.3 * self.project(labeled).detach())
        return self.soft_labels(labeled, batch.y, features, q) | instance

    def simclr(self, batch: Batch) -> Terms:
        if self.stage == 0:
            z, count = self.project(self.body(torch.cat(batch.views))), len(batch.views[0])
            similarity = (z @ z.T / 0.2).exp()
            own = torch.cat([similarity.diagonal(count), similarity.diagonal(-count)])
            return {"contrast": -(own / (similarity.sum(1) - similarity.diagonal())).log().mean()}
        if self.stage == 1:
            return self.labels_only(batch)
        q = guess(quietly(self.earlier, batch.views[0]) / self.key("distil_temperature"))
        return self.labels_only(batch) | {"distillation": F.cross_entropy(quietly(self.net, batch.views[1]), q)}
