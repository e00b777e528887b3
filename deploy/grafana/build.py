"""Writes dashboards/*.json, or the same files into the folder given.

tests/run python deploy/grafana/build.py
"""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import (
    AnnotationQuery,
    Dashboard,
    DashboardLink,
    DatasourceVariable,
    QueryVariable,
    Row,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard

from boards import control, it, machining, plant, quality
from boards.common import JOB, Board, now
from panels import SOURCE

# The SDK has no names for these options of a Prometheus annotation.
ANNOTATION = {
    "useValueForTime": True,
    "step": "15s",
    "titleFormat": "Alarm",
    "textFormat": "{{asset}}: {{takt_job}}",
    "tagKeys": "asset,takt_job",
}


def variable(name: str, label: str, selector: str) -> QueryVariable:
    return (
        QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({selector}, {name})")
        .refresh(dashboard.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(dashboard.VariableSort.NATURAL_ASC)
    )


def build(board: Board) -> str:
    asset = variable("asset", "Machine", f'takt_mode{{site="$site", takt_job=~"{board.jobs}"}}')
    if not board.one_asset:
        everything = dashboard.VariableOption(True, ["All"], ["$__all"])
        asset.multi(True).include_all(True).all_value(".+").current(everything)
    alarms = (
        AnnotationQuery()
        .name("Alarms")
        .datasource(SOURCE)
        .icon_color("red")
        .enable(board.name != "it")
        .expr(f"1000 * {now('takt_last_alarm_timestamp_seconds', board.jobs, JOB)}")
    )
    others = DashboardLink("Takt").type(dashboard.DashboardLinkType.DASHBOARDS).tags(["takt"])
    page = (
        Dashboard(f"Takt: {board.title}")
        .uid(f"takt-{board.name}")
        .description(board.about)
        .tags(["takt"])
        .time("now-1h", "now")
        .refresh("10s")
        .tooltip(dashboard.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True))
        .annotation(alarms)
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("site", "Site", "takt_ready"))
        .with_variable(asset)
    )
    for number, part in enumerate(board.parts, start=1):
        if isinstance(part, Row):
            page.with_row(part.id(number))
        else:
            page.with_panel(part.id(number))
    plain = json.loads(JSONEncoder().encode(page.build()))
    plain["annotations"]["list"][0].update(ANNOTATION)
    return json.dumps(plain, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "dashboards"
    for board in [module.build() for module in (plant, machining, quality, control, it)]:
        (folder / f"{board.name}.json").write_text(build(board), encoding="utf-8")
