"""The chart on a real node, against Mosquitto and Kafka with logins and ACLs."""

import itertools
import json
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from http.client import HTTPConnection

import pytest

from cluster.conftest import LATHES
from cluster.node import kubectl, listed
from cluster.release import Release
from harness import archive, helm, lathe
from harness.locked import password
from harness.mqtt import Client
from harness.plant import Plant
from harness.process import wait_until

PODS = 7
# Under load, two lathes go through takt-edge and one publishes JSON. The last has no model.
EDGED, PUBLISHING, SPARE = LATHES[:2], LATHES[2], LATHES[3]
# It is a question here whether a hold comes at all, and not how soon on a busy machine.
ASSETS = "".join(lathe.asset("models/lathe", name=it) + "lifetime_s = 60\n" for it in LATHES[:3])
ASSETS += f'[assets.{SPARE}.breakage]\nsignals = ["spindle_load"]\nmode = "auto"\nlifetime_s = 60\n'
# The lathes run slowly, so that a small machine keeps up beside the node.
SPEED = 0.2
CYCLES = [lathe.cycle(100 + number, broken=number == 2) for number in range(5)]


def topic(asset, channel):
    return f"takt/v1/north/{asset}/{channel}"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return lathe.train(tmp_path_factory.mktemp("lathe"))


@pytest.fixture(scope="module")
def release(mosquitto, kafka, node, authority, model, tmp_path_factory):
    brokers = {"mqtt": {"url": mosquitto.url}, "kafka": {"brokers": [kafka.sasl_plaintext]}}
    release = Release(tmp_path_factory.mktemp("release"), {"plant": ASSETS, **brokers})
    release.token = release.provide(authority, model)
    try:
        release.helm("install")
    except helm.HelmError as error:
        error.add_note(kubectl("describe", "pods"))
        raise
    return release


@pytest.fixture
def connect(mosquitto, authority):
    return lambda user: Client(mosquitto.port, login=(user, password(user)), trust=authority.file)


@pytest.fixture
def heard(connect):
    with connect("dashboard") as client:
        for channel in ("verdicts/+", "setpoints/+", "status"):
            client.subscribe(topic("+", channel))
        yield client


def break_a_tool(connect, heard):
    with connect(SPARE) as device:
        lathe.publish(device, topic(SPARE, "tags"), lathe.cycle(1, broken=True))
        return heard.wait_for(topic(SPARE, "setpoints/feed_hold")).json


def restarts(release):
    return sum(pod["status"]["containerStatuses"][0]["restartCount"] for pod in release.pods())


@pytest.fixture(scope="module")
def promoted(release, model):
    """The spare lathe gets its model as docs/install.md says."""
    bridge = release.pods("bridge")[0]["metadata"]["name"]
    kubectl("cp", model, f"{bridge}:/tmp/new")
    kubectl("exec", bridge, "--", "takt", "model", "promote", SPARE, "/tmp/new", "--by", "test")
    return json.loads((model / "model.json").read_text())["version"]


def test_a_setpoint_comes_out_of_the_pods(release, promoted, connect, heard):
    release.wait_for(PODS)
    heard.wait_for(
        topic(SPARE, "status"), lambda it: promoted in it.json["jobs"]["breakage"].values()
    )
    hold = break_a_tool(connect, heard)
    assert (hold["value"], hold["subject"], hold["model"]) == (1, "T7", promoted)

    wait_until(lambda: archive.rows(release.store, "setpoints"), "the archive", every_s=1)
    wait_until(lambda: list(release.store.glob("checkpoints/*")), "a checkpoint for replays", 90, 1)
    query = "select count(distinct id) as holds from setpoints"
    counted = kubectl("exec", "deploy/takt-archive", "--", "takt", "sql", "--format=csv", query)
    assert counted.split() == ["holds", "1"]
    assert password("takt") not in release.logs() + helm.helm("get", "all", "takt")


def test_the_services_lead_to_the_metrics_and_to_a_console_that_asks_for_a_login(release):
    def addresses(service):
        (found,) = listed("endpointslices", f"--selector=kubernetes.io/service-name={service}")
        return [(it["addresses"][0], found["ports"][0]["port"]) for it in found["endpoints"]]

    def get(address, path, **headers):
        link = HTTPConnection(*address, timeout=60)
        link.request("GET", path, headers=headers)
        return link.getresponse().read().decode()

    ready = [
        get(it, "/metrics").count('takt_ready{site="north"} 1') for it in addresses("takt-metrics")
    ]
    assert ready == [1] * PODS
    (console,) = addresses("takt-console")
    assert SPARE not in get(console, "/")
    assert SPARE in get(console, "/", Authorization=f"Bearer {release.token}")


def test_helm_test_passes(release):
    said = helm.helm("test", "takt", "--logs")
    assert all(name in said for name in LATHES), said


def test_a_mistake_in_the_settings_is_named_and_replaces_nothing(release):
    def state():
        return release.names(), kubectl("get", "configmap/takt-score", "--output=jsonpath={.data}")

    before = state()
    with pytest.raises(helm.HelmError, match="unknown key `signls`"):
        release.helm("upgrade", plant=ASSETS + 'signls = ["load"]\n')
    assert state() == before


@contextmanager
def load(plant, authority, connect):
    """Three lathes, for half an hour at most. Gives the JSON rows that have been sent."""
    files = [lathe.write(plant.folder / f"{at}.csv", rows) for at, rows in enumerate(CYCLES)]
    for name in EDGED:
        keys = f'ca_file = "{authority.file}"\nusername = "{name}"\npassword_env = "PASSWORD"'
        plant.start_edge(
            lathe.player(files * 22, SPEED, name),
            name=name,
            mqtt_url=plant.mqtt_url.replace("mqtt:", "mqtts:"),
            mqtt_keys=keys,
            env={"PASSWORD": password(name)},
        )
    sent, stop = [], threading.Event()

    def publish():
        start = time.time()
        for rows in itertools.takewhile(lambda _: not stop.is_set(), CYCLES * 22):
            for row in rows:
                elapsed_s = len(sent) / lathe.RATE_HZ
                time.sleep(max(0, start + elapsed_s / SPEED - time.time()))
                device.publish(
                    topic(PUBLISHING, "tags"), lathe.message(row, start + elapsed_s), wait=False
                )
                sent.append(row)

    with connect(PUBLISHING) as device:
        publisher = threading.Thread(target=publish)
        publisher.start()
        try:
            yield sent
        finally:
            stop.set()
            publisher.join()
        device.publish(topic(PUBLISHING, "tags"), {"values": {"ended": 1}})


def test_scaling_and_an_upgrade_under_load_lose_and_reorder_nothing(
    release, mosquitto, authority, connect, heard, tmp_path, capsys
):
    def operations(name):
        return [it for it in heard.distinct(topic(name, "verdicts/breakage")) if "elapsed_s" in it]

    def let_a_part_pass():
        counts = {name: len(operations(name)) + 3 for name in (*EDGED, PUBLISHING)}
        wait_until(
            lambda: all(len(operations(it)) >= counts[it] for it in counts), "parts", 240, 0.5
        )

    def scores_a_partition(pod):
        path = f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}:8080/proxy/metrics"
        return "takt_lag_records{" in kubectl("get", f"--raw={path}")

    with Plant(tmp_path, mosquitto, site="north") as plant, load(plant, authority, connect) as sent:
        let_a_part_pass()
        for replicas in (3, 1):
            release.helm("upgrade", services={"score": {"replicas": replicas}}, check=False)
            release.wait_for(replicas, "score")
            wait_until(lambda: all(map(scores_a_partition, release.pods("score"))), "work", 240, 1)
            let_a_part_pass()
        old = release.names()
        release.helm("upgrade", plant=ASSETS + "[assets.meter]\n", check=True)
        release.wait_for(PODS)
        assert not old & release.names()
        let_a_part_pass()
        judged = {name: operations(name) for name in EDGED}
        statuses = {name: heard.messages(topic(name, "status")) for name in LATHES[:3]}
    assert restarts(release) == 0

    # The JSON lathe is checked to its last row, and the others as far as they had come.
    total = 3 * len(sent) // len(CYCLES[0])
    wait_until(lambda: len(operations(PUBLISHING)) >= total, "the last verdict", 240, 0.5)
    judged[PUBLISHING] = operations(PUBLISHING)
    story = [(f"T{tool}", "ok") for _ in CYCLES for tool, _, _ in lathe.OPERATIONS]
    story[7] = ("T7", "alarm")
    played = [round(row[0], 3) for rows in CYCLES for row in rows] * 22
    holds = samples = 0
    for name, verdicts in judged.items():
        assert [(it["subject"], it["verdict"]) for it in verdicts] == (story * 22)[: len(verdicts)]
        times = [datetime.fromisoformat(verdict["time"]) for verdict in verdicts]
        assert times == sorted(times)
        assert {status.json["gaps"] for status in statuses[name]} == {0}

        least = (
            len(sent) if name == PUBLISHING else len(verdicts) // 3 * len(CYCLES[0]) - lathe.PAUSE
        )

        def archived(name=name, least=least):
            rows = archive.rows(release.store, "readings")
            loads = [
                it["value"] for it in rows if (it["asset"], it["tag"]) == (name, "spindle_load")
            ]
            return len(loads) >= least and loads

        loads = wait_until(archived, f"the archive to have {least} samples of {name}", 120, 2)
        assert loads == pytest.approx(played[: len(loads)], abs=1e-3)
        samples += len(loads)

        seqs = [hold["seq"] for hold in heard.distinct(topic(name, "setpoints/feed_hold"))]
        assert seqs == sorted(set(seqs))
        # The JSON lathe's times fall behind at this speed, so it is stale and moves nothing.
        if name != PUBLISHING:
            assert len(seqs) >= sum(verdict["verdict"] == "alarm" for verdict in verdicts) > 0
        holds += len(seqs)

    pairs = (pair for each in statuses.values() for pair in itertools.pairwise(each))
    pause_s = max(later.arrived - earlier.arrived for earlier, later in pairs)
    with capsys.disabled():
        print(f"\n{samples} samples, {sum(map(len, judged.values()))} verdicts, {holds} holds;")
        print(f"the longest time between two statuses, which is 1 s at rest: {pause_s:.1f} s")


def test_an_outage_of_the_brokers_makes_pods_unready_and_restarts_none(
    release, promoted, mosquitto, kafka, connect, heard
):
    pods = release.names()
    probe = release.pods()[0]["spec"]["containers"][0]["livenessProbe"]
    mosquitto.terminate()
    kafka.open.broker.terminate()
    # The console stays ready, to tell people that nothing is watched.
    for service in ("bridge", "segment", "score", "decide", "archive"):
        release.wait_for(len(release.pods(service)), service, ready=False)
    # Long enough for a liveness probe that failed with them to have had its effect.
    time.sleep(probe["periodSeconds"] * (probe["failureThreshold"] + 1))
    with pytest.raises(RuntimeError, match="ended with 1"):
        kubectl("exec", "deploy/takt-bridge", "--", "takt", "status", "--wait", "2")
    mosquitto.start()
    kafka.open.broker.start()
    release.wait_for(PODS)
    assert (release.names(), restarts(release)) == (pods, 0)
    heard.clear()
    heard.wait_for(topic(SPARE, "status"))
    assert break_a_tool(connect, heard)["model"] == promoted
