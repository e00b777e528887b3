"""mq-bridge as a process of its own, from MQTT with QoS 1 to Kafka with `acks=all`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.kafka import make_topics
from harness.process import LOOPBACK, Process
from harness.servers import Kafka, Mosquitto

PROGRAM = """
import json, signal, sys
from mq_bridge import Route
route = Route.from_config(json.loads(sys.argv[1]))
route.start()
print("started", flush=True)
signal.pause()
"""


@contextmanager
def run_mq_bridge(
    folder: Path, mqtt: Mosquitto, kafka: Kafka, name: str, linger_ms: int = 0
) -> Iterator[Process]:
    """Forwards `NAME/#` to the topic `NAME`, in order."""
    make_topics(kafka, name)
    producer = {"acks": "all", "enable.idempotence": "true", "linger.ms": str(linger_ms)}
    source = {"url": f"mqtt://{LOOPBACK}:{mqtt.port}", "topic": f"{name}/#", "client_id": name}
    source |= json.loads('{"qos": 1, "clean_session": false, "session_expiry_interval": 600}')
    route = {
        "input": {"mqtt": {**source, "max_inflight": 1024, "queue_capacity": 4096}},
        "output": {
            "kafka": {
                "url": kafka.brokers,
                "topic": name,
                "partition_key": "mqtt.topic",
                "producer_options": list(producer.items()),
            }
        },
        "batch_size": 1024,
        "concurrency": 1,
    }
    peer = Process(name, [sys.executable, "-c", PROGRAM, json.dumps(route)], folder)
    try:
        peer.wait_until(lambda: "started" in peer.log(), "start")
        yield peer
    finally:
        peer.kill()
