//! What the `lstm` method reads: one step for each main element's K-alpha window, on the corrected
//! energy axis, and the element sought last.

use serde::{Deserialize, Serialize};
use takt_learn::Standardiser;

use crate::assay::{Alloy, Assay, MAJOR_SHARE};
use crate::axis::Cumulative;
use crate::fit::Fit;
use crate::lines::Atlas;

/// The values of one step. They reach past the peak, so the background beside it is seen too.
pub const SLICES: usize = 11;
const SLICE_KEV: f64 = 0.08;
/// Shares above this are compressed, so that traces and main lines are alike in size.
const TRACE_SHARE: f64 = 0.0005;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Windows {
    centres_kev: Vec<f64>,
    standardiser: Standardiser,
}

impl Windows {
    pub fn learn(atlas: &Atlas, alloy: &Alloy, standards: &[(&Assay, &Fit)]) -> Self {
        let main = |family: &usize| atlas.is_yardstick(*family) && alloy.0[*family].1 > MAJOR_SHARE;
        let families = (Atlas::BASE..atlas.families.len())
            .filter(main)
            .chain([Atlas::ELEMENT]);
        let centres_kev: Vec<f64> = families
            .map(|family| atlas.families[family].kev())
            .collect();
        let rows: Vec<_> = standards
            .iter()
            .map(|(assay, fit)| slices(&centres_kev, assay, fit))
            .collect();
        Self {
            standardiser: Standardiser::fit(&rows),
            centres_kev,
        }
    }

    pub fn steps(&self) -> usize {
        self.centres_kev.len()
    }

    /// Step after step.
    pub fn read(&self, assay: &Assay, fit: &Fit) -> Vec<f32> {
        let standardised = self
            .standardiser
            .apply(&slices(&self.centres_kev, assay, fit));
        standardised.into_iter().map(|value| value as f32).collect()
    }
}

/// What a blank took from the assay is taken from the counts too.
fn slices(centres_kev: &[f64], assay: &Assay, fit: &Fit) -> Vec<f64> {
    let kept = assay.share() * assay.yardstick / fit.areas[Atlas::ELEMENT];
    let of_rig = if kept.is_finite() { 1.0 - kept } else { 0.0 };
    let net = |(count, element): (&f64, &f64)| (count - of_rig * element) as f32;
    let sums = Cumulative::new(
        &fit.counts
            .iter()
            .zip(&fit.element)
            .map(net)
            .collect::<Vec<_>>(),
    );
    let window = |centre_kev: f64| {
        (0..SLICES).map(move |slice| centre_kev + (slice as f64 - (SLICES / 2) as f64) * SLICE_KEV)
    };
    let slice = |kev| {
        let counts = sums.around(fit.axis.channel(kev), SLICE_KEV / 2.0 / fit.axis.gain_kev);
        (counts / assay.yardstick / TRACE_SHARE).asinh()
    };
    centres_kev
        .iter()
        .copied()
        .flat_map(window)
        .map(slice)
        .collect()
}
