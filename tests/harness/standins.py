"""Builds the stand-ins for vendors' libraries, and works their simulated devices."""

import ctypes
import mmap
import subprocess
from pathlib import Path
from typing import TypeVar

from harness.cache import TESTS

Device = TypeVar("Device", bound=ctypes.Structure)
PMC_AREAS = {"G": 0, "R": 5, "D": 9}


def _integers(names: str) -> list[tuple[str, type[ctypes.c_int32]]]:
    return [(name, ctypes.c_int32) for name in names.split()]


class Control(ctypes.Structure):
    """The `Control` of standins/fwlib32.c."""

    _fields_ = (
        *_integers("off boots delay_ms busy_every no_servo_meter protect handles writes"),
        ("macros", ctypes.c_int32 * 2 * 1000),
        ("pmc", ctypes.c_uint8 * 2048 * 13),
        ("written", ctypes.c_double * 3 * 256),
    )


class Module(ctypes.Structure):
    """The `Module` of standins/nidaqmx.c."""

    _fields_ = _integers("off stall_ms short_reads overloaded reserved")


def build(name: str, folder: Path, *flags: str) -> Path:
    source, library = TESTS / "standins" / f"{name}.c", folder / f"lib{name}.so"
    command = ["cc", "-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-pthread", *flags]
    subprocess.run([*command, "-o", str(library), str(source)], check=True)
    return library


def device(kind: type[Device], file: Path) -> Device:
    """Its fields are shared with a library that has the file's folder as `STANDIN_FOLDER`."""
    file.write_bytes(bytes(ctypes.sizeof(kind)))
    with file.open("r+b") as opened:
        return kind.from_buffer(mmap.mmap(opened.fileno(), 0))
