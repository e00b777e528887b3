//! Keeps one operation's place in one reference, and measures it there.
//!
//! Nothing is measured until the place is known: from a start that was seen, or because only one
//! part of the reference explains the samples so far.

use serde::{Deserialize, Serialize};
use takt_signal::dtw::Follower;

use crate::measure::{Averages, Totals};
use crate::reference::{PENALTY, Shape};

/// A difference below this share of the span tells no two places apart.
const ALIKE: f32 = 0.15;
/// The most of a lasting offset that is taken out before warping, in spans.
const MAX_OFFSET: f32 = 0.1;
/// After a pause, the rows within which the load must be back for the place to be kept.
const RESUME_ROWS: usize = 3;

/// A place is ruled out when it costs this much more than the best: more than a usual warp does.
fn margin(shape: &Shape) -> f32 {
    2.0 + PENALTY * shape.band as f32 / 2.0
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// The operation has begun, but its work has not.
    Waiting {
        count: usize,
    },
    /// The place is not known.
    Seeking {
        fitting: usize,
    },
    /// The machine runs again after a pause.
    Resuming {
        rows: usize,
        loaded: usize,
    },
    /// `due` is the position at the reference's own pace.
    Following {
        due: usize,
    },
    Finished,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    pub phase: Phase,
    pub position: usize,
    /// The rows spent waiting, or seeking under load.
    pub waited: usize,
    /// The positions that passed while the place was not known.
    pub missed: usize,
    /// How badly the reference explained the samples while the place was sought. 1 tells two
    /// places apart.
    pub misfit: f32,
    /// It was interrupted, or joined late.
    unsettled: bool,
    /// By how many positions the place may have been off when it was found.
    leeway: usize,
    /// The rows since the last one under load.
    idle_rows: usize,
    drifted: bool,
    /// The signals' levels before the onset.
    before: Vec<f32>,
    pub averages: Vec<Averages>,
    pub totals: Vec<Totals>,
    follower: Follower,
    frame: Vec<f32>,
    in_frame: usize,
}

impl Track {
    pub fn new(shape: &Shape, start_seen: bool) -> Self {
        let signals = shape.scales.len();
        let mut track = Self {
            phase: Phase::Waiting { count: 0 },
            position: 0,
            waited: 0,
            missed: 0,
            misfit: 0.0,
            unsettled: false,
            leeway: 0,
            idle_rows: 0,
            drifted: false,
            before: Vec::new(),
            averages: vec![Averages::default(); signals],
            totals: vec![Totals::default(); signals],
            follower: Follower::default(),
            frame: vec![0.0; signals],
            in_frame: 0,
        };
        match (start_seen, &shape.onset) {
            (false, _) => track.seek(shape),
            (true, None) => track.follow(shape, 0),
            (true, Some(_)) => {}
        }
        track
    }

    /// Forgets the place.
    pub fn seek(&mut self, shape: &Shape) {
        if self.phase != Phase::Finished {
            self.phase = Phase::Seeking { fitting: 0 };
            (self.waited, self.misfit) = (0, 0.0);
            self.unsettled |= self.position > 0;
            self.follower = Follower::new(shape.positions(), |_| 0.0);
            self.averages.fill(Averages::default());
        }
    }

    pub fn pause(&mut self, shape: &Shape) {
        let in_air = self.idle_rows >= RESUME_ROWS;
        let resuming = |rows| Phase::Resuming { rows, loaded: 0 };
        match self.phase {
            Phase::Waiting { .. } => self.waited = 0,
            Phase::Following { .. } if in_air => self.seek(shape),
            Phase::Following { .. } => self.phase = resuming(0),
            // With no place to keep.
            Phase::Seeking { .. } | Phase::Resuming { .. } if !in_air => {
                self.phase = resuming(RESUME_ROWS)
            }
            _ => {}
        }
    }

    /// Takes `position` as that of the next frame.
    pub fn follow(&mut self, shape: &Shape, position: usize) {
        self.position = position.min(shape.positions() - 1);
        self.phase = Phase::Following { due: self.position };
        let entry = |at: usize| PENALTY * (at + 1).abs_diff(position) as f32;
        self.follower = Follower::new(shape.positions(), entry);
        self.frame.fill(0.0);
        self.in_frame = 0;
    }

    /// Whether it has gone as its examples did. If not, only its level can be judged.
    pub fn is_settled(&self) -> bool {
        !self.unsettled && !self.drifted
    }

    /// What is forgiven a signal that was off before the work began, in spans. An axis holds its
    /// place with more or less current, according to the side from which it came.
    pub fn allowance(&self, shape: &Shape, signal: usize) -> f32 {
        match (&shape.onset, self.before.get(signal)) {
            (Some(onset), Some(level)) if onset.signal != signal => {
                let off = (level - onset.before[signal]).abs() * shape.weights[signal];
                off.min(2.0 * (off - MAX_OFFSET)).max(0.0)
            }
            _ => 0.0,
        }
    }

    /// Whether it may be within `reach` positions of the reference's end.
    pub fn near_end(&self, shape: &Shape, reach: usize) -> bool {
        match self.phase {
            Phase::Following { .. } | Phase::Resuming { rows: 0, .. } => {
                self.position + reach + 1 >= shape.positions()
            }
            phase => phase == Phase::Finished,
        }
    }

    /// Whether nothing is left but a little more of what it is doing now.
    pub fn is_at_end(&self, shape: &Shape, reach: usize) -> bool {
        let here: Vec<f32> = shape
            .means
            .iter()
            .map(|means| means[self.position])
            .collect();
        self.near_end(shape, reach) && shape.misfit(&here, shape.positions() - 1) < 2.0 * ALIKE
    }

    /// Whether its place is not known, and an idle machine explains the last rows best.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.phase, Phase::Seeking { .. })
            && self.idle_rows >= RESUME_ROWS
            && self.misfit == 0.0
    }

    /// Whether, with its place still not known, it has come to rest and may well have ended.
    pub fn may_have_ended(&self, shape: &Shape) -> bool {
        let end = shape.around(shape.positions() - 1, shape.slack + 4, 0);
        matches!(self.phase, Phase::Seeking { .. })
            && self.waited > 0
            && self.idle_rows >= RESUME_ROWS
            && end
                .chain([0])
                .any(|at| self.follower.costs()[at] < margin(shape))
    }

    /// Takes a row, and says whether it was measured. By the clock the operation is `drift`
    /// positions further than by the count of its rows.
    pub fn take(&mut self, shape: &Shape, row: &[f32], drift: isize) -> bool {
        let loaded = shape.onset.as_ref().is_none_or(|o| o.is_loaded(row));
        self.idle_rows = if loaded { 0 } else { self.idle_rows + 1 };
        match &mut self.phase {
            Phase::Finished => return false,
            Phase::Waiting { count } => {
                self.waited += 1;
                if let Some(onset) = &shape.onset {
                    onset.note_levels(&mut self.before, row);
                    if onset.count(count, row) {
                        self.follow(shape, 1 + onset.samples / shape.frame);
                    }
                }
                return false;
            }
            Phase::Resuming { .. } => self.resume(shape, row, loaded),
            Phase::Seeking { .. } => {
                self.waited += usize::from(loaded);
                if self.fill_frame(shape, row) {
                    self.search(shape);
                }
            }
            Phase::Following { .. } => return self.measure(shape, row, drift),
        }
        if loaded {
            self.add_to_totals(shape, row);
        }
        false
    }

    fn add_to_totals(&mut self, shape: &Shape, row: &[f32]) {
        for ((totals, value), scale) in self.totals.iter_mut().zip(row).zip(&shape.scales) {
            totals.take(*value, *scale, shape);
        }
    }

    /// True when `frame` holds the mean of a whole frame.
    fn fill_frame(&mut self, shape: &Shape, row: &[f32]) -> bool {
        self.in_frame = self.in_frame % shape.frame + 1;
        for (mean, value) in self.frame.iter_mut().zip(row) {
            *mean += (value - *mean) / self.in_frame as f32;
        }
        self.in_frame == shape.frame
    }

    fn resume(&mut self, shape: &Shape, row: &[f32], is_loaded: bool) {
        let Phase::Resuming { rows, loaded } = self.phase else {
            return;
        };
        let (rows, loaded) = (rows + 1, loaded + usize::from(is_loaded));
        self.phase = Phase::Resuming { rows, loaded };
        let unlike_the_start = shape.misfit(row, 0) > 2.0 * ALIKE;
        if rows <= RESUME_ROWS && unlike_the_start && shape.misfit(row, self.position) < ALIKE {
            self.unsettled = true;
            self.follow(shape, self.position + rows / shape.frame);
        } else if loaded > RESUME_ROWS + shape.band * shape.frame / 2 {
            // Only now, or the tool's return into the cut would pass for the start of one.
            self.seek(shape);
        }
    }

    fn search(&mut self, shape: &Shape) {
        let margin = margin(shape);
        let everywhere = 0..shape.positions();
        if shape.onset.is_some() {
            // The machine may stand idle for any time at no cost: after the end of the reference,
            // or for a price after anything else.
            let costs = self.follower.costs();
            let idle = costs[0].min(costs[everywhere.end - 1]).min(2.0 * margin);
            self.follower.offer(0, idle - PENALTY);
        }
        let Some((best, rise)) = self
            .follower
            .step(shape.costs(ALIKE), &self.frame, everywhere)
        else {
            return;
        };
        // What came before an idle spell may have been another operation.
        let is_idle = best == 0 && shape.onset.is_some();
        self.misfit = if is_idle {
            0.0
        } else {
            self.misfit + rise.max(0.0) / margin
        };
        let fitting = match self.phase {
            Phase::Seeking { fitting } if shape.misfit(&self.frame, best) < 2.0 * ALIKE => {
                fitting + 1
            }
            _ => 0,
        };
        self.phase = Phase::Seeking { fitting };
        let costs = self.follower.costs();
        // In a few frames, even the right place cannot have paid much for warping.
        let so_far = margin.min(1.0 + PENALTY * (self.waited / shape.frame) as f32 / 8.0);
        let is_possible = |cost: &f32| *cost < so_far;
        let first = costs.iter().position(is_possible).unwrap_or(0);
        let last = costs.iter().rposition(is_possible).unwrap_or(best);
        let leeway = (best - first).max(last - best);
        if fitting >= 3 && first > 0 && leeway <= shape.band * 3 / 2 {
            let seen = self.waited / shape.frame;
            self.missed += best.saturating_sub(self.position + seen.min(shape.band));
            self.unsettled |= best > shape.band;
            self.leeway = leeway;
            self.follow(shape, best + 1);
        }
    }

    fn measure(&mut self, shape: &Shape, row: &[f32], drift: isize) -> bool {
        let [behind, ahead] =
            [drift.min(0), drift.max(0)].map(|by| by.unsigned_abs() + self.leeway);
        self.drifted = drift.unsigned_abs() > 2 + shape.slack / 4;
        if let (Phase::Following { due }, true) = (self.phase, self.fill_frame(shape, row)) {
            for ((value, averages), scale) in
                self.frame.iter_mut().zip(&self.averages).zip(&shape.scales)
            {
                *value -= averages.offset().clamp(-MAX_OFFSET, MAX_OFFSET) * scale.span;
            }
            let band = shape.around(due, shape.band + behind, shape.band + ahead);
            let step = self.follower.step(shape.costs(0.0), &self.frame, band);
            self.position = step.map_or(shape.positions() - 1, |(position, _)| position);
            self.phase = if self.position + 1 == shape.positions() {
                Phase::Finished
            } else {
                Phase::Following { due: due + 1 }
            };
        }
        self.add_to_totals(shape, row);
        // If rows were dropped on the way, or the place is unsure, an edge may be that much nearer.
        let reach = shape.around(self.position, 0, ahead);
        for (signal, averages) in self.averages.iter_mut().enumerate() {
            let expected = shape.means[signal][self.position];
            let mut nearby = shape.nearby[signal][self.position];
            for further in shape.nearby[signal][reach.clone()]
                .iter()
                .rev()
                .step_by(shape.slack / 3 + 1)
            {
                nearby.low = nearby.low.min(further.low);
                nearby.high = nearby.high.max(further.high);
                nearby.steadiness = nearby.steadiness.min(further.steadiness);
            }
            averages.take(row[signal], expected, nearby, shape.scales[signal]);
        }
        true
    }
}
