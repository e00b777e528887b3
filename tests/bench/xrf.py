"""The element job's fit beside PyMca's, on one spectrum and with the same elements and range.

Takt's time is that of the whole command, with its start and its reading of each file. PyMca's is
that of the fit alone: it is configured once, and handed counts that are already in memory.
"""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PyMca5.PyMcaPhysics.xrf.ClassMcaTheory import McaTheory

from harness.commands import takt_json
from harness.rows import Timing
from harness.xrf import GAIN_KEV, steel, train_titanium_model, write_mca

TITANIUM_WT = 0.3
FILES = 2000
PEER_FITS = 20
# What Takt fits when it looks for titanium in steel.
RANGE_KEV = (3.3, 9.2)
PEAKS = dict.fromkeys(["K", "Ca", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn"], "K") | {
    "W": "L"
}


def takt_ms(work: Path, counts: NDArray[np.int64]) -> float:
    model, file = train_titanium_model(work), write_mca(work / "piece.mca", counts)
    times = []
    for _ in range(3):
        begun = time.perf_counter()
        verdicts = takt_json("score", model, *[file.name] * FILES, cwd=work)
        times.append(1e3 * (time.perf_counter() - begun) / FILES)
        if len(verdicts) != FILES or abs(verdicts[-1]["value"] - TITANIUM_WT) > 0.05:
            raise RuntimeError(f"Takt did not find the titanium: {verdicts[-1]}")
    return statistics.median(times)


def pymca_ms(counts: NDArray[np.int64]) -> float:
    theory = McaTheory()
    settings = theory.configure()
    first, last = (round(kev / GAIN_KEV) for kev in RANGE_KEV)
    settings["peaks"] = PEAKS
    settings["detector"].update(zero=0.0, gain=GAIN_KEV, noise=0.08, fano=0.115)
    # No pile-up peak falls in this range, and PyMca cannot solve for one that is not there.
    settings["fit"].update(xmin=first, xmax=last, use_limit=1, escapeflag=1, sumflag=0)
    # Poisson weights, a short tail, and the quicker of its two background estimates (SNIP).
    settings["fit"].update(fitweight=1, hypermetflag=3, stripflag=1, stripalgorithm=1)
    theory.configure(settings)
    channels, times = np.arange(len(counts), dtype=float), []
    for _ in range(PEER_FITS):
        begun = time.perf_counter()
        theory.setData(channels, counts.astype(float))
        theory.estimate()
        theory.startfit(digest=0)
        times.append(1e3 * (time.perf_counter() - begun))
    result = theory.digestresult()
    if not 0.002 < result["Ti K"]["fitarea"] / result["Fe K"]["fitarea"] < 0.006:
        raise RuntimeError("PyMca did not find the titanium")
    return statistics.median(times)


def rows(work: Path) -> Iterator[Timing]:
    counts = steel(TITANIUM_WT, seed=100)
    yield Timing(
        name="xrf: one fit",
        ours=takt_ms(work, counts),
        peer=pymca_ms(counts),
        unit="ms",
        higher_is_better=False,
        target=20,
    )
