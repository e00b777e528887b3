//! Dates and times of day, in their usual spellings.
//!
//! A time without an offset is taken as UTC, so a file reads the same on every machine.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use takt_wire::time::{self, SECOND};

use crate::DateOrder;
use crate::error::{Flaw, quoted};

const DAY: i64 = 86_400 * SECOND;
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];

/// Whether the cell holds a date, a time of day, or both.
pub(crate) fn is_time(cell: &str) -> bool {
    is_dated(cell) || clock_ns(cell).is_some()
}

pub(crate) fn is_dated(cell: &str) -> bool {
    let reads = |order| instant_ns(cell, order).is_some();
    reads(DateOrder::Dmy) || reads(DateOrder::Mdy)
}

/// Reads a column of instants, or of times of day, which count from the first midnight.
pub(crate) fn read_all<'a>(
    cells: impl Iterator<Item = &'a str> + Clone,
    order: Option<DateOrder>,
) -> Result<Vec<i64>, Flaw> {
    let dated = cells.clone().next().is_some_and(is_dated);
    let order = match dated {
        true => Some(settle_order(cells.clone(), order)?),
        false => None,
    };
    let mut times: Vec<i64> = Vec::new();
    for (row, cell) in cells.enumerate() {
        let time_ns = match order {
            Some(order) => instant_ns(cell, order),
            None => clock_ns(cell).map(|clock| past_midnight(clock, times.last())),
        };
        times.push(time_ns.ok_or_else(|| Flaw {
            row,
            cause: format!(
                "{} is not a time such as 2027-01-31 08:00:00.020",
                quoted(cell)
            ),
        })?);
    }
    Ok(times)
}

/// Places a time of day within twelve hours of the one before it.
fn past_midnight(clock_ns: i64, before_ns: Option<&i64>) -> i64 {
    let days = before_ns.map_or(0, |before| (before - clock_ns + DAY / 2).div_euclid(DAY));
    clock_ns + days.clamp(0, 10_000) * DAY
}

/// The order that the dates themselves show, or else the one given.
fn settle_order<'a>(
    cells: impl Iterator<Item = &'a str>,
    given: Option<DateOrder>,
) -> Result<DateOrder, Flaw> {
    let (mut doubt, mut seen) = (None, None);
    for (row, cell) in cells.enumerate() {
        let day = cell.split(' ').next();
        if std::mem::replace(&mut seen, day) == day {
            continue;
        }
        match [DateOrder::Dmy, DateOrder::Mdy].map(|order| split_date(cell, order)) {
            [Some(_), None] => return Ok(DateOrder::Dmy),
            [None, Some(_)] => return Ok(DateOrder::Mdy),
            [one, other] if one != other => doubt = doubt.or(Some((row, cell))),
            _ => {}
        }
    }
    match (given, doubt) {
        (None, Some((row, cell))) => Err(Flaw {
            row,
            cause: format!(
                "{} could have the day or the month first; give --date-order dmy or mdy",
                quoted(cell)
            ),
        }),
        _ => Ok(given.unwrap_or(DateOrder::Dmy)),
    }
}

fn instant_ns(cell: &str, order: DateOrder) -> Option<i64> {
    let iso = Some(cell).filter(|cell| cell.get(4..5) == Some("-") || cell.get(8..9) == Some("T"));
    let (date, clock_ns) = match iso.and_then(|cell| Pieces::parse(cell).ok()) {
        Some(iso) => (iso.date(), utc_clock_ns(&iso)),
        None => match split_date(cell, order)? {
            (date, "") => (date, 0),
            (date, clock) => (date, clock_ns(clock)?),
        },
    };
    let days = date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24;
    let time_ns = days.checked_mul(DAY)?.checked_add(clock_ns)?;
    time::VALID.contains(&time_ns).then_some(time_ns)
}

/// The date that a cell begins with, and what follows it.
fn split_date(cell: &str, order: DateOrder) -> Option<(Date, &str)> {
    let is_mark = |c| matches!(c, ' ' | '-' | '/' | '.' | ',' | '年' | '月' | '日');
    let (first, rest) = cell.split_once(is_mark)?;
    let dotted = cell[first.len()..].starts_with('.');
    let (second, rest) = rest.trim_start_matches(is_mark).split_once(is_mark)?;
    let rest = rest.trim_start_matches(is_mark);
    let (third, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let (year, month, day) = if first.len() == 4 && month_named(first).is_none() {
        (first, second, third)
    } else if month_named(first).is_some() {
        (third, first, second)
    } else if month_named(second).is_some() || dotted || order == DateOrder::Dmy {
        (third, second, first)
    } else {
        (third, first, second)
    };
    let month = month_named(month).or(month.parse().ok())?;
    let year = year.parse().ok().filter(|year| *year >= 1000)?;
    let date = Date::new(year, month, day.parse().ok()?).ok()?;
    Some((date, rest.trim_start_matches([' ', ',', 'T', '_', '日'])))
}

fn month_named(word: &str) -> Option<i8> {
    let start = word.get(..3)?;
    let place = MONTHS
        .iter()
        .position(|month| month.eq_ignore_ascii_case(start))?;
    Some(place as i8 + 1)
}

/// `8:00`, `08:00:00,020`, `8:00:00 PM` or `08:00:00+01:00`, from midnight in UTC.
fn clock_ns(cell: &str) -> Option<i64> {
    let end = cell.find(|c| !matches!(c, '0'..='9' | ':' | '.' | ','));
    if end.is_none() && cell.get(2..3) == Some(":") {
        return cell.parse().ok().map(since_midnight_ns);
    }
    let (digits, suffix) = cell.split_at(end.unwrap_or(cell.len()));
    let (hour, rest) = digits.split_once(':')?;
    let hour: u8 = hour.parse().ok()?;
    let suffix = suffix.trim().to_ascii_uppercase();
    let (hour, zone) = match suffix.split_at_checked(2) {
        Some(("AM", zone)) if hour <= 12 => (hour % 12, zone),
        Some(("PM", zone)) if hour <= 12 => (hour % 12 + 12, zone),
        _ => (hour, &suffix[..]),
    };
    let zone = zone
        .trim()
        .trim_start_matches("UTC")
        .trim_start_matches("GMT");
    let text = format!("1970-01-01T{hour:02}:{rest}{zone}");
    Some(utc_clock_ns(&Pieces::parse(&text).ok()?))
}

fn utc_clock_ns(iso: &Pieces<'_>) -> i64 {
    let offset = iso.to_numeric_offset().map_or(0, |offset| offset.seconds());
    iso.time().map_or(0, since_midnight_ns) - i64::from(offset) * SECOND
}

fn since_midnight_ns(time: Time) -> i64 {
    time.duration_since(Time::midnight()).as_nanos() as i64
}
