//! What the console knows of the plant: statuses, recent verdicts, alarms and commands.
//!
//! Records may come in any order and more than once, so the past can be read while the present is
//! followed. At its limit an asset forgets its oldest entries, so an alarm never outlives its
//! acknowledgement.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};

use takt_settings::Plant;
use takt_wire::{Command, Decision, Finding, Mode, Remark, Setpoint, Status, Verdict};

/// The alarms and commands of the whole plant, and the bounds of one asset's share.
const ENTRIES: usize = 50_000;
const ENTRIES_OF_ONE: (usize, usize) = (100, 5_000);
pub(crate) const TREND: usize = 60;

/// Orders an asset's entries. The time comes first, since offsets begin again in a new log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct When {
    pub born_ns: i64,
    /// The input's offset in `readings`.
    pub origin: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Alarm {
    pub id: String,
    pub asset: String,
    pub when: When,
    pub mode: Mode,
    pub verdict: Verdict,
    /// Those of the same ruling.
    pub setpoints: Vec<Setpoint>,
    /// Its offset in `results`, unless only the archive has it.
    pub result: Option<u64>,
}

/// A command that has passed all steps. `command.refused` says if it was not carried out.
#[derive(Clone, Debug)]
pub(crate) struct Act {
    pub when: When,
    pub command: Command,
    pub remark: Option<Remark>,
}

#[derive(Default)]
pub(crate) struct Job {
    /// The figure and the finding of the latest verdicts.
    pub trend: BTreeMap<(When, usize), (Option<f64>, Finding)>,
    pub latest: Option<Verdict>,
    pub alarms: BTreeMap<(When, String), Alarm>,
}

#[derive(Default)]
pub(crate) struct Asset {
    pub status: Option<(u64, Status)>,
    pub jobs: BTreeMap<String, Job>,
    pub acts: BTreeMap<When, Act>,
    /// By the id of a verdict: the acts that name it.
    named: HashMap<String, Vec<When>>,
    /// Nothing up to here is kept.
    forgotten: Option<When>,
}

pub(crate) struct Board {
    pub assets: BTreeMap<String, Asset>,
    pub capacity: usize,
    /// When the log last answered.
    pub heard_ns: Option<i64>,
    /// Why older alarms may be missing.
    pub incomplete: Option<String>,
}

impl When {
    /// The archive keeps whole microseconds, and must give the same as the log.
    pub fn new(born_ns: i64, origin: u64) -> Self {
        let born_ns = born_ns - born_ns % 1000;
        Self { born_ns, origin }
    }
}

impl Alarm {
    /// `None` for any other verdict, and for one that only continues an alarm.
    pub fn of(asset: &str, when: When, mode: Mode, verdict: &Verdict) -> Option<Self> {
        let begins = verdict.verdict == Finding::Alarm
            && !verdict.details.contains_key(Verdict::ALARM_SINCE);
        Some(Self {
            id: verdict.id.clone().filter(|_| begins)?,
            asset: asset.into(),
            when,
            mode,
            verdict: verdict.clone(),
            setpoints: Vec::new(),
            result: None,
        })
    }

    fn key(&self) -> (When, String) {
        (self.when, self.id.clone())
    }
}

impl Act {
    pub fn new(when: When, command: Command) -> Self {
        Self {
            when,
            remark: Remark::of(&command).and_then(Result::ok),
            command,
        }
    }

    fn verdict(&self) -> Option<&String> {
        self.remark.as_ref()?.verdict.as_ref()
    }
}

impl Board {
    pub fn new(plant: &Plant) -> Self {
        let with_jobs = plant
            .assets
            .iter()
            .filter(|(_, it)| !it.setup.jobs.is_empty());
        let assets = with_jobs.map(|(name, settings)| {
            let jobs = settings.setup.jobs.iter();
            let asset = Asset {
                jobs: jobs.map(|it| (it.job.clone(), Job::default())).collect(),
                ..Asset::default()
            };
            (name.clone(), asset)
        });
        let (least, most) = ENTRIES_OF_ONE;
        Self {
            assets: assets.collect(),
            capacity: (ENTRIES / plant.assets.len().max(1)).clamp(least, most),
            heard_ns: None,
            incomplete: None,
        }
    }

    /// Takes the record at `offset` of `results`.
    pub fn take(&mut self, name: &str, offset: u64, decision: Decision) {
        let Some(asset) = self.assets.get_mut(name) else {
            return;
        };
        let Decision {
            born_ns, origin, ..
        } = decision;
        let when = When::new(born_ns, origin);
        let known = asset.status.as_ref().map(|(origin, _)| *origin);
        if let Some(status) = decision.status.filter(|_| known < Some(origin)) {
            asset.status = Some((origin, status));
        }
        if let Some(command) = decision.command {
            asset.add_act(Act::new(when, command), self.capacity);
        }
        for ruling in &decision.rulings {
            for (at, verdict) in ruling.verdicts.iter().enumerate() {
                if let Some(job) = asset.jobs.get_mut(&ruling.job) {
                    job.follow((when, at), verdict);
                }
                if let Some(alarm) = Alarm::of(name, when, ruling.mode, verdict) {
                    let alarm = Alarm {
                        setpoints: ruling.setpoints.clone(),
                        result: Some(offset),
                        ..alarm
                    };
                    asset.add_alarm(alarm, self.capacity);
                }
            }
        }
    }

    /// Newest first.
    pub fn alarms(&self, keep: impl Fn(&Asset, &Alarm) -> bool) -> Vec<(&Asset, &Alarm)> {
        let all =
            (self.assets.values()).flat_map(|asset| asset.alarms().map(move |it| (asset, it)));
        let mut kept: Vec<_> = all.filter(|(asset, alarm)| keep(asset, alarm)).collect();
        kept.sort_by_key(|(_, alarm)| std::cmp::Reverse(alarm.when));
        kept
    }

    pub fn alarm(&self, id: &str) -> Option<(&Asset, &Alarm)> {
        self.alarms(|_, alarm| alarm.id == id).pop()
    }
}

impl Job {
    fn follow(&mut self, place: (When, usize), verdict: &Verdict) {
        let figure = verdict.value.or(verdict.score);
        self.trend.insert(place, (figure, verdict.verdict));
        if self.trend.len() > TREND {
            self.trend.pop_first();
        }
        if self.trend.keys().next_back() == Some(&place) {
            self.latest = Some(verdict.clone());
        }
    }
}

impl Asset {
    fn alarms(&self) -> impl Iterator<Item = &Alarm> {
        self.jobs.values().flat_map(|job| job.alarms.values())
    }

    pub fn add_alarm(&mut self, alarm: Alarm, capacity: usize) {
        let job = self.jobs.get_mut(&alarm.verdict.job);
        if let Some(job) = job.filter(|_| self.forgotten < Some(alarm.when)) {
            job.alarms.entry(alarm.key()).or_insert(alarm);
            self.trim(capacity);
        }
    }

    pub fn add_act(&mut self, act: Act, capacity: usize) {
        if self.forgotten >= Some(act.when) || self.acts.contains_key(&act.when) {
            return;
        }
        if let Some(id) = act.verdict() {
            self.named.entry(id.clone()).or_default().push(act.when);
        }
        self.acts.insert(act.when, act);
        self.trim(capacity);
    }

    fn trim(&mut self, capacity: usize) {
        let alarms: usize = self.jobs.values().map(|job| job.alarms.len()).sum();
        if alarms + self.acts.len() <= capacity {
            return;
        }
        let firsts = self
            .jobs
            .values()
            .filter_map(|job| job.alarms.values().next());
        let firsts = firsts.map(|alarm| alarm.when);
        self.forgotten = firsts.chain(self.acts.keys().next().copied()).min();
        let forgotten = self.forgotten.unwrap_or_default();
        for job in self.jobs.values_mut() {
            while let Some(first) = job
                .alarms
                .first_entry()
                .filter(|it| it.key().0 == forgotten)
            {
                first.remove();
            }
        }
        if let Some(act) = self.acts.remove(&forgotten)
            && let Some(id) = act.verdict()
            && let Some(naming) = self.named.get_mut(id)
        {
            naming.retain(|when| *when != forgotten);
            if naming.is_empty() {
                self.named.remove(id);
            }
        }
    }

    /// What was said of an alarm and accepted, in no order.
    pub fn remarks<'a>(&'a self, alarm: &'a Alarm) -> impl Iterator<Item = &'a Act> {
        let named = self.named.get(&alarm.id).into_iter().flatten();
        // A remark that names no verdict means the job's latest alarm.
        let until_the_next = std::iter::once(()).flat_map(move |()| {
            let next = (self.jobs.get(&alarm.verdict.job))
                .and_then(|job| job.alarms.range((Excluded(alarm.key()), Unbounded)).next())
                .map(|(_, next)| next.when);
            (self.acts.range(alarm.when..).map(|(_, act)| act))
                .take_while(move |act| next.is_none_or(|next| act.when < next))
                .filter(|act| act.verdict().is_none() && act.when.origin > alarm.when.origin)
        });
        (named.filter_map(|when| self.acts.get(when)))
            .chain(until_the_next)
            .filter(|act| act.remark.is_some() && act.command.is_for(&alarm.verdict.job))
    }

    /// Whether it waits for somebody. In mode `shadow` none does.
    pub fn is_open(&self, alarm: &Alarm) -> bool {
        alarm.mode > Mode::Shadow && self.remarks(alarm).next().is_none()
    }

    /// Newest first.
    pub fn open<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Alarm> {
        job.alarms.values().rev().filter(|it| self.is_open(it))
    }

    pub fn act(&self, id: &str) -> Option<&Act> {
        self.acts.values().rev().find(|act| act.command.id == id)
    }
}
