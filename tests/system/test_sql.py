"""`takt sql`, on archives that the service wrote, and on some that pyarrow wrote in its layout."""

import csv
import io
import json
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count, pairwise
from zoneinfo import ZoneInfo

import pyarrow
import pyarrow.parquet
import pytest

from harness import archive
from harness.commands import binary, takt
from harness.process import wait_until
from harness.s3 import BUCKET

BERLIN = ZoneInfo("Europe/Berlin")
TEXTS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " \t=1", 'a "b", c;=d\ne', "'; DROP TABLE labels; --"]


def at(text):
    """A time on Berlin's clocks."""
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).astimezone(UTC)


class History:
    """A settings file, and an archive that a test fills by itself."""

    def __init__(self, folder, toml=""):
        self.config = folder / "plant.toml"
        self.folder = folder / "data" / "archive"
        self.config.write_text(f'time_zone = "Europe/Berlin"\n{toml}')
        self.folder.mkdir(parents=True)
        (self.folder / "format").write_text("1\n")
        self._offsets = count()
        self._schemas = {}

    def sql(self, *words, check=True):
        return takt("sql", "--config", self.config, *words, check=check)

    def rows(self, *words):
        return [json.loads(it) for it in self.sql(*words, "--format", "json").stdout.splitlines()]

    def put(self, table, asset, rows):
        """Writes a file for each day. A column that a row lacks is null, empty or its time."""
        if table not in self._schemas:
            empty = self.config.with_name("empty.parquet")
            self.sql(f"SELECT * EXCLUDE (asset, day) FROM {table} LIMIT 0", "--out", empty)
            self._schemas[table] = pyarrow.parquet.read_schema(empty)
        schema, days, files = self._schemas[table], defaultdict(list), []
        for row in rows:
            blanks = {"string": "", "int64": 0, "double": 0.0}
            required = (field for field in schema if not field.nullable)
            blank = {field.name: blanks.get(str(field.type), row["time"]) for field in required}
            days[row["time"].date()].append(blank | {"offset": next(self._offsets)} | row)
        for day, those in days.items():
            times, offsets = ([row[key] for row in those] for key in ("time", "offset"))
            name = f"{min(times):%H%M%S}-{max(times):%H%M%S}_{0:016x}_{min(offsets)}-{max(offsets)}"
            files.append(self.folder / table / f"day={day}" / f"asset={asset}" / f"{name}.parquet")
            files[-1].parent.mkdir(parents=True, exist_ok=True)
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(those, schema), files[-1])
        return files


def test_queries_see_each_row_once_while_files_are_written_and_merged(journal_plant, s3):
    plant, name = journal_plant, "压机 1%"
    store = f'store = "s3://{BUCKET}/{plant.site}"\n{s3.table(plant.folder)}'
    plant.configure(f'[archive]\nflush_s = 0.1\n{store}[assets."{name}"]\n')
    plant.start()
    client, sent, seen = plant.client(), 0, []
    query = "SELECT count(*) AS n, max(value) AS top FROM readings WHERE asset = $asset"
    command = [binary("takt"), "sql", "--config", plant.config, query, "--format", "json"]
    command += ["--param", f"asset={name}"]
    while len(seen) < 5 or sent < 100:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
            while running.poll() is None:
                client.publish(plant.topic(name, "tags"), {"values": {"count": (sent := sent + 1)}})
                time.sleep(0.05)
            assert running.returncode == 0
            seen.append(json.load(running.stdout))
    assert all(row["n"] == (row["top"] or 0) for row in seen), seen
    wait_until(lambda: json.loads(subprocess.check_output(command))["n"] == sent, "the last rows")


def test_overlapping_files_give_each_row_once(tmp_path):
    history, noon = History(tmp_path), at("2027-01-04 12:00")
    for first, last in ((0, 5), (3, 8), (4, 4), (9, 9)):
        numbers = range(first, last + 1)
        history.put("readings", "a", [{"time": noon, "value": n, "offset": n} for n in numbers])
    values = history.rows("SELECT value FROM readings ORDER BY 1")
    assert [row["value"] for row in values] == list(range(10))


def test_files_that_a_filter_rules_out_are_never_opened(tmp_path):
    history = History(tmp_path)
    history.put("readings", "a", [{"time": at("2027-01-04 12:00"), "value": 7}])
    others = [("b", "2027-01-04 12:00"), ("a", "2027-01-04 13:00"), ("a", "2027-01-03 12:00")]
    for asset, when in others:
        (file,) = history.put("readings", asset, [{"time": at(when)}])
        file.write_text("not Parquet at all")
    for words in (
        ["asset = 'a' AND time BETWEEN '2027-01-04 11:30' AND '2027-01-04 12:30'"],
        ["asset < 'b' AND day = '2027-01-04' AND time < TIMESTAMP '2027-01-04 12:30'"],
        ["asset IN ('a', 'c')", "--from", "2027-01-04", "--to", "2027-01-04 12:30"],
    ):
        found = history.rows(f"SELECT time, value FROM readings WHERE {words[0]}", *words[1:])
        assert found == [{"time": "2027-01-04T12:00:00+01:00", "value": 7}]
    assert "asset=b" in history.sql("SELECT * FROM readings WHERE asset = 'b'", check=False).stderr


def test_text_stays_text_in_every_format(tmp_path):
    history, texts = History(tmp_path), [*TEXTS, "\x1b[2J", "车床", "", None]
    noon = at("2027-01-04 12:00")
    history.put("labels", "007", [{"time": noon, "comment": it, "value": -1.5} for it in texts])
    query = 'SELECT comment AS "=c", value, asset FROM labels ORDER BY "offset"'
    expected = [{"=c": text, "value": -1.5, "asset": "007"} for text in texts]
    assert history.rows(query) == expected
    history.sql(query, "--out", tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == expected
    cells = list(csv.reader(io.StringIO(history.sql(query, "--format", "csv").stdout)))
    guarded = [f"'{text}" for text in TEXTS[:5]] + [text or "" for text in texts[5:]]
    assert cells == [["'=c", "value", "asset"], *([text, "-1.5", "007"] for text in guarded)]
    table = history.sql(query).stdout
    assert "\x1b" not in table
    assert len(table.splitlines()) == 1 + len(texts)
    bound = history.rows("SELECT comment FROM labels WHERE comment = $c", f"--param=c={TEXTS[-1]}")
    assert bound == [{"comment": TEXTS[-1]}]


def test_it_only_reads_and_says_what_is_wrong(tmp_path):
    history = History(tmp_path)
    (file,) = history.put("labels", "a", [{"time": at("2027-01-04 12:00")}])
    for words, cause in (
        ([f"COPY labels TO '{tmp_path}/copy.csv'"], "only reads"),
        ([f"EXPLAIN ANALYZE COPY labels TO '{tmp_path}/copy.csv'"], "only reads"),
        ([f"CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '{file}'"], "only reads"),
        (["DELETE FROM labels"], "only reads"),
        ([f"SELECT * FROM '{file}'"], "not found"),
        (["SELECT coment FROM labels"], "comment"),
        (["--shift", "nihgt"], "only early, late, night"),
    ):
        refused = history.sql(*words, check=False)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert cause in refused.stderr
    assert archive.files(history.folder, "labels") == [file]
    assert not (tmp_path / "copy.csv").exists()
    shutil.rmtree(history.folder)
    assert "there is no archive at" in history.sql("SHOW TABLES", check=False).stderr


REPORT = """
[assets.maker.report]
limits = { weight = [670, 700] }
rejects = "rejected"
material = { tag = "weight", rate = "speed", unit = "kg", scale = 1e-6 }
"""


@pytest.mark.parametrize(("date", "hours"), [("2026-03-28", 7), ("2026-10-24", 9)])
def test_the_report_of_a_night_in_which_the_clocks_change(tmp_path, date, hours):
    history, begins = History(tmp_path, REPORT), at(f"{date} 22:00")
    # Something happens each minute, from an hour before the shift until an hour after it.
    minutes, count_within = range(-60, hours * 60 + 60), hours * 60

    def each(row, which=minutes):
        return [{"time": begins + timedelta(minutes=it), **row(it)} for it in which]

    def verdicts(job, row):
        usual = {"job": job, "verdict": "ok"}
        history.put("verdicts", job, each(lambda it: {**usual, "id": str(it), **row(it)}))

    def weight(minute):
        return 680 + minute % 2 * 2 + minute // 60

    alarms = (-1, 0, 200, count_within)
    verdicts("breakage", lambda it: {"verdict": "alarm" if it in alarms else "ok"})
    watching = each(lambda it: {"job": "breakage", "watching": it < 60}, range(-60, 100))
    history.put("statuses", "breakage", watching)
    remarks = {900: ("0", "confirmed"), 901: ("0", "false_alarm"), 902: (None, None)}
    rows = each(lambda it: dict(zip(("verdict_id", "label"), remarks[it], strict=True)), remarks)
    rows[2]["offset"] = 60 + 201
    history.put("labels", "breakage", [row | {"command_id": str(row["time"])} for row in rows])
    hold = {"name": "feed_hold", "subject": "T3", "mode": "auto"}
    history.put("setpoints", "breakage", each(lambda it: {**hold, "id": str(it)}, alarms))
    history.put("applied", "breakage", each(lambda _: {"id": "200", "status": "applied"}, [200]))
    history.put("operations", "breakage", each(lambda _: {"tool": "3", "elapsed_s": 30}))
    cuts = {it: json.dumps({"cuts": it % 100 + 1, "limit": 0.3}) for it in minutes}
    verdicts("wear", lambda it: {"subject": "T1", "value": it % 100 / 400, "details": cuts[it]})
    verdicts("element", lambda it: {"verdict": "ok" if it % 10 else "alarm"})
    goal = {"target": 685, "tolerance": 15}
    verdicts("control", lambda it: {"details": json.dumps({"measured": weight(it), **goal})})
    samples = each(lambda it: {"tag": "weight", "value": weight(it)})
    samples += each(lambda it: {"tag": "rejected", "value": float(it % 20 == 0)})
    samples += each(lambda it: {"tag": "speed", "value": 5000 if it > 0 else 10_000}, [-300, 60])
    history.put("readings", "maker", samples)

    report = history.rows("--shift", "night", "--date", date)
    ends = (begins + timedelta(hours=hours)).astimezone(BERLIN)
    assert {(it["from"][:16], it["to"]) for it in report} == {(f"{date}T22:00", ends.isoformat())}
    assert ends.hour == 6

    def figures(section, asset, *names):
        rows = [it for it in report if (it["section"], it["asset"]) == (section, asset)]
        return [it["value"] for name in names for it in rows if it["figure"] == name]

    names = ("verdicts", "alarms", "acknowledged", "false_alarms", "watched_pct")
    assert figures("alarms", "breakage", *names) == [count_within, 2, 2, 1, round(100 / hours, 1)]
    assert figures("holds", "breakage", "holds", "applied") == [2, 1]
    assert figures("tools", "breakage", "operations", "minutes") == [count_within, hours * 30]
    last_wear = pytest.approx((count_within - 1) % 100 / 400, abs=1e-3)
    life = figures("tool life", "wear", "replaced", "life_cuts", "wear_mm")
    assert life == [count_within // 100 + 1, 100, last_wear]
    assert figures("rejects", "element", "rejects", "rejects_pct") == [hours * 6, 10]
    assert figures("rejects", "maker", "rejects", "rejects_pct") == [hours * 3, 5]
    weights = [weight(it) for it in range(count_within)]
    margin = min(700 - statistics.mean(weights), statistics.mean(weights) - 670) / 3
    within = statistics.mean(abs(a - b) for a, b in pairwise(weights)) / 1.128
    indices = [round(margin / within, 2), round(margin / statistics.stdev(weights), 2)]
    for asset in ("control", "maker"):
        assert figures("capability", asset, "cpk", "ppk") == indices
    used_kg = (10_000 * sum(weights[:60]) + 5000 * sum(weights[60:])) / 1e6
    assert figures("material", "maker", "used") == [pytest.approx(used_kg)]
    if hours == 9:
        page = history.sql("--shift", "night", "--date", date).stdout
        assert "Sat 2026-10-24 22:00 CEST to Sun 2026-10-25 06:00 CET, 9 h" in page
        print(page)


def test_the_last_night_shift_is_the_last_that_has_ended(tmp_path):
    query = "SELECT period_start() AS began, period_end() AS ended"
    (row,) = History(tmp_path).rows(query, "--shift", "night")
    began, ended = (datetime.fromisoformat(row[key]) for key in ("began", "ended"))
    assert (began.hour, ended.hour, (ended.date() - began.date()).days) == (22, 6, 1)
    assert timedelta(0) <= datetime.now(UTC) - ended <= timedelta(hours=25)
