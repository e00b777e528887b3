//! What Takt reads in a file, for `takt inspect`.

mod table;

use std::fmt;
use std::path::Path;

use serde::Serialize;

use self::table::TableSummary;
use crate::error::quoted;
use crate::table::Table;
use crate::{Error, Timing, file, image, spectrum};

#[derive(Debug, Serialize)]
pub struct Inspection {
    file: String,
    #[serde(flatten)]
    content: Content,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Content {
    Recording(TableSummary),
    Spectrum(SpectrumSummary),
    /// As the jobs see it, which is after any reduction.
    Image {
        width: u32,
        height: u32,
        mean_grey: f64,
    },
}

#[derive(Debug, Serialize)]
struct SpectrumSummary {
    channels: usize,
    total_counts: f64,
    offset_kev: Option<f64>,
    gain_kev: Option<f64>,
    live_time_s: Option<f64>,
    sample: Option<String>,
}

/// Describes a recording, a spectrum or an image. A recording's rate need not be known.
pub fn inspect(path: &Path, timing: &Timing) -> Result<Inspection, Error> {
    let bytes = file::read_bytes(path)?;
    let content = if image::is_image(&bytes) {
        let image = image::decode(&bytes).map_err(|why| Error::new(path, why))?;
        let levels = image.pixels.iter().map(|level| f64::from(*level));
        Content::Image {
            width: image.width,
            height: image.height,
            mean_grey: levels.sum::<f64>() / image.pixels.len() as f64,
        }
    } else if *timing == Timing::default() && spectrum::is_spectrum(&bytes) {
        // Two columns of numbers could be either, so a timing option says that they are a recording.
        let spectrum = spectrum::read(&bytes).map_err(|why| Error::new(path, why))?;
        Content::Spectrum(SpectrumSummary {
            channels: spectrum.counts.len(),
            total_counts: spectrum.counts.iter().map(|count| f64::from(*count)).sum(),
            offset_kev: spectrum.gain_kev.and(Some(spectrum.offset_kev)),
            gain_kev: spectrum.gain_kev,
            live_time_s: spectrum.live_time_s,
            sample: Some(spectrum.sample).filter(|sample| !sample.is_empty()),
        })
    } else {
        Content::Recording(TableSummary::of(
            &Table::parse(path, bytes, timing)?,
            timing,
        )?)
    };
    let file = path.display().to_string();
    Ok(Inspection { file, content })
}

/// Six significant digits, and none that say nothing.
fn short(number: f64) -> f64 {
    format!("{number:.5e}").parse().unwrap_or(number)
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.file)?;
        match &self.content {
            Content::Recording(table) => table.fmt(f),
            Content::Spectrum(spectrum) => spectrum.fmt(f),
            Content::Image {
                width,
                height,
                mean_grey,
            } => write!(
                f,
                "an image, read as {width} by {height} pixels with a mean grey of {mean_grey:.0} in 255"
            ),
        }
    }
}

impl fmt::Display for SpectrumSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a spectrum of {} channels with {:.0} counts",
            self.channels, self.total_counts
        )?;
        match self.offset_kev.map(short).zip(self.gain_kev.map(short)) {
            Some((offset, gain)) => {
                write!(f, "\ncalibration: {offset} keV + {gain} keV a channel")?
            }
            None => write!(f, "\ncalibration: none in the file")?,
        }
        if let Some(live_time_s) = self.live_time_s {
            write!(f, "\nlive time: {} s", short(live_time_s))?;
        }
        if let Some(sample) = &self.sample {
            write!(f, "\nsample: {}", quoted(sample))?;
        }
        Ok(())
    }
}
