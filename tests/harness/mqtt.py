"""An MQTT client that shares no code with Takt and records all that it receives."""

import json
import queue
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from harness.process import LOOPBACK, PATIENCE_S, wait_until


@dataclass(frozen=True)
class Message:
    topic: str
    payload: bytes
    retain: bool
    """True if the broker replayed it on subscription; with MQTT 5, also if it was sent retained."""
    arrived: float
    """Seconds since the epoch."""

    @property
    def json(self) -> Any:
        return json.loads(self.payload)


class Client:
    """Connected once made. After a lost link it reconnects and subscribes again."""

    def __init__(
        self,
        port: int,
        *,
        v5: bool = True,
        login: tuple[str, str] | None = None,
        trust: Path | None = None,
    ) -> None:
        self._v5 = v5
        self._filters: list[str] = []
        self._received: list[Message] = []
        self._granted: dict[int, list[ReasonCode]] = {}
        self._changed = threading.Condition()
        self._answers: queue.SimpleQueue[ReasonCode] = queue.SimpleQueue()

        protocol = paho.MQTTv5 if v5 else paho.MQTTv311
        self.paho = paho.Client(CallbackAPIVersion.VERSION2, protocol=protocol)
        self.paho.on_socket_open = self._on_socket_open
        self.paho.on_connect = self._on_connect
        self.paho.on_subscribe = self._on_subscribe
        self.paho.on_message = self._on_message
        self.paho.reconnect_delay_set(1, 1)
        if login:
            self.paho.username_pw_set(*login)
        if trust:
            self.paho.tls_set(str(trust))
        self.paho.connect(LOOPBACK, port)
        self.paho.loop_start()
        answer = self._answers.get(timeout=PATIENCE_S)
        if answer.is_failure:
            self.close()
            raise ConnectionRefusedError(f"the broker said: {answer}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.paho.disconnect()
        self.paho.loop_stop()

    def subscribe(self, topic: str) -> None:
        """Returns once the broker has granted the subscription."""
        self._filters.append(topic)
        packet = self._request(topic)
        with self._changed:
            if not self._changed.wait_for(lambda: packet in self._granted, PATIENCE_S):
                raise TimeoutError(f"no answer to the subscription to {topic}")
            (answer,) = self._granted.pop(packet)
        if answer.is_failure:
            raise PermissionError(f"{topic}: the broker said: {answer}")

    def publish(
        self, topic: str, payload: object, *, qos: int = 1, retain: bool = False, wait: bool = True
    ) -> None:
        """Sends bytes as they are and anything else as JSON. `wait` awaits the broker's answer."""
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        sent = self.paho.publish(topic, body, qos, retain)
        if wait:
            sent.wait_for_publish(PATIENCE_S)
            if not sent.is_published():
                raise TimeoutError(f"the broker did not acknowledge a message on {topic}")

    def messages(self, topic: str = "#") -> list[Message]:
        """What has arrived so far under a topic filter, in order."""
        with self._changed:
            received = list(self._received)
        return [message for message in received if paho.topic_matches_sub(topic, message.topic)]

    def distinct(self, topic: str) -> list[Any]:
        """The JSON messages so far, each id once. A repeat must equal the first of its id."""
        first: dict[str, Any] = {}
        for message in self.messages(topic):
            if first.setdefault(message.json["id"], message.json) != message.json:
                raise ValueError(f"two different messages have one id: {message.json}")
        return list(first.values())

    def wait_for_distinct(self, topic: str, count: int) -> list[Any]:
        wait_until(lambda: len(self.distinct(topic)) >= count, f"{count} messages on {topic}")
        return self.distinct(topic)

    def clear(self) -> None:
        """Forgets what has arrived so far."""
        with self._changed:
            self._received.clear()

    def wait_for(
        self,
        topic: str,
        predicate: Callable[[Message], object] = lambda _: True,
        timeout: float = PATIENCE_S,
    ) -> Message:
        """The first message, past or future, under a topic filter that meets `predicate`."""
        deadline = time.monotonic() + timeout
        seen = 0
        while True:
            with self._changed:
                if len(self._received) == seen:
                    self._changed.wait(deadline - time.monotonic())
                fresh = self._received[seen:]
            seen += len(fresh)
            for message in fresh:
                if paho.topic_matches_sub(topic, message.topic) and predicate(message):
                    return message
            if time.monotonic() >= deadline:
                last = [message.payload[:500] for message in self.messages(topic)[-5:]]
                raise TimeoutError(f"no such message on {topic} in {timeout:g} s; the last: {last}")

    def _request(self, topic: str) -> int:
        if self._v5:
            options = SubscribeOptions(qos=1, retainAsPublished=True)
            status, packet = self.paho.subscribe(topic, options=options)
        else:
            status, packet = self.paho.subscribe(topic, qos=1)
        if packet is None:
            raise ConnectionError(f"cannot subscribe to {topic}: {paho.error_string(status)}")
        return packet

    def _on_socket_open(self, _client: object, _data: object, link: Any) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(
        self, _client: object, _data: object, _flags: object, answer: ReasonCode, _more: object
    ) -> None:
        for topic in self._filters:
            self._request(topic)
        self._answers.put(answer)

    def _on_subscribe(
        self, _client: object, _data: object, packet: int, answers: list[ReasonCode], _more: object
    ) -> None:
        with self._changed:
            self._granted[packet] = answers
            self._changed.notify_all()

    def _on_message(self, _client: object, _data: object, raw: paho.MQTTMessage) -> None:
        message = Message(raw.topic, bytes(raw.payload), bool(raw.retain), time.time())
        with self._changed:
            self._received.append(message)
            self._changed.notify_all()
