//! Joins an asset's JSON readings that are already waiting into one record. No I/O.
//!
//! Nothing is held back for it. The further the bridge falls behind, the less each reading costs
//! it and every service after it. A record is never fresher than its oldest reading.

use takt_wire::{Delivery, Moment, time};

/// The most by which joining makes a fresh reading look older.
const SPAN_NS: i64 = 50 * time::MILLISECOND;

pub(crate) struct Bundle {
    pub delivery: Delivery,
    pub moment: Moment,
    /// It waited in the broker for this connection.
    pub queued: bool,
}

impl Bundle {
    /// Takes the reading out of `next`, if it can follow in the same record.
    pub fn absorb(&mut self, next: &mut Self) -> bool {
        let kind = |it: &Self| {
            let Delivery { link, untimed, .. } = it.delivery;
            let alike = (it.delivery.redelivered, it.moment.stale, it.queued);
            (link.is_none() && !untimed).then_some(alike)
        };
        let close = (0..=SPAN_NS).contains(&(next.moment.born_ns - self.moment.born_ns));
        let fits = kind(self).is_some() && kind(self) == kind(next) && (close || self.moment.stale);
        let (Some(reading), Some(more)) = (&mut self.delivery.reading, &mut next.delivery.reading)
        else {
            return false;
        };
        let joined = fits && reading.absorb(more);
        if joined {
            self.moment.now_ns = next.moment.now_ns;
        }
        joined
    }
}

#[cfg(test)]
mod tests {
    use takt_wire::{Column, Samples};

    use super::*;

    fn reading(born_ms: i64, stale: bool) -> Bundle {
        let born_ns = born_ms * time::MILLISECOND;
        let samples = Samples {
            time_ns: vec![born_ns],
            columns: vec![Column::of_numbers("load", vec![1.0])],
        };
        Bundle {
            delivery: Delivery {
                reading: Some(samples.into()),
                ..Delivery::default()
            },
            moment: Moment {
                stale,
                ..Moment::fresh(born_ns)
            },
            queued: false,
        }
    }

    #[test]
    fn joining_makes_no_reading_fresher_and_none_much_older() {
        let mut fresh = reading(0, false);
        assert!(fresh.absorb(&mut reading(10, false)));
        assert_eq!(fresh.moment.born_ns, 0);
        assert!(!fresh.absorb(&mut reading(20, true)));
        assert!(!fresh.absorb(&mut reading(60, false)));
        assert!(!reading(10, false).absorb(&mut reading(0, false)));
        assert!(reading(0, true).absorb(&mut reading(60, true)));
        assert!(!reading(0, true).absorb(&mut reading(10, false)));
    }
}
