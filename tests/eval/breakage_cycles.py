"""Breakage teaching itself on the real lathe cycles, one job after another, in their order."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from eval._breakage import SPINDLES, Verdict, alarms, heaviest_operation, play, share, write
from harness.rows import Figure

SETTINGS = {"signals": SPINDLES, "tool": "tool", "running": "execution=ACTIVE"}
TEACHING_CYCLES = 5
# The files hold only the cycles, so the pause after each is made up.
PAUSE_S = 10


def with_pause(cycle: pd.DataFrame) -> pd.DataFrame:
    idle = {**dict.fromkeys(SPINDLES, 0.0), "tool": cycle["tool"].iloc[-1], "execution": "READY"}
    return pd.concat([cycle[list(idle)], pd.DataFrame([idle] * PAUSE_S)], ignore_index=True)


def tell(what: str, verdicts: list[Verdict]) -> None:
    reasons = (f"{it['verdict']} at {it['time_s']:.0f} s: {it['reason']}" for it in verdicts)
    print(what, *reasons, sep="\n  ", file=sys.stderr)


def one_job(folder: Path, job: pd.DataFrame, work: Path) -> Counter[str]:
    """Each emptied cycle comes in a run of its own, after all the good cycles before it."""
    good: list[Path] = []
    runs, emptied, start_s, taught_s = [], [], 0, 0
    for number, name in enumerate(job["file"]):
        recorded = pd.read_parquet(folder / name)
        cycle = with_pause(recorded)
        good.append(write(work / name, cycle, start_s, 1))
        if number < TEACHING_CYCLES:
            taught_s = start_s + len(cycle)
        else:
            empty = heaviest_operation(recorded)
            cycle.loc[empty, SPINDLES] = 0
            runs.append([*good[:-1], write(work / f"empty-{name}", cycle, start_s, 1)])
            emptied.append((name, cycle["tool"][empty[0]], start_s + empty[0], start_s + empty[-1]))
        start_s += len(cycle)
    verdicts, *spoilt = play(work, SETTINGS, [good, *runs])
    if false := [it for it in verdicts if it["verdict"] == "alarm"]:
        tell(f"{job['job'].iloc[0]}: false alarms", false)
    counts = Counter(cycles=len(job), alarms=len(false), emptied=len(emptied))
    counts["operations"] = sum(len(tools.split()) for tools in job["tools"][TEACHING_CYCLES:])
    counts["watched"] = sum(v["verdict"] != "unknown" for v in verdicts if v["time_s"] >= taught_s)
    for (name, tool, from_s, to_s), run in zip(emptied, spoilt, strict=True):
        own = [v for v in run if v.get("tool") == tool and from_s <= v["time_s"] <= to_s + PAUSE_S]
        counts["caught"] += alarms(own) > 0
        if not alarms(own):
            tell(f"{name}: emptied T{tool} was missed", own)
    return counts


def rows(data: Path, work: Path) -> Iterator[Figure]:
    folder, name = data / "lathe-cycles", "lathe-cycles, no model"
    total: Counter[str] = Counter()
    told = "{alarms} alarms, {watched} of {operations} watched, {caught} of {emptied} caught"
    for title, job in pd.read_csv(folder / "labels.csv").groupby("job"):
        counts = one_job(folder, job.sort_values("cycle"), work)
        total.update(counts)
        yield Figure(str(title), told.format_map(counts))
    yield share(f"{name}: alarms in cycles", total["alarms"], total["cycles"], most=0.01)
    yield share(f"{name}: watched after teaching", total["watched"], total["operations"], least=0.7)
    yield share(f"{name}: emptied operations caught", total["caught"], total["emptied"], least=0.9)
