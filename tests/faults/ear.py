"""Notes what Takt publishes, as a control system would hear it."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from paho.mqtt.client import MQTTMessage

from faults.machines import JsonLoop, Lathe
from faults.record import LIFETIME_S, Setpoint, Verdict
from harness.mqtt import Client
from harness.plant import Plant

MAKERS = ("maker1", "maker2")


@dataclass
class Recovery:
    since: float
    rows: dict[str, int]
    """Each lathe's next sample."""
    judged: dict[str, float] = field(default_factory=dict)
    """When each asset first had a verdict on a later sample; on a lathe, other than `unknown`."""
    steered: dict[str, float] = field(default_factory=dict)

    def awaited(self) -> list[str]:
        verdicts = [f"a verdict of {it}" for it in (*self.rows, *MAKERS) if it not in self.judged]
        return verdicts + [f"a setpoint of {it}" for it in MAKERS if it not in self.steered]


class Ear:
    def __init__(
        self, plant: Plant, client: Client, lathes: Mapping[str, Lathe], loop: JsonLoop
    ) -> None:
        self.jobs: dict[str, Any] = {}
        """Each asset's job, as of its last status."""
        self.verdicts: defaultdict[str, list[Verdict]] = defaultdict(list)
        self.setpoints: defaultdict[str, list[Setpoint]] = defaultdict(list)
        self._lathes, self._loop = lathes, loop
        self.expect()
        client.paho.message_callback_add(plant.topic("+", "#"), self._hear)

    def expect(self) -> Recovery:
        self._recovery = Recovery(time.time(), {it: self._lathes[it].count for it in self._lathes})
        return self._recovery

    def _hear(self, _client: object, _data: object, message: MQTTMessage) -> None:
        asset, channel = message.topic.split("/")[3:5]
        body, now, recovery = json.loads(message.payload), time.time(), self._recovery
        if channel == "status":
            for job in body["jobs"].values():
                self.jobs[asset] = job
        elif channel == "setpoints":
            expires = datetime.fromisoformat(body["expires_at"]).timestamp()
            about = (body["id"], body["seq"], body["value"], expires, body.get("subject"))
            setpoint = Setpoint(*about, now, bool(message.retain))
            self.setpoints[asset].append(setpoint)
            if asset == self._loop.asset:
                self._loop.take(setpoint)
            if asset in MAKERS and expires - LIFETIME_S > recovery.since:
                recovery.steered.setdefault(asset, now)
        elif channel == "verdicts":
            moment = datetime.fromisoformat(body["time"])
            if asset in MAKERS:
                if recovery.since < moment.timestamp() <= now + 1:
                    recovery.judged.setdefault(asset, now)
            elif body["verdict"] != "unknown":
                row = self._lathes[asset].row_at(moment)
                about = (body["id"], body["verdict"], body.get("subject"), row, body["reason"])
                self.verdicts[asset].append(Verdict(*about))
                if row >= recovery.rows[asset]:
                    recovery.judged.setdefault(asset, now)
