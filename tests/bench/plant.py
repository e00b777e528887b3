"""A whole plant on this machine, with its brokers and the takt-edge that plays it, simulated.

200 lathes at 100 Hz, 20 mills with 4 channels at 5 kHz and 10 makers at 200 rods a second run for
10 minutes. `TAKT_BENCH_PLANT=TIMES,SECONDS` runs a multiple of that for another time.
"""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import _holds
from harness import lathe, maker, mill
from harness.plant import SERVICES, Plant
from harness.rows import Timing
from harness.servers import run_kafka, run_mosquitto

TIMES, SECONDS = map(float, os.environ.get("TAKT_BENCH_PLANT", "1,600").split(","))
LATHES, MILLS, MAKERS = (round(TIMES * count) for count in (200, 20, 10))
MILL_HZ, ROD_HZ, PASS_S = 5000, 200, 4
# The recordings last this much longer, for the time to start and to measure the latency.
SPARE_S = 400


def plan(work: Path) -> tuple[str, str]:
    """The tables of plant.toml, and of edge.toml."""
    breakage, control = lathe.train(work), maker.train_on_steps(work)
    wear = mill.train(work, MILL_HZ, PASS_S * MILL_HZ, "--method", "features")
    parts = [row for seed in range(100, 104) for row in lathe.cycle(seed)]
    rods = maker.Maker()
    kinds = [
        (LATHES, "breakage", f'model = "{breakage}"', lathe.RATE_HZ, len(parts)),
        (MILLS, "wear", f'model = "{wear}"', MILL_HZ, PASS_S * MILL_HZ),
        (MAKERS, "control", f'model = "{control}"\n{maker.LIMITS}', ROD_HZ, 20 * ROD_HZ),
    ]
    files = [
        lathe.write(work / "parts.csv", parts),
        work / "pass1.csv",
        maker.write(work / "rods.csv", [rods.step() for _ in range(20 * ROD_HZ)]),
    ]
    assets, sources = _holds.settings(breakage), ""
    for (count, job, keys, rate, rows), file in zip(kinds, files, strict=True):
        for name in (f"{job}{number}" for number in range(count)):
            assets += f"[assets.{name}.{job}]\n{keys}\n"
            sources += lathe.player([file] * int((SECONDS + SPARE_S) * rate / rows), 1, name, rate)
    return assets, sources


def rows(work: Path) -> Iterator[Timing]:
    assets, sources = plan(work)
    row = partial(Timing, higher_is_better=False)
    with run_mosquitto(work) as mqtt, run_kafka(work) as kafka, Plant(work, mqtt, kafka) as plant:
        plant.configure(assets)
        services = [plant.start(name, wait=False) for name in (*SERVICES, "archive")]
        for service in services:
            service.wait_ready()
        edge = plant.start_edge(sources)
        everyone = [*services, edge, mqtt, *filter(None, [kafka.broker])]
        began, before_s = time.monotonic(), [it.cpu_seconds() for it in everyone]
        lags_s = []
        while (seconds := time.monotonic() - began) < SECONDS:
            time.sleep(10)
            lags_s.append(sum(max(it.samples("takt_lag_seconds")) for it in services[:-1]))
        for it, cpu_s in zip(everyone, before_s, strict=True):
            share = 100 * (it.cpu_seconds() - cpu_s) / seconds
            yield row(name=f"plant: {it.name}", ours=share, unit="% of a core")
        for it in services:
            yield row(name=f"plant: {it.name}", ours=it.peak_bytes() / 1e6, unit="MB", target=150)
        late = lags_s[len(lags_s) // 2 :]
        yield row(name="plant: most lag in the second half", ours=max(late), unit="s", target=1)
        spooled = edge.metric("takt_edge_spool_bytes") / 1e6
        yield row(name="plant: left in the spool", ours=spooled, unit="MB", target=5 * TIMES)
        judged = plant["bridge"].metric("takt_verdicts_total", takt_job="breakage", verdict="ok")
        share = 100 * judged / (LATHES * seconds * 3 * lathe.RATE_HZ / len(lathe.cycle(0)))
        name = "plant: operations judged ok, of those due"
        yield Timing(name=name, ours=share, unit="%", higher_is_better=True, target=95)
        delays_ms, _ = _holds.measure(plant)
        yield from _holds.compare("latency: plant load", delays_ms, _holds.floor(plant, kafka))
