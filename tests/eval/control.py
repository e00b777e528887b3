"""The soft sensor and identification on real data, and the closed loop on the simulated maker."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from harness.commands import example, takt, takt_json
from harness.rows import Figure

SEEDS = 20
# Each is trained on all rows before it, and ends where the next begins.
TEST_STARTS = (0.55, 0.7, 0.85)


def rows(data: Path, work: Path) -> Iterator[Figure]:
    process = data / "process"
    for name, file, options, most in [
        ("debutanizer, inputs alone", "debutanizer", "butane --ignore sample", 0.12),
        (
            "debutanizer, 8 rows late",
            "debutanizer",
            "butane --ignore sample --target-delay 8",
            0.045,
        ),
        ("sulphur recovery, SO2", "sulphur-recovery", "y2_so2 --ignore sample,y1_h2s", 0.025),
    ]:
        table = pd.read_parquet(process / f"{file}.parquet")
        error, baseline = _forward_errors(table, options.split(), work)
        yield Figure.at_most(f"{name}: RMSE", error, most)
        yield Figure(f"{name}: RMSE of the mean", baseline)
    yield from _heaters(process / "tclab.parquet", work)
    yield from _closed_loop()


def _forward_errors(table: pd.DataFrame, options: list[str], work: Path) -> tuple[float, float]:
    """Each stretch is scored as a file of its own, so its first rows count too."""
    edges = [round(share * len(table)) for share in (*TEST_STARTS, 1)]
    truth = table[options[0]].to_numpy()
    errors, baseline = [], []
    for start, end in pairwise(edges):
        table[:start].to_parquet(work / "earlier.parquet")
        table[start:end].to_parquet(work / "later.parquet")
        model = work / "sensor"
        takt(
            "train",
            "control",
            "--out",
            model,
            "--rate",
            1,
            "--target",
            *options,
            work / "earlier.parquet",
        )
        values = [verdict["value"] for verdict in takt_json("score", model, work / "later.parquet")]
        errors.append(np.array(values) - truth[start:end])
        baseline.append(truth[:start].mean() - truth[start:end])
    return _rms(np.concatenate(errors)), _rms(np.concatenate(baseline))


def _rms(errors: Any) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def _heaters(file: Path, work: Path) -> Iterator[Figure]:
    for own, other in [(1, 2), (2, 1)]:
        model, target = work / "heater", f"temp{own}_C"
        options = f"--target {target} --manipulated heater{own}_pct --ignore temp{other}_C"
        takt("train", "control", "--out", model, "--time-column", "time_s", *options.split(), file)
        fitted = json.loads((model / "model.json").read_text())["parameters"]
        heater = fitted["linear"]["process"]["responses"][0]
        period_s = fitted["layout"]["period_ns"] / 1e9
        gain, lag_s = heater["gain"], heater["lag"] * period_s
        found = f"{gain:.2f} °C/%, {lag_s:.0f} s, {heater['dead_time'] * period_s:.0f} s"
        # The heater has a lag of minutes, and full power warms it by some tens of degrees.
        plausible = 0.2 <= gain <= 1 and 60 <= lag_s <= 300
        yield Figure(
            f"tclab heater {own}: gain, lag, dead time", found, "0.2 to 1, 60 to 300", plausible
        )


def _closed_loop() -> Iterator[Figure]:
    cases: dict[str, list[Any]] = defaultdict(list)
    for run in example("closed_loop", SEEDS):
        cases[run["case"]].append(run)
    for name, runs in cases.items():
        if failures := [run["failure"] for run in runs if run["failure"]]:
            yield Figure(f"simulated, {name}: seeds without a model", len(failures), "0", False)
        if runs := [run for run in runs if run["mpc"]]:
            yield from _case(name, runs)


def _case(name: str, runs: list[Any]) -> Iterator[Figure]:
    def mean(controller: str, figure: str) -> float:
        return fmean(run[controller][figure] for run in runs)

    label = f"simulated, {name}"
    to_pi = mean("mpc", "rms") / mean("pi", "rms")
    less_spread = 100 * (1 - mean("mpc", "batch_spread") / mean("inspector", "batch_spread"))
    if name == "nominal" or name.startswith("sweep"):
        yield Figure.at_most(f"{label}: RMS error over the best PI's", to_pi, 0.7)
        yield Figure.at_least(f"{label}: % less batch spread than the inspector", less_spread, 80)
    elif name.startswith(("wrong", "laboratory")):
        # A loop that oscillates between its limits does far worse than the inspector.
        worst = max(run["mpc"]["rms"] / run["inspector"]["rms"] for run in runs)
        yield Figure.at_most(f"{label}: RMS error over the inspector's, worst seed", worst, 1)
        yield Figure(f"{label}: RMS error over the best PI's", to_pi)
        yield Figure(f"{label}: % less batch spread than the inspector", less_spread)
    else:
        yield Figure(f"{label}: RMS error over the best PI's", to_pi)
    if name.startswith(("nominal", "laboratory", "economy")):
        for figure, words, digits in [
            ("rms", "RMS error (mmWG)", 2),
            ("out_of_tolerance_pct", "% of rods out of tolerance", 2),
            ("weight_mg", "tobacco a rod (mg)", 1),
        ]:
            both = f"{mean('mpc', figure):.{digits}f}, {mean('inspector', figure):.{digits}f}"
            yield Figure(f"{label}: {words}; Takt, inspector", both)
