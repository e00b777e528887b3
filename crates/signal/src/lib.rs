//! Signal processing: dynamic time warping and spectra.

pub mod dtw;
pub mod spectrum;
