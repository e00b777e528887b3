"""Outages, losses and bad messages on the way from the edge to the log."""

import shutil

from harness import lathe
from harness.commands import takt
from harness.plant import Plant
from harness.process import wait_until
from harness.proxy import Proxy
from harness.servers import Kafka, run_mosquitto

SIMULATOR = '[sources.cnc]\nasset = "lathe1"\n[sources.cnc.simulator.lathe]\n'


def findings(client, plant, count):
    verdicts = client.wait_for_distinct(plant.topic("lathe1", "verdicts/breakage"), count)
    return [verdict["verdict"] for verdict in verdicts]


def test_services_wait_for_their_brokers(tmp_path, mosquitto, kafka, lathe_model):
    host, port = kafka.brokers.rsplit(":", 1)
    kafka_port = int(port) if host == "127.0.0.1" else None
    with Proxy(mosquitto.port) as to_mqtt, Proxy(kafka_port or mosquitto.port) as to_kafka:
        to_mqtt.cut()
        to_kafka.cut()
        # A Kafka elsewhere cannot be put behind the proxy, so only Mosquitto is late then.
        late_kafka = Kafka(f"127.0.0.1:{to_kafka.port}") if kafka_port else kafka
        with Plant(tmp_path, mosquitto, late_kafka) as plant:
            plant.configure(lathe.asset(lathe_model), mqtt_url=to_mqtt.url)
            file = lathe.write(plant.folder / "part.csv", lathe.cycle(100))
            edge = plant.start_edge(lathe.player([file], 10), mqtt_url=to_mqtt.url, wait=False)
            service = plant.start(wait=False)
            service.wait_until(lambda: "WARN" in service.log(), "say what it waits for")
            assert service.get("/healthz")[0] == 200
            assert service.get("/readyz")[0] == 503
            client = plant.client()
            to_kafka.restore()
            to_mqtt.restore()
            assert findings(client, plant, 3) == ["ok"] * 3
            assert edge.wait() == 0
            service.wait_ready()


def test_a_backlog_survives_a_killed_edge_and_is_scored_but_moves_nothing(plant, lathe_model):
    plant.configure(lathe.asset(lathe_model) + "lifetime_s = 600\n")
    file = lathe.write(plant.folder / "part.csv", lathe.cycle(200, broken=True))
    edge = plant.start_edge(lathe.player([file], float("inf")), wait=False)
    edge.wait_until(lambda: spooled(edge) > 5000, "spool it")
    edge.kill()

    client = plant.client()
    service = plant.start()
    assert plant.start_edge(lathe.player([]), wait=False).wait() == 0
    assert findings(client, plant, 3)[:3] == ["ok", "alarm", "ok"]
    wait_until(lambda: service.metric("takt_gaps_total") == 1, "the gap of the unclean boot")
    assert not client.messages(plant.topic("lathe1", "setpoints/+"))


def spooled(edge):
    try:
        return edge.metric("takt_edge_spool_bytes")
    except OSError:
        return 0


def test_no_reading_is_lost_when_mosquitto_dies_in_mid_cut(tmp_path, lathe_model):
    with run_mosquitto(tmp_path) as broker, Plant(tmp_path, broker) as plant:
        plant.configure(lathe.asset(lathe_model))
        service = plant.start()
        files = [lathe.write(plant.folder / f"{s}.csv", lathe.cycle(s)) for s in (100, 101)]
        edge = plant.start_edge(lathe.player(files, speed=2))
        wait_until(lambda: service.metric("takt_verdicts_total") > 0, "the first verdict")
        broker.restart()
        assert edge.wait() == 0
        wait_until(lambda: service.metric("takt_verdicts_total") >= 6, "all verdicts")
        assert service.metric("takt_verdicts_total", verdict="ok") == 6
        assert service.metric("takt_gaps_total") == 0


def test_a_full_spool_travels_as_a_gap(journal_plant, lathe_model):
    plant = journal_plant
    plant.configure(lathe.asset(lathe_model))
    rows = [row for seed in range(200) for row in lathe.cycle(seed % 20)]
    file = lathe.write(plant.folder / "shift.csv", rows)
    edge = plant.start_edge(lathe.player([file], float("inf")), wait=False)
    edge.kill()
    shutil.rmtree(plant.folder / "edge-data", ignore_errors=True)
    config = plant.folder / "edge.toml"
    config.write_text("spool_mb = 1\n" + config.read_text())
    edge.start()
    edge.wait_until(
        lambda: spooled(edge) and edge.metric("takt_edge_batches_total") > len(rows) // 4096,
        "play it all",
    )
    assert spooled(edge) <= 1 << 20

    service = plant.start()
    assert edge.wait() == 0
    wait_until(lambda: service.metric("takt_gaps_total") == 1, "the gap")
    # The 600 operations take 2 MiB, so nearly half of them were kept.
    wait_until(lambda: 250 < service.metric("takt_verdicts_total", verdict="ok") < 300, "the rest")
    assert service.metric("takt_verdicts_total", verdict="alarm") == 0


def test_a_second_edge_that_claims_a_source_is_refused(journal_plant):
    plant = journal_plant
    plant.configure('[assets.lathe1.breakage]\nsignals = ["spindle_load"]\ntool = "tool"\n')
    plant.start()
    client = plant.client()
    first = plant.start_edge(SIMULATOR)
    second = plant.start_edge(SIMULATOR, name="twin", wait=False)
    second.wait_until(lambda: "another running takt-edge" in second.log(), "be refused")
    assert first.ready()
    assert not second.ready()
    verdict = client.wait_for(plant.topic("lathe1", "verdicts/breakage")).json
    assert verdict["verdict"] == "unknown"
    assert "learning" in verdict["reason"]


def test_check_reports_every_mistake_with_its_line(tmp_path):
    (tmp_path / "plant.toml").write_text(
        '[mqtt]\nurl = "broker"\n[assets.lathe1.breakage]\nmodel = "nowhere"\nsignal = "load"\n'
    )
    for command in ("check", "run"):
        done = takt(command, cwd=tmp_path, check=False)
        assert done.returncode == 1
        assert [line.split(": ")[:2] for line in done.stderr.splitlines()] == [
            ["plant.toml:2", "mqtt.url"],
            ["plant.toml:4", "assets.lathe1.breakage.model"],
            ["plant.toml:5", "assets.lathe1.breakage.signal"],
        ]
