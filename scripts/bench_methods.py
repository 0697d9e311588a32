"""Each method's time for one image's pass, beside FixMatch's. `bench.py` runs this."""

from bench_steps import write_noise
from running import Halflit, print_header, print_row

BATCH, POOL, ROUNDS = 16, 64, 2
NETS = {"cnn-16": 40, "wrn-28-2": 5}
# Each method, with the views of the pool that go forward only. Such a pass counts as a third.
FORWARD_ONLY = {
    "fixmatch": 0,
    "pseudo-label": 0,
    "pi-model": 1,
    "mean-teacher": 1,
    "vat": 0,
    "mixmatch": 2,
    "remixmatch": 1,
    "uda": 0,
    "flexmatch": 0,
    "adamatch": 0,
    "freematch": 0,
    "softmatch": 0,
    "comatch": 0,
    "simmatch": 0,
    "simclr": 0,
}
# The median step is then SimCLR's pretraining, and SimMatch's has its bank.
OWN_KEYS: dict[str, dict[str, object]] = {"remixmatch": {"method.views": 2}, "simmatch": {"method.warmup": 0}}


def seconds_per_pass(halflit: Halflit, method: str, net: str) -> float:
    keys: dict[str, object] = {
        "data.source": write_noise(halflit.new_folder() / "data_batch_1.bin", 260),
        "model.name": net,
        "train.steps": NETS[net],
        "train.batch": BATCH,
        "train.unlabeled_ratio": POOL // BATCH,
        "optimizer.rate": 0.001,
        "verdict.enabled": "false",
    }
    recipe = f"{method.replace('-', '_')}_cifar_paper"
    summary = halflit.train(keys | OWN_KEYS.get(method, {}), "--config", recipe).summary
    return summary["seconds_per_step"] / (summary["rows_per_step"] - 2 / 3 * POOL * FORWARD_ONLY[method])


def methods(halflit: Halflit) -> None:
    """Takes the best of a few rounds over all methods, since a machine's speed drifts."""
    cases = [(method, net) for net in NETS for method in FORWARD_ONLY]
    rounds = [{case: seconds_per_pass(halflit, *case) for case in cases} for _ in range(ROUNDS)]
    best = {case: min(times[case] for times in rounds) for case in cases}
    print_header("Method", *(f"{net}: ms a pass (against FixMatch)" for net in NETS))
    for method in FORWARD_ONLY:
        print_row(
            method,
            *(f"{1e3 * best[method, net]:.3f} ({best[method, net] / best['fixmatch', net]:.2f})" for net in NETS),
        )
