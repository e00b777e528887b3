"""Plays a real SHDR log through a socket, takt-edge and the breakage job with no model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.devices import Adapter
from harness.edge import ASSET, Rig, source
from harness.plant import Plant
from harness.process import LOOPBACK


def verdicts(plant: Plant, file: Path, tags: Mapping[str, str]) -> list[Any]:
    """`tags` gives the adapter's key of each tag."""
    log, tool, running = file.read_text(), tags["tool"], tags["execution"]
    automatic = f"|{tags['mode']}|AUTOMATIC" if "mode" in tags else ""
    # A verdict on a tool that the machine does not have marks the end of the log.
    last = log.splitlines()[-1].partition("|")[0][:10]
    log += f"{last}T23:59:00Z|{running}|ACTIVE|{tool}|99{automatic}"
    log += "".join(f"|{key}|1" for tag, key in tags.items() if tag.endswith("_load"))
    log += f"\n{last}T23:59:05Z|{tool}|98\n{last}T23:59:09Z|{running}|READY\n"
    with Adapter(log.encode()) as adapter:
        keys = f'host = "{LOOPBACK}"\nport = {adapter.port}\n'
        keys += "".join(f'tags.{tag} = "{key}"\n' for tag, key in tags.items())
        rig = Rig(plant, source("shdr", keys), f"[assets.{ASSET}.breakage]")
        rig.client.wait_for(rig.topic("verdicts/+"), lambda m: m.json.get("tool") == 99, 300)
    return [verdict for verdict in rig.verdicts() if verdict.get("tool") not in (98, 99)]
