//! Charts that fill any box: lines stretch with it, while strokes and letters keep their size.
//!
//! Roles differ in their dashes as well as their colours.

use std::fmt::Write;

use maud::{Html, html};
use takt_wire::{Chart, Finding, Role, Series};

use crate::board::{Job, TREND};

/// A measured series with no more points than this shows each as a dot.
const DOTTED: usize = 40;

struct Scale {
    low: f64,
    high: f64,
}

impl Scale {
    /// It is never empty.
    fn around(values: impl Iterator<Item = f64>, margin: f64) -> Self {
        let span = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = values.fold((f64::MAX, f64::MIN), span);
        let (low, high) = if low <= high { (low, high) } else { (0.0, 1.0) };
        let margin = match high - low > 1e-6 * high.abs().max(1e-24) {
            true => margin * (high - low),
            false => (0.05 * high.abs()).max(0.5),
        };
        Self {
            low: low - margin,
            high: high + margin,
        }
    }

    fn percent(&self, value: f64) -> f64 {
        100.0 * (value - self.low) / (self.high - self.low)
    }

    /// At most about `most` round values: where each is, and its text.
    fn ticks(&self, most: f64) -> Vec<(f64, String)> {
        let rough = (self.high - self.low) / most;
        let decade = 10f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|times| times * decade);
        let step = steps.into_iter().find(|step| *step >= rough);
        let step = step.unwrap_or(10.0 * decade);
        let decimals = (-step.log10().floor()) as usize;
        let text = |value: f64| match self.high.abs().max(self.low.abs()) {
            _ if value == 0.0 => "0".into(),
            1e-4..1e7 => format!("{value:.decimals$}").replace('-', "−"),
            _ => format!("{value:.1e}").replace('-', "−"),
        };
        ((self.low / step).ceil() as i64..=(self.high / step).floor() as i64)
            .map(|at| (self.percent(at as f64 * step), text(at as f64 * step)))
            .collect()
    }
}

fn at(percent: f64) -> String {
    format!("{percent:.2}%")
}

/// The points are in percent, from the lower left.
fn path(points: impl Iterator<Item = (f64, f64)>, joined: bool) -> String {
    let mut path = String::new();
    for (x, y) in points {
        let verb = if joined && !path.is_empty() { 'L' } else { 'M' };
        let dot = if verb == 'M' { "h.001" } else { "" };
        let _ = write!(path, "{verb}{x:.2} {:.2}{dot}", 100.0 - y);
    }
    path
}

fn stretched(paths: Html) -> Html {
    html! { svg.lines viewBox="0 0 100 100" preserveAspectRatio="none" { (paths) } }
}

/// The first series of each name, and its class.
fn legend(chart: &Chart) -> Vec<(&Series, String)> {
    let mut legend: Vec<(&Series, String)> = Vec::new();
    for series in &chart.series {
        if legend.iter().all(|(first, _)| first.name != series.name) {
            let role = match series.role {
                Role::Measured => "measured",
                Role::Expected => "expected",
                Role::Limit => "limit",
                Role::Planned => "planned",
            };
            let again = legend.iter().any(|(first, _)| first.role == series.role);
            legend.push((
                series,
                format!("{role}{}", if again { " second" } else { "" }),
            ));
        }
    }
    legend
}

/// A small one has fewer ticks, and neither a legend nor names of axes.
pub fn figure(chart: &Chart, small: bool) -> Html {
    let points = || chart.series.iter().flat_map(Series::points);
    let xs = points().map(|(x, _)| *x).chain(chart.mark).map(f64::from);
    let (xs, ys) = (
        Scale::around(xs, 0.015),
        Scale::around(points().map(|(_, y)| f64::from(*y)), 0.08),
    );
    let line = |series: &Series, joined| {
        let place = |(x, y): &(f32, f32)| (xs.percent((*x).into()), ys.percent((*y).into()));
        path(series.points().iter().map(place), joined)
    };
    let legend = legend(chart);
    let paths = html! {
        @for (first, class) in legend.iter().rev() {
            @for series in chart.series.iter().filter(|series| series.name == first.name) {
                path class=(class) d=(line(series, true)) {}
                @if series.role == Role::Measured && series.points().len() <= DOTTED {
                    path class={ (class) " dots" } d=(line(series, false)) {}
                }
            }
        }
    };
    html! {
        figure.chart.small[small] {
            figcaption { (chart.title) @if !chart.y_label.is_empty() { " " span { (chart.y_label) } } }
            svg.plot role="img" aria-label=(chart.title) {
                @for (y, text) in ys.ticks(if small { 5.5 } else { 8.0 }) {
                    line.rule x1="0" x2="100%" y1=(at(100.0 - y)) y2=(at(100.0 - y)) {}
                    text.y x="0" dx="-.6em" y=(at(100.0 - y)) { (text) }
                }
                line.axis x1="0" x2="100%" y1="100%" y2="100%" {}
                @for (x, text) in xs.ticks(if small { 6.0 } else { 9.0 }) {
                    text.x x=(at(x)) y="100%" dy="1.5em" { (text) }
                }
                @if let Some(x) = chart.mark.map(|x| at(xs.percent(x.into()))) {
                    line.mark x1=(x) x2=(x) y1="0" y2="100%" {}
                    @if !small { text.mark x=(x) y="0" dy="-.35em" { "▼" } }
                }
                (stretched(paths))
            }
            @if !small {
                p.x-label { (chart.x_label) }
                ul.legend {
                    @for (series, class) in &legend {
                        li { svg aria-hidden="true" { line class=(class) x1="0" x2="100%" y1="50%" y2="50%" {} } (series.name) }
                    }
                    @if chart.mark.is_some() { li { span.mark { "▼" } "alarm" } }
                }
            }
        }
    }
}

/// The latest verdicts, with a triangle where alarms begin.
pub fn trend(job: &Job) -> Html {
    let figures = (job.trend.values()).filter_map(|(figure, finding)| Some(((*figure)?, *finding)));
    let figures: Vec<_> = figures.collect();
    // A score is drawn from 0 to 1 at least, so that its noise does not look like news.
    let scores = job
        .latest
        .as_ref()
        .is_some_and(|it| it.value.is_none() && it.score.is_some());
    let span = [0.0, 1.0].into_iter().filter(|_| scores);
    let ys = Scale::around(figures.iter().map(|(figure, _)| *figure).chain(span), 0.15);
    let room = figures.len().clamp(10, TREND);
    let place = |at: usize| {
        let x = 100.0 * (room - figures.len() + at) as f64 / (room - 1) as f64;
        (x, ys.percent(figures[at].0))
    };
    let is_alarm = |at: usize| figures[at].1 == Finding::Alarm;
    let alarms = (0..figures.len()).filter(|at| is_alarm(*at) && (*at == 0 || !is_alarm(at - 1)));
    html! {
        svg.trend aria-hidden="true" {
            line.rule x1="0" x2="100%" y1="100%" y2="100%" {}
            (stretched(html! {
                path.measured d=(path((0..figures.len()).map(place), true)) {}
                path.measured.dots d=(path(figures.len().checked_sub(1).map(place).into_iter(), false)) {}
            }))
            @for (x, y) in alarms.map(place) { text.mark x=(at(x)) y=(at(100.0 - y)) dy=".3em" { "▲" } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_numbers_give_a_small_drawing_with_finite_places() {
        let odd = [0.0, 1.0, 1.000_001, -1e-40, f32::MAX, f32::MIN, f32::NAN];
        for (a, b) in odd.into_iter().flat_map(|a| odd.map(|b| (a, b))) {
            let chart = Chart {
                series: vec![Series::new("", Role::Measured, [(a, b), (b, a)])],
                ..Chart::default()
            };
            let svg = figure(&chart, false).into_string();
            let sound = !svg.contains("NaN") && !svg.contains("inf") && svg.len() < 4000;
            assert!(sound, "{a} {b}: {svg}");
        }
    }

    #[test]
    fn ticks_are_round_and_in_their_places() {
        let scale = Scale::around([-0.1, 0.3].into_iter(), 0.0);
        let ticks = scale.ticks(3.0).into_iter();
        let ticks: Vec<_> = ticks
            .map(|(place, text)| format!("{text}@{place:.0}"))
            .collect();
        assert_eq!(ticks, ["0@25", "0.2@75"]);
    }
}
