//! The checks that a receiver of setpoints makes.

use std::collections::HashMap;

use takt_wire::{Setpoint, time};

const MAX_NAMES: usize = 256;

#[derive(Default)]
pub(crate) struct Gate {
    /// The highest `seq` passed, by name.
    passed: HashMap<String, u64>,
}

impl Gate {
    /// Whether to apply it. A repeat is no fault, but has no effect.
    pub fn admit(
        &mut self,
        setpoint: &Setpoint,
        retained: bool,
        now_ns: i64,
    ) -> Result<bool, &'static str> {
        match self.passed.get(&setpoint.name) {
            Some(seq) if setpoint.seq == *seq => return Ok(false),
            Some(seq) if setpoint.seq < *seq => return Err("a later setpoint came before it"),
            None if self.passed.len() >= MAX_NAMES => return Err("there are too many names"),
            _ if retained => return Err("it was retained"),
            _ if time::from_timestamp(setpoint.expires_at) <= now_ns => {
                return Err("it had expired");
            }
            _ => {}
        }
        self.passed.insert(setpoint.name.clone(), setpoint.seq);
        Ok(true)
    }
}
