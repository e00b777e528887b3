//! Which edge speaks for each source of an asset, and how far its batches have been forwarded.
//!
//! Only consecutive batches are forwarded, so `stored` can be cumulative.

use std::collections::HashMap;

use takt_wire::{Batch, Claim, Stored, time};

/// An edge that has said nothing for this long has given up its source.
const CLAIM_NS: i64 = 5 * time::SECOND;
const MAX_SOURCES: usize = 64;

struct Holder {
    claim: Claim,
    heard_ns: i64,
    forwarded: u64,
}

#[derive(Default)]
pub(crate) struct Claims(HashMap<String, Holder>);

impl Claims {
    /// Whether to forward the batch, and what to answer once all before it is in the log.
    pub fn admit(&mut self, source: &str, batch: &Batch, now_ns: i64) -> (bool, Stored) {
        let claim = batch.claim.unwrap_or_default();
        let mut stored = Stored {
            process: claim.process,
            asked: batch.link.is_none(),
            ..Stored::default()
        };
        let holder = match self.holder(source, claim, now_ns) {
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

    fn holder(&mut self, source: &str, claim: Claim, now_ns: i64) -> Result<&mut Holder, String> {
        let live = |holder: &Holder| now_ns - holder.heard_ns < CLAIM_NS;
        let restarted = |held: Claim| held.spool == claim.spool && held.boot < claim.boot;
        match self.0.get(source) {
            Some(holder) if holder.claim == claim => {}
            Some(holder) if live(holder) && !restarted(holder.claim) => {
                return Err("another running takt-edge has this source".into());
            }
            _ => {
                self.0.retain(|name, holder| name != source && live(holder));
                if self.0.len() >= MAX_SOURCES {
                    return Err(format!("an asset has at most {MAX_SOURCES} sources"));
                }
                let holder = Holder {
                    claim,
                    heard_ns: now_ns,
                    forwarded: 0,
                };
                self.0.insert(source.into(), holder);
            }
        }
        Ok(self
            .0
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
