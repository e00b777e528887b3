//! Turns an asset's tags into rows of its signals, cut wherever the tool changes, the machine stops
//! or samples are lost.
//!
//! Rows are passed on only while the machine runs with a tool. Their values are finite, and
//! neighbours are about one period apart. Whatever breaks that is said in a piece of its own.

use serde::{Deserialize, Serialize};
use takt_formats::gcode::ToolCalls;
use takt_pipeline::Event;
use takt_wire::{Column, Samples, Value, time};

use crate::settings::Tags;

/// A shorter wait for a sample is jitter, however fast the signal.
const JITTER_NS: i64 = 100 * time::MILLISECOND;
const GAP_PERIODS: i64 = 4;
/// For this many rows, a bad value's last good one stands in.
const BRIDGED_ROWS: u32 = 2;
/// A tag that has not come for this long, while others have, is missing.
const MISSING_NS: i64 = 3 * time::SECOND;
/// Larger values are a device's code for an error, and would overflow sums.
const LARGEST_VALUE: f64 = 1e15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    /// `values` has each row's signals side by side.
    Rows {
        time_ns: Vec<i64>,
        values: Vec<f32>,
        untimed: bool,
    },
    /// Another tool is in use.
    Tool(u32),
    /// The machine is not running, or holds no tool.
    Pause,
    /// A value was bad, and the one before it stands in.
    Flaw(String),
    /// An unknown number of rows is missing here.
    Lost(String),
    /// Readings come, but cannot be used.
    Unusable {
        time_ns: i64,
        reason: String,
    },
    Silence {
        spooled: bool,
    },
    Begin,
    End,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Held {
    value: Option<f32>,
    time_ns: i64,
    /// It has come since the last row.
    fresh: bool,
    bad: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Segmenting {
    signals: Vec<Held>,
    /// `None` while it is not known, as is `running`.
    tool: Option<u32>,
    running: Option<bool>,
    calls: ToolCalls,
    told_tool: Option<u32>,
    paused: bool,
    last_row_ns: Option<i64>,
    has_rows: bool,
    bad_rows: u32,
    /// Since when readings have come and made no row, and whether that has been said.
    unusable: Option<(i64, bool)>,
}

/// The columns of one table that the job reads.
struct Columns<'a> {
    signals: Vec<Option<&'a Column>>,
    tool: Option<&'a Column>,
    program: Option<&'a Column>,
    running: Option<&'a Column>,
}

impl Segmenting {
    /// `period_ns` is the time between the samples that the model was trained on.
    pub fn take(
        &mut self,
        tags: &Tags,
        period_ns: Option<i64>,
        event: Event,
        out: &mut Vec<Piece>,
    ) {
        match event {
            Event::Samples {
                samples, untimed, ..
            } => self.table(tags, period_ns, samples, untimed, out),
            Event::Begin { .. } => {
                *self = Self::default();
                out.push(Piece::Begin);
            }
            Event::End => {
                if !self.has_rows || self.bad_rows > BRIDGED_ROWS {
                    self.tell_unusable(tags, out);
                }
                *self = Self::default();
                out.push(Piece::End);
            }
            Event::Gap { reason } => {
                self.last_row_ns = None;
                out.push(Piece::Lost(format!("readings were lost: {reason}")));
            }
            Event::Silence { spooled } => out.push(Piece::Silence { spooled }),
            _ => {}
        }
    }

    fn table(
        &mut self,
        tags: &Tags,
        period_ns: Option<i64>,
        samples: &Samples,
        untimed: bool,
        out: &mut Vec<Piece>,
    ) {
        let column = |name: Option<&String>| samples.column(name?);
        let columns = Columns {
            signals: tags.signals.iter().map(|s| samples.column(s)).collect(),
            tool: column(tags.tool.as_ref()),
            program: column(tags.program.as_ref()),
            running: column(tags.running.as_ref().map(|running| &running.tag)),
        };
        self.signals.resize(tags.signals.len(), Held::default());
        let gap_ns = period_ns.map_or(i64::MAX, |period| (GAP_PERIODS * period).max(JITTER_NS));
        for (row, &time_ns) in samples.time_ns.iter().enumerate() {
            let present = || columns.signals.iter().map(Option::is_some);
            // A signal has come again before a slower one did, whose last value must serve.
            if present()
                .zip(&self.signals)
                .any(|(is, held)| is && held.fresh)
            {
                self.row(tags, gap_ns, untimed, out);
            }
            self.context(tags, &columns, row);
            for (held, column) in self.signals.iter_mut().zip(&columns.signals) {
                if let Some(column) = column {
                    let value = number(column.value(row)).filter(|v| v.abs() < LARGEST_VALUE);
                    *held = Held {
                        value: value.map(|value| value as f32).or(held.value),
                        time_ns,
                        fresh: true,
                        bad: value.is_none(),
                    };
                }
            }
            let (since_ns, _) = *self.unusable.get_or_insert((time_ns, false));
            self.tell_context(out);
            if self.signals.iter().all(|held| held.fresh) {
                self.row(tags, gap_ns, untimed, out);
            }
            let patience_ns = period_ns.map_or(MISSING_NS, |_| gap_ns.max(MISSING_NS));
            if (time_ns - since_ns).abs() > patience_ns {
                self.tell_unusable(tags, out);
            }
        }
    }

    fn context(&mut self, tags: &Tags, columns: &Columns, row: usize) {
        if let Some(value) = columns.tool.map(|column| column.value(row)) {
            let numbered = number(value).filter(|n| n.fract() == 0.0 && *n >= 0.0);
            self.tool = match (numbered, value) {
                (Some(number), _) => Some(number as u32),
                (None, Value::Text(call)) => ToolCalls::default().read(call, false),
                _ => None,
            };
        } else if let Some(Value::Text(block)) = columns.program.map(|column| column.value(row)) {
            self.tool = self.calls.read(block, tags.has_changer).or(self.tool);
        }
        if let (Some(column), Some(running)) = (columns.running, &tags.running) {
            self.running = running.holds(column.value(row));
        }
    }

    fn tell_context(&mut self, out: &mut Vec<Piece>) {
        let paused = self.running == Some(false) || self.tool == Some(0);
        if paused && !self.paused {
            out.push(Piece::Pause);
        }
        self.paused = paused;
        if paused {
            self.unusable = None;
        }
        if let Some(tool) = self.tool.filter(|t| *t != 0 && self.tool != self.told_tool) {
            self.told_tool = Some(tool);
            out.push(Piece::Tool(tool));
        }
    }

    /// Why the values at hand make no row.
    fn lacking(&self, tags: &Tags) -> Option<String> {
        let unknown = |tag: &String| format!("no good value of {tag:?}");
        let newest_ns = self.signals.iter().map(|held| held.time_ns).max()?;
        let lacks =
            |held: &Held| held.value.is_none() || held.bad || newest_ns - held.time_ns > MISSING_NS;
        if let Some(at) = self.signals.iter().position(lacks) {
            return tags.signals.get(at).map(unknown);
        }
        match (&tags.tool, &tags.program, &tags.running) {
            (Some(tag), ..) if self.tool.is_none() => Some(unknown(tag)),
            (_, Some(tag), _) if self.tool.is_none() => Some(format!("{tag:?} has called no tool")),
            (.., Some(running)) if self.running.is_none() => Some(unknown(&running.tag)),
            _ => None,
        }
    }

    fn tell_unusable(&mut self, tags: &Tags, out: &mut Vec<Piece>) {
        if let Some((time_ns, false)) = self.unusable {
            self.unusable = Some((time_ns, true));
            let stopped = || format!("no value of {:?}", tags.signals.join(", "));
            let reason = self.lacking(tags).unwrap_or_else(stopped);
            out.push(Piece::Unusable { time_ns, reason });
        }
    }

    fn row(&mut self, tags: &Tags, gap_ns: i64, untimed: bool, out: &mut Vec<Piece>) {
        let newest = self.signals.iter().filter(|held| held.fresh);
        let now_ns = newest.map(|held| held.time_ns).max().unwrap_or_default();
        self.signals.iter_mut().for_each(|held| held.fresh = false);
        let step_ns = self.last_row_ns.replace(now_ns).map(|last| now_ns - last);
        match step_ns.filter(|_| !untimed) {
            Some(step_ns) if step_ns > gap_ns => {
                let seconds = time::to_seconds(step_ns);
                out.push(Piece::Lost(format!("no sample for {seconds:.2} s")));
            }
            Some(step_ns) if step_ns < -gap_ns / GAP_PERIODS => {
                out.push(Piece::Lost("time went backwards".into()));
            }
            _ => {}
        }
        if self.paused {
            return;
        }
        if let Some(reason) = self.lacking(tags) {
            self.bad_rows = self.bad_rows.saturating_add(1);
            // A recording may begin before its program calls a tool.
            let has_begun = self.has_rows || self.signals.iter().any(|held| held.bad);
            if self.bad_rows == BRIDGED_ROWS + 1 && has_begun {
                return out.push(Piece::Lost(reason));
            }
            if self.bad_rows > BRIDGED_ROWS || !self.has_rows {
                return;
            }
            out.push(Piece::Flaw(reason));
        } else {
            self.bad_rows = 0;
        }
        (self.has_rows, self.unusable) = (true, None);
        let row = self
            .signals
            .iter()
            .map(|held| held.value.unwrap_or_default());
        if let Some(Piece::Rows {
            time_ns, values, ..
        }) = out.last_mut()
        {
            time_ns.push(now_ns);
            values.extend(row);
        } else {
            out.push(Piece::Rows {
                time_ns: vec![now_ns],
                values: row.collect(),
                untimed,
            });
        }
    }
}

/// Some gateways send every number as text.
pub fn number(value: Value) -> Option<f64> {
    match value {
        Value::Number(number) => Some(number),
        Value::Text(text) => text.trim().parse().ok(),
        Value::Bad => None,
    }
}
