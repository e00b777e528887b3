"""The compose file and the example plants. No container runs here."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import programs
from harness.cache import TESTS
from harness.commands import binary, takt
from harness.locked import lay_out_shipped
from harness.mqtt import Client
from harness.plant import Service
from harness.process import LOOPBACK, free_port, listening
from harness.prometheus import promtool
from harness.servers import Mosquitto

DEPLOY = TESTS.parent / "deploy"
COMPOSE = DEPLOY / "compose"


@pytest.fixture(scope="module")
def services():
    """As Docker Compose understands them."""
    prefix = programs.conda("docker-compose", "5.5.1")
    program = next(file for file in prefix.rglob("docker-compose") if file.is_file())
    said = subprocess.check_output([program, "config", "--format=json"], cwd=COMPOSE)
    return json.loads(said)["services"]


def test_compose_pins_its_images_finds_its_files_and_stays_on_loopback(services, tmp_path):
    for service in services.values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or Path(volume["source"]).exists()
    assert services["bridge"]["image"] == takt("--version").stdout.strip().replace(" ", ":")

    for volume in services["prometheus"]["volumes"]:
        if volume["type"] == "bind":
            shutil.copy(volume["source"], tmp_path / Path(volume["target"]).name)
    subprocess.run([promtool(), "check", "config", tmp_path / "prometheus.yml"], check=True)


def test_compose_s_commands_and_settings_run_the_plant_without_containers(
    services, tmp_path, kafka, site
):
    port = free_port()
    moves = {
        "/var/lib/takt": f"{tmp_path}/data",
        "/mosquitto/secrets": f"{tmp_path}/mosquitto/secrets",
        "/make-logins": f"{COMPOSE}/make-logins",
        "mosquitto:1883": f"{LOOPBACK}:{port}",
        "kafka:9092": kafka.brokers,
        "0.0.0.0:8080": f"{LOOPBACK}:{free_port()}",
        'site = "demo"': f'site = "{site}"',
    }
    folders = (binary("takt").parent, programs.mosquitto() / "bin", os.environ["PATH"])
    env = {"PATH": ":".join(map(str, folders))}

    def moved(text):
        return re.sub("|".join(map(re.escape, moves)), lambda found: moves[found[0]], text)

    def command(name):
        service = services[name]
        return [
            moved(it) for it in (service["entrypoint"] or ["takt"]) + (service["command"] or [])
        ]

    for name in ("plant.toml", "edge.toml"):
        (tmp_path / name).write_text(moved((COMPOSE / name).read_text()))
    config = lay_out_shipped(tmp_path / "mosquitto", port, COMPOSE / "listeners")
    for _ in range(2):
        subprocess.run([*command("logins")[:-1], str(os.getuid())], env=env, check=True)
        subprocess.run(command("models"), env=os.environ | env, check=True)

    with ExitStack() as running:
        running.callback((broker := Mosquitto(config, port)).kill)
        broker.wait_ready()
        for name, service in services.items():
            if "models" in service.get("depends_on", {}):
                http = free_port()
                own = env | {"TAKT_HTTP": f"{LOOPBACK}:{http}"}
                process = Service(name, command(name), tmp_path, http, own)
                running.callback(lambda it=process: print(it.log_tail()))
                running.callback(process.kill)
        login = "operator", (tmp_path / "mosquitto/secrets/operator").read_text()
        client = running.enter_context(Client(port, login=login))
        for channel in ("verdicts", "setpoints"):
            client.subscribe(f"takt/v1/{site}/+/{channel}/+")
        for job in ("breakage", "wear", "control", "debris", "element"):
            client.wait_for(f"+/+/+/+/verdicts/{job}", lambda it: it.json["verdict"] == "ok")
        client.wait_for("+/+/+/maker1/setpoints/target_weight")


@pytest.mark.parametrize("example", sorted((DEPLOY / "examples").iterdir()), ids=lambda it: it.name)
def test_an_example_plant_has_no_mistakes(example, tmp_path, monkeypatch):
    closed, http = f"{LOOPBACK}:{free_port()}", free_port()
    for name in ("plant.toml", "edge.toml"):
        text = re.sub(r"[\w.]+:\d{4}\b", closed, (example / name).read_text())
        text = re.sub(r"\w+\.example", LOOPBACK, text).replace("/var/lib/", "")
        (tmp_path / name).write_text(f'{text}\n[http]\nlisten = "{LOOPBACK}:{http}"\n')
        for variable in re.findall(r'password_env = "(\w+)"', text):
            monkeypatch.setenv(variable, "secret")
    takt("check", cwd=tmp_path)
    plant, edge = (tomllib.loads((tmp_path / f"{it}.toml").read_text()) for it in ("plant", "edge"))
    assert plant["site"] == edge["site"]
    assert {source["asset"] for source in edge["sources"].values()} == set(plant["assets"])

    # The edge opens its port only with sound settings.
    process = Service(
        "edge", [binary("takt-edge"), "run", "--config", "edge.toml"], tmp_path, http, {}
    )
    try:
        process.wait_until(lambda: listening(http), "listen")
    finally:
        process.kill()
