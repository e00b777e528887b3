"""The SHDR client, against a simulated adapter."""

import time
import tomllib

from harness.commands import run
from harness.devices import Adapter
from harness.edge import ASSET, Rig, source
from harness.process import LOOPBACK

LOG = b"""\
* shdrVersion: 2\r
2027-01-02T08:00:00Z|pexecution|READY|p1CurrentTool|7|S1load|UNAVAILABLE\r
2027-01-02T08:00:00Z|system|NORMAL||||
2027-01-02T08:00:01Z|pexecution|ACTIVE|S1load|20
2027-01-02T03:00:00Z|@ASSET@|7|CuttingTool|--multiline--A
<Tool>|S1load|99|x|y</Tool>
--multiline--A
2027-01-02T08:00:03Z|p1CurrentTool||S1load|0
2027-01-02T08:00:04Z|p1CurrentTool|12|S1load|35.5
2027-01-02T08:00:07|pexecution|READY|S1load|1
"""
TAGS = 'tags = { spindle_load = "S1load", tool = "p1CurrentTool", execution = "pexecution" }'


def shdr(adapter):
    return source("shdr", f'host = "{LOOPBACK}"\nport = {adapter.port}\n{TAGS}')


def test_changes_become_steady_rows_and_operations_by_tool(journal_plant):
    with Adapter(LOG) as adapter:
        job = f'[assets.{ASSET}.breakage]\ntool = "tool"\nrunning = "execution=ACTIVE"'
        rig = Rig(journal_plant, shdr(adapter), job)
        rig.until(lambda: 12 in [verdict.get("tool") for verdict in rig.verdicts()], "verdicts")
        assert [verdict["tool"] for verdict in rig.verdicts() if "tool" in verdict] == [7, 12]
        time.sleep(0.5)
        # Without a heartbeat nothing vouches for the time after the last line.
        assert rig.values("spindle_load")[10:] == [20] * 20 + [0] * 10 + [35.5] * 30 + [1]


def test_a_quiet_machine_gives_rows_and_a_dead_link_a_gap(journal_plant):
    with Adapter(LOG, heartbeat_ms=1000) as adapter:
        rig = Rig(journal_plant, shdr(adapter))
        rig.until(lambda: rig.values("spindle_load").count(1) > 5, "held values")
        adapter.frozen = True
        rig.until(rig.gaps, "a gap")
        assert "fallen silent" in rig.gaps()[0]


def test_the_probe_lists_keys_and_proposes_tags():
    with Adapter(LOG, heartbeat_ms=10_000) as adapter:
        found = run("takt-edge", "probe", f"shdr://{LOOPBACK}:{adapter.port}").stdout
    assert 'system = "NORMAL"' in found
    tags = tomllib.loads(found)["sources"]["machine1"]["shdr"]["tags"]
    assert tags == {"S1load": "S1load", "tool": "p1CurrentTool", "execution": "pexecution"}
    gone = run("takt-edge", "probe", f"shdr://{LOOPBACK}:{adapter.port}", check=False)
    assert "refused" in gone.stderr
