"""A simulated lathe that shares no code with Takt's own: 100 Hz, three tools, 3.3 s a part."""

import csv
import math
import random
import time
from pathlib import Path

from harness.commands import takt
from harness.mqtt import Client

RATE_HZ = 100
TAGS = ("spindle_load", "tool", "running")
# Each operation's tool, samples and cutting load.
OPERATIONS = ((2, 80, 35.0), (7, 140, 60.0), (4, 80, 25.0))
PAUSE = 15
BREAK_ROW = PAUSE + 80 + 60
COLUMNS = ("--signal", "spindle_load", "--tool-column", "tool", "--running", "running=1")
OPTIONS = ("--rate", RATE_HZ, *COLUMNS)

Row = tuple[float, int, int]


def cycle(seed: int, *, broken: bool = False, share: float = 0) -> list[Row]:
    """If `broken`, T7 has that `share` of its cutting load from `BREAK_ROW` on."""
    noise = random.Random(seed)
    stock = noise.gauss(1, 0.02)
    rows: list[Row] = [(0.0, OPERATIONS[0][0], 0)] * PAUSE
    for tool, samples, load in OPERATIONS:
        for step in range(samples):
            depth = min(1.0, 4 * math.sin(math.pi * step / samples))
            cutting = share if broken and tool == 7 and len(rows) >= BREAK_ROW else 1
            rows.append((5 + cutting * depth * load * stock + noise.gauss(0, 0.7), tool, 1))
    return rows + [(0.0, OPERATIONS[-1][0], 0)] * PAUSE


def write(file: Path, rows: list[Row]) -> Path:
    with file.open("w", newline="") as out:
        csv.writer(out).writerows([TAGS, *rows])
    return file


def train(folder: Path) -> Path:
    files = [write(folder / f"good{seed}.csv", cycle(seed)) for seed in range(20)]
    takt("train", "breakage", "--out", folder / "model", *OPTIONS, *files)
    return folder / "model"


def asset(model: Path | str, mode: str = "auto", name: str = "lathe1") -> str:
    """Its table in plant.toml."""
    return f'[assets.{name}.breakage]\nmodel = "{model}"\nmode = "{mode}"\n'


def player(files: list[Path], speed: float = 1, name: str = "lathe1", rate: int = RATE_HZ) -> str:
    """Its source in edge.toml."""
    return (
        f'[sources.{name}]\nasset = "{name}"\n[sources.{name}.files]\n'
        f"paths = {[str(file) for file in files]}\nrate = {rate}\nspeed = {speed}\n"
    )


def message(row: Row, time_s: float | None) -> dict[str, object]:
    stamp = {} if time_s is None else {"time": round(time_s * 1000, 3)}
    return {**stamp, "values": dict(zip(TAGS, row, strict=True))}


def publish(client: Client, topic: str, rows: list[Row], age_s: float | None = 0) -> None:
    """Sends JSON tags: with an age of 0 in real time, else at once, that old or with no time."""
    start = time.time()
    for index, row in enumerate(rows):
        due = start + index / RATE_HZ
        if age_s == 0:
            time.sleep(max(0, due - time.time()))
        client.publish(topic, message(row, None if age_s is None else due - age_s), wait=False)
