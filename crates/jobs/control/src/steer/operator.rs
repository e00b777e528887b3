//! Tells the machine's answers to setpoints from the doings of an operator.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::figure;

/// So many setpoints may be on their way, or still be acting on a sluggish read-back.
const MAX_UNDER_WAY: usize = 32;
/// The periods in which the machine must come nearer to its setpoint.
const MAX_IGNORED: u32 = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Watch {
    read_back: Option<f64>,
    /// Setpoints that the read-back has not shown yet, oldest first.
    under_way: VecDeque<f64>,
    ignored: u32,
    /// Why the handle is left alone, and until when by the bridge's clock.
    pause: Option<(String, i64)>,
}

impl Watch {
    /// Takes the machine's value. Tells of a move by more than `slack` that no setpoint explains.
    pub fn read(&mut self, value: f64, slack: f64) -> Option<String> {
        let before = self.read_back.replace(value)?;
        let asked = || self.under_way.iter().copied();
        let (low, high) = (
            asked().fold(before, f64::min),
            asked().fold(before, f64::max),
        );
        let off = |from: f64| {
            self.under_way
                .back()
                .map_or(0.0, |last| (last - from).abs())
        };
        let still = value == before && off(value) > slack;
        self.ignored = if still {
            self.ignored.saturating_add(1)
        } else {
            0
        };
        // A read-back that has not moved does not show that the setpoints in between are past.
        let shown = asked().position(|asked| asked == value);
        if let Some(shown) = shown.filter(|shown| value != before || *shown == 0) {
            self.under_way.drain(..=shown);
        }
        if (low - slack..=high + slack).contains(&value) {
            return None;
        }
        self.under_way.clear();
        let (before, value) = (figure(before), figure(value));
        Some(format!(
            "an operator moved the handle from {before} to {value}"
        ))
    }

    pub fn sent(&mut self, value: f64) {
        self.under_way
            .drain(..(self.under_way.len() + 1).saturating_sub(MAX_UNDER_WAY));
        self.under_way.push_back(value);
    }

    /// Outside `auto` the handle is the operator's to move.
    pub fn stand_by(&mut self) {
        *self = Self::default();
    }

    pub fn pause(&mut self, reason: String, until_ns: i64) {
        self.pause = Some((reason, until_ns));
    }

    pub fn check(&mut self, now_ns: i64) -> Result<(), String> {
        self.pause.take_if(|(_, until_ns)| *until_ns <= now_ns);
        self.pause
            .as_ref()
            .map_or(Ok(()), |(reason, _)| Err(reason.clone()))
    }

    pub fn is_ignored(&self) -> bool {
        self.ignored > MAX_IGNORED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_read_back_of_a_move_that_was_taken_back_is_no_operator() {
        let mut watch = Watch::default();
        for (read_back, setpoint) in [
            (700.0, 704.0),
            (700.0, 700.0),
            (700.0, 700.0),
            (704.0, 700.0),
        ] {
            assert_eq!(watch.read(read_back, 2.0), None);
            watch.sent(setpoint);
        }
        assert!(watch.read(710.0, 2.0).is_some());
    }
}
