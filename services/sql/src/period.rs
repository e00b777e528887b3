//! The time that a query or a report is about.

use std::ops::Range;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use takt_settings::Calendar;
use takt_wire::time;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Only the last shift of this name that has ended; `last` is the latest of any name
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to"])]
    shift: Option<String>,
    /// The day on which that shift began, in place of the last
    #[arg(long, requires = "shift")]
    date: Option<Date>,
    /// Only from this time on: "2027-01-04 06:00" in the plant's zone, RFC 3339, or 8h for 8 hours ago
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only before this time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
}

pub struct Period {
    pub shift: Option<String>,
    pub times: Range<Timestamp>,
}

impl Options {
    pub fn resolve(&self, calendar: &Calendar) -> anyhow::Result<Option<Period>> {
        let now = time::to_timestamp(takt_telemetry::clock());
        if let Some(name) = &self.shift {
            return self.of_shift(name, calendar, now).map(Some);
        }
        if self.from.is_none() && self.to.is_none() {
            return Ok(None);
        }
        let instant = |text: &Option<String>, default| match text {
            None => Ok(default),
            Some(text) => calendar.instant(text, now).with_context(|| {
                format!("{text:?} is no time: write it like \"2027-01-04 06:00\", or 8h")
            }),
        };
        let times = instant(&self.from, Timestamp::UNIX_EPOCH)?..instant(&self.to, now)?;
        ensure!(!times.is_empty(), "--from must be before --to, or now");
        Ok(Some(Period { shift: None, times }))
    }

    fn of_shift(&self, name: &str, calendar: &Calendar, now: Timestamp) -> anyhow::Result<Period> {
        let names: Vec<_> = calendar.shifts.iter().map(|it| it.name.as_str()).collect();
        let any = name == "last" && !names.contains(&name);
        let meant = calendar.shifts.iter().filter(|it| any || it.name == name);
        let periods = meant.filter_map(|shift| {
            let times = match self.date {
                Some(date) => calendar.hours(shift, date),
                None => calendar.last(shift, now),
            };
            Some(Period {
                shift: Some(shift.name.clone()),
                times: times?,
            })
        });
        let latest = periods.max_by_key(|period| period.times.end);
        latest.with_context(|| format!("there is no shift {name:?}, only {}", names.join(", ")))
    }
}
