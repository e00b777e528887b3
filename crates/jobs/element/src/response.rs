//! What a silicon detector makes of X-ray lines: Gaussian peaks, with tails, a shelf, escape peaks
//! and pile-up.

use std::f64::consts::TAU;

use crate::axis::{Axis, FWHM_SIGMAS};
use crate::lines::{ESCAPE_KEV, Line};
use crate::nnls::Term;

/// How a peak's variance grows with energy in silicon: the Fano factor times the energy of a pair.
const FANO_KEV: f64 = 0.115 * 0.003_65;
const NARROWEST_SIGMA_KEV: f64 = 0.025;
const REACH_SIGMAS: f64 = 5.0;
/// The lengths of the short and the long tail, and the share of a peak that each may well take.
const TAILS: [(f64, f64); 2] = [(0.1, 0.1), (0.5, 0.02)];
/// The tails and the shelf.
pub const LOSSES: usize = TAILS.len() + 1;
const SHELF_SHARE: f64 = 0.04;
/// Wide, since some instruments strip the escape peaks before they save a spectrum.
const ESCAPE_DOUBT: f64 = 0.35;

/// A line with its counts.
pub type Lit<'a> = (&'a Line, f64);

/// The axis and the resolution over the bins of one spectrum.
#[derive(Clone, Copy, Debug)]
pub struct Response {
    pub axis: Axis,
    pub bins: usize,
    /// The energy at which the variance is stated, and about which the axis is stretched.
    pivot_kev: f64,
    variance_kev2: f64,
    fano_kev: f64,
}

impl Response {
    pub fn new(axis: Axis, bins: usize, pivot_kev: f64, fwhm_kev: f64) -> Self {
        let variance_kev2 = (fwhm_kev / FWHM_SIGMAS).powi(2);
        Self {
            axis,
            bins,
            pivot_kev,
            variance_kev2,
            fano_kev: FANO_KEV,
        }
    }

    pub fn sigma_kev(&self, kev: f64) -> f64 {
        let variance = self.variance_kev2 + self.fano_kev * (kev - self.pivot_kev);
        variance.max(NARROWEST_SIGMA_KEV.powi(2)).sqrt()
    }

    /// The bins that a peak of one count reaches: each with its counts, and its distance in sigmas.
    fn peak(&self, kev: f64) -> impl Iterator<Item = (usize, f64, f64)> + use<> {
        let (centre, sigma) = (
            self.axis.channel(kev),
            self.sigma_kev(kev) / self.axis.gain_kev,
        );
        let bin = |sigmas: f64| ((centre + sigmas * sigma).ceil() as usize).min(self.bins);
        let height = 1.0 / (sigma * TAU.sqrt());
        (bin(-REACH_SIGMAS)..bin(REACH_SIGMAS)).map(move |bin| {
            let distance = (bin as f64 - centre) / sigma;
            (bin, height * (-0.5 * distance * distance).exp(), distance)
        })
    }

    /// Peaks of the given energies and counts, less the empty bins on either side.
    pub fn peaks(&self, peaks: impl IntoIterator<Item = (f64, f64)>) -> Term {
        let mut values = vec![0.0; self.bins];
        let (mut start, mut end) = (self.bins, 0);
        for (kev, counts) in peaks {
            for (bin, share, _) in self.peak(kev) {
                values[bin] += counts * share;
                (start, end) = (start.min(bin), end.max(bin + 1));
            }
        }
        values.truncate(end);
        let start = start.min(end);
        Term {
            start,
            ..Term::new(values.split_off(start))
        }
    }

    /// The escape peaks of all lines, which share one factor near 1.
    pub fn escapes(&self, lit: &[Lit<'_>]) -> Term {
        let escape = |(line, counts): &Lit<'_>| (line.kev - ESCAPE_KEV, counts * line.escape);
        self.peaks(lit.iter().map(escape))
            .positive_near(1.0, ESCAPE_DOUBT)
    }

    /// The peaks of two photons that were counted as one.
    pub fn pile_up(&self, lit: &[Lit<'_>]) -> Term {
        let total: f64 = lit.iter().map(|(_, counts)| counts).sum();
        let strong = || lit.iter().filter(|(_, counts)| *counts > 0.005 * total);
        let sums = strong().flat_map(|(a, of_a)| {
            strong().map(move |(b, of_b)| (a.kev + b.kev, of_a * of_b / total))
        });
        self.peaks(sums).positive_near(0.0, 0.05)
    }

    /// Charge that was not all collected: two exponential tails, and a shelf down to zero energy.
    pub fn losses(&self, lit: &[Lit<'_>]) -> [Term; LOSSES] {
        let mut peaks = vec![0.0; self.bins];
        self.peaks(lit.iter().map(|(line, counts)| (line.kev, *counts)))
            .add_to(&mut peaks, 1.0);
        let smeared = |kept: f64, share: &dyn Fn(usize) -> f64| {
            let (mut values, mut carried) = (vec![0.0; self.bins], 0.0);
            for bin in (0..self.bins).rev() {
                values[bin] = carried + 0.5 * share(bin) * peaks[bin];
                carried = kept * (carried + share(bin) * peaks[bin]);
            }
            Term::new(values)
        };
        let [short, long] = TAILS.map(|(length_kev, share)| {
            let step = self.axis.gain_kev / length_kev;
            smeared((-step).exp(), &|_| step).positive_near(0.0, share)
        });
        let shelf = smeared(1.0, &|bin| {
            self.axis.gain_kev / self.axis.kev(bin as f64).max(0.5)
        });
        [short, long, shelf.positive_near(0.0, SHELF_SHARE)]
    }

    /// How the peaks change with offset, gain, variance and Fano term, each held near `start`.
    pub fn slopes(&self, lit: &[Lit<'_>], start: &Self) -> [Term; 4] {
        let mut slopes = [(); 4].map(|()| vec![0.0; self.bins]);
        for (line, counts) in lit {
            let (sigma, lever) = (self.sigma_kev(line.kev), line.kev - self.pivot_kev);
            for (bin, share, distance) in self.peak(line.kev) {
                let moved = -counts * share * distance / sigma;
                let widened = counts * share * (distance * distance - 1.0) / (2.0 * sigma * sigma);
                slopes[0][bin] += moved;
                slopes[1][bin] += moved * (lever + distance * sigma);
                slopes[2][bin] += widened;
                slopes[3][bin] += widened * lever;
            }
        }
        let shift = start.axis.kev(self.axis.channel(self.pivot_kev)) - self.pivot_kev;
        let [shifted, stretched, widened, fanned] = slopes.map(Term::new);
        [
            shifted.near(shift, 0.03),
            stretched.near(start.axis.gain_kev / self.axis.gain_kev - 1.0, 0.02),
            widened.near(
                start.variance_kev2 - self.variance_kev2,
                0.4 * start.variance_kev2,
            ),
            fanned.near(FANO_KEV - self.fano_kev, 0.25 * FANO_KEV),
        ]
    }

    /// Takes a step along [`Self::slopes`], no longer than they hold for. True if it was slight.
    pub fn step(&mut self, [shift, stretch, variance, fano]: [f64; 4]) -> bool {
        let sigma = self.sigma_kev(self.pivot_kev);
        let (shift, stretch) = (shift.clamp(-sigma, sigma), stretch.clamp(-0.03, 0.03));
        let widening = (variance / self.variance_kev2).clamp(-0.4, 0.6);
        self.axis.offset_kev += shift + stretch * (self.axis.offset_kev - self.pivot_kev);
        self.axis.gain_kev *= 1.0 + stretch;
        self.variance_kev2 *= 1.0 + widening;
        self.fano_kev = (self.fano_kev + fano).clamp(0.0, 3.0 * FANO_KEV);
        shift.abs() < 3e-4 && stretch.abs() < 3e-4 && widening.abs() < 5e-3
    }
}
