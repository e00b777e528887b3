"""DAQmx through a stand-in library, IIO through a simulated sysfs, and PCM through real pipes."""

import os
import struct

import numpy as np
import pytest

from harness import standins
from harness.edge import Rig, source
from harness.readings import series


def runs(rig, tag):
    """The times and values between gaps."""
    parts = [[]]
    for reading in rig.readings():
        if reading.gap:
            parts.append([])
        parts[-1] += series([reading], tag)
    return [tuple(map(np.array, zip(*part, strict=True))) for part in parts if part]


def assert_paced(time_ns, rate_hz):
    assert np.abs(time_ns - time_ns[0] - np.arange(len(time_ns)) * 1e9 / rate_hz).max() <= 1


@pytest.fixture
def daqmx(tmp_path, journal_plant):
    module = standins.device(standins.Module, tmp_path / "Mod1")
    keys = f"""
        library = "{standins.build("nidaqmx", tmp_path)}"
        rate = 2000
        channels.volts = {{ physical = "Mod1/ai0" }}
        channels.shake = {{ physical = "Mod1/ai3", mv_per_g = 50 }}
    """
    rig = Rig(journal_plant, source("daqmx", keys), env={"STANDIN_FOLDER": str(tmp_path)})
    rig.until(lambda: rig.values("volts"), "samples")
    return rig, module


def test_daqmx_times_come_from_the_rate_read_back_whatever_the_calls_take(daqmx):
    rig, module = daqmx
    module.stall_ms, module.short_reads, module.overloaded = 300, 1, 1
    rig.until(lambda: len(rig.values("volts")) > 3000 and rig.values("overload") == [1, 0], "more")
    ((time_ns, values),) = runs(rig, "shake")
    assert_paced(time_ns, 2048)
    assert values == pytest.approx(2 * (np.arange(len(values)) + 0.3))


def test_a_daqmx_overrun_and_a_power_cut_are_gaps(daqmx):
    rig, module = daqmx
    module.stall_ms = 2100
    rig.until(lambda: len(runs(rig, "volts")) == 2, "a second run")
    module.off = 1
    rig.until(lambda: "Device cannot be accessed" in rig.complaints(), "a complaint")
    module.off = 0
    rig.until(lambda: len(runs(rig, "volts")) == 3, "a third run")
    overrun, power_cut = rig.gaps()
    assert "-200279" in overrun
    assert "-201003" in power_cut
    first, second, _ = runs(rig, "volts")
    assert second[0][0] - first[0][-1] > 2e9


def test_pcm_frames_survive_any_cut_and_a_closed_pipe_is_a_gap(journal_plant, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    keys = f'path = "{pipe}"\nformat = "s24le"\nrate = 44100\nchannels = ["a", "b"]\nscale = 0.5'
    rig = Rig(journal_plant, source("pcm", keys))
    counts = range(-8_000_000, 8_000_000, 3001)
    frames = b"".join(n.to_bytes(3, "little", signed=True) for c in counts for n in (-c, c))
    for written in (1, 2):
        with pipe.open("wb", buffering=0) as writer:
            for at in range(0, len(frames), 1001):
                writer.write(frames[at : at + 1001])
            writer.write(b"\x7f")
        rig.until(lambda written=written: len(rig.gaps()) == written, "a gap")
    first, second = runs(rig, "b")
    for time_ns, values in (first, second):
        assert_paced(time_ns, 44100)
        assert list(values) == [count / 2 for count in counts]


def test_a_pcm_command_is_started_again(journal_plant):
    keys = 'command = ["printf", "abcd"]\nformat = "s16be"\nrate = 8000\nchannels = ["a"]'
    rig = Rig(journal_plant, source("pcm", keys))
    rig.until(lambda: len(rig.gaps()) >= 2, "two runs")
    assert rig.values("a")[:4] == [0x6162, 0x6364] * 2


def test_iio_scans_are_aligned_and_scaled_and_dropped_ones_are_a_gap(journal_plant, tmp_path):
    device, node = tmp_path / "iio:device0", tmp_path / "node"
    (device / "buffer0").mkdir(parents=True)
    files = {"in_accel_scale": 0.5, "in_accel_z_offset": 10, "in_accel_sampling_frequency": 400}
    layout = [(0, "accel_x", "le:s12/16>>4"), (1, "accel_y", "le:s12/16>>4")]
    for index, name, kind in [
        *layout,
        (4, "accel_z", "be:u24/32>>0"),
        (7, "timestamp", "le:s64/64>>0"),
    ]:
        for key, value in {"en": 1, "index": index, "type": kind}.items():
            files[f"buffer0/in_{name}_{key}"] = value
    for name, value in files.items():
        (device / name).write_text(f"{value}\n")
    os.mkfifo(node)
    keys = f'device = "{device}"\nnode = "{node}"\nchannels = {{ x = "accel_x", z = "accel_z" }}'
    rig = Rig(journal_plant, source("iio", keys))
    kept = [*range(25), *range(45, 100)]
    with node.open("wb", buffering=0) as kernel:
        for n in kept:
            stamp_ns = n * 2_500_000 + n % 3 * 400_000
            kernel.write(struct.pack("<hxx4sq", -n << 4 | 5, b"\xff" + n.to_bytes(3), stamp_ns))
        rig.until(lambda: len(rig.values("x")) == len(kept), "all scans")
        switches = [(device / "buffer0" / name).read_text() for name in ("enable", "in_accel_y_en")]
        assert switches == ["1", "0"]
        assert rig.values("x") == [-n / 2 for n in kept]
        assert rig.values("z") == [(n + 10) / 2 for n in kept]
        first, second = runs(rig, "x")
    assert (len(first[0]), len(second[0])) == (25, 55)
    assert_paced(second[0], 400)
