//! What is known of the machine during one frame, and what that does to the limits.

use crate::outline::Outline;

/// A collision is this many times the heaviest cut.
const COLLISION: f32 = 2.0;
/// The load goes with the feed to about this power.
pub const LOAD_BY_FEED: f32 = 0.75;
/// An override that no tag tells is taken to lie within these.
pub const UNTOLD_FEEDS: (f32, f32) = (0.45, 1.5);

#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// The feed as a share of the programmed one. `None` if no tag tells it.
    pub feed: Option<f32>,
    /// The feed can be overridden, as on any machine with tools.
    pub has_knob: bool,
    /// The least and the most that the tool's wear and the overrides make of a cut's load.
    pub gains: (f32, f32),
    /// The frames that passed without a sample.
    pub skipped: f32,
    pub ramping: bool,
    /// The frames for which a stop may go untold. `None` if it never is told.
    pub lag: Option<f32>,
    /// What all limits are widened by.
    pub tolerance: f32,
    /// The same for the limit of a fall, which has less room: a stump still takes some load.
    pub fall_tolerance: f32,
}

impl Conditions {
    /// Those of an example.
    pub fn plain(ramping: bool) -> Self {
        Self {
            feed: Some(1.0),
            has_knob: false,
            gains: (1.0, 1.0),
            skipped: 0.0,
            ramping,
            lag: Some(0.0),
            tolerance: 1.0,
            fall_tolerance: 1.0,
        }
    }

    /// Whether an override may go untold.
    pub fn is_feed_unknown(&self) -> bool {
        self.has_knob && self.feed.is_none()
    }

    pub fn is_overridden(&self) -> bool {
        self.feed.is_some_and(|feed| (feed - 1.0).abs() > 0.02)
    }

    /// What the lower bounds are multiplied by.
    pub fn lightness(&self) -> f32 {
        let untold = if self.is_feed_unknown() { 0.8 } else { 1.0 };
        (self.gains.0 * untold / self.fall_tolerance).min(1.2)
    }

    /// Above this there is a collision.
    pub fn ceiling(&self, outline: &Outline, signal: usize) -> f32 {
        let levels = outline.levels[signal];
        COLLISION * self.tolerance.max(0.75) * self.gains.1 * levels.top
            + levels.air
            + 6.0 * levels.noise
    }
}
