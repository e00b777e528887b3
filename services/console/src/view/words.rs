//! Times, numbers and states as people say them.

use jiff::ZonedDateTime;
use serde_json::Value;
use takt_wire::{Mode, Remark, time};

use super::View;
use crate::board::Act;
use crate::condition::Condition;

impl View<'_> {
    fn zoned(&self, time_ns: i64) -> ZonedDateTime {
        time::to_timestamp(time_ns).to_zoned_datetime(self.plant.calendar.zone.clone())
    }

    pub(super) fn clock(&self, time_ns: i64) -> String {
        self.zoned(time_ns).strftime("%H:%M:%S").to_string()
    }

    /// With as much of the date as differs from today's.
    pub(super) fn time(&self, time_ns: i64) -> String {
        let (then, now) = (self.zoned(time_ns), self.zoned(self.now_ns));
        match (then.year() == now.year(), then.date() == now.date()) {
            (_, true) => self.clock(time_ns),
            (true, _) => then.strftime("%-d %b, %H:%M").to_string(),
            _ => then.strftime("%-d %b %Y, %H:%M").to_string(),
        }
    }

    pub(super) fn exact_time(&self, time_ns: i64) -> String {
        let zoned = self.zoned(time_ns);
        zoned.strftime("%-d %b %Y, %H:%M:%S%.3f %Z").to_string()
    }

    pub(super) fn ago(&self, time_ns: i64) -> String {
        match self.now_ns.saturating_sub(time_ns) / time::SECOND {
            ..2 => "just now".into(),
            seconds => format!("{} ago", length(seconds)),
        }
    }
}

pub fn length(seconds: i64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min", seconds / 60),
        3600..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// Four digits, or all of the whole part.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        1e3..1e12 => format!("{value:.0}"),
        1e-4..1e3 => (format!("{value:.3e}").parse().unwrap_or(value) as f64).to_string(),
        _ => format!("{value:.2e}"),
    }
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => figure(number.as_f64().unwrap_or_default()),
        Value::Object(fields) => {
            let field = |(name, value)| format!("{name} {}", plain(value));
            fields.iter().map(field).collect::<Vec<_>>().join(", ")
        }
        other => other.to_string(),
    }
}

/// For Takt's own words, not for a user's name of something.
pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}

/// The name of a verdict's detail, whose last part may be a unit.
pub fn detail(name: &str) -> String {
    let (name, unit) = match name.rsplit_once('_') {
        Some((name, "s")) => (name, " (s)"),
        Some((name, "ev")) => (name, " (eV)"),
        _ => (name, ""),
    };
    sentence(&name.replace('_', " ").replace("fwhm", "FWHM")) + unit
}

pub fn label(label: &str) -> &str {
    match label {
        Remark::FALSE_ALARM => "False alarm",
        Remark::CONFIRMED => "Confirmed",
        Remark::MISSED => "Missed",
        class => class,
    }
}

pub fn meaning(mode: Mode) -> &'static str {
    match mode {
        Mode::Off => "Nothing is judged, and no alarm is raised.",
        Mode::Shadow => {
            "Verdicts are only recorded. Nobody is alerted, and the machine is told nothing."
        }
        Mode::Advisory => "Alarms and advice are published, but the machine is told nothing.",
        Mode::Auto => "Takt acts by itself: its setpoints go to the machine.",
    }
}

pub fn author(act: &Act) -> &str {
    match act.command.by.as_str() {
        "" => "Somebody over MQTT",
        name => name,
    }
}

/// What a command asked for.
pub fn deed(act: &Act) -> String {
    let command = &act.command;
    let arguments: Value = command.arguments().unwrap_or_default();
    if let Some(remark) = &act.remark {
        let said = (remark.label.iter().map(|it| label(it).to_owned()))
            .chain(remark.value.map(|it| format!("measured {}", figure(it))));
        let said = said.collect::<Vec<_>>().join(", ");
        return match (command.name == Remark::ACKNOWLEDGE, said.is_empty()) {
            (true, true) => "Acknowledged".into(),
            (true, false) => format!("Acknowledged: {}", said.to_lowercase()),
            (false, _) => format!("Labelled: {said}"),
        };
    }
    match (command.name.as_str(), plain(&arguments)) {
        ("mode", _) => format!("Mode set to {}", plain(&arguments["mode"])),
        (name, arguments) if arguments.is_empty() => format!("Command {name}"),
        (name, arguments) => format!("Command {name}: {arguments}"),
    }
}

impl Condition {
    /// Its class in the style sheet, and its word.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Dead => ("dead", "No contact"),
            Self::Alarm => ("alarm", "Alarm"),
            Self::Blind => ("blind", "Not watching"),
            Self::Known => ("known", "Last verdict: alarm"),
            Self::Unsure => ("unsure", "Cannot tell"),
            Self::Watching => ("watching", "Watching"),
            Self::Off => ("off", "Off"),
        }
    }
}
