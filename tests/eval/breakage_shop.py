"""Breakage teaching itself on simulated machines, beside a fixed envelope and whole-cycle DTW."""

from collections.abc import Iterator
from pathlib import Path

from eval._breakage import share
from harness.commands import example
from harness.rows import Figure

# The job is tuned on seeds below 1,000 and never on these.
SEEDS = "1000000..1000080"
OTHER_FAULTS = ("chipping", "collision", "missing_tool", "no_part", "dry_run", "overload")


def rows(data: Path, work: Path) -> Iterator[Figure]:
    ours, *baselines = example("shop_floor", "--seeds", SEEDS, "--baselines")
    name, operations, faults = "simulated shop", ours["operations"], ours["faults"]
    breaks, holds = faults["breakage"], ours["false_holds"]
    yield Figure.at_least(f"{name}: operations", operations, 20_000)
    yield Figure(
        f"{name}: false holds",
        f"{holds} in {operations}",
        "<= 1 in 10000",
        holds <= operations / 1e4,
    )
    yield share(f"{name}: breaks held", breaks["caught"], breaks["count"], least=0.99)
    yield Figure.at_most(f"{name}: samples from break to alarm, median", ours["delay_median"], 5)
    yield Figure(f"{name}: samples from break to alarm, 90th percentile", ours["delay_90"])
    yield Figure(f"{name}: good operations watched", f"{ours['watched']} of {ours['visible']}")
    for label in ("breakage", *OTHER_FAULTS):
        told = "{caught} of {count}, {named} by that name".format(**faults[label])
        yield Figure(f"{name}: {label} reported", told)
    faint = "too faint or too brief to count"
    yield Figure(f"{name}: operations {faint}, passed", f"{ours['hidden_ok']} of {ours['hidden']}")
    held = "{caught} of {count}".format(**faults["hidden_breakage"])
    yield Figure(f"{name}: breaks {faint}, held", held)
    for name, theirs in zip(("fixed envelope", "whole-cycle DTW"), baselines, strict=True):
        yield Figure(f"{name}: false holds", f"{theirs['false_holds']} in {operations}")
        held = "{caught} of {count}".format(**theirs["faults"]["breakage"])
        yield Figure(f"{name}: breaks held", held)
        yield Figure(f"{name}: samples from break to alarm, median", theirs["delay_median"])
