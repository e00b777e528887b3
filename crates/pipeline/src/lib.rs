//! The three steps, as pure code: a record goes in and records come out.
//!
//! A [`Job`] supplies what is particular to it. An [`Asset`] runs its jobs and does what they all
//! need: it drops repeats, notices gaps and silence, keeps the modes, and passes every setpoint
//! through the guard. A [`Trial`] is an asset without a log, for `takt score` and for tests.

mod asset;
mod desk;
mod drift;
mod guard;
mod intake;
mod job;
mod outlook;
mod panel;
mod running;
mod shelf;
mod slot;
mod succession;
mod trial;

#[cfg(test)]
mod tests;

pub use asset::Asset;
pub use desk::Desk;
pub use drift::Profile;
pub use guard::{Limits, Output, Refusal};
pub use intake::Intake;
pub use job::{Event, Job, State};
pub use running::{Coded, Running, start};
pub use shelf::Shelf;
pub use slot::{Catalogue, Obstacle};
pub use succession::may_replace;
pub use trial::Trial;
