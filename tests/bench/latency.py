"""From the deciding sample to its hold in an idle plant, beside the bare hops."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from bench import _holds
from harness import lathe
from harness.plant import Plant
from harness.rows import Timing
from harness.servers import run_kafka, run_mosquitto


def rows(work: Path) -> Iterator[Timing]:
    settings = _holds.settings(lathe.train(work))
    with run_mosquitto(work) as mqtt:
        with run_kafka(work) as kafka, Plant(work, mqtt, kafka) as plant:
            plant.configure(settings)
            plant.start_apart()
            delays_ms, samples = _holds.measure(plant)
            yield from _holds.compare("latency: idle", delays_ms, _holds.floor(plant, kafka))
        for name, ours, unit, target in [
            ("latency: idle, p99 alone", quantiles(delays_ms, n=100)[98], "ms", 5),
            ("latency: break to deciding sample, median", median(samples), "samples", None),
        ]:
            yield Timing(name=name, ours=ours, unit=unit, higher_is_better=False, target=target)
        with Plant(work, mqtt) as plant:
            plant.configure(settings)
            plant.start()
            delays_ms, _ = _holds.measure(plant)
            yield from _holds.compare("latency-local", delays_ms, _holds.floor(plant, None))
