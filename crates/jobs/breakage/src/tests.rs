//! The job as a whole, on simulated machines.

mod files;
mod lathe;
mod rig;
mod streams;
