"""One site under test: its settings files, and Takt's services as separate processes."""

import json
import secrets
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from harness.commands import binary
from harness.mqtt import Client
from harness.process import LOOPBACK, PATIENCE_S, Process, free_port
from harness.servers import Kafka, Mosquitto

SERVICES = ("bridge", "segment", "score", "decide")


def fresh_site() -> str:
    """A name of its own keeps a test apart from the others on the same brokers."""
    return f"site-{secrets.token_hex(4)}"


class Service(Process):
    """A process that serves `/readyz` and `/metrics`. Starting it does not wait for it."""

    def __init__(
        self,
        name: str,
        command: list[str | Path],
        folder: Path,
        http_port: int,
        env: Mapping[str, str] | None,
    ) -> None:
        self.http_port = http_port
        super().__init__(name, command, folder, env)

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body."""
        with closing(HTTPConnection(LOOPBACK, self.http_port, timeout=PATIENCE_S)) as link:
            link.request("GET", path)
            response = link.getresponse()
            return response.status, response.read().decode()

    def ready(self) -> bool:
        try:
            return self.get("/readyz")[0] == HTTPStatus.OK
        except (OSError, HTTPException):
            return False

    def wait_ready(self) -> None:
        self.wait_until(self.ready, "be ready")

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples that have this name and these labels; 0 if there are none."""
        return sum(self.samples(name, **labels))

    def samples(self, name: str, /, **labels: str) -> list[float]:
        status, text = self.get("/metrics")
        if status != HTTPStatus.OK:
            raise RuntimeError(f"{self.name}: /metrics answered {status}")
        return [
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]


class Plant:
    """Without `mqtt` it uses the embedded broker, and without `kafka` the journal.

    Leaving the `with` block kills what it started, and prints the logs after an error.
    """

    def __init__(
        self,
        folder: Path,
        mqtt: Mosquitto | None = None,
        kafka: Kafka | None = None,
        site: str | None = None,
    ) -> None:
        self.site = site or fresh_site()
        self.folder = folder.resolve() / self.site
        self.folder.mkdir(parents=True)
        self.config = self.folder / "plant.toml"
        self.mqtt_port = mqtt.port if mqtt else free_port()
        self.mqtt_url = f"mqtt://{LOOPBACK}:{self.mqtt_port}"
        self.services: dict[str, Service] = {}
        self._embedded = mqtt is None
        self._kafka = kafka
        self._http_port = free_port()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._cleanup.close()
        if failure:
            self.print_logs()

    def __getitem__(self, name: str) -> Service:
        return self.services[name]

    def configure(self, toml: str, *, mqtt_url: str | None = None, mqtt_keys: str = "") -> Path:
        """Writes plant.toml, ending in `toml`. `mqtt_keys` are further lines of `[mqtt]`."""
        if self._embedded and mqtt_url is None:
            broker = f'listen = "{LOOPBACK}:{self.mqtt_port}"'
        else:
            broker = f'url = "{mqtt_url or self.mqtt_url}"'
        kafka = f'[kafka]\nbrokers = "{self._kafka.brokers}"' if self._kafka else ""
        self._write(self.config, self._http_port, f"{broker}\n{mqtt_keys}", f"{kafka}\n{toml}")
        return self.config

    def start(
        self,
        service: str | None = None,
        *,
        name: str | None = None,
        wait: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> Service:
        """Starts `takt run`, named "takt", or `takt run SERVICE`. A replica needs a `name`."""
        command: list[str | Path] = [binary("takt"), "run", "--config", self.config]
        port = self._http_port
        if service:
            port = free_port()
            command.insert(2, service)
            command += ["--http", f"{LOOPBACK}:{port}"]
        return self._launch(name or service or "takt", command, port, wait, env)

    def start_apart(self) -> None:
        """Starts bridge, segment, score and decide as four processes, and waits for them."""
        for started in [self.start(service, wait=False) for service in SERVICES]:
            started.wait_ready()

    def start_edge(
        self,
        toml: str,
        *,
        name: str = "edge",
        mqtt_url: str | None = None,
        mqtt_keys: str = "",
        wait: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> Service:
        """Writes `NAME.toml`, ending in `toml`, and starts `takt-edge run` on it."""
        config, port = self.folder / f"{name}.toml", free_port()
        self._write(config, port, f'url = "{mqtt_url or self.mqtt_url}"\n{mqtt_keys}', toml)
        return self._launch(name, [binary("takt-edge"), "run", "--config", config], port, wait, env)

    def topic(self, asset: str, channel: str) -> str:
        return f"takt/v1/{self.site}/{asset}/{channel}"

    def client(self, *, v5: bool = True, login: tuple[str, str] | None = None) -> Client:
        """A client that records what Takt tells the control system, for every asset."""
        client = self._cleanup.enter_context(Client(self.mqtt_port, v5=v5, login=login))
        for channel in ("verdicts/+", "advice/+", "setpoints/+", "status"):
            client.subscribe(self.topic("+", channel))
        return client

    def print_logs(self) -> None:
        for service in self.services.values():
            print(service.log_tail(), file=sys.stderr)

    def _write(self, config: Path, http_port: int, mqtt: str, rest: str) -> None:
        data_dir = json.dumps(str(self.folder / f"{config.stem}-data"), ensure_ascii=False)
        config.write_text(
            f'site = "{self.site}"\ndata_dir = {data_dir}\n'
            f'[http]\nlisten = "{LOOPBACK}:{http_port}"\n[mqtt]\n{mqtt}\n{rest}\n',
            encoding="utf-8",
        )

    def _launch(
        self,
        name: str,
        command: list[str | Path],
        http_port: int,
        wait: bool,
        env: Mapping[str, str] | None,
    ) -> Service:
        service = self.services[name] = Service(name, command, self.folder, http_port, env)
        self._cleanup.callback(service.kill)
        if wait:
            service.wait_ready()
        return service
