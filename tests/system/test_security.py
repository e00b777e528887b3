"""TLS, logins and ACLs on real brokers, and what Takt says when it is turned away."""

import queue
from contextlib import ExitStack

import pytest

from harness import lathe
from harness.commands import takt
from harness.locked import Authority, password, run_locked_kafka, run_shipped_mosquitto
from harness.mqtt import Client
from harness.plant import Plant
from harness.process import PATIENCE_S
from harness.servers import Kafka

USERS = ["takt", "operator", "dashboard", "lathe1", "lathe2", "line1"]
WRONG = "s3cret-but-wrong"
ALL_OPERATIONS = ["CREATE", "DESCRIBE", "READ", "WRITE"]
METER = '[assets.lathe1.breakage]\nsignals = ["spindle_load"]\n'
SIMULATOR = '[sources.cnc]\nasset = "lathe1"\n[sources.cnc.simulator.lathe]\n'


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki") / "plant")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki") / "stranger")


@pytest.fixture(scope="module")
def broker(tmp_path_factory, authority):
    with run_shipped_mosquitto(tmp_path_factory.mktemp("mqtt"), authority, USERS) as running:
        yield running


@pytest.fixture(scope="module")
def locked(tmp_path_factory, authority):
    with run_locked_kafka(tmp_path_factory.mktemp("kafka"), authority) as running:
        yield running


def trust(authority):
    return f'ca_file = "{authority.file}"\n'


def login(user):
    return f'username = "{user}"\npassword_env = "SECRET"\n'


def identity(authority, name):
    return 'cert_file = "{}"\nkey_file = "{}"\n'.format(*authority.issue(name))


def secret(text):
    """With all the logging that there is, since no level may show a secret."""
    return {"SECRET": text, "TAKT_LOG": "trace"}


def assert_discreet(service):
    told = service.log() + service.get("/metrics")[1] + service.get("/readyz")[1]
    assert "s3cret" not in told
    assert "PRIVATE KEY" not in told


def assert_refused(service, complaint):
    """It says why in its log and on /readyz, and stays alive."""
    service.wait_until(lambda: complaint in service.log(), f"say {complaint!r}")
    service.wait_until(lambda: complaint in service.get("/readyz")[1], "be unready for that")
    assert service.get("/healthz")[0] == 200
    assert_discreet(service)
    service.kill()


def test_a_hold_makes_its_way_through_the_shipped_mosquitto(
    tmp_path, broker, authority, lathe_model, monkeypatch
):
    with (
        Plant(tmp_path, broker) as plant,
        Client(
            broker.port, login=("dashboard", password("dashboard")), trust=authority.file
        ) as onlooker,
    ):
        onlooker.subscribe(plant.topic("+", "#"))

        def configure(user):
            keys = trust(authority) + login(user)
            plant.configure(
                lathe.asset(lathe_model) + "lifetime_s = 60\n", mqtt_url=broker.url, mqtt_keys=keys
            )

        configure("takt")
        service = plant.start(env=secret(password("takt")))
        edge = plant.start_edge(
            SIMULATOR,
            mqtt_url=broker.url,
            mqtt_keys=trust(authority) + login("lathe1"),
            env=secret(password("lathe1")),
        )
        onlooker.wait_for(plant.topic("lathe1", "verdicts/breakage"))

        def send_hold(user):
            configure(user)
            command = ("send", "lathe1", "setpoint", "feed_hold", "1")
            monkeypatch.setenv("SECRET", password(user))
            return takt(*command, cwd=plant.folder, check=False)

        refusal = send_hold("dashboard")
        assert refusal.returncode == 1
        assert "lathe1/commands: the MQTT broker's ACL forbids this login" in refusal.stderr
        assert send_hold("operator").returncode == 0
        onlooker.wait_for(plant.topic("lathe1", "setpoints/feed_hold"))
        service.wait_until(lambda: service.metric("takt_messages_total", channel="applied"), "hear")
        assert service.metric("takt_dead_letters_total") == 0
        assert not onlooker.messages(plant.topic("+", "readings/+"))
        assert_discreet(service)
        assert_discreet(edge)


def test_the_acl_lets_each_login_publish_only_what_is_its_own(broker, authority):
    of_device = {"readings/cnc", "tags", "applied/feed_hold"}
    of_takt = {"setpoints/feed_hold", "advice/feed_hold", "verdicts/wear", "status", "stored/cnc"}
    channels = of_device | of_takt | {"commands"}
    assets = ("lathe1", "lathe2")
    allowed = {
        "takt": {(asset, channel) for asset in assets for channel in of_takt},
        "operator": {(asset, "commands") for asset in assets},
        "dashboard": set(),
        "lathe1": {("lathe1", channel) for channel in of_device},
        "lathe2": {("lathe2", channel) for channel in of_device},
        "line1": {("lathe1", channel) for channel in of_device},
    }
    for user, expected in allowed.items():
        with Client(broker.port, login=(user, password(user)), trust=authority.file) as client:
            answers = queue.SimpleQueue()
            client.paho.on_publish = lambda _c, _d, _m, code, _p, put=answers.put: put(code)
            taken = set()
            for asset in assets:
                for channel in channels:
                    client.publish(f"takt/v1/acl/{asset}/{channel}", {})
                    if not answers.get(timeout=PATIENCE_S).is_failure:
                        taken.add((asset, channel))
            assert taken == expected, user
    with pytest.raises(ConnectionRefusedError):
        Client(broker.port, trust=authority.file)


def test_mosquitto_s_refusals_are_explained(tmp_path, broker, authority, stranger):
    url, mine, right = broker.url, trust(authority), password("takt")
    cases = [
        (url, mine + login("takt"), WRONG, 'it refused the login of "takt"'),
        (url, mine, "", "it wants a login"),
        (url, trust(stranger) + login("takt"), right, "its certificate is not trusted"),
        (url, login("takt"), right, "check `ca_file`"),
        (url.replace("127.0.0.1", "localhost"), mine + login("takt"), right, "not valid for name"),
        (url.replace("mqtts", "mqtt"), login("takt"), right, "use mqtts://"),
        (url, mine + login("dashboard"), password("dashboard"), None),
    ]
    for case_url, keys, word, complaint in cases:
        with Plant(tmp_path, broker) as plant:
            plant.configure(METER, mqtt_url=case_url, mqtt_keys=keys)
            service = plant.start(env=secret(word), wait=False)
            if complaint:
                assert_refused(service, complaint)
            else:
                service.wait_until(lambda s=service: "ACL forbids this login" in s.log(), "say so")
                assert plant.topic("lathe1", "status") in service.log()


def test_an_edge_says_when_it_may_not_publish_for_its_asset(tmp_path, broker, authority):
    with Plant(tmp_path, broker) as plant:
        for name, word, complaint in [
            ("forbidden", password("lathe2"), "lathe1/readings/cnc: the MQTT broker's ACL forbids"),
            ("mistyped", WRONG, 'it refused the login of "lathe2"'),
        ]:
            keys = trust(authority) + login("lathe2")
            edge = plant.start_edge(
                SIMULATOR,
                name=name,
                mqtt_url=broker.url,
                mqtt_keys=keys,
                env=secret(word),
                wait=False,
            )
            assert_refused(edge, complaint)


def test_mosquitto_knows_takt_and_its_edge_by_their_certificates(tmp_path, authority, stranger):
    with ExitStack() as stack:
        broker = stack.enter_context(
            run_shipped_mosquitto(tmp_path, authority, USERS, by_certificate=True)
        )
        plant = stack.enter_context(Plant(tmp_path, broker))

        def edge(name, keys):
            keys = trust(authority) + keys
            return plant.start_edge(
                SIMULATOR,
                name=name,
                mqtt_url=broker.url,
                mqtt_keys=keys,
                env=secret(""),
                wait=False,
            )

        assert_refused(edge("bare", ""), "check `cert_file` and `key_file`")
        assert_refused(
            edge("foreign", identity(stranger, "lathe1")), "check `cert_file` and `key_file`"
        )
        mixed = f'cert_file = "{authority.issue("a")[0]}"\nkey_file = "{authority.issue("b")[1]}"\n'
        assert_refused(edge("mixed", mixed), "cannot be used together")
        plant.configure(
            METER, mqtt_url=broker.url, mqtt_keys=trust(authority) + identity(authority, "takt")
        )
        service = plant.start(env=secret(""))
        edge("own", identity(authority, "lathe1")).wait_ready()
        service.wait_until(lambda: service.metric("takt_messages_total"), "take in readings")
        assert_discreet(service)


def test_the_embedded_broker_admits_its_one_login(embedded_plant):
    plant = embedded_plant
    plant.configure(METER, mqtt_keys=login("takt"))
    service = plant.start(env=secret(password("takt")))
    for v5 in (True, False):
        plant.client(v5=v5, login=("takt", password("takt"))).wait_for(plant.topic("+", "status"))
        for wrong in (None, ("takt", WRONG), ("other", password("takt"))):
            with pytest.raises(ConnectionRefusedError, match="Not authorized"):
                plant.client(v5=v5, login=wrong)
    assert_discreet(service)


def start_on_kafka(stack, folder, mosquitto, brokers, keys, word, site=None):
    plant = stack.enter_context(Plant(folder, mosquitto, Kafka(brokers), site))
    plant.configure(f"partitions = 1\n{keys}\n{METER}")
    return plant, plant.start(env=secret(word), wait=False)


def test_records_pass_through_kafka_under_tls_and_each_kind_of_login(
    tmp_path, mosquitto, locked, authority
):
    ways = {
        "certificate": (locked.ssl, trust(authority) + identity(authority, "takt")),
        "plain": (locked.sasl_ssl, f'{trust(authority)}{login("takt")}sasl = "plain"'),
        "scram512": (locked.sasl_ssl, f'{trust(authority)}{login("takt")}sasl = "scram-sha-512"'),
        "scram256": (locked.sasl_plaintext, f'{login("takt")}sasl = "scram-sha-256"\ntls = false'),
    }
    for site, (brokers, keys) in ways.items():
        locked.allow("CN=takt" if site == "certificate" else "takt", site, ALL_OPERATIONS)
        with ExitStack() as stack:
            plant, service = start_on_kafka(
                stack, tmp_path, mosquitto, brokers, keys, password("takt"), site
            )
            # A status has been written to four topics and read from them.
            plant.client().wait_for(plant.topic("lathe1", "status"))
            service.wait_ready()
            assert_discreet(service)


def test_kafka_s_refusals_are_explained(tmp_path, mosquitto, locked, authority, stranger):
    mine, right = trust(authority), password("takt")
    plain, scram = (f'{login("takt")}sasl = "{it}"\n' for it in ("plain", "scram-sha-512"))
    reader = f'{mine}{login("reader")}sasl = "plain"'
    locked.allow("reader", "readonly", ["CREATE", "DESCRIBE", "READ"])
    cases = [
        (locked.sasl_ssl, mine + plain, WRONG, None, "it refused the login"),
        (locked.sasl_ssl, mine + scram, WRONG, None, "it refused the login"),
        (locked.sasl_ssl, trust(stranger) + plain, right, None, "its certificate is not trusted"),
        (locked.sasl_ssl, plain, right, None, "its certificate is not trusted"),
        (
            locked.sasl_ssl.replace("127.0.0.1", "localhost"),
            mine + plain,
            right,
            None,
            "its certificate is not trusted",
        ),
        (locked.ssl, mine, "", None, "check `cert_file` and `key_file`"),
        (locked.sasl_ssl, "", "", None, "check `tls` and `sasl`"),
        (locked.sasl_ssl, reader, password("reader"), None, "Topic authorization failed"),
        (
            locked.sasl_ssl,
            reader,
            password("reader"),
            "readonly",
            "ACL forbids this login to write",
        ),
    ]
    with ExitStack() as stack:
        # All at once, since each waits some seconds for an answer.
        started = [start_on_kafka(stack, tmp_path, mosquitto, *case[:-1])[1] for case in cases]
        for service, case in zip(started, cases, strict=True):
            assert_refused(service, case[-1])
