"""The alert rules and the dashboards, on a real Prometheus. No Grafana runs here."""

import json
import math
import re
import subprocess
import sys
import time
from contextlib import suppress

from harness.cache import TESTS
from harness.commands import binary
from harness.plant import Service
from harness.process import LOOPBACK, free_port, wait_until
from harness.prometheus import ALERTS, promtool, run_prometheus

GRAFANA = TESTS.parent / "deploy" / "grafana"
BOARDS = {file.stem: file.read_text("utf-8") for file in GRAFANA.glob("dashboards/*.json")}
RULES = ALERTS.read_text()
# What Grafana would put in for the last 5 minutes, at the scrape interval of 1 s.
MACROS = {"$__range": "5m", "$__interval": "2s", "$__rate_interval": "10s"}


def test_every_alert_passes_its_unit_test_and_has_a_runbook_entry():
    tests = ALERTS.with_suffix(".test.yml")
    for command in (("check", "rules", ALERTS), ("test", "rules", tests)):
        subprocess.run([promtool(), *command], check=True)
    names = re.findall(r"- alert: (\w+)", RULES)
    assert set(re.findall(r"alertname: (\w+)\n +exp_alerts", tests.read_text())) == set(names)
    assert re.findall(r"runbook.md#(\w+)", RULES) == [name.lower() for name in names]
    runbook = (TESTS.parent / "docs" / "runbook.md").read_text("utf-8")
    assert re.findall(r"^### (Takt\w+)", runbook, re.MULTILINE) == names


def test_the_dashboards_are_what_grafana_s_sdk_builds(tmp_path):
    subprocess.run([sys.executable, GRAFANA / "build.py", tmp_path], check=True)
    built = {file.stem: file.read_text("utf-8") for file in tmp_path.iterdir()}
    assert built == BOARDS, "run: tests/run python deploy/grafana/build.py"
    assert set(built) == {"plant", "machining", "quality", "control", "it"}


def queries(prometheus, name):
    """Each query of a dashboard as it opens, by its place. None while a variable has no value."""
    board = json.loads(BOARDS[name])
    values = dict(MACROS)

    def fill(expr):
        return re.sub(r"\$\w+", lambda found: values[found[0]], expr)

    for variable in board["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        if not (options := prometheus.ask(f"label/{label}/values", **{"match[]": fill(selector)})):
            return None
        values[f"${variable['name']}"] = variable.get("allValue", options[0])
    targets = {
        f"{name}: {panel['id']} {panel['title']} {target['refId']}": target
        for panel in board["panels"]
        for target in panel.get("targets", [])
    }
    targets[f"{name}: alarms"] = board["annotations"]["list"][0]
    return {place: (fill(it["expr"]), it.get("instant")) for place, it in targets.items()}


def answers(prometheus, expr, instant):
    now = time.time()
    if instant:
        points = [series["value"] for series in prometheus.ask("query", query=expr)["result"]]
    else:
        found = prometheus.ask("query_range", query=expr, start=now - 300, end=now, step=2)
        points = [point for series in found["result"] for point in series["values"]]
    return any(math.isfinite(float(value)) for _, value in points)


def test_every_dashboard_query_returns_data_from_the_demo(tmp_path):
    port = free_port()
    command = [binary("takt"), "demo", "--seconds", "240", "--http", f"{LOOPBACK}:{port}"]
    demo = Service("demo", command, tmp_path, port, None)
    try:
        with run_prometheus(tmp_path, [port]) as prometheus:
            wait_until(lambda: not demo.running or demo.ready(), "the demo", 200)
            empty = {}
            for name in BOARDS:
                empty |= wait_until(lambda n=name: queries(prometheus, n), f"{name}'s variables")
            print(len(empty), "queries")

            def all_answered():
                time.sleep(1)
                for place in [it for it, query in empty.items() if answers(prometheus, *query)]:
                    del empty[place]
                return not empty

            with suppress(TimeoutError):
                wait_until(all_answered, "data", 150)
            assert not empty, demo.log_tail()

            def alarmed():
                alerts = [alert["labels"] for alert in prometheus.ask("alerts")["alerts"]]
                return {"lathe1", "goods-in"} <= {
                    it["asset"] for it in alerts if it["alertname"] == "TaktAlarm"
                }

            wait_until(alarmed, "the alerts for the broken tool and the wrong grade")
            rules = [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]
            assert {rule["health"] for rule in rules} == {"ok"}
            # Unit tests make their own series, so they would miss a name that Takt does not have.
            scraped = set(prometheus.ask("label/__name__/values"))
            named = set(re.findall(r"takt_\w+", RULES)) - {"takt_job", "takt_service"}
            assert named <= scraped
            text = demo.get("/metrics")[1].encode()
            subprocess.run([promtool(), "check", "metrics"], input=text, check=True)
            assert "exported_job" not in prometheus.ask("labels")
    finally:
        # It removes its folder only if it ends in order.
        demo.terminate()
