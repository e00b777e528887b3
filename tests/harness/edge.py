"""One source of takt-edge under test, seen and driven over MQTT."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from harness.plant import Plant
from harness.process import wait_until
from harness.readings import Reading, readings, series

ASSET = "machine"


def source(adapter: str, keys: str, name: str = "device", asset: str = ASSET) -> str:
    return f'[sources.{name}]\nasset = "{asset}"\n[sources.{name}.{adapter}]\n{keys}\n'


def stamp(after_s: float) -> str:
    return datetime.fromtimestamp(time.time() + after_s, UTC).isoformat()


class Rig:
    """Starts takt-edge on `sources`, and Takt on `assets` unless that is `None`."""

    def __init__(
        self,
        plant: Plant,
        sources: str,
        assets: str | None = f"[assets.{ASSET}]",
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.plant, self.client = plant, plant.client()
        for channel in ("readings/device", "applied/+"):
            self.client.subscribe(self.topic(channel))
        if assets is not None:
            plant.configure(assets)
            plant.start()
        self.edge = plant.start_edge(sources, wait=False, env=env)
        self._sent = 0

    def topic(self, channel: str) -> str:
        return self.plant.topic(ASSET, channel)

    def readings(self) -> list[Reading]:
        return readings(self.client.messages(self.topic("readings/device")))

    def values(self, tag: str) -> list[Any]:
        return [value for _, value in series(self.readings(), tag)]

    def gaps(self) -> list[str]:
        return [reading.gap for reading in self.readings() if reading.gap]

    def verdicts(self) -> list[Any]:
        return [message.json for message in self.client.messages(self.topic("verdicts/+"))]

    def until(self, probe: Callable[[], object], what: str) -> None:
        def sparingly() -> object:
            time.sleep(0.1)
            return probe()

        wait_until(sparingly, what)

    def complaints(self) -> str:
        try:
            return self.edge.get("/readyz")[1]
        except OSError:
            return "device of source: starting"

    def wait_connected(self) -> None:
        """Unlike readiness, this needs no bridge."""
        self.until(
            lambda: "MQTT of" not in (now := self.complaints()) and "device of" not in now, "it"
        )

    def order(
        self, name: str, value: float, seq: int, life_s: float = 20, retain: bool = False
    ) -> Any:
        """Publishes a setpoint, and gives the answer to it."""
        self._sent += 1
        setpoint = {"id": f"order-{self._sent}", "seq": seq, "name": name, "value": value}
        setpoint |= {"issued_at": stamp(0), "expires_at": stamp(life_s), "reason": "a test"}
        self.client.publish(self.topic(f"setpoints/{name}"), setpoint, retain=retain)
        topic = self.topic(f"applied/{name}")
        return self.client.wait_for(topic, lambda answer: answer.json["id"] == setpoint["id"]).json
