"""The release archive, unpacked where Takt has never been. `make dist` runs this."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import helm, mill
from harness.commands import takt, takt_json
from harness.plant import Plant
from harness.process import wait_until


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    archive, folder = Path(os.environ["TAKT_TEST_DIST"]).resolve(), tmp_path_factory.mktemp("dist")
    subprocess.run(["sha256sum", "--check", f"{archive}.sha256"], cwd=archive.parent, check=True)
    subprocess.run(["tar", "--extract", "--file", archive], cwd=folder, check=True)
    (root,) = folder.iterdir()
    return root


def test_its_programs_run_a_network_and_a_query_with_nothing_installed(
    unpacked, tmp_path, monkeypatch
):
    for name in [name for name in os.environ if name.startswith(("XDG_", "ORT_", "LD_"))]:
        monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir()
    # With no pip on the PATH, ONNX Runtime can come only from the archive.
    for name, value in {"HOME": home, "PATH": home, "TAKT_BIN": unpacked / "bin"}.items():
        monkeypatch.setenv(name, str(value))

    model = mill.train(tmp_path, 5000, 3000, "--method", "dbn", "--batches", 20)
    assert list(model.glob("*.onnx"))
    assert takt_json("score", model, tmp_path / "pass0.csv")[0]["value"] is not None
    with Plant(tmp_path) as plant:
        config = plant.configure(
            f'[archive]\nflush_s = 0.5\n[assets.mill1.wear]\nmodel = "{model}"'
        )
        plant.start()
        plant.start_edge('[sources.mill]\nasset = "mill1"\nsimulator.mill = {}')
        query = ("sql", "--config", config, "--format=csv", "select distinct asset from readings")
        wait_until(lambda: "mill1" in takt(*query).stdout, "archived readings", every_s=0.5)
    assert not list(home.iterdir())


def test_its_chart_renders_and_its_unit_names_a_program_that_it_has(unpacked):
    chart = unpacked / "helm" / "takt"
    objects = helm.render(chart / "ci" / "everything-values.yaml", chart=chart)
    assert {"PrometheusRule/takt-alerts", "ConfigMap/takt-dashboard-plant"} <= set(objects)
    unit = (unpacked / "deploy" / "systemd" / "takt-edge.service").read_text()
    program = unit.partition("ExecStart=/opt/takt/")[2].split()[0]
    assert os.access(unpacked / program, os.X_OK)
