"""The element job: on simulated heats that it was not trained on, and on real instruments."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.model_selection import GroupKFold

from harness.commands import takt, takt_json
from harness.rows import Figure

LIMIT = 0.10
NEVER_OK_FROM = 0.15


def train(model: Path, labels: Path, *more: str) -> Path:
    takt(
        *["train", "element", "--out", model, "--labels", labels, *more],
        *["--target", "Ti_wt", "--limit", LIMIT, "--group", "heat", "--element", "Ti"],
    )
    return model


def cross_validated(table: pd.DataFrame, work: Path, *more: str) -> pd.DataFrame:
    """Each row with its verdict, from a model that saw nothing of its heat."""
    folds = []
    for trained, tried in GroupKFold(5).split(table, groups=table["heat"]):
        table.iloc[trained].to_csv(work / "fold.csv", index=False)
        model = train(work / "model", work / "fold.csv", *more)
        rows = table.iloc[tried]
        verdicts = pd.DataFrame(takt_json("score", model, *rows["file"]), index=rows.index)
        folds.append(rows.join(verdicts[["verdict", "score", "value"]]))
    return pd.concat(folds)


def right_when_forced(judged: pd.DataFrame) -> float:
    return float(100 * ((judged["score"] >= 1) == (judged["Ti_wt"] >= LIMIT)).mean())


def simulated(folder: Path, work: Path) -> Iterator[Figure]:
    table = pd.read_csv(folder / "labels.csv")
    table["file"] = [folder.resolve() / file for file in table["file"]]
    judged = cross_validated(table, work)
    released = judged[judged["verdict"] == "ok"]
    rmse = ((judged["value"] - judged["Ti_wt"]) ** 2).mean(skipna=False) ** 0.5
    unknown = 100 * (judged["verdict"] == "unknown").mean()
    yield Figure.at_least("xrf-simulated: % right when forced", right_when_forced(judged), 97.5)
    lstm = cross_validated(table, work, "--method", "lstm")
    yield Figure("xrf-simulated: % right when forced, lstm", right_when_forced(lstm))
    yield Figure.at_most("xrf-simulated: RMSE, wt%", float(rmse), 0.025)
    yield Figure.at_most("xrf-simulated: % unknown", float(unknown), 10)
    wrongly = int((released["Ti_wt"] >= NEVER_OK_FROM).sum())
    yield Figure.at_most(f"xrf-simulated: ok with {NEVER_OK_FROM} wt% or more", wrongly, 0)
    yield Figure("xrf-simulated: ok at or above the limit", int((released["Ti_wt"] >= LIMIT).sum()))
    rejected = judged[judged["verdict"] == "alarm"]
    yield Figure("xrf-simulated: alarm below the limit", int((rejected["Ti_wt"] < LIMIT).sum()))


def all_of(name: str, passed: "pd.Series[bool]") -> Figure:
    met = bool(passed.any() and passed.all())
    return Figure(f"xrf-real: {name}", f"{passed.sum()} of {len(passed)}", "all", met)


def real(folder: Path, model: Path) -> Iterator[Figure]:
    table = pd.read_csv(folder / "labels.csv")
    judged = pd.DataFrame(takt_json("score", model, "--labels", folder / "labels.csv"))
    pdz = table["file"].str.endswith(".pdz")
    yield all_of("spectra read and scored", judged["score"][~pdz].notna())
    yield all_of(".pdz refused", judged["reason"][pdz].str.contains("not supported; export as"))
    steels = (table["stainless"] == 1) & table["ti_present"].notna()
    expected = table["ti_present"][steels].map({0: "ok", 1: "alarm"})
    yield all_of("stainless steels right", judged["verdict"][steels] == expected)
    bare = pd.DataFrame(takt_json("score", model, *table["file"][steels], cwd=folder))
    yield all_of(
        "the same, without the table's calibration", bare["verdict"] == expected.to_numpy()
    )
    yield all_of("other materials unknown", judged["verdict"][table["stainless"] == 0] == "unknown")


def rows(data: Path, work: Path) -> Iterator[Figure]:
    yield from simulated(data / "xrf-simulated", work)
    model = train(work.resolve() / "whole", data / "xrf-simulated" / "labels.csv")
    yield from real(data / "xrf-real", model)
