"""Load for the benchmarks: MQTT packets written straight to a socket, which costs little CPU."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, TopicPartition

from harness.process import LOOPBACK, PATIENCE_S, Process, wait_until
from harness.servers import Kafka

Send = Callable[[Iterable[tuple[str, bytes]]], None]
"""Publishes payloads on their topics."""


def _packet(kind: int, body: bytes) -> bytes:
    size, head = len(body), bytearray([kind])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


@contextmanager
def publisher(port: int) -> Iterator[Send]:
    """With QoS 1. Leaving the block waits until the broker has acknowledged every message."""
    sent = answered = 0
    with socket.create_connection((LOOPBACK, port)) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(_packet(0x10, b"\0\4MQTT\4\2\0\0\0\0"))
        link.recv(4, socket.MSG_WAITALL)

        def count_answers() -> None:
            nonlocal answered
            while got := link.recv(1 << 16):
                answered += len(got)

        def send(messages: Iterable[tuple[str, bytes]]) -> None:
            nonlocal sent
            packets = []
            for topic, payload in messages:
                head = struct.pack(">H", len(topic)) + topic.encode()
                packets.append(_packet(0x32, head + struct.pack(">H", sent % 65535 + 1) + payload))
                sent += 1
            link.sendall(b"".join(packets))

        counter = threading.Thread(target=count_answers, daemon=True)
        counter.start()
        yield send
        wait_until(lambda: answered >= 4 * sent, "the broker's answers")
        link.shutdown(socket.SHUT_RDWR)
        counter.join()


def paced(count: int, rate_hz: float) -> Iterator[tuple[int, float]]:
    """Each number at its time, with that time."""
    start = time.time()
    for number in range(count):
        due = start + number / rate_hz
        time.sleep(max(0, due - time.time()))
        yield number, due


@contextmanager
def record_counter(kafka: Kafka, topic: str) -> Iterator[Callable[[], int]]:
    """Tells how many records a topic has ever had."""
    with closing(Consumer({"bootstrap.servers": kafka.brokers, "group.id": "unused"})) as reader:

        def count() -> int:
            partitions = reader.list_topics(topic, PATIENCE_S).topics[topic].partitions
            places = (TopicPartition(topic, number) for number in partitions)
            return sum(reader.get_watermark_offsets(it, PATIENCE_S)[1] for it in places)

        yield count


def cpu_seconds(processes: Sequence[Process]) -> float:
    return sum(process.cpu_seconds() for process in processes)
