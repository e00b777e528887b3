//! Takes from each example the idle time that the others lack, such as the wait for a part.

use std::ops::Range;

use crate::example::Example;
use crate::reference::Scale;
use crate::statistics::{median, rms};

/// In spans.
const STIR: f32 = 0.25;
const LASTING: usize = 3;

/// The samples before any signal has left its first level for long.
fn idle(example: &Example, scales: &[Scale], backwards: bool) -> usize {
    let count = example.samples();
    let idle = |(series, scale): (&Vec<f32>, &Scale)| {
        let value = |at: usize| series[if backwards { count - 1 - at } else { at }];
        let first = median((0..(count / 200).clamp(3, 25)).map(value));
        let mut stirring = 0;
        let has_stirred = |at: &usize| {
            let stirs = (value(*at) - first).abs() > STIR * scale.span;
            stirring = if stirs { stirring + 1 } else { 0 };
            stirring == LASTING
        };
        (0..count).find(has_stirred).map(|at| at + 1 - LASTING)
    };
    let idles = example.series.iter().zip(scales).filter_map(idle);
    idles.min().unwrap_or(0)
}

fn scatter(lengths: impl Iterator<Item = usize> + Clone) -> f32 {
    let usual = median(lengths.clone().map(|length| length as f32));
    rms(lengths.map(|length| length as f32 - usual))
}

/// The samples of each example that are kept.
pub fn works(examples: &[Example], scales: &[Scale]) -> Vec<Range<usize>> {
    let idles = |backwards| examples.iter().map(move |e| idle(e, scales, backwards));
    let (heads, tails): (Vec<_>, Vec<_>) = (idles(false).collect(), idles(true).collect());
    let head = heads.iter().copied().min().unwrap_or(0);
    let tail = median(tails.iter().map(|tail| *tail as f32)) as usize;
    let trimmed = |(trims_head, trims_tail): (bool, bool)| -> Vec<Range<usize>> {
        let work = |(at, example): (usize, &Example)| {
            let start = if trims_head { heads[at] - head } else { 0 };
            let excess = if trims_tail {
                tails[at].saturating_sub(tail)
            } else {
                0
            };
            start..(example.samples() - excess).max(start + 1)
        };
        examples.iter().enumerate().map(work).collect()
    };
    // What was taken for idle time was that only if the examples agree better without it.
    let inner = |(trims_head, trims_tail): &(bool, bool)| {
        let length = |(at, example): (usize, &Example)| {
            let idle = heads[at] * usize::from(*trims_head) + tails[at] * usize::from(*trims_tail);
            example.samples().saturating_sub(idle)
        };
        scatter(examples.iter().enumerate().map(length))
    };
    let ways = [(true, true), (true, false), (false, true), (false, false)];
    let best = ways
        .into_iter()
        .min_by(|a, b| inner(a).total_cmp(&inner(b)));
    trimmed(best.unwrap_or_default())
}
