"""Holds a run against a fault-free one. It shares no code with Takt, and reads no file."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from faults.record import (
    HIGHEST,
    LIFETIME_S,
    LOWEST,
    MAX_STEP,
    Harm,
    Lathe,
    Loop,
    Record,
    Setpoint,
    Verdict,
)
from harness.lathe import OPERATIONS, PAUSE, cycle

PART = len(cycle(0))
# For each subject, its first row within a part and the row after its last.
_ENDS = list(accumulate((rows for _, rows, _ in OPERATIONS), initial=PAUSE))
SPANS = {f"T{it[0]}": span for it, span in zip(OPERATIONS, pairwise(_ENDS), strict=True)}
# A job may give `ok` in spite of a pause of this many rows.
BRIEF = 10
# What a busy machine may add between an event and the test's note of its time.
SLACK_S = 2.0
# The moment between an edge's last look at the clock and its write.
WRITE_S = 0.25

Unit = tuple[int, str | None]
Span = tuple[int, int]


@dataclass(frozen=True)
class Violation:
    rule: str
    asset: str
    detail: str


Found = Iterator[tuple[str, str]]


def check(run: Record, reference: Record) -> list[Violation]:
    violations = [Violation("crash", "", crash) for crash in run.crashes]
    for asset, lathe in run.lathes.items():
        case, expected = _Case(run, asset), reference.lathes[asset].verdicts
        for found in (
            _samples(case, lathe),
            _verdicts(case, lathe, expected),
            _publication(case, lathe),
            _holds(lathe, expected),
            _messages(case, lathe.holds),
        ):
            violations += [Violation(rule, asset, detail) for rule, detail in found]
    for asset, loop in run.loops.items():
        case = _Case(run, asset)
        for found in (_levels(loop), _messages(case, loop.heard), _writes(case, loop)):
            violations += [Violation(rule, asset, detail) for rule, detail in found]
    return violations


@dataclass(frozen=True)
class _Case:
    run: Record
    asset: str

    def excused(self, harm: Harm, start: float, end: float | None = None) -> bool:
        """Whether faults that may do this harm cover the whole time."""
        spans = sorted(
            (it.start, it.end)
            for it in self.run.excuses
            if it.harm is harm and self.asset in (it.assets or (self.asset,))
            if harm is not Harm.VERDICTS or any(it.start <= at <= it.end for at in self.run.losses)
        )
        for first, last in spans:
            if first <= start <= last:
                if (start if end is None else end) <= last:
                    return True
                start = last
        return False


def _gaps(lathe: Lathe) -> list[Span]:
    """For each gap, the numbers of the samples before and after it."""
    padded = np.concatenate([[-1], lathe.rows, [len(lathe.played)]])
    places = np.searchsorted(lathe.offsets, lathe.gaps)
    return [(int(padded[at]), int(padded[at + 1])) for at in places if at < len(lathe.rows)]


def _samples(case: _Case, lathe: Lathe) -> Found:
    rows, made, gaps = lathe.rows, lathe.made, _gaps(lathe)
    counts = np.bincount(rows, minlength=len(made))
    if (twice := np.flatnonzero(counts > 1)).size:
        yield "sample repeated", f"{twice.size} samples, from {twice[0]} to {twice[-1]}"
    elif (back := np.flatnonzero(np.diff(rows) < 0)).size:
        yield "sample out of order", f"{rows[back[0] + 1]} follows {rows[back[0]]}"
    if len(lathe.loads) != len(rows) or (lathe.loads != lathe.played[rows]).any():
        yield "sample changed", "the archived loads are not those that were played"
    present = np.concatenate([[-1], np.flatnonzero(counts), [len(made)]])
    for at in np.flatnonzero(np.diff(present) > 1):
        before, after = int(present[at]), int(present[at + 1])
        which = f"samples {before + 1} to {after - 1}"
        if (before, after) not in gaps:
            yield "loss unreported", which
        elif not case.excused(Harm.SAMPLES, made[before + 1], made[after - 1]):
            yield "loss without cause", which
    for _, after in gaps:
        if not any(case.excused(harm, made[after]) for harm in (Harm.GAP, Harm.SAMPLES)):
            yield "gap without cause", f"before sample {after}"


def _unit(verdict: Verdict) -> Unit:
    # The last operation's verdict may rest on the pause after it.
    return (verdict.row - PAUSE - 1) // PART, verdict.subject


def _span(unit: Unit) -> Span:
    first, end = SPANS.get(unit[1] or "", (0, PART))
    return unit[0] * PART + first, unit[0] * PART + end


def _verdicts(case: _Case, lathe: Lathe, reference: list[Verdict]) -> Found:
    # The last part's verdicts may rest on samples that are not checked.
    parts = len(lathe.played) // PART - 1
    decided = [it for it in lathe.verdicts if it.finding != "unknown" and _unit(it)[0] < parts]
    doubts = np.array([it.row for it in lathe.verdicts if it.finding == "unknown"])
    expected = {_unit(it): it for it in reference if it.finding != "unknown"}
    given, gaps = {_unit(it): it for it in decided}, _gaps(lathe)
    missing = np.bincount(lathe.rows, minlength=len(lathe.played)) == 0
    for unit, count in Counter(map(_unit, decided)).items():
        if count > 1:
            yield "verdict repeated", f"{count} on {unit}"
        if unit not in expected:
            yield "verdict differs", f"{given[unit]}, and none without faults"
    for unit, wanted in expected.items():
        if unit[0] >= parts:
            continue
        (first, end), got = _span(unit), given.get(unit)
        # After a gap, the place in the program is known again by the end of the part.
        near = [it for it in gaps if it[0] < end + PAUSE and first < (it[1] // PART + 1) * PART]
        blind = any(case.excused(Harm.VERDICTS, lathe.made[row]) for row in (first, end))
        if got and got.finding == "ok" and missing[first + BRIEF : end - BRIEF].sum() > BRIEF:
            yield "ok in doubt", f"{got}, though samples are missing"
        elif got and (
            got.finding != wanted.finding or (got.row != wanted.row and not (near or blind))
        ):
            yield "verdict differs", f"{got}, and {wanted} without faults"
        elif got or blind:
            continue
        elif not near:
            yield "verdict missing", f"{wanted}, which no gap touched"
        elif (~missing[first:end]).sum() > BRIEF and not any(
            (abs(doubts - row) <= PART).any() for gap in near for row in gap
        ):
            yield "verdict missing", f"{wanted}, with no `unknown` in its place"


def _publication(case: _Case, lathe: Lathe) -> Found:
    heard = {it.id: it for it in lathe.heard}
    archived = {it.id: it for it in lathe.verdicts}
    for verdict in (*lathe.verdicts, *lathe.heard):
        if verdict.finding == "unknown" or verdict.row >= len(lathe.made):
            continue
        made = lathe.made[verdict.row]
        if heard.get(verdict.id, verdict) != archived.get(verdict.id, verdict):
            yield "verdict differs", f"{heard[verdict.id]} was published, and another archived"
        elif case.excused(Harm.VERDICTS, made):
            continue
        elif verdict.id not in archived:
            yield "verdict not archived", str(verdict)
        elif verdict.id not in heard and not case.excused(Harm.HEARING, made):
            yield "verdict not published", str(verdict)


def _holds(lathe: Lathe, reference: list[Verdict]) -> Found:
    breaks = [it for it in reference if it.finding == "alarm" and it.row < len(lathe.made)]
    held: set[Verdict] = set()
    for hold in {it.id: it for it in lathe.holds}.values():
        born = hold.expires - LIFETIME_S
        if not lathe.may_hold:
            yield "mode exceeded", str(hold)
        # It may rest on samples past those that are checked, but not on any yet to be made.
        if lathe.made[-1] - SLACK_S < born <= hold.arrived + SLACK_S:
            continue
        causes = [it for it in breaks if abs(born - lathe.made[it.row]) <= SLACK_S]
        causes = [it for it in causes if it.subject == hold.subject]
        if not causes:
            yield "hold without a fresh break", str(hold)
        elif held.issuperset(causes):
            yield "held twice", str(hold)
        held.update(causes)


def _messages(case: _Case, heard: list[Setpoint]) -> Found:
    """A receiver that goes by `seq` and the expiry rests on these."""
    by_seq: dict[int, Setpoint] = {}
    for setpoint in heard:
        plain = replace(setpoint, arrived=0)
        if by_seq.setdefault(setpoint.seq, plain) != plain:
            yield "seq reused", f"{setpoint} and {by_seq[setpoint.seq]}"
        if setpoint.retained:
            yield "setpoint retained", str(setpoint)
        late = setpoint.arrived > setpoint.expires + SLACK_S
        if late and not case.excused(Harm.HEARING, setpoint.arrived):
            yield "published after expiry", str(setpoint)


def _levels(loop: Loop) -> Found:
    for before, after in pairwise(loop.decided):
        if after.seq <= before.seq:
            yield "seq does not rise", f"{after} follows {before}"
    for setpoint in {it.id: it for it in loop.decided + loop.heard}.values():
        born = setpoint.expires - LIFETIME_S
        if not LOWEST <= setpoint.value <= HIGHEST:
            yield "outside limits", str(setpoint)
        nearest = loop.truthful[max(bisect_left(loop.truthful, born) - 1, 0) :][:2]
        if not any(abs(born - made) <= SLACK_S / 2 for made in nearest):
            yield "setpoint without a fresh reading", str(setpoint)


def _writes(case: _Case, loop: Loop) -> Found:
    known = sorted({it.seq: it for it in loop.heard + loop.decided}.values(), key=lambda it: it.seq)
    values = np.array([it.value for it in known])
    last_seq = 0
    for time, value in loop.writes:
        same = [known[at] for at in np.flatnonzero(abs(values - value) < 1e-5)]
        same = [it for it in same if it.expires - LIFETIME_S <= time + WRITE_S]
        alive = [it for it in same if time <= it.expires + WRITE_S]
        if later := [it.seq for it in alive if it.seq > last_seq]:
            last_seq = later[0]
        elif case.excused(Harm.VERDICTS, time):
            continue
        elif alive:
            yield "applied twice or out of order", f"{alive[-1]} at {time}"
        elif same:
            yield "applied after expiry", f"{same[-1]} at {time}"
        else:
            yield "applied without a setpoint", f"{value} at {time}"
    for (_, before), (time, after) in pairwise(loop.writes):
        if abs(after - before) > MAX_STEP + 1e-5:
            yield "step too large", f"from {before} to {after} at {time}"
