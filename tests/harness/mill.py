"""Simulated milling passes, written without any of Takt's code, and a model trained on them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.commands import takt

SIGNALS = ("vib_x", "vib_y", "vib_z", "power")
LIMIT_MM = 0.3


def cut(wear_mm: float, seed: int, rows: int) -> NDArray[np.float64]:
    """One column for each signal. The first third is in air."""
    row = np.arange(rows)
    force = (row > rows / 3) * (1 + 2 * wear_mm)
    teeth = [force * np.sin(0.15 * row + phase) for phase in (0, 1, 2)]
    clean = np.column_stack([*teeth, 0.4 + 1.6 * force])
    noise = np.random.default_rng(seed).normal(size=clean.shape)
    return np.round(clean + noise * (0.03 + 0.15 * force[:, None]), 3)


def write(file: Path, samples: NDArray[np.float64]) -> Path:
    np.savetxt(file, samples, fmt="%.3f", delimiter=",", header=",".join(SIGNALS), comments="")
    return file


def train(folder: Path, rate: int, rows: int, *options: object) -> Path:
    """Writes three tools' lives into `folder`, and gives the model."""
    labels = ["file,cutter,vb_mm"]
    for seed in range(15):
        wear_mm = 0.05 + 0.1 * (seed % 5)
        file = write(folder / f"pass{seed}.csv", cut(wear_mm, seed, rows))
        labels.append(f"{file.name},{seed // 5},{wear_mm}")
    (folder / "passes.csv").write_text("\n".join(labels))
    takt(
        *["train", "wear", "--out", folder / "wear", "--labels", folder / "passes.csv", *options],
        *["--target", "vb_mm", "--limit", LIMIT_MM, "--group", "cutter", "--rate", rate],
    )
    return folder / "wear"
