"""Brokers last for the session. A site of its own keeps each test apart."""

import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import lathe
from harness.plant import Plant, fresh_site
from harness.s3 import S3, run_s3
from harness.servers import Kafka, Mosquitto, run_kafka, run_mosquitto


def pytest_configure() -> None:
    # A terminated run must still end its servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def mosquitto(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Mosquitto]:
    with run_mosquitto(tmp_path_factory.getbasetemp()) as broker:
        yield broker


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    with run_kafka(tmp_path_factory.getbasetemp()) as broker:
        yield broker


@pytest.fixture(scope="session")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[S3]:
    with run_s3(tmp_path_factory.getbasetemp()) as server:
        yield server


@pytest.fixture(scope="session")
def lathe_model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return lathe.train(tmp_path_factory.mktemp("lathe"))


@pytest.fixture
def site() -> str:
    return fresh_site()


@pytest.fixture
def plant(tmp_path: Path, mosquitto: Mosquitto, kafka: Kafka, site: str) -> Iterator[Plant]:
    """On Mosquitto and Kafka."""
    yield from _with_logs(Plant(tmp_path, mosquitto, kafka, site))


@pytest.fixture
def journal_plant(tmp_path: Path, mosquitto: Mosquitto, site: str) -> Iterator[Plant]:
    """On Mosquitto and the journal."""
    yield from _with_logs(Plant(tmp_path, mosquitto, site=site))


@pytest.fixture
def embedded_plant(tmp_path: Path, site: str) -> Iterator[Plant]:
    """On the embedded broker and the journal."""
    yield from _with_logs(Plant(tmp_path, site=site))


def _with_logs(plant: Plant) -> Iterator[Plant]:
    with plant:
        yield plant
    # pytest shows this only for a test that failed.
    plant.print_logs()
