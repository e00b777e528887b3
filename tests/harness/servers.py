"""Real brokers on free loopback ports, as context managers."""

import os
import pwd
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException, Producer

from harness import programs
from harness.process import LOOPBACK, Process, free_port, listening, wait_until


class Mosquitto(Process):
    """A broker that keeps its port, but no messages, across restarts."""

    def __init__(self, config: Path, port: int) -> None:
        self.port = port
        self.url = f"mqtt://{LOOPBACK}:{port}"
        program = programs.mosquitto() / "sbin" / "mosquitto"
        super().__init__("mosquitto", [program, "-c", config], config.parent)

    def start(self) -> None:
        super().start()
        self.wait_ready()

    def wait_ready(self) -> None:
        self.wait_until(lambda: listening(self.port), "listen")


@dataclass(frozen=True)
class Kafka:
    brokers: str
    zookeeper: str = ""
    nodes: tuple[Process, ...] = ()
    """The brokers in the order of their ids, from 1, if they are our own."""

    @property
    def broker(self) -> Process | None:
        return self.nodes[0] if self.nodes else None


@contextmanager
def run_mosquitto(
    folder: Path,
    settings: Mapping[str, object] | None = None,
    passwords: Mapping[str, str] | None = None,
) -> Iterator[Mosquitto]:
    """`settings` add to or replace lines of mosquitto.conf. `passwords` admits only its users."""
    port = free_port()
    folder = _subfolder(folder, f"mosquitto-{port}")
    lines: dict[str, object] = {
        "listener": f"{port} {LOOPBACK}",
        # Started by root, it would otherwise become a user who cannot read its folder.
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "allow_anonymous": "false" if passwords else "true",
        # 0 means unlimited, but has bugs before 2.0.22.
        "max_queued_messages": 1_000_000,
        "set_tcp_nodelay": "true",
    }
    if passwords:
        lines["password_file"] = file = _write(folder / "passwords", passwords, ":")
        file.chmod(0o600)
        subprocess.run([programs.mosquitto() / "bin" / "mosquitto_passwd", "-U", file], check=True)
    broker = Mosquitto(_write(folder / "mosquitto.conf", {**lines, **(settings or {})}, " "), port)
    try:
        broker.wait_ready()
        yield broker
    finally:
        broker.kill()


@contextmanager
def run_kafka(
    folder: Path,
    listeners: Sequence[str] = (),
    more: Mapping[str, object] | None = None,
    count: int = 1,
) -> Iterator[Kafka]:
    """`count` brokers with their ZooKeeper, or the cluster that `TAKT_TEST_KAFKA` names.

    With further `listeners` and `more` lines of server.properties, or with several brokers, it is
    always our own.
    """
    if (brokers := os.environ.get("TAKT_TEST_KAFKA", "")) and not listeners and count == 1:
        wait_until(lambda: _answers(brokers), f"Kafka at {brokers} (TAKT_TEST_KAFKA)")
        yield Kafka(brokers)
        return

    keeper_port, addresses = free_port(), [f"{LOOPBACK}:{free_port()}" for _ in range(count)]
    brokers = ",".join(addresses)
    folder = _subfolder(folder, f"kafka-{keeper_port}")
    keeper_settings = {
        "dataDir": "zookeeper",
        "clientPort": keeper_port,
        "clientPortAddress": LOOPBACK,
        "forceSync": "no",
        "tickTime": 500,
        "maxSessionTimeout": 60_000,
    }
    settings = {
        "zookeeper.connect": f"{LOOPBACK}:{keeper_port}",
        # A busy machine must not cost the broker its session.
        "zookeeper.session.timeout.ms": 60_000,
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": count,
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        **(more or {}),
    }
    with ExitStack() as running:
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        keeper = _java("zookeeper", main, keeper_settings, folder, heap_mb=64)
        running.callback(keeper.kill)
        keeper.wait_until(lambda: listening(keeper_port), "listen")
        nodes = []
        for number, address in enumerate(addresses, start=1):
            own = {
                "broker.id": number,
                "listeners": ",".join([f"PLAINTEXT://{address}", *listeners]),
                "log.dirs": f"topics-{number}",
            }
            heap_mb = 384 if count == 1 else 192
            nodes.append(_java(f"kafka-{number}", "kafka.Kafka", own | settings, folder, heap_mb))
            running.callback(nodes[-1].kill)
        for node, address in zip(nodes, addresses, strict=True):
            node.wait_until(partial(listening, int(address.rpartition(":")[2])), "listen")
        for node, address in zip(nodes, addresses, strict=True):
            node.wait_until(partial(_answers, address, count), "answer")
        yield Kafka(brokers, f"{LOOPBACK}:{keeper_port}", tuple(nodes))


def _java(
    name: str, main: str, settings: Mapping[str, object], folder: Path, heap_mb: int
) -> Process:
    command: list[str | Path] = [
        programs.java(),
        f"-Xmx{heap_mb}m",
        "-XX:+UseSerialGC",
        # The quick compiler alone starts sooner and leaves the cores to what is tested.
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
        "-XX:-BytecodeVerificationRemote",
        "-Dzookeeper.jmx.log4j.disable=true",
        "-Dzookeeper.sasl.client=false",
        "-cp",
        programs.kafka_jars() / "*",
        main,
        _write(folder / f"{name}.properties", settings, "="),
    ]
    return Process(name, command, folder)


def _answers(brokers: str, count: int = 1) -> bool:
    client = Producer({"bootstrap.servers": brokers, "log_level": 0})
    with suppress(KafkaException):
        return len(client.list_topics(timeout=2).brokers) >= count
    return False


def _subfolder(parent: Path, name: str) -> Path:
    folder = parent.resolve() / name
    folder.mkdir(parents=True)
    return folder


def _write(file: Path, settings: Mapping[str, object], separator: str) -> Path:
    file.write_text("".join(f"{key}{separator}{value}\n" for key, value in settings.items()))
    return file
