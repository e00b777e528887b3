//! What was measured upstream on each batch or tray, until that one reaches the machine.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use takt_wire::Value;

const MAX_LOTS: usize = 256;

/// A batch's or tray's id as a number, so that it can travel like any other value.
pub(super) fn id(value: Value<'_>) -> f64 {
    match value {
        Value::Number(number) => number,
        Value::Text("") | Value::Bad => f64::NAN,
        Value::Text(text) => match text.parse::<u32>() {
            Ok(number) => number.into(),
            Err(_) => (takt_wire::stable_hash(&[text]) >> 11) as f64,
        },
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Lot {
    id: f64,
    sum: f64,
    count: f64,
}

/// Newest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Lots(VecDeque<Lot>);

impl Lots {
    /// An id that comes round again is a new lot, since trays are used again.
    pub fn add(&mut self, id: f64, value: f64) {
        if !(id.is_finite() && value.is_finite()) {
            return;
        }
        match self.0.front_mut().filter(|lot| lot.id == id) {
            Some(lot) => (lot.sum, lot.count) = (lot.sum + value, lot.count + 1.0),
            None => {
                self.0.truncate(MAX_LOTS - 1);
                let (sum, count) = (value, 1.0);
                self.0.push_front(Lot { id, sum, count });
            }
        }
    }

    pub fn mean(&self, id: f64) -> Option<f64> {
        let lot = self.0.iter().find(|lot| lot.id == id)?;
        Some(lot.sum / lot.count)
    }
}
