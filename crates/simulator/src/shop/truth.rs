//! What really happened in an operation, to judge a detector by.

use std::sync::Arc;

use super::{Fault, Process};

/// Something that changes the load while nothing is wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nuisance {
    Override,
    FeedHold,
    SingleBlock,
    OptionalStop,
    /// It was given up before its end.
    Reset,
    /// It went over what was already cut.
    Recut,
    Cold,
    FreshTool,
    Edited,
}

/// One run of one operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Truth {
    /// Counted from 0, like `operation`.
    pub path: usize,
    pub program: Arc<str>,
    pub cycle: u32,
    pub operation: usize,
    pub tool: u32,
    pub process: Process,
    pub start_ns: i64,
    pub end_ns: i64,
    /// With the time at which it began to act on the load.
    pub fault: Option<(Fault, i64)>,
    pub nuisances: Vec<Nuisance>,
    /// Its cutting is at least 3% of the rated load, and the loads are read 12 times during it.
    pub visible: bool,
}

impl Truth {
    pub(super) fn note(&mut self, nuisance: Nuisance) {
        if !self.nuisances.contains(&nuisance) {
            self.nuisances.push(nuisance);
        }
    }
}
