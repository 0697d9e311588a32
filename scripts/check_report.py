"""Open reports in headless Chromium, wide and narrow, and check how they come out. It needs no network."""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from running import QUIET, Halflit, build, print_header, print_row, run

MARKUP = '<img src=x class=intruder><script>document.body.append(document.createElement("hr"))</script>'
# It runs in a copy without the page's own ban on scripts, so that one from the data would run too.
PROBE = """<script>addEventListener("load", () => document.title = "found:" + JSON.stringify({
  "pixels too wide": document.documentElement.scrollWidth - document.documentElement.clientWidth,
  "broken pictures": [...document.images].filter(image => !image.naturalWidth).length,
  "elements from the data": document.querySelectorAll(".intruder, hr").length,
  "empty charts": [...document.querySelectorAll("svg")].filter(svg => !svg.getBBox().width).length,
  "figures that are no number":
    document.querySelector("main").innerHTML.replace(/base64,[^"]*/g, "").split("NaN").length - 1,
  "missing titles": document.querySelector("h1") ? 0 : 1,
}))</script>"""


def make_pages(halflit: Halflit) -> dict[str, Path]:
    texts = halflit.scratch / "<b class=intruder>.tsv"
    labels, wants = [f"{row % 2}{MARKUP}" * (row < 24) for row in range(60)], ["a new card", "my refund"]
    rows = (f"{MARKUP}{row}\tI need {wants[row % 2]} {row} {MARKUP}\t{label}\n" for row, label in enumerate(labels))
    texts.write_text("id\ttext\tlabel\n" + "".join(rows))
    runs = {
        "moons": halflit.train({}, "--config", "label_spreading_moons"),
        "digits": halflit.train({}, "--config", "fixmatch_digits", "--steps", 600),
        "markup": halflit.train({}, texts, "--encoder", "none"),
    }
    both = halflit.scratch / "comparison.html"
    run(halflit.binary, "report", *(one.folder for one in runs.values()), "--out", both)
    return {name: one.folder / "report.html" for name, one in runs.items()} | {"comparison": both}


def browse(browser: str, page: Path, width: int, *flags: str) -> str:
    quiet = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [browser, "--headless", *quiet, *as_root, f"--user-data-dir={profile}", f"--window-size={width},4000"]
        return subprocess.run(
            [*command, *flags, page.as_uri()], capture_output=True, text=True, check=True, timeout=120
        ).stdout


def faults(browser: str, page: Path, width: int) -> dict[str, int]:
    probed = page.with_name("probed.html")
    probed.write_text(re.sub('<meta http-equiv="Content-Security-Policy"[^>]*>', "", page.read_text()) + PROBE)
    found = json.loads(browse(browser, probed, width, "--dump-dom").split("<title>found:")[1].split("</title>")[0])
    return {name: count for name, count in found.items() if count}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--halflit", type=Path, help="the binary; by default the checkout is built")
    parser.add_argument("--browser", default=shutil.which("chromium") or "google-chrome")
    parser.add_argument("--screenshots", type=Path, help="a folder to save them in")
    args = parser.parse_args()
    QUIET["HALFLIT_LOG"], failed = "error", False
    print_header("Page", "Width", "Faults")
    with tempfile.TemporaryDirectory() as scratch:
        for name, page in make_pages(Halflit(args.halflit or build("halflit"), "cpu", Path(scratch))).items():
            for width in [500, 1100]:
                print_row(name, width, (found := faults(args.browser, page, width)) or "none")
                failed |= bool(found)
                if args.screenshots:
                    browse(args.browser, page, width, f"--screenshot={args.screenshots / f'{name}-{width}.png'}")
    if failed:
        raise SystemExit("a report does not come out right")


if __name__ == "__main__":
    main()
