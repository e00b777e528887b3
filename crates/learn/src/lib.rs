//! What jobs share for training: networks, validation, reports and export to ONNX.

mod trainable;

pub use trainable::{Failure, Inputs, Progress, Trainable};
