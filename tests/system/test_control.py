"""The control job, closed over MQTT around a plant that shares no code with Takt."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from harness.commands import takt, takt_json
from harness.maker import OPTIONS, PERIOD_S, TARGET, Maker, train_on_steps, write
from harness.plant import Plant
from harness.process import wait_until

MAX_STEP = 4.0
LIMITS = f'mode = "auto"\nmin = 630.0\nmax = 740.0\nmax_step = {MAX_STEP}\n'


@contextmanager
def running(plant: Plant, maker: Maker) -> Iterator[None]:
    """Publishes the tags once a period and takes every setpoint, without ever answering."""
    client, stop = plant.client(), threading.Event()
    client.paho.message_callback_add(
        plant.topic("maker1", "setpoints/weight"),
        lambda _client, _data, message: setattr(maker, "weight", _value(message.payload)),
    )

    def publish() -> None:
        due = time.monotonic()
        while not stop.wait(max(due - time.monotonic(), 0)):
            due = max(due + PERIOD_S, time.monotonic() + PERIOD_S / 2)
            tags = {"time": time.time() * 1000, "values": maker.step()}
            client.publish(plant.topic("maker1", "tags"), tags, wait=False)

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        wait_until(lambda: len(maker.rows) > 10, "the first rows")
        yield
    finally:
        stop.set()
        thread.join()


def _value(payload: bytes) -> float:
    return float(json.loads(payload)["value"])


def train(rows: list[dict[str, float]], folder: Path, *, check: bool = True) -> str:
    file = write(folder / "history.csv", rows)
    done = takt("train", "control", "--out", folder / "model", *OPTIONS, file, check=check)
    return done.stdout + done.stderr


def send(plant: Plant, command: str) -> None:
    takt("send", "--config", plant.config, "maker1", *command.split())


def test_a_refused_history_is_mended_by_a_step_test(journal_plant):
    plant, maker = journal_plant, Maker()
    idle = [maker.step() for _ in range(500)]
    assert "step-test" in train(idle, plant.folder, check=False)
    assert not (plant.folder / "model").exists()

    plant.configure(f'[assets.maker1.control]\nmanipulated = "weight"\nperiod_s = 0.02\n{LIMITS}')
    plant.start()
    client = plant.client()
    with running(plant, maker):
        client.wait_for(plant.topic("maker1", "verdicts/control"))
        send(plant, "step-test amplitude=10 hold_s=0.3 duration_s=60")
        wait_until(lambda: len(maker.rows) > 800, "six seconds of the test")
        send(plant, "stop-test")
        wait_until(lambda: all(row["weight"] == 683 for row in maker.rows[-20:]), "the way back")
    assert {min(weights := [row["weight"] for row in maker.rows]), max(weights)} == {673, 693}

    assert re.search(r"weight +gain 0\.1[3-6]", train(maker.rows, plant.folder))
    verdicts = takt_json("score", "model", "history.csv", cwd=plant.folder)
    errors = [v["value"] - row["resistance"] for v, row in zip(verdicts, maker.rows, strict=True)]
    assert fmean(map(abs, errors)) < 0.3


def test_the_loop_closes_and_killing_decide_causes_no_bump(plant):
    train_on_steps(plant.folder)
    plant.configure(f'[assets.maker1.control]\nmodel = "model"\ntarget = {TARGET}\n{LIMITS}')
    plant.start_apart()
    client, maker = plant.client(), Maker()
    topic = plant.topic("maker1", "setpoints/weight")
    maker.hidden = 3.0
    with running(plant, maker):
        assert abs(client.wait_for(topic).json["value"] - 683) <= MAX_STEP
        send(plant, "brand target=104")
        wait_until(lambda: maker.is_on(104), "the new target")

        plant["decide"].restart()
        killed = time.time()
        client.wait_for(topic, lambda message: message.arrived > killed + 1)
        resumed = len(maker.rows)
        wait_until(lambda: len(maker.rows) > resumed + 150, "three more seconds")
        # The brand and the estimate of the hidden disturbance have both survived.
        assert max(abs(row["resistance"] - 104) for row in maker.rows[resumed + 50 :]) < 2

    setpoints = [message.json for message in client.messages(topic)]
    for before, after in pairwise(setpoints):
        assert after["seq"] > before["seq"] or after == before
        assert abs(after["value"] - before["value"]) <= MAX_STEP + 1e-9
        assert 630 <= after["value"] <= 740
