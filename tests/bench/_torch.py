"""The same networks in PyTorch. It runs in conda-forge's Python, and prints one line of JSON.

Its clock stops at the first check where the held-out loss is as low as Takt's. The checks, the
import and a first step to warm up are not timed.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

Training = Iterator[Any]
"""Yields a function that gives the loss of some examples, whenever that is to be checked."""


def lstm(
    inputs: Any, targets: Any, steps: int, features: int, hidden: int, epochs: int
) -> Training:
    layer, head = nn.LSTM(features, hidden, batch_first=True), nn.Linear(hidden, 1)
    adam = torch.optim.Adam([*layer.parameters(), *head.parameters()], lr=0.01, fused=True)

    def loss(some: Any, wanted: Any) -> Any:
        _, (last, _) = layer(some.view(-1, steps, features))
        return functional.mse_loss(head(last[0])[:, 0], wanted)

    for epoch in range(3 * epochs):
        adam.param_groups[0]["lr"] = 0.01 * min(1, max(0.1, 3 * (1 - epoch / epochs)))
        for batch in torch.randperm(len(targets)).split(32):
            adam.zero_grad()
            loss(inputs[batch], targets[batch]).backward()
            adam.step()
        yield loss


def dbn(inputs: Any, targets: Any, classes: int, pretrain: int, tune: int, *units: int) -> Training:
    layers = [nn.Linear(*sizes) for sizes in zip(units, [*units[1:], classes], strict=True)]

    def through(some: Any, depth: int, dropout: float = 0) -> Any:
        for layer in layers[:depth]:
            some = functional.dropout(layer(some).relu(), dropout)
        return some

    def loss(some: Any, wanted: Any, dropout: float = 0) -> Any:
        logits = layers[-1](through(some, len(layers) - 1, dropout))
        return functional.cross_entropy(logits, wanted.long())

    def draw() -> Any:
        return torch.randint(len(targets), (64,))

    with torch.no_grad():
        for depth, layer in enumerate(layers[:-1]):
            weights, visible = layer.weight, torch.zeros(layer.in_features)
            weights.mul_(3**0.5)
            for done in range(pretrain):
                seen = through(inputs[draw()], depth)
                drive = layer(seen)
                sampled = (drive + drive.sigmoid().sqrt() * torch.randn_like(drive)).relu()
                dreamt = torch.addmm(visible, sampled, weights)
                dreamt = dreamt.relu() if depth else dreamt
                hidden, again = drive.relu(), layer(dreamt).relu()
                slopes = torch.cat([hidden, -again]).T @ torch.cat([seen, dreamt]) / 64
                rate = (1 - done / pretrain) * min(0.1, 0.1 * float(weights.norm() / slopes.norm()))
                weights.add_(slopes, alpha=rate)
                layer.bias += rate * (hidden - again).mean(0)
                visible += rate * (seen - dreamt).mean(0)
            size = through(inputs[draw()], depth + 1).square().mean().sqrt()
            weights /= size
            layer.bias /= size
    layers[-1].weight.data *= 0.1 * 3**0.5
    adam = torch.optim.Adam(nn.ModuleList(layers).parameters(), lr=1e-4, fused=True)
    for done in range(1, 3 * tune):
        batch = draw()
        adam.zero_grad()
        loss(inputs[batch], targets[batch], 0.4).backward()
        adam.step()
        if done % 10 == 0:
            yield loss


def main(kind: str, folder: str, goal: str, threads: str, *sizes: str) -> None:
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    data = {name: torch.from_numpy(it) for name, it in np.load(Path(folder, "all.npz")).items()}
    next(lstm(torch.zeros(8, 4), torch.zeros(8), 2, 2, 2, 1))
    train: Any = {"lstm": lstm, "dbn": dbn}[kind]
    seconds, started, lowest = 0.0, time.perf_counter(), float("inf")
    for loss in train(data["inputs"], data["targets"], *map(int, sizes)):
        seconds += time.perf_counter() - started
        with torch.no_grad():
            lowest = min(lowest, float(loss(data["held_inputs"], data["held_targets"])))
        if lowest <= float(goal):
            break
        started = time.perf_counter()
    print(json.dumps({"seconds": seconds, "loss": lowest}))


if __name__ == "__main__":
    main(*sys.argv[1:])
