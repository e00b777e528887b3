//! The job as a whole, on simulated machines.

mod files;
mod lathe;
mod orders;
mod rig;
mod scenario;
mod shop_floor;
mod streams;
mod teaching;
mod telling_apart;

use crate::Breakage;
