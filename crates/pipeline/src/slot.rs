//! One of an asset's jobs, kept from harming the others.
//!
//! A job that cannot be opened, or that fails on a record, yields a fault. The fault travels on in
//! place of the job's results, makes the later steps forget their state too, and ends as `unknown`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use std::sync::Arc;

use takt_wire::{JobSetup, Part};

use crate::drift::Gauge;
use crate::{Coded, Profile, Running, Shelf};

/// Makes jobs from their setup.
pub trait Catalogue: Send + Sync {
    fn open(&self, setup: &JobSetup) -> Result<Box<dyn Running>, String>;

    /// The same, but it does not wait for a model to load. Only the status depends on it.
    fn prepare(&self, setup: &JobSetup) -> Result<Box<dyn Running>, Obstacle> {
        self.open(setup).map_err(Obstacle::lasting)
    }

    /// What the inputs were like when the model was trained.
    fn profile(&self, _setup: &JobSetup) -> Option<Arc<Profile>> {
        None
    }
}

/// Why a job cannot be opened.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub reason: String,
    /// Waiting will not help.
    pub lasting: bool,
}

impl Obstacle {
    pub fn lasting(reason: impl Into<String>) -> Self {
        let (reason, lasting) = (reason.into(), true);
        Self { reason, lasting }
    }

    pub fn passing(reason: impl Into<String>) -> Self {
        let (reason, lasting) = (reason.into(), false);
        Self { reason, lasting }
    }
}

pub(crate) struct Slot {
    pub setup: JobSetup,
    pub worker: Worker,
    pub shelf: Shelf,
    pub gauge: Gauge,
}

pub(crate) fn find<'a>(slots: &'a [Slot], job: &str, candidate: bool) -> Option<&'a Slot> {
    (slots.iter()).find(|slot| slot.setup.job == job && slot.setup.candidate == candidate)
}

pub(crate) struct Worker {
    job: Result<Box<dyn Running>, String>,
    /// Why the state was lost, until the next record has carried that news on.
    amnesia: Option<String>,
    /// Failures that the record in hand caused.
    pub failures: Vec<String>,
}

impl Slot {
    pub fn open(setup: JobSetup, catalogue: &dyn Catalogue) -> Self {
        let worker = Worker {
            job: catalogue.open(&setup),
            amnesia: None,
            failures: Vec::new(),
        };
        Self {
            gauge: Gauge::new(catalogue.profile(&setup)),
            setup,
            worker,
            shelf: Shelf::default(),
        }
    }

    /// Opens a job with what is still valid of another's state.
    pub fn heir(&self, setup: JobSetup, catalogue: &dyn Catalogue) -> Self {
        let mut heir = Self::open(setup, catalogue);
        heir.shelf = self.shelf.clone();
        if heir.setup.model_version == self.setup.model_version {
            heir.gauge.recent = self.gauge.recent.clone();
        }
        heir.worker.amnesia.clone_from(&self.worker.amnesia);
        if let (Ok(job), Some(before)) = (&mut heir.worker.job, self.worker.job()) {
            let inherited = catch_unwind(AssertUnwindSafe(|| job.inherit(before)));
            if !matches!(inherited, Ok(Ok(()))) {
                heir.worker
                    .forget("the job could not keep its state, and starts anew");
            }
        }
        heir
    }

    /// Takes a new setup. The job runs on if only its mode or lifetime changed.
    pub fn renew(self, setup: JobSetup, catalogue: &dyn Catalogue) -> Self {
        if self.setup.runs_as(&setup) && self.worker.job.is_ok() {
            return Self { setup, ..self };
        }
        self.heir(setup, catalogue)
    }
}

impl Worker {
    pub fn job(&self) -> Option<&dyn Running> {
        self.job.as_deref().ok()
    }

    pub fn blind(&self) -> Option<String> {
        self.job()?.blind()
    }

    /// Runs one step, unless an earlier step's `part` brings a fault.
    pub fn run<T>(
        &mut self,
        part: Option<&Part>,
        step: impl FnOnce(&mut dyn Running) -> Coded<T>,
    ) -> Result<T, String> {
        let job = self.job.as_deref_mut().map_err(|fault| fault.clone())?;
        let inherited = part
            .map(|part| &part.fault)
            .filter(|fault| !fault.is_empty());
        if let Some(fault) = self.amnesia.take().or(inherited.cloned()) {
            job.reset();
            return Err(fault);
        }
        let failure = match catch_unwind(AssertUnwindSafe(|| step(job))) {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => format!("the job could not read a record: {error}"),
            Err(_) => "the job failed on a record, and starts anew".into(),
        };
        job.reset();
        self.failures.push(failure.clone());
        Err(failure)
    }

    pub fn forget(&mut self, reason: &str) {
        self.amnesia = Some(reason.into());
    }

    /// Takes what it uses from `room_bytes`.
    pub fn save(&self, room_bytes: &mut usize) -> Result<Vec<u8>, String> {
        let job = self.job.as_ref().map_err(Clone::clone)?;
        match (&self.amnesia, job.save()) {
            (Some(reason), _) => Err(reason.clone()),
            (_, Ok(state)) if state.len() <= *room_bytes => {
                *room_bytes -= state.len();
                Ok(state)
            }
            (_, Ok(_)) => Err("the job's state was too large for a checkpoint".into()),
            (_, Err(error)) => Err(format!("the job's state could not be saved: {error}")),
        }
    }

    pub fn restore(&mut self, saved: Result<Vec<u8>, String>) {
        let Ok(job) = &mut self.job else { return };
        let unreadable = |error| format!("the job's checkpoint could not be read: {error}");
        self.amnesia = saved
            .and_then(|state| job.restore(&state).map_err(unreadable))
            .err();
    }
}
