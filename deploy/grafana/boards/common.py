"""What the dashboards share. Gauges are taken with `max by`, so an asset that moves counts once."""

from dataclasses import dataclass, field

from grafana_foundation_sdk.builders.dashboard import Row

from panels import (
    DASHED,
    Panel,
    Series,
    Steps,
    Words,
    areas,
    tiles,
)

STATES: Words = {
    0: ("Off", "#6e7079"),
    1: ("Watching", "dark-green"),
    2: ("Unsure", "yellow"),
    3: ("ALARM", "red"),
    4: ("No readings", "purple"),
    5: ("Takt is down", "dark-orange"),
}
MODES: Words = {
    0: ("Off", "#6e7079"),
    1: ("Shadow", "#6e7079"),
    2: ("Advisory", "light-blue"),
    3: ("Auto", "dark-blue"),
}
ABOUT_STATES = (
    "An alarm shows for a minute at least. Unsure: readings arrive, but cannot be judged, or the "
    "controller holds. No readings: the machine or its link is off. Takt is down: call IT."
)
RED_FROM_1: Steps = [(None, "text"), (1, "red")]
AMBER_FROM_1: Steps = [(None, "text"), (1, "orange")]
CPK: Steps = [(None, "red"), (1, "orange"), (1.33, "green")]
PER_MINUTE = "suffix: /min"
JOB = "asset, takt_job"


@dataclass
class Board:
    name: str
    title: str
    about: str
    jobs: str
    """The jobs whose assets can be chosen, as a regular expression."""
    one_asset: bool = False
    parts: list[Row | Panel] = field(default_factory=list)

    def section(self, title: str) -> None:
        self.parts.append(Row(title))

    def add(self, width: int, height: int, panel: Panel) -> None:
        """Panels fill lines that are 24 wide."""
        self.parts.append(panel.span(width).height(height))


def of(metric: str, jobs: str = "", more: str = "") -> str:
    """The metric, for the chosen site and assets."""
    matchers = ['site="$site"', 'asset=~"$asset"', jobs and f'takt_job=~"{jobs}"', more]
    return f"{metric}{{{', '.join(filter(None, matchers))}}}"


def now(metric: str, jobs: str = "", by: str = "asset") -> str:
    return f"max by ({by}) ({of(metric, jobs)})"


def highest(selector: str, by: str) -> str:
    """The highest value since the point before, so that a long period hides no peak."""
    return f"max by ({by}) (max_over_time({selector}[$__interval]) or {selector})"


def total(selector: str, by: str = "") -> str:
    return f"round(sum by ({by}) (increase({selector}[$__range])))"


def rate(selector: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({selector}[$__rate_interval]))"


def state(jobs: str = "", *, over_time: bool = False) -> str:
    """A job whose bridge has gone stays in sight for an hour, as "Takt is down"."""
    states = of("takt_state", jobs)
    present = highest(states, JOB) if over_time else f"max by ({JOB}) ({states})"
    return f"({present} or 5 * group by ({JOB}) (last_over_time({states}[1h])))"


def verdicts(jobs: str, finding: str) -> str:
    return of("takt_verdicts_total", jobs, f'verdict=~"{finding}"')


def machines(job: str) -> Panel:
    return tiles("Now", ABOUT_STATES, Series(state(job), "{{asset}}"), STATES)


def judged(title: str, job: str, words: tuple[str, str, str]) -> Panel:
    findings = zip(("ok", "unknown", "alarm"), words, ("green", "yellow", "red"), strict=True)
    series = [
        Series(f"60 * {rate(verdicts(job, it))}", word, colour) for it, word, colour in findings
    ]
    return areas(title, "Verdicts a minute, by what they found.", series, PER_MINUTE)


def with_limit(job: str, by: str, legend: str) -> list[Series]:
    return [
        Series(highest(of("takt_estimate", job), by), legend),
        Series(now("takt_estimate_limit", job), "{{asset}} limit", "red", DASHED),
    ]
