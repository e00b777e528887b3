"""Modes, commands and stale data, as a control system that speaks only JSON sees them."""

import time

import pytest

from harness import lathe
from harness.commands import takt

BROKEN = lathe.cycle(200, broken=True)


def send(plant, *words):
    return takt("send", "lathe1", *words, "--config", plant.config, check=False)


def job(message):
    return message.json["jobs"]["breakage"]


@pytest.mark.parametrize("v5", [False, True], ids=["MQTT 3.1.1", "MQTT 5"])
def test_json_tags_bring_a_hold_on_one_machine(embedded_plant, lathe_model, v5):
    plant = embedded_plant
    plant.configure(lathe.asset(lathe_model))
    service = plant.start()
    client = plant.client(v5=v5)
    lathe.publish(client, plant.topic("lathe1", "tags"), BROKEN[: lathe.BREAK_ROW + 30])
    hold = client.wait_for(plant.topic("lathe1", "setpoints/feed_hold")).json
    applied = {"id": hold["id"], "status": "applied", "value": 1}
    client.publish(plant.topic("lathe1", "applied/feed_hold"), applied)
    client.wait_for(plant.topic("lathe1", "status"), lambda status: job(status)["watching"])

    silent = client.wait_for(
        plant.topic("lathe1", "status"), lambda status: "no readings for" in str(job(status))
    )
    assert (job(silent)["watching"], job(silent)["unanswered"]) == (False, 0)
    assert plant.client(v5=v5).wait_for(plant.topic("lathe1", "status")).retain
    assert service.metric("takt_verdicts_total", verdict="alarm") == 1
    assert service.metric("takt_watching") == 0
    assert service.get("/healthz")[0] == 200
    assert service.terminate() == 0
    assert "WARN" not in service.log()


def test_each_mode_reaches_as_far_as_it_says(journal_plant, lathe_model):
    plant, modes = journal_plant, ("off", "shadow", "advisory", "auto")
    readers = "".join(
        f'[assets.{mode}]\nalso_reads = ["meter"]\n' + lathe.asset(lathe_model, mode, mode)
        for mode in modes
    )
    plant.configure("[assets.meter]\n" + readers)
    service = plant.start()
    client = plant.client()
    lathe.publish(client, plant.topic("meter", "tags"), BROKEN)
    for mode in ("advisory", "auto"):
        client.wait_for_distinct(plant.topic(mode, "verdicts/breakage"), 3)

    heard = {message.topic.split("/", 3)[3] for message in client.messages()}
    assert {topic for topic in heard if not topic.endswith("status")} == {
        "advisory/verdicts/breakage",
        "advisory/advice/feed_hold",
        "auto/verdicts/breakage",
        "auto/setpoints/feed_hold",
    }
    alarms = [service.metric("takt_verdicts_total", asset=m, verdict="alarm") for m in modes]
    assert alarms == [0, 1, 1, 1]


@pytest.mark.parametrize("age_s", [60, -3600, None], ids=["old", "ahead", "no time"])
def test_stale_readings_are_judged_but_move_nothing(journal_plant, lathe_model, age_s):
    plant = journal_plant
    plant.configure(lathe.asset(lathe_model))
    plant.start()
    client = plant.client()
    lathe.publish(client, plant.topic("lathe1", "tags"), BROKEN, age_s)
    verdicts = client.wait_for_distinct(plant.topic("lathe1", "verdicts/breakage"), 3)
    assert [verdict["verdict"] for verdict in verdicts] == ["ok", "alarm", "ok"]
    status = client.wait_for(plant.topic("lathe1", "status"), lambda m: "stale" in str(job(m)))
    assert not job(status)["watching"]
    assert not client.messages(plant.topic("lathe1", "setpoints/+"))


def test_what_the_broker_queued_while_takt_was_down_moves_nothing(journal_plant, lathe_model):
    plant = journal_plant
    plant.configure(lathe.asset(lathe_model) + "lifetime_s = 600\n")
    service = plant.start()
    client = plant.client()
    assert service.terminate() == 0
    lathe.publish(client, plant.topic("lathe1", "tags"), BROKEN, age_s=4)
    service.start()
    verdicts = client.wait_for_distinct(plant.topic("lathe1", "verdicts/breakage"), 3)
    assert verdicts[1]["verdict"] == "alarm"
    assert not client.messages(plant.topic("lathe1", "setpoints/+"))


@pytest.mark.parametrize("where", ["plant", "journal_plant"])
def test_a_lowered_mode_and_a_rising_seq_survive_a_crash(request, where, lathe_model):
    plant = request.getfixturevalue(where)
    plant.configure(lathe.asset(lathe_model))
    service = plant.start()
    client = plant.client()
    assert send(plant, "setpoint", "feed_hold", 1).returncode == 0
    assert "mode advisory" in send(plant, "mode", "advisory").stdout

    service.restart()
    service.wait_ready()
    assert "mode advisory" in send(plant, "setpoint", "feed_hold", 1).stdout
    assert send(plant, "mode", "auto").returncode == 0
    assert send(plant, "setpoint", "feed_hold", 1).returncode == 0
    before, after = client.wait_for_distinct(plant.topic("lathe1", "setpoints/feed_hold"), 2)
    (advice,) = client.distinct(plant.topic("lathe1", "advice/feed_hold"))
    assert before["seq"] < advice["seq"] < after["seq"]


@pytest.mark.parametrize("fixture", ["journal_plant", "embedded_plant"])
def test_the_settings_file_is_the_ceiling_and_old_commands_are_refused(
    fixture, request, lathe_model
):
    plant = request.getfixturevalue(fixture)
    plant.configure(lathe.asset(lathe_model, "advisory"))
    plant.start()
    for words, reason in [
        (("mode", "auto"), "no more than advisory"),
        (("setpoint", "feed_hold", 2), "outside what is allowed"),
        (("dance",), "no job of this asset knows"),
    ]:
        refused = send(plant, *words)
        assert refused.returncode == 1
        assert reason in refused.stderr

    client, topic = plant.client(), plant.topic("lathe1", "commands")
    off = {"command": "mode", "mode": "off"}
    client.publish(topic, {"id": "kept", "expires_at": time.time() * 2e3, **off}, retain=True)
    client.publish(topic, {"id": "late", "expires_at": time.time() * 1e3 - 1, **off})
    status = client.wait_for(plant.topic("lathe1", "status"), lambda m: b'"late"' in m.payload)
    reasons = [echo["reason"] for echo in status.json["commands"][-2:]]
    assert reasons == ["it was retained", "it had expired"]
    assert job(status)["mode"] == "advisory"
