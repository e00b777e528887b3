"""The time from publishing the deciding sample to hearing its hold, as one MQTT client sees it.

The samples that the detector needs in order to be sure are counted apart from that.
"""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from harness import lathe
from harness.plant import Plant
from harness.rows import Timing
from harness.servers import run_kafka, run_mosquitto

MACHINES = [f"lathe{number}" for number in range(8)]
WARM_UP = 40
HOLDS = 500
# A trial runs from the end of the operation before the break. Rows from PACED on go in real time.
FIRST = lathe.BREAK_ROW - 70
PACED = lathe.BREAK_ROW - 2
LAST = lathe.BREAK_ROW + 20
SETTLE_S = 0.08


def rows(work: Path) -> Iterator[Timing]:
    model = lathe.train(work)
    settings = "".join(lathe.asset(model, name=name) for name in MACHINES)
    with run_mosquitto(work) as mqtt:
        with run_kafka(work) as kafka, Plant(work, mqtt, kafka) as plant:
            plant.configure(settings)
            plant.start_apart()
            delays_ms, samples = measure(plant)
        yield from percentiles("through Kafka", delays_ms, target_ms=5)
        yield timing("samples from a break to the deciding one, median", samples, 50, "samples")
        with Plant(work, mqtt) as plant:
            plant.configure(settings)
            plant.start()
            yield from percentiles("on one machine", measure(plant)[0])


def percentiles(way: str, delays_ms: list[float], target_ms: int | None = None) -> list[Timing]:
    name = f"deciding sample to hold {way}"
    return [
        timing(f"{name}, p50", delays_ms, 50, "ms"),
        timing(f"{name}, p99", delays_ms, 99, "ms", target_ms),
    ]


def timing(
    name: str, values: list[float], percent: int, unit: str, target: int | None = None
) -> Timing:
    ours = float(np.percentile(values, percent))
    return Timing(name=name, ours=ours, unit=unit, higher_is_better=False, target=target)


def measure(plant: Plant) -> tuple[list[float], list[float]]:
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
