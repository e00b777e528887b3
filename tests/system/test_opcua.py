"""takt-edge against Python's asyncua server."""

import math
import shutil
import time
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from asyncua import ua

from harness import lathe
from harness.commands import run
from harness.opcua import LOGIN, UaServer, address
from harness.process import free_port, wait_until
from harness.readings import readings, series

POLICY = ua.SecurityPolicyType


@pytest.fixture(scope="module")
def server():
    with UaServer() as server:
        yield server


class Edge:
    """takt-edge with one source, and what it sends."""

    def __init__(self, plant, url, keys, *, tags=(), jobs="", security="none", env=None):
        plant.configure(f"[assets.lathe1]\n{jobs}")
        self.plant, self.client = plant, plant.client()
        for channel in ("readings/+", "applied/+"):
            self.client.subscribe(self.topic(channel))
        plant.start()
        nodes = "".join(f'tags.{name} = "{address(name)}"\n' for name in tags)
        self.process = plant.start_edge(
            '[sources.plc]\nasset = "lathe1"\n[sources.plc.opcua]\n'
            f'url = "{url}"\nsecurity = "{security}"\n{nodes}{keys}',
            wait=False,
            env=env,
        )
        self.seq = 0

    def topic(self, channel):
        return self.plant.topic("lathe1", channel)

    def readings(self):
        return readings(self.client.messages(self.topic("readings/+")))

    def values(self, tag):
        return [value for _, value in series(self.readings(), tag)]

    def gaps(self):
        return [reading.gap for reading in self.readings() if reading.gap]

    def wait_for(self, tag, value):
        self.process.wait_until(lambda: self.values(tag)[-1:] == [value], f"send {tag} = {value}")

    def wait_to_say(self, text):
        self.process.wait_until(lambda: text in self.process.log(), f"say {text!r}")

    def order(self, name, value):
        """Sends a setpoint, and gives the answer on `applied/`."""
        self.seq += 1
        now, key = datetime.now(UTC), str(self.seq)
        times = {
            "issued_at": now.isoformat(),
            "expires_at": (now + timedelta(seconds=30)).isoformat(),
        }
        setpoint = {"id": key, "seq": self.seq, "name": name, "value": value, "reason": "", **times}
        self.client.publish(self.topic(f"setpoints/{name}"), setpoint)
        return self.client.wait_for(self.topic("applied/+"), lambda it: it.json["id"] == key).json


def test_every_kind_of_value_comes_with_its_source_time(journal_plant, server):
    tags = {"count": 0, "door": True, "state": "IDLE", "zones": [1.5, 2.5]}
    server.add({**tags, "lab": 0.0, "shake": [0.0]})
    keys = f"""
        events.lab = "{address("lab")}"
        waveforms.shake = {{ address = "{address("shake")}", rate = 10000 }}
    """
    edge = Edge(journal_plant, server.url, keys, tags=tags)
    edge.wait_for("state", "IDLE")
    server.set({"state": "RUN"})
    edge.wait_for("state", "RUN")

    # A burst, from a controller whose clock is an hour ahead.
    start_s = int(time.time()) + 3600
    for count in range(1, 51):
        server.set({"count": count}, start_s + count / 8)
    server.set({"lab": 104.5}, start_s - 180)
    for block in (1, 2):
        server.set({"shake": [block * 5000.0 + at for at in range(5000)]}, start_s + block / 2)
    edge.wait_for("shake", 14999)

    found = edge.readings()
    first_seen = {count: time_ns for time_ns, count in reversed(series(found, "count")) if count}
    assert first_seen == {count: start_s * 10**9 + count * 125_000_000 for count in range(1, 51)}
    assert series(found, "lab") == [((start_s - 180) * 10**9, 104.5)]
    assert series(found, "shake") == [
        (start_s * 10**9 + (at + 1) * 100_000, 5000 + at) for at in range(10_000)
    ]
    assert (set(edge.values("door")), set(edge.values("zones[1]"))) == ({1}, {2.5})
    own = server.subscriptions()[-1]
    assert edge.process.terminate() == 0
    assert own not in server.subscriptions()


def test_a_bad_node_spoils_no_other_and_is_read_once_it_is_well(journal_plant, server):
    server.add({"sound": 1.0, "flaky": 2.0})
    edge = Edge(journal_plant, server.url, "", tags=["sound", "flaky", "absent"])
    edge.wait_for("flaky", 2)
    server.set({"flaky": ua.StatusCode(ua.StatusCodes.BadSensorFailure)})
    wait_until(lambda: math.isnan(edge.values("flaky")[-1]), "a bad value")
    assert math.isnan(edge.values("absent")[0])
    assert f"absent ({address('absent')}) cannot be read: BadNodeIdUnknown" in edge.process.log()
    assert not edge.process.ready()

    server.set({"flaky": 3.0})
    server.add({"absent": 4.0})
    edge.wait_for("absent", 4)
    edge.process.wait_ready()
    assert (edge.values("flaky")[-1], set(edge.values("sound")), edge.gaps()) == (3, {1}, [])


def test_setpoints_are_written_in_each_nodes_type(journal_plant, server):
    kinds = ua.VariantType
    server.add({"real": ua.Variant(0, kinds.Float), "word": ua.Variant(0, kinds.Int16)})
    server.add({"flag": False})
    server.add({"locked": 5.0}, writable=False)
    keys = "".join(
        f'write.{name} = {{ address = "{address(name)}", min = 0, max = 50000 }}\n'
        for name in ("real", "word", "flag", "locked", "gone")
    )
    edge = Edge(journal_plant, server.url, keys, tags=["word"])
    edge.wait_for("word", 0)
    for name, value, held in [
        ("real", 684.3, ua.Variant(pytest.approx(684.3), kinds.Float)),
        ("word", 684.6, ua.Variant(685, kinds.Int16)),
        ("flag", 1, ua.Variant(True, kinds.Boolean)),
    ]:
        answer = edge.order(name, value)
        assert (answer["status"], answer["value"]) == ("applied", held.Value)
        assert (server.get(name).Value, server.get(name).VariantType) == (
            held.Value,
            held.VariantType,
        )
    for name, value, reason in [
        ("word", 40000, "Int16, cannot hold 40000"),
        ("real", 50001, "outside the limits"),
        ("locked", 1, "the server refused the write"),
        ("gone", 1, "BadNodeIdUnknown"),
    ]:
        answer = edge.order(name, value)
        assert answer["status"] == "rejected"
        assert reason in answer["reason"]
    edge.wait_for("word", 685)


def test_a_broken_tool_is_held_and_the_heartbeat_ends_with_takt(journal_plant, server, lathe_model):
    server.add({"spindle_load": 0.0, "tool": 2, "running": 0, "hold": False, "beat": False})
    keys = f"""
        period_ms = 10
        write.feed_hold = {{ address = "{address("hold")}", min = 0, max = 1 }}
        heartbeat.address = "{address("beat")}"
    """
    edge = Edge(journal_plant, server.url, keys, tags=lathe.TAGS, jobs=lathe.asset(lathe_model))

    def wait_for_beats():
        for level in (True, False, True):
            wait_until(lambda level=level: server.get("beat").Value == level, "the heartbeat")

    wait_for_beats()

    # Once the tool is gone the load is constant, so the server reports nothing more.
    start_s = time.time()
    for index, row in enumerate([*lathe.cycle(200)[: lathe.BREAK_ROW], (5.0, 7, 1)]):
        due_s = start_s + index / lathe.RATE_HZ
        time.sleep(max(0, due_s - time.time()))
        assert not server.get("hold").Value
        server.set(dict(zip(lathe.TAGS, row, strict=True)), due_s)
    wait_until(lambda: server.get("hold").Value, "the hold")
    alarm = edge.client.wait_for(edge.topic("verdicts/+"), lambda it: it.json["verdict"] == "alarm")
    assert "T7" in alarm.json["reason"]

    def stands_still():
        level = server.get("beat").Value
        return all(time.sleep(0.1) or server.get("beat").Value == level for _ in range(12))

    wait_for_beats()
    journal_plant["takt"].kill()
    wait_until(stands_still, "the heartbeat to stop")


def test_a_deleted_subscription_is_noticed_and_made_anew(journal_plant, server):
    server.add({"level": 1.0})
    edge = Edge(journal_plant, server.url, "", tags=["level"])
    edge.wait_for("level", 1)
    server.delete_subscriptions()
    server.set({"level": 2.0})
    edge.wait_for("level", 2)
    (gap,) = edge.gaps()
    assert "the subscription has" in gap


def test_a_server_that_starts_late_or_restarts_with_other_indexes_is_found(journal_plant):
    port = free_port()
    keys = f'write.speed = {{ address = "{address("speed")}", min = 0, max = 9 }}'
    edge = Edge(journal_plant, f"opc.tcp://127.0.0.1:{port}", keys, tags=["speed"])
    edge.wait_to_say("no OPC UA server answers")
    for life in (1, 2):
        with UaServer(port=port, namespaces_before=life) as server:
            server.add({"speed": float(life)})
            edge.wait_for("speed", life)
            assert edge.order("speed", 7)["status"] == "applied"
            assert server.get("speed").Value == 7
        wait_until(lambda life=life: len(edge.gaps()) == life, "a gap")
        assert edge.order("speed", 8)["status"] == "rejected"


def test_an_encrypted_session_needs_trust_both_ways_and_the_password(
    journal_plant, tmp_path, monkeypatch
):
    policies = [POLICY.Basic256Sha256_SignAndEncrypt, POLICY.Basic256Sha256_Sign]
    with UaServer(pki=tmp_path, policies=policies) as server:
        server.add({"secret": 42.0})
        keys = f'username = "{LOGIN[0]}"\npassword_env = "PLC"'
        edge = Edge(
            journal_plant,
            server.url,
            keys,
            tags=["secret"],
            security="encrypt",
            env={"PLC": LOGIN[1]},
        )
        pki = journal_plant.folder / "pki"
        edge.wait_to_say("the server's certificate is not trusted")
        (rejected,) = (pki / "rejected").iterdir()
        assert rejected.name in edge.process.log()
        assert (pki / "private").stat().st_mode & 0o077 == 0

        shutil.copy(rejected, pki / "trusted")
        edge.wait_to_say("does the server trust this client's certificate")
        assert not edge.values("secret")
        server.clients.append(pki / "own" / "cert.der")
        edge.wait_for("secret", 42)
        assert LOGIN[1] not in edge.process.log()

        def probe(password, *options):
            monkeypatch.setenv("TAKT_OPCUA_PASSWORD", password)
            return run("takt-edge", "probe", server.url, "--pki-dir", pki, *options, check=False)

        login = ("--username", LOGIN[0])
        assert "secret = 42 " in probe(LOGIN[1], *login, "--security", "sign").stdout
        assert "refused the login" in probe("wrong", *login).stderr
        assert "needs a `username`" in probe("").stderr


def test_security_is_never_given_up_unasked(journal_plant, server, monkeypatch):
    edge = Edge(journal_plant, server.url, "", tags=["any"], security="encrypt")
    edge.wait_to_say('does not offer the `security` that is set, but: "none"')
    monkeypatch.setenv("TAKT_OPCUA_PASSWORD", LOGIN[1])
    probe = run("takt-edge", "probe", server.url, "--username", LOGIN[0], check=False)
    assert "the password would be exposed" in probe.stderr


def test_what_probe_prints_can_be_run(journal_plant, server):
    server.add({"Oil temp. (°C)": 41.5, "blob": b"\x00"})
    printed = run("takt-edge", "probe", server.url, cwd=journal_plant.folder).stdout
    assert "Oil_temp____C_ = 41.5 (Double, 0.0 changes a second)" in printed
    tags = tomllib.loads(printed)["sources"]["machine1"]["opcua"]["tags"]
    assert (tags["Oil_temp____C_"], "blob" in tags) == (address("Oil temp. (°C)"), False)
    journal_plant.configure("[assets.machine1]")
    journal_plant.start()
    journal_plant.start_edge(printed)
