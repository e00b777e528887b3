//! Which edge speaks for each source of an asset, and how far its batches have been forwarded.
//!
//! Only consecutive batches are forwarded, so `stored` can be cumulative. An edge that was refused
//! gains nothing from an outage, in which the holder is silent through no fault of its own.

use std::collections::HashMap;

use takt_wire::{Batch, Claim, Stored, time};

/// An edge that has said nothing for this long has given up its source.
const CLAIM_NS: i64 = 5 * time::SECOND;
/// A refused edge asks four times a second, so a longer pause was an outage.
const PAUSE_NS: i64 = 2 * time::SECOND;
const MAX_SOURCES: usize = 64;

struct Holder {
    claim: Claim,
    heard_ns: i64,
    forwarded: u64,
}

#[derive(Default)]
pub(crate) struct Claims {
    holders: HashMap<String, Holder>,
    /// From when until when edges that were refused have been heard without a pause.
    challenged_ns: Option<(i64, i64)>,
}

impl Claims {
    /// Whether to forward the batch, and what to answer once all before it is in the log.
    pub fn admit(&mut self, source: &str, batch: &Batch, now_ns: i64) -> (bool, Stored) {
        let claim = batch.claim.unwrap_or_default();
        let mut stored = Stored {
            process: claim.process,
            sent_ns: batch.sent_ns,
            asked: batch.link.is_none(),
            ..Stored::default()
        };
        let may_take = !batch.was_refused || self.challenge(now_ns) >= CLAIM_NS;
        let holder = match self.holder(source, claim, may_take, now_ns) {
            Ok(holder) => holder,
            Err(refused) => return (false, Stored { refused, ..stored }),
        };
        holder.heard_ns = now_ns;
        holder.forwarded = holder.forwarded.max(batch.settled);
        let next = batch
            .link
            .filter(|link| (link.previous..link.number).contains(&holder.forwarded));
        holder.forwarded = next.map_or(holder.forwarded, |link| link.number);
        stored.number = holder.forwarded;
        (next.is_some(), stored)
    }

    /// Gives how long a holder would have been heard, had it spoken.
    fn challenge(&mut self, now_ns: i64) -> i64 {
        let unbroken = self
            .challenged_ns
            .filter(|(_, last_ns)| now_ns - last_ns < PAUSE_NS);
        let since_ns = unbroken.map_or(now_ns, |(since_ns, _)| since_ns);
        self.challenged_ns = Some((since_ns, now_ns));
        now_ns - since_ns
    }

    fn holder(
        &mut self,
        source: &str,
        claim: Claim,
        may_take: bool,
        now_ns: i64,
    ) -> Result<&mut Holder, String> {
        let live = |holder: &Holder| now_ns - holder.heard_ns < CLAIM_NS;
        let restarted = |held: Claim| held.spool == claim.spool && held.boot < claim.boot;
        match self.holders.get(source) {
            Some(holder) if holder.claim == claim => {}
            held if !may_take || held.is_some_and(|it| live(it) && !restarted(it.claim)) => {
                return Err("another running takt-edge has this source".into());
            }
            _ => {
                self.holders
                    .retain(|name, holder| name != source && live(holder));
                if self.holders.len() >= MAX_SOURCES {
                    return Err(format!("an asset has at most {MAX_SOURCES} sources"));
                }
                let holder = Holder {
                    claim,
                    heard_ns: now_ns,
                    forwarded: 0,
                };
                self.holders.insert(source.into(), holder);
            }
        }
        Ok(self
            .holders
            .get_mut(source)
            .expect("it was there or has been put there"))
    }
}

#[cfg(test)]
mod tests {
    use takt_wire::Link;

    use super::*;

    const EDGE: Claim = Claim {
        spool: 7,
        boot: 1,
        process: 100,
    };

    fn batch(claim: Claim, settled: u64, number: u64) -> Batch {
        let previous = number - 1;
        Batch {
            claim: Some(claim),
            settled,
            link: Some(Link { number, previous }),
            ..Batch::default()
        }
    }

    #[test]
    fn only_consecutive_batches_are_forwarded() {
        let mut claims = Claims::default();
        let outcomes = [12, 11, 13, 11, 12, 13].map(|number| {
            let (forward, stored) = claims.admit("cnc", &batch(EDGE, 10, number), 0);
            (forward, stored.number)
        });
        let expected = [
            (false, 10),
            (true, 11),
            (false, 11),
            (false, 11),
            (true, 12),
            (true, 13),
        ];
        assert_eq!(outcomes, expected);
    }

    #[test]
    fn a_refused_edge_waits_for_the_holder_after_an_outage_but_not_for_ever() {
        let twin = Batch {
            was_refused: true,
            ..batch(Claim { spool: 8, ..EDGE }, 0, 1)
        };
        let mut claims = Claims::default();
        let mut taken = |batch: &Batch, second| claims.admit("cnc", batch, second * time::SECOND).0;
        assert!(!taken(&twin, 0) && taken(&batch(EDGE, 0, 1), 1));
        assert!(!taken(&twin, 60) && taken(&batch(EDGE, 0, 2), 61));
        assert_eq!((61..70).find(|second| taken(&twin, *second)), Some(66));
    }

    #[test]
    fn a_second_edge_is_refused_while_the_first_lives_but_a_restart_is_not() {
        let mut claims = Claims::default();
        let mut refused = |claim, now_ns| {
            !claims
                .admit("cnc", &batch(claim, 0, 1), now_ns)
                .1
                .refused
                .is_empty()
        };
        let copy = Claim {
            process: 200,
            ..EDGE
        };
        let other = Claim {
            spool: 8,
            boot: 9,
            ..copy
        };
        assert!(!refused(EDGE, 0));
        assert!(refused(copy, 1) && refused(other, 1));
        assert!(!refused(Claim { boot: 2, ..copy }, 2));
        assert!(!refused(other, 2 + CLAIM_NS));
    }
}
