"""What any release stored opens whole, and what a later one stored is refused by name."""

import base64
import json
import shutil
import subprocess

import pytest

from harness import history, lathe, programs
from harness.browser import ask
from harness.cache import TESTS
from harness.commands import takt, takt_json
from harness.process import wait_until
from stored import sample

JOBS = ("breakage", "wear", "element", "debris", "control")


@pytest.fixture(scope="module", params=sample.SAMPLES, ids=lambda file: file.name)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    return folder, sample.unpack(request.param, folder)


def move_in(plant, folder, log):
    shutil.copytree(folder / "models", plant.folder / "models")
    for name in sample.DATA_FOLDERS:
        shutil.copytree(folder / log / name, plant.folder / name)
    # Promotions belong to a site, and each test has its own.
    (ledger,) = (plant.folder / "plant-data/archive/models/changes").iterdir()
    ledger.rename(ledger.with_name(plant.site))
    shutil.copy(folder / log / "users.toml", plant.folder)
    plant.configure(sample.SETTINGS)


def test_this_release_has_a_sample():
    assert f"{takt('--version').stdout.split()[-1]}.tar.xz" in [it.name for it in sample.SAMPLES]


@pytest.mark.parametrize("job", JOBS)
def test_a_stored_model_gives_the_verdicts_that_it_gave(stored, job):
    folder, facts = stored
    before = facts["scores"][job]
    now = takt_json("score", f"models/{job}", before[0]["file"], cwd=folder)
    for key in ("verdict", "label", "model"):
        assert [it.get(key) for it in now] == [it.get(key) for it in before]
    for new, old in zip(now, before, strict=True):
        value = old.get("value")
        assert new.get("value") == (None if value is None else pytest.approx(value, 1e-3))


@pytest.mark.parametrize(("fixture", "log"), [("journal_plant", "journal"), ("plant", "kafka")])
def test_a_stopped_plant_goes_on_where_it_was(stored, fixture, log, request):
    plant, (folder, facts) = request.getfixturevalue(fixture), stored
    move_in(plant, folder, log)
    if log == "kafka":
        records = json.loads((folder / log / "log.json").read_text())
        sample.load_log(request.getfixturevalue("kafka"), plant.site, records)
    assert sample.count_rows(plant) == facts[log]["rows"]
    assert history.replay(plant, "--asset", "taught")["compared"] >= 24

    client, service = plant.client(), plant.start()
    sources = "".join(lathe.player([], name=name) for name in ("taught", "lathe", "mill", "maker"))
    assert plant.start_edge(sources, wait=False).wait() == 0

    # The spool held a break. Only a lathe that remembers its teaching can tell.
    for asset in ("taught", "lathe"):
        topic = plant.topic(asset, "verdicts/breakage")
        alarm = client.wait_for(topic, lambda it: it.json["verdict"] == "alarm").json
        assert alarm["subject"] == "T7"
    assert alarm["model"] == facts[log]["promoted"]
    client.wait_for(plant.topic("mill", "verdicts/wear"), lambda it: it.json.get("cuts") == 3)
    client.wait_for(plant.topic("maker", "verdicts/control"), lambda it: "value" in it.json)
    seen = len(client.messages(status := plant.topic("lathe", "status")))
    wait_until(lambda: len(client.messages(status)) > seen + 2, "all jobs to have had a tick")
    assert client.messages(status)[-1].json["jobs"]["breakage"]["mode"] == "advisory"

    reasons = [it["reason"] for it in client.distinct(plant.topic("+", "verdicts/+"))]
    assert not [why for why in reasons if "checkpoint" in why or "could not" in why]
    for loss in ("takt_dead_letters_total", "takt_gaps_total", "takt_lost_records_total"):
        assert service.metric(loss) == 0, loss
    bearer = {"Authorization": f"Bearer {facts[log]['token']}"}
    assert ask(service, "/", headers=bearer).status == 200


def test_the_batches_of_a_released_edge_are_understood(stored, journal_plant):
    plant, (folder, facts) = journal_plant, stored
    plant.configure(lathe.asset(folder / "models" / "breakage"))
    client = plant.client()
    plant.start()
    for batch in facts["journal"]["batches"]:
        client.publish(plant.topic("lathe1", "readings/cnc"), base64.b64decode(batch))
    verdicts = client.wait_for_distinct(plant.topic("lathe1", "verdicts/breakage"), 3)[:3]
    assert [(it["subject"], it["verdict"]) for it in verdicts] == [
        (f"T{tool}", "ok") for tool, *_ in lathe.OPERATIONS
    ]


def test_the_proto_files_break_no_released_program(stored, tmp_path):
    def breaking(proto):
        buf = programs.conda("buf", "1.66") / "bin" / "buf"
        command = [buf, "breaking", proto, "--against", stored[0] / "proto"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    assert breaking(TESTS.parent / "proto") == (0, "")
    edge = shutil.copytree(TESTS.parent / "proto", tmp_path / "proto") / "takt/v1/edge.proto"
    edge.write_text(edge.read_text().replace("uint64 settled = 3", "uint64 settled = 30"))
    status, said = breaking(tmp_path / "proto")
    assert status != 0
    assert "settled" in said


def test_what_a_later_release_stored_is_refused_by_name(stored, plant, kafka):
    folder, _ = stored
    move_in(plant, folder, "kafka")
    config, data = ("--config", plant.config), plant.folder / "plant-data"

    def refused(file, old, new, *command):
        before = file.read_text()
        assert old in before
        file.write_text(before.replace(old, new, 1))
        done = takt(*command, check=False)
        file.write_text(before)
        assert done.returncode == 1
        assert "99" in done.stderr
        assert "this release" in done.stderr

    model = plant.folder / "models" / "wear"
    refused(model / "model.json", '"format": 1', '"format": 99', "check", *config)
    refused(data / "archive" / "format", "1", "99", "sql", *config, "SELECT 1")
    refused(data / "archive" / "format", "1", "99", "replay", *config)
    refused(plant.folder / "users.toml", "version = 1", "version = 99", "user", "list", *config)

    log = json.loads((folder / "kafka" / "log.json").read_text())
    version_99 = base64.b64encode(b"\x08\x63").decode()
    log["checkpoints.scores"].append([*log["checkpoints.scores"][-1][:2], version_99])
    sample.load_log(kafka, plant.site, log)
    decide = plant.start("decide", wait=False)
    decide.wait_until(lambda: "checkpoints have version 99" in decide.log(), "refuse them")
    assert not decide.ready()
