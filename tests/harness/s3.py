"""SeaweedFS, a real S3 server, on free loopback ports."""

import json
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import quote

from harness import programs
from harness.process import LOOPBACK, PATIENCE_S, Process, free_port, listening

BUCKET = "takt"
FOLDER_BIT = 1 << 31


@dataclass(frozen=True)
class S3:
    port: int
    filer_port: int
    key_id: str
    secret_key: str

    @property
    def env(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret_key}

    def table(self, folder: Path, port: int | None = None) -> str:
        """`[s3]` for a plant.toml in `folder`, with the keys in files. `port` is a proxy's."""
        (folder / "s3-id").write_text(f"{self.key_id}\n")
        (folder / "s3-key").write_text(f"{self.secret_key}\n")
        return (
            f'[s3]\nendpoint = "http://{LOOPBACK}:{port or self.port}"\n'
            'access_key_file = "s3-id"\nsecret_key_file = "s3-key"\n'
        )

    def download(self, prefix: str, folder: Path) -> Path:
        """Copies what is under a prefix of the bucket, through SeaweedFS's own interface."""
        folder.mkdir(parents=True, exist_ok=True)
        listing = self.ask("GET", f"{prefix}/") or b"{}"
        for entry in json.loads(listing).get("Entries") or []:
            name = entry["FullPath"].rpartition("/")[2]
            if entry["Mode"] & FOLDER_BIT:
                self.download(f"{prefix}/{name}", folder / name)
            elif (content := self.ask("GET", f"{prefix}/{name}")) is not None:
                (folder / name).write_bytes(content)
        return folder

    def ask(self, method: str, key: str, body: bytes | None = None) -> bytes | None:
        """None unless it succeeds."""
        path = quote(f"/buckets/{BUCKET}/{key}") + "?limit=10000"
        with closing(HTTPConnection(LOOPBACK, self.filer_port, timeout=PATIENCE_S)) as link:
            try:
                link.request(method, path, body, {"Accept": "application/json"})
                response = link.getresponse()
            except (OSError, HTTPException):
                return None
            return response.read() if response.status < HTTPStatus.MULTIPLE_CHOICES else None


@contextmanager
def run_s3(parent: Path) -> Iterator[S3]:
    """It has one bucket, `BUCKET`, and admits one key."""
    s3 = S3(free_port(), free_port(), secrets.token_hex(8), secrets.token_hex(16))
    folder = parent.resolve() / f"s3-{s3.port}"
    folder.mkdir(parents=True)
    keys = [{"accessKey": s3.key_id, "secretKey": s3.secret_key}]
    identity = {"name": "takt", "credentials": keys, "actions": ["Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = {
        "dir": folder,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.electionTimeout": "200ms",
        "master.heartbeatInterval": "50ms",
        "master.volumeSizeLimitMB": 256,
        "master.port": free_port(),
        "volume.port": free_port(),
        "volume.max": 32,
        "volume.minFreeSpace": "100MiB",
        "filer.port": s3.filer_port,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.port": s3.port,
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "s3.config": "s3.json",
    } | {f"{part}.port.grpc": free_port() for part in ("master", "volume", "filer", "s3")}
    weed = programs.conda("seaweedfs", "4.18") / "bin" / "weed"
    flags = [f"-{name}={value}" for name, value in options.items()]
    server = Process("seaweedfs", [weed, "-logtostderr", "server", *flags], folder)
    try:
        # The first write makes the bucket, and succeeds once a volume is there.
        server.wait_until(lambda: s3.ask("PUT", "ready", bytes(4096)) is not None, "take a file")
        server.wait_until(lambda: listening(s3.port), "listen")
        yield s3
    finally:
        server.kill()
