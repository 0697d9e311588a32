"""The commands `halflit` and `train`."""

import signal
import sys

from . import _native


def _run(*words: str) -> int:
    # Python's handler would only be noticed once the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["halflit", *words, *sys.argv[1:]])


def halflit() -> int:
    return _run()


def train() -> int:
    return _run("train")


if __name__ == "__main__":
    sys.exit(halflit())
