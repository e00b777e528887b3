"""One real 1 kHz lathe cycle, repeated with warping and noise, with simulated breaks put in."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eval._breakage import Verdict, alarms, play, write
from harness.rows import Figure

Floats = NDArray[np.float64]

RATE_HZ = 1000
POWERS = ["Power_MainSpindle", "Power_SubSpindle"]
SPEEDS = ["Speed_MainSpindle", "Speed_SubSpindle"]
SETTINGS = {"signals": POWERS, "tool": "TOOL_Number", "running": "running=1"}
GOOD_CYCLES, CYCLES = 10, 28
# After the good cycles, each operation breaks in one cycle of so many.
TURN = 3
PAUSE_ROWS = 2000
# The most by which pace and stock vary, and the share of the cut that a stump still takes.
WARP, STOCK, STUMP = 0.03, 0.05, 0.15


@dataclass
class Operation:
    tool: int
    rows: slice
    spindle: int
    cut: Floats
    """The power above that of the spindle in air, while the tool feeds."""
    runs: list[tuple[float, float, float | None]] = field(default_factory=list)
    """The start, the end and the break of each repeat, in seconds."""

    def heavy_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.cut >= self.cut.max() / 2)


def operations(cycle: pd.DataFrame) -> Iterator[Operation]:
    powers = cycle[POWERS].rolling(101, center=True, min_periods=1).median().to_numpy()
    speeds = cycle[SPEEDS].abs()
    # A change of speed shows in the power up to a second before it does in the speed.
    ahead = (speeds.shift(-1000) - speeds.shift(200)).abs().fillna(np.inf).max(axis=1)
    steady = (ahead < 600).to_numpy() & (speeds.max(axis=1) > 100).to_numpy()
    tools = cycle["TOOL_Number"]
    for _, own in cycle.groupby((tools != tools.shift()).cumsum()):
        rows = slice(own.index[0], own.index[-1] + 1)
        feeds = steady[rows] & (own["CUT_Signal"] == 1).to_numpy()
        if not feeds.any():
            continue
        spindle = int(powers[rows][feeds].mean(axis=0).argmax())
        power, speed = powers[rows, spindle], speeds.to_numpy()[rows, spindle]
        # In air, the power depends on the speed.
        at_speed = pd.Series(np.where(steady[rows], power, np.nan)).groupby(np.round(speed / 1000))
        air = at_speed.transform("quantile", 0.05).clip(lower=0).to_numpy()
        cut = np.where(feeds, np.maximum(power - air, 0), 0)
        yield Operation(int(tools[rows.start]), rows, spindle, cut)


def repeat(cycle: pd.DataFrame, cuts: list[Operation], number: int, start_s: float) -> pd.DataFrame:
    random = np.random.default_rng(number)
    knots = np.linspace(0, len(cycle), 40)
    pace = np.interp(np.arange(2 * len(cycle)), knots, 1 + random.uniform(-WARP, WARP, len(knots)))
    places = np.cumsum(pace)
    places = places[places < len(cycle)].astype(int)
    powers = cycle[POWERS].to_numpy(dtype=float, copy=True)
    noise = np.median(np.abs(np.diff(powers, axis=0)), axis=0) + 0.01
    stock = 1 + random.uniform(-STOCK, STOCK)

    def seconds(row: int) -> float:
        return start_s + int(np.searchsorted(places, row)) / RATE_HZ

    for index, operation in enumerate(cuts):
        factor, broke_s = np.full(len(operation.cut), stock), None
        if number >= GOOD_CYCLES and (number + index) % TURN == 0:
            heavy = operation.heavy_rows()
            row = heavy[int(random.uniform(0.1, 0.8) * len(heavy))]
            factor[row:], broke_s = STUMP, seconds(operation.rows.start + row)
        powers[operation.rows, operation.spindle] += (factor - 1) * operation.cut
        operation.runs.append(
            (seconds(operation.rows.start), seconds(operation.rows.stop), broke_s)
        )
    table = pd.DataFrame(powers[places] + random.normal(0, noise, (len(places), 2)), columns=POWERS)
    table = table.assign(TOOL_Number=cycle["TOOL_Number"].to_numpy()[places], running=1)
    pause = table.iloc[[-1] * PAUSE_ROWS].assign(running=0)
    return pd.concat([table, pause], ignore_index=True)


def figure(operation: Operation, verdicts: list[Verdict]) -> Figure:
    delays_ms, false, watched, good = [], 0, 0, 0
    for start_s, end_s, broke_s in operation.runs[GOOD_CYCLES:]:
        own = [v for v in verdicts if v.get("tool") == operation.tool]
        own = [v for v in own if start_s <= v["time_s"] <= end_s + 1]
        false += alarms([v for v in own if v["time_s"] < (broke_s or np.inf)])
        if broke_s is None:
            good += 1
            watched += any(v["verdict"] != "unknown" for v in own)
        else:
            held = [v["time_s"] for v in own if v["held"] and v["time_s"] >= broke_s]
            delays_ms += [1000 * (time_s - broke_s) for time_s in held[:1]]
    delay = f" in {np.median(delays_ms):.0f} ms" if delays_ms else ""
    cut = np.median(operation.cut[operation.heavy_rows()])
    return Figure(
        f"1 kHz cycle, T{operation.tool} (cut of {cut:.2f})",
        f"{len(delays_ms)} of {CYCLES - GOOD_CYCLES - good} held{delay}; "
        f"{watched} of {good} good watched; {false} false",
    )


def rows(data: Path, work: Path) -> Iterator[Figure]:
    cycle = pd.read_parquet(data / "machine-files" / "lathe-cycle-1khz.parquet")
    cuts, files, start_s = list(operations(cycle)), [], 0.0
    for number in range(CYCLES):
        table = repeat(cycle, cuts, number, start_s)
        files.append(write(work / f"repeat{number}.parquet", table, start_s, RATE_HZ))
        start_s += len(table) / RATE_HZ
    (verdicts,) = play(work, SETTINGS, [files])
    yield from (figure(operation, verdicts) for operation in cuts)
    taught_s = cuts[0].runs[GOOD_CYCLES][0]
    early = alarms([verdict for verdict in verdicts if verdict["time_s"] < taught_s])
    yield Figure(f"1 kHz cycle: alarms in the first {GOOD_CYCLES} repeats, all good", early)
