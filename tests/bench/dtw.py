"""Banded DTW against dtaidistance's C code, on one core. Each side's best time in a second counts.

Takt works in 32-bit floats and dtaidistance in 64, on the same values.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from dtaidistance import dtw  # type: ignore[import-not-found, import-untyped, unused-ignore]

from harness.commands import example
from harness.rows import Timing

TARGETS = {300: 15, 2_000: 30, 10_000: 30}


def best_seconds(work: Callable[[], object]) -> float:
    began, best = time.perf_counter(), float("inf")
    while (start := time.perf_counter()) < began + 1:
        work()
        best = min(best, time.perf_counter() - start)
    return best


def rows(work: Path) -> Iterator[Timing]:
    random = np.random.default_rng(1)
    for points, target in TARGETS.items():
        # Two noisy runs of one cut, at different paces.
        phase = np.linspace(0, 1, points) ** np.array([[1.0], [1.1]])
        loads = 40 + 20 * np.sin(25 * phase) + random.normal(size=phase.shape)
        a, b = loads.astype(np.float32).astype(np.float64)
        np.savetxt(work / "series", [a, b])
        window = points // 10

        [ours] = example("dtw_speed", work / "series", window)
        # With and without pruning, whichever is faster here.
        peers = [
            partial(dtw.distance_fast, a, b, window=window, use_pruning=prunes)
            for prunes in (False, True)
        ]
        if not np.isclose(ours["distance"], peers[0](), rtol=1e-5):
            raise AssertionError(f"{points} points: {ours['distance']} is not {peers[0]()}")
        yield Timing(
            name=f"dtw: {points:,} points",
            ours=ours["seconds"] * 1e6,
            peer=min(map(best_seconds, peers)) * 1e6,
            unit="µs",
            higher_is_better=False,
            target=target,
        )
        yield Timing(
            name=f"dtw: a frame during a cut of {points:,} points",
            ours=ours["frame_seconds"] * 1e6,
            unit="µs",
            higher_is_better=False,
        )
