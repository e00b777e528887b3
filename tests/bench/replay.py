"""How much faster than real time a 100 Hz lathe is replayed from the archive, on one core.

Each sample is an input of its own, as with JSON tags, which is the slowest case. The time is the
CPU time of the whole `takt replay` process, comparison included.
"""

import resource
from collections.abc import Iterator
from pathlib import Path

from harness.commands import example, takt, takt_json
from harness.rows import Timing

HOURS = 4


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def rows(work: Path) -> Iterator[Timing]:
    config = work / "plant.toml"
    config.write_text("[assets.lathe1.breakage]\n")
    (made,) = example("lathe_archive", config, HOURS * 3600)
    model = work / "model"
    takt("train", "breakage", "--from-archive", "--config", config, "--out", model, "--method=dtw")
    for name, options in [("self-taught", ()), ("another model", ("--model", model))]:
        before = cpu_seconds()
        (outcome,) = takt_json("replay", "--config", config, *options)
        seconds = cpu_seconds() - before
        if outcome["before"]["operations"] != made["verdicts"]:
            raise RuntimeError("the replay did not cover the archive")
        if not options and outcome["identical"] != outcome["compared"]:
            raise RuntimeError("the replay did not reproduce the live verdicts")
        if outcome["after"]["unknown"] > made["verdicts"] / 10:
            raise RuntimeError("the lathe was hardly watched")
        yield Timing(
            name=f"replay of {HOURS} h at 100 Hz from the archive, {name}",
            ours=HOURS * 3600 / seconds,
            unit="x real time",
            higher_is_better=True,
            target=1000,
        )
