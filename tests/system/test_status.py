"""`takt status`, which is also the chart's test."""

from harness import lathe
from harness.commands import takt


def test_status_names_each_job_and_a_retained_status_does_not_pass(journal_plant, lathe_model):
    plant = journal_plant
    assets = lathe.asset(lathe_model) + lathe.asset(lathe_model, "shadow", "lathe2")
    config = plant.configure(assets + "[assets.meter]")
    service = plant.start()
    table = takt("status", "--config", config, "--wait", 60).stdout
    assert [line.split()[:3] for line in table.splitlines()[1:]] == [
        ["lathe1", "breakage", "auto"],
        ["lathe2", "breakage", "shadow"],
    ]
    service.kill()
    failed = takt("status", "--config", config, "--wait", 1, check=False)
    assert failed.returncode == 1
    assert "2 of the assets: lathe1, lathe2" in failed.stderr
