"""The time from publishing the deciding sample to hearing its hold, as one MQTT client sees it.

Its floor is the time that the same hops take with no work done (`bare_hops`).
"""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from bench._flood import paced
from harness import lathe
from harness.commands import binary
from harness.kafka import make_topics
from harness.mqtt import Client
from harness.plant import Plant, fresh_site
from harness.process import Process
from harness.rows import Timing
from harness.servers import Kafka

MACHINES = [f"lathe{number}" for number in range(8)]
WARM_UP = 40
HOLDS = 500
# A trial runs from the end of the operation before the break. Rows from PACED on go in real time.
FIRST = lathe.BREAK_ROW - 70
PACED = lathe.BREAK_ROW - 2
LAST = lathe.BREAK_ROW + 20
SETTLE_S = 0.08


def settings(model: Path) -> str:
    return "".join(lathe.asset(model, name=name) for name in MACHINES)


def compare(name: str, ours_ms: list[float], floor_ms: list[float]) -> Iterator[Timing]:
    for percent in (50, 99):
        yield Timing(
            name=f"{name}, p{percent}",
            ours=float(np.percentile(ours_ms, percent)),
            peer=float(np.percentile(floor_ms, percent)),
            unit="ms",
            higher_is_better=False,
            target=1 / 1.5,
        )


def floor(plant: Plant, kafka: Kafka | None) -> list[float]:
    name = fresh_site()
    if kafka:
        make_topics(kafka, *(f"{name}.{hop}" for hop in range(4)), partitions=1)
    way = ["kafka", kafka.brokers] if kafka else ["file", "floor"]
    hops = Process(
        "floor", [binary("examples/bare_hops"), str(plant.mqtt_port), name, *way], plant.folder
    )
    try:
        with Client(plant.mqtt_port) as client:
            hops.wait_until(lambda: "subscribed" in hops.log(), "subscribe")
            client.subscribe(f"{name}/out")
            client.publish(f"{name}/in", {"time": 0})
            client.wait_for(f"{name}/out")
            for _ in paced(WARM_UP + HOLDS, lathe.RATE_HZ):
                client.publish(f"{name}/in", lathe.message((5, 7, 1), time.time()), wait=False)
            client.wait_for(f"{name}/out", lambda _: len(client.messages()) > WARM_UP + HOLDS)
            return [it.arrived * 1000 - it.json["time"] for it in client.messages()[-HOLDS:]]
    finally:
        hops.kill()


def measure(plant: Plant) -> tuple[list[float], list[float]]:
    """The delays, and how many samples after each break the deciding one came."""
    client = plant.client()
    delays_ms: list[float] = []
    samples: list[float] = []
    for trial in range(WARM_UP + HOLDS):
        machine = MACHINES[trial % len(MACHINES)]
        cycle, tags = lathe.cycle(1000 + trial, broken=True), plant.topic(machine, "tags")
        holds = plant.topic(machine, "setpoints/feed_hold")
        client.clear()
        zero = time.time() + SETTLE_S - PACED / lathe.RATE_HZ
        sent = {}
        for index in range(FIRST, LAST):
            due = zero + index / lathe.RATE_HZ
            time.sleep(max(0, due - time.time()) if index >= PACED else 0)
            if index > PACED and client.messages(holds):
                break
            sent[index] = time.time()
            client.publish(tags, lathe.message(cycle[index], due), wait=False)
        hold = client.wait_for(holds)
        applied = {"id": hold.json["id"], "status": "applied"}
        client.publish(plant.topic(machine, "applied/feed_hold"), applied)
        verdicts = plant.topic(machine, "verdicts/breakage")
        alarm = client.wait_for(verdicts, lambda message: message.json["verdict"] == "alarm")
        decided = datetime.fromisoformat(alarm.json["time"]).timestamp()
        deciding = round((decided - zero) * lathe.RATE_HZ)
        if trial >= WARM_UP:
            delays_ms.append((hold.arrived - sent[deciding]) * 1000)
            samples.append(deciding - lathe.BREAK_ROW + 1)
    return delays_ms, samples
