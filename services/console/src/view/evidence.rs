//! The parts of an alarm's page that are drawn from its dossier.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Html, html};
use takt_wire::{Chart, Evidence, Mode, Role, Samples, Series, Setpoint, Value, time};

use super::{chart, links, words};
use crate::board::Alarm;
use crate::dossier::Dossier;
use crate::readings::{Readings, value};

/// How far before the alarm the readings may begin. The second is the default.
pub(crate) const SPANS_S: [u32; 4] = [5, 30, 300, 3600];
const CHARTS: usize = 16;
const STEADY_TAGS: usize = 40;
/// Beyond this many, bad values no longer break a line.
const BREAKS: usize = 20;

#[derive(Default)]
pub(crate) struct Behind {
    pub evidence: Html,
    pub readings: Html,
    pub setpoints: Html,
}

impl Behind {
    pub fn draw(alarm: &Alarm, dossier: Dossier, before_s: u32) -> Self {
        let link = links::alarm(&alarm.id);
        Self {
            evidence: html! {
                section #evidence.card.stack {
                    h2 { "Evidence" }
                    @match (&dossier.evidence, &dossier.trouble) {
                        (Some(found), _) => (evidence(found)),
                        (None, None) => p.empty { "None is kept for this alarm." },
                        (None, Some(why)) => p.empty { "It cannot be read now: " (why) },
                    }
                }
            },
            readings: html! {
                // An analyser or a camera may have no tags at all.
                @let needless = dossier.evidence.is_some() && dossier.readings.tags.is_empty() && dossier.shortfall().is_none();
                section #readings.card.stack hidden[needless && before_s == SPANS_S[1]] {
                    div.title {
                        h2 { "Readings" }
                        nav.segments.slim aria-label="Time before the alarm" {
                            @for span_s in SPANS_S {
                                a href={ (link) "?seconds=" (span_s) "#readings" } aria-current=[(span_s == before_s).then_some("true")] {
                                    (words::length(span_s.into()))
                                }
                            }
                        }
                    }
                    @match dossier.shortfall() {
                        None if dossier.readings.tags.is_empty() => p.empty { "There are no readings of tags from that time." },
                        None => {
                            (readings(&dossier.readings, alarm.time_ns()))
                            p.foot {
                                span { "In seconds from the alarm." }
                                a href={ (link) "/readings.csv?seconds=" (before_s) } { "Download as CSV" }
                            }
                        },
                        Some(why) => p.empty { (words::sentence(why)) },
                    }
                }
            },
            setpoints: setpoints(alarm, &dossier.setpoints),
        }
    }
}

fn evidence(evidence: &Evidence) -> Html {
    html! {
        @if !evidence.image_png.is_empty() {
            img.picture alt="The image that was judged" src={ "data:image/png;base64," (BASE64_STANDARD.encode(&evidence.image_png)) };
        }
        @for chart in &evidence.charts { (chart::figure(chart, false)) }
    }
}

fn setpoints(alarm: &Alarm, setpoints: &[(Setpoint, Option<String>)]) -> Html {
    let verb = match alarm.mode {
        Mode::Auto => "Issued",
        Mode::Advisory => "Advised",
        Mode::Shadow | Mode::Off => "Would have issued",
    };
    html! {
        @for (setpoint, fate) in setpoints {
            p {
                (verb) " " code { (setpoint.name) " = " (words::figure(setpoint.value)) } ". "
                @match fate {
                    Some(fate) => (fate),
                    None if alarm.mode == Mode::Auto => "No answer from the machine was found.",
                    None => "The machine was told nothing.",
                }
            }
        }
        @if setpoints.is_empty() { p { "No setpoint went with this alarm." } }
    }
}

/// A chart for each tag whose number moves, and a line for each of the others.
fn readings(readings: &Readings, alarm_ns: i64) -> Html {
    let moves = |(_, tag): &(&String, &Samples)| {
        let mut numbers = tag.columns[0].numbers.iter().filter(|it| it.is_finite());
        let first = numbers.next();
        numbers.any(|number| Some(number) != first)
    };
    let (moving, steady): (Vec<_>, Vec<_>) = readings.tags.iter().partition(moves);
    let unseen = moving.len().saturating_sub(CHARTS) + steady.len().saturating_sub(STEADY_TAGS);
    let at_the_alarm = |tag: &Samples| {
        let rows = tag.time_ns.partition_point(|time_ns| *time_ns <= alarm_ns);
        match value(tag, rows.saturating_sub(1)) {
            Value::Number(number) => number.to_string(),
            Value::Text(text) => format!("{text:.200}"),
            Value::Bad => "no good value".into(),
        }
    };
    html! {
        div.multiples { @for (name, tag) in moving.iter().take(CHARTS) { (chart::figure(&course(name, tag, alarm_ns), true)) } }
        @if !steady.is_empty() {
            dl { @for (name, tag) in steady.iter().take(STEADY_TAGS) { dt { (name) } dd { (at_the_alarm(tag)) } } }
        }
        @if unseen > 0 { p.muted { "The download has " (words::count(unseen, "more tag")) "." } }
    }
}

fn course(name: &str, tag: &Samples, alarm_ns: i64) -> Chart {
    let point = |(time_ns, number): (&i64, &f64)| {
        (time::to_seconds(time_ns - alarm_ns) as f32, *number as f32)
    };
    let points: Vec<_> = tag
        .time_ns
        .iter()
        .zip(&tag.columns[0].numbers)
        .map(point)
        .collect();
    let runs = points.splitn(BREAKS, |(_, number)| !number.is_finite());
    Chart {
        title: name.into(),
        series: runs
            .map(|run| Series::new(name, Role::Measured, run.iter().copied()))
            .collect(),
        mark: Some(0.0),
        ..Chart::default()
    }
}
