"""Prints the rows of all evaluations or benchmarks as one table, as they come.

Each module has a process and packages of its own, so one that crashes costs only its rows.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from harness import cache
from harness.rows import Figure, Timing

Row = TypeVar("Row", Figure, Timing)

RESULTS = cache.TESTS.parent / "target" / "bench" / "results.json"
EVAL_COLUMNS = {"module": 10, "name": 64, "figure": 16, "target": 16, "": 0}
BENCH_COLUMNS = {
    "module": 10,
    "name": 52,
    "ours": 12,
    "peer": 12,
    "unit": 18,
    "ratio": 7,
    "target": 7,
    "": 0,
}


def evaluate(data: Path, only: Sequence[str]) -> int:
    """Returns the exit status."""
    if not data.is_dir():
        sys.exit(f"{data} is not a folder: name the evaluation data with `make eval DATA=folder`")
    _, crashed = _table(Figure, EVAL_COLUMNS, _modules("eval", only), str(data.resolve()))
    return int(crashed)


def benchmark(only: Sequence[str]) -> int:
    """Returns the exit status."""
    rows, crashed = _table(Timing, BENCH_COLUMNS, _modules("bench", only))
    RESULTS.parent.mkdir(parents=True, exist_ok=True)
    RESULTS.write_text(json.dumps([row.result() for row in rows], indent=2) + "\n")
    print(f"Written to {RESULTS}")
    return int(crashed)


def _modules(kind: str, only: Sequence[str]) -> list[Path]:
    found = {file.stem: file for file in sorted((cache.TESTS / kind).glob("[!_]*.py"))}
    names = " ".join(only).replace(",", " ").split() or list(found)
    if unknown := [name for name in names if name not in found]:
        sys.exit(f"tests/{kind} has no {', '.join(unknown)}; it has: {', '.join(found)}")
    return [found[name] for name in names]


def _table(
    row_type: type[Row], columns: dict[str, int], modules: list[Path], *args: str
) -> tuple[list[Row], bool]:
    def show(*cells: str) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, columns.values(), strict=False))
        print("  ".join(padded).rstrip(), flush=True)

    show(*columns)
    rows: list[Row] = []
    crashed = []
    for module in modules:
        try:
            for fields in _measure(module, args):
                rows.append(row_type(**fields))
                show(module.stem, *rows[-1].cells())
        except subprocess.CalledProcessError as error:
            crashed.append(module.stem)
            show(module.stem, f"CRASHED with status {error.returncode}")
    judged = [row.met for row in rows if row.met is not None]
    crashes = f"; crashed: {', '.join(crashed)}" if crashed else ""
    print(f"\n{sum(judged)} of {len(judged)} targets met{crashes}")
    return rows, bool(crashed)


def _measure(module: Path, args: Sequence[str]) -> Iterator[dict[str, Any]]:
    folder = module.parent
    python = cache.python(folder / "requirements.txt", module.with_suffix(".requirements.txt"))
    reading, writing = os.pipe()
    name = f"{folder.name}.{module.stem}"
    command = [str(python), "-m", "harness.measure", name, str(writing), *args]
    with subprocess.Popen(command, stdout=sys.stderr, pass_fds=[writing]) as child:
        os.close(writing)
        with open(reading) as lines:
            yield from map(json.loads, lines)
    if child.returncode != 0:
        raise subprocess.CalledProcessError(child.returncode, command)
