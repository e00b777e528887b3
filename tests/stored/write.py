"""Writes this release's sample, once: `tests/run python -m stored.write`. All data is simulated."""

import base64
import json
import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import history, lathe, maker, mill, slides, xrf
from harness.cache import TESTS
from harness.commands import takt, takt_json
from harness.plant import Plant
from harness.process import wait_until
from harness.servers import Kafka, run_kafka, run_mosquitto
from stored import sample

MILL_HZ, MILL_ROWS = 250, 600
TEACHING_CYCLES = 8


def main() -> None:
    target = sample.FOLDER / f"{takt('--version').stdout.split()[-1]}.tar.xz"
    if target.exists():
        sys.exit(f"{target} exists, and a release's sample never changes")
    with TemporaryDirectory() as scratch:
        work, kept = Path(scratch), Path(scratch, "kept")
        shutil.copytree(TESTS.parent / "proto", kept / "proto")
        facts = {"scores": train_and_score(work, kept)}
        with run_mosquitto(work) as mqtt, run_kafka(work) as kafka:
            for name, log in (("journal", None), ("kafka", kafka)):
                with Plant(work, mqtt, log) as plant:
                    facts[name] = live(plant, work, kept, kept / name, log)
        (kept / "facts.json").write_text(json.dumps(facts))
        with tarfile.open(target, "w:xz", preset=9) as archive:
            archive.add(kept, ".", filter=anonymous)
    print(f"{target}: {target.stat().st_size:,} bytes")


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uname="", gname="", deep=False)


def train_and_score(work: Path, kept: Path) -> Any:
    models = {
        "breakage": lathe.train(own(work, "lathe")),
        "wear": mill.train(own(work, "mill"), MILL_HZ, MILL_ROWS, "--method", "features"),
        "element": xrf.train_titanium_model(own(work, "xrf")),
        "debris": slides.train(own(work, "slides"), "--method", "texture"),
        "control": maker.train_on_steps(own(work, "maker")),
    }
    inputs, machine = own(kept, "inputs"), maker.Maker()
    files = {
        "breakage": lathe.write(inputs / "breakage.csv", lathe.cycle(200, broken=True)),
        "wear": mill.write(inputs / "wear.csv", mill.cut(0.15, 200, MILL_ROWS)),
        "element": xrf.write_mca(inputs / "element.mca", xrf.steel(0.4, 200)),
        "debris": slides.write(inputs / "debris.bmp", "cutting", 200, width=96),
        "control": maker.write(inputs / "control.csv", [machine.step() for _ in range(100)]),
    }
    for job, model in models.items():
        shutil.copytree(model, kept / "models" / job, ignore=shutil.ignore_patterns("*.html"))
    return {
        job: takt_json("score", f"models/{job}", file.relative_to(kept), cwd=kept)
        for job, file in files.items()
    }


def own(parent: Path, name: str) -> Path:
    (parent / name).mkdir(parents=True)
    return parent / name


def live(plant: Plant, work: Path, kept: Path, folder: Path, kafka: Kafka | None) -> Any:
    """Runs a plant and stops it. Its edge then spools more, which nobody takes."""
    shutil.copytree(kept / "models", plant.folder / "models")
    config, inputs = ("--config", plant.configure(sample.SETTINGS)), kept / "inputs"
    client = plant.client()
    client.subscribe(plant.topic("lathe", "readings/+"))
    service = plant.start()

    def players(cycles: list[Path], cuts: list[Path]) -> str:
        return (
            lathe.player(cycles, 20, "taught")
            + lathe.player(cycles[-1:], 20, "lathe")
            + lathe.player(cuts, 20, "mill", MILL_HZ)
            + lathe.player([inputs / "control.csv"], 20, "maker", round(1 / maker.PERIOD_S))
        )

    watched = "".join(
        f'[sources.{name}]\nasset = "{name}"\n[sources.{name}.folder]\npath = "{inputs}"\n'
        f'settle_s = 0.1\nendings = ["{ending}"]\n'
        for name, ending in (("bench", ".mca"), ("gearbox", ".bmp"))
    )
    good = [work / "lathe" / f"good{seed}.csv" for seed in range(TEACHING_CYCLES)]
    cuts = [work / "mill" / f"pass{seed}.csv" for seed in range(2)]
    edge = plant.start_edge(players(good, cuts) + watched, wait=False)
    for asset, count in {"taught": 3 * len(good), "lathe": 3, "mill": 2}.items():
        client.wait_for_distinct(plant.topic(asset, "verdicts/+"), count)
    for asset in ("maker", "bench", "gearbox"):
        client.wait_for(plant.topic(asset, "verdicts/+"))
    edge.terminate()
    batches = client.messages(plant.topic("lathe", "readings/+"))

    first = client.distinct(plant.topic("lathe", "verdicts/+"))[0]
    history.remark(plant, client, "label", first, label="confirmed", comment="kept")
    takt("send", *config, "lathe", "mode", "advisory")
    other = work / "lathe" / "other"
    if not other.exists():
        takt("train", "breakage", "--out", other, *lathe.OPTIONS, "--method", "dtw", *good)
        (other / "report.html").write_text("")
    takt("model", "promote", "lathe", other, *config, "--by", "shift B")
    promoted = json.loads((other / "model.json").read_text())["version"]
    status = plant.topic("lathe", "status")
    client.wait_for(status, lambda it: it.json["jobs"]["breakage"].get("model") == promoted)
    token = takt("user", "add", "wall", "--token", "--read-only", *config).stdout.strip()
    client.publish(plant.topic("lathe", "tags"), b"{")
    wait_until(lambda: service.metric("takt_dead_letters_total") == 1, "the dead letter")
    history.wait_for_archive(plant, "lathe")
    service.terminate()

    edge = plant.start_edge(players([inputs / "breakage.csv"], [inputs / "wear.csv"]), wait=False)
    edge.wait_until(lambda: "no bridge answers" in edge.log(), "have spooled it all")
    edge.terminate()

    for name in sample.DATA_FOLDERS:
        shutil.copytree(plant.folder / name, folder / name)
    shutil.copy(plant.folder / "users.toml", folder)
    if kafka:
        (folder / "log.json").write_text(json.dumps(sample.dump_log(kafka, plant.site)))
    return {
        "rows": sample.count_rows(plant),
        "promoted": promoted,
        "token": token,
        "batches": [base64.b64encode(batch.payload).decode() for batch in batches],
    }


if __name__ == "__main__":
    main()
