"""A TCP link to a loopback port that a test can cut or stall, and restore."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Self

from harness.process import LOOPBACK, PATIENCE_S, free_port


class Proxy:
    """Forwards its own `port` to `target_port`."""

    def __init__(self, target_port: int) -> None:
        self.port = free_port()
        self._target_port = target_port
        self._server: asyncio.Server | None = None
        self._ends: set[asyncio.StreamWriter] = set()
        self._flowing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.restore()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def url(self) -> str:
        """Its address as an MQTT broker."""
        return f"mqtt://{LOOPBACK}:{self.port}"

    def cut(self) -> None:
        """Drops every connection, with what was in flight, and refuses new ones."""
        self._run(self._cut())

    def stall(self) -> None:
        """Keeps every connection open, and holds its bytes until `restore`."""
        self._loop.call_soon_threadsafe(self._flowing.clear)

    def restore(self) -> None:
        self._run(self._listen())

    def _run(self, work: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE_S)

    async def _listen(self) -> None:
        self._flowing.set()
        if self._server is None:
            self._server = await asyncio.start_server(self._link, LOOPBACK, self.port)

    async def _cut(self) -> None:
        self._flowing.set()
        if self._server is not None:
            self._server.close()
            self._server = None
        # A link that was being set up adds its ends late.
        while links := asyncio.all_tasks() - {asyncio.current_task()}:
            for end in self._ends:
                end.transport.abort()
            await asyncio.wait(links, timeout=0.01)

    async def _link(self, from_near: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        try:
            from_far, far = await asyncio.open_connection(LOOPBACK, self._target_port)
        except OSError:
            near.close()
            return
        self._ends |= {near, far}
        await asyncio.gather(self._pump(from_near, far), self._pump(from_far, near))
        self._ends -= {near, far}

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while chunk := await source.read(1 << 16):
                await self._flowing.wait()
                sink.write(chunk)
                await sink.drain()
        await self._flowing.wait()
        sink.close()
