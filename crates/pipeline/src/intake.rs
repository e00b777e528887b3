//! What the segment step does before any job sees an input.
//!
//! A job sees each reading and each command once. Wherever a spool's chain of batches is broken,
//! it sees a gap.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use takt_wire::{Column, Delivery, Link, Moment, Samples, Tick, Value, time};

/// A JSON value older than its tag's newest by more than this is no repeat: a clock was set back,
/// or the sample is late.
const REPEAT_WINDOW_NS: i64 = 10 * time::SECOND;
/// A reading that arrives older than this does not count as a sign of watching.
const FRESH_NS: i64 = 2 * time::SECOND;
/// Each boot of an edge numbers its batches from a random place, so numbers that are further apart
/// than this are of different boots.
const RUN_REACH: u64 = 1 << 24;
const MAX_RUNS: usize = 16;
const MAX_SOURCES: usize = 256;
const MAX_TAGS: usize = 4096;
const MAX_COMMANDS: usize = 256;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Intake {
    /// By hash of the source: the spool and the last number of each recent boot, the latest first.
    /// Edges may take turns, even on copies of one spool, and each then sends some batches again.
    spools: BTreeMap<u64, Vec<(u64, u64)>>,
    /// By hash of source and tag: the time of the newest JSON value.
    tags: BTreeMap<u64, i64>,
    /// The hash of every tag that has come, up to [`MAX_TAGS`].
    heard: BTreeSet<u64>,
    commands: VecDeque<u64>,
    newest_fresh: Option<Moment>,
    since_reading: Option<u32>,
    since_fresh: Option<u32>,
    gaps: u64,
    /// The last reading came from takt-edge.
    pub spooled: bool,
}

/// FNV-1a: short enough to run on every tag of every message.
fn key(source: &str, tag: &str) -> u64 {
    let bytes = source.bytes().chain([0xff]).chain(tag.bytes());
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

impl Intake {
    /// Drops from a delivery what has been seen, and marks a gap before it. False if all had been.
    pub fn admit(&mut self, delivery: &mut Delivery, moment: Moment) -> bool {
        let new = match delivery.link {
            Some(link) => self.follow_chain(delivery, link),
            None => delivery.untimed || self.drop_repeated_tags(delivery),
        };
        if new {
            self.spooled = delivery.link.is_some();
            self.since_reading = Some(0);
            if moment.younger_than(FRESH_NS, moment.now_ns) {
                self.since_fresh = Some(0);
                self.newest_fresh = Some(moment);
            }
            let gap = delivery.reading.as_ref().is_some_and(|r| !r.gap.is_empty());
            self.gaps += u64::from(gap);
            let samples = delivery.reading.iter().flat_map(|reading| &reading.samples);
            for column in samples.flat_map(|samples| &samples.columns) {
                if self.heard.len() < MAX_TAGS {
                    self.heard.insert(key("", &column.name));
                }
            }
        }
        new
    }

    /// Whether it is known that the asset sends tags, and has never sent this one.
    pub fn lacks(&self, tag: &str) -> bool {
        (1..MAX_TAGS).contains(&self.heard.len()) && !self.heard.contains(&key("", tag))
    }

    fn follow_chain(&mut self, delivery: &mut Delivery, link: Link) -> bool {
        let source = key(&delivery.source, "");
        let runs = self.spools.entry(source).or_default();
        let is_its_run = |(spool, last): &(u64, u64)| {
            *spool == delivery.spool && last.abs_diff(link.number) < RUN_REACH
        };
        if runs
            .iter()
            .any(|run| is_its_run(run) && link.number <= run.1)
        {
            return false;
        }
        let lost = match runs.first() {
            Some((spool, _)) if *spool != delivery.spool => Some("the source has a new spool"),
            Some((_, last)) if link.previous != *last => Some("batches were lost"),
            _ => None,
        };
        runs.retain(|run| !is_its_run(run));
        runs.truncate(MAX_RUNS - 1);
        runs.insert(0, (delivery.spool, link.number));
        if self.spools.len() > MAX_SOURCES {
            self.spools.pop_first();
        }
        let reading = delivery.reading.get_or_insert_default();
        if let Some(lost) = lost.filter(|_| reading.gap.is_empty()) {
            reading.gap = lost.into();
        }
        true
    }

    fn drop_repeated_tags(&mut self, delivery: &mut Delivery) -> bool {
        let Some(reading) = delivery
            .reading
            .as_mut()
            .filter(|it| !it.samples.is_empty())
        else {
            return true;
        };
        let window_ns = if delivery.redelivered {
            i64::MAX
        } else {
            REPEAT_WINDOW_NS
        };
        let source = delivery.source.as_str();
        for mut samples in std::mem::take(&mut reading.samples) {
            let newest = |column: &Column| self.tags.get(&key(source, &column.name));
            // The bridge joins only rows whose times rise.
            let is_new = |column| newest(column) < samples.time_ns.first();
            if samples.rows() == 1 || samples.columns.iter().all(is_new) {
                let new = self.sift(source, &mut samples, window_ns);
                reading.samples.extend(new.then_some(samples));
                continue;
            }
            for mut row in (0..samples.rows()).map(|row| samples.slice(row..row + 1)) {
                let new = self.sift(source, &mut row, window_ns);
                reading.samples.extend(new.then_some(row));
            }
        }
        !reading.samples.is_empty()
    }

    /// Drops the columns whose first value is a repeat. False if all were.
    fn sift(&mut self, source: &str, samples: &mut Samples, window_ns: i64) -> bool {
        let Samples { time_ns, columns } = samples;
        let (Some(first_ns), false) = (time_ns.first(), columns.is_empty()) else {
            return true;
        };
        columns.retain(|column| {
            let newest = self.tags.entry(key(source, &column.name)).or_insert(-1);
            let repeat = (0..=window_ns).contains(&(*newest - first_ns));
            // A null may stand for a laboratory's result that is yet to come, with an earlier time.
            let good = (0..time_ns.len()).rfind(|row| column.value(*row) != Value::Bad);
            *newest = good.filter(|_| !repeat).map_or(*newest, |row| time_ns[row]);
            !repeat
        });
        if self.tags.len() > MAX_TAGS {
            self.forget_the_older_half_of_the_tags();
        }
        !columns.is_empty()
    }

    fn forget_the_older_half_of_the_tags(&mut self) {
        let mut tags: Vec<_> = std::mem::take(&mut self.tags).into_iter().collect();
        tags.sort_by_key(|(_, time_ns)| std::cmp::Reverse(*time_ns));
        self.tags = tags.into_iter().take(MAX_TAGS / 2).collect();
    }

    pub fn is_new_command(&mut self, id: &str) -> bool {
        let id = takt_wire::stable_hash(&[id]);
        if self.commands.contains(&id) {
            return false;
        }
        self.commands.truncate(MAX_COMMANDS - 1);
        self.commands.push_front(id);
        true
    }

    pub fn count_gap(&mut self) {
        self.gaps += 1;
    }

    /// Silence is counted in ticks, so a bridge that is down does not make its assets silent.
    pub fn tick(&mut self) -> Tick {
        for ticks in [&mut self.since_reading, &mut self.since_fresh] {
            *ticks = ticks.map(|ticks| ticks.saturating_add(1));
        }
        Tick {
            since_reading: self.since_reading,
            since_fresh: self.since_fresh,
            gaps: self.gaps,
        }
    }

    /// The passing of time makes nothing fresh: this is the moment of the newest fresh reading.
    pub fn inherited(&self, now_ns: i64) -> Moment {
        let never = Moment {
            stale: true,
            ..Moment::fresh(now_ns)
        };
        Moment {
            now_ns,
            ..self.newest_fresh.unwrap_or(never)
        }
    }
}

/// The count of ticks at which at least `patience_ns` has passed.
pub(crate) fn silent_after(patience_ns: i64) -> u32 {
    (time::to_seconds(patience_ns).ceil() as u32).saturating_add(1)
}
