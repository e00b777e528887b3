//! From a spectrum to the strength of the element's line, if the sample is the alloy at all.

use std::fmt;

use serde::{Deserialize, Serialize};
use takt_wire::Spectrum;

use crate::axis::{Axis, Cumulative, Survey};
use crate::fit::{Fit, fit};
use crate::lines::Atlas;

/// With fewer counts in the main lines, not even the alloy can be told.
const FEWEST_COUNTS: f64 = 1500.0;
const MAX_MISFIT: f64 = 0.12;
/// An axis from the lines alone could make another alloy look like this one, but not this closely.
const MAX_MISFIT_UNSTATED: f64 = 0.05;
/// How far a line's share may rise above what training saw. Its fall is limited to a half.
const SHARE_MARGIN: f64 = 0.2;
/// A line with a smaller share is a trace, whose absence says nothing about the alloy.
pub const MAJOR_SHARE: f64 = 0.02;
/// How well a blank taken without a sample carries over to a measurement with one.
const BLANK_DOUBT: f64 = 0.1;

/// For each family, the least and the greatest share of the main lines that training saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alloy(pub Vec<(f64, f64)>);

impl Alloy {
    /// Any alloy whose main lines are mostly the base metal's.
    pub fn any(atlas: &Atlas) -> Self {
        let mut shares = vec![(0.0, 1.0); atlas.families.len()];
        shares[Atlas::BASE].0 = 0.7;
        Self(shares)
    }

    pub fn spanning(assays: &[&Assay]) -> Self {
        let families = assays.first().map_or(0, |assay| assay.shares.len());
        let span = |family| span(assays.iter().map(|assay| assay.shares[family]));
        Self((0..families).map(span).collect())
    }

    /// Why a sample is not this alloy. Lines far from the base metal's say more about the tube.
    fn objection(&self, atlas: &Atlas, assay: &Assay) -> Option<String> {
        let telling = (0..self.0.len()).filter(|family| atlas.is_yardstick(*family));
        let excess = |family: usize| {
            let ((least, most), share) = (self.0[family], assay.shares[family]);
            let floor = if least > MAJOR_SHARE {
                least / 2.0
            } else {
                f64::MIN
            };
            (floor - share).max(share - most - SHARE_MARGIN)
        };
        let worst = telling.max_by(|a, b| excess(*a).total_cmp(&excess(*b)))?;
        (excess(worst) > 0.0).then(|| {
            format!(
                "no such alloy: {} gives {:.0}% of the main lines, not {:.0} to {:.0}%",
                atlas.families[worst].symbol,
                100.0 * assay.shares[worst].max(0.0),
                100.0 * self.0[worst].0.max(0.0),
                100.0 * self.0[worst].1
            )
        })
    }
}

/// The least and the greatest of some numbers.
pub fn span(numbers: impl Iterator<Item = f64>) -> (f64, f64) {
    numbers.fold((f64::MAX, f64::MIN), |(least, most), x| {
        (least.min(x), most.max(x))
    })
}

/// Where the energy axis came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Calibration {
    /// From the file or an option, and corrected by the sample's lines.
    Stated,
    /// From the sample's lines alone.
    Lines,
}

impl fmt::Display for Calibration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What a fit says, in numbers that do not depend on the counting time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assay {
    /// The counts of the main lines: the base metal's and its neighbours'.
    pub yardstick: f64,
    /// Their share of all the spectrum's counts.
    pub prominence: f64,
    /// Each family's counts, as a share of the yardstick.
    pub shares: Vec<f64>,
    /// The standard deviation of the element's share.
    pub deviation: f64,
    /// The part of that which comes from scaling a blank, and which no counting takes away.
    pub blank_doubt: f64,
    /// The continuum in one keV, as a share of the yardstick. It is the tube's own radiation, so it
    /// tells how well the element was excited against the base metal.
    pub scatter: f64,
    pub live_time_s: Option<f64>,
    pub fwhm_kev: f64,
    pub calibration: Calibration,
    /// How far the stated axis misplaced the base metal's line.
    pub drift_kev: Option<f64>,
    /// Why the numbers say nothing about the alloy.
    pub objection: Option<String>,
}

impl Assay {
    /// Tries the stated axis and then those that the lines suggest, until one shows the alloy.
    pub fn of(spectrum: &Spectrum, atlas: &Atlas, alloy: &Alloy) -> Result<(Self, Fit), String> {
        let counts = &raw_counts(spectrum)?;
        let stated = Axis::stated_by(spectrum);
        let sums = Cumulative::new(counts);
        let survey = Survey::new(&sums, atlas.base());
        let corrected = stated.map(|axis| (survey.corrected(axis), Calibration::Stated));
        let found = survey.guesses().map(|guess| (guess, Calibration::Lines));
        let mut first = None;
        for (guess, calibration) in corrected.into_iter().chain(found) {
            let Some(fit) = fit(atlas, counts, guess) else {
                continue;
            };
            let mut assay = Self::from_fit(&fit, &sums, atlas, alloy, calibration);
            assay.live_time_s = spectrum.live_time_s.filter(|s| s.is_normal() && *s > 0.0);
            let base_kev = atlas.base().kev();
            assay.drift_kev =
                stated.map(|axis| axis.kev(fit.channel_axis.channel(base_kev)) - base_kev);
            if assay.objection.is_none() {
                return Ok((assay, fit));
            }
            first.get_or_insert((assay, fit));
        }
        let (element, base) = (&atlas.element().symbol, &atlas.base().symbol);
        first.ok_or_else(|| match stated {
            _ if counts.iter().sum::<f32>() < FEWEST_COUNTS as f32 => {
                "count longer: the spectrum is all but empty".into()
            }
            Some(_) => format!("the spectrum does not cover the lines of {element} and {base}"),
            None => format!("no such alloy: no calibration, and no {base} lines to take one from"),
        })
    }

    /// A blank need not be the alloy, but then its axis cannot come from its lines.
    pub fn of_blank(spectrum: &Spectrum, atlas: &Atlas, alloy: &Alloy) -> Result<Self, String> {
        match Self::of(spectrum, atlas, alloy)? {
            (
                Self {
                    calibration: Calibration::Lines,
                    objection: Some(_),
                    ..
                },
                _,
            ) => Err("a blank that is not the alloy needs a calibration".into()),
            (assay, _) => Ok(assay),
        }
    }

    fn from_fit(
        fit: &Fit,
        sums: &Cumulative,
        atlas: &Atlas,
        alloy: &Alloy,
        calibration: Calibration,
    ) -> Self {
        let main = (0..fit.areas.len()).filter(|family| atlas.is_yardstick(*family));
        let yardstick = main
            .map(|family| fit.areas[family].max(0.0))
            .sum::<f64>()
            .max(1.0);
        let base_kev = atlas.base().kev();
        let mut assay = Self {
            yardstick,
            prominence: (yardstick / sums.total()).min(1.0),
            shares: fit.areas.iter().map(|area| area / yardstick).collect(),
            deviation: fit.deviation / yardstick,
            scatter: scatter(fit, sums, atlas) / yardstick,
            blank_doubt: 0.0,
            live_time_s: None,
            fwhm_kev: fit.fwhm_kev,
            calibration,
            drift_kev: None,
            objection: None,
        };
        let max_misfit = match calibration {
            Calibration::Stated => MAX_MISFIT,
            Calibration::Lines => MAX_MISFIT_UNSTATED,
        };
        let under: f64 = fit.continuum[fit.bins_around(base_kev, 2.3)].iter().sum();
        assay.objection = if yardstick < 0.5 * under {
            let base = &atlas.base().symbol;
            Some(format!(
                "no such alloy: the lines around {base} hardly rise above the background"
            ))
        } else if yardstick < FEWEST_COUNTS {
            Some(format!(
                "count longer: the main lines have only {yardstick:.0} counts"
            ))
        } else {
            alloy.objection(atlas, &assay).or_else(|| {
                let share = 100.0 * fit.misfit;
                (fit.misfit > max_misfit).then(|| {
                    format!("no such alloy: its lines leave {share:.0}% of the peaks unexplained")
                })
            })
        };
        assay
    }

    pub fn share(&self) -> f64 {
        self.shares[Atlas::ELEMENT]
    }

    /// Takes away what the rig itself shows of the element.
    pub fn less(mut self, blank: Option<&Self>) -> Self {
        let Some(blank) = blank else { return self };
        let (scale, doubt) = if blank.objection.is_none() {
            // A piece of the alloy without the element: it was measured just as this one.
            (1.0, 0.0)
        } else {
            // An empty rig. Time and scatter both tell the dose; the smaller is the safe one.
            let times = self.live_time_s.zip(blank.live_time_s);
            let by_time = times.map(|(own, its)| own / its * blank.yardstick / self.yardstick);
            let by_scatter = Some(self.scatter / blank.scatter).filter(|scale| scale.is_finite());
            let smaller = by_time.into_iter().chain(by_scatter).reduce(f64::min);
            (smaller.unwrap_or_default(), BLANK_DOUBT)
        };
        let rig = scale * blank.share().max(0.0);
        self.shares[Atlas::ELEMENT] -= rig;
        self.blank_doubt = doubt * rig;
        self.deviation = self
            .deviation
            .hypot(scale * blank.deviation)
            .hypot(self.blank_doubt);
        self
    }
}

/// Firmware that takes out noise and pile-up leaves a few channels below zero. They count as empty.
fn raw_counts(spectrum: &Spectrum) -> Result<Vec<f32>, String> {
    if !spectrum.unreadable.is_empty() {
        return Err(format!("{:.300}", spectrum.unreadable));
    }
    let counts = &spectrum.counts;
    if let Some(channel) = counts.iter().position(|count| !count.is_finite()) {
        return Err(format!("channel {channel} has a bad value"));
    }
    if counts.iter().filter(|count| **count < 0.0).count() > counts.len() / 10 {
        return Err("many channels are negative: give the spectrum with its background".into());
    }
    Ok(counts.iter().map(|count| count.max(0.0)).collect())
}

/// The counts in one keV of the tube's radiation that excites the element, and not the base metal
/// alike: the soft part for a light element, the hard part for a heavy one.
fn scatter(fit: &Fit, sums: &Cumulative, atlas: &Atlas) -> f64 {
    let (element, base_kev) = (atlas.element(), atlas.base().kev());
    let clear_kev = if atlas.is_yardstick(Atlas::ELEMENT) {
        // Among the main lines their tails hide it, so it is taken from below them.
        base_kev - 2.2
    } else if element.kev() < base_kev {
        element.kev()
    } else {
        let (axis, reach_kev) = (fit.channel_axis, 0.2 * element.beta_kev());
        let centre = axis.channel(1.35 * element.beta_kev());
        return sums.around(centre, reach_kev / axis.gain_kev) / (2.0 * reach_kev);
    };
    let clear = &fit.continuum[fit.bins_around(clear_kev, 0.7)];
    clear.iter().sum::<f64>() / (clear.len().max(1) as f64 * fit.axis.gain_kev)
}
