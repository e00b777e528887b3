"""Training beside PyTorch, and inference beside onnxruntime from Python, on simulated data.

Training: Takt's time for its whole schedule, and PyTorch's to come within 5% of Takt's held-out
loss, on one thread or all, whichever is faster. Inference: one window a call, as the steps run it.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from harness import programs
from harness.commands import example
from harness.rows import Timing

HELD_OUT = 1000
# The control job's LSTM, and the debris job's network.
STEPS, FEATURES, HIDDEN, EPOCHS = 32, 8, 16, 20
CLASSES, PRETRAIN, TUNE, UNITS = 4, 20, 100, (3600, 2000, 1000, 100)


def sequences(random: np.random.Generator) -> tuple[Any, Any]:
    x = random.normal(size=(5000, STEPS, FEATURES))
    lagged = x[:, :, 0] @ (0.3 * 0.9 ** np.arange(STEPS))[::-1]
    y = np.tanh(lagged) + 0.5 * x[:, -3, 1] * x[:, -1, 2] + random.normal(0, 0.3, len(x))
    return x.reshape(len(x), -1), y


def pictures(random: np.random.Generator) -> tuple[Any, Any]:
    y = random.integers(CLASSES, size=5000)
    causes = random.normal(size=(len(y), 40)) + 2 * np.eye(40)[y]
    x = causes @ random.normal(0, 0.12, (40, UNITS[0])) + random.normal(0, 0.6, (len(y), UNITS[0]))
    return x, y


def session(folder: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(folder / "network.onnx"), options)


def compare(kind: str, folder: Path, data: tuple[Any, Any], *sizes: int) -> Iterator[Timing]:
    folder.mkdir()
    inputs, targets = (part.astype("<f4") for part in data)
    held, wanted = inputs[:HELD_OUT], targets[:HELD_OUT]
    inputs[HELD_OUT:].tofile(folder / "inputs")
    targets[HELD_OUT:].tofile(folder / "targets")
    parts = {"inputs": inputs[HELD_OUT:], "targets": targets[HELD_OUT:]}
    np.savez(folder / "all.npz", allow_pickle=False, held_inputs=held, held_targets=wanted, **parts)
    (trained_s,) = example("network_speed", kind, folder, *sizes)

    network = session(folder)
    (given,) = network.get_inputs()
    first = [network.get_outputs()[0].name]
    windows = [{given.name: row.reshape(1, *given.shape[1:])} for row in held]
    for _ in range(2):
        started = time.perf_counter()
        theirs = np.concatenate([network.run(first, window)[0] for window in windows])
        peer_s = time.perf_counter() - started
    held.tofile(folder / "inputs")
    (run_s,) = example("network_speed", "run", folder, 1, held.shape[1])
    if not np.allclose(np.fromfile(folder / "outputs", "<f4"), theirs.ravel(), atol=1e-3):
        raise AssertionError(f"{kind}: the outputs differ")
    ours_us, peer_us = (1e6 * seconds / HELD_OUT for seconds in (run_s, peer_s))
    name = f"inference: {kind}"
    yield Timing(name=name, ours=ours_us, peer=peer_us, unit="µs", higher_is_better=False, target=2)

    if kind == "lstm":
        loss = np.mean((theirs[:, 0] - wanted) ** 2)
    else:
        right = theirs[np.arange(HELD_OUT), wanted.astype(int)]
        loss = np.mean(np.logaddexp.reduce(theirs, axis=1) - right)
    python = programs.conda("pytorch-cpu", "2.14") / "bin" / "python"
    command = [python, Path(__file__).with_name("_torch.py"), kind, folder, 1.05 * loss]
    runs = [
        json.loads(subprocess.check_output([*map(str, [*command, threads, *sizes])]))
        for threads in {1, os.cpu_count()}
    ]
    reached = [run["seconds"] for run in runs if run["loss"] <= 1.05 * loss]
    if not reached:
        raise AssertionError(f"{kind}: PyTorch did not reach a loss of {loss}: {runs}")
    name = f"train: {kind}"
    yield Timing(
        name=name, ours=trained_s, peer=min(reached), unit="s", higher_is_better=False, target=2
    )


def rows(work: Path) -> Iterator[Timing]:
    random = np.random.default_rng(1)
    yield from compare("lstm", work / "lstm", sequences(random), STEPS, FEATURES, HIDDEN, EPOCHS)
    yield from compare("dbn", work / "dbn", pictures(random), CLASSES, PRETRAIN, TUNE, *UNITS)
