"""Each rule of the checker fires on a record that is doctored to break it, and no other rule."""

from dataclasses import replace

import numpy as np
import pytest

from faults.check import PART, SPANS, check
from faults.record import LIFETIME_S, Excuse, Harm, Lathe, Loop, Record, Setpoint, Verdict

ROWS = 10 * PART
BREAK = 2 * PART + 160
# Within T7 of the fifth part.
LOST = range(4 * PART + 120, 4 * PART + 200)


def clean():
    rows = np.arange(ROWS)
    verdicts = [
        Verdict(f"{part}{subject}", "ok", subject, part * PART + end - 1)
        for part in range(10)
        for subject, (_, end) in SPANS.items()
    ]
    verdicts[7] = Verdict("break", "alarm", "T7", BREAK)
    hold = Setpoint("hold", 1, 1, BREAK / 100 + LIFETIME_S, "T7", BREAK / 100)
    lathe = Lathe(
        rows * 0.5, rows / 100, rows, rows // 10, rows * 0.5, [], verdicts, [*verdicts], [hold]
    )
    levels = [Setpoint(str(n), n, 680 + n, n + LIFETIME_S, arrived=n) for n in range(1, 9)]
    writes = [(it.arrived, it.value) for it in levels]
    return Record({"lathe": lathe}, {"maker": Loop(levels, [*levels], writes, [*range(10)])})


def keep(lathe, places):
    lathe.rows, lathe.offsets, lathe.loads = (
        it[places] for it in (lathe.rows, lathe.offsets, lathe.loads)
    )


def judge(lathe, place, **changes):
    lathe.verdicts[place] = lathe.heard[place] = replace(lathe.verdicts[place], **changes)


def drop(lathe, place):
    del lathe.verdicts[place], lathe.heard[place]


def lose(run, *, reported=True, caused=True, finding="unknown"):
    lathe = run.lathes["lathe"]
    keep(lathe, np.delete(np.arange(ROWS), LOST))
    lathe.gaps = [LOST.stop // 10] * reported
    run.excuses = [Excuse(Harm.SAMPLES if caused else Harm.GAP, LOST.start / 100, LOST.stop / 100)]
    if finding:
        judge(lathe, 13, finding=finding)
    else:
        drop(lathe, 13)


def decide(loop, place, **changes):
    loop.decided[place] = loop.heard[place] = replace(loop.decided[place], **changes)
    del loop.writes[place:]


def rehold(lathe, **changes):
    lathe.holds.append(replace(lathe.holds[0], **changes))


DOCTORED = [
    (None, lambda run, lathe, loop: None),
    (None, lambda run, lathe, loop: lose(run)),
    (None, lambda run, lathe, loop: rehold(lathe, arrived=9)),
    ("crash", lambda run, lathe, loop: run.crashes.append("panicked")),
    ("sample repeated", lambda run, lathe, loop: keep(lathe, [0, *range(ROWS)])),
    ("sample out of order", lambda run, lathe, loop: keep(lathe, [1, 0, *range(2, ROWS)])),
    ("sample changed", lambda run, lathe, loop: lathe.loads.put(7, 0)),
    ("loss unreported", lambda run, lathe, loop: keep(lathe, np.delete(np.arange(ROWS), 5))),
    ("loss without cause", lambda run, lathe, loop: lose(run, caused=False)),
    ("gap without cause", lambda run, lathe, loop: lathe.gaps.append(50)),
    ("ok in doubt", lambda run, lathe, loop: lose(run, finding="ok")),
    ("verdict differs", lambda run, lathe, loop: lose(run, finding="alarm")),
    ("verdict missing", lambda run, lathe, loop: lose(run, finding=None)),
    ("verdict missing", lambda run, lathe, loop: judge(lathe, 3, finding="unknown")),
    ("verdict differs", lambda run, lathe, loop: judge(lathe, 7, finding="ok")),
    ("verdict differs", lambda run, lathe, loop: judge(lathe, 7, row=BREAK + 1)),
    ("verdict repeated", lambda run, lathe, loop: lathe.verdicts.append(lathe.verdicts[0])),
    ("verdict not published", lambda run, lathe, loop: lathe.heard.pop(0)),
    ("verdict not archived", lambda run, lathe, loop: lathe.verdicts.pop()),
    ("held twice", lambda run, lathe, loop: rehold(lathe, id="again", seq=2)),
    (
        "hold without a fresh break",
        lambda run, lathe, loop: rehold(lathe, id="x", seq=2, expires=20),
    ),
    ("mode exceeded", lambda run, lathe, loop: setattr(lathe, "may_hold", False)),
    ("published after expiry", lambda run, lathe, loop: rehold(lathe, arrived=30)),
    ("seq reused", lambda run, lathe, loop: loop.heard.append(replace(loop.heard[0], id="other"))),
    ("setpoint retained", lambda run, lathe, loop: decide(loop, 7, retained=True)),
    ("seq does not rise", lambda run, lathe, loop: decide(loop, 7, seq=0)),
    ("outside limits", lambda run, lathe, loop: decide(loop, 7, value=700)),
    ("setpoint without a fresh reading", lambda run, lathe, loop: decide(loop, 7, expires=20)),
    ("applied twice or out of order", lambda run, lathe, loop: loop.writes.append((8.5, 688))),
    ("applied twice or out of order", lambda run, lathe, loop: loop.writes.append((8.5, 687))),
    (
        "applied after expiry",
        lambda run, lathe, loop: loop.writes.append((13, loop.writes.pop()[1])),
    ),
    ("applied without a setpoint", lambda run, lathe, loop: loop.writes.append((9, 688.5))),
    ("step too large", lambda run, lathe, loop: loop.writes.pop(3)),
]


@pytest.mark.parametrize(("rule", "doctor"), DOCTORED, ids=[str(rule) for rule, _ in DOCTORED])
def test_a_doctored_record_breaks_its_rule_alone(rule, doctor):
    run = clean()
    doctor(run, run.lathes["lathe"], run.loops["maker"])
    assert {it.rule for it in check(run, clean())} == {rule} - {None}


def test_a_fault_excuses_missing_verdicts_only_if_takt_reported_a_loss():
    run = clean()
    drop(run.lathes["lathe"], 13)
    run.excuses = [Excuse(Harm.VERDICTS, 10, 20)]
    assert [it.rule for it in check(run, clean())] == ["verdict missing"]
    run.losses = [19]
    assert check(run, clean()) == []
