"""From an image in a watched folder to its verdict, on Mosquitto and Kafka."""

from harness import slides
from harness.commands import takt_json


def test_an_image_of_several_mb_passes_both_brokers_and_is_judged_as_score_judges_it(plant):
    model = slides.train(plant.folder, "--method", "texture")
    drop = plant.folder / "drop"
    drop.mkdir()
    plant.configure(f'[assets.gearbox1.debris]\nmodel = "{model}"\n')
    client = plant.client()
    plant.start_apart()
    edge = plant.start_edge(
        '[sources.camera]\nasset = "gearbox1"\n'
        f'[sources.camera.folder]\npath = "{drop}"\nsettle_s = 0.1\npatience_s = 0.5\n'
    )

    large = slides.write(plant.folder / "large.bmp", "cutting", seed=100, width=1600)
    assert large.stat().st_size > 5_000_000
    torn = plant.folder / "torn.bmp"
    torn.write_bytes(large.read_bytes()[:100_000])
    small = slides.write(plant.folder / "small.bmp", "normal", seed=101)
    files, live = [], []
    for file in (large, torn, small):
        files.append(file.rename(drop / file.name))
        heard = client.wait_for(
            plant.topic("gearbox1", "verdicts/debris"),
            lambda message, name=file.name: message.json.get("subject") == name,
        )
        live.append(heard.json)

    found = [(verdict["verdict"], verdict.get("label")) for verdict in live]
    assert found == [("alarm", "cutting"), ("unknown", None), ("ok", "normal")]
    offline = takt_json("score", model, *files)
    assert [verdict["score"] for verdict in live] == [verdict["score"] for verdict in offline]
    assert edge.terminate() == 0
