//! Numbers, with a decimal point or a decimal comma.
//!
//! A column has one decimal mark. `1,234` fits both, so it is read only where the rest of its
//! column or of its file settles the matter.

use std::borrow::Cow;

use csv::StringRecord;

use crate::error::{Flaw, quoted};

/// What loggers, historians and spreadsheets write for a value that they do not have.
const MISSING: [&str; 18] = [
    "",
    "-",
    "--",
    "---",
    "—",
    "?",
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "bad",
    "unavailable",
    "#n/a",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
];
const GROUPING: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

pub(crate) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

pub(crate) fn is_number(cell: &str) -> bool {
    Mark::Point.read(cell).or(Mark::Comma.read(cell)).is_some()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mark {
    Point,
    Comma,
}

impl Mark {
    fn read(self, cell: &str) -> Option<f64> {
        if self == Self::Point
            && let Ok(number) = cell.parse()
        {
            return Some(number);
        }
        let (decimal, thousands) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let (sign, digits) = match cell.strip_prefix(['-', '−']) {
            Some(digits) => (-1.0, digits),
            None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
        };
        if !digits.starts_with(|c: char| c.is_ascii_digit() || c == decimal) {
            return None;
        }
        let split = digits.split_once(decimal);
        let whole = ungroup(split.map_or(digits, |(whole, _)| whole), thousands)?;
        let plain = match split {
            Some((_, fraction)) => [&whole, ".", fraction].concat().into(),
            None => whole,
        };
        plain.parse().ok().map(|number: f64| sign * number)
    }

    /// The mark of the first cell that only one mark can read.
    pub fn shown_by(cells: &StringRecord) -> Option<Self> {
        for (_, cell) in marked(cells) {
            match (Self::Point.read(cell), Self::Comma.read(cell)) {
                (Some(_), Some(_)) => {}
                (Some(_), None) => return Some(Self::Point),
                (None, Some(_)) => return Some(Self::Comma),
                (None, None) => break,
            }
        }
        None
    }

    /// The mark of a column that shows none, given those that the other columns show.
    pub fn implied(cells: &StringRecord, others: &[Self], separator: u8) -> Result<Self, Flaw> {
        let Some((row, cell)) = marked(cells).next().filter(|(_, cell)| is_number(cell)) else {
            return Ok(Self::Point);
        };
        let (points, commas) = (others.contains(&Self::Point), others.contains(&Self::Comma));
        match (cell.contains('.'), separator) {
            (true, b',') => Ok(Self::Point),
            (true, _) if !commas => Ok(Self::Point),
            (false, b',') if points && !commas => Ok(Self::Point),
            (false, _) if !points && (commas || separator == b';') => Ok(Self::Comma),
            _ => Err(Flaw {
                row,
                cause: format!(
                    "{} could be {} or {}; save it with a decimal point and no thousands mark",
                    quoted(cell),
                    cell.replace(',', "."),
                    cell.replace([',', '.'], "")
                ),
            }),
        }
    }

    /// NaN stands for a missing or infinite value.
    pub fn read_all(self, cells: &StringRecord) -> Result<Vec<f64>, Flaw> {
        let read = |(row, cell): (usize, &str)| match self.read(cell) {
            Some(number) if number.is_finite() => Ok(number),
            Some(_) => Ok(f64::NAN),
            None if is_missing(cell) => Ok(f64::NAN),
            None => {
                let fault = match is_number(cell) {
                    true => "has another decimal mark than the numbers above it",
                    false => "is not a number",
                };
                let cause = format!("{} {fault}", quoted(cell));
                Err(Flaw { row, cause })
            }
        };
        cells.iter().enumerate().map(read).collect()
    }
}

fn marked(cells: &StringRecord) -> impl Iterator<Item = (usize, &str)> {
    let has_mark = |cell: &str| cell.bytes().any(|byte| matches!(byte, b'.' | b','));
    cells
        .iter()
        .enumerate()
        .filter(move |(_, cell)| has_mark(cell))
}

/// Takes the marks out of `1,234,567`. `None` if they do not stand between thousands.
fn ungroup(whole: &str, thousands: char) -> Option<Cow<'_, str>> {
    let is_mark = |c| c == thousands || GROUPING.contains(&c);
    let Some((first, rest)) = whole.split_once(is_mark) else {
        return Some(whole.into());
    };
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let leads = (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0');
    let follow = rest
        .split(is_mark)
        .all(|group| group.len() == 3 && digits(group));
    (leads && follow).then(|| whole.replace(is_mark, "").into())
}
