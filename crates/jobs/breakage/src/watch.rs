//! Holds one operation against the limits of one reference.

use serde::{Deserialize, Serialize};

use crate::forecast::{Forecaster, Forecasting};
use crate::measure::{Measure, RUNNING, TOTALS};
use crate::reference::{Reference, Shape};
use crate::track::{Phase, Track};

/// The score of an operation whose load never left idle.
const NO_LOAD_SCORE: f32 = 4.0;

/// All that is measured on an operation as it goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gauge {
    pub track: Track,
    pub forecasting: Forecasting,
}

impl Gauge {
    pub fn new(shape: &Shape, start_seen: bool) -> Self {
        Self {
            track: Track::new(shape, start_seen),
            forecasting: Forecasting::default(),
        }
    }

    /// Takes a row. If its place is known, gives its stretch and the size of each running measure,
    /// one signal after another.
    pub fn take(
        &mut self,
        shape: &Shape,
        forecaster: Option<&Forecaster>,
        row: &[f32],
        drift: isize,
    ) -> Option<(usize, impl Iterator<Item = f32>)> {
        if !self.track.take(shape, row, drift) {
            self.forecasting.interrupt();
            return None;
        }
        if let Some(forecaster) = forecaster {
            self.forecasting.take(forecaster, shape, &self.track);
        }
        let (track, forecasting) = (&self.track, &self.forecasting);
        let measures = track
            .averages
            .iter()
            .enumerate()
            .flat_map(move |(signal, averages)| {
                let allowance = track.allowance(shape, signal);
                let measures = averages.running().chain(forecasting.distances(signal));
                measures.enumerate().map(move |(at, value)| {
                    // A place that had to be sought may be the wrong one, so it takes more to alarm.
                    let weight = match Measure::running(at) {
                        _ if track.is_settled() => 1.0,
                        Measure::Contrast => 0.0,
                        _ => 0.5,
                    };
                    weight * (value.abs() - allowance).max(0.0)
                })
            });
        Some((shape.stretch(self.track.position), measures))
    }

    pub fn totals(&self) -> impl Iterator<Item = f32> {
        self.track.totals.iter().flat_map(|totals| totals.values())
    }
}

/// The running measures of one signal.
pub const MEASURES: usize = RUNNING + Forecasting::DISTANCES;

/// The furthest that an operation has departed from its reference.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Departure {
    /// 1 at the limit.
    pub score: f32,
    pub signal: usize,
    pub measure: Measure,
    /// The signal and what the reference has in its place. For a total, their ratio and 1.
    pub seen: f32,
    pub expected: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// The reference's place in the model.
    pub reference: usize,
    pub gauge: Gauge,
    pub worst: Option<Departure>,
}

impl Watch {
    pub fn new(index: usize, reference: &Reference, start_seen: bool) -> Self {
        Self {
            reference: index,
            gauge: Gauge::new(&reference.shape, start_seen),
            worst: None,
        }
    }

    pub fn score(&self) -> f32 {
        self.worst.map_or(0.0, |worst| worst.score)
    }

    pub fn phase(&self) -> Phase {
        self.gauge.track.phase
    }

    pub fn is_seeking(&self) -> bool {
        matches!(self.phase(), Phase::Seeking { .. })
    }

    pub fn take(
        &mut self,
        reference: &Reference,
        forecaster: Option<&Forecaster>,
        row: &[f32],
        drift: isize,
    ) {
        let shape = &reference.shape;
        let Some((stretch, measures)) = self.gauge.take(shape, forecaster, row, drift) else {
            return;
        };
        let (mut highest, mut index) = (0.0, 0);
        for (at, (value, limits)) in measures.zip(&reference.limits).enumerate() {
            // A measure that is not in use has no limits.
            let score = limits.get(stretch).map_or(0.0, |limit| value / limit);
            if score > highest {
                (highest, index) = (score, at);
            }
        }
        let signal = index / MEASURES;
        self.note(Departure {
            score: highest,
            signal,
            measure: Measure::running(index % MEASURES),
            seen: row[signal],
            expected: shape.means[signal][self.gauge.track.position],
        });
    }

    fn note(&mut self, departure: Departure) {
        if self.worst.is_none_or(|worst| departure.score > worst.score) {
            self.worst = Some(departure);
        }
    }

    /// Judges what can only be judged at the end. The spectra of an operation that was `disturbed`
    /// are not those of its reference.
    pub fn conclude(&mut self, reference: &Reference, disturbed: bool) {
        let totals: Vec<f32> = self.gauge.totals().collect();
        for (at, (total, usual)) in totals.into_iter().zip(&reference.totals).enumerate() {
            let (measure, change) = (Measure::total(at % TOTALS), total - usual.centre);
            let score = match measure {
                Measure::Work => -change / usual.width,
                _ if disturbed => continue,
                _ => change.abs() / usual.width,
            };
            self.note(Departure {
                score: score.max(0.0),
                signal: at / TOTALS,
                measure,
                seen: change.exp(),
                expected: 1.0,
            });
        }
    }

    /// Ends an operation that has waited for its load in vain.
    pub fn conclude_idle(&mut self, reference: &Reference) {
        if let Some(onset) = &reference.shape.onset {
            self.note(Departure {
                score: NO_LOAD_SCORE,
                signal: onset.signal,
                measure: Measure::Work,
                seen: 0.0,
                expected: 1.0,
            });
        }
    }
}
