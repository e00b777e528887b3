"""From an operator's "false alarm" to a better model in production, and back, on Kafka."""

import json
from itertools import count

from harness import history, lathe
from harness.commands import takt
from harness.kafka import read_topic

T7 = range(lathe.PAUSE + 80, lathe.PAUSE + 220)


def hard_stock(seed):
    """A good cycle whose bar has a hard skin, which T7 meets in mid-cut."""
    return [
        (load * 1.9 if row in T7[50:80] else load, tool, running)
        for row, (load, tool, running) in enumerate(lathe.cycle(seed))
    ]


def test_a_false_alarm_is_labelled_trained_away_replayed_shadowed_promoted_and_rolled_back(
    plant, kafka, lathe_model
):
    plant.configure(history.ARCHIVE + lathe.asset(lathe_model))
    config, seeds, client = ("--config", plant.config), count(100), plant.client()
    plant.start_apart()
    plant.start("archive")
    topic = plant.topic("lathe1", "verdicts/breakage")

    def operations():
        return [verdict for verdict in client.distinct(topic) if "elapsed_s" in verdict]

    def machine(*kinds):
        """Makes a part of each kind, and gives the verdicts on T7."""
        make = {"good": lathe.cycle, "hard": hard_stock}
        make["broken"] = lambda seed: lathe.cycle(seed, broken=True)
        files = [
            lathe.write(plant.folder / f"{seed}.csv", make[kind](seed))
            for kind, seed in zip(kinds, seeds, strict=False)
        ]
        before = len(operations())
        assert plant.start_edge(lathe.player(files, speed=20), wait=False).wait() == 0
        client.wait_for(topic, lambda _: len(operations()) >= before + 3 * len(kinds))
        return [verdict for verdict in operations()[before:] if verdict["subject"] == "T7"]

    def wait_until_status(**wanted):
        def is_so(status):
            job = status.json["jobs"]["breakage"]
            return all(job.get(key) == value for key, value in wanted.items())

        seen = len(client.messages(status := plant.topic("lathe1", "status")))
        client.wait_for(status, lambda _: any(map(is_so, client.messages(status)[seen:])))

    # A batch of hard bars stops the machine three times for nothing, and a tool really breaks.
    first = machine(*["good"] * 8, "hard", "good", "hard", "hard", "broken", "good")
    alarms = [verdict for verdict in first if verdict["verdict"] == "alarm"]
    assert alarms == [first[at] for at in (8, 10, 11, 12)]
    holds = plant.topic("lathe1", "setpoints/feed_hold")
    assert client.wait_for_distinct(holds, 1)[0]["subject"] == "T7"
    old = first[0]["model"]
    history.remark(plant, client, "acknowledge", alarms[0], label="false_alarm")
    for alarm in alarms[1:3]:
        history.remark(plant, client, "label", alarm, label="false_alarm")
    history.remark(plant, client, "acknowledge", alarms[3], label="confirmed", comment="T7 broke")
    history.wait_for_archive(plant, "lathe1")

    better = plant.folder / "better"
    summary = takt("train", "breakage", "--from-archive", *config, "--out", better, "--method=dtw")
    assert "13 teach: 10 judged ok, and 3 with a false alarm" in summary.stdout
    assert "1 with a confirmed or missed fault" in summary.stdout
    new = json.loads((better / "model.json").read_text())["version"]

    # The acknowledgement has widened the old model's limit, but not enough for the next hard bar.
    (unseen,) = machine("hard")
    assert unseen["verdict"] == "alarm"
    history.remark(plant, client, "label", unseen, label="false_alarm")
    history.wait_for_archive(plant, "lathe1")

    published = len(operations()), len(client.distinct(holds))
    same, other = history.replay(plant), history.replay(plant, "--model", better)
    assert same["identical"] == same["compared"] >= 45
    assert same["after"] == same["before"]
    assert other["before"]["false_alarms"] == 4
    assert (same["after"]["false_alarms"], same["after"]["faults"]) == (4, 1)
    after = other["after"]
    assert (after["false_alarms"], after["alarms"], after["misses"]) == (0, 1, 0)
    assert after["median_delay_s"] < 0.5, "the break is still caught within its cut"
    gone = [c["before"]["id"] for c in other["changes"] if c["after"]["verdict"] == "ok"]
    assert gone == [alarm["id"] for alarm in (*alarms[:3], unseen)]
    table = takt("replay", *config, "--model", better).stdout
    assert ["false", "holds", "4", "0"] in [line.split() for line in table.splitlines()]

    takt("model", "shadow", "lathe1", better, *config)
    wait_until_status(model=old, candidate=new)
    assert published == (len(operations()), len(client.distinct(holds)))
    (live,) = machine("hard")
    assert (live["verdict"], live["model"]) == ("alarm", old)
    decisions = [json.loads(r.value) for r in read_topic(kafka, f"takt.{plant.site}.results")]
    shadows = [v for d in decisions for r in d.get("shadows", []) for v in r["verdicts"]]
    assert [(v["verdict"], v["model"]) for v in shadows if v.get("subject") == "T7"] == [
        ("ok", new)
    ]

    takt("model", "promote", "lathe1", *config)
    wait_until_status(model=new)
    verdicts = machine("hard", "broken")
    assert [(v["verdict"], v["model"]) for v in verdicts] == [("ok", new), ("alarm", new)]

    takt("model", "rollback", "lathe1", *config)
    wait_until_status(model=old)
    (again,) = machine("hard")
    assert (again["verdict"], again["model"]) == ("alarm", old)

    # The whole story replays as it happened, with each model in its time.
    history.wait_for_archive(plant, "lathe1")
    story = history.replay(plant)
    assert story["identical"] == story["compared"] >= 57
    assert story["after"]["models"] == sorted([old, new])
