//! The job's section of `plant.toml`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::axis::{Axis, GAIN_KEV};

/// Checks pieces for one element from their XRF spectra.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The content in wt% at which a piece is rejected. Left out, it is the model's.
    pub limit: Option<f64>,
    /// A piece is released when it is below the limit by this many standard deviations.
    pub release_sigmas: f64,
    /// A piece is rejected when it is above the limit by this many standard deviations.
    pub reject_sigmas: f64,
    /// The tag that names the piece in the instrument. A name serves for one spectrum.
    pub sample: String,
    /// Where a piece's id is taken from.
    pub sample_from: SampleFrom,
    /// keV a channel, in place of the calibration that comes with the spectra.
    pub gain_kev: Option<f64>,
    /// The energy of channel 0, with `gain_kev`.
    pub offset_kev: f64,
    /// A spectrum whose id begins with this is a blank, and is taken from all that follow.
    pub blank: Option<String>,
    /// A standard that shows when the instrument has drifted. Left out, none is asked for.
    pub check: Option<Check>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limit: None,
            release_sigmas: 2.0,
            reject_sigmas: 1.0,
            sample: "sample".into(),
            sample_from: SampleFrom::Any,
            gain_kev: None,
            offset_kev: 0.0,
            blank: None,
            check: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SampleFrom {
    /// The tag; else the header, if it has a digit and at most two words; else the file's name.
    Any,
    /// The tag alone.
    Tag,
    /// The spectrum's header alone.
    Header,
    /// The file's name alone, less its extension.
    Name,
}

/// A piece of known content that is measured every day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// A spectrum whose id begins with this is the standard's.
    pub sample: String,
    /// Its content in wt%.
    pub wt: f64,
    /// How far in wt% it may read from that. Left out, a tenth of `wt` or half the limit, if more.
    pub tolerance: Option<f64>,
    /// For how many hours a passed check holds.
    #[serde(default = "a_day_and_a_bit")]
    pub valid_h: f64,
}

fn a_day_and_a_bit() -> f64 {
    26.0
}

impl Settings {
    pub(crate) fn axis(&self) -> Option<Axis> {
        let offset_kev = self.offset_kev;
        self.gain_kev.map(|gain_kev| Axis {
            offset_kev,
            gain_kev,
        })
    }

    pub(crate) fn mistakes(&self) -> Vec<String> {
        let check = self.check.as_ref();
        let ranges = [
            ("limit", self.limit, 1e-4, 100.0),
            ("release_sigmas", Some(self.release_sigmas), 1.0, 10.0),
            ("reject_sigmas", Some(self.reject_sigmas), 0.0, 10.0),
            (
                "gain_kev",
                self.gain_kev,
                *GAIN_KEV.start(),
                *GAIN_KEV.end(),
            ),
            ("offset_kev", Some(self.offset_kev), -10.0, 10.0),
            ("check.wt", check.map(|check| check.wt), 1e-4, 100.0),
            (
                "check.tolerance",
                check.and_then(|check| check.tolerance),
                1e-4,
                100.0,
            ),
            ("check.valid_h", check.map(|check| check.valid_h), 1e-4, 1e4),
        ];
        let outside = |(key, value, least, most): (&str, Option<f64>, f64, f64)| {
            let value = value.filter(|value| !(least..=most).contains(value))?;
            Some(format!("{key} ({value}) must be from {least} to {most}"))
        };
        let mut mistakes: Vec<String> = ranges.into_iter().filter_map(outside).collect();
        if self.offset_kev != 0.0 && self.gain_kev.is_none() {
            mistakes.push("offset_kev needs gain_kev".into());
        }
        let standard = check.map(|check| &check.sample);
        for (key, beginning) in [("blank", self.blank.as_ref()), ("check.sample", standard)] {
            if beginning.is_some_and(|beginning| beginning.trim().is_empty()) {
                mistakes.push(format!("{key} is empty, so it would match every piece"));
            }
        }
        mistakes
    }
}
