//! Follows one path of a machine through its cycles: where each operation begins and ends, and
//! what it may be.

mod closing;

use serde::{Deserialize, Serialize};
use takt_pipeline::Shelf;
use takt_wire::Finding;

use crate::bursts::Bursts;
use crate::example::Grain;
use crate::fault::Label;
use crate::history::History;
use crate::model::Model;
use crate::operation::{Ending, Judge, Operation, Start, Trust};
use crate::piece::{Manner, News, Stop};
use crate::program::{Program, TEACHING, note_habit};
use crate::segment::MARKED_FOR;
use crate::teach::MIN_SAMPLES;
use crate::verdict::{Judgement, Score};
pub use closing::Alarm;

const NO_REFERENCE: &str = "the model has no reference for this tool";

/// What a lane works with.
pub struct Bench<'a> {
    pub path: usize,
    pub signals: &'a [String],
    pub model: Option<&'a Model>,
    pub alarm_above: f32,
    pub hold_at_end: &'a [u32],
    /// It may have to wait for them.
    pub has_other_paths: bool,
    pub shelf: &'a mut Shelf,
    pub alarms: &'a mut Vec<Alarm>,
    pub out: &'a mut Vec<Score>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lane {
    pub program: Option<Program>,
    pub operation: Option<Box<Operation>>,
    name: Option<String>,
    tool: Option<u32>,
    block: Option<u32>,
    manner: Manner,
    history: History,
    grain: Grain,
    bursts: Bursts,
    /// That of the next operation.
    start: Start,
    /// Since the last row: the gravest stop, the values during it, and whether readings were lost.
    stop: Option<Stop>,
    standing: Option<Vec<f32>>,
    lost: bool,
    last_ns: Option<i64>,
    /// For this many more operations, the control is taken to tell of resets.
    marked: u32,
    is_recording: bool,
    /// A whole recording has been played, so each cycle has its own.
    has_recordings: bool,
    changes_tools: bool,
    /// The tool of the last operation, also of one in the recording before.
    worked_with: Option<Option<u32>>,
    /// The entry of the last operation, if that ran its course.
    finished: Option<u32>,
    /// The tool of an operation that was broken off, until the program is past it.
    broken_off: Option<Option<u32>>,
    /// What the last operation was reported as, if it cut nothing.
    empty: Option<Label>,
    /// The subject and reason of a hold that waits for the operation's end.
    owed_hold: Option<(String, String)>,
    blind: Option<Option<String>>,
}

/// The operation under way, and what it is judged by.
macro_rules! under_way {
    ($lane:ident, $bench:ident) => {
        (($lane.operation.as_deref_mut()).zip($lane.program.as_ref()))
            .map(|(operation, program)| (operation, $bench.judge(program, $lane.manner)))
    };
}
use under_way;

impl<'a> Bench<'a> {
    fn judge<'b>(&self, program: &'b Program, manner: Manner) -> Judge<'b>
    where
        'a: 'b,
    {
        Judge {
            model: self.model,
            program,
            alarm_above: self.alarm_above,
            manner,
        }
    }
}

impl Lane {
    pub fn has_rows(&self) -> bool {
        self.last_ns.is_some()
    }

    /// Other settings or another model take over. The next row opens the operation anew.
    pub fn hand_over(&mut self) {
        if let Some(operation) = self.operation.take() {
            self.start = if operation.rows < MIN_SAMPLES {
                operation.start
            } else {
                Start::Unseen
            };
        }
        (self.finished, self.blind) = (None, None);
    }

    pub fn take(&mut self, bench: &mut Bench, news: News) {
        self.fetch_references(bench.shelf);
        match news {
            News::Rows {
                time_ns,
                values,
                untimed,
            } => {
                let signals = (values.len() / time_ns.len().max(1)).max(1);
                for (time_ns, row) in time_ns.into_iter().zip(values.chunks(signals)) {
                    self.row(bench, time_ns, row, untimed);
                }
            }
            News::Tool(tool) => self.change_tool(bench, tool),
            News::Program(name) => self.name = Some(name),
            News::Block(block) => {
                self.block = Some(block);
                if let Some((operation, judge)) = under_way!(self, bench) {
                    operation.block(judge, block);
                }
            }
            News::Manner(manner) => {
                let before = std::mem::replace(&mut self.manner, manner);
                if let Some((operation, judge)) = under_way!(self, bench) {
                    operation.change_manner(judge, before);
                }
            }
            News::Stop(stop) => self.stop(bench, stop),
            News::Standing(values) => self.standing = Some(values),
            News::Flaw(reason) => {
                if let Some(operation) = self.operation.as_mut().filter(|it| it.has_begun()) {
                    operation.doubt.get_or_insert(reason);
                }
            }
            News::Lost(reason) => self.lose(bench, &reason),
            News::Unusable { time_ns, reason } => {
                self.last_ns = Some(time_ns);
                self.lose(bench, &reason);
                let judgement =
                    Judgement::new(Finding::Unknown, bench.path, None, self.last_ns, &reason);
                self.set_blind(bench, Some(judgement.reason.clone()));
                bench.out.push(Score::Verdict(judgement.into()));
            }
            News::Silence { spooled } => self.silence(bench, spooled),
            News::Begin => self.start_over(bench, true),
            News::End => self.start_over(bench, false),
        }
    }

    /// They are not in the checkpoint.
    fn fetch_references(&mut self, shelf: &Shelf) {
        if let (Some(operation), Some(program)) = (&mut self.operation, &mut self.program) {
            (operation.candidates).retain(|candidate| program.fetch(candidate.watch.entry, shelf));
        }
    }

    fn start_over(&mut self, bench: &mut Bench, is_recording: bool) {
        self.close(
            bench,
            if is_recording {
                Ending::Stopped
            } else {
                Ending::Passed
            },
        );
        let before = std::mem::take(self);
        *self = Self {
            program: before.program,
            grain: before.grain,
            history: if is_recording {
                History::started()
            } else {
                History::default()
            },
            start: if is_recording {
                Start::Seen
            } else {
                Start::Unseen
            },
            last_ns: before.last_ns,
            marked: before.marked,
            is_recording,
            has_recordings: before.has_recordings || before.is_recording,
            worked_with: before.worked_with,
            blind: before.blind,
            ..Self::default()
        };
    }

    fn set_blind(&mut self, bench: &mut Bench, blind: Option<String>) {
        if self.blind.as_ref() != Some(&blind) {
            self.blind = Some(blind.clone());
            bench.out.push(Score::Blind(bench.path, blind));
        }
    }

    /// Says whether anything of the program is watched.
    pub fn review_sight(&mut self, bench: &mut Bench) {
        let Some(entries) = self.program.as_ref().map(|program| &program.entries) else {
            return;
        };
        let cycles = entries.iter().map(|entry| entry.cycles).max().unwrap_or(0);
        let is_blind = !entries.iter().any(|entry| entry.has_reference);
        self.set_blind(
            bench,
            is_blind.then(|| format!("learning {cycles} of {TEACHING}")),
        );
    }

    fn change_tool(&mut self, bench: &mut Bench, tool: u32) {
        if self.tool == Some(tool) {
            return;
        }
        self.close(bench, Ending::Passed);
        if self.tool.replace(tool).is_some() {
            self.changes_tools = true;
            if !self.lost {
                self.start = Start::Seen;
            }
        } else if self.stop > Some(Stop::NoTool) && self.history.is_blank() {
            self.history.hold(self.tool);
        }
    }

    fn row(&mut self, bench: &mut Bench, time_ns: i64, row: &[f32], untimed: bool) {
        self.last_ns = Some(time_ns);
        self.grain.take(row);
        if self.operation.is_none() {
            self.open(bench, time_ns, row.len());
        } else if self.stop.is_some() {
            self.resume(bench);
        }
        (self.stop, self.standing, self.lost) = (None, None, false);
        let Some((operation, judge)) = under_way!(self, bench) else {
            return;
        };
        operation.take(judge, (!untimed).then_some(time_ns), row, self.block);
        let (fault, is_through) = (operation.fault(), operation.is_through(judge));
        if operation.rows == MIN_SAMPLES {
            match operation.candidates.is_empty() && bench.model.is_some() {
                true => {
                    let reason = format!("{}: {NO_REFERENCE}", operation.key);
                    self.set_blind(bench, Some(reason));
                }
                false => self.review_sight(bench),
            }
        }
        if let Some(fault) = fault {
            self.alarm(bench, fault, None);
        }
        let is_untold = self.manner.lag_ns.is_none() && !self.changes_tools && !self.is_recording;
        if is_through || bench.model.is_none() && is_untold && self.bursts.take(time_ns, row[0]) {
            self.close(bench, Ending::Through);
            self.start = Start::Presumed;
        }
    }

    /// The tool's entries that have a reference, those expected here first. Without `others`, only
    /// those.
    fn consider(&mut self, bench: &mut Bench, others: bool, from_start: bool) {
        let (Some(operation), Some(program)) = (&mut self.operation, &mut self.program) else {
            return;
        };
        let expected = program.expected(&operation.context).into_iter();
        let of_tool = program
            .entries
            .iter()
            .filter(|entry| others && entry.key.tool == self.tool);
        let entries = expected.chain(of_tool).filter(|entry| entry.has_reference);
        for id in entries.map(|entry| entry.id).collect::<Vec<_>>() {
            if program.fetch(id, bench.shelf)
                && let Some(entry) = program.entry(id)
            {
                operation.consider(bench.judge(program, self.manner), entry, from_start);
            }
        }
        if let Some(block) = self.block.filter(|_| operation.rows == 0) {
            operation.block(bench.judge(program, self.manner), block);
        }
    }

    fn choose_program(&mut self, bench: &mut Bench, signals: usize) {
        let place = Program::place(
            bench.path,
            &bench.signals[..signals],
            bench.model,
            self.name.as_deref(),
        );
        if self
            .program
            .as_ref()
            .is_none_or(|program| program.place != place)
        {
            if let Some(left) = self.program.take() {
                left.save(bench.shelf);
                (self.finished, self.broken_off) = (None, None);
            }
            self.program = Some(Program::open(
                place,
                self.name.clone(),
                bench.model,
                bench.shelf,
            ));
        }
    }

    fn starts_told(&self) -> bool {
        self.marked > 0 || self.has_recordings
    }

    fn open(&mut self, bench: &mut Bench, time_ns: i64, signals: usize) {
        self.choose_program(bench, signals);
        let has_stood = self.standing.is_some() && self.stop > Some(Stop::NoTool);
        if self.lost && !has_stood {
            (self.history, self.start) = (History::default(), Start::Unseen);
        } else if has_stood && self.history.is_blank() && self.tool.is_none() {
            self.history.hold(None);
        }
        let (context, start) = (
            self.history.context(self.tool),
            std::mem::take(&mut self.start),
        );
        let starts_told = self.starts_told();
        // The first tool ever seen may be the last cycle's or this one's. Only a model can tell.
        let repeats_tool = self.history.repeats(self.tool)
            && (self.worked_with).map_or(bench.model.is_some(), |tool| tool == self.tool);
        let Some(program) = &mut self.program else {
            return;
        };
        if let Some(last) = self
            .finished
            .filter(|_| !has_stood)
            .and_then(|id| program.entry_mut(id))
        {
            note_habit(&mut last.ends_cycle, false);
        }
        let expected = program.expected(&context);
        let is_taught = expected.iter().any(|entry| entry.has_reference);
        let is_coming = expected.iter().any(|entry| entry.is_coming());
        let is_usual_stop = expected.first().is_some_and(|entry| entry.follows_stop > 1);
        let is_strange_stop = has_stood && !is_usual_stop;
        let is_sole = program.is_trained && program.entries.len() == 1;
        // After a restart the context says little, but the program's name still tells its tools.
        let is_familiar = bench.model.is_some() || context.is_recent() && self.name.is_some();
        let mut operation = Operation::new(context, start, time_ns, signals, bench.model.is_none());
        operation.key.turn = match expected.first() {
            Some(entry) if bench.model.is_some() || self.broken_off.is_some() => entry.key.turn,
            _ if starts_told => self.history.turn(self.tool),
            _ => program.turn(&context),
        };
        let may_be_other = self.broken_off.is_some() || is_strange_stop && self.marked == 0;
        operation.trust = Trust {
            is_known: !is_coming && (is_taught || is_familiar),
            may_be_air: self.broken_off.is_some() || !is_taught && !is_sole,
            may_be_recut: self.broken_off == Some(self.tool),
            may_wait: has_stood
                || start != Start::Seen
                || bench.has_other_paths
                || self.finished.is_none(),
        };
        (operation.repeats_tool, operation.follows_stop) = (repeats_tool, has_stood);
        self.operation = Some(Box::new(operation));
        let others = may_be_other || !context.is_whole() || !is_taught && !is_coming;
        self.consider(bench, others, start != Start::Unseen);
        if is_strange_stop && let Some((operation, judge)) = under_way!(self, bench) {
            operation.resume(judge, self.standing.as_deref().unwrap_or_default(), false);
        }
    }

    fn resume(&mut self, bench: &mut Bench) {
        let may_start_over = self.stop == Some(Stop::Halt) && self.marked == 0;
        if may_start_over {
            self.consider(bench, true, true);
        }
        if let Some((operation, judge)) = under_way!(self, bench) {
            operation.paused = true;
            operation.resume(
                judge,
                self.standing.as_deref().unwrap_or_default(),
                may_start_over,
            );
        }
    }

    fn stop(&mut self, bench: &mut Bench, stop: Stop) {
        self.stop = self.stop.max(Some(stop));
        let may_be_end = stop == Stop::Halt && self.marked == 0;
        let mut is_start = self.operation.is_none();
        if let Some((operation, judge)) = under_way!(self, bench) {
            let is_at_end = operation.is_at_end(judge) || !operation.has_begun();
            let is_unsure = operation.candidates.is_empty() || !operation.trust.is_known;
            if stop == Stop::Reset || may_be_end && (is_at_end || is_unsure || operation.alarmed) {
                is_start = stop == Stop::Reset || is_at_end || is_unsure;
                self.close(bench, Ending::Stopped);
            } else {
                operation.stop(judge);
            }
        }
        if is_start && stop > Stop::NoTool {
            self.start = Start::Seen;
        }
        if stop == Stop::Reset {
            self.reset();
        }
    }

    /// The program has ended, or was broken off.
    fn reset(&mut self) {
        let program = self.program.as_mut();
        if let Some(last) = self.finished.take().and_then(|id| program?.entry_mut(id)) {
            self.broken_off = (last.ends_cycle == 0).then_some(last.key.tool);
            note_habit(&mut last.ends_cycle, true);
        }
        self.history.start();
        (self.marked, self.empty) = (MARKED_FOR, None);
    }

    fn lose(&mut self, bench: &mut Bench, reason: &str) {
        (self.lost, self.standing) = (true, None);
        let Some((operation, judge)) = under_way!(self, bench) else {
            return;
        };
        if operation.is_complete(judge) && operation.is_at_end(judge) {
            return self.close(bench, Ending::Stopped);
        }
        operation.lose_place(judge, reason);
        self.history = History::default();
        self.consider(bench, true, false);
    }

    fn silence(&mut self, bench: &mut Bench, spooled: bool) {
        const SILENT: &str = "the readings have stopped";
        let mut key = None;
        if let Some((operation, judge)) = under_way!(self, bench) {
            if !spooled && operation.is_complete(judge) && operation.is_at_end(judge) {
                self.close(bench, Ending::Stopped);
            } else if operation.has_begun() {
                key = Some(operation.key);
            }
        }
        // If the readings go on where they stopped, so does the operation. If not, that is a gap.
        let silent = Judgement::new(Finding::Unknown, bench.path, key, self.last_ns, SILENT);
        bench.out.push(Score::Verdict(silent.into()));
    }
}
