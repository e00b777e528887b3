"""Single cases of damage, a full disk and rival edges. tests/faults has them at random."""

import shutil
import time

from harness import lathe
from harness.archive import folder_of, rows
from harness.commands import takt
from harness.kafka import Record, read_topic, write_topic
from harness.process import wait_until

SIMULATOR = '[sources.cnc]\nasset = "lathe1"\n[sources.cnc.simulator.lathe]\n'


def job_after(plant, client, since):
    def is_new(message):
        return message.arrived > since and message.json["jobs"]

    return client.wait_for(plant.topic("lathe1", "status"), is_new).json["jobs"]["breakage"]


def test_a_damaged_checkpoint_keeps_a_lowered_mode_and_a_lost_one_only_advises(
    plant, kafka, lathe_model
):
    plant.configure(lathe.asset(lathe_model))
    client, service = plant.client(), plant.start()
    topic = f"takt.{plant.site}.checkpoints.scores"

    def restart_with(damage):
        assert service.terminate() == 0
        last = [it for it in read_topic(kafka, topic) if it.key == b"lathe1"][-1]
        write_topic(kafka, topic, [Record(last.partition, None, last.key, damage(last.value), {})])
        service.start()
        service.wait_ready()
        return job_after(plant, client, time.time())

    takt("send", "--config", plant.config, "lathe1", "mode", "shadow")
    assert restart_with(lambda whole: whole[:-9] + b"\xee" + whole[-8:])["mode"] == "shadow"
    held = restart_with(lambda _: None)
    assert (held["mode"], held["watching"]) == ("advisory", False)
    assert "checkpoint was lost" in held["reason"]
    takt("send", "--config", plant.config, "lathe1", "mode", "auto")
    assert job_after(plant, client, time.time())["mode"] == "auto"


def test_an_edge_with_a_full_disk_still_has_its_lathe_held(journal_plant, lathe_model):
    plant = journal_plant
    plant.configure(lathe.asset(lathe_model) + "lifetime_s = 30\n")
    client = plant.client()
    file = lathe.write(plant.folder / "part.csv", lathe.cycle(200, broken=True))
    service = plant.start()
    edge = plant.start_edge(lathe.player([file] * 100, speed=2))
    edge.limit_files(0)
    edge.wait_until(lambda: "wait in memory" in edge.get("/readyz")[1], "say so")
    client.clear()
    client.wait_for(plant.topic("lathe1", "setpoints/feed_hold"))
    edge.limit_files(None)
    edge.wait_ready()
    assert edge.terminate() == 0
    assert service.metric("takt_gaps_total") == 0


def test_a_copy_of_a_spool_does_not_silence_the_edge_that_it_came_from(journal_plant):
    plant = journal_plant
    plant.configure("[archive]\nflush_s = 0.5\n[assets.lathe1]\n")
    plant.start()
    first = plant.start_edge(SIMULATOR)
    shutil.copytree(plant.folder / "edge-data", plant.folder / "copy-data")
    copy = plant.start_edge(SIMULATOR, name="copy")
    copy.kill()

    def resumed():
        gaps = rows(folder_of(plant), "gaps")
        later = [it for it in rows(folder_of(plant), "readings") if len(gaps) > 1]
        return later and later[-1]["offset"] > gaps[-1]["offset"]

    wait_until(resumed, "the first edge's readings, behind a gap", every_s=1)
    first.wait_ready()


def test_a_client_with_no_id_comes_back_to_the_embedded_broker(embedded_plant):
    plant = embedded_plant
    plant.configure("[assets.lathe1]\n")
    service, client = plant.start(), plant.client()
    service.kill()
    client.clear()
    service.start()
    client.wait_for(plant.topic("lathe1", "status"))
