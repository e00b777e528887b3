"""The FOCAS adapter and the write-back, through a stand-in library. The lathe is simulated."""

import time
import tomllib

import pytest

from harness import standins
from harness.commands import run
from harness.edge import ASSET, Rig, source, stamp
from harness.standins import PMC_AREAS, Control

G, R, D = (PMC_AREAS[area] for area in "GRD")
TARGETS = """
    write.weight = { address = "#500", min = 630, max = 740, max_step = 4 }
    write.feed_hold = { address = "R100.3", min = 1, max = 1 }
    write.offset = { address = "D200:i16", min = -500, max = 500, max_step = 2.5 }
    write.override = { address = "G12", min = 0, max = 255 }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return standins.build("fwlib32", tmp_path_factory.mktemp("focas"))


@pytest.fixture
def control(tmp_path, monkeypatch):
    monkeypatch.setenv("STANDIN_FOLDER", str(tmp_path))
    control = standins.device(Control, tmp_path / "cnc")
    control.pmc[G][12], control.pmc[G][30], control.pmc[G][1012] = 255 - 80, 110, 255 - 50
    control.macros[500][:], control.macros[501][:] = (6845, 1), (0, -1)
    return control


def focas(library, keys="", host="cnc", **names):
    return source("focas", f'host = "{host}"\nlibrary = "{library}"\n{keys}', **names)


def test_every_tag_is_read_from_its_place_on_both_paths(journal_plant, library, control):
    keys = 'paths = [1, 2]\nread = { weight = "#500", vacant = "#501" }'
    rig = Rig(journal_plant, focas(library, keys))
    rig.until(
        lambda: rig.values("poll_hz") and {*rig.values("spindle_load")} == {0, 20.5, 41}, "a cycle"
    )
    steady = {
        **{"spindle_speed": 600, "spindle_motor_speed": 1200, "spindle2_load": 2.5, "feed": 150},
        **{"x_load": 8, "z_load": -12.34, "feed_override": 80, "spindle_override": 110},
        **{"program": "SHAFT-7", "block": "N10 G1 Z-20.", "part_count": 17, "mode": "AUTOMATIC"},
        **{"path2_spindle_load": 7.7, "path2_x2_load": 8, "path2_feed_override": 50},
        **{"alarm": 0, "emergency": 0, "weight": 684.5},
    }
    assert {tag: {*rig.values(tag)} for tag in steady} == {k: {v} for k, v in steady.items()}
    assert {*rig.values("tool")} == {1, 2}
    assert {*map(str, rig.values("vacant"))} == {"nan"}
    assert "WARN" not in rig.edge.log()


def test_operations_are_cut_by_tool_though_the_part_counter_is_stuck(
    journal_plant, library, control
):
    job = f'[assets.{ASSET}.breakage]\ntool = "tool"\nrunning = "execution=ACTIVE"'
    rig = Rig(journal_plant, focas(library, "load_hz = 100"), job)
    rig.until(lambda: len([v for v in rig.verdicts() if "tool" in v]) >= 5, "two cycles")
    assert {verdict["tool"] for verdict in rig.verdicts() if "tool" in verdict} == {1, 2}
    assert {*rig.values("part_count")} == {17}


def test_errors_and_slow_calls_cost_only_what_they_touch(journal_plant, library, control):
    control.no_servo_meter = 1
    dead = focas(library, "timeout_s = 30", host="nobody", name="dead")
    rig = Rig(journal_plant, dead + focas(library))
    rig.until(lambda: rig.values("spindle_load"), "readings beside a dead control")
    assert "doing without axis loads: the control lacks this option" in rig.edge.log()
    control.busy_every = 7
    rig.until(lambda: "nan" in map(str, rig.values("spindle_load")), "a bad load")
    control.busy_every, control.delay_ms = 0, 100
    rig.until(lambda: min(rig.values("poll_hz"), default=20) <= 5, "the lower rate to show")
    control.pmc[G][12] = 255 - 60
    rig.until(lambda: 60 in rig.values("feed_override"), "a slow tag")
    assert not rig.gaps()
    assert not rig.values("x_load")


def test_a_power_cut_is_one_gap_and_leaks_no_handle(journal_plant, library, control):
    rig = Rig(journal_plant, focas(library, TARGETS))
    rig.edge.wait_ready()
    control.off, control.boots = 1, 1
    rig.until(lambda: "does not answer" in rig.complaints(), "a complaint")
    assert "does not answer" in rig.order("feed_hold", 1, seq=1)["reason"]
    time.sleep(1.2)
    control.off = 0
    rig.edge.wait_ready()
    rig.until(lambda: rig.gaps() and rig.readings()[-1].tables, "readings")
    assert len(rig.gaps()) == 1
    assert (control.handles, control.pmc[R][100]) == (1, 0)


def test_setpoints_are_written_within_limits_and_read_back(journal_plant, library, control):
    rig = Rig(journal_plant, focas(library, "paths = [1, 2]\n" + TARGETS), assets=None)
    rig.wait_connected()
    control.pmc[R][100] = 0b1000_0001
    control.busy_every = 11

    def outcome(name, value, seq):
        answer = rig.order(name, value, seq)
        return answer["status"], answer.get("value")

    assert outcome("weight", 686.25, 1) == ("applied", 686.25)
    assert outcome("weight", 720, 2) == ("clamped", 690.25)
    assert outcome("weight", 741, 3) == ("rejected", None)
    assert control.macros[500][:] == [690_250_000, 6]
    assert outcome("feed_hold", 0, 1) == ("rejected", None)
    assert outcome("feed_hold", 1, 2) == ("applied", 1)
    assert control.pmc[R][100] == 0b1000_1001
    assert outcome("offset", -9, 1) == ("clamped", -2)
    assert control.pmc[D][200:203] == [0xFE, 0xFF, 0]
    assert "the device holds 175" in rig.order("override", 200, 1)["reason"]
    control.protect = 1
    assert "protected" in rig.order("weight", 690, 4)["reason"]


def test_old_setpoints_are_refused_across_a_crash(journal_plant, library, control):
    rig = Rig(journal_plant, focas(library, TARGETS), assets=None)
    rig.wait_connected()
    assert "expired" in rig.order("weight", 685, 9, life_s=-1)["reason"]
    assert rig.order("weight", 685, 9)["status"] == "applied"
    rig.edge.restart()
    rig.wait_connected()
    assert "repeats" in rig.order("weight", 686, 9)["reason"]
    assert "later" in rig.order("weight", 686, 8)["reason"]
    assert "retained" in rig.order("weight", 686, 10, retain=True)["reason"]
    control.delay_ms = 400
    assert "expired" in rig.order("weight", 686, 11, life_s=0.3)["reason"]
    assert control.writes == 1


def test_the_heartbeat_beats_only_while_takt_is_watching(journal_plant, library, control):
    rig = Rig(journal_plant, focas(library, 'heartbeat.address = "#510"'), assets=None)
    rig.wait_connected()

    def announce(watching, life_s):
        job = {"mode": "auto", "watching": watching, "unanswered": 0}
        status = {"time": stamp(0), "expires_at": stamp(life_s), "gaps": 0, "commands": []}
        rig.client.publish(rig.topic("status"), {**status, "jobs": {"breakage": job}})

    def stands_still():
        before = control.writes
        time.sleep(1.1)
        return control.writes == before

    announce(False, 60)
    assert stands_still()
    announce(True, 60)
    for mantissa in (100_000_000, 0):
        rig.until(lambda wanted=mantissa: control.macros[510][0] == wanted, "a beat")
    announce(True, 0.2)
    rig.until(stands_still, "the status to expire")


def test_the_probe_prints_settings_that_run(journal_plant, library, control):
    found = run("takt-edge", "probe", f"focas://cnc?library={library}").stdout
    for fact in ("path 2: FANUC 31i-TT", "z_load = -12.34", "poll_hz = "):
        assert fact in found
    assert tomllib.loads(found)["sources"]["machine1"]["focas"]["paths"] == [1, 2]
    assert (control.handles, control.writes) == (0, 0)
    Rig(journal_plant, found, "[assets.machine1]").edge.wait_ready()


def test_a_library_that_cannot_be_used_is_named(tmp_path, control):
    wide = standins.build("fwlib32", tmp_path, "-DLONG=int64_t")
    for library, cause in [(wide, "64-bit `long`"), (tmp_path / "none.so", "none.so: cannot open")]:
        done = run("takt-edge", "probe", f"focas://cnc?library={library}", check=False)
        assert done.returncode == 1
        assert cause in done.stderr
