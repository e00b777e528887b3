//! Finds a spectrum's energy axis from the base metal's K-alpha and K-beta lines.
//!
//! Nothing here depends on the number of channels, the gain or the tube. An axis found here is a
//! guess, which the fit refines and the check of the alloy accepts or refuses.

use std::ops::RangeInclusive;

use takt_wire::Spectrum;

use crate::lines::Family;

/// The full width at half maximum of a Gaussian, in standard deviations.
pub const FWHM_SIGMAS: f64 = 2.354_82;

/// The width of a channel, on any X-ray analyser.
pub const GAIN_KEV: RangeInclusive<f64> = 1e-4..=0.5;

/// The resolution of silicon detectors, from the best drift detector to a tired PIN diode.
const FWHM_KEV: (f64, f64) = (0.09, 0.45);
const USUAL_FWHM_KEV: f64 = 0.16;
/// Some analysers put zero energy as far in as this, to show their noise peak.
const MAX_OFFSET_KEV: f64 = 1.3;
/// A stated axis that misses the base line by more is wrong: the next element is 7% away.
const MAX_DRIFT: f64 = 0.035;
const STRONGEST_PEAKS: usize = 6;

/// The energy of channel `i` is `offset_kev + i * gain_kev`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub offset_kev: f64,
    pub gain_kev: f64,
}

impl Axis {
    /// The axis that a spectrum states, if it could be one.
    pub fn stated_by(spectrum: &Spectrum) -> Option<Self> {
        let gain_kev = spectrum.gain_kev.filter(|gain| GAIN_KEV.contains(gain))?;
        let offset_kev = Some(spectrum.offset_kev).filter(|offset| offset.is_finite())?;
        Some(Self {
            offset_kev,
            gain_kev,
        })
    }

    /// Puts an axis, if there is one, in the place of the spectrum's own.
    pub fn impose(axis: Option<Self>, mut spectrum: Spectrum) -> Spectrum {
        if let Some(axis) = axis {
            (spectrum.gain_kev, spectrum.offset_kev) = (Some(axis.gain_kev), axis.offset_kev);
        }
        spectrum
    }

    pub fn kev(&self, channel: f64) -> f64 {
        self.offset_kev + channel * self.gain_kev
    }

    pub fn channel(&self, kev: f64) -> f64 {
        (kev - self.offset_kev) / self.gain_kev
    }
}

/// Where a fit starts.
#[derive(Clone, Copy, Debug)]
pub struct Guess {
    pub axis: Axis,
    pub fwhm_kev: f64,
}

impl From<Axis> for Guess {
    fn from(axis: Axis) -> Self {
        Self {
            axis,
            fwhm_kev: USUAL_FWHM_KEV,
        }
    }
}

/// Place and width are in channels.
struct Peak {
    centre: f64,
    fwhm: f64,
}

/// A spectrum's running sum, which gives the counts of any span at once.
pub struct Cumulative(Vec<f64>);

impl Cumulative {
    pub fn new(counts: &[f32]) -> Self {
        let sums = counts.iter().scan(0.0, |sum, count| {
            *sum += f64::from(*count);
            Some(*sum)
        });
        Self(std::iter::once(0.0).chain(sums).collect())
    }

    pub fn total(&self) -> f64 {
        self.0.last().copied().unwrap_or_default()
    }

    /// The counts within `reach` channels of `centre`. Channel `i` spans `i - 0.5` to `i + 0.5`.
    pub fn around(&self, centre: f64, reach: f64) -> f64 {
        let below = |channel: f64| {
            let edge = (channel + 0.5).clamp(0.0, (self.0.len() - 1) as f64);
            let (whole, next) = (edge as usize, (edge as usize + 1).min(self.0.len() - 1));
            self.0[whole] + (edge - whole as f64) * (self.0[next] - self.0[whole])
        };
        below(centre + reach) - below(centre - reach)
    }

    /// What stands out above the neighbourhood: a straight background gives zero.
    fn top_hat(&self, centre: f64, reach: f64) -> f64 {
        2.0 * self.around(centre, reach) - self.around(centre, 2.0 * reach)
    }

    /// The most prominent peaks of any width, strongest first.
    fn peaks(&self) -> Vec<Peak> {
        let channels = (self.0.len() - 1) as f64;
        let reaches = std::iter::successors(Some(1.0), |reach| Some(reach * 1.5));
        let mut summits = Vec::new();
        for reach in reaches.take_while(|reach| *reach < channels / 30.0) {
            let step = (reach / 2.0_f64).max(1.0);
            let place = |index: usize| index as f64 * step;
            let heights: Vec<f64> = (0..(channels / step) as usize)
                .map(|index| self.top_hat(place(index), reach) / reach.sqrt())
                .collect();
            let faintest = 0.02 * heights.iter().copied().fold(0.0, f64::max);
            for (index, three) in heights.windows(3).enumerate() {
                if three[1] > three[0].max(faintest) && three[1] >= three[2] {
                    summits.push((three[1], place(index + 1), reach));
                }
            }
        }
        summits.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut peaks: Vec<Peak> = Vec::new();
        for (_, centre, reach) in summits {
            let apart = |peak: &Peak| (peak.centre - centre).abs() > peak.fwhm.max(reach);
            if peaks.len() < STRONGEST_PEAKS && peaks.iter().all(apart) {
                peaks.push(self.peak_at(centre, reach));
            }
        }
        peaks
    }

    /// Walks down both flanks to half the height.
    fn peak_at(&self, centre: f64, reach: f64) -> Peak {
        let height = |distance: f64| self.around(centre + distance * reach, reach / 4.0);
        let half = (height(0.0) + height(-2.0).min(height(2.0))) / 2.0;
        let flank = |side: f64| {
            let mut distances = (1..40).map(|step| side * f64::from(step) / 20.0);
            reach
                * distances
                    .find(|distance| height(*distance) < half)
                    .unwrap_or(2.0 * side)
        };
        let (left, right) = (flank(-1.0), flank(1.0));
        Peak {
            centre: centre + (left + right) / 2.0,
            fwhm: right - left,
        }
    }
}

/// The strong peaks of one spectrum.
pub struct Survey<'a> {
    sums: &'a Cumulative,
    peaks: Vec<Peak>,
    base: &'a Family,
}

impl<'a> Survey<'a> {
    pub fn new(sums: &'a Cumulative, base: &'a Family) -> Self {
        Self {
            sums,
            peaks: sums.peaks(),
            base,
        }
    }

    /// A stated axis, moved so that the base line is in its place if it is near.
    pub fn corrected(&self, stated: Axis) -> Guess {
        let miss_kev = |peak: &Peak| self.base.kev() - stated.kev(peak.centre);
        let near = |peak: &&Peak| miss_kev(peak).abs() < MAX_DRIFT * self.base.kev();
        let Some(peak) = self.peaks.iter().find(near) else {
            return stated.into();
        };
        let stretch = self.base.kev() / stated.kev(peak.centre);
        Guess {
            axis: Axis {
                offset_kev: stated.offset_kev * stretch,
                gain_kev: stated.gain_kev * stretch,
            },
            fwhm_kev: (peak.fwhm * stated.gain_kev).clamp(FWHM_KEV.0, FWHM_KEV.1),
        }
    }

    /// For each peak that could be the base metal's K-alpha, the axis that finds most of a K-beta.
    pub fn guesses(&self) -> impl Iterator<Item = Guess> {
        let (alpha_kev, beta_kev) = (self.base.kev(), self.base.beta_kev());
        self.peaks.iter().filter_map(move |peak| {
            let alpha = self.sums.top_hat(peak.centre, 0.7 * peak.fwhm);
            let tried = (-100..=100).filter_map(|step| {
                let offset_kev = MAX_OFFSET_KEV * f64::from(step) / 100.0;
                let gain_kev = (alpha_kev - offset_kev) / peak.centre;
                let axis = Axis {
                    offset_kev,
                    gain_kev,
                };
                let fwhm_kev = peak.fwhm * gain_kev;
                let beta = self.sums.top_hat(axis.channel(beta_kev), 0.5 * peak.fwhm);
                (FWHM_KEV.0..FWHM_KEV.1)
                    .contains(&fwhm_kev)
                    .then_some((beta, Guess { axis, fwhm_kev }))
            });
            let (beta, guess) = tried.max_by(|a, b| a.0.total_cmp(&b.0))?;
            (0.02 * alpha..0.4 * alpha).contains(&beta).then_some(guess)
        })
    }
}
