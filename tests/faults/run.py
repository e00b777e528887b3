"""Carries a plan out on a stand, and makes the fault-free run to hold it against."""

import random
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from faults import gather
from faults.check import PART, SLACK_S, Violation, check
from faults.kinds import TWIN, Course, Kind
from faults.machines import Lathe
from faults.plan import Volley
from faults.record import LIFETIME_S, Excuse, Harm, Record
from faults.stand import ARCHIVE, LOWERED, Stand, lathe_tables
from harness.plant import Plant

# The archive may be this far behind when a volley begins.
UNARCHIVED_S = 20.0
# The faults of a volley begin within this time.
SPREAD_S = 3.0


@dataclass(frozen=True)
class Recovery:
    kinds: tuple[str, ...]
    began: float
    verdicts_s: float
    setpoints_s: float


@dataclass(frozen=True)
class Outcome:
    record: Record
    reference: Record
    violations: list[Violation]
    recoveries: list[Recovery]
    memory: list[tuple[float, str, int, float]]


def run(
    folder: Path,
    models: Path,
    plan: Iterable[Volley],
    seed: int,
    *,
    cluster: bool,
    lifetime_s: float = LIFETIME_S,
    tell: Callable[[Recovery], None] = print,
) -> Outcome:
    dice, excuses, recoveries = random.Random(seed), list[Excuse](), []
    with Stand(folder, models, seed, cluster=cluster, lifetime_s=lifetime_s) as stand:
        for volley in plan:
            recoveries.append(_fire(volley, stand, dice, excuses))
            tell(recoveries[-1])
        counts = {name: lathe.count // PART * PART + PART for name, lathe in stand.lathes.items()}
        record = gather.finish(stand.plant, stand.lathes, counts)
        for name, lathe in record.lathes.items():
            lathe.heard, lathe.holds = stand.ear.verdicts[name], stand.ear.setpoints[name]
            lathe.may_hold = name != LOWERED
        for loop in (stand.json_loop, stand.focas_loop):
            record.loops[loop.asset] = gather.loop(
                stand.plant, loop, stand.ear.setpoints[loop.asset]
            )
        record.excuses = excuses
    seeds = {name: lathe.seed for name, lathe in stand.lathes.items()}
    reference = _without_faults(folder, models, seeds, counts)
    return Outcome(record, reference, check(record, reference), recoveries, stand.memory)


def _fire(volley: Volley, stand: Stand, dice: random.Random, excuses: list[Excuse]) -> Recovery:
    def begin(kind: Kind, own: random.Random) -> tuple[float, Course]:
        time.sleep(own.uniform(0, SPREAD_S if len(volley) > 1 else 1))
        began, course = time.time(), kind.course(stand, own)
        next(course)
        return began, course

    began, dices = time.time(), [random.Random(dice.random()) for _ in volley]
    names = tuple(kind.name for kind in volley)
    try:
        with ThreadPoolExecutor(len(volley)) as pool:
            courses = list(pool.map(begin, volley, dices))
        recovery = Recovery(names, began, *stand.recover())
        for _, course in courses:
            next(course, None)
        stand.wait_whole()
    except Exception as error:
        error.add_note(f"during {names}")
        raise
    ended = time.time() + SLACK_S
    for kind, (own_start, _) in zip(volley, courses, strict=True):
        for harm in kind.harms:
            if kind.reach_s is not None:
                start = own_start - kind.reach_s
            else:
                start = began - (UNARCHIVED_S if Harm.VERDICTS in kind.harms else SLACK_S)
            excuses.append(Excuse(harm, start, ended, kind.assets))
    if TWIN in volley and len(volley) > 1:
        # The other faults may silence the first edge, and then the source is rightly the second's.
        excuses.append(Excuse(Harm.GAP, began - SLACK_S, ended, ("lathe3",)))
    return recovery


def _without_faults(
    folder: Path, models: Path, seeds: dict[str, int], counts: dict[str, int]
) -> Record:
    """The same samples, given at once to one machine that nothing befalls."""
    with ExitStack() as stack:
        plant = stack.enter_context(Plant(folder, site="reference"))
        plant.configure(ARCHIVE + lathe_tables(models))
        plant.start()
        lathes = {name: stack.enter_context(Lathe(name, seed)) for name, seed in seeds.items()}
        for name, lathe in lathes.items():
            lathe.owed = counts[name] + PART
        plant.start_edge("".join(lathe.source() for lathe in lathes.values()), wait=False)
        reference = gather.finish(plant, lathes, counts)
    for name, played in reference.lathes.items():
        if played.gaps or len(played.rows) != counts[name] or reference.crashes:
            raise RuntimeError(f"the fault-free run of {name} is not whole")
    return reference
