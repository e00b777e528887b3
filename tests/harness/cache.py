"""Installs things once into the user's cache folder. Uses the standard library alone.

A folder is named after what it holds, so checkouts with different pins never disturb each
other. It counts only once it is marked complete: an interrupted installation starts afresh.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "takt"


def once(name: str, recipe: str, install: Callable[[Path], None]) -> Path:
    """The folder that `install` has filled for this recipe. Concurrent callers wait for it."""
    folder = CACHE / "tools" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    complete = folder / ".complete"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing {name} into {folder}", file=sys.stderr, flush=True)
            if folder.exists():
                shutil.rmtree(folder)
            folder.mkdir()
            install(folder)
            complete.touch()
    return folder


def python(*requirements: Path) -> Path:
    """An interpreter with the test tools, and on top of them each of these files that exists.

    Every file has a venv of its own that sees the earlier ones, so one peer's pins cannot
    clash with another's.
    """
    layers: list[Path] = []
    for file in (TESTS / "requirements.txt", *requirements):
        if file.exists():
            layers.insert(0, _layer(file, layers))
    return layers[0] / "bin" / "python"


def _layer(requirements: Path, below: list[Path]) -> Path:
    def install(folder: Path) -> None:
        venv.create(folder, with_pip=True, symlinks=True)
        inherited = "".join(f"{_site_packages(layer)}\n" for layer in below)
        (_site_packages(folder) / "below.pth").write_text(inherited)
        pip = [str(folder / "bin" / "python"), "-m", "pip"]
        subprocess.run([*pip, "install", "--quiet", "-r", str(requirements)], check=True)

    recipe = [sys.base_prefix, sys.version, *map(str, below), requirements.read_text()]
    return once("python", "\n".join(recipe), install)


def _site_packages(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
