"""Breakage on real recordings. No file is scored by a model that was trained on it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from eval._breakage import SPINDLES, Verdict, alarms, heaviest_operation, share
from harness import lathe
from harness.commands import takt, takt_json
from harness.rows import Figure

BROACH_HZ = 250
# The broach is in the part from 900 to 1290 mm. The drive smooths `power`, which lags a little.
CUT_MM = (900, 1290)
LAG_S = 0.25
EDGE_SIGNALS = "spindle_current_a,x_current_a,y_current_a"
LATHE_FOLDS = 3


def rows(data: Path, work: Path) -> Iterator[Figure]:
    yield from broaching(data / "broaching", work)
    yield from damaged_edges(data / "damaged-edges", work)
    yield from lathe_cycles(data / "lathe-cycles", work)
    yield from detection_delay(work)


def labels(folder: Path) -> pd.DataFrame:
    table = pd.read_csv(folder / "labels.csv")
    return table.assign(path=[folder / name for name in table["file"]])


def judge(
    work: Path, good: Sequence[Path], files: Sequence[Path], *options: object
) -> list[Verdict]:
    takt("train", "breakage", "--out", work / "model", *options, *good)
    return takt_json("score", work / "model", *files)


def leave_one_out(
    work: Path, good: list[Path], damaged: list[Path], *options: object
) -> tuple[list[Verdict], list[Verdict]]:
    """Verdicts on each good file by a model of the others, and on the damaged by one of all."""
    held_out = [judge(work, [f for f in good if f != out], [out], *options)[0] for out in good]
    return held_out, judge(work, good, damaged, *options)


def auroc(good: Sequence[Verdict], damaged: Sequence[Verdict]) -> float:
    scores = [verdict["score"] or 0.0 for verdict in [*good, *damaged]]
    return float(roc_auc_score([0] * len(good) + [1] * len(damaged), scores))


def alarms_in_the_cut(verdict: Verdict) -> bool:
    depth = pd.read_parquet(verdict["file"])["z_mm"]
    cut = np.flatnonzero(depth.between(*CUT_MM)) / BROACH_HZ
    return bool(cut[0] <= verdict.get("alarm_s", -1) <= cut[-1] + LAG_S)


def broaching(folder: Path, work: Path) -> Iterator[Figure]:
    table = labels(folder)
    is_good = table["damaged_inferred"] == 0
    stages = table["stage_inferred"][~is_good].to_numpy()
    files = list(table["path"][is_good]), list(table["path"][~is_good])
    for signal in ("torque_nm", "power"):
        good, damaged = leave_one_out(work, *files, "--signal", signal, "--rate", BROACH_HZ)
        caught = np.array([alarms_in_the_cut(verdict) for verdict in damaged])
        name = f"broaching, {signal}"
        if signal == "torque_nm":
            yield share(f"{name}: caught in the cut", caught.sum(), len(caught), least=1)
            yield share(f"{name}: false alarms", alarms(good), len(good), most=0)
        else:
            worst = caught[stages == stages.max()]
            yield Figure.at_least(f"{name}: AUROC", auroc(good, damaged), 0.95)
            yield share(f"{name}: false alarms", alarms(good), len(good), most=0.1)
            yield share(f"{name}: worst stage caught in the cut", worst.sum(), len(worst), least=1)
            yield Figure(f"{name}: caught in the cut", f"{caught.sum()} of {len(caught)}")


def damaged_edges(folder: Path, work: Path) -> Iterator[Figure]:
    table = labels(folder)
    good: list[Verdict] = []
    damaged: list[Verdict] = []
    for _, cutter in table[table["odd_normal"].isna()].groupby("tool"):
        files = (list(cutter["path"][cutter["abnormal"] == state]) for state in (0, 1))
        own = leave_one_out(work, next(files), next(files), "--signal", EDGE_SIGNALS, "--rate", 500)
        good += own[0]
        damaged += own[1]
    yield Figure.at_least("damaged-edges: AUROC", auroc(good, damaged), 0.95)
    yield Figure("damaged-edges: caught", f"{alarms(damaged)} of {len(damaged)}")
    yield Figure("damaged-edges: false alarms", f"{alarms(good)} of {len(good)}")


def emptied(path: Path, work: Path) -> Path:
    """A copy in which the operation with the largest summed spindle load has none."""
    cycle = pd.read_parquet(path)
    cycle.loc[heaviest_operation(cycle), SPINDLES] = 0
    cycle.to_parquet(work / path.name)
    return work / path.name


def lathe_cycles(folder: Path, work: Path) -> Iterator[Figure]:
    options = ["--signal", ",".join(SPINDLES), "--rate", 1]
    options += ["--tool-column", "tool", "--running", "execution=ACTIVE"]
    good: list[Verdict] = []
    empty: list[Verdict] = []
    recovered = 0
    for _, job in labels(folder).groupby("job"):
        # Each fold is a run of consecutive cycles.
        for fold in np.array_split(job.index, LATHE_FOLDS):
            files = list(job["path"][fold])
            changed = [emptied(path, work) for path in files]
            verdicts = judge(work, list(job["path"].drop(fold)), files + changed, *options)
            good += verdicts[: len(files)]
            empty += verdicts[len(files) :]
            found = [" ".join(map(str, verdict["tools"])) for verdict in verdicts[: len(files)]]
            recovered += sum(job["tools"][fold] == found)
    unknown = sum(verdict["verdict"] == "unknown" for verdict in good)
    yield share("lathe-cycles: tool sequences recovered", recovered, len(good), least=1)
    yield share("lathe-cycles: false alarms", alarms(good), len(good), most=0.02)
    yield share("lathe-cycles: emptied operations caught", alarms(empty), len(empty), least=0.9)
    yield Figure("lathe-cycles: good cycles left unknown", f"{unknown} of {len(good)}")


def detection_delay(work: Path) -> Iterator[Figure]:
    """Counts the first sample of the break and the one that alarms."""
    seeds = range(100, 130)
    files = [lathe.write(work / f"broken{s}.csv", lathe.cycle(s, broken=True)) for s in seeds]
    verdicts = takt_json("score", lathe.train(work), *files)
    alarm_rows = [round(verdict.get("alarm_s", np.inf) * lathe.RATE_HZ, 0) for verdict in verdicts]
    samples = np.array(alarm_rows) - lathe.BREAK_ROW + 1
    yield Figure("simulated lathe: samples from break to alarm, median", float(np.median(samples)))
    yield Figure("simulated lathe: samples from break to alarm, most", float(samples.max()))
