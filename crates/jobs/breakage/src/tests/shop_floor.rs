//! Plays a simulated machine to the job, and lays what the job says beside what happened.
//!
//! The scenario tests and the example `shop_floor` share this file.

use std::collections::BTreeSet;

use serde_json::Value;
use takt_pipeline::{Job, Trial};
use takt_simulator::Machine;
use takt_simulator::shop::{Cnc, Setup, Truth};
use takt_wire::{Decision, Finding, Mode, Moment, Samples, Verdict, time};

use super::Breakage;

/// A verdict, and when its hold was raised.
#[derive(Clone, Debug, PartialEq)]
pub struct Said {
    pub verdict: Verdict,
    pub time_ns: i64,
    pub held_ns: Option<i64>,
}

impl Said {
    pub fn is(&self, finding: Finding) -> bool {
        self.verdict.verdict == finding
    }

    pub fn label(&self) -> &str {
        self.verdict.label.as_deref().unwrap_or_default()
    }

    fn is_of(&self, truth: &Truth) -> bool {
        let subject = self.verdict.subject.as_deref().unwrap_or_default();
        self.verdict.details.get("tool") == Some(&truth.tool.into())
            && usize::from(subject.starts_with("P2:")) == truth.path
            && truth.start_ns <= self.time_ns
    }
}

/// The job in mode `auto` with no model, and all that it has said.
pub struct Monitor {
    pub trial: Trial,
    pub said: Vec<Said>,
    pub now_ns: i64,
    /// The longest stretch that one reading holds.
    pub batch_ns: i64,
    holds: BTreeSet<String>,
}

impl Monitor {
    pub fn new(settings: Value) -> Self {
        let settings = serde_json::from_value(settings).expect("the job's settings");
        let job = Breakage::open(settings, None).expect("settings with no mistake");
        Self {
            trial: Trial::new(job, "", Mode::Auto),
            said: Vec::new(),
            now_ns: 0,
            batch_ns: time::SECOND,
            holds: BTreeSet::new(),
        }
    }

    pub fn watch(&mut self, samples: &Samples) {
        let (times, mut from) = (&samples.time_ns, 0);
        while let Some(first_ns) = times.get(from) {
            let batch = times[from..].iter();
            let to = from + batch.take_while(|t| *t - first_ns < self.batch_ns).count();
            let ticks = times[to - 1] / time::SECOND != self.now_ns / time::SECOND;
            self.now_ns = times[to - 1];
            let moment = Moment::fresh(self.now_ns);
            let decision = self.trial.reading(samples.slice(from..to), moment);
            self.note(decision);
            if ticks {
                let decision = self.trial.tick(self.now_ns);
                self.note(decision);
            }
            from = to;
        }
    }

    fn note(&mut self, decision: Decision) {
        for ruling in decision.rulings {
            let said = ruling.verdicts.into_iter().map(|verdict| Said {
                time_ns: verdict.time.map_or(self.now_ns, time::from_timestamp),
                held_ns: None,
                verdict,
            });
            self.said.extend(said);
            // A hold is repeated under its id until it expires.
            let holds = ruling.setpoints.into_iter();
            for hold in holds.filter(|hold| self.holds.insert(hold.id.clone())) {
                let cause =
                    |s: &&mut Said| s.is(Finding::Alarm) && s.verdict.subject == hold.subject;
                let alarm = self.said.iter_mut().rfind(cause);
                let alarm = alarm.expect("a hold follows an alarm of its subject");
                alarm.held_ns.get_or_insert(self.now_ns);
            }
        }
    }
}

/// One run of an operation, and the verdicts on it.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub truth: Truth,
    pub said: Vec<Said>,
}

impl Outcome {
    /// The alarm that its fault brought.
    pub fn catch(&self) -> Option<&Said> {
        let (_, onset_ns) = self.truth.fault?;
        let mut said = self.said.iter();
        said.find(|said| said.is(Finding::Alarm) && said.time_ns >= onset_ns)
    }

    pub fn false_alarms(&self) -> impl Iterator<Item = &Said> {
        let onset_ns = self.truth.fault.map_or(i64::MAX, |(_, onset_ns)| onset_ns);
        let said = self.said.iter();
        said.filter(move |said| said.is(Finding::Alarm) && said.time_ns < onset_ns)
    }

    pub fn is_watched(&self) -> bool {
        self.said.iter().any(|said| !said.is(Finding::Unknown))
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let truth = &self.truth;
        let (cycle, path, tool) = (truth.cycle, truth.path + 1, truth.tool);
        let (start, end) = (
            time::to_seconds(truth.start_ns),
            time::to_seconds(truth.end_ns),
        );
        write!(f, "cycle {cycle} P{path} {} T{tool}", truth.program)?;
        write!(f, " {:?} {start:.2}..{end:.2} s", truth.process)?;
        write!(f, " {:?}", truth.nuisances)?;
        if let Some((fault, onset_ns)) = truth.fault {
            write!(f, " {fault:.2?} at {:.2}", time::to_seconds(onset_ns))?;
        }
        self.said.iter().try_for_each(|said| {
            let Verdict {
                verdict, reason, ..
            } = &said.verdict;
            let (label, seconds) = (said.label(), time::to_seconds(said.time_ns));
            write!(f, " => {verdict} {label} at {seconds:.2}: {reason}")
        })
    }
}

/// A machine under a monitor whose holds it does not obey.
pub struct Floor {
    pub cnc: Cnc,
    pub monitor: Monitor,
    truths: Vec<Truth>,
}

impl Floor {
    pub fn new(setup: Setup, settings: Value) -> Self {
        Self {
            cnc: Cnc::new(setup, 0),
            monitor: Monitor::new(settings),
            truths: Vec::new(),
        }
    }

    pub fn cycle(&mut self) -> Samples {
        let samples = self.cnc.next_cycle();
        self.monitor.watch(&samples);
        samples
    }

    /// Runs into the pause after a cycle, which its last verdict needs.
    pub fn pause(&mut self) {
        let pause = self.cnc.advance(self.monitor.now_ns + 3 * time::SECOND / 2);
        pause.samples.iter().for_each(|s| self.monitor.watch(s));
    }

    /// Every operation so far, and the verdicts that are of none.
    pub fn outcomes(&mut self) -> (Vec<Outcome>, Vec<Said>) {
        self.truths.extend(self.cnc.truths());
        self.truths.sort_by_key(|truth| truth.start_ns);
        let outcomes = self.truths.iter().map(|truth| Outcome {
            truth: truth.clone(),
            said: Vec::new(),
        });
        let (mut outcomes, mut strays) = (outcomes.collect::<Vec<_>>(), Vec::new());
        for said in &self.monitor.said {
            // Tags lag, and a cycle's end may be known only when the next begins.
            let is_recent = |o: &&mut Outcome| said.time_ns < o.truth.end_ns + 10 * time::SECOND;
            let outcome = outcomes.iter_mut().rfind(|o| said.is_of(&o.truth));
            match outcome.filter(is_recent) {
                Some(outcome) => outcome.said.push(said.clone()),
                None => strays.push(said.clone()),
            }
        }
        (outcomes, strays)
    }
}
