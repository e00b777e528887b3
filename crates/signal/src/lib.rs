//! Signal processing: dynamic time warping and spectra.

pub mod spectrum;
