"""Simulated XRF spectra of stainless steel, as Amptek .mca files."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.commands import takt

CHANNELS = 2048
GAIN_KEV = 0.02
# K-alpha and K-beta in keV, and the share of the counts.
MATRIX = {
    "V": (4.950, 5.428, 0.001),
    "Cr": (5.412, 5.947, 0.24),
    "Mn": (5.896, 6.492, 0.015),
    "Fe": (6.400, 7.059, 0.66),
    "Ni": (7.474, 8.267, 0.07),
    "Cu": (8.041, 8.904, 0.002),
}


def steel(titanium_wt: float, seed: int, counts: float = 300_000) -> NDArray[np.int64]:
    """Gaussian lines with their escape peaks, on a smooth background, with counting noise."""
    random = np.random.default_rng(seed)
    kev = np.arange(CHANNELS) * GAIN_KEV * random.uniform(0.997, 1.003)
    density = 0.002 * np.exp(-(((kev - 14) / 12) ** 2))
    for alpha, beta, share in [*MATRIX.values(), (4.510, 4.933, 0.008 * titanium_wt)]:
        for centre, weight in [(alpha, 0.87), (beta, 0.13), (alpha - 1.74, 0.003)]:
            sigma = np.sqrt(0.0012 + 0.00042 * centre)
            bell = np.exp(-0.5 * ((kev - centre) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
            density += share * weight * bell
    return np.asarray(random.poisson(counts * GAIN_KEV * density))


def write_mca(path: Path, counts: NDArray[np.int64], tag: str = "live_data") -> Path:
    lines = [
        *["<<PMCA SPECTRUM>>", f"TAG - {tag}", "LIVE_TIME - 30"],
        *["<<CALIBRATION>>", "LABEL - keV", "0 0", f"1000 {1000 * GAIN_KEV}"],
        *["<<DATA>>", *map(str, counts), "<<END>>", ""],
    ]
    path.write_text("\r\n".join(lines), encoding="ascii")
    return path


def train_titanium_model(folder: Path) -> Path:
    """A model of the method `fit` with a limit of 0.1 wt%, from 20 standards."""
    rows = ["file,heat,Ti"]
    for heat in range(20):
        wt = heat * 0.03
        rows.append(f"{write_mca(folder / f'heat{heat}.mca', steel(wt, heat)).name},{heat},{wt}")
    labels, model = folder / "standards.csv", folder / "titanium"
    labels.write_text("\n".join(rows), encoding="ascii")
    takt(
        *["train", "element", "--out", model, "--labels", labels, "--method", "fit"],
        *["--target", "Ti", "--limit", 0.1, "--group", "heat", "--element", "Ti"],
    )
    return model
