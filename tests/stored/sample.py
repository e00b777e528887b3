"""The layout of a sample, which `write` fills and the tests open.

models/           a model folder of each job
inputs/           files that the models have scored
proto/            the wire format
journal/, kafka/  a plant that was stopped: its data, archive and users, and its edge's spool
kafka/log.json    that plant's topics
facts.json        what the release itself read in all of that
"""

import base64
import json
import tarfile
from pathlib import Path
from typing import Any

from confluent_kafka import Producer

from harness.commands import takt
from harness.kafka import make_topics, read_topic, topics
from harness.plant import Plant
from harness.process import PATIENCE_S
from harness.servers import Kafka

FOLDER = Path(__file__).parent
SAMPLES = sorted(FOLDER.glob("*.tar.xz"))
DATA_FOLDERS = ("plant-data", "edge-data")
SETTINGS = """
[archive]
flush_s = 0.5
keep_days = { readings = inf, inputs = inf, checkpoints = inf, dead_letters = inf }
[assets.taught.breakage]
[assets.lathe.breakage]
model = "models/breakage"
mode = "auto"
[assets.mill.wear]
model = "models/wear"
[assets.maker.control]
model = "models/control"
target = 106.0
min = 630.0
max = 740.0
max_step = 4.0
[assets.bench.element]
model = "models/element"
[assets.gearbox.debris]
model = "models/debris"
"""


def unpack(sample: Path, folder: Path) -> Any:
    """Gives its facts."""
    with tarfile.open(sample) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "facts.json").read_text())


def count_rows(plant: Plant) -> dict[str, int]:
    """Of each table in its archive, as `takt sql` sees it."""
    archive = plant.folder / "plant-data" / "archive"
    tables = {file.parts[-4] for file in archive.glob("*/*/*/*.parquet")}
    query = " UNION ALL ".join(f"SELECT '{name}' AS name, count(*) FROM {name}" for name in tables)
    lines = takt("sql", "--config", plant.config, "--format", "csv", query).stdout.splitlines()
    return {name: int(rows) for name, rows in (line.split(",") for line in lines[1:])}


def dump_log(kafka: Kafka, site: str) -> dict[str, list[Any]]:
    def text(content: bytes | None) -> str | None:
        return None if content is None else base64.b64encode(content).decode()

    prefix = f"takt.{site}."
    return {
        topic.removeprefix(prefix): [
            [record.partition, text(record.key), text(record.value)]
            for record in read_topic(kafka, topic)
        ]
        for topic in topics(kafka)
        if topic.startswith(prefix)
    }


def load_log(kafka: Kafka, site: str, log: dict[str, list[Any]]) -> None:
    """Into new topics, where each record gets the offset that it had."""
    make_topics(kafka, *(f"takt.{site}.{name}" for name in log))
    producer = Producer({"bootstrap.servers": kafka.brokers, "enable.idempotence": True})
    for name, records in log.items():
        for partition, *parts in records:
            key, value = (part and base64.b64decode(part) for part in parts)
            producer.produce(f"takt.{site}.{name}", value, key, partition)
    if producer.flush(PATIENCE_S):
        raise TimeoutError("Kafka did not take the stored log")
