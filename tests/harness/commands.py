"""Runs the built programs in the folder `TAKT_BIN` to their end."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any


def binary(name: str) -> Path:
    if not (folder := os.environ.get("TAKT_BIN")):
        raise RuntimeError("set TAKT_BIN to the folder of the built programs (tests/README.md)")
    program = Path(folder, name).resolve()
    if not program.is_file():
        raise FileNotFoundError(f"{program} has not been built")
    return program


def run(
    program: str, *args: object, cwd: Path | None = None, check: bool = True, timeout: float = 3600
) -> subprocess.CompletedProcess[str]:
    """With `check`, a non-zero exit status raises an error that quotes the program."""
    command = [str(binary(program)), *map(str, args)]
    done = subprocess.run(
        command,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        check=False,
    )
    if check and done.returncode != 0:
        shown = shlex.join(command)[:500]
        raise RuntimeError(f"{shown} ended with status {done.returncode}\n{done.stderr}")
    return done


def takt(
    *args: object, cwd: Path | None = None, check: bool = True
) -> subprocess.CompletedProcess[str]:
    return run("takt", *args, cwd=cwd, check=check)


def takt_json(*args: object, cwd: Path | None = None) -> list[Any]:
    """Adds `--json` and returns one value for each line printed."""
    return _json_lines(takt(*args, "--json", cwd=cwd).stdout)


def example(name: str, *args: object) -> list[Any]:
    """Runs a cargo example that prints one JSON value a line."""
    return _json_lines(run(f"examples/{name}", *args).stdout)


def _json_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.split("\n") if line]
