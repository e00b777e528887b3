"""The archive, as pyarrow and DuckDB see it."""

import json
import os
import signal
import time
from datetime import datetime
from itertools import pairwise

from harness import archive, lathe
from harness.commands import takt
from harness.kafka import read_topic
from harness.process import wait_until
from harness.proxy import Proxy
from harness.s3 import BUCKET

MIDNIGHT_MS = 1_798_761_600_000
FAST = "[archive]\nflush_s = 0.3\n"


def count_up(client, topic, numbers):
    """One tag whose value is its number, 100 times a second. Number 500 falls on midnight."""
    for number in numbers:
        message = {"time": MIDNIGHT_MS + 10 * (number - 500), "values": {"count": number}}
        client.publish(topic, message, wait=False)


def counted(folder, asset):
    return [row["value"] for row in archive.rows(folder, "readings") if row["asset"] == asset]


def overlapping(folder, table):
    spans = sorted(
        (file.parent, *map(int, file.stem.rpartition("_")[2].split("-")))
        for file in archive.files(folder, table)
    )
    return [(a, b) for a, b in pairwise(spans) if a[0] == b[0] and b[1] <= a[2]]


def test_a_plain_run_archives_all_that_happened(embedded_plant, lathe_model):
    plant, name = embedded_plant, "车床 1=50%"
    plant.configure(lathe.asset(lathe_model, name=json.dumps(name, ensure_ascii=False)))
    service, folder = plant.start(), archive.folder_of(plant)
    client, cycle = plant.client(), lathe.cycle(102, broken=True)
    lathe.publish(client, plant.topic(name, "tags"), cycle)
    hold = client.wait_for(plant.topic(name, "setpoints/feed_hold")).json
    client.publish(plant.topic(name, "applied/feed_hold"), {"id": hold["id"], "status": "applied"})
    client.publish(plant.topic(name, "tags"), b"\xff not JSON")
    client.publish(plant.topic("nobody", "tags"), b"{}")
    client.publish(plant.topic(name, "tags"), {"values": {"note": "=1+1", "probe": None}})
    verdicts = client.wait_for_distinct(plant.topic(name, "verdicts/breakage"), 3)
    label = {"command": "label", "verdict": verdicts[1]["id"], "label": "confirmed", "by": "a"}
    for _ in range(2):
        client.publish(plant.topic(name, "commands"), {"id": "c", "expires_at": 4e12, **label})
    client.wait_for(plant.topic(name, "status"), lambda status: status.json["commands"])
    assert service.terminate() == 0
    assert "archive" not in service.log()

    def column(table, *keys):
        found = archive.rows(folder, table)
        assert {row["asset"] for row in found} - {"unknown"} == {name}
        return [tuple(row[key] for key in keys) for row in found]

    readings = column("readings", "tag", "value", "text")
    assert [value for tag, value, _ in readings if tag == "spindle_load"] == [r[0] for r in cycle]
    assert set(readings[3 * len(cycle) :]) == {("note", None, "=1+1"), ("probe", None, None)}
    keys = ("id", "verdict", "score", "reason", "subject", "model")
    assert column("verdicts", *keys) == [tuple(it[key] for key in keys) for it in verdicts]
    assert column("operations", "tool", "verdict") == [("2", "ok"), ("7", "alarm"), ("4", "ok")]
    assert column("setpoints", "id", "seq", "mode") == [(hold["id"], hold["seq"], "auto")]
    assert column("outcomes", "id", "dropped") == [(hold["id"], None)]
    assert column("applied", "id", "status") == [(hold["id"], "applied")]
    assert column("commands", "id", "sender") == [("c", "a")]
    assert column("answers", "id", "accepted") == [("c", True)]
    assert column("labels", "verdict_id", "label") == [(verdicts[1]["id"], "confirmed")]
    assert ("auto", True) in column("statuses", "mode", "watching")
    letters = column("dead_letters", "asset", "payload")
    assert letters == [("unknown", b"{}"), (name, b"\xff not JSON")]

    deciding = """
        SELECT asset, epoch_ms(r.time) FROM verdicts v JOIN readings r USING (asset, "offset")
        WHERE verdict = 'alarm' AND tag = 'spindle_load'"""
    ((asset, time_ms),) = archive.duck(folder).sql(deciding).fetchall()
    assert asset == name
    assert abs(time_ms / 1000 - datetime.fromisoformat(verdicts[1]["time"]).timestamp()) < 0.2


def test_crashes_and_a_zombie_lose_no_row_and_repeat_none(plant, kafka):
    names = ["press1", "press2", "press3"]
    plant.configure(FAST + "".join(f"[assets.{name}]\n" for name in names))
    folder, client = archive.folder_of(plant), plant.client()
    bridge, first = plant.start("bridge", wait=False), plant.start("archive")
    bridge.wait_ready()
    sent = 0

    def send(seconds):
        nonlocal sent
        for _ in range(round(seconds * 20)):
            for name in names:
                count_up(client, plant.topic(name, "tags"), range(sent, sent + 5))
            sent += 5
            time.sleep(0.05)

    def caught_up():
        return all(counted(folder, name) == list(range(sent)) for name in names)

    send(1.5)
    first.restart()
    send(1.5)
    wait_until(caught_up, "the rows after a crash")

    # It is frozen with rows in hand, and writes them once another has written the same and more.
    send(0.5)
    first.send(signal.SIGSTOP)
    second = plant.start("archive", name="second", wait=False)
    send(2)
    wait_until(caught_up, "another replica to take over")
    first.send(signal.SIGCONT)
    send(3)
    wait_until(caught_up, "the rows of both replicas")
    assert first.terminate() == 0
    assert bridge.terminate() == 0

    logged = read_topic(kafka, f"takt.{plant.site}.readings")
    expected = sorted((it.key.decode(), it.offset, it.value) for it in logged)

    def inputs():
        return [
            (it["asset"], it["offset"], it["protobuf"]) for it in archive.rows(folder, "inputs")
        ]

    wait_until(lambda: inputs() == expected, "the whole log, byte for byte")
    assert second.terminate() == 0
    assert not overlapping(folder, "readings") + overlapping(folder, "inputs")
    assert len(archive.files(folder, "inputs")) <= 10 * len(names), "small files are merged"
    days = "SELECT day::TEXT, count(*), count(DISTINCT value) FROM readings GROUP BY 1 ORDER BY 1"
    assert archive.duck(folder).sql(days).fetchall() == [
        ("2026-12-31", 3 * 500, 500),
        ("2027-01-01", 3 * (sent - 500), sent - 500),
    ]


def test_a_start_mends_a_merge_cut_short_and_applies_retention(journal_plant):
    plant = journal_plant
    plant.configure(f"{FAST}keep_days.inputs = 2\n[assets.press]\n")
    service, folder, client = plant.start(), archive.folder_of(plant), plant.client()
    for end in (10, 20, 30):
        count_up(client, plant.topic("press", "tags"), range(end - 10, end))
        wait_until(lambda end=end: len(counted(folder, "press")) == end, "a flush")
    service.kill()
    sources = {file: file.read_bytes() for file in archive.files(folder, "readings")}
    old_inputs = archive.files(folder, "inputs")
    assert len(sources) > 1
    for file in (*sources, *old_inputs):
        os.utime(file, (time.time() - 3 * 86400,) * 2)

    service.start()
    wait_until(lambda: len(archive.files(folder, "readings")) == 1, "the old files to be merged")
    assert not any(file.exists() for file in old_inputs)
    service.kill()
    for file, content in sources.items():
        file.write_bytes(content)
    assert len(counted(folder, "press")) == 60
    service.start()
    wait_until(lambda: counted(folder, "press") == list(range(30)), "the sources to be removed")


def test_the_archive_stays_within_its_size(journal_plant):
    plant = journal_plant
    plant.configure(f"{FAST}max_gb = 0.0002\n[assets.press]\n")
    service, folder, client = plant.start(), archive.folder_of(plant), plant.client()
    takt("send", "press", "mode", "off", "--config", plant.config, check=False)
    for _ in range(30):
        client.publish(plant.topic("press", "tags"), {"values": {"x": os.urandom(20_000).hex()}})
        time.sleep(0.05)
    wait_until(lambda: service.metric("takt_archive_rows_total", table="readings") == 30, "all")

    def kept_bytes():
        return sum(entry.stat().st_size for entry in folder.rglob("*.parquet") if entry.exists())

    wait_until(lambda: kept_bytes() <= 200_000, "files to give way")
    assert service.metric("takt_archive_evicted_files_total", table="readings") > 0
    wait_until(lambda: len(archive.rows(folder, "commands")) == 1, "the command to be kept")


def test_s3_gets_every_row_once_through_an_outage_and_a_crash(journal_plant, s3, tmp_path_factory):
    plant, name = journal_plant, "压机 1%"
    topic = plant.topic(name, "tags")

    def copy():
        return s3.download(plant.site, tmp_path_factory.mktemp("copy"))

    with Proxy(s3.port) as proxy:
        store = f'store = "s3://{BUCKET}/{plant.site}"\n{s3.table(plant.folder, proxy.port)}'
        plant.configure(f'{FAST}{store}[assets."{name}"]\n')
        service, client = plant.start(), plant.client()
        for start in range(0, 300, 25):
            count_up(client, topic, range(start, start + 25))
            time.sleep(0.35)
        wait_until(lambda: counted(copy(), name) == list(range(300)), "the first rows")

        proxy.cut()
        count_up(client, topic, range(300, 600))
        wait_until(lambda: "cannot write to s3://" in service.get("/readyz")[1], "the complaint")
        client.clear()
        client.wait_for(plant.topic(name, "status"))
        wait_until(lambda: service.metric("takt_messages_total", channel="tags") == 600, "the log")
        service.restart()
        proxy.restore()
        service.wait_ready()
        wait_until(lambda: counted(copy(), name) == list(range(600)), "the rows that waited")
        assert service.terminate() == 0
    assert len(archive.files(copy(), "readings")) < 12
    assert s3.secret_key not in service.log()


def test_a_missing_or_wrong_key_is_named(journal_plant, s3):
    plant = journal_plant
    endpoint = f'[s3]\nendpoint = "http://127.0.0.1:{s3.port}"\n'
    plant.configure(f'[archive]\nstore = "s3://{BUCKET}/{plant.site}"\n{endpoint}[assets.press]\n')
    keyless = plant.start(name="keyless", wait=False, env=dict.fromkeys(s3.env, ""))
    assert keyless.wait() == 1
    assert "AWS_ACCESS_KEY_ID" in keyless.log()
    wrong = plant.start(wait=False, env=s3.env | {"AWS_SECRET_ACCESS_KEY": "mistyped"})
    wrong.wait_until(lambda: "SignatureDoesNotMatch" in wrong.log(), "name the cause")
    assert not wrong.ready()
