"""A simulated DP5 on a bad link, and the watched folder."""

import time

import pytest

from harness.commands import run
from harness.devices import Dp5
from harness.edge import Rig, source
from harness.process import LOOPBACK
from harness.xrf import steel, write_mca


def spectra(rig):
    return [spectrum for reading in rig.readings() for spectrum in reading.spectra]


def test_dp5_spectra_are_exact_though_datagrams_are_lost_and_swapped(journal_plant):
    counts = steel(0.3, seed=1, counts=3e6).tolist()
    with Dp5(counts, loss=0.03, swaps=0.4) as unit:
        keys = f'host = "{LOOPBACK}"\nport = {unit.port}\nmeasure_s = 0.1\ngain_kev = 0.02'
        rig = Rig(journal_plant, source("dp5", keys))
        rig.until(lambda: len(spectra(rig)) >= 6, "spectra")
    assert min(unit.lost, unit.swapped) > 5
    for spectrum in spectra(rig):
        assert spectrum.counts == counts
        assert spectrum.live_time_s == pytest.approx(24)
    rig.until(rig.gaps, "a gap once the unit is gone")


def test_the_dp5_probe_only_looks():
    with Dp5([0] * 8192) as unit:
        found = run("takt-edge", "probe", f"dp5://{LOOPBACK}:{unit.port}").stdout
    for fact in ("DP5, serial number 4711, firmware 6.09", "230.5 K and -110 V", "8192 channels"):
        assert fact in found
    assert {request.hex() for request in unit.requests} == {"0101", "0203"}


def test_a_file_is_taken_when_whole_and_once_across_a_crash(journal_plant, tmp_path):
    (folder := tmp_path / "drop").mkdir()
    whole, other = (write_mca(tmp_path / "x", steel(0.3, seed)).read_bytes() for seed in (1, 2))
    rig = Rig(
        journal_plant, source("folder", f'path = "{folder}"\nsettle_s = 0.1\npatience_s = 60')
    )

    def save(name, content, expected):
        (folder / name).write_bytes(content)
        rig.until(lambda: len(spectra(rig)) >= len(expected), name)
        assert [spectrum.file for spectrum in spectra(rig)] == expected

    (folder / "slow.mca").write_bytes(whole[: len(whole) // 2])
    (folder / "draft.mca.part").write_bytes(whole)
    (folder / "notes.txt").write_text("calibrated on Monday")
    save("a.mca", whole, ["a.mca"])
    save("slow.mca", whole, ["a.mca", "slow.mca"])
    rig.until(lambda: b"".join(r.original for r in rig.readings()) == 2 * whole, "the originals")
    rig.edge.restart()
    (folder / "slow.mca").touch()
    time.sleep(0.05)
    save("a.mca", other, ["a.mca", "slow.mca", "a.mca"])
    assert not any(spectrum.unreadable for spectrum in spectra(rig))


def test_a_missing_folder_and_a_file_that_stays_broken_are_reported(journal_plant, tmp_path):
    folder = tmp_path / "share"
    keys = f'path = "{folder}"\nsettle_s = 0.1\npatience_s = 0.2\nsubfolders = true'
    rig = Rig(journal_plant, source("folder", keys))
    rig.until(lambda: str(folder) in rig.complaints(), "a complaint")
    (folder / "monday").mkdir(parents=True)
    (folder / "monday" / "cut.mca").write_text("<<PMCA SPECTRUM>>\n<<DATA>>\n1\n")
    rig.until(lambda: spectra(rig), "a spectrum")
    assert spectra(rig)[0].file == "monday/cut.mca"
    assert "incomplete" in spectra(rig)[0].unreadable
