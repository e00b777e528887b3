"""Models are tried in shadow, promoted, refused and rolled back while the services run."""

import hashlib
import json
import shutil
import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import lathe, slides
from harness.commands import takt, takt_json
from harness.kafka import read_topic
from harness.process import wait_until
from harness.proxy import Proxy
from harness.s3 import BUCKET

# The seconds for which a command waits for the services.
PATIENT = ("--wait", 120)


def version(folder):
    return json.loads((folder / "model.json").read_text())["version"]


def model(plant, *words, check=True):
    return takt("model", *words, "--config", plant.config, check=check)


def refusal(plant, *words):
    done = model(plant, *words, check=False)
    assert done.returncode == 1, done.stdout
    return done.stderr


def next_status(plant, client, predicate=lambda _: True, asset="lathe1"):
    """Of the asset's one job."""
    since = time.time()

    def job(message):
        return next(iter(message.json["jobs"].values()))

    def meant(message):
        return message.arrived > since and predicate(job(message))

    return job(client.wait_for(plant.topic(asset, "status"), meant))


def train(folder, cycles, signal="spindle_load"):
    folder.mkdir(exist_ok=True)
    files = [lathe.write(folder / f"{at}.csv", rows) for at, rows in enumerate(cycles)]
    for file in files:
        file.write_text(file.read_text().replace("spindle_load", signal))
    options = ("--signal", signal, "--tool-column", "tool", "--running", "running=1")
    fixed = ("--rate", lathe.RATE_HZ, "--method", "dtw")
    takt("train", "breakage", "--out", folder / "model", *fixed, *options, *files)
    return folder / "model"


def heavy_cycle(seed):
    """Of a part on which T7 rightly cuts far more in its second half."""
    return lathe.cycle(seed, broken=True, share=1.8)


@pytest.fixture(scope="module")
def heavy_model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("heavy"), map(heavy_cycle, range(20)))


class Machine:
    """It sends its cycles with times that run on, however long the test takes between them."""

    def __init__(self, plant, client):
        self.client, self.topic = client, plant.topic("lathe1", "tags")
        self.verdicts = plant.topic("lathe1", "verdicts/breakage")
        self.row, self.start = 0, time.time() - 600

    def send(self, rows):
        for row in rows:
            self.row += 1
            message = lathe.message(row, self.start + self.row / lathe.RATE_HZ)
            self.client.publish(self.topic, message, wait=False)

    def judged(self):
        found = self.client.distinct(self.verdicts)
        return [(it["verdict"], it["model"]) for it in found if it["verdict"] != "unknown"]

    def cut(self, rows):
        """The verdicts on one cycle, each with its model."""
        before = len(self.judged())
        self.send(rows)
        wait_until(lambda: len(self.judged()) >= before + 3, "the cycle's verdicts")
        return self.judged()[before:]


def test_shadow_promotion_and_rollback_on_kafka_and_s3(plant, kafka, s3, lathe_model, heavy_model):
    old, new = version(lathe_model), version(heavy_model)
    store = f'[archive]\nstore = "s3://{BUCKET}/{plant.site}"\n{s3.table(plant.folder)}'
    plant.configure(store + lathe.asset(lathe_model))
    client = plant.client()
    plant.start_apart()
    machine = Machine(plant, client)

    def decisions(field):
        records = read_topic(kafka, f"takt.{plant.site}.results")
        once = {it["origin"]: it for it in (json.loads(record.value) for record in records)}
        return [item for decision in once.values() for item in decision.get(field, [])]

    # The candidate alarms on a part that the live model passes, and nothing comes of it.
    assert "now runs" in model(plant, "shadow", "lathe1", heavy_model, "--by", "a", *PATIENT).stdout
    lathe.publish(client, machine.topic, lathe.cycle(100))
    wait_until(lambda: len(machine.judged()) == 3, "the live verdicts")
    assert machine.judged() == [("ok", old)] * 3
    shadows = decisions("shadows")
    assert ("alarm", new) in [(v["verdict"], v["model"]) for it in shadows for v in it["verdicts"]]
    assert [held["name"] for it in shadows for held in it["setpoints"]] == ["feed_hold"]
    assert not client.messages(plant.topic("+", "setpoints/+"))
    assert not client.messages(plant.topic("+", "advice/+"))
    assert plant["bridge"].metric("takt_candidate_verdicts_total", verdict="alarm") == 1
    assert plant["bridge"].metric("takt_verdicts_total", verdict="alarm") == 0

    # Damage that the command cannot see, since it comes after it. Only score has yet to load.
    third = model(plant, "import", train(plant.folder / "third", map(lathe.cycle, range(30, 50))))
    third = third.stdout.strip()
    plant["score"].kill()
    model(plant, "promote", "lathe1", third, "--by", "b", "--wait", 0)
    wait_until(
        lambda: any(
            third.encode() in it.value for it in read_topic(kafka, f"takt.{plant.site}.pieces")
        ),
        "the model to be on trial",
    )
    assert s3.ask("PUT", f"{plant.site}/models/versions/{third}/model.json", b"{}") is not None
    plant["score"].start()
    wait_until(lambda: "refuses model" in plant["bridge"].log(), "the refusal", timeout=120)
    assert next_status(plant, client, lambda job: "coming" not in job)["model"] == old
    assert plant["bridge"].metric("takt_model_refusals_total") == 1

    machine.start = time.time()
    why = ("--comment", "T7 is <short> now")
    assert "now runs" in model(plant, "promote", "lathe1", "--by", "c", *why, *PATIENT).stdout
    assert machine.cut(heavy_cycle(101)) == [("ok", new)] * 3
    assert plant["bridge"].metric("takt_model_info", role="live", version=new) == 1
    assert plant["bridge"].metric("takt_model_info") == 1

    assert "now runs" in model(plant, "rollback", "lathe1", "--by", "d", *PATIENT).stdout
    assert ("alarm", old) in machine.cut(heavy_cycle(102))
    assert "no promotion to take back" in refusal(plant, "rollback", "lathe1")

    live = [
        (it["action"], it["to"], it["by"]) for it in decisions("switches") if not it["candidate"]
    ]
    assert live == [("settings", old, None), ("promote", new, "c"), ("rollback", old, "d")]
    (listed,) = takt_json("model", "list", "--config", plant.config)
    told = [(it["action"], it["by"]) for it in listed["changes"]]
    assert told == [
        *[("shadow", "a"), ("promote", "b"), ("refuse", "takt")],
        *[("promote", "c"), ("rollback", "d")],
    ]
    assert "model.json" in listed["changes"][2]["comment"]
    assert listed["changes"][3]["comment"] == why[1]


def test_a_promotion_outlasts_a_restart_while_s3_is_away(
    journal_plant, s3, lathe_model, heavy_model
):
    plant = journal_plant
    with Proxy(s3.port) as proxy:
        store = f'[archive]\nstore = "s3://{BUCKET}/{plant.site}"\n'
        plant.configure(store + s3.table(plant.folder, proxy.port) + lathe.asset(lathe_model))
        client = plant.client()
        service = plant.start()
        model(plant, "promote", "lathe1", heavy_model, "--by", "a", *PATIENT)
        assert service.terminate() == 0
        proxy.cut()
        service.start()
        next_status(plant, client, lambda job: "coming" in job)
        machine = Machine(plant, client)
        assert machine.cut(heavy_cycle(100)) == [("ok", version(heavy_model))] * 3
        proxy.restore()
        job = next_status(plant, client, lambda job: "coming" not in job)
        assert job["model"] == version(heavy_model)


def test_a_plain_folder_is_what_a_rollback_returns_to(embedded_plant, lathe_model, heavy_model):
    plant = embedded_plant
    filed = shutil.copytree(lathe_model, plant.folder / "models/lathe1")
    plant.configure(lathe.asset("models/lathe1"))
    service = plant.start()
    client = plant.client()
    machine = Machine(plant, client)
    old, new = version(filed), version(heavy_model)
    assert machine.cut(lathe.cycle(100)) == [("ok", old)] * 3

    other = train(plant.folder / "other", map(lathe.cycle, range(20)), signal="x_load")
    cause = refusal(plant, "promote", "lathe1", other, *PATIENT)
    assert "it reads x_load, which the asset has never sent" in cause
    assert machine.cut(lathe.cycle(101)) == [("ok", old)] * 3

    # The folder is trained over, so from here on only the store has the old model.
    shutil.copytree(heavy_model, filed, dirs_exist_ok=True)
    model(plant, "promote", "lathe1", filed, *PATIENT)
    assert machine.cut(heavy_cycle(102)) == [("ok", new)] * 3
    model(plant, "rollback", "lathe1", "--by", "shift-b")
    next_status(plant, client, lambda job: job["model"] == old)
    assert f'is now {old} (rollback by "shift-b")' in service.log()

    # A promoted model is damaged, which shows only at the next start.
    model(plant, "promote", "lathe1", old[:8], "--by", "a", *PATIENT)
    assert "has been promoted" in takt("check", "--config", plant.config).stdout
    assert service.terminate() == 0
    (stored,) = plant.folder.glob(f"plant-data/archive/models/versions/{old}/model.json")
    stored.write_text(stored.read_text().replace("spindle_load", "spindle_toad"))
    service.start()
    service.wait_ready()
    client = plant.client()
    next_status(plant, client, lambda job: job["model"] == new)
    assert "has changed since training" in model(plant, "list", "lathe1").stdout


def network(file, shape, logits, batch="batch"):
    """It gives these logits whatever it sees."""
    constants = {
        "weights": np.zeros((np.prod(shape), len(logits)), np.float32),
        "bias": np.array(logits, np.float32),
    }
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["image"], ["flat"]),
            helper.make_node("Gemm", ["flat", "weights", "bias"], ["logits"]),
        ],
        "made elsewhere",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, *shape])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, len(logits)])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(made)
    onnx.save(made, file)
    return file


def test_an_onnx_file_from_elsewhere_is_run_and_what_does_not_fit_is_refused(
    journal_plant, lathe_model
):
    plant = journal_plant
    base = slides.train(plant.folder, "--method", "dbn", "--layers", 8, "--batches", 10)
    plant.configure(f'[assets.gearbox1.debris]\nmodel = "{base}"\n' + lathe.asset(lathe_model))
    classes = json.loads((base / "model.json").read_text())["parameters"]["classes"]
    logits = [1000.0 * (name == "sliding") for name in classes]
    file = plant.folder / "theirs.onnx"

    for shape, given, cause in [
        ((3, 60, 60), logits, "shape [3, 60, 60], but the model has [60, 60]"),
        ((60, 60), logits[:2], "gives 2 numbers for each example, but the model needs 3"),
        ((60, 60), [np.nan] * 3, "gives NaN"),
    ]:
        assert cause in refusal(plant, "import", network(file, shape, given), "--base", base)
    file.write_bytes(file.read_bytes()[:500])
    assert "the network cannot be run" in refusal(plant, "import", file, "--base", base)
    assert "--base" in refusal(plant, "import", file)
    assert "which is for debris" in refusal(plant, "promote", "lathe1", base)
    changed = shutil.copytree(base, plant.folder / "changed")
    (changed / "texture.json").write_text("{}")
    assert "texture.json: the file has changed" in refusal(plant, "shadow", "gearbox1", changed)
    (listed,) = takt_json("model", "list", "--config", plant.config)
    assert (listed["versions"], listed["changes"]) == ([], [])

    network(file, (1, 60, 60), logits, batch=1)
    imported = model(plant, "import", file, "--base", base).stdout.strip()
    (shown,) = takt_json("model", "show", imported, "--config", plant.config)
    assert shown["validation"] == {"network_imported_into": version(base)}
    stored = plant.folder / "plant-data/archive/models/versions" / imported
    manifest = json.loads((stored / "model.json").read_text())
    assert manifest["files"]["dbn.onnx"] == hashlib.sha256(file.read_bytes()).hexdigest()

    client = plant.client()
    service = plant.start()
    model(plant, "promote", "gearbox1", imported, "--by", "a", *PATIENT)
    drop = plant.folder / "drop"
    drop.mkdir()
    source = f'[sources.camera.folder]\npath = "{drop}"\nsettle_s = 0.1\n'
    plant.start_edge(f'[sources.camera]\nasset = "gearbox1"\n{source}')
    for seed in range(9):
        slide = slides.write(
            plant.folder / f"new{seed}.bmp", list(slides.PARTICLES)[seed % 3], seed
        )
        slide.rename(drop / slide.name)
    verdicts = client.wait_for_distinct(plant.topic("gearbox1", "verdicts/debris"), 9)
    assert {(it["label"], it["model"]) for it in verdicts} == {("sliding", imported)}

    def drift():
        return service.metric("takt_input_drift", asset="gearbox1", input="brightness")

    next_status(plant, client, lambda job: "drift" in job, "gearbox1")
    assert 0 < drift() < 1
    for seed in range(16):
        slide = slides.write(plant.folder / f"dim{seed}.bmp", "normal", seed)
        content = np.frombuffer(slide.read_bytes(), np.uint8)
        slide.write_bytes(content[:54].tobytes() + (content[54:] // 2).tobytes())
        slide.rename(drop / slide.name)
    wait_until(lambda: drift() > 3, "a dim lamp to show as drift")
