"""Ends a run, and reads what it left in the archive, with DuckDB."""

import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from faults import machines
from faults.record import Lathe, Loop, Record, Setpoint, Verdict
from harness.archive import duck, folder_of
from harness.plant import Plant
from harness.process import wait_until

PATIENCE_S = 900


def finish(plant: Plant, lathes: Mapping[str, machines.Lathe], counts: Mapping[str, int]) -> Record:
    """Waits until so many samples of each lathe are judged and archived, and stops Takt."""
    archive = folder_of(plant)
    wait_until(lambda: _has(archive, lathes, counts), "the archive", PATIENCE_S, 1)
    wait_until(lambda: not _overlaps(archive), "files that overlap to be merged")
    services = [it for name, it in plant.services.items() if name != "twin"]
    crashes = [f"{it.name} ended with {it.wait()}" for it in services if not it.running]
    for service in services:
        service.send(signal.SIGTERM)
    for service in services:
        service.wait()
        crashes += [f"{service.name}: {it}" for it in re.findall(".*panicked.*", service.log())]
    tables = duck(archive)
    reports = "reason LIKE '%removed from the log%' OR reason LIKE '%no checkpoint left%'"
    losses = _rows(tables, "dead_letters", "epoch(time)", reports)
    found = {name: _lathe(tables, lathe, counts[name]) for name, lathe in lathes.items()}
    return Record(found, losses=[time for (time,) in losses], crashes=crashes)


def loop(plant: Plant, machine: machines.Loop, heard: list[Setpoint]) -> Loop:
    columns, its = "id, seq, value, epoch(expires)", f"asset = '{machine.asset}'"
    decided = [Setpoint(*row) for row in _rows(duck(folder_of(plant)), "setpoints", columns, its)]
    return Loop(decided, heard, list(machine.writes), list(machine.truthful))


def _rows(tables: duckdb.DuckDBPyConnection, table: str, columns: str, where: str) -> list[Any]:
    # A table that has no file has no view.
    with suppress(duckdb.CatalogException):
        return tables.sql(
            f'SELECT {columns} FROM {table} WHERE {where} ORDER BY "offset"'
        ).fetchall()
    return []


def _has(archive: Path, lathes: Mapping[str, machines.Lathe], counts: Mapping[str, int]) -> bool:
    # A merge may take a file away while it is read.
    with suppress(duckdb.Error):
        tables = duck(archive)
        for name, lathe in lathes.items():
            decided = f"asset = '{name}' AND verdict != 'unknown'"
            last = _rows(tables, "verdicts", "epoch_us(time)", decided)[-1:]
            if not last or _row(lathe, last[0][0]) < counts[name]:
                return False
            if not _rows(tables, "readings", "1", f"{_of(name, 'n')} AND value >= {counts[name]}"):
                return False
        return True
    return False


def _overlaps(archive: Path) -> bool:
    """By the offsets in the names of the files."""
    files = []
    for file in archive.glob("*/*/*/*.parquet"):
        *_, log, first, last = re.split("[-_]", file.stem)
        files.append((file.parent, log, int(first), int(last)))
    files.sort()
    return any(a[:2] == b[:2] and b[2] <= a[3] for a, b in pairwise(files))


def _of(asset: str, tag: str) -> str:
    return f"asset = '{asset}' AND tag = '{tag}'"


def _row(lathe: machines.Lathe, time_us: int) -> int:
    return lathe.row_at(machines.EPOCH + timedelta(microseconds=time_us))


def _lathe(tables: duckdb.DuckDBPyConnection, lathe: machines.Lathe, count: int) -> Lathe:
    def series(tag: str) -> dict[str, Any]:
        query = f'SELECT value, "offset" FROM readings WHERE {_of(lathe.asset, tag)}'
        return tables.sql(f'{query} ORDER BY "offset", time').fetchnumpy()

    numbers, loads, its = series("n"), series("spindle_load")["value"], f"asset = '{lathe.asset}'"
    rows, offsets = numbers["value"].astype(np.int64), numbers["offset"]
    # A second edge's samples are numbered -1.
    checked = (rows >= 0) & (rows < count)
    loads = loads[checked] if len(loads) == len(rows) else loads
    verdicts, own = [], (rows[rows >= 0], offsets[rows >= 0])
    columns = 'id, verdict, subject, reason, epoch_us(time), "offset"'
    for name, finding, subject, reason, time_us, offset in _rows(tables, "verdicts", columns, its):
        newest = int(own[0][max(np.searchsorted(own[1], offset, side="right") - 1, 0)])
        row = newest if finding == "unknown" else _row(lathe, time_us)
        verdicts.append(Verdict(name, finding, subject, row, reason))
    gaps = [offset for (offset,) in _rows(tables, "gaps", '"offset"', its)]
    played, made = lathe.loads(count), lathe.made(count)
    return Lathe(played, made, rows[checked], offsets[checked], loads, gaps, verdicts, [], [])
