//! The job as a whole, on simulated machines.

mod lathe;
mod rig;
