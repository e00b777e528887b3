"""Child processes that keep their output in a file and are only ever ended by their own id."""

import os
import re
import resource
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# The cluster test gives its loopback device a second address, which pods can reach.
LOOPBACK = os.environ.get("TAKT_TEST_LOOPBACK", "127.0.0.1")
# Generous, because only a failing test waits this long.
PATIENCE_S = 60.0

_handed_out: set[int] = set()


def free_port() -> int:
    """A loopback port below the ephemeral range, so no client takes it during a restart."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        if port in _handed_out:
            continue
        _handed_out.add(port)
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(
    probe: Callable[[], T | None], what: str, timeout: float = PATIENCE_S, every_s: float = 0.02
) -> T:
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(every_s)
    return found


class Process:
    """A running program. Its log in `folder` spans its restarts."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        folder: Path,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self._command = command
        self._folder = folder
        self._env = {**os.environ, **(env or {})}
        self._log = folder / f"{name}.log"
        self._child = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Python ignores SIGXFSZ, so a write beyond `limit_files` fails as on a full disk.
                restore_signals=False,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def start(self) -> None:
        """Starts it again after it has ended."""
        if self.running:
            raise RuntimeError(f"{self.name} is still running")
        self._child = self._spawn()

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = PATIENCE_S) -> int:
        """Its exit status, once it has ended."""
        return self._child.wait(timeout)

    def terminate(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.send(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.wait()

    def restart(self) -> None:
        """Sends SIGKILL if it still runs, and starts it again."""
        self.kill()
        self.start()

    def wait_until(self, probe: Callable[[], object], what: str) -> None:
        """Waits for `probe`, but fails at once, with the log, if the process ends."""
        try:
            wait_until(lambda: not self.running or probe(), f"{self.name} to {what}")
        except TimeoutError as error:
            error.add_note(self.log_tail())
            raise
        if not self.running:
            raise RuntimeError(f"{self.name} ended with status {self.wait()}\n{self.log_tail()}")

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def log_tail(self) -> str:
        return "\n".join([f"--- {self._log}", *self.log().splitlines()[-40:]])

    def peak_bytes(self) -> int:
        """The most memory that it has held since its last start. Linux only."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def cpu_seconds(self) -> float:
        """User and system time since its last start. Linux only."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self) -> float:
        """What is resident and backed by no file. 0 once it has ended. Linux only."""
        with suppress(OSError):
            status = Path(f"/proc/{self.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s*(\d+)", status):
                return int(found[1]) / 1024
        return 0

    def limit_files(self, size: int | None) -> None:
        """From now on its writes fail beyond this size of any file, its log too. Linux only."""
        _, most = resource.prlimit(self.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (most if size is None else size, most))
