//! The check standard. Once one is set, no piece is judged until it has read true, and lately.

use serde::{Deserialize, Serialize};
use takt_wire::{Finding, Verdict, time};

use crate::rule::{Analysis, Rule};
use crate::settings::Check;

/// What the check standard last showed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Standing {
    #[default]
    Unchecked,
    Passed {
        at_ns: i64,
    },
    Failed {
        why: String,
    },
}

impl Standing {
    /// Why the instrument is not to be trusted now.
    pub fn doubt(&self, check: &Check, now_ns: i64) -> Option<String> {
        let due = || format!("measure the check standard {}", check.sample);
        match self {
            Self::Unchecked => Some(format!("the instrument is unchecked: {}", due())),
            Self::Passed { at_ns } => (time::to_seconds(now_ns - at_ns) > 3600.0 * check.valid_h)
                .then(|| format!("the last check is over {} h old: {}", check.valid_h, due())),
            Self::Failed { why } => Some(why.clone()),
        }
    }

    /// Takes a measurement of the standard, and says in its verdict how it went.
    pub fn update(
        &mut self,
        check: &Check,
        rule: &Rule,
        analysis: &Analysis,
        at_ns: i64,
    ) -> Verdict {
        let tolerance = check
            .tolerance
            .unwrap_or((check.wt / 10.0).max(rule.limit / 2.0));
        let estimate = &analysis.estimate;
        let miss = (estimate.wt - check.wt).abs();
        let reads = format!(
            "the check standard of {} wt% reads {}",
            check.wt,
            rule.content(estimate)
        );
        let (finding, reason) = if let Some(objection) = &analysis.assay.objection {
            (
                Finding::Alarm,
                format!("the check standard has failed: {objection}"),
            )
        } else if miss > tolerance.max(2.0 * estimate.uncertainty) {
            (
                Finding::Alarm,
                format!("the instrument has drifted: {reads}"),
            )
        } else if miss.max(estimate.uncertainty) > tolerance {
            (Finding::Unknown, format!("count longer: {reads}"))
        } else {
            (Finding::Ok, reads)
        };
        match finding {
            Finding::Ok => *self = Self::Passed { at_ns },
            Finding::Alarm => {
                *self = Self::Failed {
                    why: reason.clone(),
                }
            }
            Finding::Unknown => {}
        }
        Verdict {
            verdict: finding,
            reason,
            score: Some(miss / tolerance),
            ..rule.verdict(analysis)
        }
    }
}
