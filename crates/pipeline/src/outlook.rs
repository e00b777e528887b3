//! What the decide step tells of each job's models: switches as they happen, and in the status
//! what is coming, what stands in its way, and the drift of the inputs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use takt_wire::{Coming, Envelope, JobSetup, JobStatus, Readiness, Switch, time};

use crate::slot::{Slot, find};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outlook {
    /// By job, and whether for its candidate: the version that was last told of.
    told: BTreeMap<(String, bool), String>,
    /// By job, as of the last tick.
    coming: BTreeMap<String, Vec<Coming>>,
    drift: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Outlook {
    /// How the models that run differ from those that ran.
    pub fn switches(&mut self, slots: &[Slot], now_ns: i64) -> Vec<Switch> {
        let version = |Slot { setup, .. }: &Slot| {
            Some((
                (setup.job.clone(), setup.candidate),
                setup.version()?.to_owned(),
            ))
        };
        let before = std::mem::replace(&mut self.told, slots.iter().filter_map(version).collect());
        let begun = self.told.keys().filter(|place| !before.contains_key(place));
        let switch = |place @ (job, candidate): &(String, bool)| {
            let (from, to) = (before.get(place).cloned(), self.told.get(place).cloned());
            let change = find(slots, job, *candidate).and_then(|slot| slot.setup.change.as_ref());
            let unasked = if *candidate { "stop" } else { "settings" };
            (from != to).then(|| Switch {
                time: time::to_timestamp(now_ns),
                job: job.clone(),
                candidate: *candidate,
                from,
                to,
                action: change.map_or(unasked, |change| &change.action).into(),
                by: change.map(|change| change.by.clone()),
                comment: (change.map(|change| change.comment.clone())).filter(|it| !it.is_empty()),
            })
        };
        before.keys().chain(begun).filter_map(switch).collect()
    }

    /// Takes a tick that has passed all three steps, with the setups that they do not run.
    pub fn tick<'a>(&mut self, envelope: &Envelope, waiting: impl Iterator<Item = &'a JobSetup>) {
        self.coming.clear();
        for setup in waiting {
            let id = setup.id();
            let objections = envelope.objections.iter().filter(|it| it.id == id);
            let gravest = objections.max_by_key(|objection| objection.lasting);
            (self.coming.entry(setup.job.clone()).or_default()).push(Coming {
                model: setup.version().map(Into::into),
                candidate: setup.candidate,
                change: setup.change_number(),
                state: match gravest {
                    None => Readiness::Ready,
                    Some(objection) if objection.lasting => Readiness::Refused,
                    Some(_) => Readiness::Loading,
                },
                reason: gravest.map(|objection| objection.reason.clone()),
                id,
            });
        }
        self.drift.clear();
        for drift in &envelope.drifts {
            (self.drift.entry(drift.job.clone()).or_default())
                .insert(drift.input.clone(), drift.value);
        }
    }

    pub fn complete(&self, job: &str, status: JobStatus) -> JobStatus {
        JobStatus {
            candidate: self.told.get(&(job.into(), true)).cloned(),
            coming: self.coming.get(job).cloned().unwrap_or_default(),
            drift: self.drift.get(job).cloned().unwrap_or_default(),
            ..status
        }
    }
}
