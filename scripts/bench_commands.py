"""Time each command on an input and on one ten times as large. `bench.py` runs this."""

import time
from pathlib import Path

import numpy as np

from bench_steps import write_noise
from running import Halflit, print_header, print_row, run

SIZES = [10_000, 100_000]
WORDS = np.array(["card", "lost", "refund", "late", "login", "code", "fee", "wrong", "my", "the", "is", "please"])


def write_table(path: Path, rows: int, has_text: bool) -> Path:
    """Four classes. One row in a hundred has its label."""
    rng, classes = np.random.default_rng(0), np.arange(rows) // 100 % 4
    numbers = np.char.mod("%.4f", rng.normal(size=(rows, 32)) + 2 * np.eye(4, 32)[classes])
    words = WORDS[(rng.integers(0, 7, (rows, 12)) + classes[:, None]) % len(WORDS)]
    header = "text" if has_text else ",".join(f"x{column}" for column in range(32))
    cells = map(" ".join, words) if has_text else map(",".join, numbers)
    lines = (f"{item},{'' if row % 100 else classes[row]}\n" for row, item in enumerate(cells))
    path.write_text(f"{header},label\n{''.join(lines)}")
    return path


def commands(halflit: Halflit, rows: int) -> dict[str, float]:
    folder, times = halflit.new_folder(), {}
    table, texts = write_table(folder / "table.csv", rows, False), write_table(folder / "texts.csv", rows, True)
    pictures = write_noise(halflit.new_folder() / "data_batch_1.bin", rows // 2)
    write_noise(pictures / "test_batch.bin", rows // 10)
    out, few = folder / "run", ["--labels-per-class=10", "--steps=100", "--set=verdict.enabled=false"]
    lines: dict[str, list[object]] = {
        "`train`, a table": ["train", table, "--out", out],
        "`predict`": ["predict", out, table],
        "`eval`": ["eval", out, table],
        "`suggest`": ["suggest", out],
        "`audit`": ["audit", table],
        "`export`": ["export", out, "--onnx", folder / "model.onnx"],
        "`report`": ["report", out, "--out", folder / "page.html"],
        "`sweep`, two runs": ["sweep", table, "--seeds=2", "--out", folder / "study"],
        "`train`, texts without an encoder": ["train", texts, "--encoder=none", "--out", folder / "texts"],
        "`embed`, the same": ["embed", texts, "--encoder=none", "--out", folder / "texts.npy"],
        "`train`, half as many pictures, 100 steps": ["train", pictures, *few, "--out", folder / "pictures"],
    }
    for name, words in lines.items():
        start = time.perf_counter()
        run(halflit.binary, *words, *([] if words[0] in ["export", "report"] else ["--device", halflit.device]))
        times[name] = time.perf_counter() - start
    return times


def table(halflit: Halflit) -> None:
    small, large = (commands(halflit, rows) for rows in SIZES)
    print_header("Command", *(f"{rows:,} items" for rows in SIZES))
    for name in small:
        print_row(name, f"{small[name]:.2f} s", f"{large[name]:.2f} s")
