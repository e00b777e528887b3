"""Reads an archive in a folder as it is, with pyarrow and DuckDB."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet

from harness.plant import Plant


def folder_of(plant: Plant) -> Path:
    """Where its archive is by default."""
    return plant.folder / "plant-data" / "archive"


def files(archive: Path, table: str) -> list[Path]:
    return sorted((archive / table).glob("*/*/*.parquet"))


def rows(archive: Path, table: str) -> list[dict[str, Any]]:
    """By asset and offset. None at all if a merge gets in the way."""
    with suppress(OSError):
        if files(archive, table):
            listed = pyarrow.parquet.read_table(archive / table).to_pylist()
            return sorted(listed, key=lambda row: (row["asset"], row["offset"], row["time"]))
    return []


def duck(archive: Path) -> duckdb.DuckDBPyConnection:
    """A connection with a view of each table that has files."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline})
    connection.execute("SET TimeZone = 'UTC'")
    for table in {file.parts[-4] for file in archive.glob("*/*/*/*.parquet")}:
        connection.execute(f"CREATE VIEW {table} AS FROM '{archive}/{table}/**/*.parquet'")
    return connection
