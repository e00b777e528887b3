"""Breakage teaching itself on two raw SHDR logs, with their setting up, stops and outages."""

import sys
from collections.abc import Iterator
from pathlib import Path

from eval import _shdr
from harness.plant import Plant
from harness.rows import Figure
from harness.servers import run_mosquitto

TAGS = ("spindle_load", "spindle2_load", "tool", "execution", "mode", "program", "feed_override")
KEYS = {
    "mazak-day.txt": "S1load S2load Tool_number execution mode program Fovr",
    "okuma.txt": "S1load S6load p1CurrentTool pexecution pmode pprogram pFovr",
}


def rows(data: Path, work: Path) -> Iterator[Figure]:
    with run_mosquitto(work) as mqtt:
        for name, keys in KEYS.items():
            file = data / "machine-files" / "shdr" / name
            with Plant(work, mqtt) as plant:
                verdicts = _shdr.verdicts(plant, file, dict(zip(TAGS, keys.split(), strict=True)))
            # A log is too old to move a machine, so every alarm counts as the hold it would be.
            alarms = [verdict for verdict in verdicts if verdict["verdict"] == "alarm"]
            for alarm in alarms:
                print(name, alarm["time"], alarm["reason"], file=sys.stderr)
            passed = sum(verdict["verdict"] == "ok" for verdict in verdicts)
            yield Figure.at_most(f"{name}: holds", len(alarms), 0)
            yield Figure(f"{name}: verdicts that are ok", f"{passed} of {len(verdicts)}")
