//! The one runner that is deployed as segment, score and decide, and the list of jobs.

pub mod jobs;
mod kind;
mod library;
mod runner;
mod stock;

pub use kind::Kind;
pub use library::{Library, load_plant};
pub use runner::{Step, run};
