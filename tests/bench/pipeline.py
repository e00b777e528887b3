"""Breakage from MQTT to a verdict, in samples per CPU-second of all services, brokers apart.

The peer is mq-bridge and then Quix Streams (`_quix.py`); it leaves its verdicts in Kafka.
100 lathes send JSON at 100 Hz, live and then as a backlog. Every fifth breaks a tool in each part.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench._flood import cpu_seconds, paced, publisher, record_counter
from bench._mq_bridge import run_mq_bridge
from harness import lathe
from harness.commands import takt
from harness.kafka import make_topics, read_topic
from harness.plant import Plant
from harness.process import Process, wait_until
from harness.rows import Timing
from harness.servers import Kafka, Mosquitto, run_kafka, run_mosquitto

MACHINES, GROUPS = 100, 10
PARTS = {"warm-up": 1, "live": 3, "backlog": 10}
ALARMS = MACHINES // 5 * sum(PARTS.values())


def rates(
    services: Sequence[Process],
    mqtt: Mosquitto,
    topic: Callable[[int], str],
    verdicts: Callable[[], float],
) -> dict[str, float]:
    found, clock_s = {}, 0.0
    topics = [topic(machine) for machine in range(MACHINES)]
    for way, parts in PARTS.items():
        cycles = [lathe.cycle(1000 + it, broken=it % 5 == 0) * parts for it in range(MACHINES)]
        values = [[json.dumps(lathe.message(row, None)["values"]) for row in it] for it in cycles]
        count = len(cycles[0]) * GROUPS
        wanted, before_s = verdicts() + 3 * parts * MACHINES, cpu_seconds(services)
        steps = paced(count, lathe.RATE_HZ * GROUPS) if way == "live" else enumerate([0.0] * count)
        start_s = time.time() - 60 * (way == "warm-up") if way != "backlog" else clock_s
        with publisher(mqtt.port) as send:
            for number, _ in steps:
                row, clock_s = number // GROUPS, start_s + (number // GROUPS + 1) / lathe.RATE_HZ
                head = f'{{"time":{clock_s * 1e3:.0f},"values":'
                group = range(number % GROUPS, MACHINES, GROUPS)
                send((topics[it], f"{head}{values[it][row]}}}".encode()) for it in group)
        wait_until(lambda n=wanted: verdicts() >= n, "the verdicts", 120, 0.2)  # type: ignore[misc]
        found[way] = len(cycles[0]) * MACHINES / (cpu_seconds(services) - before_s)
    return found


def ours(work: Path, mqtt: Mosquitto, kafka: Kafka, model: Path) -> dict[str, float]:
    with Plant(work, mqtt, kafka) as plant:
        plant.configure("".join(lathe.asset(model, "advisory", f"m{it}") for it in range(MACHINES)))
        plant.start_apart()

        def count(verdict: str) -> float:
            return plant["bridge"].metric("takt_verdicts_total", verdict=verdict)

        found = rates(
            list(plant.services.values()),
            mqtt,
            lambda machine: plant.topic(f"m{machine}", "tags"),
            lambda: count("ok") + count("alarm"),
        )
        if count("alarm") != ALARMS:
            raise AssertionError(f"Takt raised {count('alarm')} alarms, not {ALARMS}")
        return found


def peer(work: Path, mqtt: Mosquitto, kafka: Kafka, model: Path) -> dict[str, float]:
    make_topics(kafka, "verdicts")
    with (
        run_mq_bridge(work, mqtt, kafka, "readings", linger_ms=5) as bridge,
        record_counter(kafka, "verdicts") as verdicts,
    ):
        (onnx,) = model.glob("*.onnx")
        words = ["-m", "bench._quix", kafka.brokers, "readings", "verdicts", str(onnx)]
        quix = Process("quix", [sys.executable, *words], work)
        try:
            quix.wait_until(lambda: "Waiting for incoming messages" in quix.log(), "start")
            found = rates([bridge, quix], mqtt, lambda it: f"readings/m{it}/tags", verdicts)
        finally:
            quix.kill()
    alarms = sum(b"alarm" in (record.value or b"") for record in read_topic(kafka, "verdicts"))
    if alarms != ALARMS:
        raise AssertionError(f"the peer raised {alarms} alarms, not {ALARMS}")
    return found


def rows(work: Path) -> Iterator[Timing]:
    good = [lathe.write(work / f"good{seed}.csv", lathe.cycle(seed)) for seed in range(20)]
    model = work / "model"
    takt("train", "breakage", "--out", model, *lathe.OPTIONS, "--method", "combined", *good)
    with run_mosquitto(work) as mqtt, run_kafka(work) as kafka:
        own, other = (side(work, mqtt, kafka, model) for side in (ours, peer))
    for way in ("live", "backlog"):
        yield Timing(
            name=f"pipeline: {way}",
            ours=own[way],
            peer=other[way],
            unit="samples/CPU s",
            higher_is_better=True,
            target=10,
        )
