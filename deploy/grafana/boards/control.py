"""For a supervisor: one controlled machine."""

from boards.common import ABOUT_STATES, CPK, MODES, STATES, Board, now, state, verdicts
from panels import (
    DASHED,
    POINTS,
    Series,
    figure,
    lines,
    tiles,
    timeline,
)


def build() -> Board:
    target, tolerance = now("takt_target"), now("takt_tolerance")
    setpoint = now("takt_setpoint", "control", "name")
    within = (
        f"sum(increase({verdicts('control', 'ok')}[$__range]))"
        f" / sum(increase({verdicts('control', 'ok|alarm')}[$__range]))"
    )
    about_cpk = (
        "From the last 125 measurements, once there are 30. It needs a tolerance in the settings. "
        "From 1.33 on, a process counts as capable."
    )
    quantity = [
        Series(
            now("takt_estimate", "control"),
            "prediction",
            "blue",
            {"custom.lineInterpolation": "linear"},
        ),
        Series(now("takt_measurement"), "measurement", "text", POINTS),
        Series(target, "target", "green", DASHED),
        Series(f"{target} + {tolerance}", "upper limit", "red", DASHED),
        Series(f"{target} - {tolerance}", "lower limit", "red", DASHED),
    ]
    board = Board(
        "control",
        "Control",
        "How well one machine holds its target, and what the controller does for it.",
        "control",
        one_asset=True,
    )
    board.add(4, 4, tiles("Now", ABOUT_STATES, Series(state("control"), "state"), STATES))
    board.add(
        3,
        4,
        tiles(
            "Mode",
            "Only auto moves the machine.",
            Series(now("takt_mode", "control"), "mode"),
            MODES,
        ),
    )
    board.add(3, 4, figure("Target", "In the unit of the machine's tag.", target, decimals=1))
    board.add(3, 4, figure("Measurement", "The latest.", now("takt_measurement"), decimals=1))
    board.add(
        4,
        4,
        figure(
            "Setpoint",
            "What is sent or advised now. There is none while the controller holds.",
            setpoint,
            decimals=1,
        ),
    )
    board.add(3, 4, figure("Cpk", about_cpk, now("takt_cpk"), steps=CPK, decimals=2))
    board.add(
        4,
        4,
        figure(
            "In tolerance",
            "The share of the periods judged, as Takt estimates them.",
            within,
            "percentunit",
            [(None, "red"), (0.95, "orange"), (0.99, "green")],
            1,
        ),
    )
    board.add(
        24,
        11,
        lines(
            "Prediction, measurement and target",
            "In the unit of the machine's tag. The prediction does not use the latest "
            "measurements, and the controller makes up for a steady distance between them.",
            quantity,
            "none",
        ),
    )
    board.add(
        24,
        7,
        lines(
            "Setpoint",
            "A gap is a time in which the controller held, or the machine stood.",
            [Series(setpoint, "{{name}}", "purple")],
            "none",
        ),
    )
    board.add(
        24,
        3,
        timeline(
            "State",
            ABOUT_STATES,
            Series(state("control", over_time=True), "{{asset}}"),
            STATES,
        ),
    )
    board.add(
        24,
        7,
        lines(
            "Cpk over time",
            about_cpk,
            [Series(now("takt_cpk"), "Cpk", "blue")],
            "none",
            CPK,
        ).decimals(2),
    )
    return board
