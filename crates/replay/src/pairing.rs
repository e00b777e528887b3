//! Finds which verdicts of two runs are about the same thing.
//!
//! An alarm comes in mid-operation and an `ok` at the end, so neither ids nor times need agree.
//! Every verdict ends up in exactly one case.

use std::collections::HashMap;

use takt_wire::{Verdict, time};

/// How many verdicts on either side of its place a partner is sought among.
pub const REACH: usize = 32;
/// Verdicts on no operation are about the same thing only if they are this near.
const NEAR_NS: i64 = 10 * time::SECOND;

#[derive(Clone, Debug)]
pub struct Judged {
    /// Of the input that gave it.
    pub offset: u64,
    pub verdict: Verdict,
}

/// One verdict of the first run, and those of the second that stand in its place.
#[derive(Debug, Default)]
pub struct Case {
    pub before: Option<Judged>,
    pub after: Vec<Judged>,
}

pub fn time_ns(verdict: &Verdict) -> i64 {
    verdict.time.map_or(0, time::from_timestamp)
}

/// When the operation began, if the verdict is on one.
pub fn start_ns(verdict: &Verdict) -> Option<i64> {
    let elapsed_s = verdict.details.get("elapsed_s")?.as_f64()?;
    Some(time_ns(verdict).saturating_sub(time::from_seconds(elapsed_s)))
}

impl Judged {
    fn place(&self) -> (u64, i64) {
        (self.offset, time_ns(&self.verdict))
    }
}

impl Case {
    fn place(&self) -> Option<(u64, i64)> {
        self.before
            .iter()
            .chain(&self.after)
            .map(Judged::place)
            .min()
    }
}

/// Higher is better. `None` if they are about different things.
fn fit(one: &Verdict, other: &Verdict) -> Option<(bool, i64)> {
    let (same, ends) = (one.subject == other.subject, [one, other].map(time_ns));
    match (start_ns(one), start_ns(other)) {
        (Some(a), Some(b)) => {
            let overlap_ns = ends[0].min(ends[1]) - a.max(b);
            // `elapsed_s` is rounded, so neighbours may seem to overlap a little.
            let least_ns = if same { -1 } else { 1 } * time::MILLISECOND;
            // After a clock was set back, an earlier operation may overlap it too.
            let nearness = if same { -(a - b).abs() } else { overlap_ns };
            (overlap_ns > least_ns).then_some((same, nearness))
        }
        _ => {
            let apart_ns = (ends[0] - ends[1]).abs();
            (same && apart_ns <= NEAR_NS).then_some((false, -apart_ns))
        }
    }
}

/// The cases, in the order of the inputs.
pub fn pair(mut before: Vec<Judged>, after: Vec<Judged>) -> Vec<Case> {
    before.sort_by_key(Judged::place);
    let by_id: HashMap<_, _> = (before.iter().enumerate())
        .map(|(at, judged)| (&judged.verdict.id, at))
        .collect();
    let partner = |judged: &Judged| {
        by_id.get(&judged.verdict.id).copied().or_else(|| {
            let place = before.partition_point(|other| other.place() < judged.place());
            let near = place.saturating_sub(REACH)..before.len().min(place + REACH);
            let fits = near.filter_map(|at| Some((fit(&before[at].verdict, &judged.verdict)?, at)));
            fits.max().map(|(_, at)| at)
        })
    };
    let partners: Vec<_> = after.iter().map(partner).collect();
    let alone = |judged| Case {
        before: Some(judged),
        after: Vec::new(),
    };
    let mut cases: Vec<_> = before.into_iter().map(alone).collect();
    for (judged, partner) in after.into_iter().zip(partners) {
        match partner {
            Some(at) => cases[at].after.push(judged),
            None => cases.push(Case {
                before: None,
                after: vec![judged],
            }),
        }
    }
    cases.sort_by_cached_key(Case::place);
    cases
}
