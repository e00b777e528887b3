"""What the evaluations of breakage share."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.commands import example
from harness.rows import Figure

Verdict = dict[str, Any]
SPINDLES = ["s1_load_pct", "s2_load_pct"]


def write(file: Path, table: pd.DataFrame, start_s: float, rate_hz: int) -> Path:
    """With a time column that begins `start_s` after the epoch."""
    micros = round(start_s * 1e6) + np.arange(len(table)) * (1_000_000 // rate_hz)
    table.assign(time=pd.to_datetime(micros, unit="us", utc=True)).to_parquet(file, index=False)
    return file


def play(work: Path, settings: object, runs: Sequence[Sequence[Path]]) -> list[list[Verdict]]:
    """Through the production steps, each run with no model. Verdicts gain `time_s` and `held`."""
    listed = [{"settings": settings, "files": list(map(str, files))} for files in runs]
    (work / "runs.json").write_text(json.dumps(listed))
    return example("shop_floor", "--play", work / "runs.json")


def alarms(verdicts: Sequence[Verdict]) -> int:
    return sum(verdict["verdict"] == "alarm" for verdict in verdicts)


def share(name: str, count: int, total: int, least: float = 0.0, most: float = 1.0) -> Figure:
    target = f">= {least:.0%}" if least else f"<= {most:.0%}"
    target = {">= 100%": "all", "<= 0%": "none"}.get(target, target)
    return Figure(name, f"{count} of {total}", target, least <= count / total <= most)


def heaviest_operation(cycle: pd.DataFrame) -> pd.Index:
    """Of a lathe cycle: the rows of the operation with the largest summed spindle load."""
    tools = cycle["tool"][cycle["tool"] != 0]
    operations = (tools != tools.shift()).cumsum()
    loads = cycle[SPINDLES].sum(axis=1).groupby(operations).sum()
    return operations.index[operations == loads.idxmax()]
