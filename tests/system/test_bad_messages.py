"""A flood of bad messages is refused, counted and kept with its reasons, and spoils nothing."""

import struct
import threading
import time
import zlib
from collections import Counter

import pytest

from harness import archive, lathe
from harness.process import wait_until

ROUNDS = 40
LIMIT = 256 << 10
JSON_NAMES = 4096


def field(number, content):
    """A protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def batch(number, reading):
    return b"\x08\x01" + field(4, bytes([8, number, 16, number - 1])) + field(6, reading)


def bad_messages(number):
    """Each with its asset, its channel, and a part of the reason that it is to get."""
    ragged = field(1, field(1, bytes(16)) + field(2, field(1, b"load") + field(2, bytes(8))))
    vast = field(6, b"\x20\xff\xff\x03\x28\xff\xff\x03" + field(6, b"\x00"))
    not_finite = field(5, field(5, struct.pack("<f", float("nan"))))
    on_lathe = [
        ("tags", b'{"values": ', "EOF while parsing"),
        ("tags", b'{"values": {"\xff": 1}}', "invalid unicode"),
        ("tags", b'{"values": {"spindle_load": NaN}}', "send null for a bad value"),
        ("tags", b'{"values": {"spindle_load": 1e999}}', "out of range"),
        ("tags", b'{"values": {"spindle_load": [1]}}', "must be a number, a text"),
        ("tags", b'{"values": 7}', "an object of tags"),
        ("tags", b'{"time": "noon", "values": {}}', "RFC 3339"),
        ("tags", b'{"values": {"a": ' + b"[" * 20_000, "recursion limit"),
        ("tags", b'{"values": {"%s": 1}}' % (b"a" * 300), "longer than 256 bytes"),
        ("readings/cnc", b"\xff\xff\xff", "not a batch"),
        ("readings/cnc", b"\x08\x63", "has version 99"),
        ("commands", b'{"id": "1", "command": "mode"}', "missing field `expires_at`"),
        ("commands", b" " * 9000, "a command has at most 8192 bytes"),
        ("applied/feed_hold", b'{"id": "1", "status": "done"}', "applied, clamped or rejected"),
    ]
    if number % 10 == 0:
        on_lathe.append(("tags", b" " * (LIMIT + 1 + 100_000 * number), "at most 262144 bytes"))
    return [
        *(("lathe1", *message) for message in on_lathe),
        ("other", "readings/cnc", batch(3 * number + 1, ragged), "has 1 numbers and 0 texts"),
        ("other", "readings/cnc", batch(3 * number + 2, vast), "65535 by 65535 has 1 pixels"),
        ("other", "readings/cnc", batch(3 * number + 3, not_finite), "not finite"),
    ]


def letters(plant, count):
    def enough():
        found = archive.rows(archive.folder_of(plant), "dead_letters")
        return len(found) >= count and found

    return wait_until(enough, f"{count} dead letters", every_s=0.3)


@pytest.mark.parametrize("fixture", ["plant", "embedded_plant"])
def test_good_readings_flow_through_a_flood_of_bad_messages(fixture, request, lathe_model):
    plant = request.getfixturevalue(fixture)
    plant.configure(f"[archive]\nflush_s = 0.5\n[assets.other]\n{lathe.asset(lathe_model)}")
    service = plant.start()
    client, flooder, began = plant.client(), plant.client(), time.monotonic()
    bad = [message for number in range(ROUNDS) for message in bad_messages(number)]

    def flood():
        for asset, channel, payload, _ in bad:
            flooder.publish(plant.topic(asset, channel), payload, wait=len(payload) > 1000)

    flooding = threading.Thread(target=flood)
    flooding.start()
    rows = [row for seed in (100, 101) for row in lathe.cycle(seed, broken=seed == 101)]
    lathe.publish(client, plant.topic("lathe1", "tags"), rows, age_s=60)
    flooding.join()
    verdicts = client.wait_for_distinct(plant.topic("lathe1", "verdicts/breakage"), 6)[:6]
    assert [it["verdict"] for it in verdicts] == ["ok"] * 4 + ["alarm", "ok"]

    kept = letters(plant, len(bad))
    assert service.metric("takt_dead_letters_total") == len(bad)
    sent = [(plant.topic(asset, channel), payload[:LIMIT]) for asset, channel, payload, _ in bad]
    assert Counter((it["place"], it["payload"]) for it in kept) == Counter(sent)
    reasons = {message: reason for message, (*_, reason) in zip(sent, bad, strict=True)}
    for letter in kept:
        assert reasons[letter["place"], letter["payload"]] in letter["reason"]
    assert 1 <= service.log().count("WARN") <= time.monotonic() - began + 2
    assert service.ready()


@pytest.mark.parametrize("fixture", ["plant", "journal_plant"])
def test_a_message_for_an_unknown_asset_is_reported(fixture, request):
    plant = request.getfixturevalue(fixture)
    plant.configure("[archive]\nflush_s = 0.5\n[assets.lathe1]\n")
    client, service = plant.client(), plant.start()

    def is_noticed(asset):
        before = service.metric("takt_dead_letters_total")
        client.publish(plant.topic(asset, "tags"), {"values": {"load": 1}})
        time.sleep(0.2)
        return service.metric("takt_dead_letters_total") > before

    wait_until(lambda: is_noticed("Lathe1"), "the first report")
    # So much traffic ends a cluster's look at everything, but not at a stray that it has found.
    for _ in range(80):
        client.publish(plant.topic("lathe1", "tags"), {"values": {}, "note": " " * 200_000})
    wait_until(lambda: service.metric("takt_messages_total") == 80, "the traffic")
    wait_until(lambda: is_noticed("Lathe1"), "the next report", timeout=15)
    for letter in letters(plant, 2):
        assert letter["place"] == plant.topic("Lathe1", "tags")
        assert "no such asset" in letter["reason"]


def test_ever_new_tag_names_are_refused_and_the_real_ones_are_judged(plant, lathe_model):
    plant.configure(f"[archive]\nflush_s = 0.5\n{lathe.asset(lathe_model)}")
    client, service = plant.client(), plant.start()
    rows, start = lathe.cycle(100, broken=True), time.time() - 60
    for index, row in enumerate(rows):
        message = lathe.message(row, start + index / lathe.RATE_HZ)
        message["values"] |= {f"part {index}/{at}": 1 for at in range(100)}
        client.publish(plant.topic("lathe1", "tags"), message, wait=False)
    verdicts = client.wait_for_distinct(plant.topic("lathe1", "verdicts/breakage"), 3)[:3]
    assert [it["verdict"] for it in verdicts] == ["ok", "alarm", "ok"]

    refused = len(rows) - (JSON_NAMES - len(lathe.TAGS)) // 100
    assert all("may use 4096 names" in it["reason"] for it in letters(plant, refused))
    assert service.terminate() == 0
    with archive.duck(archive.folder_of(plant)) as tables:
        assert tables.sql("SELECT count(DISTINCT tag) FROM readings").fetchall() == [(JSON_NAMES,)]
    assert "part " not in service.log().replace('such as \\"part ', "")


def test_an_image_that_expands_to_gigabytes_is_refused_unopened(journal_plant):
    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    plant, side = journal_plant, 29_000
    packer, row = zlib.compressobj(), bytes(1 + side // 8)
    pixels = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    # One bit a pixel, which the palette makes three bytes: 2.5 GB.
    parts = [(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 3, 0, 0, 0)), (b"PLTE", bytes(6))]
    parts += [(b"IDAT", pixels), (b"IEND", b"")]
    (drop := plant.folder / "drop").mkdir()
    (drop / "vast.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*it) for it in parts))
    plant.configure("[archive]\nflush_s = 0.5\n[assets.gearbox1]\n")
    plant.start()
    edge = plant.start_edge(
        '[sources.camera]\nasset = "gearbox1"\n'
        f'[sources.camera.folder]\npath = "{drop}"\nsettle_s = 0.1\npatience_s = 0.2\n'
    )
    (letter,) = letters(plant, 1)
    assert letter["reason"].startswith("vast.png: 29000 by 29000 pixels is past the limit")
    assert edge.peak_bytes() < 200e6
