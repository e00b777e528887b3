//! How far a follower is behind, measured from outside it, so that one which is stuck still shows.
//!
//! Each second the end of every held partition is marked. The oldest mark that the follower has not
//! passed says how long records have waited, and no two clocks need to agree for that.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use takt_telemetry::metrics::{self, METRICS, Sampler};

const SURVEY: Duration = Duration::from_secs(1);
const MAX_MARKS: usize = 1024;

#[derive(Default)]
struct Backlog {
    /// The offset that is read next.
    next: u64,
    /// Ends that are not reached yet, each with when it was first seen.
    marks: VecDeque<(u64, Instant)>,
}

impl Backlog {
    fn reach(&mut self, next: u64) {
        self.next = self.next.max(next);
        while self
            .marks
            .pop_front_if(|(end, _)| *end <= self.next)
            .is_some()
        {}
    }

    fn mark(&mut self, held: Range<u64>, now: Instant) {
        self.reach(held.start);
        if held.end > self.end() {
            if self.marks.len() == MAX_MARKS {
                self.marks = self.marks.iter().copied().step_by(2).collect();
            }
            self.marks.push_back((held.end, now));
        }
    }

    fn end(&self) -> u64 {
        self.marks.back().map_or(self.next, |(end, _)| *end)
    }

    fn waited(&self, now: Instant) -> Duration {
        self.marks
            .front()
            .map_or(Duration::ZERO, |(_, seen)| now - *seen)
    }
}

struct Held {
    partitions: HashMap<u32, Backlog>,
    /// When a record of any partition was last read.
    moved: Instant,
}

pub(crate) struct Lag {
    service: &'static str,
    held: Mutex<Held>,
}

impl Lag {
    /// `offsets` tells what a partition holds. It is asked on a thread that ends with the result.
    pub fn start(
        service: &'static str,
        offsets: impl Fn(u32) -> Option<Range<u64>> + Send + 'static,
    ) -> Arc<Self> {
        METRICS.losses.with_label_values(&[service]);
        let held = Mutex::new(Held {
            partitions: HashMap::new(),
            moved: Instant::now(),
        });
        let lag = metrics::sample_with(Self { service, held });
        let surveyed = Arc::downgrade(&lag);
        std::thread::spawn(move || {
            while Self::survey(&surveyed, &offsets).is_some() {
                std::thread::sleep(SURVEY);
            }
        });
        lag
    }

    fn survey(lag: &Weak<Self>, offsets: impl Fn(u32) -> Option<Range<u64>>) -> Option<()> {
        let numbers: Vec<u32> = lag.upgrade()?.held().partitions.keys().copied().collect();
        for number in numbers {
            let (offsets, lag) = (offsets(number), lag.upgrade()?);
            if let Some((backlog, offsets)) = lag.held().partitions.get_mut(&number).zip(offsets) {
                backlog.mark(offsets, Instant::now());
            }
        }
        Some(())
    }

    /// Notes the partitions that the follower holds, each with the offset that it reads next.
    /// Tells for how long records have waited while it read none at all.
    pub fn follow(&self, places: impl Iterator<Item = (u32, Option<u64>)>) -> Duration {
        let (now, mut held) = (Instant::now(), self.held());
        let mut before = std::mem::take(&mut held.partitions);
        for (number, next) in places {
            let mut backlog = before.remove(&number).unwrap_or_default();
            if let Some(next) = next.filter(|next| *next > backlog.next) {
                backlog.reach(next);
                held.moved = now;
            }
            held.partitions.insert(number, backlog);
        }
        let waited = held.partitions.values().map(|backlog| backlog.waited(now));
        waited.max().unwrap_or_default().min(now - held.moved)
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sampler for Lag {
    fn sample(self: Arc<Self>) {
        let now = Instant::now();
        for (number, backlog) in &self.held().partitions {
            let labels = [self.service, &number.to_string()];
            let (records, waited) = (backlog.end() - backlog.next, backlog.waited(now));
            metrics::set(&METRICS.lag_records, &labels, Some(records as f64));
            metrics::set(&METRICS.lag_seconds, &labels, Some(waited.as_secs_f64()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_is_the_age_of_the_oldest_end_that_is_not_reached() {
        let start = Instant::now();
        let at = |second: u64| start + Duration::from_secs(second);
        let mut backlog = Backlog::default();
        for second in 0..10_000 {
            backlog.mark(100..110 + 10 * second, at(second));
        }
        assert!(backlog.marks.len() <= MAX_MARKS);
        assert_eq!(backlog.end() - backlog.next, 100_000);
        assert_eq!(backlog.waited(at(10_000)).as_secs(), 10_000);
        backlog.reach(100_055);
        assert_eq!(backlog.waited(at(10_000)).as_secs(), 5);
        backlog.reach(100_100);
        backlog.mark(100..100_100, at(10_001));
        assert_eq!(
            backlog.waited(at(20_000)),
            Duration::ZERO,
            "an idle partition"
        );
    }

    #[test]
    fn a_follower_is_stalled_only_while_records_wait_and_it_reads_none() {
        let lag = Lag::start("test", |_| Some(0..10));
        let stalled = |next| lag.follow([(0, Some(next)), (1, None)].into_iter());
        while stalled(5) < Duration::from_millis(20) {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(stalled(6), Duration::ZERO);
        std::thread::sleep(Duration::from_millis(10));
        assert_eq!(lag.follow([(0, Some(10))].into_iter()), Duration::ZERO);
    }
}
