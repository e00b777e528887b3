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
    /// How badly the reference explained the samples while the place was sought.
    pub misfit: f32,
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
            self.waited = 0;
            self.follower = Follower::new(shape.positions(), |_| 0.0);
            self.averages.fill(Averages::default());
        }
    }

    pub fn pause(&mut self) {
        match self.phase {
            Phase::Waiting { .. } => self.waited = 0,
            Phase::Following { .. } => self.phase = Phase::Resuming { rows: 0, loaded: 0 },
            Phase::Seeking { .. } if self.waited > 0 => {
                let rows = RESUME_ROWS;
                self.phase = Phase::Resuming { rows, loaded: 0 };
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

    /// Whether it may be within `reach` positions of the reference's end.
    pub fn near_end(&self, shape: &Shape, reach: usize) -> bool {
        match self.phase {
            Phase::Following { .. } => self.position + reach + 1 >= shape.positions(),
            phase => phase == Phase::Finished,
        }
    }

    /// Takes a row, and says whether it was measured. By the clock the operation is `drift`
    /// positions further than by the count of its rows.
    pub fn take(&mut self, shape: &Shape, row: &[f32], drift: isize) -> bool {
        let loaded = shape.onset.as_ref().is_none_or(|o| o.is_loaded(row));
        match &mut self.phase {
            Phase::Finished => return false,
            Phase::Waiting { count } => {
                self.waited += 1;
                if let Some(onset) = shape.onset.as_ref().filter(|o| o.count(count, row)) {
                    self.follow(shape, 1 + onset.samples / shape.frame);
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
            self.follow(shape, self.position + rows / shape.frame);
        } else if loaded > RESUME_ROWS + shape.band * shape.frame / 2 {
            // Only now, or the tool's return into the cut would pass for the start of one.
            self.seek(shape);
        }
    }

    fn search(&mut self, shape: &Shape) {
        let margin = 2.0 + PENALTY * shape.band as f32 / 2.0;
        let idle = self.follower.costs()[0] + (shape.misfit(&self.frame, 0) - ALIKE).max(0.0);
        let everywhere = 0..shape.positions();
        let Some((best, rise)) = self
            .follower
            .step(shape.costs(ALIKE), &self.frame, everywhere)
        else {
            return;
        };
        let mut best = best;
        if shape.onset.is_some() {
            // The machine may stand idle for any time at no cost, whatever came before.
            self.follower.offer(0, (idle - rise).min(2.0 * margin));
            best = if idle <= rise { 0 } else { best };
        }
        self.misfit += if best == 0 { rise.min(idle) } else { rise };
        let fitting = match self.phase {
            Phase::Seeking { fitting } if shape.misfit(&self.frame, best) < 2.0 * ALIKE => {
                fitting + 1
            }
            _ => 0,
        };
        self.phase = Phase::Seeking { fitting };
        let near = shape.around(best, shape.band * 3 / 2, shape.band * 3 / 2);
        let is_rival =
            |(at, cost): (usize, &f32)| *cost < margin && (at == 0 || !near.contains(&at));
        if fitting >= 3 && !self.follower.costs().iter().enumerate().any(is_rival) {
            let seen = self.waited / shape.frame;
            self.missed += best.saturating_sub(self.position + seen.min(shape.band));
            self.follow(shape, best + 1);
        }
    }

    fn measure(&mut self, shape: &Shape, row: &[f32], drift: isize) -> bool {
        let (behind, ahead) = (drift.min(0).unsigned_abs(), drift.max(0).unsigned_abs());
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
        // If rows were dropped on the way, an edge is that much nearer than it seems.
        let fits = |position| shape.misfit(row, position) < ALIKE;
        if ahead > 0
            && shape.misfit(row, self.position) > 2.0 * ALIKE
            && shape
                .around(self.position, 0, ahead + shape.slack)
                .any(fits)
        {
            return false;
        }
        for (signal, averages) in self.averages.iter_mut().enumerate() {
            let expected = shape.means[signal][self.position];
            let nearby = shape.nearby[signal][self.position];
            averages.take(row[signal], expected, nearby, shape.scales[signal]);
        }
        true
    }
}
