"""An OPC UA server that shares no code with Takt: asyncua, on loopback, in a thread."""

import asyncio
import logging
import threading
import time
from collections.abc import Coroutine, Mapping, Sequence
from datetime import UTC
from pathlib import Path
from typing import Any, Self, TypeVar

from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.crypto.validator import CertificateValidator, CertificateValidatorOptions
from asyncua.server.internal_subscription import InternalSubscription
from asyncua.server.server import Server
from asyncua.server.user_managers import UserManager
from asyncua.ua.status_codes import StatusCodes
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness.process import LOOPBACK, PATIENCE_S, free_port

T = TypeVar("T")

NAMESPACE = "urn:example:machine"
LOGIN = ("takt", "correct horse")

# It warns of every endpoint without security.
logging.getLogger("asyncua").setLevel(logging.ERROR)


def address(name: str) -> str:
    return f"nsu={NAMESPACE};s={name}"


class _OneUser(UserManager):
    def get_user(
        self,
        iserver: object,
        username: str | None = None,
        password: str | None = None,
        certificate: object = None,
    ) -> User | None:
        # Opening a channel asks too, with a certificate alone.
        known = username is None or (username, password) == LOGIN
        return User(role=UserRole.User) if known else None


class UaServer:
    """With `pki`, it has only the `policies`, wants `LOGIN`, and trusts the files in `clients`."""

    def __init__(
        self,
        *,
        port: int | None = None,
        namespaces_before: int = 0,
        pki: Path | None = None,
        policies: Sequence[ua.SecurityPolicyType] = (ua.SecurityPolicyType.NoSecurity,),
    ) -> None:
        self.port = port or free_port()
        self.url = f"opc.tcp://{LOOPBACK}:{self.port}"
        self.clients: list[Path] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self._start(namespaces_before, pki, policies))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` in the server's thread."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE_S)

    def add(self, values: Mapping[str, object], *, writable: bool = True) -> None:
        """Makes a variable for each value, of its type. A `ua.Variant` gives another type."""

        async def add() -> None:
            for name, value in values.items():
                variant = value if isinstance(value, ua.Variant) else ua.Variant.from_python(value)
                shown = ua.QualifiedName(name, self._namespace)
                node = await self._machine.add_variable_with_id(self._id(name), shown, variant)
                await node.set_writable(writable)

        self.run(add())

    def set(self, values: Mapping[str, object], time_s: float | None = None) -> None:
        """Changes variables in one scan. A `ua.StatusCode` makes one bad."""
        stamp = ua.DateTime.fromtimestamp(time_s or time.time(), UTC)

        async def scan() -> None:
            for name, value in values.items():
                if isinstance(value, ua.StatusCode):
                    change = ua.DataValue(StatusCode=value, SourceTimestamp=stamp)
                else:
                    change = ua.DataValue(ua.Variant.from_python(value), SourceTimestamp=stamp)
                await self._server.write_attribute_value(self._id(name), change)

        self.run(scan())

    def get(self, name: str) -> Any:
        """The variable's `ua.Variant`."""
        return self._server.read_attribute_value(self._id(name)).Value

    def subscriptions(self) -> list[InternalSubscription]:
        return list(self._server.iserver.subscription_service.subscriptions.values())

    def delete_subscriptions(self) -> None:
        """The sessions live on, and are not told."""
        service = self._server.iserver.subscription_service
        for number, subscription in list(service.subscriptions.items()):
            self.run(service.delete_subscriptions([number], subscription.session_id))

    def _id(self, name: str) -> ua.NodeId:
        return ua.NodeId.from_string(f"ns={self._namespace};s={name}")

    async def _start(
        self, namespaces_before: int, pki: Path | None, policies: Sequence[ua.SecurityPolicyType]
    ) -> None:
        server = self._server = Server(user_manager=_OneUser())
        await server.init()
        server.set_endpoint(self.url)
        server.set_security_policy(list(policies))
        if pki:
            key, certificate = pki / "server.pem", pki / "server.der"
            uses = [ExtendedKeyUsageOID.SERVER_AUTH]
            uri = server.get_application_uri()
            await setup_self_signed_certificate(key, certificate, uri, "plc", uses, {})
            await server.load_certificate(certificate)
            await server.load_private_key(key)
            server.set_certificate_validator(self._validate)
            server.set_identity_tokens([ua.UserNameIdentityToken])
        for number in range(namespaces_before):
            await server.register_namespace(f"urn:example:other{number}")
        self._namespace = await server.register_namespace(NAMESPACE)
        self._machine = await server.nodes.objects.add_object(self._namespace, "Machine")
        await server.start()

    async def _stop(self) -> None:
        await self._server.stop()
        # The sessions of clients that were killed.
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _validate(self, shown: x509.Certificate, about: ua.ApplicationDescription) -> None:
        if shown not in [x509.load_der_x509_certificate(it.read_bytes()) for it in self.clients]:
            raise ServiceError(StatusCodes.BadCertificateUntrusted)
        checks = (
            CertificateValidatorOptions.EXT_VALIDATION | CertificateValidatorOptions.PEER_CLIENT
        )
        await CertificateValidator(checks).validate(shown, about)
