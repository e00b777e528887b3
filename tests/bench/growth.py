"""Every job through every way in, at a usual size and at ten times that, on simulated inputs.

Each row gives the CPU time of the larger run. A second says by how much time or memory grew,
whichever grew more; growing with the input is 10.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bench._flood import publisher
from harness import lathe, maker, mill, slides, xrf
from harness.commands import binary
from harness.plant import Plant
from harness.process import wait_until
from harness.rows import Timing
from harness.servers import Mosquitto, run_mosquitto

Cost = tuple[float, float]
"""CPU seconds, and peak bytes."""

# Two runs of one thing differ by about this much.
NOISE = 1.15
MESSAGES = 2000


def command(*words: object) -> Cost:
    program = [str(binary("takt")), *map(str, words)]
    with subprocess.Popen(program, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"takt {words[0]} failed")
    return usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss


def long_cycle(folder: Path, seed: int, scale: int) -> Path:
    """Of 33 s, times the scale."""
    noise = np.random.default_rng(seed).normal
    rows = [row for row in lathe.cycle(seed) for _ in range(10 * scale)]
    noisy = [(round(load + noise(0, 0.7), 2), tool, on) for load, tool, on in rows]
    return lathe.write(folder / f"{seed}.csv", noisy)


def breakage(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    files, model = [long_cycle(folder, seed, scale) for seed in range(14)], folder / "model"
    yield "train", command("train", "breakage", "--out", model, *lathe.OPTIONS, *files[:10])
    yield "score", command("score", model, *files[10:])
    yield "inspect", command("inspect", files[0])


def wear(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    model = mill.train(folder, 5000, 10_000 * scale, "--method", "features")
    labels = ("--labels", folder / "passes.csv")
    options = f"--target vb_mm --limit {mill.LIMIT_MM} --group cutter --rate 5000 --method features"
    yield "train", command("train", "wear", "--out", model, *labels, *options.split())
    yield "score", command("score", model, *labels)


def control(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    history, model = maker.record_steps(folder, 3000 * scale), folder / "model"
    yield "train", command("train", "control", "--out", model, *maker.OPTIONS, history)
    yield "score", command("score", model, history)


def element(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    model = xrf.train_titanium_model(folder)
    files = [xrf.write_mca(folder / f"{it}.mca", xrf.steel(0.2, it)) for it in range(50 * scale)]
    yield "score", command("score", model, *files)


def debris(folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    model = slides.train(folder, "--method", "texture")
    image = slides.write(folder / "large.bmp", "cutting", 99, 4 * round(400 * scale**0.5))
    yield "score", command("score", model, *[image] * 3)


def messages(mqtt: Mosquitto, folder: Path, scale: int) -> Iterator[tuple[str, Cost]]:
    """To `takt run` on the journal, with its archive, until it has ended."""
    tags = {f"tag{number}": number + 0.5 for number in range(90 * scale)}
    block = "N10 G1 X12.5 (ROUGH) " * 5 * scale

    def reading(row: int, values: dict[str, object]) -> bytes:
        values |= {"spindle_load": 40 + row % 7, "running": row % 300 < 280}
        return json.dumps({"time": 1e12 + 10 * row, "values": values}).encode()

    kinds: dict[str, Callable[[int], bytes]] = {
        "many tags": lambda row: reading(row, {**tags, "tool": 1}),
        "long blocks of G-code": lambda row: reading(row, {"tool": f"T0101 {block}{row}"}),
        "broken JSON": lambda row: reading(row, {**tags})[:-1],
    }
    for name, payload in kinds.items():
        with Plant(folder, mqtt) as plant:
            plant.configure("[assets.lathe1.breakage]")
            service = plant.start()
            with publisher(mqtt.port) as send:
                send((plant.topic("lathe1", "tags"), payload(row)) for row in range(MESSAGES))
            wait_until(partial(has_taken_all, plant), "the messages", 300, 0.5)
            # The archive writes within its 10 s.
            time.sleep(11)
            yield name, (service.cpu_seconds(), service.peak_bytes())


def has_taken_all(plant: Plant) -> bool:
    totals = ("takt_messages_total", "takt_dead_letters_total")
    return sum(map(plant["takt"].metric, totals)) >= MESSAGES


def rows(work: Path) -> Iterator[Timing]:
    with run_mosquitto(work) as mqtt:
        jobs: Sequence[Callable[[Path, int], Iterator[tuple[str, Cost]]]]
        jobs = [breakage, wear, control, element, debris]
        ways = {job.__name__: job for job in jobs} | {"messages": partial(messages, mqtt)}
        for subject, way in ways.items():
            runs = []
            for scale in (1, 10):
                (folder := work / f"{subject}{scale}").mkdir()
                runs.append(dict(way(folder, scale)))
            for name, large in runs[1].items():
                grown = max(a / b for a, b in zip(large, runs[0][name], strict=True))
                row = partial(Timing, higher_is_better=False)
                yield row(name=f"{subject}, {name}: ten times", ours=large[0], unit="CPU s")
                yield row(
                    name=f"{subject}, {name}: growth", ours=grown, unit="times", target=10 * NOISE
                )
