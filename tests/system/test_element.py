"""The material check, live: from an analyser's spectra to a release or a reject."""

import time

import pytest

from harness.xrf import steel, train_titanium_model, write_mca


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


def test_saved_files_are_named_by_tag_header_or_name_once_the_check_holds(
    journal_plant, model, tmp_path
):
    plant, inbox = journal_plant, tmp_path / "inbox"
    inbox.mkdir()
    plant.configure(f"""
        [assets.bench.element]
        model = "{model}"
        mode = "auto"
        check = {{ sample = "CHECK", wt = 0.4 }}
    """)
    client = plant.client()
    plant.start()
    plant.start_edge(f"""
        [sources.xrf]
        asset = "bench"
        folder = {{ path = "{inbox}", settle_s = 0.5 }}
    """)

    def judged(piece, name, wt, **header):
        write_mca(inbox / name, steel(wt, seed=50), **header)
        return client.wait_for(plant.topic("bench", "verdicts/element"), about(piece)).json

    assert "check standard" in judged("early", "early.mca", 0.0)["reason"]
    assert judged("CHECK-1", "CHECK-1.mca", 0.4)["verdict"] == "ok"
    assert judged("H-2", "second.mca", 0.3, tag="H-2")["verdict"] == "alarm"
    client.publish(
        plant.topic("bench", "tags"), {"time": time.time() * 1e3, "values": {"sample": "T-3"}}
    )
    assert judged("T-3", "third.mca", 0.0, tag="H-3")["verdict"] == "ok"
    release = plant.topic("bench", "setpoints/material_release")
    client.wait_for(release, about("T-3"))
    assert subjects(client, release) == {"T-3"}
