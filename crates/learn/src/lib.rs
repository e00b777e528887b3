//! What jobs share for training: networks, validation, reports and export to ONNX.

mod adam;
pub mod classes;
mod comparison;
pub mod dbn;
pub mod lstm;
mod onnx;
mod plot;
mod recurrence;
mod report;
mod standardiser;
mod trainable;
pub mod training;
pub mod validation;

pub use comparison::Comparison;
pub use plot::Plot;
pub use report::Report;
pub use standardiser::Standardiser;
pub use trainable::{Failure, Inputs, Progress, Trainable};
