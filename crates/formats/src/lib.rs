//! Readers for the files that users bring, and for what their devices say.
//!
//! A file is known by its content, never by its name. One that is untidy reads like a clean one.
//! One that could mean two things is refused, with the line and the cause.

mod date;
pub mod dp5;
mod error;
mod file;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod gcode;
pub mod image;
mod inspect;
mod labels;
mod layout;
mod name;
mod number;
mod parquet;
mod recording;
pub mod shdr;
mod sheet;
pub mod spectrum;
mod table;
mod tdms;
#[cfg(test)]
mod tests;
mod timing;

pub use error::Error;
pub use inspect::{Inspection, inspect};
pub use labels::Labels;
pub use recording::Recording;
pub use timing::{DateOrder, TimeUnit, Timing};
