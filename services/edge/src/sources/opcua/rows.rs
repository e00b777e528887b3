//! Turns changes into the rows that jobs are trained on: one a period, each with every tag.
//!
//! A server reports only changes, so a row repeats what has not changed, as far as the server has
//! vouched for that time. A row bears the source time of the scan that began it, and a change
//! between two scans shows in the later. No value is lost: a tag that changes faster makes more rows.

use takt_wire::{Samples, time};

use super::value::Cell;

/// If every change is older than the last row by more than this, the clock was set back.
const LATE_NS: i64 = 2 * time::SECOND;
/// A live subscription is never silent for this long, so such a step is the server's clock.
const SILENCE_NS: i64 = 10 * time::SECOND;
/// The least time that a change is given to be reported, before a row says there was none.
const MIN_DOUBT_NS: i64 = 100 * time::MILLISECOND;

pub(super) struct Change {
    pub tag: usize,
    pub time_ns: i64,
    pub value: Cell,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Quiet,
    /// It changed in the scan that made the last row, so its next change begins a row.
    Leading,
    /// Its value is in no row yet.
    Waiting,
}

struct Tag {
    name: String,
    value: Cell,
    mark: Mark,
    /// The number of the last scan that it changed in.
    scan: u64,
}

pub(super) struct Rows {
    tags: Vec<Tag>,
    period_ns: i64,
    doubt_ns: i64,
    last_ns: Option<i64>,
    /// The time of the newest change that is waiting.
    waiting_ns: i64,
    /// The source's clock less the server's.
    skew_ns: i64,
    scans: u64,
    tables: Vec<Samples>,
    /// The next row has other columns than the last.
    reshaped: bool,
}

impl Rows {
    /// `interval_ns` is how often the server reports.
    pub fn new(names: impl Iterator<Item = String>, period_ns: i64, interval_ns: i64) -> Self {
        let tag = |name| Tag {
            name,
            value: Cell::BAD,
            mark: Mark::Quiet,
            scan: 0,
        };
        Self {
            tags: names.map(tag).collect(),
            period_ns,
            doubt_ns: (period_ns + interval_ns).max(MIN_DOUBT_NS),
            last_ns: None,
            waiting_ns: 0,
            skew_ns: 0,
            scans: 0,
            tables: Vec::new(),
            reshaped: false,
        }
    }

    /// The source's time at this time of the server.
    pub fn source_time(&self, server_ns: i64) -> i64 {
        server_ns + self.skew_ns
    }

    /// Takes a value that has held for an unknown time.
    pub fn hold(&mut self, tag: usize, mut value: Cell) {
        let held = &mut self.tags[tag].value;
        if let (Cell::Array(before), Cell::Number(bad)) = (&*held, &value)
            && bad.is_nan()
        {
            value = Cell::Array(vec![f64::NAN; before.len()]);
        }
        self.reshaped |= !held.is_shaped_like(&value);
        *held = value;
    }

    /// Takes all that changed until the server's time `published_ns`. Gives the new rows, and
    /// whether the source's clock was set back before them.
    pub fn take(&mut self, mut changes: Vec<Change>, published_ns: i64) -> (Vec<Samples>, bool) {
        changes.sort_by_key(|change| change.time_ns);
        let newest_ns = changes.last().map_or(i64::MAX, |change| change.time_ns);
        let behind = |last_ns: &mut i64| newest_ns < *last_ns - LATE_NS - self.period_ns;
        let set_back = self.last_ns.take_if(behind).is_some();
        let now_ns = self.source_time(published_ns);
        match (changes.last(), self.last_ns) {
            (Some(newest), _) => self.skew_ns = newest.time_ns - published_ns,
            (None, None) => self.row(now_ns - self.doubt_ns),
            (None, Some(last_ns)) if self.is_credible(now_ns - last_ns) => {
                self.repeat_until(now_ns - self.doubt_ns);
            }
            (None, Some(last_ns)) => self.skew_ns = last_ns - published_ns,
        }
        let mut rest = &mut changes[..];
        while !rest.is_empty() {
            let (scan, later) = rest.split_at_mut(self.scan_length(rest));
            self.take_scan(scan, now_ns);
            rest = later;
        }
        (std::mem::take(&mut self.tables), set_back)
    }

    fn is_credible(&self, silence_ns: i64) -> bool {
        (-LATE_NS..SILENCE_NS + self.period_ns + self.doubt_ns).contains(&silence_ns)
    }

    /// How many of the changes came together with the first, each of another tag.
    fn scan_length(&mut self, changes: &[Change]) -> usize {
        self.scans += 1;
        let until_ns = changes[0].time_ns + self.period_ns / 4;
        let joins = |change: &&Change| {
            let scan = &mut self.tags[change.tag].scan;
            change.time_ns <= until_ns && std::mem::replace(scan, self.scans) != self.scans
        };
        changes.iter().take_while(joins).count()
    }

    fn take_scan(&mut self, scan: &mut [Change], now_ns: i64) {
        let time_ns = scan[0].time_ns;
        let has = |tags: &[Tag], mark| scan.iter().any(|change| tags[change.tag].mark == mark);
        if has(&self.tags, Mark::Waiting) {
            self.row(self.waiting_ns);
        }
        let due = self.last_ns.is_none_or(|it| time_ns - it >= self.period_ns);
        let begins_row = due || has(&self.tags, Mark::Leading);
        if self.last_ns.is_some_and(|it| self.is_credible(now_ns - it)) {
            self.repeat_until(now_ns.min(time_ns - self.period_ns / 2));
        }
        for change in &mut *scan {
            self.hold(change.tag, std::mem::replace(&mut change.value, Cell::BAD));
        }
        let mark = if begins_row {
            self.row(time_ns);
            Mark::Leading
        } else {
            self.waiting_ns = time_ns;
            Mark::Waiting
        };
        for change in scan {
            self.tags[change.tag].mark = mark;
        }
    }

    fn repeat_until(&mut self, until_ns: i64) {
        while let Some(last_ns) = self.last_ns.filter(|it| it + self.period_ns <= until_ns) {
            self.row(last_ns + self.period_ns);
        }
    }

    fn row(&mut self, time_ns: i64) {
        let time_ns = self.last_ns.map_or(time_ns, |it| time_ns.max(it + 1));
        self.last_ns = Some(time_ns);
        if std::mem::take(&mut self.reshaped) || self.tables.is_empty() {
            let mut table = Samples::default();
            for tag in &self.tags {
                tag.value.add_columns(&tag.name, &mut table.columns);
            }
            self.tables.push(table);
        }
        let table = self.tables.last_mut().expect("one was just made");
        table.time_ns.push(time_ns);
        let mut columns = table.columns.iter_mut();
        for tag in &mut self.tags {
            tag.value.fill(&mut columns);
            tag.mark = Mark::Quiet;
        }
    }
}

#[cfg(test)]
mod tests;
