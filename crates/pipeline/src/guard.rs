//! The one place where a setpoint is made.
//!
//! A setpoint that comes out is finite, derives from fresh data, and has a `seq` above that of
//! every earlier one of its name. A level is within its limits, and within one step both of the
//! machine's own value and of any setpoint that may still be on its way there.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use takt_wire::{Applied, AppliedStatus, Mode, Moment, Setpoint, time};

/// An unanswered event is sent again this often, if a record comes by.
const REPEAT_NS: i64 = 250 * time::MILLISECOND;
const MAX_WAITING_EVENTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub min: f64,
    pub max: f64,
    pub max_step: f64,
}

impl Limits {
    /// Whether these are sound, and allow nothing that `outer` forbids.
    fn within(&self, outer: &Self) -> bool {
        outer.min <= self.min
            && self.min <= self.max
            && self.max <= outer.max
            && 0.0 < self.max_step
            && self.max_step <= outer.max_step
    }
}

/// A setpoint that a job may propose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    /// Something to do once, such as a hold. Its value is 1, and its receiver resets it.
    Event { name: String },
    /// A value to keep, such as a target weight.
    Level {
        name: String,
        limits: Limits,
        /// How long a value read back from the machine counts as fresh.
        read_back_ns: i64,
    },
}

impl Output {
    pub fn name(&self) -> &str {
        match self {
            Self::Event { name } | Self::Level { name, .. } => name,
        }
    }
}

/// Why a proposal did not become a setpoint.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the job has no such setpoint")]
    NoSuchOutput,
    #[error("the job is off")]
    Off,
    #[error("the readings behind it are stale")]
    Stale,
    #[error("no fresh value has been read back from the machine")]
    NoReadBack,
    #[error("no value within the limits is one step from the machine's {0}")]
    OutOfReach(f64),
    #[error("{value} is outside what is allowed now, {min} to {max}")]
    OutOfRange { value: f64, min: f64, max: f64 },
    #[error("limits can only be narrowed: the settings allow {} to {} in steps of {}", .0.min, .0.max, .0.max_step)]
    Wider(Limits),
}

/// The circumstances of a proposal.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    pub asset: &'a str,
    pub model: Option<&'a str>,
    pub mode: Mode,
    pub lifetime_ns: i64,
    pub moment: Moment,
}

#[derive(Debug, Serialize, Deserialize)]
struct Waiting {
    setpoint: Setpoint,
    sent_ns: i64,
}

/// Guards one output.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Guard {
    output: Output,
    narrowed: Option<Limits>,
    seq: u64,
    read_back: Option<(f64, Moment)>,
    /// The last level sent in `auto`, and when it expires.
    on_its_way: Option<(f64, i64)>,
    waiting: Vec<Waiting>,
    pub unanswered: u64,
}

impl Guard {
    pub fn new(output: Output) -> Self {
        Self {
            output,
            narrowed: None,
            seq: 0,
            read_back: None,
            on_its_way: None,
            waiting: Vec::new(),
            unanswered: 0,
        }
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    /// Takes new settings. What a command narrowed stays, as far as they allow it.
    pub fn reconfigure(&mut self, output: Output) {
        self.narrowed = match (&output, self.narrowed) {
            (Output::Level { limits, .. }, Some(narrowed)) => Some(Limits {
                min: narrowed.min.max(limits.min),
                max: narrowed.max.min(limits.max),
                max_step: narrowed.max_step.min(limits.max_step),
            })
            .filter(|narrowed| narrowed.within(limits)),
            _ => None,
        };
        self.output = output;
    }

    pub fn limits(&self) -> Result<Limits, Refusal> {
        match self.output {
            Output::Level { limits, .. } => Ok(self.narrowed.unwrap_or(limits)),
            Output::Event { .. } => Err(Refusal::NoSuchOutput),
        }
    }

    pub fn narrow(&mut self, narrowed: Limits) -> Result<(), Refusal> {
        let Output::Level { limits, .. } = self.output else {
            return Err(Refusal::NoSuchOutput);
        };
        if !narrowed.within(&limits) {
            return Err(Refusal::Wider(limits));
        }
        self.narrowed = Some(narrowed).filter(|narrowed| *narrowed != limits);
        Ok(())
    }

    pub fn read_back(&mut self, value: f64, moment: Moment) {
        self.read_back = value.is_finite().then_some((value, moment));
    }

    /// The values that would be admitted.
    pub fn range(&self, occasion: Occasion<'_>) -> Result<RangeInclusive<f64>, Refusal> {
        let Occasion { mode, moment, .. } = occasion;
        if mode == Mode::Off {
            return Err(Refusal::Off);
        }
        if !moment.younger_than(occasion.lifetime_ns, moment.now_ns) {
            return Err(Refusal::Stale);
        }
        let Output::Level { read_back_ns, .. } = self.output else {
            return Ok(1.0..=1.0);
        };
        let Limits { min, max, max_step } = self.limits()?;
        let fresh = |(_, read): &(f64, Moment)| read.younger_than(read_back_ns, moment.now_ns);
        let Some((present, _)) = self.read_back.filter(fresh) else {
            return if mode == Mode::Auto {
                Err(Refusal::NoReadBack)
            } else {
                Ok(min..=max)
            };
        };
        // The machine may take the previous setpoint before this one reaches it.
        let previous = match self.on_its_way {
            Some((value, expires_ns)) if expires_ns > moment.now_ns => value,
            _ => present,
        };
        let lowest = min.max(present.max(previous) - max_step);
        let highest = max.min(present.min(previous) + max_step);
        if lowest <= highest {
            Ok(lowest..=highest)
        } else {
            Err(Refusal::OutOfReach(present))
        }
    }

    pub fn admit(
        &mut self,
        value: f64,
        subject: Option<&str>,
        reason: &str,
        occasion: Occasion<'_>,
    ) -> Result<Setpoint, Refusal> {
        let range = self.range(occasion)?;
        if !value.is_finite() || !range.contains(&value) {
            let (min, max) = range.into_inner();
            return Err(Refusal::OutOfRange { value, min, max });
        }
        let Moment {
            now_ns, born_ns, ..
        } = occasion.moment;
        let expires_ns = born_ns + occasion.lifetime_ns;
        // Tied to the clock, so that it rises even if this state is lost.
        self.seq = (self.seq + 1).max((born_ns / time::MILLISECOND).max(0) as u64);
        let name = self.output.name();
        let setpoint = Setpoint {
            id: takt_wire::id(&[occasion.asset, name, &self.seq.to_string()]),
            seq: self.seq,
            name: name.into(),
            value,
            subject: subject.map(Into::into),
            issued_at: time::to_timestamp(now_ns),
            expires_at: time::to_timestamp(expires_ns),
            reason: reason.into(),
            model: occasion.model.map(Into::into),
        };
        match (occasion.mode, &self.output) {
            (Mode::Auto, Output::Level { .. }) => self.on_its_way = Some((value, expires_ns)),
            (Mode::Auto, Output::Event { .. }) => {
                if self.waiting.len() == MAX_WAITING_EVENTS {
                    self.waiting.remove(0);
                    self.unanswered += 1;
                }
                self.waiting.push(Waiting {
                    setpoint: setpoint.clone(),
                    sent_ns: now_ns,
                });
            }
            _ => {}
        }
        Ok(setpoint)
    }

    pub fn answer(&mut self, applied: &Applied) {
        let answered = |waiting: &mut Waiting| waiting.setpoint.id == applied.id;
        let was_waiting = self.waiting.extract_if(.., answered).count() > 0;
        if was_waiting && applied.status() == AppliedStatus::Rejected {
            self.unanswered += 1;
        }
    }

    /// Adds the events that are due again, and gives up on those that have expired.
    pub fn repeat(&mut self, mode: Mode, now_ns: i64, repeats: &mut Vec<Setpoint>) {
        if mode != Mode::Auto {
            self.waiting.clear();
        }
        let now = time::to_timestamp(now_ns);
        let expired = |waiting: &mut Waiting| waiting.setpoint.expires_at <= now;
        self.unanswered += self.waiting.extract_if(.., expired).count() as u64;
        for waiting in &mut self.waiting {
            if now_ns - waiting.sent_ns >= REPEAT_NS {
                waiting.sent_ns = now_ns;
                repeats.push(waiting.setpoint.clone());
            }
        }
    }
}
