"""`takt replay` and `takt train --from-archive`, on what real services have archived."""

import json
import random
import time
from datetime import datetime

import numpy as np
import pytest

from harness import history, lathe, mill, slides, xrf
from harness.commands import takt, takt_json


def test_recordings_are_held_against_their_labels_with_no_service_running(tmp_path, lathe_model):
    config = tmp_path / "plant.toml"
    config.write_text(lathe.asset(lathe_model))
    rows = ["file,label,fault_s"]
    for seed in range(100, 104):
        cycle = lathe.cycle(seed, broken=seed == 102, share=1.8)
        file = lathe.write(tmp_path / f"{seed}.csv", cycle)
        rows.append(f"{file.name},fault,1.55" if seed == 102 else f"{file.name},good,")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    replay = ("replay", "--config", config, "--labels", tmp_path / "labels.csv", "--rate", 100)

    (outcome,) = takt_json(*replay, "--set", "alarm_above=10")
    before, after = outcome["before"], outcome["after"]
    assert (before["operations"], before["false_alarms"], before["misses"]) == (12, 0, 0)
    assert 0 <= before["median_delay_s"] < 0.1
    assert (after["faults"], outcome["changed"]) == (1, 1)
    assert after["misses"] == 1 or after["median_delay_s"] > before["median_delay_s"]
    assert outcome["changes"][0]["before"]["file"].endswith("102.csv")
    assert not (tmp_path / "data").exists()

    for options, cause in [
        (("--set", "alarm_abov=2"), "unknown field `alarm_abov`"),
        (("--set", "alarm_above=99"), "is not within"),
        (("--asset", "lathe2"), '"lathe2" is not among the assets'),
        (("--model", tmp_path / "none"), "none"),
    ]:
        refused = takt(*replay, *options, check=False)
        assert refused.returncode == 1
        assert cause in refused.stderr
    assert "holds nothing of lathe1" in takt(*replay[:3], check=False).stderr


def test_the_other_jobs_learn_from_labels_in_the_archive(journal_plant):
    plant, rate, rows = journal_plant, 250, 1500
    folder = plant.folder
    plant.configure(f"""{history.ARCHIVE}
        [assets.mill1.wear]
        model = "{mill.train(folder, rate, rows, "--method", "features")}"
        [assets.bench.element]
        model = "{xrf.train_titanium_model(folder)}"
        [assets.gearbox1.debris]
        model = "{slides.train(folder, "--method", "texture")}"
        [assets.maker1.control]
    """)
    client = plant.client()
    plant.start()

    # The truth differs from what each live model learned: more wear, more titanium, another name.
    cuts, spectra, images = [], folder / "spectra", folder / "images"
    for seed in range(12):
        samples = mill.cut(0.05 + 0.1 * (seed % 4), 100 + seed, rows)
        table = np.column_stack([samples, np.full(rows, 1 + seed // 4)])
        cuts.append(folder / f"cut{seed}.csv")
        header = ",".join([*mill.SIGNALS, "tool"])
        np.savetxt(cuts[-1], table, fmt="%.3f", delimiter=",", header=header, comments="")
    spectra.mkdir()
    for piece in range(8):
        xrf.write_mca(spectra / f"P-{piece}.mca", xrf.steel(0.04 * piece, 100 + piece))
    images.mkdir()
    for seed in range(7):
        slides.write(images / f"{seed}.bmp", "sliding", 100 + seed)
    plant.start_edge(
        lathe.player(cuts, speed=50, name="mill1", rate=rate)
        + f'[sources.xrf]\nasset = "bench"\nfolder = {{ path = "{spectra}", settle_s = 0.1 }}\n'
        + f'[sources.lens]\nasset = "gearbox1"\nfolder = {{ path = "{images}", settle_s = 0.1 }}\n'
    )
    noise, moisture, start_ms = random.Random(1), [0.0] * 3, round(time.time() * 1000) - 600_000
    for row in range(600):
        moisture.append(0.9 * moisture[-1] + noise.gauss(0, 0.1))
        values = {"moisture": 12 + moisture[-1], "resistance": 106 - 4 * moisture[-3]}
        message = {"time": start_ms + 1000 * row, "values": values}
        client.publish(plant.topic("maker1", "tags"), message, wait=row % 100 == 99)

    def judged(asset, job, count):
        topic = plant.topic(asset, f"verdicts/{job}")

        def found():
            return [v for v in client.distinct(topic) if v["score"] is not None][:count]

        client.wait_for(topic, lambda _: len(found()) == count)
        return found()

    for at, cut in enumerate(judged("mill1", "wear", 12)):
        history.remark(plant, client, "label", cut, value=0.08 + 0.16 * (at % 4))
    for piece in judged("bench", "element", 8):
        history.remark(plant, client, "label", piece, value=0.08 * int(piece["subject"][2:]))
    for image in judged("gearbox1", "debris", 7):
        history.remark(plant, client, "label", image, label="fatigue")
    history.wait_for_archive(plant, "gearbox1")

    def retrain(job, *options):
        out = folder / f"new-{job}"
        done = takt(
            "train", job, "--from-archive", "--config", plant.config, "--out", out, *options
        )
        return done.stdout, history.replay(plant, "--model", out)

    for job, method, found in [("wear", "features", "12 cuts"), ("element", "fit", "8 teach")]:
        summary, outcome = retrain(job, "--method", method)
        assert found in summary
        assert outcome["after"]["mean_error"] < outcome["before"]["mean_error"] / 3

    # The archive adds to a table of one's own, here one without the class that is renamed.
    table = folder / "slides.csv"
    table.write_text("\n".join(r for r in table.read_text().splitlines() if "sliding" not in r))
    _, outcome = retrain("debris", "--method=texture", "--labels", table, "--target", "wear")
    assert (outcome["before"]["wrong_classes"], outcome["after"]["wrong_classes"]) == (7, 0)

    summary, outcome = retrain("control", "--target", "resistance", "--method", "linear")
    assert "600 rows of 2 tags" in summary
    predicted = takt(
        "replay", "--config", plant.config, "--model", folder / "new-control", "--verdicts"
    )
    last = [v for v in map(json.loads, predicted.stdout.splitlines()) if "value" in v][-1]
    row = round(datetime.fromisoformat(last["time"]).timestamp() - start_ms / 1000)
    assert last["value"] == pytest.approx(106 - 4 * moisture[row + 1], abs=0.05)
