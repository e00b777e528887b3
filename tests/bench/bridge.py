"""From MQTT with QoS 1 to Kafka with `acks=all`, per CPU-second of the bridge, beside mq-bridge.

Live, 100 machines send 256 bytes of JSON at 100 Hz. A backlog is as many messages, queued in the
broker while the bridge is frozen. Takt also parses and checks each one, which mq-bridge does not.
The peer counts with the better of two settings of `linger.ms`.
"""

import json
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench._flood import paced, publisher, record_counter
from bench._mq_bridge import run_mq_bridge
from harness.edge import ASSET, source
from harness.plant import Plant
from harness.process import Process, wait_until
from harness.rows import Timing
from harness.servers import Kafka, Mosquitto, run_kafka, run_mosquitto

MACHINES, RATE_HZ, SECONDS = 100, 100, 10
MESSAGES = MACHINES * RATE_HZ * SECONDS
# The machines are spread over each period in this many groups.
GROUPS = 10
TAGS = ["spindle_load", "spindle_speed", "feed_rate", "feed_override", "x_load", "y_load"]
TAGS += ["z_load", "power_kw", "coolant_bar", "part_count", "tool"]
VALUES = json.dumps({tag: 10.125 + 7 * at for at, tag in enumerate(TAGS)}, separators=(",", ":"))
DAQ_HZ, DAQ_S = 5000, 600


def payload(time_s: float) -> bytes:
    return f'{{"time":{time_s * 1000:.3f},"values":{VALUES}}}'.ljust(256).encode()


def rates(
    bridge: Process, mqtt: Mosquitto, topic: Callable[[int], str], stored: Callable[[], float]
) -> tuple[float, float, float]:
    """Messages per CPU-second, live and from a backlog, and the peak memory in MB."""
    topics = [topic(machine) for machine in range(MACHINES)]

    def cost(work: Callable[[], None]) -> float:
        wanted, before_s = stored() + MESSAGES, bridge.cpu_seconds()
        work()
        wait_until(lambda: stored() >= wanted, "Kafka to have them", every_s=0.2)
        if stored() != wanted:
            raise RuntimeError(f"{bridge.name} stored {stored() - wanted} messages too many")
        return MESSAGES / (bridge.cpu_seconds() - before_s)

    def live() -> None:
        with publisher(mqtt.port) as send:
            for number, due in paced(RATE_HZ * SECONDS * GROUPS, RATE_HZ * GROUPS):
                send((topic, payload(due)) for topic in topics[number % GROUPS :: GROUPS])

    def backlog() -> None:
        bridge.send(signal.SIGSTOP)
        start = time.time() - SECONDS
        with publisher(mqtt.port) as send:
            for row in range(RATE_HZ * SECONDS):
                send((topic, payload(start + row / RATE_HZ)) for topic in topics)
        bridge.send(signal.SIGCONT)

    return cost(live), cost(backlog), bridge.peak_bytes() / 1e6


def json_rates(work: Path, mqtt: Mosquitto, kafka: Kafka) -> tuple[float, float, float]:
    with Plant(work, mqtt, kafka) as plant:
        plant.configure("".join(f"[assets.m{machine}]\n" for machine in range(MACHINES)))
        bridge = plant.start("bridge")
        return rates(
            bridge,
            mqtt,
            lambda machine: plant.topic(f"m{machine}", "tags"),
            lambda: bridge.metric("takt_messages_total"),
        )


def peer_rates(work: Path, mqtt: Mosquitto, kafka: Kafka, linger_ms: int) -> tuple[float, ...]:
    name = f"peer{linger_ms}"
    with (
        run_mq_bridge(work, mqtt, kafka, name, linger_ms) as peer,
        record_counter(kafka, name) as stored,
    ):
        return rates(peer, mqtt, lambda machine: f"{name}/m{machine}/tags", stored)


def edge_rate(work: Path, mqtt: Mosquitto, kafka: Kafka) -> float:
    """Rows per CPU-second, of the same tags from a converter, in the edge's batches of 25 ms."""
    rows, pcm = DAQ_HZ * DAQ_S, work / "rows.pcm"
    np.random.default_rng(1).integers(-999, 999, rows * len(TAGS), "<i2").tofile(pcm)
    keys = f'path = "{pcm}"\nformat = "s16le"\nrate = {DAQ_HZ}\nchannels = {TAGS}'
    with Plant(work, mqtt, kafka) as plant:
        plant.configure(f"[assets.{ASSET}]")
        bridge = plant.start("bridge")
        before_s = bridge.cpu_seconds()
        # The edge ends when the log has all its readings.
        edge = plant.start_edge(source("pcm", keys), wait=False)
        if edge.wait(DAQ_S) != 0 or bridge.metric("takt_dead_letters_total"):
            raise RuntimeError(edge.log_tail())
        return rows / (bridge.cpu_seconds() - before_s)


def rows(work: Path) -> Iterator[Timing]:
    with run_mosquitto(work) as mqtt, run_kafka(work) as kafka:
        ours = json_rates(work, mqtt, kafka)
        live, backlog, memory = zip(
            *(peer_rates(work, mqtt, kafka, linger_ms) for linger_ms in (0, 5)), strict=True
        )
        for name, own, peer, target in [
            ("bridge: live", ours[0], max(live), 2),
            ("bridge: backlog", ours[1], max(backlog), 2),
            ("bridge-samples", edge_rate(work, mqtt, kafka), max(*live, *backlog), 50),
        ]:
            unit = "rows/CPU s"
            yield Timing(
                name=name, ours=own, peer=peer, unit=unit, higher_is_better=True, target=target
            )
        yield Timing(
            name="bridge: peak memory",
            ours=ours[2],
            peer=min(memory),
            unit="MB",
            higher_is_better=False,
            target=2,
        )
