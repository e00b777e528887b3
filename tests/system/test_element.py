"""The material check, live: from an analyser's spectra to a release or a reject."""

import pytest

from harness.xrf import train_titanium_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train_titanium_model(tmp_path_factory.mktemp("standards"))


def about(piece):
    return lambda message: message.json.get("subject") == piece


def subjects(client, topic):
    return {message.json["subject"] for message in client.messages(topic)}


def test_only_a_sure_ok_releases_a_piece(plant, model):
    plant.configure(f"""
        [assets.bench.element]
        model = "{model}"
        mode = "auto"
    """)
    client = plant.client()
    plant.start_apart()
    plant.start_edge("""
        [sources.xrf]
        asset = "bench"
        simulator.analyser = { every_s = 1.0, titanium_in = [4], hurried = [5] }
    """)
    verdicts = plant.topic("bench", "verdicts/element")
    release = plant.topic("bench", "setpoints/material_release")
    reject = plant.topic("bench", "setpoints/material_reject")
    client.wait_for(release, about("P-6"))

    wrong = client.wait_for(verdicts, about("P-4")).json
    assert wrong["verdict"] == "alarm"
    assert wrong["value"] == pytest.approx(0.42, abs=0.1)
    assert 0 < wrong["detection_limit"] < 0.1
    hurried = client.wait_for(verdicts, about("P-5")).json
    assert hurried["verdict"] == "unknown"
    assert hurried["reason"].startswith("count longer")
    assert subjects(client, reject) == {"P-4"}
    assert not subjects(client, release) & {"P-4", "P-5"}
