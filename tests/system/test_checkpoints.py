"""A replay gives the live verdicts again, with what the machine had taught itself."""

import json
from datetime import UTC, datetime

import pytest

from harness import history, lathe
from harness.archive import folder_of
from harness.commands import takt


@pytest.mark.parametrize("fixture", ["plant", "journal_plant"])
def test_a_self_taught_lathe_replays_exactly_from_the_start_and_from_a_checkpoint(fixture, request):
    plant = request.getfixturevalue(fixture)
    plant.configure(history.ARCHIVE + '[assets.lathe1.breakage]\nmode = "auto"\n')
    client, service = plant.client(), plant.start()
    topic = plant.topic("lathe1", "verdicts/breakage")

    def play(seeds):
        files = [
            lathe.write(plant.folder / f"{seed}.csv", lathe.cycle(seed, broken=seed == 22))
            for seed in seeds
        ]
        assert plant.start_edge(lathe.player(files, speed=40), wait=False).wait() == 0
        history.wait_for_archive(plant, "lathe1")

    play(range(20))
    service.restart()
    service.wait_ready()
    history.wait_for_archive(plant, "lathe1")
    later, taught = datetime.now(UTC), len(client.distinct(topic))
    play(range(20, 24))
    assert service.terminate() == 0
    live = client.distinct(topic)
    assert "learning" in live[0]["reason"]
    assert [v["subject"] for v in live[taught:] if v["verdict"] == "alarm"] == ["T7"]

    archive = folder_of(plant)
    files = {file: file.read_bytes() for file in archive.rglob("*") if file.is_file()}

    def replayed(*options):
        lines = takt("replay", "--config", plant.config, "--verdicts", *options)
        assert not lines.stderr
        return [json.loads(line) for line in lines.stdout.splitlines()]

    assert replayed() == live
    assert files == {file: file.read_bytes() for file in archive.rglob("*") if file.is_file()}
    assert replayed("--from", later.isoformat()) == live[taught:]

    # Without the checkpoints it comes to the same, by living through the teaching again.
    (archive / "checkpoints").rename(plant.folder / "checkpoints")
    outcome = history.replay(plant, "--from", later.isoformat())
    assert outcome["identical"] == outcome["compared"] == len(live) - taught
    assert "no checkpoint" in outcome["notes"][0]
    (plant.folder / "checkpoints").rename(archive / "checkpoints")

    # Other settings take over the references that were learned before.
    lax = history.replay(plant, "--from", later.isoformat(), "--set", "alarm_above=10")
    assert [change["before"]["verdict"] for change in lax["changes"]] == ["alarm"]
    assert lax["after"]["unknown"] == lax["before"]["unknown"]
