"""The steps of docs/backup.md."""

import json
import shutil
import subprocess

from confluent_kafka.admin import AdminClient

from harness import archive, history, lathe
from harness.commands import takt
from harness.kafka import topics
from harness.process import PATIENCE_S, wait_until


def prepare(plant, lathe_model):
    """A lathe that runs a promoted model in a lowered mode. Gives the model's version."""
    job = '[assets.lathe1.breakage]\nsignals = ["spindle_load"]\nmode = "auto"'
    config = ("--config", plant.configure(history.ARCHIVE + job))
    takt("model", "promote", "lathe1", lathe_model, *config)
    plant.start()
    takt("send", "lathe1", "mode", "advisory", *config)
    return json.loads((lathe_model / "model.json").read_text())["version"]


def machine_a_part(plant, seed):
    """Gives the archive's operations, once it has this part's."""
    before = operations(plant)
    file = lathe.write(plant.folder / "part.csv", lathe.cycle(seed))
    assert plant.start_edge(lathe.player([file], speed=20), wait=False).wait() == 0
    wait_until(lambda: len(operations(plant)) >= len(before) + 3, "the part in the archive")
    return operations(plant)


def operations(plant):
    rows = archive.rows(archive.folder_of(plant), "operations")
    return sorted((row["time"], row["verdict_id"], row["verdict"]) for row in rows)


def wait_for_job(plant, client, **wanted):
    client.clear()
    status = plant.topic("lathe1", "status")
    client.wait_for(status, lambda it: wanted.items() <= it.json["jobs"]["breakage"].items())


def start_again(plant):
    plant["takt"].start()
    plant["takt"].wait_ready()


def test_one_machine_comes_back_from_an_older_copy_of_its_folder(journal_plant, lathe_model):
    plant, data = journal_plant, journal_plant.folder / "plant-data"
    version, client = prepare(plant, lathe_model), plant.client()
    wait_for_job(plant, client, model=version, mode="advisory")
    kept = machine_a_part(plant, 100)
    assert plant["takt"].terminate() == 0
    subprocess.run(["tar", "-czf", "backup.tar.gz", data.name], cwd=plant.folder, check=True)

    start_again(plant)
    machine_a_part(plant, 101)
    plant["takt"].kill()
    shutil.rmtree(data)
    subprocess.run(["tar", "-xzf", "backup.tar.gz"], cwd=plant.folder, check=True)
    start_again(plant)

    wait_for_job(plant, client, model=version, mode="advisory")
    assert operations(plant) == kept
    after = machine_a_part(plant, 102)
    assert set(kept) < set(after)
    assert [verdict for _, _, verdict in after] == ["ok"] * 6


def test_a_cluster_comes_back_without_its_store_and_then_without_its_kafka(
    plant, kafka, lathe_model
):
    def delete_topics(prefix):
        def named():
            return [it for it in topics(kafka) if it.startswith(f"takt.{plant.site}.{prefix}")]

        admin = AdminClient({"bootstrap.servers": kafka.brokers})
        for deletion in admin.delete_topics(named()).values():
            deletion.result(PATIENCE_S)
        wait_until(lambda: not named(), "the topics to go", every_s=0.2)

    version, client = prepare(plant, lathe_model), plant.client()
    wait_for_job(plant, client, model=version, mode="advisory")
    machine_a_part(plant, 100)
    store, copy = archive.folder_of(plant), plant.folder / "copy"
    plant["takt"].terminate()
    shutil.copytree(store, copy)
    start_again(plant)
    everything = machine_a_part(plant, 101)

    # What is newer than the copy comes from Kafka again, and nothing comes twice.
    plant["takt"].terminate()
    shutil.rmtree(store)
    copy.rename(store)
    delete_topics("checkpoints.archive.")
    start_again(plant)
    wait_until(lambda: operations(plant) == everything, "the archive to be whole")
    wait_for_job(plant, client, model=version, mode="advisory")

    # The models and the archive outlast Kafka. A lowered mode does not.
    plant["takt"].terminate()
    delete_topics("")
    start_again(plant)
    wait_for_job(plant, client, model=version, mode="auto")
    after = machine_a_part(plant, 102)
    assert after[:6] == everything
    assert [verdict for _, _, verdict in after] == ["ok"] * 9
