"""From a mill's signals to a tool change, on Mosquitto and Kafka."""

import time

from harness import lathe, mill
from harness.commands import takt, takt_json

ROWS = 3000


def test_a_worn_tool_is_asked_for_once_and_a_command_begins_the_next_life(plant):
    model = mill.train(plant.folder, 5000, ROWS, "--method", "features")
    files = [
        mill.write(plant.folder / f"live{seed}.csv", mill.cut(wear_mm, seed, ROWS))
        for seed, wear_mm in enumerate([0.05, 0.15, 0.25, 0.38, 0.42], start=100)
    ]
    plant.configure(f'[assets.mill1.wear]\nmodel = "{model}"\nmode = "auto"\n')
    client = plant.client()
    plant.start_apart()
    topic = plant.topic("mill1", "verdicts/wear")

    def estimates():
        return [v for v in client.distinct(topic) if "no samples" not in v["reason"]]

    def play(some):
        player = lathe.player(some, name="mill1", rate=5000)
        assert plant.start_edge(player, wait=False).wait() == 0

    play(files[:2])
    client.wait_for(topic, lambda message: message.json["cuts"] == 2)
    plant["score"].restart()
    plant["score"].wait_ready()
    client.wait_for(topic, lambda message: "no samples" in message.json["reason"])
    play(files[2:])
    client.wait_for(topic, lambda message: message.json["cuts"] == 5)
    live, offline = estimates(), takt_json("score", model, *files)
    assert [verdict["verdict"] for verdict in live] == ["ok"] * 3 + ["alarm"] * 2
    assert [verdict["value"] for verdict in live] == [verdict["value"] for verdict in offline]
    (change,) = client.distinct(plant.topic("mill1", "setpoints/+"))
    assert (change["name"], change["value"]) == ("tool_change", 1)

    takt("send", "mill1", "tool_change", "--config", plant.config)
    client.clear()
    play(files[:1])
    fresh = client.wait_for(topic, lambda message: message.json["cuts"] == 1).json
    assert (fresh["verdict"], fresh["value"]) == ("ok", offline[0]["value"])


def test_json_tags_are_joined_with_the_tool_number_by_time(plant):
    rate, rows = 250, 1000
    model = mill.train(plant.folder, rate, rows, "--method", "features")
    plant.configure(f'[assets.mill1.wear]\nmodel = "{model}"\n')
    client = plant.client()
    plant.start()
    tags, start_ms = plant.topic("mill1", "tags"), round(time.time() * 1000)
    cuts = [(3, 0.05), (4, 0.05), (3, 0.4), (3, 0.4)]
    for number, (tool, wear_mm) in enumerate(cuts):
        for row, values in enumerate(mill.cut(wear_mm, 100 + number, rows).tolist()):
            time_ms = start_ms + 4 * (number * rows + row)
            signals = dict(zip(mill.SIGNALS, values, strict=True))
            client.publish(tags, {"time": time_ms, "values": signals}, wait=row % 100 == 0)
            # The control reports 0.2 s late.
            if row == 100:
                client.publish(tags, {"time": time_ms - 200, "values": {"tool": tool}})

    topic = plant.topic("mill1", "verdicts/wear")
    client.wait_for(topic, lambda message: message.json["verdict"] == "alarm")
    judged = [v for v in client.distinct(topic) if v["cuts"] > 0][:3]
    lives = [(v["subject"], v["cuts"], v["verdict"]) for v in judged]
    assert lives == [("T3", 1, "ok"), ("T4", 1, "ok"), ("T3", 2, "alarm")]
