"""From a machine's readings to a feed hold, with every service a process of its own."""

import time
from datetime import datetime

import pytest

from harness import lathe
from harness.commands import takt, takt_json
from harness.process import wait_until

EXPECTED = ["ok"] * 7 + ["alarm"] + ["ok"] * 4


def essence(verdicts):
    return [(v["subject"], v["verdict"], v["score"], v["reason"]) for v in verdicts]


def test_one_hold_comes_and_killing_score_in_mid_cut_changes_no_verdict(plant, lathe_model):
    files = [
        lathe.write(plant.folder / f"{seed}.csv", lathe.cycle(seed, broken=seed == 102))
        for seed in range(100, 104)
    ]
    plant.configure(lathe.asset(lathe_model) + lathe.asset(lathe_model, name="lathe2"))
    client = plant.client()
    plant.start_apart()

    assert plant.start_edge(lathe.player(files, speed=2), wait=False).wait() == 0
    verdicts = client.wait_for_distinct(plant.topic("lathe1", "verdicts/breakage"), 12)
    assert [verdict["verdict"] for verdict in verdicts] == EXPECTED
    offline = takt_json("score", lathe_model, *files)
    assert [verdict["verdict"] for verdict in offline] == ["ok", "ok", "alarm", "ok"]
    assert offline[2]["reason"] == verdicts[7]["reason"]

    (hold,) = client.distinct(plant.topic("+", "setpoints/+"))
    assert (hold["name"], hold["value"], hold["subject"]) == ("feed_hold", 1, "T7")
    sent = client.messages(plant.topic("lathe1", "setpoints/feed_hold"))
    assert len(sent) > 1, "an unanswered hold is repeated"
    expires = datetime.fromisoformat(hold["expires_at"]).timestamp()
    assert sent[0].arrived < expires <= sent[0].arrived + 2
    assert not any(message.retain for message in sent)
    wait_until(lambda: plant["bridge"].metric("takt_unanswered_events_total") == 1, "the alert")
    assert plant["bridge"].metric("takt_setpoints_total", outcome="sent") == 1

    # The same cycles on another machine. Score dies in T7 of the second, after a checkpoint.
    topic = plant.topic("lathe2", "verdicts/breakage")
    edge = plant.start_edge(lathe.player(files, name="lathe2"), name="edge2")
    client.wait_for_distinct(topic, 4)
    time.sleep(0.9)
    plant["score"].restart()
    assert len(client.distinct(topic)) < 12
    assert edge.wait() == 0
    assert essence(client.wait_for_distinct(topic, 12)) == essence(verdicts)
    assert len(client.messages(topic)) == 12, "repeated work is published once"

    for name in ("segment", "score", "decide", "bridge"):
        assert plant[name].terminate() == 0
    for name in ("edge", "segment", "decide"):
        assert "WARN" not in plant[name].log()


def test_work_moves_between_replicas_in_mid_cut(plant, lathe_model):
    names = [f"lathe{number}" for number in range(6)]
    files = [lathe.write(plant.folder / f"{s}.csv", lathe.cycle(s)) for s in range(100, 104)]
    plant.configure("".join(lathe.asset(lathe_model, name=name) for name in names))
    client = plant.client()
    first = plant.start()
    edge = plant.start_edge("".join(lathe.player(files, name=name) for name in names))
    client.wait_for(plant.topic("+", "verdicts/breakage"))
    plant.start_apart()
    wait_until(lambda: plant["score"].metric("takt_records_total") > 0, "score to share the work")
    assert first.terminate() == 0
    assert edge.wait() == 0
    stories = [
        essence(client.wait_for_distinct(plant.topic(name, "verdicts/breakage"), 12))
        for name in names
    ]
    assert all(story == stories[0] for story in stories)
    assert [verdict for _, verdict, _, _ in stories[0]] == ["ok"] * 12


def test_what_a_lathe_has_taught_itself_survives_killing_score(plant):
    plant.configure('[assets.lathe1.breakage]\nmode = "auto"\n')
    client, topic = plant.client(), plant.topic("lathe1", "verdicts/breakage")
    plant.start_apart()

    def play(seeds, speed):
        files = [
            lathe.write(plant.folder / f"{seed}.csv", lathe.cycle(seed, broken=seed == 7))
            for seed in seeds
        ]
        assert plant.start_edge(lathe.player(files, speed=speed), wait=False).wait() == 0

    def operations(count):
        def found():
            return [verdict for verdict in client.distinct(topic) if "elapsed_s" in verdict]

        client.wait_for(topic, lambda _: len(found()) >= count)
        return found()

    play(range(6), speed=20)
    taught = [v["reason"] for v in operations(18) if v["subject"] == "T7"]
    assert taught == [f"T7: learning {n} of 5" for n in range(1, 6)] + ["T7: within its limits"]

    plant["score"].restart()
    plant["score"].wait_ready()
    play([6, 7], speed=4)
    later = operations(24)[18:]
    assert [verdict["verdict"] for verdict in later] == ["ok"] * 4 + ["alarm", "ok"]
    assert (later[4]["subject"], later[4]["label"]) == ("T7", "breakage")


@pytest.mark.alone
def test_the_demo_stops_its_lathe(tmp_path):
    story = takt("demo", "--seconds", 12, cwd=tmp_path).stdout
    for line in ("feed_hold = 1 goes out", "stops on feed hold", "1 hold. The hold came"):
        assert line in story
    assert not list(tmp_path.iterdir())
