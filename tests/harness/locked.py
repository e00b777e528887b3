"""Brokers behind TLS, logins and ACLs, with certificates made for the test."""

import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from confluent_kafka import admin
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

from harness import programs
from harness.cache import TESTS
from harness.process import LOOPBACK, PATIENCE_S, free_port
from harness.servers import Kafka, Mosquitto, run_kafka

PEM = serialization.Encoding.PEM
SHIPPED = TESTS.parent / "deploy" / "mosquitto"


def password(user: str) -> str:
    return f"s3cret-of-{user}"


class Authority:
    """A certificate authority. Its certificates for a server are valid for 127.0.0.1 alone."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.file = folder / "ca.crt"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign(folder.name, self._key, x509.BasicConstraints(True, None))
        self.file.write_bytes(self.certificate.public_bytes(PEM))

    def issue(self, name: str) -> tuple[Path, Path]:
        """The files of a new certificate and its key. NAME.p12 has both, for Java."""
        key = ec.generate_private_key(ec.SECP256R1())
        address = x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))])
        certificate = self._sign(name, key, address)
        files = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        files[0].write_bytes(certificate.public_bytes(PEM))
        form = serialization.PrivateFormat.PKCS8
        files[1].write_bytes(key.private_bytes(PEM, form, serialization.NoEncryption()))
        lock = serialization.BestAvailableEncryption(b"store")
        both = pkcs12.serialize_key_and_certificates(b"own", key, certificate, None, lock)
        (self.folder / f"{name}.p12").write_bytes(both)
        return files

    def _sign(
        self, name: str, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType
    ) -> x509.Certificate:
        def named(common: str) -> x509.Name:
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common)])

        now, day = datetime.now(UTC), timedelta(days=1)
        serial = x509.random_serial_number()
        draft = x509.CertificateBuilder(
            named(self.folder.name), named(name), key.public_key(), serial, now - day, now + day
        )
        return draft.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())


def lay_out_shipped(root: Path, port: int, listeners: Path = SHIPPED / "listeners") -> Path:
    """Copies deploy/mosquitto, with another root, address and account. Gives mosquitto.conf."""
    config = shutil.copytree(SHIPPED, root / "config", ignore=shutil.ignore_patterns("listeners"))
    shutil.copytree(listeners, config / "listeners")
    for name in ("secrets", "data"):
        (root / name).mkdir()
    for file in config.rglob("*.conf"):
        text = file.read_text().replace(" /mosquitto/", f" {root}/")
        file.write_text(re.sub(r"(?m)^listener \d+$", f"listener {port} {LOOPBACK}", text))
    (config / "listeners" / "user.conf").write_text(f"user {pwd.getpwuid(os.getuid()).pw_name}\n")
    return config / "mosquitto.conf"


@contextmanager
def run_shipped_mosquitto(
    folder: Path, authority: Authority, users: Iterable[str], *, by_certificate: bool = False
) -> Iterator[Mosquitto]:
    """`by_certificate` takes the comment signs off the listener's last lines."""
    port, root = free_port(), folder / "mosquitto"
    config, secrets = lay_out_shipped(root, port), root / "secrets"
    if by_certificate:
        listener = config.parent / "listeners" / "tls.conf"
        listener.write_text(re.sub(r"(?m)^#(?=\w)", "", listener.read_text()))
    for source, name in zip(
        (*authority.issue("mosquitto"), authority.file),
        ("tls.crt", "tls.key", "ca.crt"),
        strict=True,
    ):
        shutil.copy(source, secrets / name)
    passwords = secrets / "passwords"
    passwords.write_text("".join(f"{user}:{password(user)}\n" for user in users))
    passwords.chmod(0o600)
    subprocess.run([programs.mosquitto() / "bin" / "mosquitto_passwd", "-U", passwords], check=True)
    broker = Mosquitto(config, port)
    broker.url = f"mqtts://{LOOPBACK}:{port}"
    try:
        broker.wait_ready()
        yield broker
    finally:
        broker.kill()


@dataclass(frozen=True)
class LockedKafka:
    """`open` is for the test itself. The others admit the users takt and reader."""

    open: Kafka
    ssl: str
    sasl_ssl: str
    sasl_plaintext: str

    def allow(self, user: str, site: str, operations: Iterable[str]) -> None:
        """Grants what docs/security.md lists, but on the site's topics only these operations."""
        prefix, kind = f"takt.{site}.", admin.ResourceType
        grants = [(kind.TOPIC, prefix, operation) for operation in operations]
        grants += [(kind.GROUP, prefix, "READ"), (kind.BROKER, "kafka-cluster", "IDEMPOTENT_WRITE")]
        bindings = [
            admin.AclBinding(
                resource,
                name,
                "LITERAL" if resource == kind.BROKER else "PREFIXED",
                f"User:{user}",
                "*",
                operation,
                "ALLOW",
            )
            for resource, name, operation in grants
        ]
        client = admin.AdminClient({"bootstrap.servers": self.open.brokers})
        for future in client.create_acls(bindings).values():
            future.result(PATIENCE_S)


@contextmanager
def run_locked_kafka(folder: Path, authority: Authority) -> Iterator[LockedKafka]:
    addresses = {
        name: f"{LOOPBACK}:{free_port()}" for name in ("ssl", "sasl_ssl", "sasl_plaintext")
    }
    authority.issue("kafka")
    trusted = [pkcs12.PKCS12Certificate(authority.certificate, b"ca")]
    lock = serialization.BestAvailableEncryption(b"store")
    (authority.folder / "trust.p12").write_bytes(pkcs12.serialize_java_truststore(trusted, lock))
    settings: dict[str, object] = {
        "authorizer.class.name": "kafka.security.auth.SimpleAclAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    }
    for store, name in (("keystore", "kafka"), ("truststore", "trust")):
        settings[f"ssl.{store}.location"] = authority.folder / f"{name}.p12"
        settings |= {f"ssl.{store}.type": "PKCS12", f"ssl.{store}.password": "store"}
    package = "org.apache.kafka.common.security"
    users = " ".join(f'user_{user}="{password(user)}"' for user in ("takt", "reader"))
    scram = f"{package}.scram.ScramLoginModule required;"
    modules = {
        "plain": f"{package}.plain.PlainLoginModule required {users};",
        "scram-sha-256": scram,
        "scram-sha-512": scram,
    }
    for listener in ("sasl_ssl", "sasl_plaintext"):
        for mechanism, module in modules.items():
            settings[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
    listeners = [f"{name.upper()}://{address}" for name, address in addresses.items()]
    with run_kafka(folder, listeners, settings) as kafka:
        secrets = ",".join(f"SCRAM-SHA-{bits}=[password={password('takt')}]" for bits in (256, 512))
        options = f"--zookeeper {kafka.zookeeper} --alter --entity-type users --entity-name takt"
        java: list[str | Path] = [
            programs.java(),
            "-XX:TieredStopAtLevel=1",
            "-cp",
            programs.kafka_jars() / "*",
        ]
        command = [*java, "kafka.admin.ConfigCommand", *options.split(), "--add-config", secrets]
        subprocess.run(command, check=True, capture_output=True)
        yield LockedKafka(kafka, **addresses)
