//! Finds where the work lies in each example, so that time spent idle counts for nothing.

use std::ops::Range;

use super::{Example, Extent, MIN_SAMPLES};
use crate::reference::{Onset, extremes, median};

/// Thresholds to try, as shares of the way from idle to the full load.
const SHARES: [f32; 3] = [0.15, 0.25, 0.4];

/// The onset, if the examples agree on one, and the samples of each that hold its work. Only the
/// last operation of a cycle loses its idle end, which lasts until the next part comes.
pub fn find(
    examples: &[Example],
    usual: &[(f32, f32)],
    cycle: &[Extent],
    is_last: bool,
) -> (Option<Onset>, Vec<Range<usize>>) {
    let whole: Vec<_> = examples.iter().map(|e| 0..e.samples()).collect();
    let length = median(whole.iter().map(|work| work.len() as f32));
    let first = |example: &Example, signal: usize| {
        let count = (example.samples() / 200).clamp(3, 25);
        median(example.0[signal][..count].iter().copied())
    };
    let idle = |signal| median(examples.iter().map(|example| first(example, signal)));
    let idle: Vec<f32> = (0..usual.len()).map(idle).collect();
    for (signal, (&(low, high), cycle)) in usual.iter().zip(cycle).enumerate() {
        let (full, lightest) = if high.abs() > low.abs() {
            (high, cycle.low)
        } else {
            (low, cycle.high)
        };
        let load = full - idle[signal];
        if (idle[signal] - lightest).abs() > load.abs() / 2.0 || load.abs() <= 4.0 * cycle.quantum {
            continue;
        }
        let attempt = |share: f32| {
            let mut onset = Onset {
                signal,
                idle: idle.clone(),
                before: Vec::new(),
                threshold: idle[signal] + share * load,
                samples: (length as usize / 200).clamp(2, 25),
                longest_wait: 0,
            };
            let works = examples
                .iter()
                .map(|example| work(example, &onset, is_last));
            let works: Vec<_> = works.collect::<Option<_>>()?;
            onset.longest_wait = works.iter().map(|work| work.start).max()?;
            Some((onset, works))
        };
        // A threshold is sound if the work stays where it is when the threshold moves.
        let unsoundness = |share: f32| {
            let ((_, lower), (_, higher)) = (attempt(0.6 * share)?, attempt(1.4 * share)?);
            let moved = |(a, b): (&Range<usize>, &Range<usize>)| a.len().abs_diff(b.len());
            let moved = lower.iter().zip(&higher).map(moved).max()?;
            Some((moved as f32 / length / 0.04) as usize)
        };
        let sound = SHARES
            .into_iter()
            .filter_map(|s| Some((unsoundness(s)?, s)));
        let best = sound.min_by_key(|(unsoundness, _)| *unsoundness);
        if let Some((mut onset, works)) = best.and_then(|(_, share)| attempt(share))
            && scatter(&works) <= 1.5 * scatter(&whole) + 0.05 * length + 2.0
        {
            onset.before = levels_before(examples, &onset);
            return (Some(onset), works);
        }
    }
    (None, whole)
}

fn levels_before(examples: &[Example], onset: &Onset) -> Vec<f32> {
    let of = |example: &Example| {
        let (mut levels, mut count) = (Vec::new(), 0);
        example.rows(|row| {
            onset.note_levels(&mut levels, row);
            !onset.count(&mut count, row)
        });
        levels
    };
    let each: Vec<_> = examples.iter().map(of).collect();
    let usual = |signal| median(each.iter().map(|levels: &Vec<f32>| levels[signal]));
    (0..onset.idle.len()).map(usual).collect()
}

fn scatter(works: &[Range<usize>]) -> f32 {
    let (shortest, longest) = extremes(&works.iter().map(|w| w.len() as f32).collect::<Vec<_>>());
    longest - shortest
}

/// From the onset to a little after the load has gone. `None` unless the example begins idle and
/// is then under load for a good part of the time.
fn work(example: &Example, onset: &Onset, trims_end: bool) -> Option<Range<usize>> {
    let mut loaded = Vec::new();
    let (mut count, mut sure) = (0, None);
    example.rows(|row| {
        loaded.push(onset.is_loaded(row));
        if sure.is_none() && onset.count(&mut count, row) {
            sure = Some(loaded.len());
        }
        true
    });
    let start = Some(sure? - onset.samples).filter(|start| *start > 0)?;
    let lasting = |window: &[bool]| window.iter().all(|loaded| *loaded);
    let last = loaded.windows(onset.samples).rposition(lasting)? + onset.samples;
    let busy = loaded[start..].iter().filter(|loaded| **loaded).count();
    let end = if trims_end {
        loaded.len().min(last + 4 + (last - start) / 25)
    } else {
        loaded.len()
    };
    (busy >= MIN_SAMPLES && 5 * busy > end - start).then_some(start..end)
}
