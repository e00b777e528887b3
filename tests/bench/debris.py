"""How long an image takes after decoding, with each method. The network has its full size."""

from collections.abc import Iterator
from pathlib import Path

from harness import slides
from harness.commands import example
from harness.rows import Timing


def rows(work: Path) -> Iterator[Timing]:
    image = slides.write(work / "unseen.bmp", "cutting", seed=99, width=1600)
    for method in ("texture", "dbn"):
        model = slides.train(work, "--method", method, "--batches", 10)
        (result,) = example("debris_speed", model, image)
        if result["label"] is None:
            raise RuntimeError("the image was not classified")
        yield Timing(
            name=f"debris, {method}: one decoded image",
            ours=result["median_ms"],
            unit="ms",
            higher_is_better=False,
            target=10,
        )
