//! The production steps of one asset, in memory, with any revision applied to its setups.

use std::collections::BTreeMap;
use std::sync::Arc;

use takt_pipeline::{Asset, Catalogue};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{Coming, Decision, Input, JobSetup, Moment, Notice, Readiness, Setup, Verdict};

use crate::Error;
use crate::tally::Tally;
use crate::truth::Truths;

/// Gives a job's setup another model or other settings, or says why it cannot.
pub type Revision<'a> = &'a (dyn Fn(&JobSetup) -> Result<JobSetup, String> + Sync);

/// What is to be replayed, and how.
pub struct Replay<'a> {
    pub asset: &'a str,
    /// The one job to report on and to revise. Left out, all.
    pub job: Option<&'a str>,
    pub catalogue: Arc<dyn Catalogue>,
    pub revision: Option<Revision<'a>>,
    /// Told each verdict of the replay.
    pub emit: &'a (dyn Fn(&Verdict) + Sync),
    /// Told the share of the work that is done, now and then.
    pub progress: &'a (dyn Fn(f64) + Sync),
}

pub(crate) struct Steps<'a> {
    replay: &'a Replay<'a>,
    revision: Option<Revision<'a>>,
    /// One for all three steps, or one for each.
    assets: Vec<Asset>,
    /// The log's offsets leave no room for a setup of the replay's own.
    count: u64,
    /// The last setup, and what became of it.
    setups: Option<(Setup, Setup)>,
    pub notes: Vec<String>,
}

pub(crate) fn notice(kind: Kind, now_ns: i64) -> Input {
    Input {
        moment: Some(Moment::fresh(now_ns)),
        body: Some(Body::Notice(Notice { kind: Some(kind) })),
    }
}

impl Replay<'_> {
    pub(crate) fn concerns(&self, job: &str) -> bool {
        self.job.is_none_or(|own| own == job)
    }
}

impl<'a> Steps<'a> {
    pub fn new(replay: &'a Replay<'a>, revision: Option<Revision<'a>>) -> Self {
        let mut steps = Self {
            replay,
            revision,
            assets: Vec::new(),
            count: 0,
            setups: None,
            notes: Vec::new(),
        };
        steps.forget();
        steps
    }

    pub fn forget(&mut self) {
        self.assets = vec![Asset::new(self.replay.asset, self.replay.catalogue.clone())];
    }

    /// Goes on from a checkpoint. A revision takes over from there, as a promotion would.
    pub fn resume(&mut self, assets: Vec<Asset>, offset: u64, now_ns: i64) -> Result<(), Error> {
        (self.assets, self.count) = (assets, offset);
        let setup = self.assets[0].setup();
        match self.revision {
            Some(_) => self.take(notice(Kind::Setup(setup), now_ns)).map(drop),
            None => self.revise(&setup).map(drop),
        }
    }

    pub fn take(&mut self, mut input: Input) -> Result<Option<Decision>, Error> {
        if let Some(Body::Notice(Notice {
            kind: Some(Kind::Setup(setup)),
        })) = &mut input.body
        {
            *setup = self.revise(setup)?;
        }
        self.count += 1;
        let last = self.assets.len() - 1;
        let decision = (self.assets[0].segment(self.count, input))
            .and_then(|pieces| self.assets[last.min(1)].score(pieces))
            .and_then(|scores| self.assets[last].decide(scores));
        for at in 0..=last {
            self.assets[at]
                .take_failures()
                .into_iter()
                .for_each(|failure| self.note(failure));
        }
        let statuses = decision
            .iter()
            .flat_map(|it| &it.status)
            .flat_map(|it| &it.jobs);
        let replay = self.replay;
        for (job, status) in statuses.filter(|(job, _)| replay.concerns(job)) {
            let is_refused = |it: &&Coming| it.state == Readiness::Refused && !it.candidate;
            for refused in status.coming.iter().filter(is_refused) {
                let why = refused.reason.as_deref().unwrap_or_default();
                self.note(format!(
                    "{job} refused a change, and went on as it was: {why}"
                ));
            }
        }
        Ok(decision)
    }

    fn revise(&mut self, setup: &Setup) -> Result<Setup, Error> {
        if let Some((_, revised)) = self.setups.as_ref().filter(|(last, _)| last == setup) {
            return Ok(revised.clone());
        }
        let mut revised = setup.clone();
        if self.revision.is_some() {
            revised.jobs.retain(|job| !job.candidate);
        }
        let replay = self.replay;
        for job in revised
            .jobs
            .iter_mut()
            .filter(|job| replay.concerns(&job.job))
        {
            if let Some(revision) = self.revision {
                *job = revision(job)?;
            }
            if let Some(why) = replay.catalogue.open(job).err().filter(|_| !job.candidate) {
                self.note(format!("{} could not run: {why}", job.job));
            }
        }
        self.setups = Some((setup.clone(), revised.clone()));
        Ok(revised)
    }

    pub fn note(&mut self, note: String) {
        if self.notes.len() < 10 && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// A tally for each job.
pub(crate) struct Tallies<'a> {
    replay: &'a Replay<'a>,
    truths: &'a Truths,
    jobs: BTreeMap<String, Tally<'a>>,
}

impl<'a> Tallies<'a> {
    pub fn new(replay: &'a Replay<'a>, truths: &'a Truths) -> Self {
        Self {
            replay,
            truths,
            jobs: BTreeMap::new(),
        }
    }

    /// `None` for a job that is not to be reported on.
    pub fn of(&mut self, job: &str) -> Option<&mut Tally<'a>> {
        if self.replay.concerns(job) && !self.jobs.contains_key(job) {
            self.jobs.insert(job.into(), Tally::new(self.truths));
        }
        self.jobs.get_mut(job)
    }

    /// `run` is 0 for the first, and 1 for the second.
    pub fn take(&mut self, run: usize, offset: u64, decision: Decision, file: Option<&str>) {
        let emit = self.replay.emit;
        for job in decision.status.iter().flat_map(|status| status.jobs.keys()) {
            self.of(job);
        }
        for ruling in decision.rulings {
            let Some(tally) = self.of(&ruling.job) else {
                continue;
            };
            tally.count_setpoints(run, ruling.setpoints.len());
            for mut verdict in ruling.verdicts {
                verdict.file = file.map(Into::into);
                if run == 1 {
                    emit(&verdict);
                }
                tally.push(run, offset, verdict);
            }
        }
    }

    pub fn set_onset(&mut self, onset_ns: Option<i64>) {
        self.jobs
            .values_mut()
            .for_each(|tally| tally.onset_ns = onset_ns);
    }

    pub fn settle(&mut self, end: bool) {
        self.jobs.values_mut().for_each(|tally| tally.settle(end));
    }

    pub fn finish(self, notes: &[String]) -> Vec<crate::Outcome> {
        let outcome = |(job, tally): (String, Tally)| crate::Outcome {
            asset: self.replay.asset.into(),
            job,
            notes: notes.into(),
            ..tally.finish()
        };
        self.jobs.into_iter().map(outcome).collect()
    }
}
