//! The target's own readings: which are new, which the prediction may use, and when they are overdue.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::ABSURD_SPANS;
use crate::model::{Fitted, PAST_READINGS};
use crate::segment::{Cell, Frame};

const MAX_WITHHELD: usize = 8192;
/// Readings are overdue after three of their intervals, but not sooner than this.
const MIN_PATIENCE_PERIODS: u32 = 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Reading {
    /// When it was sampled.
    pub period: i64,
    pub value: f64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Readings {
    /// The last value taken, and its period.
    last: Option<Reading>,
    /// The frames since a reading corrected the controller, and the interval before that one.
    unheard: Option<u32>,
    interval: u32,
    bad: bool,
    /// Readings that the prediction may not use yet, each with the frame in which it may.
    withheld: VecDeque<(i64, Reading)>,
    frames: i64,
    /// The newest value that the prediction could use in each of the last frames, newest first.
    past: VecDeque<f64>,
    released_frame: i64,
}

impl Readings {
    pub fn start_anew(&mut self) {
        self.withheld.clear();
        self.past.clear();
    }

    /// The frame's readings that are plausible and new.
    pub fn take(&mut self, fitted: &Fitted, frame: &Frame, now: i64) -> Vec<Reading> {
        self.frames += 1;
        self.unheard = self.unheard.map(|frames| frames.saturating_add(1));
        let (low, high) = fitted.target.widened(ABSURD_SPANS);
        let plausible = |value: &f64| (low..=high).contains(value);
        let on_time = frame.target.value().filter(plausible);
        self.bad = on_time.is_none() && frame.target != Cell::Missing;
        let late = frame.late.iter().copied().filter(|it| plausible(&it.1));
        let reading = |(age, value): (u32, f64)| Reading {
            period: now - i64::from(age),
            value,
        };
        let is_new = |reading: &Reading| {
            let recent = 2 * i64::from(fitted.target.every);
            let repeats =
                |it: Reading| it.value == reading.value && reading.period - it.period < recent;
            let is_new = !(fitted.target_is_held && self.last.is_some_and(repeats));
            if is_new {
                self.last = Some(*reading);
            }
            is_new
        };
        let readings = late.chain(on_time.map(|value| (0, value))).map(reading);
        readings.filter(is_new).collect()
    }

    pub fn count_as_heard(&mut self) {
        if let Some(interval) = self.unheard.replace(0).filter(|frames| *frames > 0) {
            self.interval = interval;
        }
    }

    /// Fails unless readings come as they should.
    pub fn check(&self, every: u32) -> Result<(), String> {
        let interval = self.interval.max(every);
        match self.unheard {
            None => Err("the target has not been read yet".into()),
            Some(_) if self.bad && interval <= 1 => Err("the target has a bad value".into()),
            Some(frames) if frames > patience(interval) => {
                Err(format!("the target has not been read for {frames} periods"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Takes new readings, and gives those that have become as old as the target delay.
    pub fn release(&mut self, fitted: &Fitted, fresh: Vec<Reading>, now: i64) -> Vec<Reading> {
        let Some(delay) = fitted.target_delay else {
            return Vec::new();
        };
        for reading in fresh.into_iter().take(MAX_WITHHELD - self.withheld.len()) {
            let due = self.frames + delay as i64 - (now - reading.period);
            self.withheld.push_back((due, reading));
        }
        let is_due = |(due, _): &mut (i64, Reading)| *due <= self.frames;
        let released = std::iter::from_fn(|| self.withheld.pop_front_if(is_due));
        let released: Vec<Reading> = released.map(|(_, reading)| reading).collect();
        if !released.is_empty() {
            self.released_frame = self.frames;
        }
        let newest = released.last().map(|reading| reading.value);
        if let Some(newest) = newest.or(self.past.front().copied()) {
            self.past.push_front(newest);
            self.past.resize(PAST_READINGS, newest);
        }
        released
    }

    /// What the prediction may know of the target, unless that is too old to help.
    pub fn past(&self, fitted: &Fitted) -> Option<&VecDeque<f64>> {
        let recent = self.frames - self.released_frame <= patience(fitted.target.every).into();
        Some(&self.past).filter(|past| recent && !past.is_empty())
    }
}

fn patience(interval: u32) -> u32 {
    interval.saturating_mul(3).max(MIN_PATIENCE_PERIODS)
}
