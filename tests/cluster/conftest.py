"""One node, its brokers and one release serve all the tests."""

import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from cluster.node import Node, kubectl, run_node, shut_in
from cluster.release import Release
from harness.locked import (
    Authority,
    LockedKafka,
    run_locked_kafka,
    run_shipped_mosquitto,
)
from harness.servers import Mosquitto

# Each is also the login of its device.
LATHES = [f"lathe{number}" for number in range(1, 5)]


def pytest_configure() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def work() -> Path:
    folder = Path(os.environ.get("TAKT_TEST_NODE", ""))
    shut_in(folder)
    return folder


@pytest.fixture(scope="session")
def authority(work: Path) -> Authority:
    return Authority(work / "plant-ca")


@pytest.fixture(scope="session")
def mosquitto(work: Path, authority: Authority) -> Iterator[Mosquitto]:
    with run_shipped_mosquitto(work, authority, ["takt", "dashboard", *LATHES]) as broker:
        yield broker


@pytest.fixture(scope="session")
def kafka(work: Path, authority: Authority) -> Iterator[LockedKafka]:
    with run_locked_kafka(work, authority) as locked:
        locked.allow("takt", "north", ["CREATE", "DESCRIBE", "READ", "WRITE"])
        yield locked


@pytest.fixture(scope="session")
def node(work: Path) -> Iterator[Node]:
    with run_node(work) as running:
        yield running


@pytest.fixture(autouse=True)
def _with_logs(node: Node) -> Iterator[None]:
    yield
    # pytest shows this only for a test that failed.
    with suppress(RuntimeError):
        print(kubectl("get", "pods"), kubectl("events", "--types=Warning"), sep="\n")
        print(Release.logs())
