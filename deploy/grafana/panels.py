"""The few kinds of panel that the dashboards use, built with Grafana's foundation SDK.

A figure for "now" is an instant query, and lines never bridge a gap, so a machine that has
fallen silent never shows its last value. Every state has a word as well as a colour.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.builders.common import (
    GraphThresholdsStyleConfig,
    ReduceDataOptions,
    StackingConfig,
    VizLegendOptions,
    VizTooltipOptions,
)
from grafana_foundation_sdk.builders.dashboard import DashboardLink, FieldColor, ThresholdsConfig
from grafana_foundation_sdk.builders.prometheus import Dataquery
from grafana_foundation_sdk.models import common, dashboard
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = dashboard.DataSourceRef("prometheus", "${datasource}")
Panel = stat.Panel | bargauge.Panel | statetimeline.Panel | table.Panel | timeseries.Panel
P = TypeVar("P", bound=Panel)

Words = Mapping[int, tuple[str, str]]
"""For each value of a gauge, its word and its colour."""
Steps = Sequence[tuple[float | None, str]]
"""Each colour, and the value from which it holds."""
PLAIN: Steps = [(None, "text")]


@dataclass(frozen=True)
class Series:
    expr: str
    legend: str
    colour: str | None = None
    style: Mapping[str, object] = field(default_factory=dict)
    """Options of the field, by their names in Grafana."""


DASHED = {"custom.lineStyle": {"fill": "dash", "dash": [8, 8]}, "custom.showPoints": "never"}
POINTS = {"custom.drawStyle": "points", "custom.pointSize": 4}


def mapping(words: Words) -> dashboard.ValueMap:
    return dashboard.ValueMap(
        {
            str(value): dashboard.ValueMappingResult(word, colour, index=index)
            for index, (value, (word, colour)) in enumerate(words.items())
        }
    )


def _thresholds(steps: Steps) -> ThresholdsConfig:
    return (
        ThresholdsConfig()
        .mode(dashboard.ThresholdsMode.ABSOLUTE)
        .steps([dashboard.Threshold(value, colour) for value, colour in steps])
    )


def _options(style: Mapping[str, object]) -> list[dashboard.DynamicConfigValue]:
    return [dashboard.DynamicConfigValue(name, value) for name, value in style.items()]


def _fill(panel: P, title: str, about: str, series: Sequence[Series], *, now: bool) -> P:
    panel.title(title).description(about).datasource(SOURCE)
    for name, one in zip("ABCDEFGH", series, strict=False):
        query = Dataquery().ref_id(name).datasource(SOURCE).expr(one.expr).legend_format(one.legend)
        if isinstance(panel, table.Panel):
            query.format(PromQueryFormat.TABLE)
        panel.with_target(query.instant() if now else query.range())
        colour = {"color": {"mode": "fixed", "fixedColor": one.colour}} if one.colour else {}
        if style := _options({**colour, **one.style}):
            if isinstance(panel, table.Panel):
                panel.override_by_name(one.legend, style)
            else:
                panel.override_by_query(name, style)
    return panel


def _latest() -> ReduceDataOptions:
    return ReduceDataOptions().calcs(["last"])


def figure(
    title: str, about: str, expr: str, unit: str = "none", steps: Steps = PLAIN, decimals: int = 0
) -> stat.Panel:
    """One large number."""
    return (
        _fill(stat.Panel(), title, about, [Series(expr, title)], now=True)
        .reduce_options(_latest())
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_mode(common.BigValueColorMode.VALUE)
        .color_scheme(FieldColor().mode(dashboard.FieldColorModeId.THRESHOLDS))
        .thresholds(_thresholds(steps))
        .unit(unit)
        .decimals(decimals)
        .no_value("No data")
    )


def tiles(title: str, about: str, series: Series, words: Words, link: str = "") -> stat.Panel:
    """A coloured tile with a word for each series."""
    named = "{{" in series.legend
    panel = (
        _fill(stat.Panel(), title, about, [series], now=True)
        .reduce_options(_latest())
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_mode(common.BigValueColorMode.BACKGROUND_SOLID)
        .text_mode(common.BigValueTextMode("value_and_name" if named else "value"))
        .justify_mode(common.BigValueJustifyMode.CENTER)
        .wide_layout(False)
        .thresholds(_thresholds([(None, "transparent")]))
        .mappings([mapping(words)])
        .no_value("Nothing reported")
    )
    return panel.data_links([DashboardLink("Open this machine").url(link)]) if link else panel


def timeline(title: str, about: str, series: Series, words: Words) -> statetimeline.Panel:
    """A coloured band over time for each series."""
    return (
        _fill(statetimeline.Panel(), title, about, [series], now=False)
        .color_scheme(FieldColor().mode(dashboard.FieldColorModeId.FIXED).fixed_color("text"))
        .mappings([mapping(words)])
        .merge_values(True)
        .show_value(common.VisibilityMode.AUTO)
        .fill_opacity(80)
        .per_page(20)
        .legend(_legend())
    )


def bars(
    title: str, about: str, series: Series, unit: str, steps: Steps, full: float | None = None
) -> bargauge.Panel:
    """A horizontal bar for each series."""
    panel = (
        _fill(bargauge.Panel(), title, about, [series], now=True)
        .reduce_options(_latest())
        .orientation(common.VizOrientation.HORIZONTAL)
        .display_mode(common.BarGaugeDisplayMode.BASIC)
        .name_placement(common.BarGaugeNamePlacement.LEFT)
        .sizing(common.BarGaugeSizing.MANUAL)
        .min_viz_height(20)
        .max_viz_height(40)
        .color_scheme(FieldColor().mode(dashboard.FieldColorModeId.THRESHOLDS))
        .thresholds(_thresholds(steps))
        # A single bar would otherwise go without its name.
        .display_name(series.legend.replace("{{", "${__field.labels.").replace("}}", "}"))
        .unit(unit)
        .decimals(0)
        .min(0)
        .no_value("No data")
    )
    return panel if full is None else panel.max(full)


def _legend() -> VizLegendOptions:
    return (
        VizLegendOptions()
        .show_legend(True)
        .display_mode(common.LegendDisplayMode.LIST)
        .placement(common.LegendPlacement.BOTTOM)
    )


def lines(
    title: str, about: str, series: Sequence[Series], unit: str, steps: Steps | None = None
) -> timeseries.Panel:
    """Values over time. `steps` are drawn as dashed lines."""
    panel = (
        _fill(timeseries.Panel(), title, about, series, now=False)
        .color_scheme(FieldColor().mode(dashboard.FieldColorModeId.PALETTE_CLASSIC))
        .line_interpolation(common.LineInterpolation.STEP_AFTER)
        .line_width(2)
        .span_nulls(False)
        .legend(_legend())
        .tooltip(
            VizTooltipOptions()
            .mode(common.TooltipDisplayMode.MULTI)
            .sort(common.SortOrder.DESCENDING)
        )
        .unit(unit)
    )
    if steps:
        dashed = GraphThresholdsStyleConfig().mode(common.GraphThresholdsStyleMode.DASHED)
        highest = max(value or 0 for value, _ in steps)
        panel.thresholds(_thresholds(steps)).thresholds_style(dashed)
        panel.axis_soft_min(0).axis_soft_max(1.2 * highest)
    return panel


def areas(title: str, about: str, series: Sequence[Series], unit: str) -> timeseries.Panel:
    """Rates over time, one on top of the other."""
    stacked = StackingConfig().mode(common.StackingMode.NORMAL)
    return lines(title, about, series, unit).stacking(stacked).fill_opacity(50).line_width(1).min(0)


def listing(
    title: str, about: str, labels: Mapping[str, str], columns: Sequence[Series]
) -> table.Panel:
    """A row for each set of `labels`, which are given with their headings."""
    values = {f"Value #{name}": one.legend for name, one in zip("ABCDEFGH", columns, strict=False)}
    if len(columns) == 1:
        # Grafana names the column after its query only when there are several.
        values = {"Value": columns[0].legend}
    headings = {**labels, **values}
    organise = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    return (
        _fill(table.Panel(), title, about, columns, now=True)
        .with_transformation(dashboard.DataTransformerConfig("merge", options={}))
        .with_transformation(dashboard.DataTransformerConfig("organize", options=organise))
        .filterable(True)
    )
