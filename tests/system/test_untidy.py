"""Files as people save them give `train`, `score` and `check` the results of clean ones."""

from datetime import datetime, timedelta

import pytest

from harness import lathe, mill
from harness.commands import takt, takt_json

START = datetime(2027, 1, 31, 23, 59, 58)
CLEAN = {"mark": ",", "point": ".", "date": "%Y-%m-%dT%H:%M:%S.%fZ", "above": [], "below": []}
CLEAN |= {"encoding": "utf-8", "end": "\n", "names": str, "gap": None, "slash": "/"}
WAYS = {
    "German Excel": {
        **{"mark": ";", "point": ",", "encoding": "utf-8-sig", "end": "\r\n", "gap": ";;;"},
        **{"date": "%d.%m.%Y %H:%M:%S,%f", "slash": "\\"},
    },
    "Unicode text": {"mark": "\t", "encoding": "utf-16", "end": "\r\n", "names": str.upper},
    "an export": {"above": ["Line 3, night shift", ""], "gap": "", "date": "%m/%d/%Y %H:%M:%S.%f"},
    "Chinese": {
        "names": lambda name: {"time": "时间", "file": "文件名"}.get(name, name),
        "date": "%Y年%m月%d日 %H:%M:%S.%f",
    },
}


def save(file, names, rows, way, units=None):
    way = CLEAN | way

    def cell(value):
        if isinstance(value, datetime):
            return value.strftime(way["date"])
        if isinstance(value, float):
            return f"{value:.3f}".replace(".", way["point"])
        return str(value).replace("/", way["slash"])

    table = [map(way["names"], names), *([units] if units and way["above"] else [])]
    lines = [way["mark"].join(row) for row in [*table, *(map(cell, row) for row in rows)]]
    if way["gap"] is not None:
        lines[4:4] = [way["gap"][: len(names) - 1]]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(way["end"].join([*way["above"], *lines, ""]).encode(way["encoding"]))
    return file


def cycle(folder, seed, way, broken=False):
    rows = lathe.cycle(seed, broken=broken)
    timed = [(START + timedelta(seconds=at / lathe.RATE_HZ), *row) for at, row in enumerate(rows)]
    return save(folder / f"{seed}.csv", ("time", *lathe.TAGS), timed, way, ("", "%", "", ""))


def outcomes(verdicts):
    return [(it["verdict"], it["score"], it.get("value"), it["reason"]) for it in verdicts]


def breakage(folder, way):
    good = [cycle(folder, seed, way) for seed in range(8)]
    takt("train", "breakage", "--out", folder / "model", "--method", "dtw", *lathe.COLUMNS, *good)
    later = [cycle(folder, 100, way), cycle(folder, 101, way, broken=True)]
    return outcomes(takt_json("score", folder / "model", *later))


def wear(folder, way):
    labels = []
    for seed in range(15):
        wear_mm, name = 0.05 + 0.1 * (seed % 5), f"刀具{seed // 5}/cut {seed}.csv"
        save(folder / name, mill.SIGNALS, mill.cut(wear_mm, seed, 900).tolist(), way)
        labels.append((name, f"W{seed // 5}", "" if seed == 7 else wear_mm))
    table = ("--labels", save(folder / "labels.csv", ("file", "刀号", "vb_mm"), labels, way))
    takt(
        *["train", "wear", "--out", folder / "model", *table, "--method", "features"],
        *["--target", "vb_mm", "--limit", mill.LIMIT_MM, "--group", "刀号", "--rate", 250],
    )
    return outcomes(takt_json("score", folder / "model", *table))


@pytest.mark.parametrize("job", [breakage, wear])
def test_untidy_recordings_and_labels_train_and_score_as_clean_ones(tmp_path, job):
    clean = job(tmp_path / "clean", {})
    assert {"ok", "alarm"} <= {verdict for verdict, *_ in clean}
    for name, way in WAYS.items():
        assert job(tmp_path / name, way) == clean, name


def test_an_ambiguous_file_is_refused_with_its_line(tmp_path, lathe_model):
    for text, said in [
        ("spindle_load\ttool\trunning\n5\t2\t1\n1,234\t2\t1\n", 'a.csv:3: column "spindle_load"'),
        ("time,spindle_load,tool,running\n01/02/2027 08:00,5,2,1\n", "--date-order"),
    ]:
        (tmp_path / "a.csv").write_text(text)
        train = ("--out", "model", "--signal", "spindle_load", "--rate", 100, *["a.csv"] * 8)
        for command in (("train", "breakage", *train), ("score", lathe_model, "a.csv")):
            done = takt(*command, cwd=tmp_path, check=False)
            assert (done.returncode, done.stdout) == (1, "")
            assert said in done.stderr


def test_settings_from_any_editor_are_checked_alike(tmp_path, lathe_model):
    (tmp_path / "模型").mkdir()
    (tmp_path / "模型" / "new").symlink_to(lathe_model)

    def check(model='"模型/new"', lifetime="2.5", encoding="utf-8", end="\n"):
        lines = ['[assets."车床1".breakage]', f"model = {model}", f"lifetime_s = {lifetime}", ""]
        (tmp_path / "plant.toml").write_bytes(end.join(lines).encode(encoding))
        done = takt("check", cwd=tmp_path, check=False)
        return done.returncode, done.stdout + done.stderr

    clean = check()
    assert clean[0] == 0
    assert check(encoding="utf-8-sig", end="\r\n") == clean
    assert check(encoding="utf-16", end="\r\n") == clean
    for refusal, said in [
        (check(lifetime="2,5"), ["plant.toml:3", "decimal point"]),
        (check(model='"模型\\new"'), ["plant.toml:2", "backslash"]),
        (check(model='"模型\\lathe"'), ["plant.toml:2", "backslash"]),
        (check(model="“模型/new”"), ["plant.toml:2", "straight"]),
        (check(encoding="gbk"), ["plant.toml:1", "UTF-8"]),
    ]:
        assert refusal[0] == 1
        assert all(part in refusal[1] for part in said), refusal
