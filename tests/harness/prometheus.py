"""A real Prometheus that scrapes every second, and promtool."""

import json
import math
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import programs
from harness.cache import TESTS
from harness.process import LOOPBACK, PATIENCE_S, Process, free_port, listening

ALERTS = TESTS.parent / "deploy" / "prometheus" / "alerts.yml"


class Prometheus(Process):
    def __init__(self, folder: Path, targets: list[int]) -> None:
        self.port = free_port()
        addresses = [f"{LOOPBACK}:{port}" for port in targets]
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": addresses}]}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(settings))
        program = programs.conda("prometheus", "2.34") / "bin" / "prometheus"
        listen = f"--web.listen-address={LOOPBACK}:{self.port}"
        super().__init__("prometheus", [program, listen], folder)

    def ask(self, path: str, **parameters: object) -> Any:
        """The data of the answer from /api/v1/PATH."""
        status, body = self._get(f"/api/v1/{path}?{urlencode(parameters)}")
        if status != 200:
            raise RuntimeError(f"{parameters}: {body}")
        return json.loads(body)["data"]

    def now(self, query: str, by: str = "") -> dict[str, float]:
        """The present value of each series, by the value of one label."""
        found = self.ask("query", query=query)["result"]
        return {series["metric"].get(by, ""): float(series["value"][1]) for series in found}

    def since(self, start: float, query: str) -> list[float]:
        """The values of all series for each second, less those that are not numbers."""
        found = self.ask("query_range", query=query, start=start, end=time.time(), step=1)
        values = (float(value) for series in found["result"] for _, value in series["values"])
        return [value for value in values if math.isfinite(value)]

    def ready(self) -> bool:
        return listening(self.port) and self._get("/-/ready")[0] == 200

    def _get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE_S)) as link:
            link.request("GET", path)
            response = link.getresponse()
            return response.status, response.read().decode()


@contextmanager
def run_prometheus(folder: Path, targets: list[int]) -> Iterator[Prometheus]:
    """Scrapes these loopback ports, and evaluates Takt's alerts."""
    server = Prometheus(folder, targets)
    try:
        server.wait_until(server.ready, "be ready")
        yield server
    finally:
        server.kill()


def promtool() -> Path:
    """The one on the PATH, or else Debian's, unpacked without root. conda-forge has none."""
    if found := shutil.which("promtool"):
        return Path(found)
    if not shutil.which("apt-get"):
        raise RuntimeError("put promtool, which comes with Prometheus, on the PATH")

    # From Debian 13 on, it has a package of its own.
    return programs.debian("usr/bin/promtool", "prometheus", "promtool")
