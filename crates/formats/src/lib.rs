//! Readers for the files that users bring.

pub mod image;
pub mod spectrum;
pub mod tdms;

/// How a recording's rows are placed in time.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Timing {
    /// Rows a second, for recordings without a time column
    #[arg(long, value_name = "HZ")]
    pub rate: Option<f64>,
}
