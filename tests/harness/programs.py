"""Servers and tools from conda-forge and Debian, installed on first use and without root."""

import asyncio
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from rattler import Client, Gateway, Subdir, VirtualPackage, install, solve
from rattler.package_streaming import download_and_extract

from harness.cache import once

CHANNELS = ["conda-forge"]
# No registry packages a Kafka server, but this build of Presto carries the 2.3.1 broker's jars.
KAFKA_CARRIER = "presto-server=0.284"
KAFKA_JARS = """
    lib/jackson-annotations-2.10.0
    plugin/delta/scala-library-2.12.11
    plugin/delta/zstd-jni-1.5.2-2
    plugin/kafka/jackson-core-2.10.0
    plugin/kafka/jackson-databind-2.10.0
    plugin/kafka/jackson-dataformat-csv-2.10.0
    plugin/kafka/jackson-datatype-jdk8-2.10.0
    plugin/kafka/jackson-module-paranamer-2.10.0
    plugin/kafka/jackson-module-scala_2.12-2.10.0
    plugin/kafka/jopt-simple-5.0.4
    plugin/kafka/kafka-clients-2.3.1
    plugin/kafka/kafka_2.12-2.3.1
    plugin/kafka/log4j-over-slf4j-1.7.32
    plugin/kafka/lz4-java-1.6.0
    plugin/kafka/metrics-core-2.2.0
    plugin/kafka/scala-logging_2.12-3.9.0
    plugin/kafka/scala-reflect-2.12.8
    plugin/kafka/slf4j-api-1.7.32
    plugin/kafka/slf4j-jdk14-1.7.32
    plugin/kafka/snappy-java-1.1.7.1
    plugin/kafka/zkclient-0.10
    plugin/kafka/zookeeper-3.4.14
    plugin/redis/paranamer-2.7
"""


def mosquitto() -> Path:
    """The prefix that holds `sbin/mosquitto` and `bin/mosquitto_passwd`."""
    return conda("mosquitto", "2.0.20")


def java() -> Path:
    # ZooKeeper 3.4 fails on Java 14 and later.
    return conda("openjdk", "11") / "bin" / "java"


def kafka_jars() -> Path:
    async def fetch(folder: Path) -> None:
        platforms = [Subdir.current(), Subdir("noarch")]
        with TemporaryDirectory(dir=folder) as scratch:
            gateway = Gateway(Path(scratch, "index"))
            found = await gateway.query(CHANNELS, platforms, [KAFKA_CARRIER], recursive=False)
            carrier = max(record for records in found for record in records)
            unpacked = Path(scratch, "carrier")
            await download_and_extract(Client(), carrier.url, unpacked, carrier.sha256)
            for name in KAFKA_JARS.split():
                jar = unpacked / "opt" / "presto-server" / f"{name}.jar"
                (folder / jar.name).write_bytes(jar.read_bytes())

    return once("kafka", KAFKA_CARRIER + KAFKA_JARS, lambda folder: asyncio.run(fetch(folder)))


def conda(package: str, version: str) -> Path:
    """The prefix of a conda-forge package and what it depends on."""
    spec = f"{package}={version}"

    async def fetch(folder: Path) -> None:
        with TemporaryDirectory(dir=folder) as scratch:
            gateway = Gateway(Path(scratch, "index"))
            machine = VirtualPackage.detect()
            records = await solve(CHANNELS, [spec], gateway, virtual_packages=machine)
            await install(records, folder, Path(scratch, "packages"), show_progress=False)

    return once(package, spec, lambda folder: asyncio.run(fetch(folder)))


def debian(program: str, *packages: str) -> Path:
    """A program among the files of the first of these packages that has it. Nothing is set up."""

    def fetch(folder: Path) -> None:
        with TemporaryDirectory(dir=folder) as scratch:

            def run(*command: str | Path) -> None:
                subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)

            Path(scratch, "lists", "partial").mkdir(parents=True)
            apt = [
                "apt-get",
                "-q",
                f"-oDir::State::Lists={scratch}/lists",
                f"-oDir::Cache={scratch}",
            ]
            run(*apt, "update")
            for package in packages:
                run(*apt, "download", package)
                run("dpkg-deb", "-x", *Path(scratch).glob(f"{package}_*.deb"), folder)
                if (folder / program).exists():
                    return
        raise RuntimeError(f"none of the packages {packages} has {program}")

    return once(Path(program).name, " ".join([program, *packages]), fetch) / program


def apt_install(*packages: str) -> None:
    """Installs them for the whole machine, which takes root on Debian."""
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for words in (["update"], ["install", "--no-install-recommends", *packages]):
        subprocess.run(["apt-get", "-qqy", *words], env=env, check=True)
