"""What an operator and an engineer do with a plant's past: label, replay and retrain."""

import secrets
import time
from typing import Any

from harness.commands import takt, takt_json
from harness.mqtt import Client
from harness.plant import Plant
from harness.process import wait_until

# A checkpoint every 2 s stands in for one a day.
ARCHIVE = "[archive]\nflush_s = 0.5\ncheckpoint_s = 2\n"


def remark(plant: Plant, client: Client, command: str, verdict: Any, **fields: object) -> None:
    """Sends `label` or `acknowledge` for a verdict, and waits for it to be accepted."""
    name = secrets.token_hex(8)
    about = {"job": verdict["job"], "verdict": verdict["id"], "by": "shift B"}
    expiry = {"expires_at": (time.time() + 60) * 1000}
    message = {"id": name, "command": command, **expiry, **about, **fields}
    client.publish(plant.topic(verdict["asset"], "commands"), message)
    client.wait_for(
        plant.topic(verdict["asset"], "status"),
        lambda status: any(e["id"] == name and e["accepted"] for e in status.json["commands"]),
    )


def replay(plant: Plant, *options: object) -> Any:
    """The outcome for the one job that the options leave."""
    (outcome,) = takt_json("replay", "--config", plant.config, *options)
    return outcome


def wait_for_archive(plant: Plant, asset: str) -> None:
    """Until it holds the asset's inputs up to now, and so the results of those well before."""
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 2))
    command = ("replay", "--config", plant.config, "--asset", asset, "--from", since)
    wait_until(lambda: takt(*command, check=False).returncode == 0, "the archive")
