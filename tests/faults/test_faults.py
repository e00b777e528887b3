"""A short run in each mode, and one on a Takt that is broken from outside, side by side."""

import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from faults import kinds, plan
from faults.kinds import Kind
from faults.record import Harm
from faults.run import run
from faults.stand import LOWERED, MORTAL, train
from harness.commands import takt

SEED = int(os.environ.get("TAKT_TEST_SEED", "1"))
pytestmark = pytest.mark.timeout(900)


def forget_the_spool(stand, _):
    """As if the edge kept its readings in memory alone."""
    stand.links["edge"].cut()
    time.sleep(8)
    stand["edge"].kill()
    shutil.rmtree(stand.plant.folder / "edge-data")
    stand["edge"].start()
    stand.links["edge"].restore()
    yield


def forget_the_mode(stand, _):
    """As if a restart had raised it."""
    send = partial(takt, "send", "--config", stand.plant.config, LOWERED)
    send("mode", "auto")
    while not stand.ear.setpoints[LOWERED]:
        send("setpoint", "feed_hold", 1, check=False)
        time.sleep(0.5)
    yield


SABOTAGE = [
    [
        Kind("an edge without a spool", forget_the_spool, "", (Harm.SAMPLES,), MORTAL, reach_s=-6),
        Kind("a backlog with breaks", partial(kinds.backlog, 30), ""),
        Kind("a mode that does not stay", forget_the_mode, ""),
    ]
]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    models, dice = train(folder / "models"), random.Random(SEED)
    with ThreadPoolExecutor(3) as pool:

        def start(name, volleys, **more):
            return pool.submit(run, folder / name, models, volleys, SEED, **more)

        yield {
            "cluster": start("cluster", plan.short(kinds.CLUSTER, dice, 4), cluster=True),
            "one machine": start("one", plan.short(kinds.ONE_MACHINE, dice, 5), cluster=False),
            # With so long a lifetime, Takt takes a backlog for fresh.
            "broken": start("broken", SABOTAGE, cluster=False, lifetime_s=600),
        }


@pytest.mark.parametrize("mode", ["one machine", "cluster"])
def test_faults_lose_nothing_unreported_and_move_nothing_wrongly(runs, mode):
    outcome = runs[mode].result()
    assert outcome.violations == []
    for name, lathe in outcome.record.lathes.items():
        assert "alarm" in {it.finding for it in outcome.reference.lathes[name].verdicts}
        assert "ok" in {it.finding for it in lathe.verdicts}
    assert any(lathe.gaps for lathe in outcome.record.lathes.values())
    assert all(len({value for _, value in it.writes}) > 3 for it in outcome.record.loops.values())


def test_the_checker_fails_a_takt_that_is_broken_on_purpose(runs):
    found = {(it.asset, it.rule) for it in runs["broken"].result().violations}
    assert ("lathe1", "loss without cause") in found
    assert ("lathe3", "hold without a fresh break") in found
    assert (LOWERED, "mode exceeded") in found
    assert not found & {("lathe3", "loss without cause"), ("lathe3", "verdict differs")}
