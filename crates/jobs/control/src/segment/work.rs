//! Files samples by tag, and closes periods over them.

use std::collections::VecDeque;

use takt_wire::{Column, Samples, Value, stable_hash};

use super::clock::Close;
use super::track::{Track, robust_mean};
use super::{Aligner, Aligning, Cell, Frame, Piece, Role, lots};
use crate::layout::Running;

/// Periods that may wait for a table that comes later in the same reading.
const MAX_OPEN: usize = 64;
const MAX_LATE: usize = 256;

fn runs(running: &Running, value: Value<'_>) -> f64 {
    let runs = match (value, &running.value) {
        (Value::Number(number), None) => number != 0.0,
        (Value::Number(number), Some(wanted)) => wanted.parse() == Ok(number),
        (Value::Text(text), Some(wanted)) => text == wanted,
        _ => return f64::NAN,
    };
    f64::from(u8::from(runs))
}

/// The aligner at work on one event.
pub(super) struct Work<'a> {
    pub aligner: &'a Aligner,
    pub state: &'a mut Aligning,
    pub pieces: &'a mut Vec<Piece>,
    pub now_ns: i64,
    pub scratch: Vec<f64>,
}

impl Work<'_> {
    pub fn hear(&mut self, source: &str) -> u64 {
        let source = stable_hash(&[source]);
        for track in &mut self.state.tracks {
            if track.source == source {
                track.heard_ns = self.now_ns;
            }
        }
        source
    }

    pub fn take(&mut self, source: &str, samples: &Samples) {
        let Aligner { layout, tags, .. } = self.aligner;
        let keeps_time = !source.contains('/');
        let source = self.hear(source);
        let present =
            |(index, (name, _)): (usize, &(String, Role))| Some((index, samples.column(name)?));
        let columns: Vec<_> = tags.iter().enumerate().filter_map(present).collect();
        let reject = layout.reject.as_ref().and_then(|tag| samples.column(tag));
        // A source that has none of the tags has no say in the time.
        let known = |track: &Track| track.source == source;
        let keeps_time = keeps_time && (!columns.is_empty() || self.state.tracks.iter().any(known));

        let mut ahead = self.state.clock;
        let ends_period = |time_ns: &i64| ahead.advance(*time_ns, layout.period_ns).is_some();
        if keeps_time && samples.time_ns.last().is_some_and(ends_period) {
            self.flush();
        }
        for (row, &time_ns) in samples.time_ns.iter().enumerate() {
            self.follow_a_clock_set_back(&columns, time_ns, keeps_time);
            let rejected = reject
                .is_some_and(|it| matches!(it.value(row), Value::Number(flag) if flag != 0.0));
            for &(index, column) in &columns {
                self.file(index, time_ns, column.value(row), rejected);
                let track = &mut self.state.tracks[index];
                (track.source, track.heard_ns) = (source, self.now_ns);
            }
            if keeps_time {
                if self.state.clock.newest_ns < Some(time_ns) {
                    self.state.advanced_ns = self.now_ns;
                }
                let close = self.state.clock.advance(time_ns, layout.period_ns);
                self.state.open.extend(close);
            }
            while self.state.open.len() > MAX_OPEN || self.oldest_is_complete() {
                self.pass_on();
            }
        }
        let half_ns = layout.period_ns / 2;
        let behind = |(last_ns, clock_ns): (&i64, i64)| clock_ns - last_ns > half_ns;
        let tardy = self.now_ns - self.state.advanced_ns > half_ns
            || samples
                .time_ns
                .last()
                .zip(self.state.clock.newest_ns)
                .is_some_and(behind);
        for (index, _) in columns {
            self.state.tracks[index].tardy = tardy;
        }
    }

    /// A late reading of the target is older than the clock, but no input is older than itself.
    fn follow_a_clock_set_back(&mut self, columns: &[(usize, &Column)], time_ns: i64, own: bool) {
        let Aligner {
            layout,
            tags,
            patience_ns,
        } = self.aligner;
        let behind = |newest_ns: i64| newest_ns - time_ns > layout.period_ns;
        // One row from the far future takes the clock along, and perhaps no tag.
        let stuck = self.now_ns - self.state.advanced_ns > *patience_ns
            && self.state.clock.newest_ns.is_some_and(behind);
        for &(index, _) in columns {
            let track = &mut self.state.tracks[index];
            let set_back = track.newest.is_some_and(|(newest_ns, _)| behind(newest_ns));
            if own && tags[index].1 != Role::Target && (set_back || stuck) {
                self.break_off("time went backwards".into());
                self.state.tracks.iter_mut().for_each(Track::forget_time);
                return;
            } else if set_back {
                track.forget_time();
            }
        }
    }

    fn file(&mut self, index: usize, time_ns: i64, value: Value<'_>, rejected: bool) {
        let state = &mut *self.state;
        let role = self.aligner.tags[index].1;
        let value = match (role, value, &self.aligner.layout.running) {
            (Role::Id, ..) => lots::id(value),
            (Role::Running, _, Some(running)) => runs(running, value),
            (_, Value::Number(number), _) => number,
            _ => f64::NAN,
        };
        // A table leaves an id blank in the rows of other machines.
        if role == Role::Id && value.is_nan() {
            return;
        }
        let in_order = state.tracks[index].note(time_ns, value);
        let late = state.closed.is_some_and(|close| time_ns <= close.until_ns);
        match role {
            Role::Measured | Role::Target | Role::Joined { .. } if rejected => {}
            Role::Target if late => {
                if value.is_finite() && state.late.len() < MAX_LATE {
                    state.late.push((time_ns, value));
                }
            }
            _ if !in_order => {}
            Role::Joined { there, .. } => {
                if let Some((_, id)) = state.tracks[there].newest {
                    state.lots[index - self.aligner.first_input()].add(id, value);
                }
                state.tracks[there].last(i64::MAX);
            }
            _ => state.tracks[index].push(time_ns, value),
        }
    }

    fn oldest_is_complete(&self) -> bool {
        let Some(close) = self.state.open.front() else {
            return false;
        };
        let mut tracks = self.state.tracks.iter().zip(&self.aligner.tags);
        tracks.all(|(track, (_, role))| match self.state.closed {
            _ if matches!(role, Role::Joined { .. }) => true,
            None => track.newest.is_some(),
            Some(before) => !track.is_due(
                before.until_ns,
                close.until_ns,
                self.aligner.layout.period_ns,
            ),
        })
    }

    pub fn flush(&mut self) {
        while !self.state.open.is_empty() {
            self.pass_on();
        }
    }

    pub fn break_off(&mut self, reason: String) {
        self.flush();
        let time_ns = std::mem::take(&mut self.state.clock).newest_ns;
        self.state.closed = None;
        self.state.late.clear();
        self.state.belts.fill_with(VecDeque::new);
        self.pieces.push(Piece::Break {
            // Just after the last row, whose own verdict has that time.
            time_ns: time_ns.map_or(self.now_ns, |time_ns| time_ns + 1),
            reason,
        });
    }

    fn pass_on(&mut self) {
        let Some(close) = self.state.open.pop_front() else {
            return;
        };
        let Aligner { layout, tags, .. } = self.aligner;
        let mut frame = Frame {
            time_ns: close.time_ns,
            periods: close.periods,
            inputs: Vec::with_capacity(layout.inputs.len()),
            target: Cell::Missing,
            late: self.late_readings(close),
            stopped: None,
            superseded: false,
        };
        for (index, (name, role)) in tags.iter().enumerate() {
            let input = layout.inputs.get(frame.inputs.len());
            let track = &mut self.state.tracks[index];
            let (cell, witness) = match *role {
                Role::Id => {
                    track.last(close.until_ns);
                    continue;
                }
                Role::Target => {
                    let mean = robust_mean(track.take(close.until_ns), &mut self.scratch);
                    frame.target = mean.unwrap_or_default();
                    continue;
                }
                Role::Running => {
                    let cell = track.last(close.until_ns);
                    frame.stopped = match self.vouch(cell, index, close, None).check(name) {
                        Ok(runs) => (runs == 0.0).then(|| "the machine is stopped".into()),
                        Err(doubt) => Some(doubt),
                    };
                    continue;
                }
                Role::Handle => (track.last(close.until_ns), index),
                Role::Measured => (track.mean(close.until_ns, &mut self.scratch), index),
                Role::Joined { here, .. } => {
                    let id = self.state.tracks[here].last(close.until_ns).value();
                    let mean = id.and_then(|id| self.state.lots[frame.inputs.len()].mean(id));
                    (mean.map_or(Cell::Unlisted, Cell::of), here)
                }
            };
            let (delay, stale_after) = input.map_or((0, None), |it| (it.delay, it.stale_after));
            let cell = self.vouch(cell, witness, close, stale_after);
            let belt = &mut self.state.belts[frame.inputs.len()];
            frame.inputs.push(convey(belt, cell, delay, close.periods));
        }
        (self.state.closed, self.state.ticked) = (Some(close), false);
        let earlier = self.pieces.iter_mut().rev().find_map(|piece| match piece {
            Piece::Frame(frame) => Some(frame),
            Piece::Break { .. } => None,
        });
        if let Some(earlier) = earlier {
            earlier.superseded = true;
        }
        self.pieces.push(Piece::Frame(frame));
    }

    /// A value holds only while its source lives, and while its tag keeps to its own rhythm.
    fn vouch(&self, cell: Cell, index: usize, close: Close, stale_after: Option<u32>) -> Cell {
        let track = &self.state.tracks[index];
        let stale = self.now_ns - track.heard_ns > self.aligner.patience_ns
            || track.is_overdue(close.time_ns, self.aligner.layout.period_ns, stale_after);
        match cell {
            Cell::Good(_) if stale => Cell::Stale,
            _ => cell,
        }
    }

    /// One mean for each period in which late samples were taken, oldest first.
    fn late_readings(&mut self, close: Close) -> Vec<(u32, f64)> {
        let period_ns = self.aligner.layout.period_ns;
        let age = |time_ns: i64| {
            let periods = (close.time_ns - time_ns + period_ns / 2) / period_ns;
            periods.clamp(1, u32::MAX.into()) as u32
        };
        let mut late = std::mem::take(&mut self.state.late);
        late.sort_by_key(|(time_ns, _)| *time_ns);
        let mean = |samples: &[(i64, f64)]| {
            let values = samples.iter().map(|(_, value)| *value);
            let mean = robust_mean(values, &mut self.scratch)?.value()?;
            Some((age(samples[0].0), mean))
        };
        let periods = late.chunk_by(|a, b| age(a.0) == age(b.0));
        periods.filter_map(mean).collect()
    }
}

/// Gives the cell of `delay` periods ago. At a start, the belt is taken to be full of the first.
fn convey(belt: &mut VecDeque<Cell>, cell: Cell, delay: usize, periods: u32) -> Cell {
    if delay == 0 {
        return cell;
    }
    belt.drain(..belt.len().min(periods as usize));
    belt.resize(delay + 1, cell);
    belt[0]
}
