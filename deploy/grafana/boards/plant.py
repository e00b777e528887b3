"""For a supervisor: the whole plant."""

from boards.common import (
    ABOUT_STATES,
    AMBER_FROM_1,
    JOB,
    MODES,
    RED_FROM_1,
    STATES,
    Board,
    now,
    of,
    state,
    total,
    verdicts,
)
from panels import (
    Panel,
    Series,
    Steps,
    figure,
    listing,
    mapping,
    tiles,
    timeline,
)


def build() -> Board:
    def count(title: str, about: str, test: str, steps: Steps) -> Panel:
        return figure(title, about, f"sum({state()} {test})", steps=steps)

    by_board = state()
    boards = {"breakage|wear": "machining", "element|debris": "quality", "control": "control"}
    for jobs, name in boards.items():
        by_board = f'label_replace({by_board}, "board", "{name}", "takt_job", "{jobs}")'
    link = (
        "/d/takt-${__field.labels.board}?${site:queryparam}&${datasource:queryparam}"
        "&var-asset=${__field.labels.asset:percentencode}&${__url_time_range}"
    )
    ago = {"unit": "dateTimeFromNow", "noValue": "never"}
    coloured = {"mappings": [mapping(STATES)], "custom.cellOptions": {"type": "color-background"}}
    watching = now("takt_watching", by=JOB)
    columns = [
        Series(state(), "State", style=coloured),
        Series(now("takt_mode", by=JOB), "Mode", style={"mappings": [mapping(MODES)]}),
        Series(
            f"1000 * group by ({JOB}) ({of('takt_state')})"
            f" * on (asset) group_left () {now('takt_last_reading_timestamp_seconds')}",
            "Last reading",
            style=ago,
        ),
        Series(
            f"1000 * {now('takt_last_alarm_timestamp_seconds', by=JOB)}", "Last alarm", style=ago
        ),
        Series(total(verdicts("", "alarm"), JOB), "Alarm verdicts"),
        Series(
            f"sum_over_time(({watching})[$__range:])"
            f" / on () group_left () count_over_time(vector(1)[$__range:])",
            "Time watched",
            style={"unit": "percentunit", "decimals": 0},
        ),
    ]
    label = "{{asset}} · {{takt_job}}"
    board = Board(
        "plant",
        "Plant at a glance",
        "Which machines need somebody now, and which are not being watched.",
        ".+",
    )
    board.add(4, 4, count("In alarm", "Jobs with an alarm now.", "== bool 3", RED_FROM_1))
    board.add(
        4,
        4,
        count(
            "No signal",
            "Jobs whose machine is silent, or for which Takt is down.",
            ">= bool 4",
            [(None, "text"), (1, "purple")],
        ),
    )
    board.add(
        4,
        4,
        count(
            "Unsure",
            "Jobs that get readings, but cannot judge them.",
            "== bool 2",
            AMBER_FROM_1,
        ),
    )
    board.add(
        4,
        4,
        count(
            "Watching",
            "Jobs that watch, and find nothing wrong.",
            "== bool 1",
            [(None, "text"), (1, "green")],
        ),
    )
    board.add(
        4,
        4,
        figure(
            "Alarms in this period",
            "Of all jobs but control, which gives a verdict in every period.",
            total(verdicts("breakage|wear|element|debris", "alarm")),
        ),
    )
    board.add(
        4,
        4,
        figure(
            "Not carried out",
            "Holds, tool changes and rejections in this period that a machine refused or never "
            "answered.",
            total(of("takt_unanswered_events_total")),
            steps=RED_FROM_1,
        ),
    )
    board.add(
        24,
        8,
        tiles(
            "Machines now",
            f"Click one to open it. {ABOUT_STATES}",
            Series(by_board, label),
            STATES,
            link,
        ),
    )
    board.add(
        24,
        9,
        timeline(
            "Machines over time",
            ABOUT_STATES,
            Series(state(over_time=True), label),
            STATES,
        ),
    )
    board.add(
        24,
        9,
        listing(
            "Every job",
            "Counts and shares are for the period chosen.",
            {"asset": "Machine", "takt_job": "Job"},
            columns,
        ),
    )
    return board
