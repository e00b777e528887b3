//! The edge's half of the protocol with the bridge, as a state machine without I/O.
//!
//! Batches go out at once, up to a window. If `stored` stands still, the edge asks where the bridge
//! is, waits for the answer, and sends again from there. Times are the edge's monotonic clock.

use std::collections::VecDeque;

use takt_wire::{BATCH_VERSION, Batch, Claim, Message, Stored, time};

/// Well below the 1,000 messages at which Mosquitto drops by default.
const MAX_BATCHES: usize = 128;
const MAX_BYTES: usize = 2 << 20;
const STALL_NS: i64 = time::SECOND;
const ASK_NS: i64 = 250 * time::MILLISECOND;
/// A measured offset between the clocks is trusted for this long.
const OFFSET_NS: i64 = 10 * time::SECOND;
/// Two clocks drift apart by less than one part in this many.
const DRIFT: i64 = 2000;

pub(crate) struct Window {
    claim: Claim,
    /// Nothing up to this number needs sending again.
    pub settled: u64,
    /// The numbers and sizes of batches on their way.
    flying: VecDeque<(u64, usize)>,
    /// It knows where the bridge is, and may send.
    pub linked: bool,
    /// When it last asked, or last saw progress.
    since_ns: i64,
    /// The least and the most that the bridge's clock can be ahead, each with when it was measured.
    least: Option<(i64, i64)>,
    most: Option<(i64, i64)>,
    was_refused: bool,
    /// How often batches were gone from the spool before they were stored.
    pub holes: u64,
}

impl Window {
    pub fn new(claim: Claim, settled: u64) -> Self {
        Self {
            claim,
            settled,
            flying: VecDeque::new(),
            linked: false,
            since_ns: i64::MIN / 2,
            least: None,
            most: None,
            was_refused: false,
            holes: 0,
        }
    }

    pub fn disconnect(&mut self) {
        self.linked = false;
        self.flying.clear();
    }

    /// Whether no more than the last batch is still on its way.
    pub fn keeps_up(&self) -> bool {
        self.linked && self.flying.len() < 2
    }

    /// The number after which to send next, if there is room.
    pub fn wants(&self) -> Option<u64> {
        let bytes: usize = self.flying.iter().map(|(_, bytes)| bytes).sum();
        let room = self.linked && self.flying.len() < MAX_BATCHES && bytes < MAX_BYTES;
        room.then(|| {
            self.flying
                .back()
                .map_or(self.settled, |(number, _)| *number)
        })
    }

    /// Batches before a hole must be stored before it is declared settled.
    pub fn admits(&self, batch: &Batch) -> bool {
        let previous = batch.link.unwrap_or_default().previous;
        self.flying.back().is_none_or(|(sent, _)| previous <= *sent)
    }

    /// Makes the next batch from the spool ready to send.
    pub fn send(&mut self, mut batch: Batch, now_ns: i64) -> Vec<u8> {
        let link = batch.link.unwrap_or_default();
        if self.wants().is_some_and(|sent| link.previous > sent) {
            self.holes += 1;
            self.settled = link.previous;
            batch.reading.get_or_insert_default().gap =
                "the spool of takt-edge was full or damaged".into();
        }
        batch.born_ns = batch
            .born_ns
            .and_then(|taken_ns| Some(taken_ns.saturating_add(self.least?.0)));
        let payload = self.sign(batch, now_ns);
        if self.flying.is_empty() {
            self.since_ns = now_ns;
        }
        self.flying.push_back((link.number, payload.len()));
        payload
    }

    /// The question to send, if it is time for one.
    pub fn ask(&mut self, now_ns: i64) -> Option<Vec<u8>> {
        let waited_ns = now_ns - self.since_ns;
        if !self.flying.is_empty() && waited_ns >= STALL_NS {
            self.disconnect();
        }
        // An idle source asks too, which keeps its claim and the offset of the clocks.
        let due =
            self.flying.is_empty() && waited_ns >= if self.linked { 2 * STALL_NS } else { ASK_NS };
        due.then(|| {
            self.since_ns = now_ns;
            self.sign(Batch::default(), now_ns)
        })
    }

    /// Fails with the bridge's reason if it refuses this edge.
    pub fn hear(&mut self, stored: Stored, now_ns: i64) -> Result<(), String> {
        if stored.process != self.claim.process {
            return Ok(());
        }
        self.was_refused = !stored.refused.is_empty();
        if self.was_refused {
            self.disconnect();
            return Err(stored.refused);
        }
        // The bridge read its clock at some time between the question and its answer.
        let least_ns = stored.clock_ns.saturating_sub(now_ns);
        let beaten = |(best_ns, at_ns)| least_ns >= best_ns || now_ns - at_ns > OFFSET_NS;
        if self.least.is_none_or(beaten) {
            self.least = Some((least_ns, now_ns));
        }
        // One slow question must not cost a good bound, unless the bridge's clock has been set.
        let most_ns = stored.clock_ns.saturating_sub(stored.sent_ns);
        let beaten = |best_ns| most_ns <= best_ns || least_ns > best_ns;
        if self.most_ns(now_ns).is_none_or(beaten) {
            self.most = Some((most_ns, now_ns));
        }
        self.linked |= stored.asked;
        if stored.number > self.settled {
            self.settled = stored.number;
            self.since_ns = now_ns;
            self.flying.retain(|(number, _)| *number > stored.number);
        }
        Ok(())
    }

    /// The latest that the bridge's clock can show, so a slow link prolongs no setpoint's life.
    pub fn bridge_clock(&self, monotonic_ns: i64) -> Option<i64> {
        Some(monotonic_ns.saturating_add(self.most_ns(monotonic_ns)?))
    }

    fn most_ns(&self, now_ns: i64) -> Option<i64> {
        let (most_ns, at_ns) = self.most?;
        Some(most_ns.saturating_add((now_ns - at_ns) / DRIFT))
    }

    fn sign(&self, batch: Batch, now_ns: i64) -> Vec<u8> {
        let signed = Batch {
            version: BATCH_VERSION,
            claim: Some(self.claim),
            settled: self.settled,
            sent_ns: now_ns,
            was_refused: self.was_refused,
            ..batch
        };
        signed.encode_to_vec()
    }
}

#[cfg(test)]
mod tests {
    use takt_wire::Link;

    use super::*;

    const BRIDGE_NS: i64 = 1_800_000_000 * time::SECOND;

    fn stored(number: u64, asked: bool, clock_ns: i64) -> Stored {
        Stored {
            number,
            asked,
            clock_ns,
            ..Stored::default()
        }
    }

    fn linked() -> Window {
        let mut window = Window::new(Claim::default(), 0);
        assert!(window.wants().is_none() && window.ask(0).is_some());
        window.hear(stored(0, true, BRIDGE_NS), 0).unwrap();
        window
    }

    fn send(window: &mut Window, number: u64, now_ns: i64) -> Batch {
        let batch = Batch {
            link: Some(Link {
                number,
                previous: number - 1,
            }),
            born_ns: Some(now_ns),
            ..Batch::default()
        };
        Batch::decode(window.send(batch, now_ns).as_slice()).unwrap()
    }

    #[test]
    fn after_a_stall_it_asks_and_sends_again_from_what_is_stored() {
        let mut window = linked();
        (1..=3).for_each(|number| drop(send(&mut window, number, 0)));
        window.hear(stored(1, false, BRIDGE_NS), 0).unwrap();
        assert_eq!((window.wants(), window.ask(STALL_NS - 1)), (Some(3), None));
        assert!(window.ask(STALL_NS).is_some() && window.wants().is_none());
        window.hear(stored(1, true, BRIDGE_NS), STALL_NS).unwrap();
        assert_eq!(window.wants(), Some(1));
    }

    #[test]
    fn a_slow_answer_never_makes_a_reading_look_younger() {
        let mut window = linked();
        window.hear(stored(0, false, BRIDGE_NS + 100), 900).unwrap();
        assert_eq!(send(&mut window, 1, 1000).born_ns, Some(BRIDGE_NS + 1000));
    }

    #[test]
    fn an_answer_that_a_stalled_link_held_up_does_not_set_the_clock_of_expiry_back() {
        let (mut window, later_ns) = (linked(), 2 * OFFSET_NS);
        window.hear(stored(0, false, BRIDGE_NS), later_ns).unwrap();
        let ahead_ns =
            |window: &Window| window.bridge_clock(later_ns).unwrap() - BRIDGE_NS - later_ns;
        assert_eq!(ahead_ns(&window), 0);
        // Nor does a question that was held up set it forward.
        window
            .hear(stored(0, false, BRIDGE_NS + later_ns), later_ns)
            .unwrap();
        assert_eq!(ahead_ns(&window), 0);
    }

    #[test]
    fn a_hole_waits_for_the_batches_before_it() {
        let mut window = linked();
        send(&mut window, 1, 0);
        let after_a_hole = send(&mut linked(), 3, 0);
        assert!(!window.admits(&after_a_hole));
        window.hear(stored(1, false, BRIDGE_NS), 0).unwrap();
        assert!(window.admits(&after_a_hole));
    }

    #[test]
    fn batches_lost_to_a_full_spool_travel_as_a_gap() {
        let batch = send(&mut linked(), 50, 0);
        assert_eq!(batch.settled, 49);
        assert!(batch.reading.unwrap().gap.contains("full"));
    }
}
