"""Works Kafka with confluent-kafka, outside any consumer group, so Takt's own are undisturbed."""

from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from harness.process import PATIENCE_S, Process, wait_until
from harness.servers import Kafka


@dataclass(frozen=True)
class Record:
    partition: int | None
    offset: int | None
    key: bytes | None
    value: bytes | None
    headers: dict[str, str | bytes | None]


def topics(kafka: Kafka) -> list[str]:
    with closing(_consumer(kafka)) as consumer:
        return sorted(consumer.list_topics(timeout=PATIENCE_S).topics)


def make_topics(kafka: Kafka, *names: str, partitions: int = 6) -> None:
    admin = AdminClient({"bootstrap.servers": kafka.brokers})
    for made in admin.create_topics([NewTopic(name, partitions, 1) for name in names]).values():
        made.result()


def read_topic(kafka: Kafka, topic: str, last: int | None = None) -> list[Record]:
    """All of each partition, or its `last` records, in order. Waits for the topic to exist."""
    with closing(_consumer(kafka)) as consumer:
        found = wait_until(
            lambda: consumer.list_topics(topic, PATIENCE_S).topics[topic].partitions,
            f"the topic {topic}",
        )
        starts = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in found]
        for start in starts if last else ():
            first, end = consumer.get_watermark_offsets(start, PATIENCE_S)
            start.offset = max(first, end - (last or 0))
        consumer.assign(starts)
        unfinished: set[int | None] = set(found)
        records = []
        while unfinished:
            message = consumer.poll(PATIENCE_S)
            if message is None:
                raise TimeoutError(f"{topic}: partitions {unfinished} do not answer")
            error, partition = message.error(), message.partition()
            if error is None:
                headers = dict(message.headers() or [])
                records.append(
                    Record(partition, message.offset(), message.key(), message.value(), headers)
                )
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(partition)
            else:
                raise KafkaException(error)
        return records


def write_topic(kafka: Kafka, topic: str, records: Iterable[Record]) -> None:
    producer = Producer({"bootstrap.servers": kafka.brokers, "log_level": 0})
    for record in records:
        producer.produce(topic, record.value, record.key, partition=record.partition or 0)
    if producer.flush(PATIENCE_S):
        raise TimeoutError(f"{topic} takes no records")


def empty_topic(kafka: Kafka, topic: str) -> None:
    """Removes all its records, as retention does."""
    admin = _admin(kafka)
    numbers = admin.list_topics(topic, PATIENCE_S).topics[topic].partitions
    ends = [TopicPartition(topic, number, OFFSET_END) for number in numbers]
    for removal in admin.delete_records(ends, request_timeout=PATIENCE_S).values():
        removal.result()


def leader(kafka: Kafka, topic: str, partition: int) -> Process:
    partitions = _admin(kafka).list_topics(topic, PATIENCE_S).topics[topic].partitions
    return kafka.nodes[int(partitions[partition].leader) - 1]


def in_sync(kafka: Kafka) -> set[int]:
    """The ids of the brokers that are up, and have a whole copy of every partition."""
    with suppress(KafkaException):
        cluster = _admin(kafka).list_topics(timeout=2)
        partitions = (it for topic in cluster.topics.values() for it in topic.partitions.values())
        return set(cluster.brokers).intersection(*(it.isrs for it in partitions))
    return set()


def _admin(kafka: Kafka) -> AdminClient:
    return AdminClient({"bootstrap.servers": kafka.brokers, "log_level": 0})


def _consumer(kafka: Kafka) -> Consumer:
    return Consumer(
        {
            "bootstrap.servers": kafka.brokers,
            # The library insists on a name, but the group is never joined.
            "group.id": "test-reader",
            "log_level": 0,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
    )
