//! Writes setpoints and a heartbeat to a device, whatever its protocol.
//!
//! Only listed addresses are written. What is written lies within the target's own limits and one
//! step from the value that the device held just before, and is reported as it was read back.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;
use takt_wire::topic::check_level;
use takt_wire::{Mode, Status};

use crate::order::Outcome;
use crate::{Feed, Interests, Order};

/// The heartbeat changes this often.
const BEAT: Duration = Duration::from_millis(500);
/// A limit such as 0.1 is missed by this share in a 32-bit float.
const ROUNDING: f64 = f32::EPSILON as f64;

/// Numbers in a device. An error is a sentence for the `reason` on `applied/`.
pub(crate) trait Registers {
    type Address;

    fn read(&mut self, address: &Self::Address) -> Result<f64, String>;

    /// The nearest value that the address's type can hold. Fails if it is out of the type's range.
    fn nearest(&mut self, address: &Self::Address, value: f64) -> Result<f64, String>;

    /// Gets only values that `nearest` gave, and 0 or 1 for the heartbeat.
    fn write(&mut self, address: &Self::Address, value: f64) -> Result<(), String>;
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Target<A> {
    /// Where in the device the setpoint goes.
    pub address: A,
    /// A setpoint below this is rejected.
    pub min: f64,
    /// A setpoint above this is rejected.
    pub max: f64,
    /// A setpoint further than this from the device's value is clamped to one step.
    pub max_step: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Heartbeat<A> {
    /// Changes between 0 and 1 twice a second, for as long as Takt is really watching.
    pub address: A,
    /// The jobs that must be watching. Left out, all the asset's jobs that are not `off`.
    #[serde(default)]
    pub jobs: Vec<String>,
}

/// An adapter's `write` table: the targets, by the names of their setpoints.
pub(crate) type Targets<A> = BTreeMap<String, Target<A>>;

pub(crate) struct WriteBack<A> {
    targets: Targets<A>,
    heartbeat: Option<Heartbeat<A>>,
    next_beat: Instant,
    high: bool,
    beat_fault: Option<String>,
}

impl<A> WriteBack<A> {
    /// Checks the keys `write` and `heartbeat` of the table at `path`.
    pub fn open(
        targets: Targets<A>,
        heartbeat: Option<Heartbeat<A>>,
        document: &mut Document<'_>,
        path: &[&str],
    ) -> Self {
        for (name, target) in &targets {
            let checked = check_level(name).and_then(|()| target.check());
            document.check(&[path, &["write", name]].concat(), checked);
        }
        Self::new(targets, heartbeat)
    }

    /// For targets that come from no file.
    pub fn new(targets: Targets<A>, heartbeat: Option<Heartbeat<A>>) -> Self {
        Self {
            targets,
            heartbeat,
            next_beat: Instant::now(),
            high: false,
            beat_fault: None,
        }
    }

    pub fn interests(&self) -> Interests {
        Interests {
            setpoints: self.targets.keys().cloned().collect(),
            status: self.heartbeat.is_some(),
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = &A> {
        let heartbeat = self.heartbeat.iter().map(|heartbeat| &heartbeat.address);
        let targets = self.targets.values().map(|target| &target.address);
        targets.chain(heartbeat)
    }

    /// Beats if it is time, then waits up to `time` for a setpoint and carries it out.
    ///
    /// Call it in place of a sleep, at least every 100 ms.
    pub fn serve(&mut self, feed: &Feed, device: &mut impl Registers<Address = A>, time: Duration) {
        self.beat(feed, device);
        if let Some(order) = feed.wait(time) {
            let outcome = match self.targets.get(&order.setpoint.name) {
                Some(target) => target.carry_out(&order, device),
                None => Err("the settings of takt-edge list no such target".into()),
            };
            order.conclude(outcome.unwrap_or_else(Outcome::Rejected));
        }
    }

    fn beat(&mut self, feed: &Feed, device: &mut impl Registers<Address = A>) {
        let now = Instant::now();
        let Some(heartbeat) = self.heartbeat.as_ref().filter(|_| now >= self.next_beat) else {
            return;
        };
        self.next_beat = now + BEAT;
        if feed.status_says(|status| heartbeat.is_earned(status)) {
            self.high = !self.high;
            let fault = device.write(&heartbeat.address, self.high.into()).err();
            if let Some(why) = fault.as_ref().filter(|_| fault != self.beat_fault) {
                tracing::warn!("{}: the heartbeat was not written: {why}", feed.source());
            }
            self.beat_fault = fault;
        }
    }
}

impl<A> Heartbeat<A> {
    fn is_earned(&self, status: &Status) -> bool {
        if self.jobs.is_empty() {
            let on = || status.jobs.values().filter(|job| job.mode != Mode::Off);
            return on().count() > 0 && on().all(|job| job.watching);
        }
        let watching = |name| status.jobs.get(name).is_some_and(|job| job.watching);
        self.jobs.iter().all(watching)
    }
}

impl<A> Target<A> {
    fn check(&self) -> Result<(), String> {
        let Self { min, max, .. } = self;
        if !min.is_finite() || !max.is_finite() {
            Err("min and max must be finite".into())
        } else if min > max {
            Err(format!("min ({min}) is above max ({max})"))
        } else if self
            .max_step
            .is_some_and(|step| step.is_nan() || step <= 0.0)
        {
            Err("max_step must be above 0".into())
        } else {
            Ok(())
        }
    }

    /// What may be written, given what the device holds.
    fn reach(&self, present: f64) -> Result<RangeInclusive<f64>, String> {
        let Some(step) = self.max_step else {
            return Ok(self.min..=self.max);
        };
        let reach = self.min.max(present - step)..=self.max.min(present + step);
        if !present.is_finite() || reach.is_empty() {
            return Err(format!(
                "no value within the limits is one step from the device's {present}"
            ));
        }
        Ok(reach)
    }

    fn carry_out(
        &self,
        order: &Order,
        device: &mut impl Registers<Address = A>,
    ) -> Result<Outcome, String> {
        let (
            Self {
                address, min, max, ..
            },
            asked,
        ) = (self, order.setpoint.value);
        if !(*min..=*max).contains(&asked) {
            return Err(format!("{asked} is outside the limits, {min} to {max}"));
        }
        let present = match self.max_step {
            Some(_) => device.read(address)?,
            None => f64::NAN,
        };
        let (lowest, highest) = self.reach(present)?.into_inner();
        let wanted = asked.clamp(lowest, highest);
        let slack = ROUNDING * wanted.abs();
        let allowed = lowest - slack..=highest + slack;
        let exact = device.nearest(address, asked)?;
        let mut value = device.nearest(address, wanted)?;
        if !allowed.contains(&value) {
            // A whole number was rounded past the limit: the next one lies inside.
            value = device.nearest(address, value + (lowest - value).signum())?;
        }
        if !allowed.contains(&value) {
            return Err(format!(
                "the target holds no value from {lowest} to {highest}"
            ));
        }
        order.check_time()?;
        device.write(address, value)?;
        let held = device
            .read(address)
            .map_err(|why| format!("{value} was written, but not read back: {why}"))?;
        if held == exact {
            Ok(Outcome::Applied(held))
        } else if held == value {
            let why = format!("{asked} is beyond what the limits allow now, {lowest} to {highest}");
            Ok(Outcome::Clamped(held, Some(why)))
        } else {
            Err(format!("{value} was written, but the device holds {held}"))
        }
    }
}
