//! When a job takes other settings or another model.
//!
//! The segment step alone decides that, from the records alone, and tells the later steps. A change
//! waits until the job is between operations, though not for ever, and one that cannot be opened
//! leaves the job as it was. A mode takes effect at once.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use takt_wire::{JobSetup, Setup};

use crate::intake::Intake;
use crate::slot::{Slot, find};
use crate::{Catalogue, Obstacle, Running};

/// A change waits for this many ticks at most.
pub(crate) const LONGEST_WAIT: u32 = 600;
pub(crate) const INTERRUPTED: &str = "the model or the settings changed within this operation";

/// Fails if a model would make another thing of a job than its settings file describes.
pub fn may_replace(coming: &dyn Running, present: &dyn Running) -> Result<(), String> {
    let setpoints = |job: &dyn Running| {
        let names = Vec::from_iter(job.outputs().iter().map(|it| it.name().to_owned()));
        Some(names.join(", ")).filter(|names| !names.is_empty())
    };
    let (ours, theirs) = (setpoints(present), setpoints(coming));
    if ours != theirs {
        let [ours, theirs] = [ours, theirs].map(|names| names.unwrap_or("none".into()));
        return Err(format!(
            "its setpoints ({theirs}) are not the job's ({ours})"
        ));
    }
    match (coming.estimates(), present.estimates()) {
        (Some(theirs), Some(ours)) if ours != theirs => {
            Err(format!("it estimates {theirs}, and the job {ours}"))
        }
        _ => Ok(()),
    }
}

/// Fails if another model on trial does not fit the job that runs, or the tags that have come.
pub(crate) fn suits(
    setup: &JobSetup,
    coming: &dyn Running,
    slots: &[Slot],
    intake: &Intake,
) -> Result<(), Obstacle> {
    let live = find(slots, &setup.job, false).filter(|it| it.setup.version() != setup.version());
    let Some((live, present)) = live.and_then(|slot| Some((&slot.setup, slot.worker.job()?)))
    else {
        return Ok(());
    };
    if setup.model.is_empty() && setup.version().is_some() && setup.settings == live.settings {
        may_replace(coming, present).map_err(Obstacle::lasting)?;
    }
    let (mut lacking, used) = (coming.tags(), present.tags());
    lacking.retain(|tag| !used.contains(tag) && intake.lacks(tag));
    if lacking.is_empty() {
        return Ok(());
    }
    let reason = format!(
        "it reads {}, which the asset has never sent",
        lacking.join(", ")
    );
    Err(Obstacle::lasting(reason))
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Succession {
    /// The last setup record.
    pub wanted: Vec<JobSetup>,
    /// By job, and whether for its candidate: the changes that wait for an operation's end.
    waits: BTreeMap<(String, bool), Wait>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Wait {
    ticks: u32,
    /// It could not be opened, and is not tried again before the next tick or setup record.
    failed: bool,
}

impl Succession {
    /// Asked before each input, of which `record` is the setup if it is one. Gives the jobs from
    /// here on if they may be others: those that run, and on trial those that are yet to.
    pub fn lineup(
        &mut self,
        record: Option<&Setup>,
        slots: &[Slot],
        catalogue: &dyn Catalogue,
    ) -> Option<Setup> {
        match record {
            Some(record) => self.wanted.clone_from(&record.jobs),
            None if self
                .waits
                .iter()
                .any(|(place, it)| it.is_over(&place.0, slots)) => {}
            None => return None,
        }
        let mut waits = std::mem::take(&mut self.waits);
        let mut jobs = Vec::new();
        for wanted in &self.wanted {
            let place = (wanted.job.clone(), wanted.candidate);
            let present = find(slots, &wanted.job, wanted.candidate).map(|slot| &slot.setup);
            let goal = match present {
                Some(present) if wanted.on_trial && present.version() != wanted.version() => {
                    // New limits do not wait for a model that may never come.
                    Some(with_model_of(wanted, present))
                }
                None if wanted.on_trial && wanted.candidate => None,
                _ => Some(wanted.clone()),
            };
            let at_once = |goal: &JobSetup| present.map_or(!goal.candidate, |it| it.runs_as(goal));
            let goal = goal.filter(|goal| {
                at_once(goal) || {
                    let mut wait = waits.remove(&place).unwrap_or_default();
                    wait.failed &= record.is_none();
                    let over = wait.is_over(&goal.job, slots);
                    let opens = over && catalogue.open(goal).is_ok();
                    if !opens {
                        if over {
                            (wait.ticks, wait.failed) = (0, true);
                        }
                        self.waits.insert(place, wait);
                    }
                    opens
                }
            });
            let running = goal.or(present.map(|present| JobSetup {
                settings: present.settings.clone(),
                ..with_model_of(wanted, present)
            }));
            let coming = (running.as_ref().is_none_or(|it| !it.runs_as(wanted))).then_some(wanted);
            let marked = |on_trial| move |setup| JobSetup { on_trial, ..setup };
            jobs.extend(running.map(marked(false)));
            jobs.extend(coming.cloned().map(marked(true)));
        }
        Some(Setup { jobs })
    }

    /// Counts a tick, and names the live jobs whose operation must end now for a change.
    pub fn tick(&mut self) -> Vec<String> {
        let mut overdue = Vec::new();
        for ((job, candidate), wait) in &mut self.waits {
            (wait.ticks, wait.failed) = (wait.ticks + 1, false);
            overdue.extend((wait.ticks == LONGEST_WAIT && !candidate).then(|| job.clone()));
        }
        overdue
    }
}

impl Wait {
    /// A candidate begins with the live job's state, so it waits for that one too.
    fn is_over(&self, job: &str, slots: &[Slot]) -> bool {
        let live = || find(slots, job, false).and_then(|slot| slot.worker.job());
        !self.failed
            && (self.ticks >= LONGEST_WAIT || live().is_none_or(|it| it.between_operations()))
    }
}

fn with_model_of(setup: &JobSetup, other: &JobSetup) -> JobSetup {
    JobSetup {
        model: other.model.clone(),
        model_version: other.model_version.clone(),
        change: other.change.clone(),
        ..setup.clone()
    }
}
