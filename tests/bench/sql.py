"""Five typical queries over 100 million simulated samples, beside DuckDB on the same files.

Each figure is the best of three runs, with the files in the page cache. Takt's includes starting
its process; DuckDB's starts from an open connection. Both use every core.
"""

import json
import math
import os
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import archive
from harness.commands import example, run
from harness.rows import Timing

# Fewer than 100 million serve to try this module on a dev build.
SAMPLES = int(os.environ.get("TAKT_BENCH_SAMPLES", 10**8))
SAMPLES_A_SECOND = 4000
RUNS = 3
MINUTE = {
    "takt": "date_bin(INTERVAL '1 minute', time)",
    "duckdb": "time_bucket(INTERVAL '1 minute', time)",
}
QUERIES = {
    "statistics of every tag": """
        SELECT asset, tag, count(*) AS n, avg(value) AS mean, min(value) AS low, max(value) AS high
        FROM readings GROUP BY asset, tag ORDER BY asset, tag""",
    "a tag's trend by the minute": """
        SELECT avg(value) AS mean, max(value) AS high FROM readings
        WHERE asset = 'lathe2' AND tag = 'spindle_load' GROUP BY {minute} ORDER BY {minute}""",
    "ten seconds around an alarm": """
        SELECT tag, value FROM readings
        WHERE asset = 'lathe3' AND time >= '2027-01-03T20:01:00Z' AND time < '2027-01-03T20:01:10Z'
        ORDER BY time, tag""",
    "overloads by machine and day": """
        SELECT asset, count(*) AS n FROM readings WHERE tag = 'spindle_load' AND value > 50
        GROUP BY asset, day ORDER BY asset, day""",
    "the highest peaks": """
        SELECT asset, value FROM readings WHERE tag = 'power_kw'
        ORDER BY value DESC, time, asset LIMIT 20""",
}

Result = list[tuple[Any, ...]]


def fastest(query: Callable[[], Result]) -> tuple[float, Result]:
    best_s = math.inf
    for _ in range(RUNS):
        began = time.perf_counter()
        result = query()
        best_s = min(best_s, time.perf_counter() - began)
    return best_s * 1000, result


def ask_takt(work: Path, query: str) -> Result:
    text = run("takt-sql", query.format(minute=MINUTE["takt"]), "--format", "json", cwd=work).stdout
    return [tuple(row.values()) for row in json.loads(f"[{','.join(text.splitlines())}]")]


def ask_duckdb(connection: Any, query: str) -> Result:
    return list(connection.execute(query.format(minute=MINUTE["duckdb"])).fetchall())


def agree(ours: Result, theirs: Result) -> bool:
    rows = zip(ours, theirs, strict=True)
    cells = (pair for both in rows for pair in zip(*both, strict=True))
    return bool(ours) and all(a == b or math.isclose(a, b, rel_tol=1e-9) for a, b in cells)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def rows(work: Path) -> Iterator[Timing]:
    folder = work / "data" / "archive"
    (work / "plant.toml").write_text('time_zone = "UTC"\n')
    before_s = children_cpu_s()
    (samples,) = example("archive_fill", folder, SAMPLES // SAMPLES_A_SECOND)
    rate = samples / (children_cpu_s() - before_s)
    yield Timing(name="archive: writing", ours=rate, unit="samples/CPU s", higher_is_better=True)
    for table in ("readings", "inputs"):
        size = sum(file.stat().st_size for file in archive.files(folder, table)) / samples
        yield Timing(name=f"archive: {table}", ours=size, unit="B/sample", higher_is_better=False)

    connection = archive.duck(folder)
    if connection.execute("SELECT count(*) FROM readings").fetchall() != [(SAMPLES,)]:
        raise AssertionError(f"the archive does not hold {SAMPLES} samples")
    for name, query in QUERIES.items():
        ours_ms, ours = fastest(partial(ask_takt, work, query))
        peer_ms, theirs = fastest(partial(ask_duckdb, connection, query))
        if not agree(ours, theirs):
            raise AssertionError(f"{name}: Takt gives {ours[:3]}, and DuckDB {theirs[:3]}")
        yield Timing(
            name=f"sql: {name}",
            ours=ours_ms,
            peer=peer_ms,
            unit="ms",
            higher_is_better=False,
            target=1,
        )
