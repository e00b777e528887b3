"""Real broaching strokes through takt-edge, Mosquitto and Kafka, beside `takt score`."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from harness import lathe
from harness.commands import takt, takt_json
from harness.plant import Plant
from harness.rows import Figure
from harness.servers import run_kafka, run_mosquitto

RATE_HZ = 250
NOT_TRAINED_ON = 2


def essence(verdict: dict[str, Any]) -> tuple[str, str]:
    return verdict["verdict"], verdict["reason"] if verdict["verdict"] == "alarm" else ""


def rows(data: Path, work: Path) -> Iterator[Figure]:
    folder = data.resolve() / "broaching"
    labels = pd.read_csv(folder / "labels.csv")
    good, damaged = (labels[labels.damaged_inferred == flag] for flag in (0, 1))
    model, files = work / "model", [folder / name for name in labels.file]
    training = [folder / name for name in good.file[:-NOT_TRAINED_ON]]
    takt("train", "breakage", "--out", model, "--signal", "torque_nm", "--rate", RATE_HZ, *training)
    offline = takt_json("score", model, *files)

    with run_mosquitto(work) as mqtt, run_kafka(work) as kafka, Plant(work, mqtt, kafka) as plant:
        plant.configure(lathe.asset(model, name="all") + lathe.asset(model, name="one"))
        client = plant.client()
        plant.start_apart()
        stroke = folder / damaged.file.iloc[0]
        sources = lathe.player(files, 100, "all", RATE_HZ) + lathe.player(
            [stroke], 1, "one", RATE_HZ
        )
        plant.start_edge(sources).wait(timeout=300)
        live = client.distinct(plant.topic("all", "verdicts/breakage"))
        hold = client.wait_for(plant.topic("one", "setpoints/feed_hold"))
        alarm = client.wait_for(plant.topic("one", "verdicts/breakage")).json

    same = sum(essence(a) == essence(b) for a, b in zip(offline, live, strict=False))
    name = "broaching, live: verdicts equal to those of takt score"
    yield Figure(name, f"{same} of {len(files)}", "all", same == len(files))

    # The stroke began as long before its deciding sample as `takt score` says.
    began = (
        datetime.fromisoformat(alarm["time"]).timestamp() - offline[files.index(stroke)]["alarm_s"]
    )
    # A damaged stroke's file is longer, so the shortest good one says when a stroke ends.
    spare_s = began + good.n_samples.min() / RATE_HZ - hold.arrived
    yield Figure(
        "broaching, live: s from the hold to the stroke's end", spare_s, "> 0", spare_s > 0
    )
