"""Simulated devices on loopback sockets."""

import random
import socket
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from harness.process import LOOPBACK

SYNC = b"\xf5\xfa"
DATAGRAM_BYTES = 513


class Served:
    """A socket with a thread, until the `with` block ends."""

    def __init__(self, kind: socket.SocketKind) -> None:
        self._socket = socket.socket(type=kind)
        self._socket.bind((LOOPBACK, 0))
        self._socket.settimeout(0.05)
        self.port: int = self._socket.getsockname()[1]
        self._open = True
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        while self._open:
            with suppress(OSError):
                self._turn()

    def _turn(self) -> None:
        raise NotImplementedError


class Adapter(Served):
    """Sends `log` to each client. With a heartbeat it then answers pings, unless it is `frozen`."""

    def __init__(self, log: bytes, heartbeat_ms: int | None = None) -> None:
        super().__init__(socket.SOCK_STREAM)
        self._socket.listen()
        self.frozen = False
        self._log, self._heartbeat_ms = log, heartbeat_ms

    def _turn(self) -> None:
        with self._socket.accept()[0] as link:
            link.sendall(b"" if self.frozen else self._log)
            link.settimeout(0.05)
            while self._open:
                with suppress(TimeoutError):
                    if not link.recv(1024):
                        return
                    if self._heartbeat_ms and not self.frozen:
                        link.sendall(b"* PONG %d\n" % self._heartbeat_ms)


class Dp5(Served):
    """Each measurement gives `counts`, on top of what has not been cleared.

    It loses a share of the requests and of the replies' datagrams, and swaps neighbouring datagrams
    in a share of the replies. These hold whole channels, so a swap keeps checksum and total.
    """

    def __init__(self, counts: Sequence[int], loss: float = 0, swaps: float = 0) -> None:
        super().__init__(socket.SOCK_DGRAM)
        self.requests: list[bytes] = []
        self.lost = self.swapped = 0
        self._counts, self._loss, self._swaps = counts, loss, swaps
        self._random = random.Random(5)
        self._measurements = self._real_ms = 0
        self._enabled: float | None = None

    def _turn(self) -> None:
        request, host = self._socket.recvfrom(1024)
        if self._loses():
            return
        sound = (
            request[:2] == SYNC and (sum(request[:-2]) + int.from_bytes(request[-2:])) % 65536 == 0
        )
        self.requests.append(request[2:4])
        kind, data = self._answer(request[2:4]) if sound else (b"\xff\x04", b"")
        reply = SYNC + kind + len(data).to_bytes(2) + data
        reply += (-sum(reply) % 65536).to_bytes(2)
        parts = [reply[at : at + DATAGRAM_BYTES] for at in range(0, len(reply), DATAGRAM_BYTES)]
        if len(parts) > 3 and self._random.random() < self._swaps:
            at = self._random.randrange(1, len(parts) - 2)
            parts[at], parts[at + 1] = parts[at + 1], parts[at]
            self.swapped += 1
        for part in parts:
            if not self._loses():
                self._socket.sendto(part, host)

    def _loses(self) -> bool:
        loses = self._random.random() < self._loss
        self.lost += loses
        return loses

    def _answer(self, kind: bytes) -> tuple[bytes, bytes]:
        if self._enabled is not None:
            self._real_ms = 1 + int(1000 * (time.monotonic() - self._enabled))
        match kind.hex():
            case "0101":
                return b"\x80\x01", self._status()
            case "0203":
                size = 2 * (len(self._counts) // 256).bit_length()
                held = ((self._measurements * n).to_bytes(3, "little") for n in self._counts)
                return bytes([0x81, size]), b"".join(held) + self._status()
            case "f001":
                self._measurements = self._real_ms = 0
            case "f002" if self._enabled is None:
                self._enabled = time.monotonic()
                self._measurements += 1
            case "f002":
                pass
            case "f003":
                self._enabled = None
            case _:
                return b"\xff\x02", b""
        return b"\xff\x00", b""

    def _status(self) -> bytes:
        status, accepted = bytearray(64), self._measurements * sum(self._counts)
        struct.pack_into("<II4xI", status, 0, accepted * 5 // 4, accepted, 300 << 8)
        struct.pack_into("<IBxI", status, 20, self._real_ms, 0x69, 4711)
        struct.pack_into(">hH", status, 30, -220, 2305)
        status[35] = 0x02 | (0x20 if self._enabled is not None else 0)
        return bytes(status)
