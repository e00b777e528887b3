"""Draws the faults of a run, as volleys: the faults of one overlap, and then Takt must recover."""

import random
from collections.abc import Sequence

from faults.kinds import HOUR, Kind

Volley = list[Kind]
# In this last share of a soak `takt` is not killed, so that a leak would show.
SPARED = 0.4


def _fits(kind: Kind, volley: Volley) -> bool:
    return not any(set(kind.takes.split()) & set(other.takes.split()) for other in volley)


def _one_of_each(kinds: Sequence[Kind], dice: random.Random) -> list[Kind]:
    """Where a kind can befall several services, it befalls one."""
    shuffled = dice.sample(kinds, len(kinds))
    return list({kind.name.split(" (")[0]: kind for kind in shuffled}.values())


def short(kinds: Sequence[Kind], dice: random.Random, volleys: int) -> list[Volley]:
    """As many different kinds as fit."""
    plan: list[Volley] = [[] for _ in range(volleys)]
    for kind in _one_of_each(kinds, dice):
        fitting = [volley for volley in plan if _fits(kind, volley)]
        min(fitting, key=len, default=[]).append(kind)
    return plan


def soak(kinds: Sequence[Kind], dice: random.Random, faults: int) -> list[Volley]:
    """Each kind alone, and each replica's death twice. Then two to six at a time."""
    deaths = [kind for kind in kinds if kind.name.startswith(("replica dies", "killed (takt)"))]
    others = [kind for kind in kinds if kind not in deaths]
    alone = [HOUR, *deaths * 2, *_one_of_each(others, dice)]
    alone += [kind for kind in others if kind.name.startswith("disk full") and kind not in alone]
    plan = [[kind] for kind in alone[:faults]]
    while left := faults - sum(map(len, plan)):
        volley: Volley = []
        for _ in range(min(dice.randint(2, 6), left)):
            free = [kind for kind in kinds if _fits(kind, volley)]
            if left < SPARED * faults:
                free = [kind for kind in free if "life" not in kind.takes]
            volley += dice.choices(free, [kind.weight for kind in free]) if free else []
        plan.append(volley)
    return plan
