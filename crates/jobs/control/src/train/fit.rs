//! Fits a sum of first-order responses to readings, by the likelihood of the prediction errors.
//!
//! Evidence is twice a gain in log-likelihood: about the square of a t value.

use std::ops::RangeInclusive;

use super::noise::{Noise, Whitener};
use super::projection::{Projection, worth};
use crate::dot;
use crate::model::Response;

/// The evidence that a second lag must bring.
const SECOND_LAG: f64 = 12.0;
const LAGS: [f64; 8] = [0.0, 1.0, 2.5, 6.0, 15.0, 40.0, 100.0, 250.0];

/// What is to be explained.
pub(super) struct Readings {
    pub at: Vec<usize>,
    pub values: Vec<f64>,
    /// The periods before each; infinite after a break.
    intervals: Vec<f64>,
    sd: f64,
}

impl Readings {
    pub fn new(at: Vec<usize>, series: &[f64], since_start: &[usize]) -> Self {
        let values: Vec<f64> = at.iter().map(|at| series[*at]).collect();
        let interval = |pair: &[usize]| match pair[1] - pair[0] {
            periods if periods > since_start[pair[1]] => f64::INFINITY,
            periods => periods as f64,
        };
        let intervals = [f64::INFINITY]
            .into_iter()
            .chain(at.windows(2).map(interval));
        let (_, sd) = super::history::mean_and_sd(&values);
        Self {
            intervals: intervals.collect(),
            sd,
            at,
            values,
        }
    }

    /// The sum of whitened squares below which a fit is as good as exact.
    fn exact(&self, whitener: &Whitener) -> f64 {
        let count = self.at.len() as f64;
        count * (1e-4 * self.sd).powi(2) * (-whitener.log_variance / count).exp()
    }
}

/// A series that may explain them, and where its response is looked for.
#[derive(Clone)]
pub(super) struct Cause<'a> {
    /// Its place in the layout.
    pub input: usize,
    pub series: &'a [f64],
    pub mean: f64,
    pub dead_times: RangeInclusive<usize>,
    /// The sign that its gain must have; 0 for either.
    pub sign: f64,
    /// A handle is fitted with more care. It may have a second lag, and be far from rest when the
    /// history begins, as a cold heater is.
    pub is_handle: bool,
}

#[derive(Clone)]
pub(super) struct Term<'a> {
    pub cause: Cause<'a>,
    /// Its lags and dead time.
    pub shape: Response,
    /// The response for a gain of one, at the times of the readings.
    pub response: Vec<f64>,
    /// How an unsettled start dies away, for a size of one.
    pub settling: Option<Vec<f64>>,
}

impl Cause<'_> {
    /// The lagged series, after as many periods at rest as the longest dead time.
    fn lagged(&self, shape: Response) -> Vec<f64> {
        let first = self.series[0] - self.mean;
        let (mut lags, mut lagged) = (shape.at_rest(first), vec![first; *self.dead_times.end()]);
        lagged.extend(self.series.iter().map(|value| lags.push(value - self.mean)));
        lagged
    }

    /// Shapes with a longer or shorter lag or dead time, or with the one traded for the other.
    fn neighbours(&self, shape: Response, step: f64) -> Vec<Response> {
        let stride = ((step - 1.0) * shape.dead_time as f64 / 4.0)
            .max(1.0)
            .floor();
        let mut changes = Vec::new();
        for (sign, factor) in [(1.0, step), (-1.0, step.recip())] {
            let [lag, second] = [shape.lag, shape.second_lag].map(|it| (it + 0.3) * (factor - 1.0));
            let later = sign * stride;
            changes.extend([(lag, 0.0, 0.0), (0.0, 0.0, later), (-later, 0.0, later)]);
            if self.is_handle {
                changes.extend([(-second, second, 0.0), (0.0, -later, later)]);
                let far = (shape.dead_time as f64 * (step - 1.0)).round();
                changes.push((-sign * far, 2.0 * sign * far, -sign * far));
            }
        }
        let changed = |(lag, second, later): (f64, f64, f64)| {
            let lag = (shape.lag + lag).clamp(0.0, self.series.len() as f64 / 2.0);
            Response {
                lag,
                second_lag: (shape.second_lag + second).clamp(0.0, lag),
                dead_time: (shape.dead_time as f64 + later) as usize,
                ..shape
            }
        };
        let allowed = |it: &Response| *it != shape && self.dead_times.contains(&it.dead_time);
        changes.into_iter().map(changed).filter(allowed).collect()
    }
}

#[derive(Clone)]
pub(super) struct Fit<'a> {
    pub readings: &'a Readings,
    pub terms: Vec<Term<'a>>,
    noise: Noise,
}

/// A fit made ready for trying further causes.
pub(super) struct Probe<'a> {
    readings: &'a Readings,
    whitener: Whitener,
    projection: Projection,
    /// The residual, as the whitening's transpose gives it back.
    pull: Vec<f64>,
}

impl<'a> Fit<'a> {
    pub fn new(readings: &'a Readings) -> Self {
        let noise = Noise {
            memory: 100.0,
            restlessness: 0.1,
        };
        let terms = Vec::new();
        let mut fit = Self {
            readings,
            terms,
            noise,
        };
        fit.fit_noise();
        fit
    }

    /// The responses, then the settlings.
    pub fn columns(&self) -> impl Iterator<Item = &[f64]> {
        let settlings = self.terms.iter().flat_map(|term| &term.settling);
        self.terms
            .iter()
            .map(|term| &term.response)
            .chain(settlings)
            .map(Vec::as_slice)
    }

    fn project(&self, whitener: &Whitener) -> Projection {
        let whiten = |values: &[f64]| whitener.whiten(values.iter().copied());
        let constant = whitener.whiten(std::iter::repeat(1.0));
        let responses = self.columns().map(whiten);
        Projection::new(
            whiten(&self.readings.values),
            [constant].into_iter().chain(responses),
        )
    }

    fn deviance_with(&self, noise: Noise) -> f64 {
        let whitener = Whitener::new(noise, &self.readings.intervals);
        let residual = self.project(&whitener).residual;
        let squares = dot(&residual, &residual) + self.readings.exact(&whitener);
        residual.len() as f64 * squares.ln() + whitener.log_variance
    }

    /// Twice the negative log-likelihood, but for a constant.
    pub fn deviance(&self) -> f64 {
        self.deviance_with(self.noise)
    }

    /// The level, then one for each column.
    pub fn coefficients(&self) -> Vec<f64> {
        self.probe().projection.coefficients()
    }

    pub fn fit_noise(&mut self) {
        let moves = |noise: &Noise, step: f64| {
            let by = |memory: f64, restlessness: f64| Noise {
                memory: (noise.memory * step.powf(memory)).clamp(1.0, 1e6),
                restlessness: (noise.restlessness * step.powf(restlessness)).clamp(1e-9, 1e4),
            };
            vec![by(0.0, 1.0), by(0.0, -1.0), by(1.0, 0.0), by(-1.0, 0.0)]
        };
        self.noise = descend(
            self.noise,
            &[30.0, 4.0, 1.8],
            moves,
            |it| self.deviance_with(*it),
            0.2,
        );
    }

    pub fn probe(&self) -> Probe<'a> {
        let whitener = Whitener::new(self.noise, &self.readings.intervals);
        let projection = self.project(&whitener);
        Probe {
            readings: self.readings,
            pull: whitener.transposed(&projection.residual),
            whitener,
            projection,
        }
    }

    /// The fit without one of its terms.
    pub fn without(&self, index: usize) -> Self {
        let mut others = self.clone();
        others.terms.remove(index);
        others
    }

    /// Fits each term's lag and dead time anew, then the noise. Gives each term's evidence.
    pub fn refine(&mut self) -> Vec<f64> {
        let terms = 0..self.terms.len();
        let refit = |index: usize| {
            let (probe, term) = (self.without(index).probe(), &self.terms[index]);
            let starts = [term.shape, probe.scan(&term.cause).1];
            let (evidence, term) = probe.polish(&term.cause, &starts);
            self.terms[index] = term;
            evidence
        };
        let evidence = terms.map(refit).collect();
        self.fit_noise();
        evidence
    }
}

impl<'a> Probe<'a> {
    fn evidence(&self, worth: f64) -> f64 {
        let residual = &self.projection.residual;
        let floor = self.readings.exact(&self.whitener);
        let squares = dot(residual, residual);
        residual.len() as f64 * ((squares + floor) / ((squares - worth).max(0.0) + floor)).ln()
    }

    fn response(&self, cause: &Cause<'_>, lagged: &[f64], dead_time: usize) -> Vec<f64> {
        let shifted = &lagged[cause.dead_times.end() - dead_time..];
        self.readings.at.iter().map(|at| shifted[*at]).collect()
    }

    /// A rough look at all lags and dead times. Gives the best, with its evidence.
    pub fn scan(&self, cause: &Cause<'_>) -> (f64, Response) {
        let (&shortest, &longest) = (cause.dead_times.start(), cause.dead_times.end());
        let shape = |lag, dead_time| Response {
            lag,
            dead_time,
            ..Response::default()
        };
        let mut best = (0.0, shape(0.0, shortest));
        for lag in LAGS
            .into_iter()
            .filter(|lag| 3.0 * lag < cause.series.len() as f64)
        {
            let lagged = cause.lagged(shape(lag, 0));
            let mut products = vec![0.0; longest - shortest + 1];
            for (at, pull) in self.readings.at.iter().zip(&self.pull) {
                for (product, value) in products.iter_mut().zip(&lagged[*at..]) {
                    *product += pull * value;
                }
            }
            // The size of a response hardly depends on its dead time.
            let whitened = self
                .whitener
                .whiten(self.response(cause, &lagged, shortest).into_iter());
            let squares = dot(&whitened, &whitened);
            for (product, dead_time) in products.iter().rev().zip(shortest..) {
                let worth = worth(*product, squares, cause.sign);
                if worth > best.0 {
                    best = (worth, shape(lag, dead_time));
                }
            }
        }
        (self.evidence(best.0), best.1)
    }

    /// The best term near the best of the given shapes, and its evidence.
    pub fn polish(&self, cause: &Cause<'a>, starts: &[Response]) -> (f64, Term<'a>) {
        let term = |shape: Response| {
            let fallen =
                |at: &usize| at.saturating_sub(shape.dead_time) as f64 / shape.lag.max(1.0);
            let settling = self
                .readings
                .at
                .iter()
                .map(|at| (-fallen(at).min(40.0)).exp());
            Term {
                cause: cause.clone(),
                shape,
                response: self.response(cause, &cause.lagged(shape), shape.dead_time),
                settling: cause.is_handle.then(|| settling.collect()),
            }
        };
        let cost = |shape: &Response| {
            let Term {
                response, settling, ..
            } = term(*shape);
            let whiten = |values: Vec<f64>| self.whitener.whiten(values.into_iter());
            let worth = self
                .projection
                .worth(&whiten(response), settling.map(whiten), cause.sign);
            SECOND_LAG * f64::from(u8::from(shape.second_lag > 0.0)) - self.evidence(worth)
        };
        let start = starts.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)));
        let start = *start.expect("a search has a start");
        let moves = |shape: &Response, step| cause.neighbours(*shape, step);
        let shape = descend(start, &[1.6, 1.15, 1.04], moves, cost, 0.05);
        (-cost(&shape), term(shape))
    }
}

/// Takes the best of the moves for as long as one gains more than `enough`, in ever finer steps.
pub(super) fn descend<T>(
    start: T,
    steps: &[f64],
    moves: impl Fn(&T, f64) -> Vec<T>,
    cost: impl Fn(&T) -> f64,
    enough: f64,
) -> T {
    let mut best = (cost(&start), start);
    for &step in steps {
        for _ in 0..50 {
            let tried = moves(&best.1, step).into_iter().map(|it| (cost(&it), it));
            let better = tried.filter(|(cost, _)| *cost < best.0 - enough);
            match better.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some(better) => best = better,
                None => break,
            }
        }
    }
    best.1
}
