//! Places a table's rows in time.
//!
//! What the file states goes before the options, and the unit of a numeric time is never guessed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use takt_wire::time::{self, SECOND};

use crate::error::{Flaw, quoted};
use crate::table::{Field, Table, Values};
use crate::{Error, date, name, number};

const TIME_NAMES: [&str; 8] = [
    "time",
    "timestamp",
    "datetime",
    "date/time",
    "timeutc",
    "zeit",
    "时间",
    "时间戳",
];
const DATE_NAMES: [&str; 3] = ["date", "datum", "日期"];
/// A step of more than this many usual steps is a gap.
const GAP_STEPS: f64 = 2.5;

/// How a recording's rows are placed in time.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
pub struct Timing {
    /// Rows a second, for recordings without a time column
    #[arg(long, value_name = "HZ")]
    pub rate: Option<f64>,
    /// The column that holds each row's time, if it is not named `time`
    #[arg(long, value_name = "COLUMN")]
    pub time_column: Option<String>,
    /// The unit of a numeric time column that does not state its own
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<TimeUnit>,
    /// Whether the day or the month comes first in dates such as 01/02/2027
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    Ns,
    Us,
    Ms,
    S,
    Min,
    H,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

impl TimeUnit {
    fn spelled(word: &str) -> Option<Self> {
        Some(match word.to_lowercase().as_str() {
            "ns" | "nanoseconds" => Self::Ns,
            "us" | "µs" | "μs" | "microseconds" => Self::Us,
            "ms" | "msec" | "millis" | "milliseconds" | "毫秒" => Self::Ms,
            "s" | "sec" | "secs" | "seconds" | "秒" => Self::S,
            "min" | "minutes" => Self::Min,
            "h" | "hours" => Self::H,
            _ => return None,
        })
    }

    /// Splits `time_s`, `Time/s` or `Time [ms]` into the name and the unit.
    fn split(name: &str) -> (&str, Option<Self>) {
        if let (name, Some(unit)) = name::split_unit(name) {
            return (name, Self::spelled(unit));
        }
        name.rsplit_once(['_', ' ', '/'])
            .and_then(|(name, unit)| Some((name, Some(Self::spelled(unit)?))))
            .unwrap_or((name, None))
    }

    fn to_ns(self, count: f64) -> i64 {
        let time_ns = count
            * match self {
                Self::Ns => 1.0,
                Self::Us => 1e3,
                Self::Ms => 1e6,
                Self::S => 1e9,
                Self::Min => 60e9,
                Self::H => 3600e9,
            };
        if time_ns.is_nan() {
            i64::MIN
        } else if time_ns.abs() < 1e15 {
            time_ns.round() as i64
        } else {
            // An `f64` holds a time since 1970 to the microsecond: the rest is noise.
            ((time_ns / 1e3).round() as i64).saturating_mul(1000)
        }
    }
}

/// Where a table's rows lie in time.
pub(crate) struct Placed {
    pub time_ns: Vec<i64>,
    pub rate_hz: f64,
    pub timed: bool,
}

/// The fields that say when each row was measured.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub time: usize,
    /// Beside a time of day.
    pub date: Option<usize>,
}

impl Clock {
    pub fn uses(self, field: usize) -> bool {
        self.time == field || self.date == Some(field)
    }
}

impl Timing {
    /// These options, and where they are silent those that a model remembers.
    pub fn or(&self, remembered: &Self) -> Self {
        // A rate says that the files are not timed as the model's were.
        let silent = Self::default();
        let columns = if self.rate.is_some() {
            &silent
        } else {
            remembered
        };
        Self {
            rate: self.rate.or(remembered.rate),
            time_column: self.time_column.clone().or(columns.time_column.clone()),
            time_unit: self.time_unit.or(columns.time_unit),
            date_order: self.date_order.or(remembered.date_order),
        }
    }

    pub(crate) fn is_time_name(&self, name: &str) -> bool {
        if let Some(wanted) = &self.time_column {
            return name::answers_to(name, wanted);
        }
        let (name, unit) = TimeUnit::split(name);
        TIME_NAMES.contains(&name::fold(name).as_str()) || name == "t" && unit.is_some()
    }

    pub(crate) fn clock(&self, table: &Table) -> Result<Option<Clock>, Error> {
        let fields = &table.fields;
        let find = |test: &dyn Fn(&Field) -> bool| fields.iter().position(test);
        let named = |field: &Field| self.is_time_name(&field.name);
        let is_date = |field: &Field| DATE_NAMES.contains(&name::fold(&field.name).as_str());
        let date = find(&|field| is_date(field) && holds_instants(field));
        let time = match &self.time_column {
            Some(wanted) => {
                let found = name::find(fields.iter().map(|field| &field.name[..]), wanted);
                Some(found.map_err(|cause| Error::new(&table.path, cause))?)
            }
            None => find(&|field| named(field) && holds_instants(field))
                .or(find(&named))
                .or(find(&holds_instants).filter(|_| self.rate.is_none())),
        };
        Ok(time.map(|time| Clock {
            time,
            date: date.filter(|_| !holds_instants(&fields[time])),
        }))
    }

    pub(crate) fn place(&self, table: &Table, clock: Option<Clock>) -> Result<Placed, Error> {
        let refuse = |cause: &str| Error::new(&table.path, cause);
        if self.rate.is_some_and(|rate| !(1e-6..=1e9).contains(&rate)) {
            return Err(refuse(
                "the rate must lie between 0.000001 and 1000000000 Hz",
            ));
        }
        let at_rate = |ticks: &[f64], otherwise: &str| {
            check_direction(table, ticks)?;
            let rate_hz = self.rate.ok_or_else(|| refuse(otherwise))?;
            let time_ns = paced(table.rows(), ticks, rate_hz);
            let too_long = "at this rate the recording would last for centuries";
            match time_ns
                .last()
                .is_some_and(|last| time::VALID.contains(last))
            {
                true => Ok(Placed {
                    time_ns,
                    rate_hz,
                    timed: false,
                }),
                false => Err(refuse(too_long)),
            }
        };
        let Some(clock) = clock else {
            return at_rate(
                &[],
                "there is no column \"time\"; give --rate HZ or --time-column",
            );
        };
        let field = &table.fields[clock.time];
        let column = quoted(&field.name);
        let time_ns = match (&field.values, self.unit(field)) {
            (Values::Numbers(counts), None) => {
                let fix = "give --time-unit (such as s or ms) or --rate HZ";
                return at_rate(
                    counts,
                    &format!("column {column} does not state its unit; {fix}"),
                );
            }
            (Values::Numbers(counts), Some(unit)) => {
                counts.iter().map(|n| unit.to_ns(*n)).collect()
            }
            (Values::Times(times), _) => times.clone(),
            (Values::Texts(texts, why), _) if texts.iter().take(2).any(number::is_number) => {
                return Err(why.clone());
            }
            (Values::Texts(texts, _), _) => {
                let times = match clock.date.map(|date| &table.fields[date].values) {
                    Some(Values::Texts(dates, _)) => {
                        let both = dates
                            .iter()
                            .zip(texts)
                            .map(|(day, at)| [day, " ", at].concat());
                        date::read_all(both.collect::<csv::StringRecord>().iter(), self.date_order)
                    }
                    _ => date::read_all(texts.iter(), self.date_order),
                };
                times.map_err(|flaw| table.blame(field, flaw))?
            }
        };
        let time_ns = made_valid(time_ns).map_err(|flaw| table.blame(field, flaw))?;
        let ticks: Vec<f64> = time_ns.iter().map(|t| (t - time_ns[0]) as f64).collect();
        check_direction(table, &ticks)?;
        let repeats = time_ns.windows(2).filter(|pair| pair[0] == pair[1]).count();
        match usual_step(&ticks).filter(|_| 2 * repeats + 2 < ticks.len() || repeats == 0) {
            Some(step_ns) => Ok(Placed {
                time_ns,
                rate_hz: SECOND as f64 / step_ns,
                timed: true,
            }),
            None => {
                let cause =
                    format!("column {column} does not advance from row to row; give --rate HZ");
                at_rate(&ticks, &cause)
            }
        }
    }

    fn unit(&self, field: &Field) -> Option<TimeUnit> {
        let stated = field.unit.as_deref().and_then(TimeUnit::spelled);
        let (_, in_name) = TimeUnit::split(&field.name);
        let as_name = TimeUnit::spelled(&field.name);
        stated.or(in_name).or(self.time_unit).or(as_name)
    }
}

fn holds_instants(field: &Field) -> bool {
    match &field.values {
        Values::Numbers(_) => false,
        Values::Texts(texts, _) => texts.get(0).is_some_and(date::is_dated),
        Values::Times(_) => true,
    }
}

/// Times before a trigger are negative: such a recording is moved to begin at 0.
fn made_valid(mut times: Vec<i64>) -> Result<Vec<i64>, Flaw> {
    let flaw = |row, cause: &str| Flaw {
        row,
        cause: cause.into(),
    };
    if let Some(row) = times.iter().position(|time_ns| *time_ns == i64::MIN) {
        return Err(flaw(row, "the time is missing"));
    }
    let earliest = times.iter().copied().fold(0, i64::min);
    for (row, time_ns) in times.iter_mut().enumerate() {
        *time_ns = time_ns.saturating_sub(earliest);
        if !time::VALID.contains(time_ns) {
            return Err(flaw(
                row,
                "the time lies past the year 2200; is its unit right?",
            ));
        }
    }
    Ok(times)
}

/// A step back here and there is for the jobs to judge.
fn check_direction(table: &Table, ticks: &[f64]) -> Result<(), Error> {
    let rises = ticks.windows(2).filter(|pair| pair[0] < pair[1]).count();
    let falls = ticks.windows(2).filter(|pair| pair[0] > pair[1]).count();
    match falls > rises {
        true => Err(Error::new(
            &table.path,
            "the times run backwards; sort the rows from oldest to newest",
        )),
        false => Ok(()),
    }
}

/// The longest step forward that is no gap.
fn longest_step(ticks: &[f64]) -> Option<f64> {
    let steps = ticks.windows(2).map(|pair| pair[1] - pair[0]);
    let mut steps: Vec<f64> = steps.filter(|step| *step > 0.0).collect();
    let middle = steps.len().checked_sub(1)? / 2;
    Some(GAP_STEPS * *steps.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The mean step outside gaps. A median would be off where times are rounded, as in 3, 3, 4 ms.
fn usual_step(ticks: &[f64]) -> Option<f64> {
    let usual = 0.0..=longest_step(ticks)?;
    let steps = ticks.windows(2).map(|pair| pair[1] - pair[0]);
    let steps = steps.filter(|step| usual.contains(step));
    Some(steps.clone().sum::<f64>() / steps.count() as f64)
}

/// Times from 0 at a steady rate, which keep the gaps that `ticks` of any unit show.
fn paced(rows: usize, ticks: &[f64], rate_hz: f64) -> Vec<i64> {
    let steps = longest_step(ticks).zip(usual_step(ticks));
    let mut lost_rows = 0.0;
    let place = |row: usize| {
        if let Some((longest, usual)) = steps.filter(|_| row > 0) {
            let step = ticks[row] - ticks[row - 1];
            if step > longest {
                lost_rows += (step / usual).round() - 1.0;
            }
        }
        time::from_seconds((row as f64 + lost_rows) / rate_hz)
    };
    (0..rows).map(place).collect()
}
