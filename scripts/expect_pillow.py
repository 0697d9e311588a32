"""Write tests/expected/pillow.safetensors: what Pillow makes of each augmentation."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from safetensors.numpy import save_file

OUT = Path(__file__).parent.parent / "tests/expected/pillow.safetensors"
LEVELS = 8


def pictures(rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        "noise": rng.integers(0, 256, (32, 32, 3)),
        "dull": rng.normal([90, 140, 30], [20, 5, 9], (19, 37, 3)).clip(0, 255),
        "grey": rng.normal(60, 70, (28, 28, 1)).clip(0, 255),
        "tiny": rng.integers(40, 200, (8, 5, 1)),
        "flat": np.full((6, 6, 3), 77),
    }


def results(image: Image.Image, rng: np.random.Generator) -> Iterator[tuple[str, list[float], Image.Image]]:
    def affine(*rows: float) -> Image.Image:
        return image.transform(image.size, Image.Transform.AFFINE, rows)

    width, height = image.size
    yield "Identity", [], image
    yield "AutoContrast", [], ImageOps.autocontrast(image)
    yield "Equalize", [], ImageOps.equalize(image)
    yield "Mirror", [], ImageOps.mirror(image)
    for index in range(LEVELS):
        factor, signed = round(rng.uniform(0.05, 1.4), 4), round(rng.uniform(-0.3, 0.3), 4)
        for name in ["Brightness", "Color", "Contrast", "Sharpness"]:
            yield name, [factor], getattr(ImageEnhance, name)(image).enhance(factor)
        yield "Posterize", [index + 1], ImageOps.posterize(image, index + 1)
        threshold = 256 * index // (LEVELS - 1)
        yield "Solarize", [threshold], ImageOps.solarize(image, threshold)
        yield "Rotate", [100 * signed], image.rotate(100 * signed)
        yield "ShearX", [signed], affine(1, signed, 0, 0, 1, 0)
        yield "ShearY", [signed], affine(1, 0, 0, signed, 1, 0)
        yield "TranslateX", [signed * width], affine(1, 0, signed * width, 0, 1, 0)
        yield "TranslateY", [signed * height], affine(1, 0, 0, 0, 1, signed * height)

        right, down = rng.integers(-4, 5, 2).tolist()
        pixels = np.asarray(image)
        padded = Image.fromarray(np.pad(pixels, [(4, 4), (4, 4), (0, 0)][: pixels.ndim], "reflect"))
        yield "Crop", [right, down], padded.crop((4 + right, 4 + down, 4 + right + width, 4 + down + height))

        left, top, side = rng.integers([-4, -4, 1], [width, height, 12]).tolist()
        cut = image.copy()
        ImageDraw.Draw(cut).rectangle((left, top, left + side - 1, top + side - 1), "#7f7f7f")
        yield "Cutout", [left, top, side], cut


def fnv1a(data: bytes) -> int:
    value = 0x811C9DC5
    for byte in data:
        value = (value ^ byte) * 0x01000193 % 2**32
    return value


def main() -> None:
    rng = np.random.default_rng(0)
    inputs = {name: pixels.astype(np.uint8) for name, pixels in pictures(rng).items()}
    cases = [
        [name, op, arguments, fnv1a(result.tobytes())]
        for name, pixels in inputs.items()
        for op, arguments, result in results(Image.fromarray(pixels.squeeze()), rng)
    ]
    save_file(inputs, OUT, {"cases": json.dumps(cases, separators=(",", ":"))})


if __name__ == "__main__":
    main()
