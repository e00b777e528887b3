//! An operation in outline: cuts, which must show in the load, and the rests between them.
//!
//! Loads here are magnitudes above the load in air, and times are in frames.

use serde::{Deserialize, Serialize};

/// Stands for infinity, which a model's file cannot hold.
pub const UNBOUNDED: f32 = 1e30;

/// A stretch of about one load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Its positions in the reference.
    pub start: f32,
    pub end: f32,
    /// For each signal.
    pub bounds: Vec<Bound>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Kind {
    Cut {
        /// By how much it may end early.
        slack: f32,
        /// The feed override is taken to slow it. Very light and very heavy steps may be a rapid
        /// move or a change of speed.
        fed: bool,
    },
    /// Nothing need show, and it may last any time.
    Rest {
        /// How long loads that are no cut, such as a run-up, may go on in it.
        stir: f32,
        /// It need not show either.
        optional: bool,
    },
}

/// The load within one step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bound {
    /// The mean load, and its highest. For a rest, that is the most that its first frames had.
    pub usual: f32,
    pub highest: f32,
    /// Beyond these, the machine is not in this step. Either may be [`UNBOUNDED`].
    pub low: f32,
    pub high: f32,
    /// The most that any good cycle had. A spike may be of any height between two samples.
    pub peak: f32,
}

/// A time in the good cycles.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub mean: f32,
    /// How far from the mean it may be.
    pub reach: f32,
}

/// One signal throughout the operation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Levels {
    /// The magnitude in air.
    pub air: f32,
    pub noise: f32,
    /// The heaviest cut, or 0.
    pub top: f32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    /// The first and the last are rests, which may be empty.
    pub steps: Vec<Step>,
    pub levels: Vec<Levels>,
    /// The signal in which the cuts show best.
    pub main: usize,
    /// The frames for which the control repeats each value.
    pub grain: usize,
    /// The examples told when the spindle's speed was changing.
    pub knows_speed: bool,
    /// The share by which the limit of a rise is raised, so that no good cycle passes it.
    pub headroom: f32,
    /// The most frames in which a good cycle had a load that no step explains.
    pub unexplained: f32,
    /// For each position.
    pub cutting: Vec<bool>,
    /// The time that good cycles spend under load, and how much it may differ.
    pub cut_time: (f32, f32),
    /// The shortest and the longest good cycle.
    pub duration: (f32, f32),
    /// The earliest and the latest that a good cycle was surely in its first cut.
    pub entry: (f32, f32),
    /// The frames by which the last cut outlasts its steps, and those from there to the end.
    pub ending: Option<[Spread; 2]>,
}

impl Step {
    pub fn is_rest(&self) -> bool {
        matches!(self.kind, Kind::Rest { .. })
    }

    /// Whether it is a rest that may begin with a change of speed that is not told.
    pub fn opens_with_spike(&self) -> bool {
        self.bounds.iter().any(|bound| bound.highest == UNBOUNDED)
    }

    /// Whether it is a rest that cannot be passed over.
    pub fn must_show(&self) -> bool {
        matches!(
            self.kind,
            Kind::Rest {
                optional: false,
                ..
            }
        )
    }

    pub fn slack(&self) -> f32 {
        match self.kind {
            Kind::Cut { slack, .. } => slack,
            Kind::Rest { .. } => 0.0,
        }
    }
}

impl Outline {
    pub fn has_cuts(&self) -> bool {
        self.steps.len() > 1
    }

    /// The frames by which a cut's slopes may make it outlast its steps.
    pub fn edges(&self) -> f32 {
        2.0 + 3.0 * self.grain as f32
    }

    /// The steps of each cut, and of those that follow it with no rest that must show.
    pub fn cuts(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let is_border = |at: &usize| self.steps[*at].must_show() || *at == self.last();
        let mut start = 1;
        let borders = (1..self.steps.len()).filter(is_border);
        borders.map(move |end| std::mem::replace(&mut start, end + 1)..end)
    }

    /// Whether a step is only the brief way up to the next.
    pub fn is_slope(&self, at: usize) -> bool {
        let (step, low) = (&self.steps[at], |step: &Step| step.bounds[self.main].low);
        step.end - step.start <= (2 * self.grain + 1) as f32
            && self
                .steps
                .get(at + 1)
                .is_some_and(|next| low(next) > low(step))
    }

    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    /// The frames of cutting from a step on.
    pub fn cut_from(&self, step: usize) -> f32 {
        let cuts = self.steps[step..].iter().filter(|step| !step.is_rest());
        cuts.map(|step| step.end - step.start).sum()
    }
}
