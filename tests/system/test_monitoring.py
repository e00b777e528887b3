"""The dashboards and the alerts, on a real Prometheus."""

import re
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import yaml

from harness import grafana, lathe
from harness.cache import TESTS
from harness.commands import binary, takt
from harness.plant import Service
from harness.process import LOOPBACK, free_port, wait_until
from harness.prometheus import ALERTS, promtool, run_prometheus

WATCHING, SILENT, DOWN = 1, 4, 5


def test_the_dashboards_are_what_the_sdk_builds(tmp_path):
    subprocess.run([sys.executable, grafana.FOLDER / "build.py", tmp_path], check=True)
    built, kept = (
        {file.name: file.read_bytes() for file in folder.iterdir()}
        for folder in (tmp_path, grafana.FOLDER / "dashboards")
    )
    assert len(built) == 5
    assert built == kept, "run: tests/run python deploy/grafana/build.py"


def test_each_alert_passes_its_unit_test_and_has_its_entry_in_the_runbook():
    cases = ALERTS.with_name("alerts.test.yml")
    subprocess.run([promtool(), "check", "rules", ALERTS], check=True)
    subprocess.run([promtool(), "test", "rules", cases], check=True)
    rules = [
        rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]
    ]
    checks = [
        it for test in yaml.safe_load(cases.read_text())["tests"] for it in test["alert_rule_test"]
    ]
    runbook = (TESTS.parent / "docs" / "runbook.md").read_text()
    names = {rule["alert"] for rule in rules}
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == names
    assert set(re.findall(r"^### (Takt\w+)$", runbook, re.MULTILINE)) == names
    for rule in rules:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


@pytest.mark.alone
def test_every_query_of_the_dashboards_finds_data_in_the_demo(tmp_path):
    port = free_port()
    command = [binary("takt"), "demo", "--http", f"{LOOPBACK}:{port}", "--seconds", "280"]
    empty = list(grafana.queries())
    assert len(empty) > 80
    with run_prometheus(tmp_path, [port]) as prometheus:
        demo = Service("demo", command, tmp_path, port, {"TMPDIR": str(tmp_path)})
        start = time.time()

        def wait_for_data(but=""):
            def found():
                empty[:] = [it for it in empty if not prometheus.since(start, it.about("demo"))]
                return {query.name for query in empty} <= {but} or not demo.running

            with suppress(TimeoutError):
                wait_until(found, "data", 90, 1)

        try:
            said = wait_until(lambda: re.search(r"MQTT is at (\S+),", demo.log()), "the demo", 100)
            wait_for_data(but="control/annotation/Alarms")
            # The demo's maker stays in tolerance, until it is given a target beyond its reach.
            own = f'site = "demo"\nmqtt.url = "mqtt://{said[1]}"\n[assets.maker1]'
            (tmp_path / "plant.toml").write_text(own)
            takt("send", "maker1", "brand", "target=150", cwd=tmp_path)
            wait_for_data()
        finally:
            demo.kill()
        assert [query.name for query in empty] == [], demo.log_tail()

        # An alert on a metric or a label that nobody gives would never fire.
        given = set(prometheus.ask("label/__name__/values")) | set(prometheus.ask("labels"))
        assert set(re.findall(r"\btakt_\w+", ALERTS.read_text())) <= given
        rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
        assert {rule["health"] for rule in rules} == {"ok"}


def test_a_dead_machine_shows_as_dead_and_one_that_moves_is_counted_once(plant, lathe_model):
    lathes = [f"lathe{number}" for number in range(6)]
    plant.configure("".join(lathe.asset(lathe_model, name=name) for name in lathes))
    client = plant.client()
    files = [lathe.write(plant.folder / "good.csv", lathe.cycle(100))] * 80
    plant.start_apart()
    second = plant.start("bridge", name="second", wait=False)
    second.kill()
    dying = plant.start_edge(lathe.player(files, name=lathes[0]), name="dying")
    rest = plant.start_edge("".join(lathe.player(files, name=name) for name in lathes[1:]))

    with run_prometheus(plant.folder, [plant["bridge"].http_port, second.http_port]) as prometheus:

        def panel(name, by="asset"):
            return prometheus.now(grafana.query(name).about(plant.site), by)

        def wait_for_states(*states):
            wanted = dict(zip(lathes, states, strict=True))
            wait_until(lambda: panel("plant/Machines now/A") == wanted, f"{wanted}", every_s=0.2)

        def wait_for_replicas(count):
            def shared():
                served = prometheus.now("count by (instance) (takt_state)", "instance")
                return len(served) == count and sum(served.values()) == len(lathes)

            wait_until(shared, f"{count} replicas to share the lathes", every_s=0.2)

        scores = "machining/Departure from the good cycles/A"
        wait_for_states(*[WATCHING] * 6)
        wait_until(lambda: len(panel(scores)) == 6, "a score of each lathe", every_s=0.2)
        start = time.time()
        second.start()
        wait_for_replicas(2)
        dying.kill()
        wait_for_states(SILENT, *[WATCHING] * 5)
        wait_until(lambda: sorted(panel(scores)) == lathes[1:], "its score to go", every_s=0.2)
        assert panel("plant/No signal/A") == {"": 1}

        # With its bridge gone too, the dead lathe must not come back to life on the other.
        rest.terminate()
        wait_for_states(*[SILENT] * 6)

        def counted_once():
            counted = sum(
                plant[name].metric("takt_verdicts_total") for name in ("bridge", "second")
            )
            return counted == len(client.distinct(plant.topic("+", "verdicts/+")))

        wait_until(counted_once, "the bridges to count each verdict once", every_s=0.2)
        silent_since = time.time()
        plant["bridge"].terminate()
        wait_for_replicas(1)
        wait_for_states(*[SILENT] * 6)
        watching = grafana.query("plant/Watching/A").about(plant.site)
        assert set(prometheus.since(silent_since, watching)) == {0}
        tiles = ("In alarm", "No signal", "Unsure", "Watching")
        jobs = " + ".join(grafana.query(f"plant/{it}/A").about(plant.site) for it in tiles)
        assert set(prometheus.since(start, jobs)) == {len(lathes)}

        second.kill()
        wait_for_states(*[DOWN] * 6)
        assert panel("it/Jobs without a bridge/A") == {"": 6}
        assert panel("it/Processes not ready/A") == {"": 2}
