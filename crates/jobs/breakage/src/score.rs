//! Follows a machine through its cycle: which operation is under way, and how surely its start is
//! known.

use serde::{Deserialize, Serialize};
use takt_wire::Finding;

use crate::operation::{Judge, MAX_CANDIDATES, Operation, Start};
use crate::reference::Key;
use crate::segment::Piece;
use crate::verdict::{Judgement, Score};

pub const NO_MODEL: &str = "no model: make one with `takt train breakage`";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
enum Activity {
    /// The next row opens an operation.
    #[default]
    Between,
    Watching(Box<Operation>),
    /// The operation has had its verdict. `loaded` counts its rows under load since.
    Over {
        reference: usize,
        loaded: usize,
    },
    /// There is nothing to judge this tool by.
    Unwatched,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scoring {
    activity: Activity,
    tool: Option<u32>,
    /// That of the next operation.
    start: Start,
    /// The operation that follows in the cycle, if the last one ran its course.
    next: Option<usize>,
    /// Since the last row.
    paused: bool,
    lost: bool,
    last_ns: Option<i64>,
    blind: Option<String>,
}

impl Scoring {
    pub fn take(&mut self, judge: Option<Judge>, piece: Piece, out: &mut Vec<Score>) {
        match (piece, judge) {
            (Piece::Begin, _) => {
                self.close(judge, out);
                self.reset(Start::Seen);
            }
            (Piece::End, _) => {
                self.close(judge, out);
                self.reset(Start::Unseen);
            }
            (Piece::Tool(tool), _) => {
                if self.tool != Some(tool) {
                    self.close(judge, out);
                    if self.tool.replace(tool).is_some() && !self.lost {
                        self.start = Start::Seen;
                    }
                }
            }
            (Piece::Unusable { time_ns, reason }, _) => {
                self.last_ns = Some(time_ns);
                self.lose(judge, &reason, out);
                self.give_up(None, &reason, out);
            }
            (Piece::Rows { time_ns, .. }, None) => {
                self.last_ns = time_ns.first().copied();
                if matches!(self.activity, Activity::Between) {
                    self.activity = Activity::Unwatched;
                    self.give_up(self.tool_key(), NO_MODEL, out);
                }
                self.last_ns = time_ns.last().copied();
            }
            (
                Piece::Rows {
                    time_ns,
                    values,
                    untimed,
                },
                Some(judge),
            ) => {
                for (time_ns, row) in time_ns.into_iter().zip(values.chunks(judge.signals.len())) {
                    self.row(judge, time_ns, row, untimed, out);
                }
            }
            (Piece::Pause, _) => self.pause(judge, out),
            (Piece::Flaw(reason), _) => {
                if let Activity::Watching(operation) = &mut self.activity {
                    operation.doubt(&reason);
                }
            }
            (Piece::Lost(reason), _) => self.lose(judge, &reason, out),
            (Piece::Silence { spooled }, _) => self.silence(judge, spooled, out),
        }
    }

    fn reset(&mut self, start: Start) {
        *self = Self {
            start,
            next: (start == Start::Seen).then_some(0),
            last_ns: self.last_ns,
            blind: self.blind.take(),
            ..Self::default()
        };
    }

    fn tool_key(&self) -> Option<Key> {
        self.tool.map(|tool| Key {
            tool: Some(tool),
            turn: 1,
        })
    }

    fn set_blind(&mut self, blind: Option<String>, out: &mut Vec<Score>) {
        if self.blind != blind {
            self.blind.clone_from(&blind);
            out.push(Score::Blind(blind));
        }
    }

    /// Says `unknown`, and that the job is blind until it next has something to watch.
    fn give_up(&mut self, key: Option<Key>, why: &str, out: &mut Vec<Score>) {
        let judgement = Judgement::new(Finding::Unknown, key, self.last_ns, why);
        self.set_blind(Some(judgement.reason.clone()), out);
        out.push(Score::Verdict(judgement));
    }

    fn row(
        &mut self,
        judge: Judge,
        time_ns: i64,
        row: &[f32],
        untimed: bool,
        out: &mut Vec<Score>,
    ) {
        self.last_ns = Some(time_ns);
        if matches!(self.activity, Activity::Between) {
            self.open(judge, time_ns, row, out);
        }
        (self.paused, self.lost) = (false, false);
        match &mut self.activity {
            Activity::Watching(operation) => {
                out.extend(
                    operation
                        .take(judge, time_ns, row, untimed)
                        .map(Score::Verdict),
                );
                if operation.has_gone_astray(judge) {
                    let key = operation.key(judge);
                    self.give_up(
                        Some(key),
                        "the load does not tell its place in the reference",
                        out,
                    );
                } else if operation.is_finished(judge) {
                    self.finish(judge, out);
                } else if self.blind.is_some() && operation.is_placed() {
                    self.set_blind(None, out);
                }
            }
            Activity::Over { reference, loaded } => {
                let reference = &judge.model.references[*reference];
                let onset = reference.shape.onset.as_ref();
                *loaded += usize::from(onset.is_some_and(|onset| onset.is_loaded(row)));
                if *loaded > reference.shape.samples() / 2 {
                    (self.activity, self.next) = (Activity::Between, None);
                }
            }
            _ => {}
        }
    }

    fn open(&mut self, judge: Judge, time_ns: i64, row: &[f32], out: &mut Vec<Score>) {
        let references = &judge.model.references;
        let has_tool = |at: &usize| references[*at].key.tool == self.tool;
        let mut candidates: Vec<usize> = match self.next.filter(has_tool) {
            // After a pause the program may have been started over.
            Some(next @ 1..) if self.paused => [next, 0].into_iter().filter(has_tool).collect(),
            Some(next) => vec![next],
            None => (0..references.len()).filter(has_tool).collect(),
        };
        if candidates.len() > MAX_CANDIDATES {
            candidates.clear();
        }
        let start = std::mem::take(&mut self.start);
        if !candidates.is_empty() {
            let operation = Operation::open(judge, &candidates, start, time_ns, row);
            self.activity = Activity::Watching(Box::new(operation));
            return;
        }
        self.activity = Activity::Unwatched;
        if (0..references.len()).any(|at| has_tool(&at)) {
            let why = "it is not known which of its many operations this is";
            self.give_up(self.tool_key(), why, out);
        } else if self
            .tool
            .is_none_or(|tool| !judge.model.passing_tools.contains(&tool))
        {
            self.give_up(
                self.tool_key(),
                "the model has no reference for this tool",
                out,
            );
        }
    }

    /// Ends an operation that has run through its reference while the tool is still in use.
    fn finish(&mut self, judge: Judge, out: &mut Vec<Score>) {
        let Some((reference, sure)) = self.close(Some(judge), out) else {
            return;
        };
        let references = &judge.model.references;
        if references[(reference + 1) % references.len()].key.tool != self.tool {
            self.activity = Activity::Over {
                reference,
                loaded: 0,
            };
        } else if sure {
            self.start = Start::Presumed;
        }
    }

    /// Ends the operation under way. Gives its reference, and whether it surely ran its course.
    fn close(&mut self, judge: Option<Judge>, out: &mut Vec<Score>) -> Option<(usize, bool)> {
        let (Activity::Watching(mut operation), Some(judge)) =
            (std::mem::take(&mut self.activity), judge)
        else {
            return None;
        };
        let verdict = operation.close(judge, self.last_ns.unwrap_or_default());
        out.extend(verdict.map(Score::Verdict));
        let reference = operation.reference();
        let sure = operation.is_sure(judge);
        if operation.has_begun() || self.next.is_some() {
            let passed = sure || !operation.has_begun();
            self.next = passed.then_some((reference + 1) % judge.model.references.len());
        }
        Some((reference, sure))
    }

    fn pause(&mut self, judge: Option<Judge>, out: &mut Vec<Score>) {
        self.paused = true;
        let (Activity::Watching(operation), Some(judge)) = (&mut self.activity, judge) else {
            if self.start == Start::Presumed {
                self.start = Start::Seen;
            }
            return;
        };
        operation.settle(judge);
        if operation.is_awaited() {
            (self.activity, self.start) = (Activity::Between, Start::Seen);
        } else if operation.ends_with_a_pause(judge) {
            // What is left of an operation that is paused near its end must not pass for a start.
            let at_end = operation.is_at_end(judge);
            if let Some((_, true)) = self.close(Some(judge), out).filter(|_| at_end) {
                self.start = Start::Seen;
            }
        } else if operation.may_have_ended(judge) {
            self.close(Some(judge), out);
        } else {
            operation.pause(judge);
        }
    }

    fn lose(&mut self, judge: Option<Judge>, reason: &str, out: &mut Vec<Score>) {
        if let (Activity::Watching(operation), Some(judge)) = (&mut self.activity, judge) {
            operation.settle(judge);
            if !operation.is_at_end(judge) {
                operation.doubt(reason);
            }
            if operation.is_complete(judge) {
                self.close(Some(judge), out);
            } else {
                operation.lose_place(judge);
            }
        }
        (self.lost, self.start, self.next) = (true, Start::Unseen, None);
    }

    fn silence(&mut self, judge: Option<Judge>, spooled: bool, out: &mut Vec<Score>) {
        const SILENT: &str = "the readings have stopped";
        let mut key = None;
        if let (Activity::Watching(operation), Some(judge)) = (&mut self.activity, judge) {
            operation.settle(judge);
            if operation.is_at_end(judge) && !spooled {
                self.finish(judge, out);
            } else if operation.has_begun() {
                key = Some(operation.key(judge));
            }
        }
        // If the readings go on where they stopped, so does the operation. If not, that is a gap.
        let silent = Judgement::new(Finding::Unknown, key, self.last_ns, SILENT);
        out.push(Score::Verdict(silent));
    }
}
