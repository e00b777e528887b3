"""The simulated machines of a run. They keep working whatever happens to Takt."""

import socket
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from faults.check import PART
from faults.record import Setpoint
from harness import lathe, standins
from harness.devices import Served
from harness.edge import source
from harness.maker import Maker
from harness.mqtt import Client
from harness.process import PATIENCE_S

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ROW_US = 1_000_000 // lathe.RATE_HZ
TURN_S = 0.1
CHUNK_ROWS = 47
MAX_CHUNK_ROWS = 2000
PERIOD_S = 0.5
WEIGHT, MOISTURE, RESISTANCE = 500, 501, 502


@lru_cache(maxsize=16)
def _part(seed: int, number: int) -> list[lathe.Row]:
    rows = lathe.cycle(1000 * number + seed, broken=(number + seed) % 4 == 0)
    return [(round(load, 2), tool, running) for load, tool, running in rows]


class Lathe(Served):
    """An MTConnect adapter. Each sample has its number in the tag `n`; every fourth part breaks.

    It starts with its first client, and what it gives while it has none is lost.
    """

    def __init__(self, asset: str, seed: int, *, decoy: bool = False) -> None:
        super().__init__(socket.SOCK_STREAM)
        self._socket.listen()
        self._socket.settimeout(TURN_S)
        self.asset, self.seed, self._decoy = asset, seed, decoy
        self.count = 0
        self.owed = 0
        """Samples that are to be given at once, beyond those that time brings."""
        self._link: socket.socket | None = None
        self._started: float | None = None
        self._chunks: list[tuple[int, float]] = []
        # The time of sample 0 by each setting of the clock. No two share a grid of times.
        self._zeros_us = [time.time_ns() // 1000 // ROW_US * ROW_US]

    def source(self) -> str:
        keys = (
            f'host = "{self._socket.getsockname()[0]}"\nport = {self.port}\nrate = {lathe.RATE_HZ}'
        )
        return source("shdr", keys, self.asset, self.asset)

    def clock(self) -> float:
        return (self._zeros_us[-1] + self.count * ROW_US) / 1e6

    def step_clock(self, by_s: float) -> None:
        self._zeros_us.append(self._zeros_us[-1] + round(by_s * lathe.RATE_HZ) * ROW_US + 1)

    def row_at(self, moment: datetime) -> int:
        """The number of the sample with this time; -1 if it is none of this lathe's."""
        time_us = (moment - EPOCH) // timedelta(microseconds=1)
        setting = time_us % ROW_US
        if setting >= len(self._zeros_us):
            return -1
        return (time_us - self._zeros_us[setting]) // ROW_US

    def loads(self, count: int) -> NDArray[np.float64]:
        parts = (_part(self.seed, number) for number in range(count // PART + 1))
        return np.array([load for part in parts for load, _, _ in part][:count])

    def made(self, count: int) -> NDArray[np.float64]:
        firsts, times = np.array(self._chunks).T
        return np.array(times[np.searchsorted(firsts, np.arange(count), side="right") - 1])

    def _turn(self) -> None:
        try:
            link = self._socket.accept()[0]
            link.settimeout(PATIENCE_S)
            self._hang_up()
            self._link, self._started = link, self._started or time.monotonic()
        except TimeoutError:
            pass
        if self._started:
            due = int((time.monotonic() - self._started) * lathe.RATE_HZ) + self.owed
            while self._open and due - self.count >= CHUNK_ROWS:
                self._give(min(due, self.count + MAX_CHUNK_ROWS))
            # After a silence the edge would send the last row in a batch of its own.
            self._send("* alive\n")

    def _give(self, end: int) -> None:
        zero_us, lines = self._zeros_us[-1], []
        for number in range(self.count, end):
            row = (0, 0, 0) if self._decoy else _part(self.seed, number // PART)[number % PART]
            stamp = EPOCH + timedelta(microseconds=zero_us + number * ROW_US)
            values = "|".join(f"{tag}|{value}" for tag, value in zip(lathe.TAGS, row, strict=True))
            lines.append(f"{stamp.isoformat()}|{values}|n|{-1 if self._decoy else number}\n")
        self._chunks.append((self.count, time.time()))
        self.count = end
        self._send("".join(lines))

    def _send(self, text: str) -> None:
        try:
            if self._link:
                self._link.sendall(text.encode())
        except OSError:
            self._hang_up()

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
        self._link = None

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        self._hang_up()


class Loop:
    """A maker whose disturbance drives the weight from one limit to the other."""

    def __init__(self, asset: str) -> None:
        self.asset, self.maker = asset, Maker()
        self.writes: list[tuple[float, float]] = []
        self.truthful: list[float] = []

    def _row(self) -> dict[str, float]:
        self.maker.hidden = 2.4 * (-1) ** (len(self.maker.rows) // 80)
        return self.maker.step()


class JsonLoop(Loop):
    """Publishes tags. Of a PLC's checks it makes only those of `seq` and the expiry."""

    def __init__(self, asset: str) -> None:
        super().__init__(asset)
        self.clock_error_s = 0.0
        self._seq = 0

    def step(self, client: Client, topic: str) -> None:
        now, error_s = time.time(), self.clock_error_s
        client.publish(topic, {"time": (now + error_s) * 1000, "values": self._row()}, wait=False)
        if not error_s:
            self.truthful.append(now)

    def take(self, setpoint: Setpoint) -> None:
        if setpoint.seq > self._seq and setpoint.arrived < setpoint.expires:
            self._seq, self.maker.weight = setpoint.seq, setpoint.value
            self.writes.append((setpoint.arrived, setpoint.value))


class FocasLoop(Loop):
    """Its tags are macro variables of the stand-in control, which takes any write."""

    def __init__(self, asset: str, folder: Path) -> None:
        super().__init__(asset)
        self._library = standins.build("fwlib32", folder)
        self._control = standins.device(standins.Control, folder / asset)
        self._control.macros[WEIGHT][:] = (683, 0)
        self.step()

    def source(self) -> str:
        keys = f"""host = "{self.asset}"\nlibrary = "{self._library}"
            load_hz = {1 / PERIOD_S}\nslow_hz = {1 / PERIOD_S}
            read.weight = "#{WEIGHT}"\nread.moisture = "#{MOISTURE}"
            read.resistance = "#{RESISTANCE}"
            write.weight = {{ address = "#{WEIGHT}", min = 0, max = 9999 }}"""
        return source("focas", keys, self.asset, self.asset)

    def step(self) -> None:
        control = self._control
        # A killed edge frees no handle.
        control.handles = 0
        for count in range(len(self.writes), control.writes):
            written, mantissa, decimals = control.written[count % len(control.written)]
            self.maker.weight = mantissa / 10**decimals
            self.writes.append((written, self.maker.weight))
        row = self._row()
        for macro, tag in ((MOISTURE, "moisture"), (RESISTANCE, "resistance")):
            control.macros[macro][:] = (round(row[tag] * 1000), 3)
        self.truthful.append(time.time())
