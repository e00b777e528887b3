"""Real TDMS files beside npTDMS, and real SHDR logs played through a socket."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from pathlib import Path

import numpy as np
from nptdms import TdmsFile

from eval import _shdr
from harness.edge import Rig, source
from harness.plant import Plant
from harness.readings import series
from harness.rows import Figure
from harness.servers import run_mosquitto

# The keys of a load, the tool and the run state.
LOGS = {
    "mazak-day.txt": ("S2load", "Tool_number", "execution"),
    "okuma.txt": ("S1load", "p1CurrentTool", "pexecution"),
}
# A shorter stretch may fall between two rows.
SHORTEST_S = 0.2


def tdms(plant: Plant, file: Path) -> Figure:
    rig = Rig(plant, source("files", f'paths = ["{file}"]\nspeed = inf'))
    rig.edge.wait()
    channels = [channel for group in TdmsFile.read(file).groups() for channel in group.channels()]
    rig.until(lambda: len(rig.values(channels[0].name)) >= len(channels[0]), "all rows")
    equal = 0
    for channel in channels:
        time_ns, values = map(np.array, zip(*series(rig.readings(), channel.name), strict=True))
        on_time = np.allclose((time_ns - time_ns[0]) / 1e9, channel.time_track(), rtol=0, atol=1e-9)
        equal += on_time and np.array_equal(values, channel[:])
    name = f"{file.name}: channels with npTDMS's values and times"
    return Figure(name, f"{equal} of {len(channels)}", "all", equal == len(channels))


def tools_in_turn(log: str, tool_key: str, run_key: str) -> list[int]:
    """The tools that the log has in use while it runs, read without Takt."""
    state, since, tools = {tool_key: "", run_key: ""}, None, []
    for line in log.splitlines():
        if changes := re.findall(rf"\|({tool_key}|{run_key})\|([^|]*)", line):
            now = datetime.fromisoformat(line.partition("|")[0])
            lasted = since is not None and (now - since).total_seconds() >= SHORTEST_S
            if lasted and state[run_key] == "ACTIVE" and state[tool_key].strip("0").isdigit():
                tools.append(int(state[tool_key]))
            state, since = state | dict(changes), now
    return [tool for tool, _ in groupby(tools)]


def shdr(plant: Plant, file: Path) -> Iterator[Figure]:
    load, tool, running = LOGS[file.name]
    tags = {"spindle_load": load, "tool": tool, "execution": running}
    judged = [it["tool"] for it in _shdr.verdicts(plant, file, tags) if it.get("tool") is not None]
    turns = [number for number, _ in groupby(judged)]
    expected = tools_in_turn(file.read_text(), tool, running)
    yield Figure(f"{file.name}: operations judged", len(judged))
    name = f"{file.name}: turns of a tool, in the log's order"
    yield Figure(name, len(turns), f"its {len(expected)}", turns == expected)


def rows(data: Path, work: Path) -> Iterator[Figure]:
    folder = data / "machine-files"
    with run_mosquitto(work) as mqtt:
        for file in sorted((folder / "tdms").glob("*.tdms")):
            with Plant(work, mqtt) as plant:
                yield tdms(plant, file)
        for name in LOGS:
            with Plant(work, mqtt) as plant:
                yield from shdr(plant, folder / "shdr" / name)
