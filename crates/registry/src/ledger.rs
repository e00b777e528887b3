//! Who changed which model, and what each job is therefore to run.
//!
//! Promotions lie on top of the model that the settings file names, and a rollback takes the top
//! one off. So a job with no entries runs the file's model, and the last rollback returns to it.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use takt_wire::{Change, JobSetup, Setup, time};

const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Promote,
    Rollback,
    Shadow,
    /// The candidate's shadow run ends.
    Stop,
    /// A running service could not use `from`.
    Refuse,
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its place in the ledger, from 1. The ledger gives it.
    #[serde(skip_deserializing)]
    pub number: u64,
    pub time: Timestamp,
    pub asset: String,
    pub job: String,
    pub action: Action,
    /// It is about the candidate, and not about the live model.
    pub candidate: bool,
    pub from: Option<String>,
    pub to: Option<String>,
    pub by: String,
    /// For a refusal, the cause.
    pub comment: String,
}

impl Entry {
    pub(crate) fn to_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_value(self).expect("an entry is plain data");
        if let Some(fields) = json.as_object_mut() {
            fields.remove("number");
            fields.insert("format".into(), FORMAT.into());
        }
        format!("{json}\n").into()
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let damaged = |error| format!("the entry is damaged ({error}); restore it");
        let json: Value = serde_json::from_slice(bytes).map_err(damaged)?;
        match json["format"].as_u64() {
            Some(format) if format > FORMAT => Err(format!(
                "the entry has format {format}, and this release reads up to {FORMAT}; upgrade Takt"
            )),
            _ => serde_json::from_value(json).map_err(damaged),
        }
    }
}

/// What the entries of one job come to.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The live one comes last.
    pub promoted: Vec<String>,
    pub candidate: Option<String>,
    /// What the last change took off, if it was a rollback. It returns if that is refused.
    rolled_back: Option<String>,
    /// The last change of the live model, and of the candidate, with the version that it led to.
    changes: [Option<(Option<String>, Change)>; 2],
    read_at: u64,
}

impl Standing {
    fn take(&mut self, entry: &Entry) {
        match (entry.action, entry.candidate) {
            (Action::Shadow, _) => self.candidate.clone_from(&entry.to),
            (Action::Stop, _) | (Action::Refuse, true) => self.candidate = None,
            (Action::Promote, _) => {
                self.promoted.extend(entry.to.clone());
                self.candidate.take_if(|it| Some(&*it) == entry.to.as_ref());
                self.rolled_back = None;
            }
            (Action::Rollback, _) => self.rolled_back = self.promoted.pop(),
            (Action::Refuse, false) => {
                self.promoted.retain(|it| Some(it) != entry.from.as_ref());
                let stays = self.rolled_back.take();
                (self.promoted).extend(stays.filter(|it| Some(it) == entry.to.as_ref()));
            }
        }
        let change = Change {
            number: entry.number,
            action: entry.action.to_string(),
            by: entry.by.clone(),
            comment: entry.comment.clone(),
            time_ns: time::from_timestamp(entry.time),
        };
        self.changes[usize::from(entry.candidate)] = Some((entry.to.clone(), change));
    }

    /// How it would stand after an entry.
    pub fn after(&self, entry: &Entry) -> Self {
        let mut standing = self.clone();
        standing.take(entry);
        standing
    }

    /// The job as it is to run, given what the settings file says.
    pub fn live(&self, filed: &JobSetup) -> JobSetup {
        self.setup(filed, self.promoted.last(), false)
    }

    pub fn shadow(&self, filed: &JobSetup) -> Option<JobSetup> {
        Some(self.setup(filed, Some(self.candidate.as_ref()?), true))
    }

    fn setup(&self, filed: &JobSetup, version: Option<&String>, candidate: bool) -> JobSetup {
        let setup = version.map_or_else(|| filed.clone(), |version| filed.with_version(version));
        // A file that was read after a change may have been given another model since, which was
        // not that person's doing.
        let change = (self.changes[usize::from(candidate)].clone()).filter(|(to, change)| {
            change.number >= self.read_at || to.as_deref() == setup.version()
        });
        JobSetup {
            candidate,
            change: change.map(|(_, change)| change),
            ..setup
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    /// By asset and job.
    standings: BTreeMap<(String, String), Standing>,
    /// The first entry that came after the ledger was opened, and so after the settings were read.
    pub(crate) read_at: u64,
}

impl Ledger {
    /// Oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn next_number(&self) -> u64 {
        self.entries.len() as u64 + 1
    }

    pub(crate) fn push(&mut self, mut entry: Entry) -> &Entry {
        entry.number = self.next_number();
        let key = (entry.asset.clone(), entry.job.clone());
        self.standings.entry(key).or_default().take(&entry);
        self.entries.push_mut(entry)
    }

    pub fn standing(&self, asset: &str, job: &str) -> Standing {
        let standing = self.standings.get(&(asset.into(), job.into()));
        Standing {
            read_at: self.read_at,
            ..standing.cloned().unwrap_or_default()
        }
    }

    /// An asset's jobs and their candidates, given what the settings file says.
    pub fn setup(&self, asset: &str, filed: &Setup) -> Setup {
        let both = |filed: &JobSetup| {
            let standing = self.standing(asset, &filed.job);
            [standing.live(filed)]
                .into_iter()
                .chain(standing.shadow(filed))
        };
        Setup {
            jobs: filed.jobs.iter().flat_map(both).collect(),
        }
    }
}
