"""What the metrics and the probes say when a machine, a service or a broker fails."""

import signal
import time

from prometheus_client.parser import text_string_to_metric_families

from harness import lathe
from harness.plant import Plant
from harness.process import wait_until
from harness.servers import run_kafka, run_mosquitto

WATCHING, SILENT, NO_STATUS = 1, 4, 5


def by_asset(service, name):
    """Unlike `Service.metric`, it tells a missing series from 0."""
    families = text_string_to_metric_families(service.get("/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {sample.labels["asset"]: sample.value for sample in samples}


def test_a_dead_machine_and_a_dead_step_show_as_dead(plant, lathe_model):
    plant.configure(lathe.asset(lathe_model))
    plant.start_apart()
    bridge, client = plant["bridge"], plant.client()
    assert by_asset(bridge, "takt_verdicts_total") == {"lathe1": 0}
    assert by_asset(bridge, "takt_unanswered_events_total") == {"lathe1": 0}

    def shows(name, value):
        return lambda: by_asset(bridge, name) == {"lathe1": value}

    files = [lathe.write(plant.folder / "part.csv", lathe.cycle(100))] * 50
    edge = plant.start_edge(lathe.player(files))
    wait_until(lambda: by_asset(bridge, "takt_score"), "a score")
    wait_until(shows("takt_state", WATCHING), "the job to watch")
    edge.kill()
    wait_until(shows("takt_state", SILENT), "the machine to show as silent")
    wait_until(lambda: not by_asset(bridge, "takt_score"), "its score to go")
    assert 4 < time.time() - bridge.metric("takt_last_reading_timestamp_seconds") < 300

    client.publish(plant.topic("lathe1", "tags"), lathe.message((5.0, 2, 0), time.time() + 3600))
    wait_until(lambda: 3500 < bridge.metric("takt_clock_skew_seconds") <= 3601, "the wrong clock")
    plant["score"].kill()
    wait_until(shows("takt_state", NO_STATUS), "the dead step to show")
    assert bridge.ready()


def test_an_asset_that_moves_takes_its_gauges_along_and_is_counted_once(plant, lathe_model):
    assets = [f"lathe{number}" for number in range(8)]
    plant.configure("".join(lathe.asset(lathe_model, name=asset) for asset in assets))
    plant.start_apart()
    first, client = plant["bridge"], plant.client()
    for asset in assets:
        lathe.publish(client, plant.topic(asset, "tags"), lathe.cycle(100, broken=True), age_s=60)
    wait_until(lambda: first.metric("takt_verdicts_total") == 3 * len(assets), "all verdicts")
    alarms = by_asset(first, "takt_last_alarm_timestamp_seconds")
    assert sorted(alarms) == assets

    second = plant.start("bridge", name="second")
    moved = wait_until(lambda: by_asset(second, "takt_last_alarm_timestamp_seconds"), "a move")
    stayed = by_asset(first, "takt_last_alarm_timestamp_seconds")
    assert stayed
    assert not moved.keys() & by_asset(first, "takt_state").keys()
    assert {**stayed, **moved} == alarms
    client.clear()
    for asset in assets:
        client.wait_for(plant.topic(asset, "status"))
    assert first.metric("takt_verdicts_total", verdict="alarm") == len(assets)
    assert by_asset(second, "takt_verdicts_total").keys() == moved.keys()
    assert second.metric("takt_verdicts_total") == 0


def test_a_broker_that_stays_connected_but_does_nothing_makes_takt_unready_and_no_more(tmp_path):
    with (
        run_mosquitto(tmp_path) as mqtt,
        run_kafka(tmp_path) as kafka,
        Plant(tmp_path, mqtt, kafka) as plant,
    ):
        plant.configure('partitions = 1\n[assets.lathe1.breakage]\nsignals = ["spindle_load"]\n')
        plant.start_apart()
        client, bridge = plant.client(), plant["bridge"]
        client.wait_for(plant.topic("lathe1", "status"))
        rounds = [(mqtt, [bridge])]
        rounds += [(kafka.broker, plant.services.values())] if kafka.broker else []
        for frozen, affected in rounds:
            frozen.send(signal.SIGSTOP)
            for service in affected:
                service.wait_until(lambda s=service: not s.ready(), "turn unready")
                assert service.get("/healthz")[0] == 200
                assert service.metric("takt_ready") == 0
            frozen.send(signal.SIGCONT)
            client.clear()
            for service in affected:
                service.wait_ready()
            client.wait_for(plant.topic("lathe1", "status"))
