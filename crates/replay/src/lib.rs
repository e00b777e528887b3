//! The past, put to use: replays against the operators' labels, and training sets made from them.
//!
//! A replay runs the production steps in memory. It only reads the archive, and this crate knows
//! neither MQTT nor the log, so it can publish nothing.

pub mod checkpoint;
mod history;
pub mod lessons;
mod pairing;
mod recordings;
mod report;
mod steps;
mod tally;
#[cfg(test)]
mod tests;
mod truth;

pub use recordings::Recordings;
pub use steps::{Replay, Revision};
pub use tally::{Change, Figures, Outcome};
pub use truth::Truth;

/// Shown to the user as it is.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
