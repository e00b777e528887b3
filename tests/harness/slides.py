"""Drawn slides of debris, written without any of Takt's code, and a model trained on them."""

import struct
from pathlib import Path

import numpy as np

from harness.commands import takt

# The half length and half width of a particle, as shares of the slide's width.
PARTICLES = {"normal": (0.012, 0.012), "cutting": (0.09, 0.006), "sliding": (0.07, 0.04)}


def write(file: Path, wear: str, seed: int, width: int = 448) -> Path:
    """A BMP file of 24 bits. `width` is a multiple of 4."""
    random = np.random.default_rng(seed)
    height = width * 3 // 4
    y, x = np.ogrid[:height, :width]
    light = np.full((height, width), 200.0)
    length, breadth = (share * width for share in PARTICLES[wear])
    for at_x, at_y, turn in random.uniform(0.1, 0.9, (12, 3)) * (width, height, 4):
        along = (x - at_x) * np.cos(turn) + (y - at_y) * np.sin(turn)
        across = (y - at_y) * np.cos(turn) - (x - at_x) * np.sin(turn)
        light[(along / length) ** 2 + (across / breadth) ** 2 < 1] = 60
    # Finer pixels are noisier, so that slides of any size look alike once they are reduced.
    noisy = light + random.normal(0, 3 * width / 448, light.shape)
    pixels = noisy.clip(0, 255).astype(np.uint8).repeat(3, axis=1).tobytes()
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(pixels), 54, 40, width, height, 1, 24)
    file.write_bytes(header + pixels)
    return file


def train(folder: Path, *options: object) -> Path:
    """Writes slides of each wear into `folder`, and gives the model."""
    labels = ["file,wear"]
    for seed, wear in enumerate(list(PARTICLES) * 9):
        labels.append(f"{write(folder / f'slide{seed}.bmp', wear, seed).name},{wear}")
    (folder / "slides.csv").write_text("\n".join(labels))
    takt(
        *["train", "debris", "--out", folder / "debris", "--labels", folder / "slides.csv"],
        *["--target", "wear", *options],
    )
    return folder / "debris"
