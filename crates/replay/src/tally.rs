//! Holds two runs of one job against each other and against the labels.
//!
//! Both runs are judged by one truth. An operation with neither a label nor an alarm in the first
//! run is taken as good, since a fault would have been reported. An alarm that nobody labelled
//! counts neither for nor against. Memory does not grow with the number of verdicts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use takt_wire::{Finding, Verdict, time};

use crate::pairing::{self, Case, Judged, start_ns, time_ns};
use crate::truth::{Truth, Truths};

const MAX_CHANGES: usize = 1000;

/// What one run comes to.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    /// The versions that judged.
    pub models: BTreeSet<String>,
    /// Verdicts, less those that only tell of a gap or a silence.
    pub operations: u64,
    pub alarms: u64,
    pub unknown: u64,
    pub setpoints: u64,
    pub false_alarms: u64,
    pub false_alarms_per_1000: Option<f64>,
    /// Those of the false alarms that are on operations taken as good.
    pub presumed_false: u64,
    pub unlabelled_alarms: u64,
    pub faults: u64,
    pub misses: u64,
    pub median_delay_s: Option<f64>,
    /// Against measured values.
    pub mean_error: Option<f64>,
    /// Absent if no class was labelled.
    pub wrong_classes: Option<u64>,
}

/// A finding or a class that differs, or an alarm that moved.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub before: Option<Verdict>,
    pub after: Option<Verdict>,
    pub truth: Option<Truth>,
}

/// One job on one asset.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub asset: String,
    pub job: String,
    /// The first and the last input of the archive that count.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub before: Figures,
    pub after: Figures,
    /// The operations of either run, and how many have the same verdict in every field.
    pub compared: u64,
    pub identical: u64,
    /// How far an estimate moved, on average.
    pub mean_value_shift: Option<f64>,
    pub changed: u64,
    /// The first thousand.
    pub changes: Vec<Change>,
    /// Why the figures may mislead.
    pub notes: Vec<String>,
}

/// What one run made of something labelled.
#[derive(Default)]
struct Answer {
    alarm_ns: Option<i64>,
    value: Option<f64>,
    class: Option<String>,
}

#[derive(Default)]
struct Labelled {
    truth: Truth,
    faulty: bool,
    fault_ns: Option<i64>,
    answers: [Answer; 2],
}

pub struct Tally<'a> {
    truths: &'a Truths,
    /// When the fault came in the file in hand.
    pub onset_ns: Option<i64>,
    /// From this offset on, a verdict with no partner is left out: that may not be archived yet.
    pub unsure_from: Option<u64>,
    /// Verdicts whose partners may be yet to come.
    waiting: [Vec<Judged>; 2],
    labelled: BTreeMap<&'a str, Labelled>,
    normal: String,
    shifts: (f64, u64),
    pub outcome: Outcome,
}

impl<'a> Tally<'a> {
    pub fn new(truths: &'a Truths) -> Self {
        Self {
            truths,
            onset_ns: None,
            unsure_from: None,
            waiting: Default::default(),
            labelled: BTreeMap::new(),
            normal: "normal".into(),
            shifts: (0.0, 0),
            outcome: Outcome::default(),
        }
    }

    /// `run` is 0 for the first, and 1 for the second.
    pub fn push(&mut self, run: usize, offset: u64, verdict: Verdict) {
        if let (Finding::Ok, Some(class), None) = (verdict.verdict, &verdict.label, verdict.value) {
            self.normal.clone_from(class);
        }
        self.waiting[run].push(Judged { offset, verdict });
    }

    pub fn count_setpoints(&mut self, run: usize, count: usize) {
        self.figures()[run].setpoints += count as u64;
    }

    /// Both runs have come equally far. Unless that is the `end`, the last cases wait.
    pub fn settle(&mut self, end: bool) {
        let [before, after] = std::mem::take(&mut self.waiting);
        let mut cases = pairing::pair(before, after);
        let kept = if end { 0 } else { pairing::REACH };
        for case in cases.split_off(cases.len().saturating_sub(kept)) {
            self.waiting[0].extend(case.before);
            self.waiting[1].extend(case.after);
        }
        cases.into_iter().for_each(|case| self.count(case));
    }

    fn figures(&mut self) -> [&mut Figures; 2] {
        [&mut self.outcome.before, &mut self.outcome.after]
    }

    fn count(&mut self, case: Case) {
        let is_unsure = |it: &Judged| self.unsure_from.is_some_and(|from| it.offset >= from);
        if case.before.is_none() && case.after.iter().all(is_unsure) {
            return;
        }
        let before: Vec<_> = case.before.into_iter().map(|it| it.verdict).collect();
        let runs = [
            before,
            case.after.into_iter().map(|it| it.verdict).collect(),
        ];
        let truths = self.truths;
        let label = runs.iter().flatten().find_map(|verdict| {
            let key = verdict.file.as_ref().or(verdict.id.as_ref())?;
            Some((truths.get_key_value(key)?, verdict))
        });
        let faulty = label.and_then(|((_, truth), on)| truth.is_fault(on, &self.normal));
        let fault_ns = label.and_then(|((_, truth), on)| {
            let into_operation =
                || Some(start_ns(on)?.saturating_add(time::from_seconds(truth.value?)));
            match on.file {
                Some(_) => self.onset_ns,
                None => into_operation(),
            }
        });
        let alarmed = runs[0].iter().any(|it| it.verdict == Finding::Alarm);
        // In a file, other operations may have come before the fault.
        let early = |verdict: &Verdict| verdict.file.is_some() && Some(time_ns(verdict)) < fault_ns;
        for (figures, verdicts) in self.figures().into_iter().zip(&runs) {
            for verdict in verdicts {
                figures.count(verdict, faulty.map(|is| is && !early(verdict)), alarmed);
            }
        }
        if let Some(((key, truth), _)) = label {
            let labelled = self.labelled.entry(key).or_default();
            labelled.truth.clone_from(truth);
            labelled.faulty |= faulty == Some(true);
            labelled.fault_ns = fault_ns.or(labelled.fault_ns);
            for (answer, verdicts) in labelled.answers.iter_mut().zip(&runs) {
                for verdict in verdicts.iter().filter(|verdict| !early(verdict)) {
                    let alarm_ns = (verdict.verdict == Finding::Alarm).then(|| time_ns(verdict));
                    answer.alarm_ns = answer.alarm_ns.or(alarm_ns);
                    answer.value = verdict.value.or(answer.value);
                    answer.class = verdict.label.clone().or(answer.class.take());
                }
            }
        }
        let truth = label.map(|((_, truth), _)| truth);
        self.compare(runs, truth);
    }

    fn compare(&mut self, [before, after]: [Vec<Verdict>; 2], truth: Option<&Truth>) {
        let outcome = &mut self.outcome;
        outcome.compared += 1;
        // JSON has no NaN, so the archive has none either.
        let json = |verdicts: &[Verdict]| serde_json::to_value(verdicts).ok();
        outcome.identical += u64::from(before == after || json(&before) == json(&after));
        let worst = |verdicts: Vec<Verdict>| verdicts.into_iter().rev().max_by_key(|it| it.verdict);
        let (before, after) = (worst(before), worst(after));
        if let [Some(one), Some(other)] = [&before, &after].map(|it| it.as_ref()?.value) {
            self.shifts = (self.shifts.0 + (one - other).abs(), self.shifts.1 + 1);
        }
        let essence = |verdict: &Verdict| {
            let when = verdict.time.filter(|_| verdict.verdict == Finding::Alarm);
            (verdict.verdict, verdict.label.clone(), when)
        };
        if before.as_ref().map(essence) != after.as_ref().map(essence) {
            outcome.changed += 1;
            if outcome.changes.len() < MAX_CHANGES {
                let truth = truth.cloned();
                outcome.changes.push(Change {
                    before,
                    after,
                    truth,
                });
            }
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.settle(true);
        let labelled = std::mem::take(&mut self.labelled);
        for (run, figures) in self.figures().into_iter().enumerate() {
            figures.conclude(labelled.values().map(|it| (it, &it.answers[run])));
        }
        self.outcome.mean_value_shift = mean(self.shifts.0, self.shifts.1);
        self.outcome
    }
}

impl Labelled {
    /// With no time given for the fault, the delay is behind the earlier of two alarms.
    fn onset_ns(&self) -> Option<i64> {
        let earlier = || Some(self.answers[0].alarm_ns?.min(self.answers[1].alarm_ns?));
        self.fault_ns.or_else(earlier)
    }
}

impl Figures {
    fn count(&mut self, verdict: &Verdict, faulty: Option<bool>, alarmed_before: bool) {
        if let Some(model) = verdict
            .model
            .as_ref()
            .filter(|it| !self.models.contains(*it))
        {
            self.models.insert(model.clone());
        }
        let about_nothing = verdict.subject.is_none() && verdict.value.is_none();
        self.operations += u64::from(verdict.verdict != Finding::Unknown || !about_nothing);
        self.unknown += u64::from(verdict.verdict == Finding::Unknown);
        if verdict.verdict == Finding::Alarm {
            let presumed = faulty.is_none() && !alarmed_before;
            self.alarms += 1;
            self.false_alarms += u64::from(faulty == Some(false) || presumed);
            self.presumed_false += u64::from(presumed);
            self.unlabelled_alarms += u64::from(faulty.is_none() && alarmed_before);
        }
    }

    fn conclude<'a>(&mut self, labelled: impl Iterator<Item = (&'a Labelled, &'a Answer)>) {
        let (mut delays_ns, mut errors) = (Vec::new(), Vec::new());
        for (labelled, answer) in labelled {
            if labelled.faulty {
                self.faults += 1;
                self.misses += u64::from(answer.alarm_ns.is_none());
                let times = answer.alarm_ns.zip(labelled.onset_ns());
                delays_ns.extend(times.map(|(alarm, onset)| alarm.saturating_sub(onset)));
            }
            let values = answer.value.zip(labelled.truth.value);
            errors.extend(values.map(|(estimate, measured)| (estimate - measured).abs()));
            if let Some(class) = &labelled.truth.class {
                let named = answer.class.as_ref().map(|it| it.to_lowercase());
                *self.wrong_classes.get_or_insert(0) +=
                    u64::from(named != Some(class.to_lowercase()));
            }
        }
        delays_ns.sort_unstable();
        let middle = delays_ns
            .iter()
            .zip(delays_ns.iter().rev())
            .nth(delays_ns.len() / 2);
        self.median_delay_s = middle.map(|(one, other)| time::to_seconds(one.midpoint(*other)));
        self.mean_error = mean(errors.iter().sum(), errors.len() as u64);
        self.false_alarms_per_1000 = mean(1000.0 * self.false_alarms as f64, self.operations);
    }
}

fn mean(sum: f64, count: u64) -> Option<f64> {
    (count > 0).then(|| sum / count as f64)
}
