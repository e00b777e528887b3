//! Spectra from files, as `takt train` and `takt score` take them.

use std::path::{Path, PathBuf};

use takt_formats::{Labels, spectrum};
use takt_learn::Failure;
use takt_wire::Spectrum;

use crate::assay::{Alloy, Assay};
use crate::axis::{Axis, GAIN_KEV};
use crate::lines::Atlas;

const GAIN_COLUMNS: [&str; 2] = ["keV_per_ch", "gain_kev"];
const OFFSET_COLUMN: &str = "offset_keV";

/// What is known about the instrument.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Rig {
    /// A spectrum without the element, taken on the same rig: what it shows is taken away
    #[arg(long, value_name = "FILE")]
    pub blank: Option<PathBuf>,
    /// keV a channel, in place of the calibration in the files or the labels table
    #[arg(long, value_name = "KEV")]
    pub gain_kev: Option<f64>,
    /// The energy of channel 0
    #[arg(
        long,
        value_name = "KEV",
        requires = "gain_kev",
        allow_negative_numbers = true
    )]
    pub offset_kev: Option<f64>,
}

/// A file, with the calibration that takes the place of its own.
pub struct Source {
    pub path: PathBuf,
    axis: Option<Axis>,
}

impl Source {
    /// A file that cannot be read gives a spectrum that says why.
    pub fn read(&self) -> Spectrum {
        let read = spectrum::read_file(&self.path).unwrap_or_else(|error| Spectrum {
            file: self.path.display().to_string(),
            unreadable: error.to_string(),
            ..Spectrum::default()
        });
        Axis::impose(self.axis, read)
    }
}

fn axis(gain_kev: Option<f64>, offset_kev: Option<f64>) -> Result<Option<Axis>, String> {
    let Some(gain_kev) = gain_kev else {
        return Ok(None);
    };
    let offset_kev = offset_kev.unwrap_or_default();
    if !GAIN_KEV.contains(&gain_kev) || !offset_kev.is_finite() {
        let (least, most) = GAIN_KEV.into_inner();
        return Err(format!(
            "{gain_kev} keV a channel from {offset_kev} keV is no calibration: \
             the gain must be from {least} to {most}"
        ));
    }
    Ok(Some(Axis {
        offset_kev,
        gain_kev,
    }))
}

impl Rig {
    pub fn source(&self, path: &Path) -> Result<Source, Failure> {
        Ok(Source {
            path: path.into(),
            axis: axis(self.gain_kev, self.offset_kev)?,
        })
    }

    /// One for each row. A row may give the calibration, in `keV_per_ch` and `offset_keV`.
    pub fn sources(&self, labels: &Labels) -> Result<Vec<Source>, Failure> {
        let column = |names: &[&str]| match names.iter().find(|name| labels.has(name)) {
            Some(name) => labels.numbers(name),
            None => Ok(vec![None; labels.files().len()]),
        };
        let (gains, offsets) = (column(&GAIN_COLUMNS)?, column(&[OFFSET_COLUMN])?);
        let source = |(row, path): (usize, &PathBuf)| {
            let listed =
                axis(gains[row], offsets[row]).map_err(|cause| labels.error(row, cause))?;
            let source = self.source(path)?;
            Ok(Source {
                axis: source.axis.or(listed),
                ..source
            })
        };
        labels.files().iter().enumerate().map(source).collect()
    }

    /// An empty rig has no lines to be calibrated by. Without a calibration of its own, the blank
    /// borrows that of the first of `sources` that is the alloy.
    pub fn blank(
        &self,
        sources: &[Source],
        atlas: &Atlas,
        alloy: &Alloy,
    ) -> Result<Option<Assay>, Failure> {
        let Some(path) = &self.blank else {
            return Ok(None);
        };
        let own_axis = |source: &Source| {
            let (assay, fit) = Assay::of(&source.read(), atlas, alloy).ok()?;
            assay.objection.is_none().then_some(fit.channel_axis)
        };
        let blank = self.source(path)?.read();
        let borrowed = blank
            .gain_kev
            .is_none()
            .then(|| sources.iter().find_map(own_axis));
        let assay = Assay::of_blank(&Axis::impose(borrowed.flatten(), blank), atlas, alloy);
        Ok(Some(assay.map_err(|cause| {
            format!("the blank {}: {cause}", path.display())
        })?))
    }
}
