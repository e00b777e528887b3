"""What each service uses for each kind of machine, for docs/sizing.md.

Processor time and memory are counted, and not speed, so other work on the machine matters little.
The machines are the demo's, simulated. Each load is run once.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from harness.archive import folder_of
from harness.commands import takt
from harness.plant import SERVICES, Plant
from harness.process import Process, wait_until
from harness.rows import Timing
from harness.servers import run_kafka, run_mosquitto

ALL = (*SERVICES, "archive", "console")
WARM_UP_S = 8
MEASURE_S = 20
# Each load's asset in the demo, its number, and its simulator. Silent machines cost only ticks.
LOADS = {
    "1 silent": ("lathe1", 1, None),
    "200 silent": ("lathe1", 200, None),
    "2 lathes": ("lathe1", 2, "lathe = {}"),
    "2 mills": ("mill1", 2, "mill = { life_passes = 100 }"),
    "1 maker": ("maker1", 1, "maker = { speed = 100, stops_per_hour = 0 }"),
    "4 gearboxes": ("gearbox1", 4, "gearbox = {}"),
    "2 analysers": ("goods-in", 2, "analyser = { every_s = 1 }"),
}


def rows(work: Path) -> Iterator[Timing]:
    takt("demo", "--prepare", work / "demo")
    demo = (work / "demo" / "plant.toml").read_text().replace("model = '", f"model = '{work}/demo/")
    with run_mosquitto(work) as mqtt, run_kafka(work) as kafka:
        brokers = {"Mosquitto": mqtt} | ({"Kafka": kafka.broker} if kafka.broker else {})
        for load, (asset, count, simulator) in LOADS.items():
            table = next(it for it in demo.split("[assets.") if it.startswith(f"{asset}."))
            with Plant(work, mqtt, kafka) as plant:
                start(plant, table.removeprefix(asset), count, simulator)
                for what, figure, unit in measure(plant, {**plant.services, **brokers}):
                    name = f"{load}: {what}"
                    yield Timing(name=name, ours=figure, unit=unit, higher_is_better=False)


def start(plant: Plant, job: str, count: int, simulator: str | None) -> None:
    names = [f"machine{number}" for number in range(count)]
    plant.configure("".join(f"[assets.{name}{job}" for name in names))
    for service in [plant.start(name, wait=False) for name in ALL]:
        service.wait_ready()
    if simulator:
        source = '[sources.{0}]\nasset = "{0}"\nsimulator.{1}\n'
        plant.start_edge("".join(source.format(name, simulator) for name in names))


def measure(plant: Plant, processes: dict[str, Process]) -> Iterator[tuple[str, float, str]]:
    def totals() -> tuple[float, dict[tuple[str, str], float]]:
        # Work that still waits has not been paid for.
        wait_until(lambda: not any(map(is_behind, SERVICES)), "the steps to catch up", 120, 1)
        log = plant.folder.parent.glob(f"kafka-*/topics/takt.{plant.site}.*/*.log")
        counts = {(name, "millicores"): 1000 * it.cpu_seconds() for name, it in processes.items()}
        return time.monotonic(), counts | {
            ("messages", "a second"): plant["bridge"].metric("takt_messages_total"),
            ("verdicts", "a second"): plant["bridge"].metric("takt_verdicts_total"),
            ("log", "kB a second"): sum(file.stat().st_size for file in log) / 1000,
        }

    def is_behind(service: str) -> bool:
        return any(lag > 1 for lag in plant[service].samples("takt_lag_seconds"))

    began = time.monotonic()
    time.sleep(WARM_UP_S)
    first, before = totals()
    time.sleep(MEASURE_S)
    end, after = totals()
    for (name, unit), total in after.items():
        yield name, (total - before[name, unit]) / (end - first), unit
    for name, service in plant.services.items():
        yield name, service.peak_bytes() / 2**20, "MiB at most"
    seconds = time.monotonic() - began
    plant["archive"].terminate()
    size = sum(file.stat().st_size for file in folder_of(plant).rglob("*.parquet"))
    yield "archive, before merging", size / 1000 / seconds, "kB a second"
