//! Joins small readings into one batch while the way to the log is behind. No I/O.
//!
//! A reading waits only if earlier ones are waiting further on, and never for long. So an overloaded
//! plant sends fewer and larger batches, and catches up. A batch is as old as its oldest reading.

use std::time::{Duration, Instant};

use takt_wire::{Message, Reading};

const LONGEST: Duration = Duration::from_millis(50);
const MAX_BYTES: usize = 32 << 10;

pub(crate) struct Gathered {
    pub reading: Reading,
    pub taken: Instant,
    /// When it must be sent.
    pub due: Instant,
    bytes: usize,
}

impl Gathered {
    pub fn new(reading: Reading, taken: Instant, now: Instant) -> Self {
        Self {
            bytes: reading.encoded_len(),
            due: now + LONGEST,
            reading,
            taken,
        }
    }

    /// Takes the samples out of `next`, if they can follow in the same batch.
    pub fn absorb(&mut self, next: &mut Self) -> bool {
        let close = next.taken >= self.taken && next.taken - self.taken <= LONGEST;
        let fits = close && self.bytes + next.bytes <= MAX_BYTES;
        let joined = fits && self.reading.absorb(&mut next.reading);
        self.bytes += usize::from(joined) * next.bytes;
        joined
    }
}

#[cfg(test)]
mod tests {
    use takt_wire::{Column, Samples};

    use super::*;

    #[test]
    fn a_batch_stays_small_and_spans_little_time() {
        let now = Instant::now();
        let at = |ms, rows| {
            let samples = Samples {
                time_ns: vec![0; rows],
                columns: vec![Column::of_numbers("load", vec![1.0; rows])],
            };
            Gathered::new(samples.into(), now + Duration::from_millis(ms), now)
        };
        let mut batch = at(0, 1);
        assert!(batch.absorb(&mut at(10, 1000)));
        assert!(!batch.absorb(&mut at(20, 1100)));
        assert!(!batch.absorb(&mut at(60, 1)));
        assert_eq!((batch.taken, batch.reading.samples.len()), (now, 2));
    }
}
