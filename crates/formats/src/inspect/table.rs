//! A recording's timing and columns, in short.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;
use takt_wire::time;

use super::short;
use crate::error::quoted;
use crate::table::{Field, Table, Values};
use crate::{Error, Timing, number};

const SHOWN_TEXTS: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct TableSummary {
    format: &'static str,
    rows: usize,
    time_column: Option<String>,
    rate_hz: Option<f64>,
    duration_s: Option<f64>,
    start: Option<String>,
    /// Why the rows cannot be placed in time.
    timing_problem: Option<String>,
    columns: Vec<ColumnSummary>,
}

#[derive(Debug, Serialize)]
struct ColumnSummary {
    name: String,
    missing: usize,
    #[serde(flatten)]
    holds: Holds,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Holds {
    Number {
        min: f64,
        mean: f64,
        max: f64,
    },
    Text {
        distinct: usize,
        examples: Vec<String>,
        /// What keeps a column with numbers in it from being one of numbers.
        problem: Option<String>,
    },
    Time,
}

/// An error's line and cause, where the file is already named.
fn without_path(error: &Error) -> String {
    match error.line {
        Some(line) => format!("line {line}: {}", error.cause),
        None => error.cause.clone(),
    }
}

impl TableSummary {
    pub fn of(table: &Table, timing: &Timing) -> Result<Self, Error> {
        let clock = timing.clock(table)?;
        let mut summary = Self {
            format: table.format,
            rows: table.rows(),
            time_column: clock.map(|clock| table.fields[clock.time].name.clone()),
            ..Self::default()
        };
        match timing.place(table, clock) {
            Ok(placed) => {
                let (first, last) = (placed.time_ns[0], placed.time_ns[table.rows() - 1]);
                summary.rate_hz = Some(placed.rate_hz);
                summary.duration_s = Some(time::to_seconds(last - first));
                // Times that count from the start of a recording would show as days in 1970.
                let dated = time::to_seconds(first) > 365.0 * 86_400.0;
                summary.start = dated.then(|| time::to_timestamp(first).to_string());
            }
            Err(why) => summary.timing_problem = Some(without_path(&why)),
        }
        let placed = clock.filter(|_| summary.rate_hz.is_some());
        let tags = table.fields.iter().enumerate();
        let tags = tags.filter(|(place, _)| !placed.is_some_and(|clock| clock.uses(*place)));
        summary.columns = tags.map(|(_, field)| ColumnSummary::of(field)).collect();
        Ok(summary)
    }
}

impl ColumnSummary {
    fn of(field: &Field) -> Self {
        let (missing, holds) = match &field.values {
            Values::Numbers(numbers) => {
                let good = || numbers.iter().copied().filter(|n| n.is_finite());
                let holds = Holds::Number {
                    min: good().fold(f64::NAN, f64::min),
                    mean: good().sum::<f64>() / good().count() as f64,
                    max: good().fold(f64::NAN, f64::max),
                };
                (numbers.len() - good().count(), holds)
            }
            Values::Texts(texts, why) => {
                let mut seen = HashSet::new();
                let filled = || texts.iter().filter(|text| !text.is_empty());
                let distinct: Vec<&str> = filled().filter(|text| seen.insert(*text)).collect();
                let numbers = filled().filter(|text| number::is_number(text)).count();
                let holds = Holds::Text {
                    distinct: distinct.len(),
                    examples: distinct
                        .iter()
                        .take(SHOWN_TEXTS)
                        .map(|&t| t.into())
                        .collect(),
                    problem: (2 * numbers >= texts.len()).then(|| without_path(why)),
                };
                (texts.len() - filled().count(), holds)
            }
            Values::Times(times) => (
                times.iter().filter(|t| **t == i64::MIN).count(),
                Holds::Time,
            ),
        };
        Self {
            name: field.name.clone(),
            missing,
            holds,
        }
    }
}

impl fmt::Display for TableSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} rows", self.format, self.rows)?;
        if let (Some(rate_hz), Some(duration_s)) = (self.rate_hz, self.duration_s) {
            write!(f, " at {} Hz over {} s", short(rate_hz), short(duration_s))?;
        }
        if let Some(start) = &self.start {
            write!(f, " from {start}")?;
        }
        if let Some(problem) = &self.timing_problem {
            write!(f, "\nThe rate is unknown: {problem}")?;
        }
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table.set_header(["column", "type", "missing", "values"]);
        for column in &self.columns {
            let (kind, values) = match &column.holds {
                Holds::Number { mean, .. } if mean.is_nan() => ("number", String::new()),
                Holds::Number { min, mean, max } => {
                    let [min, mean, max] = [*min, *mean, *max].map(short);
                    ("number", format!("{min} to {max}, mean {mean}"))
                }
                Holds::Text {
                    problem: Some(problem),
                    ..
                } => ("text", problem.clone()),
                Holds::Text {
                    distinct, examples, ..
                } => {
                    let examples: Vec<_> = examples.iter().map(|text| quoted(text)).collect();
                    (
                        "text",
                        format!("{distinct} distinct: {}", examples.join(", ")),
                    )
                }
                Holds::Time => ("time", String::new()),
            };
            let name = column.name.replace(char::is_control, " ");
            table.add_row([name, kind.into(), column.missing.to_string(), values]);
        }
        write!(f, "\n\n{}", table.trim_fmt())
    }
}
