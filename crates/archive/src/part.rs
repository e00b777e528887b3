//! The names of folders and files, and what they tell.

use std::cmp::Reverse;
use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::Offset;
use takt_store::{Entry, escape, unescape};
use takt_wire::{stable_hash, time};

use crate::Table;

pub(crate) const DAY_NS: i64 = 86_400 * time::SECOND;
/// File systems allow a name 255 bytes.
const LEVEL_BYTES: usize = 240;

/// One table's rows of one asset and one day.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Folder {
    pub table: Table,
    pub asset: String,
    /// In UTC, counted from 1970.
    pub day: i64,
}

/// A file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub folder: Folder,
    /// Tells apart logs whose offsets each began anew: the time of the asset's first record there.
    pub log: u64,
    /// The offsets of its first and last row.
    pub first: u64,
    pub last: u64,
    /// Whole seconds that hold the times of its rows.
    pub times_ns: Range<i64>,
    pub bytes: u64,
    pub modified_ns: i64,
    /// Its rows below this offset are those of another file too. Mostly it is `first`.
    pub unique_from: u64,
}

/// The times of a day that is counted from 1970.
pub fn day_ns(day: i64) -> Range<i64> {
    day.saturating_mul(DAY_NS)..(day + 1).saturating_mul(DAY_NS)
}

pub(crate) fn date(day: i64) -> Date {
    let noon_ns = day.saturating_mul(DAY_NS).saturating_add(DAY_NS / 2);
    Offset::UTC.to_datetime(time::to_timestamp(noon_ns)).date()
}

/// The day of a level like `day=2027-01-04`.
pub(crate) fn parse_day(level: &str) -> Option<i64> {
    let date: Date = level.strip_prefix("day=")?.parse().ok()?;
    let midnight = Offset::UTC.to_timestamp(date.into()).ok()?;
    Some(time::from_timestamp(midnight).div_euclid(DAY_NS))
}

pub(crate) fn parse_asset(level: &str) -> Option<String> {
    unescape(level.strip_prefix("asset=")?)
}

pub(crate) fn asset_level(asset: &str) -> String {
    match escape(asset) {
        escaped if escaped.len() <= LEVEL_BYTES => format!("asset={escaped}"),
        _ => {
            let beginning = escape(&asset[..asset.floor_char_boundary(64)]);
            format!("asset={beginning}-{:016x}", stable_hash(&[asset]))
        }
    }
}

impl Folder {
    pub fn key(&self) -> String {
        let (day, asset) = (date(self.day), asset_level(&self.asset));
        format!("{}/day={day}/{asset}", self.table)
    }
}

impl Part {
    /// Like `…/081500-082009_18865a3c9e01f2b7_52-3071.parquet`: times of day, log and offsets.
    pub fn key(&self) -> String {
        let clock = |time_ns: i64| {
            let second = time_ns.rem_euclid(DAY_NS) / time::SECOND;
            second / 3600 * 10_000 + second / 60 % 60 * 100 + second % 60
        };
        format!(
            "{}/{:06}-{:06}_{:016x}_{}-{}.parquet",
            self.folder.key(),
            clock(self.times_ns.start),
            clock(self.times_ns.end - 1),
            self.log,
            self.first,
            self.last
        )
    }

    /// `None` for a file that is not the archive's.
    pub(crate) fn parse(table: Table, entry: &Entry) -> Option<Self> {
        let levels: Vec<_> = entry.key.split('/').collect();
        let [_, day, asset, name] = levels[..] else {
            return None;
        };
        let fields: Vec<_> = name.strip_suffix(".parquet")?.split(['-', '_']).collect();
        let [from, to, log, first, last] = fields[..] else {
            return None;
        };
        let day = parse_day(day)?;
        let second_ns = |clock: &str, later: i64| {
            let clock = i64::from(clock.parse::<u32>().ok()?);
            let second = clock / 10_000 * 3600 + clock / 100 % 100 * 60 + clock % 100 + later;
            day.checked_mul(DAY_NS)?.checked_add(second * time::SECOND)
        };
        let (asset, first) = (parse_asset(asset)?, first.parse().ok()?);
        let part = Self {
            folder: Folder { table, asset, day },
            log: u64::from_str_radix(log, 16).ok()?,
            first,
            last: last.parse().ok()?,
            times_ns: second_ns(from, 0)?..second_ns(to, 1)?,
            bytes: entry.bytes,
            modified_ns: entry.modified_ns,
            unique_from: first,
        };
        (part.key() == entry.key).then_some(part)
    }

    pub(crate) fn shares_offsets_with(&self, other: &Self) -> bool {
        self.log == other.log && self.folder == other.folder
    }

    /// Whether other files have all of its rows.
    pub fn is_covered(&self) -> bool {
        self.unique_from > self.last
    }

    /// Whether other files have any of its rows.
    pub fn overlaps(&self) -> bool {
        self.unique_from > self.first
    }
}

/// Sorts files by folder, log and offset, and gives each row to the first file that has it.
pub(crate) fn arrange(parts: &mut Vec<Part>) {
    fn place(part: &Part) -> (&Folder, u64, u64, Reverse<u64>) {
        (&part.folder, part.log, part.first, Reverse(part.last))
    }
    parts.sort_by(|a, b| place(a).cmp(&place(b)));
    // Two of one name would each cover the other.
    parts.dedup_by(|a, b| place(a) == place(b));
    for run in parts.chunk_by_mut(Part::shares_offsets_with) {
        let mut next = 0;
        for part in run {
            part.unique_from = part.first.max(next);
            next = next.max(part.last.saturating_add(1));
        }
    }
}
