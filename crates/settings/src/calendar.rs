//! The plant's time zone and its shifts.
//!
//! A shift lies between two times on the plant's clocks, so the night in which they change is an
//! hour shorter or longer.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::Document;

#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: TimeZone,
    pub shifts: Vec<Shift>,
}

#[derive(Clone, Debug)]
pub struct Shift {
    pub name: String,
    begins: Time,
    /// On the next day, unless it is later than `begins`.
    ends: Time,
}

pub(crate) fn default_shifts() -> BTreeMap<String, String> {
    let shifts = [
        ("early", "06:00-14:00"),
        ("late", "14:00-22:00"),
        ("night", "22:00-06:00"),
    ];
    BTreeMap::from(shifts.map(|(name, hours)| (name.into(), hours.into())))
}

impl Shift {
    fn parse(name: &str, hours: &str) -> Option<Self> {
        let time = |text: &str| match text.trim() {
            "24:00" => Some(Time::midnight()),
            text => Time::strptime("%H:%M", text).ok(),
        };
        let (begins, ends) = hours.split_once(['-', '–'])?;
        Some(Self {
            name: name.into(),
            begins: time(begins)?,
            ends: time(ends)?,
        })
    }
}

impl Calendar {
    /// Reads RFC 3339, a date with or without a time in the plant's zone, or a time ago such as `8h`.
    pub fn instant(&self, text: &str, now: Timestamp) -> Option<Timestamp> {
        let (text, zone) = (text.trim(), || self.zone.clone());
        let local = || {
            text.parse::<DateTime>()
                .ok()?
                .to_zoned_datetime(zone())
                .ok()
        };
        let ago = || {
            now.to_zoned_datetime(zone())
                .checked_sub(text.parse::<Span>().ok()?.abs())
                .ok()
        };
        text.parse()
            .ok()
            .or_else(|| Some(local().or_else(ago)?.timestamp()))
    }

    pub(crate) fn read(
        document: &mut Document<'_>,
        zone: Option<&str>,
        hours: &BTreeMap<String, String>,
    ) -> Option<Self> {
        let mut shifts = Vec::new();
        for (name, hours) in hours {
            let shift = Shift::parse(name, hours).ok_or("must look like \"22:00-06:00\"");
            shifts.extend(document.check(&["shifts", name], shift));
        }
        if hours.is_empty() {
            document.mistake(&["shifts"], "add one like night = \"22:00-06:00\"");
        }
        shifts.sort_by_key(|shift| shift.begins);
        let zone = match zone {
            None => Ok(TimeZone::try_system().unwrap_or(TimeZone::UTC)),
            Some(name) => TimeZone::get(name)
                .map_err(|_| format!("{name:?} is no time zone; use a name like Europe/Berlin")),
        };
        let zone = document.check(&["time_zone"], zone)?;
        Some(Self { zone, shifts })
    }

    /// The hours of the shift that begins on `date`. `None` at the ends of the calendar.
    pub fn hours(&self, shift: &Shift, date: Date) -> Option<Range<Timestamp>> {
        let last_date = if shift.ends > shift.begins {
            date
        } else {
            date.tomorrow().ok()?
        };
        let at = |date: Date, time| self.zone.to_timestamp(date.to_datetime(time)).ok();
        Some(at(date, shift.begins)?..at(last_date, shift.ends)?)
    }

    /// The hours of the last such shift that has ended.
    pub fn last(&self, shift: &Shift, now: Timestamp) -> Option<Range<Timestamp>> {
        let today = self.zone.to_datetime(now).date();
        std::iter::successors(Some(today), |date| date.yesterday().ok())
            .map_while(|date| self.hours(shift, date))
            .find(|hours| hours.end <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last(hours: &str, now: &str) -> String {
        let calendar = Calendar {
            zone: TimeZone::get("Europe/Berlin").unwrap(),
            shifts: Vec::new(),
        };
        let shift = Shift::parse("any", hours).unwrap();
        format!("{:?}", calendar.last(&shift, now.parse().unwrap()).unwrap())
    }

    #[test]
    fn a_time_is_in_the_plants_zone_unless_it_says_otherwise() {
        let calendar = Calendar {
            zone: TimeZone::fixed(jiff::tz::offset(2)),
            shifts: Vec::new(),
        };
        let now = "2027-01-04T12:00Z".parse().unwrap();
        for (text, utc) in [
            ("2027-01-04", "2027-01-03T22:00Z"),
            ("2027-01-04 06:00", "2027-01-04T04:00Z"),
            ("2027-01-04T06:00-05:00", "2027-01-04T11:00Z"),
            ("8h", "2027-01-04T04:00Z"),
            ("3d", "2027-01-01T12:00Z"),
        ] {
            assert_eq!(calendar.instant(text, now), utc.parse().ok(), "{text}");
        }
        assert_eq!(calendar.instant("yesterday", now), None);
    }

    #[test]
    fn the_last_shift_is_the_last_that_has_ended() {
        let (before, at) = ("2027-01-04T05:59:59+01", "2027-01-04T06:00+01");
        let night = "22:00-06:00";
        assert_eq!(
            last(night, before),
            "2027-01-02T21:00:00Z..2027-01-03T05:00:00Z"
        );
        assert_eq!(
            last(night, at),
            "2027-01-03T21:00:00Z..2027-01-04T05:00:00Z"
        );
        assert_eq!(
            last("16:00-24:00", at),
            "2027-01-03T15:00:00Z..2027-01-03T23:00:00Z"
        );
    }

    #[test]
    fn a_night_in_which_the_clocks_change_has_seven_hours_or_nine() {
        assert_eq!(
            last("22:00-06:00", "2026-03-29T12:00Z"),
            "2026-03-28T21:00:00Z..2026-03-29T04:00:00Z"
        );
        assert_eq!(
            last("22:00-06:00", "2026-10-25T12:00Z"),
            "2026-10-24T20:00:00Z..2026-10-25T05:00:00Z"
        );
    }
}
