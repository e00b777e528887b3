"""How many machines of 4 channels at 5 kHz one core follows, with each method."""

from collections.abc import Iterator
from pathlib import Path

from harness import mill
from harness.commands import example
from harness.rows import Timing

RATE = 5000
ROWS = 20_000


def rows(work: Path) -> Iterator[Timing]:
    recording = mill.write(work / "unseen.csv", mill.cut(0.1, seed=99, rows=ROWS))
    for method in ("features", "dbn"):
        model = mill.train(work, RATE, ROWS, "--method", method)
        (result,) = example("wear_speed", model, recording, RATE)
        if result["estimates"] == 0:
            raise RuntimeError("no cut was judged")
        yield Timing(
            name=f"wear, {method}: 4 channels at 5 kHz on one core",
            ours=result["machines"],
            unit="machines",
            higher_is_better=True,
            target=200,
        )
