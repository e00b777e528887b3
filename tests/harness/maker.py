"""A simulated cigarette maker that shares no code with Takt's own, and a model trained on it."""

import csv
import random
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from harness.commands import takt

PERIOD_S = 0.02
TARGET = 106.0
LIMITS = f"target = {TARGET}\nmin = 630.0\nmax = 740.0\nmax_step = 4.0\n"
COLUMNS = ("--target", "resistance", "--manipulated", "weight")
OPTIONS = ("--rate", 1 / PERIOD_S, *COLUMNS)


class Maker:
    """The weight acts after 5 periods through a lag, and the moisture after 9."""

    def __init__(self) -> None:
        self.weight = 683.0
        self.hidden = 0.0
        self.rows: list[dict[str, float]] = []
        self._random = random.Random(1)
        self._moisture = 0.0
        self._lagged = 0.0
        self._past = deque([(self.weight, 0.0)] * 10, maxlen=10)

    def step(self) -> dict[str, float]:
        noise = self._random.gauss
        self._moisture = 0.98 * self._moisture + noise(0, 0.04)
        self._past.appendleft((self.weight, self._moisture))
        self._lagged += 0.25 * (self._past[5][0] - 683 - self._lagged)
        resistance = TARGET + 0.15 * self._lagged - 4 * self._past[9][1] + self.hidden
        row = {
            "weight": self.weight,
            "moisture": 12.5 + self._moisture,
            "idle": noise(0, 1),
            "resistance": resistance + noise(0, 0.2),
        }
        self.rows.append(row)
        return row

    def is_on(self, target: float) -> bool:
        return abs(fmean(row["resistance"] for row in self.rows[-50:]) - target) < 0.2


def write(file: Path, rows: list[dict[str, float]]) -> Path:
    with file.open("w", newline="") as out:
        table = csv.DictWriter(out, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return file


def record_steps(folder: Path, periods: int = 2000) -> Path:
    history = Maker()
    for count in range(periods):
        history.weight = 683 + 8 * (-1) ** int((count / 9) ** 0.8)
        history.step()
    return write(folder / "history.csv", history.rows)


def train_on_steps(folder: Path, periods: int = 2000, options: Sequence[object] = OPTIONS) -> Path:
    takt("train", "control", "--out", folder / "model", *options, record_steps(folder, periods))
    return folder / "model"
