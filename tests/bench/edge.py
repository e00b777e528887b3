"""What takt-edge costs with a fast converter, and how soon it catches up after an outage.

The converter is the stand-in for NI-DAQmx, whose own work is counted as the edge's. The backlog is
an hour of four simulated channels at 1 kHz, in batches of 25 ms. It drains through Mosquitto and
the bridge into Kafka.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import standins
from harness.edge import ASSET, source
from harness.plant import Plant
from harness.process import wait_until
from harness.rows import Timing
from harness.servers import run_kafka, run_mosquitto

BATCHES_A_SECOND = 40
WARM_UP_S = 5
MEASURE_S = 20
BACKLOG_S = 3600
BACKLOG_HZ = 1000


def converter(plant: Plant, work: Path) -> Iterator[Timing]:
    standins.device(standins.Module, work / "Mod1")
    keys = f'library = "{standins.build("nidaqmx", work)}"\nrate = 51200\n'
    keys += "".join(f'channels.ch{n}.physical = "Mod1/ai{n}"\n' for n in range(4))
    plant.configure(f"[assets.{ASSET}]")
    plant.start("bridge")
    edge = plant.start_edge(source("daqmx", keys), env={"STANDIN_FOLDER": str(work)})
    time.sleep(WARM_UP_S)
    begun_s, cpu_s = time.monotonic(), edge.cpu_seconds()
    time.sleep(MEASURE_S)
    share = (edge.cpu_seconds() - cpu_s) / (time.monotonic() - begun_s)
    enough = edge.metric("takt_edge_batches_total") >= BATCHES_A_SECOND * MEASURE_S
    if not enough or "overrun" in edge.log() or edge.metric("takt_edge_spool_bytes") > 4e6:
        raise RuntimeError(f"the edge did not keep up\n{edge.log_tail()}")
    for name, ours, unit, target in [
        ("CPU", 100 * share, "% of a core", 5),
        ("peak memory", edge.peak_bytes() / 1e6, "MB resident", 20),
    ]:
        name = f"4 channels at 51.2 kHz: {name}"
        yield Timing(name=name, ours=ours, unit=unit, higher_is_better=False, target=target)


def backlog(plant: Plant, work: Path) -> Timing:
    hour = work / "hour.pcm"
    np.random.default_rng(1).integers(-999, 999, 4 * BACKLOG_S * BACKLOG_HZ, "<i2").tofile(hour)
    keys = f'path = "{hour}"\nformat = "s16le"\nrate = {BACKLOG_HZ}\nchannels = {list("abcd")}'
    plant.configure(f"[assets.{ASSET}]")
    edge = plant.start_edge(source("pcm", keys), wait=False)
    edge.wait_until(lambda: "no bridge answers" in edge.log(), "miss the bridge")
    batches = BATCHES_A_SECOND * BACKLOG_S
    wait_until(lambda: edge.metric("takt_edge_batches_total") >= batches, "the backlog", 300)
    begun_s = time.monotonic()
    plant.start("bridge", wait=False)
    # The edge ends when the log has all its readings.
    if edge.wait(BACKLOG_S / 10) != 0:
        raise RuntimeError(edge.log_tail())
    return Timing(
        name="an hour's backlog drains",
        ours=BACKLOG_S / (time.monotonic() - begun_s),
        unit="times real time",
        higher_is_better=True,
        target=50,
    )


def rows(work: Path) -> Iterator[Timing]:
    with run_mosquitto(work) as mqtt, run_kafka(work) as kafka:
        with Plant(work, mqtt, kafka) as plant:
            yield from converter(plant, work)
        with Plant(work, mqtt, kafka) as plant:
            yield backlog(plant, work)
