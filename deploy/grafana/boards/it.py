"""For IT: the pipeline."""

from boards.common import (
    AMBER_FROM_1,
    JOB,
    PER_MINUTE,
    RED_FROM_1,
    Board,
    highest,
    now,
    of,
    rate,
    total,
)
from panels import (
    Series,
    Steps,
    Words,
    areas,
    bars,
    figure,
    lines,
    listing,
    mapping,
    timeline,
)


def build() -> Board:
    def site(metric: str, more: str = "") -> str:
        return f'{metric}{{site="$site"{more and ", " + more}}}'

    def delay(share: float, by: str) -> str:
        return (
            f"histogram_quantile({share}, {rate(site('takt_setpoint_delay_seconds_bucket'), by)})"
        )

    ready, jobs = site("takt_ready"), site("takt_configured_jobs")
    known = f"group by (job, instance) (last_over_time({ready}[1h]))"
    processes = f"(min by (job, instance) ({ready}) or (-{known} and on (job, instance) up == 0))"
    served = f"count(group by ({JOB}) ({site('takt_state')}))"
    live_lag = site("takt_lag_seconds", 'takt_service!~"archive.*"')
    waiting = f"max by (takt_service, partition) ({site('takt_lag_records')})"
    dropped = site("takt_setpoints_total", 'outcome=~"expired|refused"')
    service, source = "{{takt_service}}", "{{instance}} {{source}}"
    spool = f"{site('takt_edge_spool_bytes')} / {site('takt_edge_spool_limit_bytes')}"
    conditions: Words = {
        -1: ("Down", "red"),
        0: ("Not ready", "orange"),
        1: ("Ready", "dark-green"),
    }
    expiry: Steps = [(None, "transparent"), (2, "red")]
    board = Board(
        "it",
        "Pipeline",
        "Whether readings become setpoints in time, and where they wait if not.",
        ".+",
    )
    board.add(
        4,
        4,
        figure(
            "Processes not ready",
            "/readyz on each says why.",
            f"sum({processes} < bool 1)",
            steps=RED_FROM_1,
        ),
    )
    board.add(
        4,
        4,
        figure(
            "Jobs without a bridge",
            "Jobs of the settings that no replica serves.",
            f"(max({jobs}) or max(last_over_time({jobs}[1d]))) - ({served} or vector(0))",
            steps=RED_FROM_1,
        ),
    )
    board.add(
        4,
        4,
        figure(
            "Longest lag",
            "A setpoint expires after 2 s by default.",
            f"max({live_lag})",
            "s",
            [(None, "green"), (1, "orange"), (2, "red")],
            1,
        ),
    )
    board.add(
        4,
        4,
        figure(
            "Setpoints dropped",
            "In this period: expired before they could be published, or refused by the broker.",
            total(dropped),
            steps=RED_FROM_1,
        ),
    )
    board.add(
        4,
        4,
        figure(
            "Dead letters",
            "In this period.",
            total(site("takt_dead_letters_total")),
            steps=AMBER_FROM_1,
        ),
    )
    board.add(
        4,
        4,
        figure(
            "Records lost",
            "Removed by the log's retention in this period before a service had read them.",
            total(site("takt_lost_records_total")),
            steps=RED_FROM_1,
        ),
    )
    board.add(
        24,
        6,
        timeline(
            "Processes",
            "Every service and takt-edge that is scraped.",
            Series(processes, "{{job}} {{instance}}"),
            conditions,
        ),
    )

    board.section("Time")
    board.add(
        8,
        8,
        lines(
            "From reading to setpoint",
            "From the deciding reading to the publication of its setpoint or advice.",
            [
                Series(delay(0.5, "le"), "median", "text"),
                Series(delay(0.99, "takt_job, le"), "{{takt_job}}, 99th percentile"),
            ],
            "s",
        ).min(0),
    )
    board.add(
        8,
        8,
        lines(
            "Lag",
            "How long the oldest unread record has waited, in the worst partition.",
            [Series(highest(live_lag, "takt_service"), service)],
            "s",
            expiry,
        ),
    )
    board.add(
        8,
        8,
        lines(
            "Records waiting",
            "In all partitions.",
            [
                Series(
                    f"sum by (takt_service) ({waiting})",
                    service,
                )
            ],
            "short",
        ).min(0),
    )

    board.section("Flow")
    board.add(
        6,
        8,
        areas(
            "Messages in",
            "From MQTT into the log.",
            [Series(rate(of("takt_messages_total"), "channel"), "{{channel}}")],
            "mps",
        ),
    )
    board.add(
        6,
        8,
        lines(
            "Records read",
            "From the log, by each service.",
            [Series(rate(site("takt_records_total"), "takt_service"), service)],
            "rps",
        ).min(0),
    )
    board.add(
        6,
        8,
        areas(
            "Setpoints",
            "By what became of them.",
            [
                Series(
                    f"60 * {rate(of('takt_setpoints_total'), 'outcome')}",
                    "{{outcome}}",
                )
            ],
            PER_MINUTE,
        ),
    )
    board.add(
        6,
        8,
        areas(
            "Dead letters over time",
            "The service's log and the archive have their reasons.",
            [
                Series(
                    f"60 * {rate(site('takt_dead_letters_total'), 'takt_service')}",
                    service,
                )
            ],
            PER_MINUTE,
        ),
    )

    board.section("Sources")
    board.add(
        6,
        8,
        bars(
            "Longest silence",
            "The time since the last reading. An analyser sends one for each sample.",
            Series(
                f"topk(10, time() - {now('takt_last_reading_timestamp_seconds')})",
                "{{asset}}",
            ),
            "s",
            [(None, "blue")],
        ),
    )
    board.add(
        6,
        8,
        bars(
            "Most gaps",
            "Losses of readings in this period.",
            Series(f"topk(10, {total(of('takt_gaps_total'), 'asset')})", "{{asset}}"),
            "none",
            AMBER_FROM_1,
        ),
    )
    board.add(
        6,
        8,
        lines(
            "Clocks furthest off",
            "JSON readings from a clock that is more than 1 s ahead or 2 s behind move nothing.",
            [Series(f"topk(10, abs({now('takt_clock_skew_seconds')}))", "{{asset}}")],
            "s",
            [(None, "transparent"), (1, "orange")],
        ),
    )
    board.add(
        6,
        8,
        lines(
            "Fullest spools",
            "A full spool drops its oldest readings.",
            [Series(f"topk(10, max by (instance, source) ({spool}))", source)],
            "percentunit",
            [(None, "transparent"), (0.5, "orange")],
        ).max(1),
    )

    board.section("Models and archive")
    drift = f"topk(10, {now('takt_input_drift', by='asset, input')})"
    board.add(
        8,
        8,
        bars(
            "Inputs furthest from training",
            "In training's standard deviations. Beyond 3, check the sensor, or train again.",
            Series(drift, "{{asset}} {{input}}"),
            "none",
            [(None, "green"), (2, "orange"), (3, "red")],
        ).decimals(1),
    )
    versions = f"group by ({JOB}, role, version) ({of('takt_model_info')})"
    pending = f"{versions} * on ({JOB}) group_left () {now('takt_model_pending', by=JOB)}"
    waits = {"mappings": [mapping({0: ("no", "text"), 1: ("yes", "orange")})]}
    headings = {"asset": "Machine", "takt_job": "Job", "role": "Role", "version": "Version"}
    board.add(
        16,
        8,
        listing(
            "Models",
            "The versions that run, live or as candidates in shadow.",
            headings,
            [Series(pending, "A change waits", style=waits)],
        ),
    )
    archive_lag = site("takt_lag_seconds", 'takt_service=~"archive.*"')
    board.add(
        8,
        8,
        lines(
            "Archive lag",
            "Nothing is lost while the log's retention lasts.",
            [Series(highest(archive_lag, "takt_service"), service)],
            "s",
            [(None, "transparent"), (60, "orange")],
        ),
    )
    rows = rate(site("takt_archive_rows_total"), "table")
    board.add(8, 8, areas("Rows archived", "By table.", [Series(rows, "{{table}}")], "rowsps"))
    size = f"max by (table) ({site('takt_archive_bytes')})"
    board.add(8, 8, areas("Archive size", "By table.", [Series(size, "{{table}}")], "bytes"))
    return board
