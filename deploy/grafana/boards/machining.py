"""For a supervisor: breakage and wear."""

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
    tool = "{{asset}} {{tool}}"
    holds = of("takt_setpoints_total", "breakage", 'outcome="sent"')
    worn = (
        f"{now('takt_estimate', 'wear', 'asset, tool')}"
        f" / on (asset) group_left () {now('takt_estimate_limit', 'wear')}"
    )
    board = Board(
        "machining", "Machining", "Broken tools, and which tools to change next.", "breakage|wear"
    )

    board.section("Tool breakage")
    board.add(12, 5, machines("breakage"))
    board.add(
        3,
        5,
        figure(
            "Alarms",
            "In this period.",
            total(verdicts("breakage", "alarm")),
            steps=RED_FROM_1,
        ),
    )
    board.add(
        3,
        5,
        figure(
            "Holds sent",
            "In this period. Only the mode auto sends them.",
            total(holds),
        ),
    )
    board.add(3, 5, figure("Good operations", "In this period.", total(verdicts("breakage", "ok"))))
    board.add(
        3,
        5,
        figure(
            "Not judged",
            "Operations in this period that were still being learned, or had gaps or bad values.",
            total(verdicts("breakage", "unknown")),
            steps=AMBER_FROM_1,
        ),
    )
    board.add(
        16,
        8,
        lines(
            "Departure from the good cycles",
            "The highest score of the operations judged. The line at 1 is the learned limit. A "
            "score that creeps towards it is worth a look at the tool.",
            [Series(highest(of("takt_peak_score", "breakage"), "asset"), "{{asset}}")],
            "none",
            [(None, "transparent"), (1, "red")],
        ),
    )
    board.add(8, 8, judged("Operations", "breakage", ("good", "not judged", "alarm")))

    board.section("Tool wear")
    board.add(6, 8, machines("wear"))
    board.add(
        9,
        8,
        bars(
            "Most worn tools",
            "Flank wear as a share of its limit.",
            Series(f"topk(20, {worn})", tool),
            "percentunit",
            [(None, "green"), (0.8, "orange"), (1, "red")],
            1,
        ),
    )
    board.add(
        9,
        8,
        bars(
            "Next to change",
            "The cutting time that each tool has left.",
            Series(
                f"bottomk(20, {now('takt_tool_life_seconds', by='asset, tool')})",
                tool,
            ),
            "s",
            [(None, "red"), (60, "orange"), (600, "green")],
        ),
    )
    board.add(
        24,
        8,
        lines(
            "Flank wear",
            "As estimated after each cut. It drops when the tool is changed.",
            with_limit("wear", "asset, tool", tool),
            "suffix: mm",
        )
        .decimals(2)
        .min(0),
    )
    return board
