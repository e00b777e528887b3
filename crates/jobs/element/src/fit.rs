//! Fits whole line families, the detector's artefacts and a smooth background to one spectrum.
//!
//! Each round solves one non-negative least-squares problem, with Poisson weights from the round
//! before, and steps the axis and the resolution along. Only the element sought may come out
//! negative, so that pieces without it average zero.

use std::ops::Range;

use crate::axis::{Axis, FWHM_SIGMAS, Guess};
use crate::lines::{Atlas, Shell};
use crate::nnls::{Problem, Term};
use crate::response::{LOSSES, Lit, Response};

/// Narrower channels are added up: no peak has detail that they would show.
const BIN_KEV: f64 = 0.021;
/// The background bends over spans of several peaks, so it cannot swallow one.
const KNOT_KEV: f64 = 0.6;
/// The background's second difference from knot to knot, as a share of its level.
const BEND: f64 = 0.15;
/// No peak shape is truer than this, however many counts there are.
const SHAPE_ERROR: f64 = 0.01;
/// The last terms before the background are the escapes, the pile-up and the losses.
const ARTEFACTS: usize = 2 + LOSSES;
const ROUNDS: Range<usize> = 3..12;

/// All curves are in counts for each bin of `axis`.
#[derive(Clone, Debug)]
pub struct Fit {
    pub axis: Axis,
    /// The refined axis of the spectrum's own channels.
    pub channel_axis: Axis,
    pub counts: Vec<f64>,
    pub fitted: Vec<f64>,
    /// The background with the peaks' tails.
    pub continuum: Vec<f64>,
    /// The share of `fitted` that is the element's.
    pub element: Vec<f64>,
    /// The counts of each family's main line.
    pub areas: Vec<f64>,
    /// The standard deviation of the element's area.
    pub deviation: f64,
    /// The escape peaks against their expected size.
    pub escape: f64,
    /// At the base metal's K-alpha.
    pub fwhm_kev: f64,
    /// What the fit leaves unexplained beyond counting noise, as a share of the peaks.
    pub misfit: f64,
}

impl Fit {
    /// The bins within `reach_kev` of an energy.
    pub fn bins_around(&self, kev: f64, reach_kev: f64) -> Range<usize> {
        let bin = |kev| (self.axis.channel(kev).round() as usize).min(self.counts.len());
        bin(kev - reach_kev)..bin(kev + reach_kev)
    }
}

/// The channels that the atlas spans, in bins, with the channel at the first bin's centre and the
/// channels in a bin. `None` if the lines that matter are not among them.
fn binned(atlas: &Atlas, counts: &[f32], axis: Axis) -> Option<(Vec<f64>, f64, f64)> {
    // Below the discriminator's threshold, and past the last count, nothing was measured.
    let first = counts.iter().position(|count| *count > 0.0)?;
    let last = counts.iter().rposition(|count| *count > 0.0)?;
    let (element, base) = (atlas.element(), atlas.base());
    let covered = axis.kev(first as f64) < element.kev().min(base.kev()) - 0.3
        && axis.kev(last as f64) > element.kev().max(base.beta_kev()) + 0.1;
    // Channels that are empty between two full sides were cut out, or are dead.
    let between = |from_kev: f64, to_kev: f64| -> f32 {
        let channel = |kev: f64| (axis.channel(element.kev() + kev) as usize).min(last);
        counts[channel(from_kev)..=channel(to_kev)].iter().sum()
    };
    let dead = between(-0.1, 0.1) == 0.0 && between(-0.6, -0.1).min(between(0.1, 0.6)) > 30.0;
    let start = first.max(axis.channel(atlas.from_kev) as usize);
    let end = last.min(axis.channel(atlas.to_kev) as usize);
    let width = ((BIN_KEV / axis.gain_kev) as usize).max(1);
    let bins = counts
        .get(start..=end)
        .filter(|_| covered && !dead)?
        .chunks_exact(width);
    let bins: Vec<f64> = bins
        .map(|bin| bin.iter().copied().map(f64::from).sum())
        .collect();
    let centre = start as f64 + (width - 1) as f64 / 2.0;
    (bins.len() >= 32).then_some((bins, centre, width as f64))
}

/// Uniform cubic B-splines that sum to one in every bin.
fn splines(bins: usize, spans: usize) -> Vec<Term> {
    let width = bins as f64 / spans as f64;
    let spline = |knot: usize| {
        let centre = (knot as f64 - 1.0) * width;
        let bin = |spans: f64| ((centre + spans * width).ceil() as usize).min(bins);
        let height = |bin: usize| {
            let distance = (bin as f64 - centre).abs() / width;
            ((2.0 - distance).powi(3) - 4.0 * (1.0 - distance).max(0.0).powi(3)) / 6.0
        };
        Term {
            start: bin(-2.0),
            ..Term::new((bin(-2.0)..bin(2.0)).map(height).collect())
        }
    };
    (0..spans + 3).map(spline).collect()
}

fn sum_of(terms: &[Term], amounts: &[f64], bins: usize) -> Vec<f64> {
    let mut sum = vec![0.0; bins];
    for (term, amount) in terms.iter().zip(amounts) {
        term.add_to(&mut sum, *amount);
    }
    sum
}

/// The terms of one round. Artefacts take their size from the areas of the round before.
fn terms(atlas: &Atlas, response: &Response, start: &Response, areas: &[f64]) -> Vec<Term> {
    let strongest = areas.iter().copied().fold(0.0, f64::max);
    let (mut terms, mut lesser, mut lit) = (Vec::new(), Vec::new(), Vec::<Lit<'_>>::new());
    for (family, area) in atlas.families.iter().zip(areas) {
        let lines = || family.lines.iter().map(|line| (line.kev, line.weight));
        terms.push(response.peaks(lines()));
        if *area > 1e-3 * strongest {
            lit.extend(family.lines.iter().map(|line| (line, area * line.weight)));
            // Absorption in the sample and the excitation bend a family's ratios a little.
            let doubt = if family.shell == Shell::K { 0.12 } else { 0.4 };
            lesser.push(response.peaks(lines().skip(1)).near(0.0, doubt * area));
        }
    }
    terms[Atlas::ELEMENT].may_be_negative = true;
    terms.extend(response.slopes(&lit, start));
    terms.extend(lesser);
    terms.extend([response.escapes(&lit), response.pile_up(&lit)]);
    terms.extend(response.losses(&lit));
    terms
}

/// `None` if the spectrum does not reach the lines of the element and of the base metal.
pub fn fit(atlas: &Atlas, channels: &[f32], guess: Guess) -> Option<Fit> {
    let (counts, first_channel, width) = binned(atlas, channels, guess.axis)?;
    let bins = counts.len();
    let axis = Axis {
        offset_kev: guess.axis.kev(first_channel),
        gain_kev: guess.axis.gain_kev * width,
    };
    let start = Response::new(axis, bins, atlas.base().kev(), guess.fwhm_kev);
    let spans = (bins as f64 * axis.gain_kev / KNOT_KEV).round().max(1.0);
    let background = splines(bins, spans as usize);
    let families = atlas.families.len();

    let (mut response, mut areas) = (start, vec![0.0; families]);
    let (mut fitted, mut continuum) = (counts.clone(), counts.clone());
    for round in 1..=ROUNDS.end {
        let mut terms = terms(atlas, &response, &start, &areas);
        let first_spline = terms.len();
        terms.extend_from_slice(&background);
        let variance = |counts: &f64| counts.max(0.3) + (SHAPE_ERROR * counts).powi(2);
        let weights: Vec<f64> = fitted
            .iter()
            .map(|counts| variance(counts).recip())
            .collect();
        let mut problem = Problem::new(&terms, &counts, &weights);
        for (first, three) in (first_spline..).zip(background.windows(3)) {
            let under = &continuum[three[1].start..][..three[1].values.len()];
            let level = under.iter().sum::<f64>() / under.len() as f64;
            problem.expect(first, &[1.0, -2.0, 1.0], 0.0, BEND * level.max(0.3));
        }
        let solution = problem.solve()?;
        let amounts = solution.amounts;
        let (escapes, smooth) = (first_spline - ARTEFACTS, first_spline - LOSSES..);
        fitted = sum_of(&terms, &amounts, bins);
        continuum = sum_of(&terms[smooth.clone()], &amounts[smooth], bins);
        areas = amounts[..families].to_vec();
        let settled = response.step(*amounts[families..].first_chunk()?);
        if round < ROUNDS.end && !(settled && round > ROUNDS.start) {
            continue;
        }
        let gain_kev = response.axis.gain_kev / width;
        let offset_kev = response.axis.offset_kev - first_channel * gain_kev;
        let mut fit = Fit {
            axis: response.axis,
            channel_axis: Axis {
                offset_kev,
                gain_kev,
            },
            element: sum_of(&terms[..1], &amounts, bins),
            escape: amounts[escapes],
            deviation: solution.first_variance.sqrt(),
            fwhm_kev: FWHM_SIGMAS * response.sigma_kev(atlas.base().kev()),
            misfit: misfit(&counts, &fitted),
            counts,
            fitted,
            continuum,
            areas,
        };
        // Where the fit is poor around the element's line, its area is less sure than counts say.
        let near = fit.bins_around(atlas.element().kev(), 3.0 * fit.fwhm_kev);
        let miss = |bin: usize| (fit.counts[bin] - fit.fitted[bin]).powi(2) * weights[bin];
        let chi_square = near.clone().map(miss).sum::<f64>() / near.len() as f64;
        fit.deviation *= chi_square.max(1.0).sqrt();
        return Some(fit);
    }
    None
}

fn misfit(counts: &[f64], fitted: &[f64]) -> f64 {
    let pairs = counts.iter().zip(fitted);
    let excess: f64 = pairs
        .map(|(count, fit)| (count - fit).powi(2) - count)
        .sum();
    (excess.max(0.0) / counts.iter().map(|count| count * count).sum::<f64>()).sqrt()
}
