"""The debris job, on real images of steel surfaces. They stand in for ferrograms."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from harness.commands import takt, takt_json
from harness.rows import Figure

NAME = "steel-surface-standin"
FOLDS = 3


def train(model: Path, labels: Path, *more: str) -> Path:
    takt("train", "debris", "--out", model, "--labels", labels, "--target", "label", *more)
    return model


def unseen(folder: Path, work: Path) -> pd.DataFrame:
    """Each image with its verdict. A fold is a run of each class, since neighbours look alike."""
    table = pd.read_csv(folder / "labels.csv")
    table["file"] = [folder.resolve() / file for file in table["file"]]
    classes = table.groupby("label")["file"]
    folds = []
    for _, fold in table.groupby(classes.cumcount() * FOLDS // classes.transform("size")):
        table.drop(fold.index).to_csv(work / "others.csv", index=False)
        model = train(work / "model", work / "others.csv", "--method", "texture")
        judged = pd.DataFrame(takt_json("score", model, *fold["file"]), index=fold.index)
        folds.append(judged.assign(actual=fold["label"]))
    return pd.concat(folds)


def rows(data: Path, work: Path) -> Iterator[Figure]:
    judged = unseen(data / NAME, work)
    known = judged["verdict"] != "unknown"
    right = known & (judged["label"] == judged["actual"])
    yield Figure.at_least(f"{NAME}, texture: % right, unknown being wrong", 100 * right.mean(), 96)
    yield Figure(f"{NAME}, texture: % unknown", 100 * (~known).mean())
    yield Figure(f"{NAME}, texture: % right of the rest", 100 * right[known].mean())
    yield Figure(f"{NAME}, texture: their mean probability, %", 100 * judged["probability"].mean())

    started = time.monotonic()
    model = train(work / "model", data / NAME / "labels.csv")
    yield Figure.at_most(f"{NAME}: seconds to train", time.monotonic() - started, 300)
    methods = json.loads((model / "model.json").read_text())["validation"]["methods"]
    yield Figure(f"{NAME}, dbn: % right", 100 * methods["dbn"]["accuracy"])
    baseline = 100 * methods["commonest class"]["accuracy"]
    yield Figure(f"{NAME}, baseline (commonest class): % right", baseline)
