"""For a supervisor: material and debris."""

from boards.common import (
    AMBER_FROM_1,
    RED_FROM_1,
    Board,
    highest,
    judged,
    machines,
    now,
    of,
    total,
    verdicts,
    with_limit,
)
from panels import (
    Series,
    bars,
    figure,
    lines,
)


def build() -> Board:
    classes = now("takt_class_probability", by="asset, class")
    board = Board(
        "quality",
        "Quality",
        "The element in incoming material, and the debris in oil.",
        "element|debris",
    )

    board.section("Material")
    board.add(12, 5, machines("element"))
    board.add(
        4,
        5,
        figure(
            "Below the limit",
            "Spectra in this period, blanks and standards among them.",
            total(verdicts("element", "ok")),
        ),
    )
    board.add(
        4,
        5,
        figure(
            "Rejected",
            "Spectra in this period at or above the limit.",
            total(verdicts("element", "alarm")),
            steps=RED_FROM_1,
        ),
    )
    board.add(
        4,
        5,
        figure(
            "To measure again",
            "Spectra in this period that allowed no decision. Their pieces were not released.",
            total(verdicts("element", "unknown")),
            steps=AMBER_FROM_1,
        ),
    )
    board.add(
        16,
        8,
        lines(
            "Content",
            "That of the latest piece at each scrape, if it was decided. The console and the "
            "archive have every piece.",
            with_limit("element", "asset", "{{asset}}"),
            "suffix: wt%",
        )
        .decimals(3)
        .min(0),
    )
    board.add(
        8,
        8,
        judged(
            "Spectra",
            "element",
            ("below the limit", "to measure again", "rejected"),
        ),
    )

    board.section("Debris in oil")
    board.add(8, 7, machines("debris"))
    board.add(
        12,
        7,
        bars(
            "Latest image",
            "How probable each kind of wear is.",
            Series(f"topk(20, {classes})", "{{asset}} {{class}}"),
            "percentunit",
            [(None, "blue")],
            1,
        ),
    )
    board.add(
        4,
        7,
        figure(
            "Abnormal images",
            "In this period.",
            total(verdicts("debris", "alarm")),
            steps=RED_FROM_1,
        ),
    )
    board.add(
        16,
        8,
        lines(
            "Probability of abnormal wear",
            "The line is where an image alarms by default.",
            [Series(highest(of("takt_score", "debris"), "asset"), "{{asset}}")],
            "percentunit",
            [(None, "transparent"), (0.7, "red")],
        ).max(1),
    )
    board.add(8, 8, judged("Images", "debris", ("normal", "unsure", "abnormal")))
    return board
