"""`flags` are those of the `train` command. `held` is data in memory, by the key that it stands for."""

from os import PathLike
from pathlib import Path
from typing import Self, final

import numpy as np
from numpy.typing import NDArray

VERSION: str

# The class names, and each item's place among them or -1.
_Labels = tuple[list[str], NDArray[np.int64]] | None

@final
class Data:
    @staticmethod
    def table(names: list[str] | None, columns: list[NDArray[np.float64] | list[str]], labels: _Labels) -> Data: ...
    @staticmethod
    def pictures(pixels: NDArray[np.uint8], labels: _Labels) -> Data: ...

@final
class Model:
    def __new__(cls, bytes: bytes, device: str) -> Self: ...
    @staticmethod
    def load(path: str | PathLike[str], device: str) -> Model: ...
    def classes(self) -> list[str]: ...
    def predict(self, flags: list[str], held: dict[str, Data]) -> tuple[list[str], bytearray, bytearray]:
        """The ids, the places of the classes in int64, and the confidences in float64."""

    def probabilities(self, flags: list[str], held: dict[str, Data]) -> bytearray: ...
    def evaluate(self, flags: list[str], held: dict[str, Data]) -> str: ...
    def save(self, path: str | PathLike[str], as_onnx: bool) -> None: ...

def train(flags: list[str], held: dict[str, Data]) -> tuple[Path, str]: ...
def fit(flags: list[str], held: dict[str, Data]) -> tuple[Model, str, bytearray, bytearray]: ...
def main(words: list[str]) -> int: ...
