//! Bounds the tag names of one publisher, so that one which invents names fills no table.
//!
//! A name that comes twice is settled, and stays so while it is in use. However many others are
//! invented, a tag that is really there loses at most its first value.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use takt_wire::{Reading, time};

/// How often the allowance of new names is renewed, and unused names are forgotten.
const PERIOD_NS: i64 = 60 * time::SECOND;
const UNUSED_NS: i64 = 3600 * time::SECOND;

/// Each name by its hash.
#[derive(Default)]
pub(crate) struct Names {
    /// With the time of the last use.
    settled: HashMap<u64, i64>,
    seen_once: HashSet<u64>,
    period_ns: i64,
    new_in_period: usize,
}

impl Names {
    /// Removes the tags past the limit, and says why.
    pub fn sift(&mut self, reading: &mut Reading, limit: usize, now_ns: i64) -> Option<String> {
        if (now_ns - self.period_ns).abs() >= PERIOD_NS {
            (self.period_ns, self.new_in_period) = (now_ns, 0);
            self.settled
                .retain(|_, used_ns| now_ns - *used_ns < UNUSED_NS);
        }
        let (mut first, mut refused) = (None, 0);
        for samples in &mut reading.samples {
            for column in
                (samples.columns).extract_if(.., |it| !self.admit(&it.name, limit, now_ns))
            {
                first.get_or_insert(column.name);
                refused += 1;
            }
        }
        Some(format!(
            "{refused} of its tags were left out, such as \"{:.64}\": an asset may use {limit} names \
             this way, and bring as many new ones in a minute",
            first?
        ))
    }

    fn admit(&mut self, name: &str, limit: usize, now_ns: i64) -> bool {
        let name = FixedState::default().hash_one(name);
        if let Some(used_ns) = self.settled.get_mut(&name) {
            *used_ns = now_ns;
            return true;
        }
        if self.settled.len() >= limit {
            return false;
        }
        if self.seen_once.remove(&name) {
            self.settled.insert(name, now_ns);
            return true;
        }
        if self.seen_once.len() >= 4 * limit {
            self.seen_once.clear();
        }
        self.seen_once.insert(name);
        self.new_in_period += 1;
        self.new_in_period <= limit
    }
}

#[cfg(test)]
mod tests {
    use takt_wire::{Column, Samples};

    use super::*;

    const LIMIT: usize = 4;

    /// The names that pass, and whether it said why others did not.
    fn sift(names: &mut Names, tags: &str, now_s: i64) -> (String, bool) {
        let column = |name| Column::of_numbers(name, vec![1.0]);
        let mut reading = Reading::from(Samples {
            time_ns: vec![0],
            columns: tags.chars().map(column).collect(),
        });
        let why = names.sift(&mut reading, LIMIT, now_s * time::SECOND);
        let passed = reading.samples[0].columns.iter().map(|it| &it.name[..]);
        (passed.collect(), why.is_some())
    }

    #[test]
    fn invented_names_are_refused_and_real_ones_go_on() {
        let names = &mut Names::default();
        assert_eq!(sift(names, "a123", 0), ("a123".into(), false));
        assert_eq!(sift(names, "4a5b", 1), ("a".into(), true));
        assert_eq!(sift(names, "6a7b", 2), ("ab".into(), true));
        assert_eq!(sift(names, "8a9b", 60), ("8a9b".into(), false));
    }

    #[test]
    fn names_in_use_are_bounded_and_unused_ones_make_room() {
        let names = &mut Names::default();
        sift(names, "abcd", 0);
        sift(names, "abcd", 1);
        assert_eq!(sift(names, "ae", 3000), ("a".into(), true));
        assert_eq!(sift(names, "ae", 4000), ("ae".into(), false));
    }
}
