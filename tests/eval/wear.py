"""The wear job, on real tools that it was not trained on."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from harness.commands import takt, takt_json
from harness.rows import Figure


@dataclass(frozen=True)
class Milling:
    folder: Path
    group: str
    limit: float
    rate: int
    context: str

    def train(self, model: Path, labels: Path, *more: str) -> None:
        takt(
            *["train", "wear", "--out", model, "--labels", labels, "--target", "vb_mm", *more],
            *["--limit", self.limit, "--group", self.group, "--rate", self.rate],
        )

    def unseen(self, work: Path, *more: str) -> pd.DataFrame:
        """Each measured cut with its verdict, from a model trained on the other tools."""
        table = pd.read_csv(self.folder / "labels.csv")
        table["file"] = [self.folder.resolve() / file for file in table["file"]]
        lives = []
        for _, life in table.groupby(self.group):
            table.drop(life.index).to_csv(work / "others.csv", index=False)
            life.drop(columns="vb_mm").to_csv(work / "life.csv", index=False)
            self.train(work / "model", work / "others.csv", "--method", "features", *more)
            verdicts = takt_json("score", work / "model", "--labels", work / "life.csv")
            judged = pd.DataFrame(verdicts, index=life.index)
            lives.append(life.join(judged[["verdict", "value", "low", "high"]]))
        return pd.concat(lives).dropna(subset="vb_mm")

    def features(
        self, work: Path, *, context: bool, auroc: float | None = None, mae: float | None = None
    ) -> Iterator[Figure]:
        name = f"{self.folder.name}, features {'with context' if context else 'on sensors alone'}"
        judged = self.unseen(work, *(["--context", self.context] if context else []))
        wear = judged["vb_mm"]
        ranking = float(roc_auc_score(wear >= self.limit, judged["value"]))
        error = float((judged["value"] - wear).abs().mean())
        covered = float(100 * wear.between(judged["low"], judged["high"]).mean())
        label = f"{name}: AUROC"
        yield Figure.at_least(label, ranking, auroc) if auroc else Figure(label, ranking)
        label = f"{name}: MAE, mm"
        yield Figure.at_most(label, error, mae) if mae else Figure(label, error)
        yield Figure(f"{name}: % in the 90% interval", covered, "80 to 97", 80 <= covered <= 97)
        yield Figure(f"{name}: unknown", int((judged["verdict"] == "unknown").sum()))

    def others(self, work: Path) -> Iterator[Figure]:
        """The figures of a default training's own cross-validation, one tool a fold."""
        name, started = self.folder.name, time.monotonic()
        options = ["--context", self.context, "--published-protocol"]
        self.train(work / "model", self.folder / "labels.csv", *options)
        yield Figure.at_most(f"{name}: seconds to train", time.monotonic() - started, 300)
        validation = json.loads((work / "model" / "model.json").read_text())["validation"]
        yield Figure(f"{name}, baseline (mean): MAE, mm", validation["methods"]["mean"]["MAE"])
        for method in ("context alone", "dbn"):
            yield Figure(f"{name}, {method}: AUROC", validation["methods"][method]["AUROC"])
            yield Figure(f"{name}, {method}: MAE, mm", validation["methods"][method]["MAE"])
        for key in ("with_pretraining", "without_pretraining", "commoner_class"):
            label = f"{name}, dbn, published protocol (LEAKY): % right, {key.replace('_', ' ')}"
            yield Figure(label, 100 * validation["published_protocol_leaky"][key])


def rows(data: Path, work: Path) -> Iterator[Figure]:
    nasa = Milling(data / "nasa-milling", "case", 0.3, 250, "time,doc_mm,feed,material")
    yield from nasa.features(work, context=False, auroc=0.93, mae=0.14)
    yield from nasa.features(work, context=True, mae=0.08)
    yield from nasa.others(work)
    titanium = Milling(data / "titanium-milling", "tool", 0.2, 300, "layer,fz_mm,rpm,ap_mm")
    yield from titanium.features(work, context=False)
    yield from titanium.features(work, context=True, auroc=0.93, mae=0.045)
    yield from titanium.others(work)
