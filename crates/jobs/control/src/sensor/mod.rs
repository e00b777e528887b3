//! The soft sensor: predicts the target from each frame, and foretells it for the controller.
//!
//! The prediction uses no reading of the target that is younger than the model's target delay, and
//! none at all without one. The controller's forecast uses each reading as soon as it comes.

mod lag;
mod offset;
mod readings;

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Fitted, Lagged, Linear, Model, Process, Seen};
use crate::segment::{Cell, Frame, Piece};
use lag::Lag;
use offset::{Offset, Pace};
use readings::{Reading, Readings};

/// An input further outside its training range than this many times that range's width is in doubt.
const FAR_SPANS: f64 = 1.0;
/// The handle and the target may well leave their range, but not by this much.
const ABSURD_SPANS: f64 = 50.0;
/// One lost row is jitter. More are a gap, and beyond the second figure the sensor starts anew.
const GAP_PERIODS: u32 = 3;
pub const BREAK_PERIODS: u32 = 10;
/// How late a reading of the target may come.
const MAX_LATE_PERIODS: usize = 8192;

/// What is known of one period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub time_ns: i64,
    pub superseded: bool,
    /// The handle's value, or why the machine must be left alone.
    pub handle: Result<f64, String>,
    /// The prediction.
    pub value: Option<f64>,
    /// The prediction as all readings so far correct it.
    pub estimate: Option<f64>,
    /// The newest reading of the target that came in this period.
    pub measured: Option<f64>,
    /// Why the prediction is not to be trusted.
    pub doubt: Option<String>,
    /// The target from the first period that a move can reach, or why it is not known.
    pub forecast: Result<Vec<f64>, String>,
}

impl Score {
    fn blind(time_ns: i64, reason: String) -> Self {
        Self {
            time_ns,
            superseded: false,
            handle: Err(reason.clone()),
            value: None,
            estimate: None,
            measured: None,
            doubt: Some(reason.clone()),
            forecast: Err(reason),
        }
    }
}

pub struct Sensor {
    pub model: Option<Arc<Model>>,
    /// The handle's tag.
    pub handle: Option<String>,
    pub outlook: Option<Outlook>,
}

/// The forecast that a controller asks for.
#[derive(Clone, Copy)]
pub struct Outlook {
    pub horizon: usize,
    /// The periods between readings of the target, if not as in training.
    pub feedback_every: Option<u32>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sensing {
    period: i64,
    /// The periods since a start, a break or a stop.
    settled: usize,
    /// Each input's last good value, and the periods since.
    held: Vec<(f64, u32)>,
    /// The standardised inputs, newest first.
    history: VecDeque<Vec<f64>>,
    lags: Vec<Lag>,
    /// The model's outputs, newest first; NaN where they were in doubt.
    outputs: VecDeque<f64>,
    readings: Readings,
    /// For the controller, and for the prediction.
    offset: Offset,
    delayed_offset: Offset,
}

/// What is wrong with a period's inputs.
#[derive(Default)]
struct Faults {
    grave: Option<String>,
    /// The mean stands in for a value, and feedback makes up for the difference.
    slight: Option<String>,
}

impl Sensor {
    pub fn score(&self, state: &mut Sensing, piece: Piece) -> Score {
        let frame = match piece {
            Piece::Frame(frame) => frame,
            Piece::Break { time_ns, reason } => return Score::blind(time_ns, reason),
        };
        let mut score = match &self.model {
            Some(model) => state.predict(&model.fitted, &frame, self.outlook, |it| {
                model.correction(it)
            }),
            None => Score::blind(frame.time_ns, "there is no model".into()),
        };
        score.superseded = frame.superseded;
        score.handle = match (frame.stopped, &self.handle, frame.inputs.first()) {
            (Some(stopped), ..) => Err(stopped),
            (_, Some(tag), Some(cell)) => cell.check(tag),
            _ => Err("there is no manipulated tag".into()),
        };
        score
    }
}

impl Sensing {
    /// `network` gives the correction for the standardised inputs, which come newest first.
    pub fn predict(
        &mut self,
        fitted: &Fitted,
        frame: &Frame,
        outlook: Option<Outlook>,
        network: impl FnOnce(&VecDeque<Vec<f64>>) -> Result<f64, String>,
    ) -> Score {
        let periods = match frame.periods {
            1..=BREAK_PERIODS => frame.periods,
            _ => {
                self.start_anew(frame.periods);
                1
            }
        };
        let Faults { grave, slight } = self.take_inputs(fitted, frame);
        let mut linear = 0.0;
        for _ in 0..periods {
            linear = self.advance(fitted);
        }
        if frame.stopped.is_some() {
            self.settled = 0;
        }
        let (learned, failure) = match network(&self.history) {
            Ok(learned) => (learned, None),
            Err(failure) => (0.0, Some(failure)),
        };
        let unsound = frame.stopped.clone().or(grave).or(failure);
        let output = linear + learned;
        self.remember(
            if unsound.is_none() { output } else { f64::NAN },
            periods,
            fitted,
        );
        let gap = || format!("{} periods are missing", frame.periods - 1);
        let warming = || {
            format!(
                "warming up: period {} of {}",
                self.settled,
                fitted.warm_up()
            )
        };
        let warming = (self.settled < fitted.warm_up()).then(warming);
        let doubt = unsound
            .or((frame.periods >= GAP_PERIODS).then(gap))
            .or(warming);

        let fresh = self.readings.take(fitted, frame, self.period);
        let mut score = Score::blind(frame.time_ns, "the model has no handle".into());
        score.measured = fresh.last().map(|reading| reading.value);
        match &fitted.linear {
            Linear::Lagged(lagged) => {
                self.readings.release(fitted, fresh, self.period);
                score.value = Some(self.weigh(lagged, fitted, learned));
            }
            Linear::Process(process) => {
                self.correct(process, fitted, fresh);
                score.value = Some(output + self.delayed_offset.level().unwrap_or(0.0));
                score.estimate = self.offset.level().map(|offset| output + offset);
                if let Some(outlook) = outlook {
                    score.forecast = match doubt.clone() {
                        Some(doubt) => Err(doubt),
                        None => self.foretell(process, fitted, learned, outlook),
                    };
                }
            }
        }
        score.doubt = doubt.or(slight);
        score
    }

    /// The offset stays: it is the best guess there is, and keeping it avoids a bump.
    fn start_anew(&mut self, periods: u32) {
        self.period += i64::from(periods);
        self.settled = 0;
        self.history.clear();
        self.lags.clear();
        self.outputs.clear();
        self.readings.start_anew();
    }

    fn take_inputs(&mut self, fitted: &Fitted, frame: &Frame) -> Faults {
        let unheard = |seen: &Seen| (seen.mean, u32::MAX);
        if self.held.is_empty() {
            self.held.extend(fitted.inputs.iter().map(unheard));
        }
        let mut faults = Faults::default();
        let inputs = fitted.layout.inputs.iter().zip(&fitted.inputs);
        let cells = frame.inputs.iter().zip(&mut self.held);
        for (index, ((input, seen), (cell, (held, age)))) in inputs.zip(cells).enumerate() {
            let is_handle = index < fitted.first_channel();
            let (low, high) = seen.widened(if is_handle { ABSURD_SPANS } else { FAR_SPANS });
            *age = age.saturating_add(1);
            match (cell, cell.check(&input.name)) {
                (_, Ok(value)) if (low..=high).contains(&value) => (*held, *age) = (value, 0),
                (_, Ok(value)) => {
                    faults.grave.get_or_insert(format!(
                        "{} is {}, far outside the {} to {} seen in training",
                        input.name,
                        crate::figure(value),
                        crate::figure(seen.low),
                        crate::figure(seen.high)
                    ));
                }
                (Cell::Unlisted, Err(fault)) => {
                    *held = seen.mean;
                    faults.slight.get_or_insert(fault);
                }
                // A table leaves a slow tag blank between its samples.
                (Cell::Bad, _) if seen.every > 1 && *age <= seen.every.saturating_mul(3) => {}
                (_, Err(fault)) => drop(faults.grave.get_or_insert(fault)),
            }
        }
        faults
    }

    /// Runs one period on the held inputs, and gives a process model's output.
    fn advance(&mut self, fitted: &Fitted) -> f64 {
        self.period += 1;
        self.settled = self.settled.saturating_add(1);
        let inputs = || self.held.iter().zip(&fitted.inputs);
        let standard: Vec<f64> = inputs()
            .map(|((value, _), seen)| seen.standard(*value))
            .collect();
        self.history.truncate(fitted.reach() - 1);
        while self.history.len() + 1 < fitted.reach() {
            self.history.push_back(standard.clone());
        }
        self.history.push_front(standard);
        let Some(process) = fitted.process() else {
            return 0.0;
        };
        self.lags.resize_with(process.responses.len(), Lag::default);
        let paths = self.lags.iter_mut().zip(&process.responses).zip(inputs());
        let effects = paths
            .map(|((lag, response), ((value, _), seen))| lag.push(response, value - seen.mean));
        process.level + effects.sum::<f64>()
    }

    fn remember(&mut self, output: f64, periods: u32, fitted: &Fitted) {
        if fitted.process().is_some() {
            (0..periods).for_each(|_| self.outputs.push_front(output));
            self.outputs.truncate(MAX_LATE_PERIODS);
        }
    }

    /// The network learned what the best weights leave, so it goes only with those.
    fn weigh(&self, lagged: &Lagged, fitted: &Fitted, learned: f64) -> f64 {
        let past = self.readings.past(fitted);
        let (weights, learned) = match (&lagged.aided, past) {
            (Some(aided), Some(_)) => (aided, learned),
            (Some(_), None) => (&lagged.alone, 0.0),
            (None, _) => (&lagged.alone, learned),
        };
        let inputs = weights
            .lags
            .iter()
            .flatten()
            .zip(self.history.iter().flatten());
        let past = past.into_iter().flatten().zip(&weights.past);
        let scaled = weights.constant
            + inputs.map(|(weight, input)| weight * input).sum::<f64>()
            + past
                .map(|(value, weight)| weight * lagged.scale.of(*value))
                .sum::<f64>();
        lagged.scale.back(scaled) + learned
    }

    fn correct(&mut self, process: &Process, fitted: &Fitted, fresh: Vec<Reading>) {
        let residual = |reading: Reading| {
            let output = self.outputs.get((self.period - reading.period) as usize)?;
            let value = Some(reading.value - output).filter(|it| it.is_finite())?;
            Some(Reading { value, ..reading })
        };
        let residuals: Vec<Reading> = fresh.into_iter().filter_map(residual).collect();
        let best = Pace {
            calm: process.drift_memory,
            urgent: process.drift_memory.min(2.0),
            max_share: 1.0,
            noise: process.noise,
        };
        for Reading { period, value } in &residuals {
            let late = ((self.period - period) as usize).max(fitted.target_delay.unwrap_or(0));
            let handle = &process.responses[0];
            let round_trip = (handle.dead_time + 1 + late) as f64 + handle.second_lag / 2.0;
            // Any quicker, and twice the gain with half as much dead time again would ring.
            let urgent = round_trip + 0.1 * handle.lag;
            let calm = process.drift_memory.min(3.0 * round_trip + handle.lag);
            let safe = Pace {
                calm: calm.max(urgent),
                urgent,
                max_share: 0.7,
                ..best
            };
            self.offset.correct(*period, *value, safe);
            self.readings.count_as_heard();
        }
        for Reading { period, value } in self.readings.release(fitted, residuals, self.period) {
            self.delayed_offset.correct(period, value, best);
        }
    }

    fn foretell(
        &self,
        process: &Process,
        fitted: &Fitted,
        learned: f64,
        outlook: Outlook,
    ) -> Result<Vec<f64>, String> {
        self.readings
            .check(outlook.feedback_every.unwrap_or(fitted.target.every))?;
        let offset = self.offset.level().unwrap_or(0.0);
        let mut forecast = vec![process.level + learned + offset; outlook.horizon];
        let first = process.responses[0].dead_time + 1;
        for (lag, response) in self.lags.iter().zip(&process.responses) {
            lag.foretell(response, first, &mut forecast);
        }
        Ok(forecast)
    }
}
