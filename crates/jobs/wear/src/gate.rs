//! Tells cutting from air, by thresholds learned from recordings that have no such labels.

use serde::{Deserialize, Serialize};

use crate::quantile;
use crate::window::{DEVIATION, MEASURES, RMS, Window};

/// In air, most signals fall at once below this share of their deviation in the cut.
const QUIET: f64 = 0.35;
/// A measure tells them apart if light cutting is this many times as large as loud air.
const LEAST_CONTRAST: f64 = 1.2;
const VOTERS: usize = 3;

/// A window is cutting if at least half of the measures exceed their thresholds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gate {
    thresholds: Vec<(usize, f64)>,
}

fn level<'a>(windows: impl IntoIterator<Item = &'a Window>, at: usize, share: f64) -> f64 {
    quantile(windows.into_iter().map(|w| w.measures[at].into()), share)
}

impl Gate {
    /// Each recording has at least one window.
    pub fn learn(recordings: &[Vec<Window>]) -> Self {
        let measures = recordings[0][0].measures.len();
        let of_kind = |kind: usize| (kind..measures).step_by(MEASURES.len());
        let (mut air, mut cutting, mut with_air) = (Vec::new(), Vec::new(), 0);
        for windows in recordings {
            let own = |at| (at, QUIET * level(windows, at, 0.9));
            let thresholds = of_kind(DEVIATION).map(own).collect();
            let (own, before) = (Self { thresholds }, air.len());
            for window in windows {
                let side = if own.is_cutting(window) {
                    &mut cutting
                } else {
                    &mut air
                };
                side.push(window);
            }
            with_air += usize::from(air.len() > before);
        }
        let sides = |at| {
            (
                at,
                level(air.clone(), at, 0.75),
                level(cutting.clone(), at, 0.1),
            )
        };
        let mut telling: Vec<_> = (of_kind(RMS).chain(of_kind(DEVIATION)).map(sides))
            .filter(|&(_, air, cut)| cut > LEAST_CONTRAST * air)
            .collect();
        telling.sort_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)));
        let thresholds = if 2 * with_air >= recordings.len() && !telling.is_empty() {
            let between = |&(at, air, cut): &(usize, f64, f64)| (at, (air + cut) / 2.0);
            telling.iter().take(VOTERS).map(between).collect()
        } else {
            let quiet = |at| (at, QUIET * level(cutting.clone(), at, 0.25));
            of_kind(DEVIATION).map(quiet).collect()
        };
        Self { thresholds }
    }

    pub fn is_cutting(&self, window: &Window) -> bool {
        let above = |&&(at, threshold): &&(usize, f64)| f64::from(window.measures[at]) > threshold;
        2 * self.thresholds.iter().filter(above).count() >= self.thresholds.len()
    }
}
