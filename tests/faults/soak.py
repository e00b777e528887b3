"""`make soak`: hundreds of faults, on a cluster and on one machine side by side."""

import argparse
import math
import os
import pickle
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import takewhile
from pathlib import Path
from statistics import median

import numpy as np

from faults import kinds, plan
from faults.run import Outcome, Recovery, run
from faults.stand import train

MODES = {"cluster": kinds.CLUSTER, "one machine": kinds.ONE_MACHINE}
# Those that live longest.
WATCHED = ("takt", "steady")
# Memory is flat if the last fifth of a life is within this of the third.
GROWTH, GROWTH_MB = 1.1, 4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=500, help="in both modes together")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=MODES, help="this mode's half alone")
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no volley later")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="takt-soak-"))
    print(f"The logs are in {folder}, which stays if anything fails.", flush=True)
    models = train(folder / "models")
    shares = dict(
        zip(MODES, (options.faults - options.faults // 2, options.faults // 2), strict=True)
    )
    with ProcessPoolExecutor(len(MODES)) as pool:
        halves = [
            pool.submit(_soak, folder, models, mode, share, options.seed, options.minutes)
            for mode, share in shares.items()
            if options.only in (None, mode)
        ]
    passed = all(half.result() for half in halves)
    if passed:
        shutil.rmtree(folder)
    return 0 if passed else 1


def _soak(folder: Path, models: Path, mode: str, faults: int, seed: int, minutes: float) -> bool:
    # A terminated run must still end its servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    volleys, began, done = plan.soak(MODES[mode], random.Random(seed), faults), time.time(), 0
    loads = []

    def tell(recovery: Recovery) -> None:
        nonlocal done
        done += len(recovery.kinds)
        loads.append(os.getloadavg()[0])
        clock = time.strftime("%T", time.gmtime(recovery.began))
        names = " + ".join(recovery.kinds)
        print(f"{clock} {mode} {done}/{faults}: {names}: {recovery.verdicts_s:.1f} s", flush=True)

    own = folder / mode.replace(" ", "-")
    in_time = takewhile(lambda _: time.time() < began + 60 * minutes, volleys)
    outcome = run(own, models, in_time, seed, cluster=mode == "cluster", tell=tell)
    (own / "outcome.pickle").write_bytes(pickle.dumps(outcome))
    lives = {name: _longest_life(outcome, name) for name in WATCHED}
    grown = [name for name, (_, mb) in lives.items() if mb[4] > GROWTH * mb[2] + GROWTH_MB]
    lines = [
        f"\n## {mode}: {done} faults in {len(outcome.recoveries)} volleys, seed {seed}\n",
        f"{(time.time() - began) / 60:.0f} minutes; median load {median(loads):.1f}.",
        *_totals(outcome),
        "\n| process | minutes alive | MB, by fifths of that time |\n|---|---|---|",
        *(
            f"| {name} | {minutes:.0f} | {', '.join(f'{it:.0f}' for it in fifths)} |"
            for name, (minutes, fifths) in lives.items()
        ),
        *_recoveries(outcome.recoveries),
        "",
        *(f"FAILED: the memory of {name} grows" for name in grown),
        *(f"FAILED: {it.asset}: {it.rule}: {it.detail}" for it in outcome.violations[:100]),
        f"{len(outcome.violations)} violations",
    ]
    print("\n".join(lines), flush=True)
    return not grown and not outcome.violations


def _totals(outcome: Outcome) -> Iterator[str]:
    lathes, loops = outcome.record.lathes.values(), outcome.record.loops.values()
    played, kept = (sum(len(it.played) for it in lathes), sum(len(it.rows) for it in lathes))
    yield f"Samples: {played} given, {kept} archived, {sum(len(it.gaps) for it in lathes)} gaps."
    for name, record in (("With", outcome.record), ("Without", outcome.reference)):
        verdicts = (
            (it, len(lathe.played)) for lathe in record.lathes.values() for it in lathe.verdicts
        )
        findings = Counter(it.finding for it, count in verdicts if it.row < count)
        yield f"{name} faults: {dict(sorted(findings.items()))}."
    holds = sum(len({hold.id for hold in it.holds}) for it in lathes)
    yield f"Holds: {holds}. Weights applied: {sum(len(it.writes) for it in loops)}."


def _longest_life(outcome: Outcome, name: str) -> tuple[float, list[float]]:
    """Its minutes, and the median memory in each fifth of it."""
    samples = [it for it in outcome.memory if it[1] == name]
    ((pid, _),) = Counter(it[2] for it in samples).most_common(1)
    times, megabytes = np.array([(it[0], it[3]) for it in samples if it[2] == pid]).T
    return (times[-1] - times[0]) / 60, [
        float(np.median(it)) for it in np.array_split(megabytes, 5)
    ]


def _recoveries(recoveries: list[Recovery]) -> Iterator[str]:
    by_kind = defaultdict(list)
    for recovery in recoveries:
        by_kind[recovery.kinds[0] if len(recovery.kinds) == 1 else "several at once"].append(
            recovery
        )
    yield "\n| fault | times | verdicts again, median s | at worst | setpoints again, median s |"
    yield "|---|---|---|---|---|"
    for name, some in sorted(by_kind.items()):
        verdicts, setpoints = [it.verdicts_s for it in some], median(it.setpoints_s for it in some)
        seconds = " | ".join(f"{it:.1f}" for it in (median(verdicts), max(verdicts), setpoints))
        yield f"| {name} | {len(some)} | {seconds} |"


if __name__ == "__main__":
    sys.exit(main())
