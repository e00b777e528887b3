//! Turns an adapter's changes into rows at a steady rate.
//!
//! A value is repeated only up to a time that the adapter has vouched for, with a later line or the
//! answer to a ping, so a dead link never looks like a steady machine. No I/O happens here.

use std::collections::BTreeMap;

use takt_wire::{Cell, Column, Reading, Samples, time};

use crate::feed::gap;
use crate::sources::held::Held;

/// An adapter's threads stamp their lines apart, so times run back a little.
const MAX_BACK_NS: i64 = 5 * time::SECOND;
/// The times of one tag run back by no more than this.
const JITTER_NS: i64 = 100 * time::MILLISECOND;
const BACKWARDS: &str = "the adapter's time went backwards";
/// A longer time without a word from the adapter is not filled in.
const MAX_FILL_NS: i64 = 60 * time::SECOND;
/// Two clocks drift apart by less than one part in this many.
const DRIFT: i64 = 1000;
const MAX_TAGS: usize = 512;
const MAX_KEY_BYTES: usize = 128;
const MAX_CELLS: usize = 16_384;

/// What is known of the adapter's clock.
#[derive(Clone, Copy)]
struct Clock {
    newest_ns: i64,
    /// When the line with that time arrived, in our clock.
    arrived_ns: i64,
    /// How much later it arrived than the promptest lines did.
    late_ns: i64,
    next_row_ns: i64,
}

pub(super) struct Sampler {
    /// By the adapter's key. Empty, every key is a tag.
    tags: BTreeMap<String, Vec<String>>,
    period_ns: i64,
    clock: Option<Clock>,
    /// A change is in no row yet.
    changed: bool,
    cells: usize,
    /// By tag: the time of its last line, which only a step of the clock takes back.
    stamps: BTreeMap<String, i64>,
    pub held: Held,
    pub out: Vec<Reading>,
}

impl Sampler {
    pub fn new(keys_by_tag: &BTreeMap<String, String>, rate_hz: f64) -> Self {
        let mut tags = BTreeMap::<_, Vec<_>>::new();
        for (tag, key) in keys_by_tag {
            tags.entry(key.clone()).or_default().push(tag.clone());
        }
        Self {
            tags,
            period_ns: time::from_seconds(1.0 / rate_hz),
            clock: None,
            changed: false,
            cells: 0,
            stamps: BTreeMap::new(),
            held: Held::default(),
            out: Vec::new(),
        }
    }

    /// How old the newest line already was when it arrived.
    pub fn late_ns(&self) -> i64 {
        self.clock.map_or(0, |clock| clock.late_ns)
    }

    fn tags_of(&self, key: &str) -> Vec<String> {
        if self.tags.is_empty() {
            let room = self.held.0.len() < MAX_TAGS && key.len() <= MAX_KEY_BYTES;
            return Vec::from_iter((room || self.held.0.contains_key(key)).then(|| key.into()));
        }
        let without_device = || self.tags.get(key.split_once(':')?.1);
        self.tags
            .get(key)
            .or_else(without_device)
            .cloned()
            .unwrap_or_default()
    }

    pub fn values(&mut self, time_ns: Option<i64>, now_ns: i64, values: Vec<(String, Cell)>) {
        let went_back = |(key, _): &(String, Cell)| {
            let last_ns = self
                .tags_of(key)
                .first()
                .and_then(|tag| self.stamps.get(tag));
            last_ns
                .zip(time_ns)
                .is_some_and(|(last_ns, time_ns)| time_ns < last_ns - JITTER_NS)
        };
        if values.iter().any(went_back) {
            self.break_off(BACKWARDS);
        }
        self.advance(time_ns, now_ns);
        for (key, cell) in values {
            for tag in self.tags_of(&key) {
                self.stamps
                    .extend(time_ns.map(|time_ns| (tag.clone(), time_ns)));
                // Between two tools, some controls name none.
                let no_tool = tag == "tool" && cell == Cell::Text(String::new());
                let cell = if no_tool {
                    Cell::Number(0.0)
                } else {
                    cell.clone()
                };
                self.held.0.insert(tag, cell);
                self.changed = true;
            }
        }
    }

    pub fn series(
        &mut self,
        time_ns: Option<i64>,
        now_ns: i64,
        key: &str,
        rate_hz: f64,
        values: &[f64],
    ) {
        let last_ns = self.advance(time_ns, now_ns);
        let at = |back: usize| (last_ns - time::from_seconds(back as f64 / rate_hz)).max(0);
        for tag in self.tags_of(key) {
            let series = Samples {
                time_ns: (0..values.len()).rev().map(at).collect(),
                columns: vec![Column::of_numbers(tag, values.into())],
            };
            self.out.push(series.into());
        }
    }

    /// The adapter had nothing more to say at this time of our clock.
    pub fn vouch(&mut self, then_ns: i64) {
        if let Some(clock) = self.clock {
            self.fill(clock.newest_ns + then_ns - clock.arrived_ns);
        }
    }

    /// Puts the last changes into a row, when no further word is to be expected.
    pub fn flush(&mut self) {
        if let Some(clock) = self.clock.filter(|_| self.changed) {
            self.fill(clock.next_row_ns + 1);
        }
    }

    /// Gives the line's time.
    fn advance(&mut self, time_ns: Option<i64>, now_ns: i64) -> i64 {
        let expected = |clock: Clock| clock.newest_ns + now_ns - clock.arrived_ns;
        let time_ns = time_ns.or(self.clock.map(expected)).unwrap_or(now_ns);
        if self
            .clock
            .is_some_and(|clock| time_ns < clock.newest_ns - MAX_BACK_NS)
        {
            self.break_off(BACKWARDS);
        }
        self.fill(time_ns);
        let clock = self.clock.get_or_insert(Clock {
            newest_ns: time_ns,
            arrived_ns: now_ns,
            late_ns: 0,
            next_row_ns: time_ns,
        });
        if time_ns >= clock.newest_ns {
            let waited_ns = (now_ns - clock.arrived_ns).max(0);
            let later_ns = waited_ns - waited_ns / DRIFT - (time_ns - clock.newest_ns);
            clock.late_ns = (clock.late_ns + later_ns).max(0);
            (clock.newest_ns, clock.arrived_ns) = (time_ns, now_ns);
        }
        time_ns
    }

    fn break_off(&mut self, why: &str) {
        self.flush();
        self.clock = None;
        self.stamps.clear();
        self.out.push(gap(why));
    }

    /// Adds the rows before a time.
    fn fill(&mut self, until_ns: i64) {
        while let Some(clock) = self
            .clock
            .as_mut()
            .filter(|clock| clock.next_row_ns < until_ns)
        {
            if until_ns - clock.next_row_ns > MAX_FILL_NS {
                return self.break_off("the adapter was silent for over a minute");
            }
            let row_ns = clock.next_row_ns;
            clock.next_row_ns += self.period_ns;
            if self.held.0.is_empty() {
                continue;
            }
            self.cells += self.held.0.len();
            let has_room = self.cells <= MAX_CELLS;
            let mut reading = self.out.pop_if(|_| has_room).unwrap_or_else(|| {
                self.cells = 0;
                Reading::default()
            });
            self.held.add_row(row_ns, &mut reading.samples);
            self.out.push(reading);
            self.changed = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: i64 = time::MILLISECOND;

    fn sampler() -> Sampler {
        Sampler::new(&[("load".into(), "S1load".into())].into(), 10.0)
    }

    fn hear(sampler: &mut Sampler, time_ms: i64, now_ms: i64, load: f64) {
        let values = vec![
            ("lathe:S1load".into(), Cell::Number(load)),
            ("other".into(), Cell::Bad),
        ];
        sampler.values(Some(time_ms * MS), now_ms * MS, values);
    }

    fn loads(sampler: &mut Sampler) -> Vec<f64> {
        let tables = sampler.out.drain(..).flat_map(|reading| reading.samples);
        let columns = tables.flat_map(|table| table.columns);
        columns.flat_map(|column| column.numbers).collect()
    }

    #[test]
    fn a_value_is_repeated_only_as_far_as_the_adapter_vouches() {
        let mut sampler = sampler();
        hear(&mut sampler, 9000, 0, 1.0);
        hear(&mut sampler, 9250, 250, 2.0);
        assert_eq!(loads(&mut sampler), [1.0; 3]);
        sampler.flush();
        sampler.flush();
        assert_eq!(loads(&mut sampler), [2.0]);
        sampler.vouch(650 * MS);
        assert_eq!(loads(&mut sampler), [2.0; 3]);
    }

    #[test]
    fn lines_that_were_held_up_are_known_to_be_old() {
        let mut sampler = sampler();
        hear(&mut sampler, 9000, 0, 1.0);
        hear(&mut sampler, 9100, 3000, 1.0);
        assert!(sampler.late_ns() > 2800 * MS);
        hear(&mut sampler, 12_000, 3000, 1.0);
        assert_eq!(sampler.late_ns(), 0);
    }

    #[test]
    fn another_key_may_lag_by_seconds() {
        let mut sampler = Sampler::new(&BTreeMap::new(), 10.0);
        for (key, time_ms) in [("load", 100_000), ("tool", 97_000), ("load", 100_100)] {
            sampler.values(Some(time_ms * MS), 0, vec![(key.into(), Cell::Number(1.0))]);
        }
        assert!(sampler.out.iter().all(|reading| reading.gap.is_empty()));
    }

    #[test]
    fn a_jump_in_time_is_a_gap_and_a_small_step_back_is_not() {
        for (time_ms, gaps) in [(99_900, 0), (98_000, 1), (90_000, 1), (9_000_000, 1)] {
            let mut sampler = sampler();
            hear(&mut sampler, 100_000, 0, 1.0);
            hear(&mut sampler, time_ms, 0, 2.0);
            let broken = sampler.out.iter().filter(|reading| !reading.gap.is_empty());
            assert_eq!((broken.count(), loads(&mut sampler).len()), (gaps, gaps));
        }
    }
}
