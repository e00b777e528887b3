//! Where a job's decide step hands in its verdicts and proposals.

use std::ops::RangeInclusive;

use takt_wire::{Evidence, Mode, Moment, Ruling, Verdict, time};

use crate::guard::{Guard, Occasion};
use crate::{Limits, Refusal};

/// The evidence of one job on one input, so that the decision always fits the log.
const EVIDENCE_BYTES: usize = 128 * 1024;

/// Open for one job and one input.
pub struct Desk<'a> {
    pub(crate) occasion: Occasion<'a>,
    pub(crate) guards: &'a mut [Guard],
    pub(crate) ruling: &'a mut Ruling,
}

impl Desk<'_> {
    pub fn mode(&self) -> Mode {
        self.occasion.mode
    }

    /// How fresh the input is. A tick is only as fresh as the reading before it.
    pub fn moment(&self) -> Moment {
        self.occasion.moment
    }

    /// Gives a verdict on the sample with the device's time `time_ns`. Its id derives from that
    /// time, the finding and the subject. Id, asset, time, job and model are filled in here.
    pub fn verdict(&mut self, time_ns: i64, verdict: Verdict) {
        let Occasion { asset, model, .. } = self.occasion;
        let id = takt_wire::verdict_id(
            asset,
            &self.ruling.job,
            time_ns,
            verdict.verdict,
            verdict.subject.as_deref().unwrap_or_default(),
        );
        self.ruling.verdicts.push(Verdict {
            id: Some(id),
            asset: Some(asset.into()),
            time: Some(time::to_timestamp(time_ns)),
            job: self.ruling.job.clone(),
            model: model.map(Into::into),
            ..verdict
        });
    }

    /// Attaches evidence to the verdict just given, unless the input's would then pass 128 KiB.
    pub fn show(&mut self, evidence: Evidence) {
        let shown: usize = self.ruling.evidence.values().map(Evidence::bytes).sum();
        let id = self.ruling.verdicts.last().and_then(|last| last.id.clone());
        if let Some(id) = id.filter(|_| shown + evidence.bytes() <= EVIDENCE_BYTES) {
            self.ruling.evidence.insert(id, evidence);
        }
    }

    /// Proposes an event. It is repeated until it is answered or expires.
    pub fn raise(&mut self, name: &str, subject: &str, reason: &str) -> Result<(), Refusal> {
        self.propose(name, 1.0, Some(subject), reason)
    }

    /// Proposes a level, which must lie in [`Self::range`].
    pub fn set(&mut self, name: &str, value: f64, reason: &str) -> Result<(), Refusal> {
        self.propose(name, value, None, reason)
    }

    /// Tells the guard the machine's own value of a level, and when it was last known to hold.
    pub fn read_back(&mut self, name: &str, value: f64, moment: Moment) {
        if let Ok(guard) = self.guard(name) {
            guard.read_back(value, moment);
        }
    }

    /// The values that a level may take now.
    pub fn range(&mut self, name: &str) -> Result<RangeInclusive<f64>, Refusal> {
        let occasion = self.occasion;
        self.guard(name)?.range(occasion)
    }

    /// A level's limits, as commands have narrowed them.
    pub fn limits(&mut self, name: &str) -> Result<Limits, Refusal> {
        self.guard(name)?.limits()
    }

    /// Sets a level's limits, within those of the settings file.
    pub fn narrow(&mut self, name: &str, limits: Limits) -> Result<(), Refusal> {
        self.guard(name)?.narrow(limits)
    }

    pub(crate) fn propose(
        &mut self,
        name: &str,
        value: f64,
        subject: Option<&str>,
        reason: &str,
    ) -> Result<(), Refusal> {
        let occasion = self.occasion;
        let setpoint = self.guard(name)?.admit(value, subject, reason, occasion)?;
        self.ruling.setpoints.push(setpoint);
        Ok(())
    }

    pub(crate) fn guard(&mut self, name: &str) -> Result<&mut Guard, Refusal> {
        let named = |guard: &&mut Guard| guard.output().name() == name;
        self.guards
            .iter_mut()
            .find(named)
            .ok_or(Refusal::NoSuchOutput)
    }
}
