"""The harness itself, on the real brokers."""

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from harness.kafka import read_topic, topics
from harness.mqtt import Client
from harness.process import listening, wait_until
from harness.proxy import Proxy
from harness.servers import run_mosquitto


@pytest.mark.parametrize("v5", [True, False])
def test_a_message_passes_through_mosquitto(mosquitto, site, v5):
    with Client(mosquitto.port, v5=v5) as client:
        client.publish(f"{site}/kept", {"load": 1}, retain=True)
        client.subscribe(f"{site}/#")
        client.publish(f"{site}/live", {"load": 2})
        assert not client.wait_for(f"{site}/+", lambda message: message.json["load"] == 2).retain
        assert client.wait_for(f"{site}/kept").retain
        with pytest.raises(TimeoutError):
            client.wait_for(f"{site}/other", timeout=0.05)


def test_a_record_passes_through_kafka(kafka, site):
    admin = AdminClient({"bootstrap.servers": kafka.brokers})
    admin.create_topics([NewTopic(site, 2, 1)])[site].result()
    producer = Producer({"bootstrap.servers": kafka.brokers})
    producer.produce(site, b"reading", b"lathe1")
    assert producer.flush(30) == 0
    assert site in topics(kafka)
    assert [(r.key, r.value) for r in read_topic(kafka, site)] == [(b"lathe1", b"reading")]


def test_a_cut_link_carries_messages_again_once_restored(mosquitto, site):
    with Proxy(mosquitto.port) as link, Client(link.port) as far, Client(mosquitto.port) as near:
        far.subscribe(site)
        link.cut()
        wait_until(lambda: not far.paho.is_connected(), "the link to drop")
        assert not listening(link.port)
        near.publish(site, "sent meanwhile", retain=True)
        link.restore()
        assert far.wait_for(site).json == "sent meanwhile"


def test_a_restarted_mosquitto_keeps_its_port_and_passwords(tmp_path):
    with run_mosquitto(tmp_path, passwords={"takt": "right"}) as broker:
        broker.restart()
        with Client(broker.port, login=("takt", "right")) as client:
            assert client.paho.is_connected()
        with pytest.raises(ConnectionRefusedError, match="Not authorized"):
            Client(broker.port, login=("takt", "wrong"))
    assert not broker.running
