//! What a control's tags say about the load: the tool, the program, stops, overrides and run-up.

use serde::{Deserialize, Serialize};
use takt_wire::{Column, Samples, Value, time};

use super::naming::{Naming, program_name};
use super::number;
use crate::piece::{Manner, News, Stop};
use crate::settings::{Running, Wiring};
use takt_formats::gcode::ToolCalls;

/// A control's state is polled about ten times a second.
const POLL_NS: i64 = 100 * time::MILLISECOND;
/// No control is polled this fast, so a state in such rows was sampled with them.
const SAMPLED_NS: i64 = 15 * time::MILLISECOND;
/// The speed is ramping while it is this share, and this many rpm, off its recent average.
const RAMP: (f64, f64) = (0.025, 20.0);
const RAMP_SECONDS: f64 = 0.08;
/// The load after a ramp is still falling while each value is less than this share of the last.
const FALLING: f32 = 0.92;
/// A control may repeat a value for this long.
const REPEATED_NS: i64 = time::SECOND;

const RESETS: [&str; 3] = ["READY", "PROGRAM_COMPLETED", "RESET"];
const HOLDS: [&str; 5] = [
    "FEED_HOLD",
    "INTERRUPTED",
    "OPTIONAL_STOP",
    "PROGRAM_OPTIONAL_STOP",
    "PROGRAM_STOPPED",
];
const BY_HAND: [&str; 6] = [
    "MANUAL",
    "MANUAL_DATA_INPUT",
    "MDI",
    "EDIT",
    "JOG",
    "HANDLE",
];

fn is_one_of(value: Value, words: &[&str]) -> bool {
    matches!(value, Value::Text(text) if words.iter().any(|w| w.eq_ignore_ascii_case(text.trim())))
}

/// The columns of one table that tell of the control.
pub struct Columns<'a> {
    tool: Option<&'a Column>,
    block: Option<&'a Column>,
    running: Option<(&'a Running, &'a Column)>,
    mode: Option<&'a Column>,
    name: Option<&'a Column>,
    feed: Option<&'a Column>,
    spindle: Option<&'a Column>,
    speed: Option<&'a Column>,
    dry_run: Option<&'a Column>,
    has_signals: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Control {
    /// `None` while it is not known, as is `running`.
    tool: Option<u32>,
    has_tool_tag: bool,
    calls: ToolCalls,
    running: Option<Result<(), Stop>>,
    /// Which of the wiring's names for these is in use.
    running_tag: Option<usize>,
    speed_tag: Option<usize>,
    by_hand: bool,
    block: String,
    name: String,
    pub naming: Naming,
    /// The speed's recent average, and its time.
    speed: Option<(f64, i64)>,
    speed_changes: Option<bool>,
    /// During a ramp: the last load, the highest, and when the speed last changed.
    ramp: Option<(f32, f32, i64)>,
    manner: Manner,
    told: Told,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Told {
    tool: Option<u32>,
    stop: Option<Stop>,
    program: Option<String>,
    block: bool,
    manner: Manner,
}

/// The first of some names that has ever come, if this table has it.
fn best<'a>(
    names: impl Iterator<Item = &'a String>,
    used: &mut Option<usize>,
    samples: &'a Samples,
) -> Option<(usize, &'a Column)> {
    let mut names = names.enumerate().take(used.map_or(usize::MAX, |at| at + 1));
    let found = names.find_map(|(at, name)| Some((at, samples.column(name)?)))?;
    *used = Some(found.0);
    Some(found)
}

impl Control {
    pub fn new(naming: Naming) -> Self {
        Self {
            naming,
            ..Self::default()
        }
    }

    pub fn columns<'a>(&mut self, wiring: &'a Wiring, samples: &'a Samples) -> Columns<'a> {
        let states = wiring.running.iter().map(|running| &running.tag);
        let running = best(states, &mut self.running_tag, samples);
        let speed = best(wiring.spindle_speed.iter(), &mut self.speed_tag, samples);
        let name = Some(&wiring.program_name).filter(|name| **name != wiring.block);
        Columns {
            tool: wiring.tool.as_ref().and_then(|tag| samples.column(tag)),
            block: samples.column(&wiring.block),
            running: running.map(|(at, column)| (&wiring.running[at], column)),
            mode: samples.column(&wiring.mode),
            name: name.and_then(|tag| samples.column(tag)),
            feed: samples.column(&wiring.feed_override),
            spindle: samples.column(&wiring.spindle_override),
            speed: speed.map(|(_, column)| column),
            dry_run: samples.column(&wiring.dry_run),
            has_signals: samples.column(&wiring.signals[0]).is_some(),
        }
    }

    /// `period_ns` is that of the signals.
    pub fn take(&mut self, wiring: &Wiring, columns: &Columns, at: (usize, i64), period_ns: i64) {
        let (row, time_ns) = at;
        self.take_tool(wiring, columns, row);
        if let Some((running, column)) = columns.running {
            let value = column.value(row);
            self.running = running.holds(value).map(|runs| match runs {
                true => Ok(()),
                false if is_one_of(value, &RESETS) => Err(Stop::Reset),
                false if is_one_of(value, &HOLDS) => Err(Stop::Hold),
                false => Err(Stop::Halt),
            });
            let is_polled = running.value.parse::<f64>().is_err() && running.value != "true";
            self.manner.lag_ns = Some(match (is_polled, columns.has_signals) {
                (true, false) => POLL_NS * 3 / 2,
                (true, true) if period_ns > SAMPLED_NS => POLL_NS,
                _ => 0,
            });
        }
        if let Some(column) = columns.mode {
            self.by_hand = is_one_of(column.value(row), &BY_HAND);
        }
        match columns.name.map(|column| column.value(row)) {
            Some(Value::Text(name)) if name != self.name => self.name = format!("{name:.200}"),
            Some(Value::Number(number)) => self.name = number.to_string(),
            _ => {}
        }
        let read = |column: Option<&Column>| number(column?.value(row));
        let share = |column| Some((read(column)? as f32 / 100.0).clamp(0.0, 3.0));
        self.manner.feed = share(columns.feed).or(self.manner.feed);
        self.manner.spindle = share(columns.spindle).or(self.manner.spindle);
        if let Some(value) = columns.dry_run.map(|column| column.value(row)) {
            self.manner.dry_run = number(value) == Some(1.0) || is_one_of(value, &["true", "ON"]);
        }
        if let Some(speed) = read(columns.speed).filter(|speed| speed.is_finite()) {
            let (average, since_ns) = self.speed.unwrap_or((speed, time_ns));
            let seconds = time::to_seconds(time_ns.saturating_sub(since_ns)).abs();
            let off = speed - average;
            self.speed_changes = Some(off.abs() > RAMP.1.max(RAMP.0 * speed.abs()));
            self.speed = Some((average + off * (seconds / RAMP_SECONDS).min(1.0), time_ns));
        }
    }

    /// A meter lags, so a change of speed is over only when the load has stopped falling.
    pub fn take_load(&mut self, load: f32, time_ns: i64) {
        self.ramp = match (self.speed_changes, self.ramp) {
            (Some(true), ramp) => Some((load, ramp.map_or(load, |it| it.1.max(load)), time_ns)),
            (_, Some((last, highest, since_ns))) => {
                let is_repeated = load == last && load > 0.3 * highest;
                let waited_ns = time_ns.saturating_sub(since_ns);
                // A speed that reverses seems to stand for a moment.
                let is_turning = load > FALLING * highest && waited_ns < SAMPLED_NS * 4;
                (waited_ns < REPEATED_NS && (load < FALLING * last || is_repeated || is_turning))
                    .then_some((load, highest, since_ns))
            }
            _ => None,
        };
        self.manner.ramping = self.speed_changes.map(|_| self.ramp.is_some());
    }

    fn take_tool(&mut self, wiring: &Wiring, columns: &Columns, row: usize) {
        if let Some(value) = columns.tool.map(|column| column.value(row)) {
            let numbered = number(value).filter(|n| n.fract() == 0.0 && *n >= 0.0);
            self.has_tool_tag = true;
            self.tool = match (numbered, value) {
                (Some(number), _) => Some(number as u32),
                (None, Value::Text(call)) => ToolCalls::default().read(call, false),
                _ => None,
            };
        }
        if let Some(Value::Text(block)) = columns.block.map(|column| column.value(row))
            && block != self.block
        {
            (self.block, self.told.block) = (format!("{block:.256}"), false);
            if wiring.reads_calls && !self.has_tool_tag {
                let called = self.calls.read(block, wiring.named.has_changer);
                self.tool = called.or(self.tool);
            }
        }
    }

    pub fn stop(&self) -> Option<Stop> {
        let by_hand = self.by_hand.then_some(Stop::Halt);
        let no_tool = (self.tool == Some(0)).then_some(Stop::NoTool);
        let stopped = self.running.and_then(Result::err);
        stopped.or(by_hand).or(no_tool)
    }

    /// Says what has changed.
    pub fn tell(&mut self, mut say: impl FnMut(News)) {
        let stop = self.stop();
        if std::mem::replace(&mut self.told.stop, stop) != stop
            && let Some(stop) = stop
        {
            say(News::Stop(stop));
        }
        if !self.name.is_empty() {
            self.naming.take(&self.name, stop == Some(Stop::Reset));
        }
        if self.told.program != self.naming.main {
            self.told.program.clone_from(&self.naming.main);
            let main = self.naming.main.as_deref().unwrap_or_default();
            say(News::Program(program_name(main)));
        }
        if let Some(tool) = self.tool.filter(|t| *t != 0 && self.tool != self.told.tool) {
            self.told.tool = Some(tool);
            self.naming.tool_changed();
            say(News::Tool(tool));
        }
        if stop.is_some() {
            return;
        }
        if !std::mem::replace(&mut self.told.block, true) && !self.block.is_empty() {
            say(News::Block(takt_wire::stable_hash(&[&self.block]) as u32));
        }
        if std::mem::replace(&mut self.told.manner, self.manner) != self.manner {
            say(News::Manner(self.manner));
        }
    }

    /// The tag without which rows cannot be judged, and why.
    pub fn lacking(&self, wiring: &Wiring) -> Option<String> {
        let unknown = |tag: &String| Some(format!("no good value of {tag:?}"));
        let named = &wiring.named;
        let state = self.running_tag.and_then(|at| wiring.running.get(at));
        if self.tool.is_none() {
            match (&wiring.tool, &named.program) {
                (Some(tag), _) if self.has_tool_tag || named.tool.is_some() => return unknown(tag),
                (_, Some(tag)) => return Some(format!("{tag:?} has called no tool")),
                _ => {}
            }
        }
        let state = state.or(named.running.as_ref());
        unknown(&state.filter(|_| self.running.is_none())?.tag)
    }
}
