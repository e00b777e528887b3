"""Runs one evaluation or benchmark: `python -m harness.measure MODULE PIPE [DATA]`.

Each row goes to the file descriptor PIPE as a line of JSON, so what a peer prints cannot
be taken for one.
"""

import importlib
import json
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory


def main(module: str, pipe: str, *data: str) -> None:
    with open(int(pipe), "w") as rows, TemporaryDirectory(prefix="takt-") as work:
        for row in importlib.import_module(module).rows(*map(Path, data), Path(work)):
            # NumPy's scalars become Python's through `item`.
            line = json.dumps(asdict(row), default=lambda scalar: scalar.item())
            print(line, file=rows, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
