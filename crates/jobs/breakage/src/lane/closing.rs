//! Gives an operation's verdict, and learns from it.

use serde::{Deserialize, Serialize};
use takt_wire::{Finding, time};

use super::{Bench, Lane, NO_REFERENCE, under_way};
use crate::fault::{Cause, Fault, Label};
use crate::measure::Measure;
use crate::operation::{Candidate, Ending, Operation, Outcome, Start};
use crate::piece::Stop;
use crate::program::{Entry, Run, TEACHING, note_habit};
use crate::teach::MIN_SAMPLES;
use crate::verdict::{Hold, Judgement, Score};

/// The alarms that can still be called false.
const MAX_ALARMS: usize = 64;
/// A tool that is in use for less time is only passing, or is left over from the last cycle.
const PASSING_S: f64 = 0.9;
const LEFT_OVER_S: f64 = 2.0;
const DRY_SCORE: f32 = 4.0;

/// An alarm, and the entry whose limits it passed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alarm {
    pub time_ns: i64,
    pub subject: String,
    pub program: String,
    pub entry: u32,
    pub called_false: bool,
}

/// A verdict that is not an alarm.
type Word = (Finding, Option<Label>, String);

fn unknown(label: Option<Label>, why: impl Into<String>) -> Word {
    (Finding::Unknown, label, why.into())
}

impl Lane {
    fn judgement(
        &self,
        bench: &Bench,
        operation: &Operation,
        entry: Option<u32>,
        word: Word,
    ) -> Judgement {
        let (finding, label, why) = word;
        let entry = entry.and_then(|id| self.program.as_ref()?.entry(id));
        let key = entry.map_or(operation.key, |entry| entry.key);
        let peak = |c: &Candidate| c.watch.peak / c.tolerance * bench.alarm_above;
        Judgement {
            label,
            program: self.name.clone(),
            elapsed_ns: self
                .last_ns
                .map(|now| now.saturating_sub(operation.start_ns)),
            score: operation
                .candidates
                .first()
                .filter(|_| finding == Finding::Ok)
                .map(peak),
            cycles: entry.map(|entry| entry.cycles),
            ..Judgement::new(finding, bench.path, Some(key), self.last_ns, &why)
        }
    }

    /// An empty operation is one with no tool, unless the one before was empty too.
    fn label(&self, fault: &Fault) -> Label {
        let watch = self.operation.as_ref().and_then(|it| it.watch());
        let entry = watch.and_then(|watch| self.program.as_ref()?.entry(watch.entry));
        let is_heavy = matches!(fault.cause, Cause::Fine(it) if it.measure == Measure::Level && it.share > 1.0);
        match (fault.label(), self.empty) {
            _ if is_heavy && entry.is_some_and(Entry::has_crept) => Label::Overload,
            (Label::MissingTool, _) if self.manner.dry_run => Label::DryRun,
            (Label::MissingTool, Some(Label::DryRun)) => Label::DryRun,
            (Label::MissingTool, Some(_)) => Label::NoPart,
            (label, _) => label,
        }
    }

    pub(super) fn alarm(&mut self, bench: &mut Bench, fault: Fault, label: Option<Label>) {
        let label = label.unwrap_or_else(|| self.label(&fault));
        let (Some(operation), Some(program)) = (&self.operation, &self.program) else {
            return;
        };
        let (Some(watch), Some(time_ns)) = (operation.watch(), self.last_ns) else {
            return;
        };
        let judge = bench.judge(program, self.manner);
        let (shape, signal) = (judge.shape(watch), &bench.signals[fault.signal()]);
        let seconds = time::to_seconds(time_ns.saturating_sub(operation.start_ns));
        let why = format!(
            "{signal} {} at {seconds:.2} s: {}",
            fault.describe(shape),
            label.meaning()
        );
        let word = match label {
            // That is the sensor or the spindle, and has been said.
            Label::NoPart if shape.is_coarse() => {
                unknown(None, format!("{signal} still shows no load"))
            }
            _ => (Finding::Alarm, Some(label), why),
        };
        let mut judgement = self.judgement(bench, operation, Some(watch.entry), word);
        if judgement.finding == Finding::Alarm {
            let subject = judgement.subject.clone().unwrap_or_default();
            let waits = operation
                .key
                .tool
                .is_some_and(|tool| bench.hold_at_end.contains(&tool));
            judgement.hold = match label {
                Label::DryRun => Hold::None,
                Label::NoPart if self.empty == Some(Label::NoPart) => Hold::None,
                _ if waits => Hold::AtEnd,
                _ => Hold::Now,
            };
            if judgement.hold == Hold::AtEnd {
                self.owed_hold = Some((subject.clone(), judgement.reason.clone()));
            }
            judgement.score = Some(fault.score.max(bench.alarm_above));
            judgement.evidence = operation.evidence(judge, fault.signal(), signal);
            bench.alarms.truncate(MAX_ALARMS - 1);
            let alarm = Alarm {
                time_ns,
                subject,
                program: program.place.clone(),
                entry: watch.entry,
                called_false: false,
            };
            bench.alarms.insert(0, alarm);
        }
        bench.out.push(Score::Verdict(judgement.into()));
        let is_empty = matches!(label, Label::MissingTool | Label::NoPart | Label::DryRun);
        self.empty = is_empty.then_some(label);
        self.operation
            .iter_mut()
            .for_each(|operation| operation.alarmed = true);
    }

    /// The cutting load of an operation that went as usual, if it shows and no override changed it.
    fn load(&mut self, bench: &Bench) -> Option<f32> {
        let (operation, judge) = under_way!(self, bench)?;
        let watch = operation.watch().filter(|_| !operation.overridden)?;
        watch.gauge.track.load(judge.shape(watch))
    }

    /// Finds what only an operation's end can show, and raises the alarm.
    fn conclude(&mut self, bench: &mut Bench, ending: Ending) -> Option<(Outcome, Option<f32>)> {
        let (operation, judge) = under_way!(self, bench)?;
        let outcome = operation.close(judge, ending);
        let (mut fault, mut label) = (operation.fault(), None);
        let may_alarm = !operation.alarmed && operation.trust.is_known && fault.is_none();
        let Some(candidate) = operation.candidates.first() else {
            return Some((outcome, None));
        };
        let (id, tolerance) = (candidate.watch.entry, candidate.tolerance);
        let main = judge.shape(&candidate.watch).outline.main;
        let has_run_on = ending == Ending::Passed && self.stop <= Some(Stop::NoTool);
        let is_dry = has_run_on || self.empty == Some(Label::DryRun);
        let load = self
            .load(bench)
            .filter(|_| outcome == Outcome::Usual && may_alarm);
        if outcome == Outcome::Dry && is_dry && may_alarm {
            (fault, label) = (
                Some(Fault::new(DRY_SCORE, Cause::Empty(main))),
                Some(Label::DryRun),
            );
        } else if let Some(load) = load
            && let Some((share, limit)) = self
                .program
                .as_mut()?
                .entry_mut(id)?
                .note_load(load, tolerance)
        {
            fault = Some(Fault::new(
                (share - 1.0) / (limit - 1.0),
                Cause::Creep(main, share),
            ));
        }
        if let Some(fault) = fault {
            self.alarm(bench, fault, label);
        }
        Some((outcome, load))
    }

    /// Ends the operation under way.
    pub(super) fn close(&mut self, bench: &mut Bench, ending: Ending) {
        let Some(has_begun) = self
            .operation
            .as_ref()
            .map(|operation| operation.has_begun())
        else {
            return;
        };
        let concluded = has_begun.then(|| self.conclude(bench, ending)).flatten();
        let is_complete = under_way!(self, bench)
            .map(|(it, judge)| it.is_complete(judge) || it.candidates.is_empty());
        if let Some((subject, reason)) = self.owed_hold.take() {
            bench.out.push(Score::Hold { subject, reason });
        }
        let (Some(mut operation), Some((outcome, load))) = (self.operation.take(), concluded)
        else {
            return;
        };
        let seconds = operation.seconds();
        let has_worked =
            outcome == Outcome::Usual || is_complete == Some(true) && operation.watch().is_some();
        let is_left_over = operation.repeats_tool
            && operation.follows_stop
            && seconds < LEFT_OVER_S
            && !has_worked
            && ending == Ending::Passed;
        if operation.rows < MIN_SAMPLES || is_left_over {
            if !operation.alarmed
                && !is_left_over
                && seconds >= PASSING_S
                && operation.start == Start::Seen
            {
                let rows = operation.rows;
                let why =
                    format!("cannot monitor: it is polled too slowly, with only {rows} samples");
                let judgement = self.judgement(
                    bench,
                    &operation,
                    None,
                    unknown(Some(Label::CannotMonitor), why),
                );
                bench.out.push(Score::Verdict(judgement.into()));
            }
            return;
        }
        let has_stopped = operation.paused || self.stop > Some(Stop::NoTool);
        let is_broken_off = has_stopped && (is_complete != Some(true) || operation.alarmed);
        let (entry, word) = self.learn(bench, &mut operation, (&outcome, load), is_broken_off);
        if !operation.alarmed {
            self.empty = None;
            let judgement = self.judgement(bench, &operation, entry, word);
            bench.out.push(Score::Verdict(judgement.into()));
        }
        let has_begun = operation.watch().is_none_or(|watch| watch.has_begun());
        let has_cut = has_begun && is_complete == Some(true) && outcome != Outcome::Unwatched;
        if is_broken_off
            && !(self.broken_off.is_some() && self.broken_off != Some(self.tool) && !has_begun)
        {
            self.broken_off = Some(self.tool);
        } else if has_cut || self.broken_off == Some(self.tool) {
            self.broken_off = None;
        }
        self.finished = entry.filter(|_| !is_broken_off);
        self.history.push(self.tool, true);
        self.worked_with = Some(self.tool);
        self.marked = self.marked.saturating_sub(1);
        self.review_sight(bench);
    }

    /// Gives the operation's entry, and the verdict that it has if it has not alarmed.
    fn learn(
        &mut self,
        bench: &mut Bench,
        operation: &mut Operation,
        (outcome, load): (&Outcome, Option<f32>),
        is_broken_off: bool,
    ) -> (Option<u32>, Word) {
        let (starts_told, context) = (self.starts_told(), operation.context);
        let Some(program) = &mut self.program else {
            return (None, unknown(None, NO_REFERENCE));
        };
        let run = Run {
            context,
            key: operation.key,
            example: operation.example(self.grain.rows()),
            starts_told,
        };
        let watched = operation.watch().map(|watch| watch.entry);
        let expected = program.expected(&context);
        let (latest, is_taught) = (
            expected.first().map(|e| e.id),
            expected.iter().any(|e| e.has_reference),
        );
        let is_restarted = self.broken_off.is_some() && watched.is_some();
        let may_teach = bench.model.is_none()
            && !operation.overridden
            && operation.start != Start::Unseen
            && !is_restarted
            && (!is_broken_off || !is_taught);
        let mut outcome = outcome.clone();
        if let (Outcome::Usual, Some(id), false) = (&outcome, watched, operation.alarmed) {
            let is_clean = may_teach && !operation.paused;
            if is_clean && !program.reinforce(id, &run, load, bench.shelf) && !context.is_recent() {
                outcome = Outcome::Different { edited: false };
            } else {
                program.visit(id, &context, bench.shelf);
            }
        }
        let founded = match outcome {
            Outcome::Unwatched if may_teach => program.found(&run, false, bench.shelf),
            Outcome::Different { edited } if may_teach => program.found(&run, edited, bench.shelf),
            Outcome::Dry if may_teach && !is_taught => program.found(&run, false, bench.shelf),
            _ => None,
        };
        let id = founded
            .or(watched.filter(|_| is_taught || program.is_trained || outcome == Outcome::Usual))
            .or(latest);
        if let Some(entry) = id
            .and_then(|id| program.entry_mut(id))
            .filter(|e| e.contexts.contains(&context))
        {
            note_habit(&mut entry.follows_stop, operation.follows_stop);
            if may_teach {
                entry.key = operation.key;
            }
        }
        let cycles = id
            .and_then(|id| program.entry(id))
            .map_or(0, |entry| entry.cycles);
        let learning = format!("learning {} of {TEACHING}", cycles.min(TEACHING));
        let reference = watched.filter(|id| program.fetch(*id, bench.shelf));
        let deafness = reference.and_then(|id| program.reference(id, bench.model).deafness());
        let word = match (outcome, deafness) {
            (Outcome::Doubtful(why), _)
                if is_taught || watched.is_some() || bench.model.is_some() =>
            {
                unknown(None, why)
            }
            (Outcome::Doubtful(why), _) => {
                unknown(Some(Label::Learning), format!("{learning}; {why}"))
            }
            (Outcome::Unwatched, _) if bench.model.is_some() => unknown(None, NO_REFERENCE),
            (Outcome::Usual, Some(why)) => {
                unknown(Some(Label::CannotMonitor), format!("cannot monitor: {why}"))
            }
            (Outcome::Usual, None) if operation.trust.is_known => {
                let is_coarse = reference
                    .is_some_and(|id| program.reference(id, bench.model).shape.is_coarse());
                let caveat = if is_coarse {
                    "; at this rate only a missing cut would show"
                } else {
                    ""
                };
                (Finding::Ok, None, format!("within its limits{caveat}"))
            }
            (Outcome::Usual, None) => unknown(
                None,
                "it went as usual, but could not have alarmed, being new here",
            ),
            _ if bench.model.is_none()
                && !is_taught
                && founded.is_none()
                && operation.overridden =>
            {
                unknown(
                    Some(Label::Learning),
                    format!("{learning}; an override was not at 100%"),
                )
            }
            _ if bench.model.is_none() && !is_taught => unknown(Some(Label::Learning), learning),
            (Outcome::Different { edited }, _) if founded.is_some() && (edited || cycles > 1) => {
                unknown(
                    Some(Label::Changed),
                    format!("the program seems to have been edited; {learning}"),
                )
            }
            (Outcome::Different { edited: true }, _) => unknown(
                Some(Label::Changed),
                "the program seems to have been edited",
            ),
            (Outcome::Dry, _) => unknown(None, "it ended before it had cut anything"),
            _ => unknown(
                None,
                "it took another course than its reference, as under an override",
            ),
        };
        program.tidy(bench.shelf);
        (id, word)
    }
}
