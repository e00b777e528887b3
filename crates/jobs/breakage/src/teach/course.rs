//! Warps an operation's examples onto the most typical one, and learns how far their timing strays.

use std::ops::Range;

use takt_signal::dtw;
use takt_wire::time;

use super::{outline, timing};

use crate::example::Example;
use crate::outline::Levels;
use crate::reference::{Scale, Shape};
use crate::statistics::{extremes, frames, mean, median, moving, runs, smoothed};

/// An operation of twice as many samples is warped in frames. It is still measured on each sample.
const POSITIONS: usize = 4096;
/// The length at which examples are compared to find the most typical.
const SKETCH: usize = 300;
/// Timing may stray this many times as far as it did in the examples.
const TIMING_MARGIN: f32 = 2.5;
/// Frames are lengthened until their noise is this share of the heaviest cut.
const QUIET: f32 = 0.08;
/// And, up to this time, until a ripple that is the same in every cycle is this share of it.
const RIPPLE: (i64, f32) = (100 * time::MILLISECOND, 0.04);
/// A ripple's crests have passed for cuts if there are more than so many.
const RIPPLE_CUTS: usize = 6;
/// An example is odd if it departs this many times as far as is usual.
const ODD: f32 = 4.0;

/// One example, in frames.
pub struct Warped {
    /// The whole of it, and the part that is warped.
    whole: Example,
    pub work: Range<usize>,
    /// The position of each frame of the work.
    pub path: Vec<usize>,
    /// For each signal, the value at each position that the example reached.
    pub values: Vec<Vec<f32>>,
}

impl Warped {
    /// The frame of the work in which a position is reached.
    pub fn reaches(&self, position: usize) -> usize {
        self.path.partition_point(|at| *at < position)
    }

    /// `None` if that is not known.
    pub fn is_ramping(&self, position: usize) -> Option<bool> {
        let frame = self.work.start + self.reaches(position);
        self.whole.ramping.get(frame).copied()
    }

    fn series(&self) -> impl Iterator<Item = &[f32]> {
        (self.whole.series.iter()).map(|series| &series[self.work.clone()])
    }

    /// A signal without this example's own offset and, once it has been warped, its own stock.
    fn levelled(&self, shape: &Shape, signal: usize) -> Vec<f32> {
        let (values, means) = (
            &self.whole.series[signal][self.work.clone()],
            &shape.means[signal],
        );
        let levels = shape.outline.levels.get(signal);
        let Some(&Levels { air, top, .. }) = levels.filter(|levels| levels.top > 0.0) else {
            let offset = median(values.iter().zip(means).map(|(value, mean)| value - mean));
            return values.iter().map(|value| value - offset).collect();
        };
        let pairs = self.values[signal].iter().zip(means);
        let loads = pairs.map(|(own, usual)| (own.abs() - air, usual.abs() - air));
        let in_air = loads.clone().filter(|(_, usual)| usual.abs() < 0.1 * top);
        let offset = median(in_air.map(|(own, usual)| own - usual));
        let in_cuts = loads.filter(|(_, usual)| (0.4 * top..=top).contains(usual));
        let gain = median(in_cuts.map(|(own, usual)| (own - offset) / usual));
        let gain = if gain > 0.0 {
            gain.clamp(0.6, 1.6)
        } else {
            1.0
        };
        let level = |value: &f32| (air + (value.abs() - air - offset) / gain) * value.signum();
        values.iter().map(level).collect()
    }

    fn warp(&mut self, shape: &Shape) {
        // A run-up, which samples catch at any height, must not bend the cuts beside it.
        let clipped = |signal: usize, series: &[f32]| -> Vec<f32> {
            let levels = shape
                .outline
                .levels
                .get(signal)
                .filter(|levels| levels.top > 0.0);
            let most = levels.map_or(f32::MAX, |levels| levels.air + 1.5 * levels.top);
            series
                .iter()
                .map(|value| value.clamp(-most, most))
                .collect()
        };
        let both = |(signal, means): (usize, &Vec<f32>)| {
            (
                clipped(signal, means),
                clipped(signal, &self.levelled(shape, signal)),
            )
        };
        let (reference, levelled): (Vec<_>, Vec<_>) =
            shape.means.iter().enumerate().map(both).unzip();
        let costs = dtw::Costs {
            reference: &reference,
            ..shape.costs()
        };
        self.path = dtw::align(costs, &levelled, 3 + shape.positions() / 6);
        let reached = 0..self.path.last().map_or(0, |last| last + 1);
        let by_position =
            |values: &[f32]| reached.clone().map(|at| values[self.reaches(at)]).collect();
        self.values = self.series().map(by_position).collect();
    }
}

pub struct Course {
    /// Its means are those of all examples.
    shape: Shape,
    warped: Vec<Warped>,
    has_tool: bool,
}

impl Course {
    pub fn new(
        examples: &[Example],
        works: &[Range<usize>],
        scales: Vec<Scale>,
        has_tool: bool,
    ) -> Self {
        let length = median(works.iter().map(|work| work.len() as f32)) as usize;
        let usual = |of: fn(&Example) -> f32| median(examples.iter().map(of));
        let shape = Shape {
            period_ns: usual(|example| example.period_ns as f32) as i64,
            stride: examples[0].stride,
            frame: (length / POSITIONS).max(1),
            grain: usual(|example| example.grain as f32).max(1.0) as usize,
            scales,
            ..Shape::default()
        };
        let framed = |frame| {
            Self::framed(
                examples,
                works,
                Shape {
                    frame,
                    ..shape.clone()
                },
                has_tool,
            )
        };
        let mut course = framed(shape.frame);
        let frame = course.quiet_frame();
        if frame > shape.frame {
            course = framed(frame);
        }
        // A stroke with no tool to tell it by keeps a ripple that stays clear of the load in air: a
        // broach's teeth show in it.
        let is_averaged = has_tool || course.shape.outline.cuts().count() > RIPPLE_CUTS;
        while is_averaged && course.ripples() {
            course = framed(2 * course.shape.frame);
        }
        // A run-up may dwarf the cuts, which are what must be aligned and measured.
        let levels = &course.shape.outline.levels;
        for (scale, levels) in course.shape.scales.iter_mut().zip(levels) {
            if levels.top > 0.0 {
                let spans = [1.2 * levels.top, 10.0 * scale.quantum];
                scale.span = scale
                    .span
                    .min(spans[0].max(spans[1]).max((levels.air + levels.top) / 2.0));
            }
        }
        // The second round warps onto a mean, which is less noisy than any example.
        course.align();
        course.note_surprises();
        course
    }

    fn framed(examples: &[Example], works: &[Range<usize>], shape: Shape, has_tool: bool) -> Self {
        let framed = |(example, work): (&Example, &Range<usize>)| {
            let mut whole = example.clone();
            whole.coarsen(shape.frame);
            Warped {
                whole,
                work: work.start / shape.frame..work.end.div_ceil(shape.frame),
                path: Vec::new(),
                values: Vec::new(),
            }
        };
        let warped: Vec<_> = examples.iter().zip(works).map(framed).collect();
        let means = typical(&warped, &shape.scales)
            .series()
            .map(Vec::from)
            .collect();
        let mut course = Self {
            shape: Shape { means, ..shape },
            warped,
            has_tool,
        };
        course.align();
        course
    }

    fn align(&mut self) {
        self.shape.weights = (self.shape.scales.iter().map(|scale| scale.span.recip())).collect();
        for warped in &mut self.warped {
            warped.warp(&self.shape);
        }
        self.shape = self.outlined(&self.warped.iter().collect::<Vec<_>>());
    }

    /// The frame at which the cuts stand clear of the noise, if any does.
    fn quiet_frame(&self) -> usize {
        let (shape, positions) = (&self.shape, self.shape.positions());
        let needed = |(signal, means): (usize, &Vec<f32>)| {
            let levels = shape.outline.levels[signal];
            let (_, top) = extremes(&smoothed(means, positions / 50));
            let top = if levels.top > 0.0 {
                levels.top
            } else {
                top.abs() - levels.air
            };
            (top > 0.0).then(|| (levels.noise / (QUIET * top)).powi(2))
        };
        let least = shape.means.iter().enumerate().filter_map(needed);
        let by = least.reduce(f32::min).unwrap_or(1.0).round() as usize;
        shape.frame * by.min(positions / 60).max(1)
    }

    /// Whether the crests of a drive's ripple would pass for cuts, and longer frames can help.
    fn ripples(&self) -> bool {
        let (shape, outline) = (&self.shape, &self.shape.outline);
        if shape.period_ns <= 0 || shape.frame_ns() >= RIPPLE.0 || shape.positions() < 40 {
            return false;
        }
        let (means, levels) = (&shape.means[outline.main], outline.levels[outline.main]);
        let smooth = smoothed(means, shape.frames(RIPPLE.0).ceil() as usize);
        let cutting = (0..means.len()).filter(|at| outline.cutting[*at]);
        let ripple = median(cutting.clone().map(|at| (means[at] - smooth[at]).abs()));
        let load = median(cutting.map(|at| smooth[at].abs() - levels.air));
        outline.steps.len() > 12 && ripple > RIPPLE.1 * load
    }

    /// Learns from the paths how far a cut strays, and how suddenly.
    fn note_surprises(&mut self) {
        let (shape, positions) = (&self.shape, self.shape.positions());
        let (mut surprises, mut furthest) = (vec![0; shape.stretches()], 0);
        let lag = (positions / 16).max(4);
        for (cut, _) in runs(&shape.outline.cutting).filter(|(_, cutting)| *cutting) {
            for warped in &self.warped {
                let path = &warped.path[warped.reaches(cut.start)..warped.reaches(cut.end)];
                for (at, position) in path.iter().enumerate() {
                    let since = at.saturating_sub(lag);
                    let surprise = &mut surprises[shape.stretch(*position)];
                    *surprise = (position - path[since]).abs_diff(at - since).max(*surprise);
                    furthest = furthest.max((position - path[0]).abs_diff(at));
                }
            }
        }
        let band = 3 + ((TIMING_MARGIN * furthest as f32) as usize).max(positions / 12);
        let most = surprises.iter().copied().max().unwrap_or(0);
        let slack = |stretch: usize| {
            let near = surprises.iter().skip(stretch.saturating_sub(1)).take(3);
            let surprise = near.fold(most / 3, |most, surprise| most.max(*surprise));
            let least = 1 + shape.outline.grain + positions / 200;
            (least + (TIMING_MARGIN * surprise as f32) as usize).min(band)
        };
        self.shape.slacks = (0..surprises.len()).map(slack).collect();
        self.shape.band = band;
    }

    fn outlined(&self, examples: &[&Warped]) -> Shape {
        let mut shape = self.shape.clone();
        let mut values = Vec::new();
        for (signal, means) in shape.means.iter_mut().enumerate() {
            for (position, central) in means.iter_mut().enumerate() {
                values.clear();
                values.extend(
                    examples
                        .iter()
                        .filter_map(|e| e.values[signal].get(position)),
                );
                // The mean of the middle ones, so that one example's spike leaves no mark.
                values.sort_by(f32::total_cmp);
                let outer = (values.len() + 1) / 4;
                if !values.is_empty() {
                    *central = mean(&values[outer..values.len() - outer]);
                }
            }
        }
        shape.outline = outline::of(&shape, examples, self.has_tool);
        shape
    }

    /// The shape of the examples that `includes` chooses.
    pub fn shape(&self, includes: impl Fn(usize) -> bool) -> Shape {
        let chosen = self
            .warped
            .iter()
            .enumerate()
            .filter(|(at, _)| includes(*at));
        let examples: Vec<_> = chosen.map(|(_, warped)| warped).collect();
        let mut shape = self.outlined(&examples);
        let wholes: Vec<_> = examples.iter().map(|warped| &warped.whole).collect();
        timing::calibrate(&mut shape, &wholes);
        shape.prepared()
    }

    /// The examples that have a cut much shorter or longer than the others, or a step in one.
    pub fn odd(&self, shape: &Shape) -> impl Iterator<Item = usize> {
        let (outline, main) = (&shape.outline, shape.outline.main);
        let cuts = || runs(&outline.cutting).filter_map(|(cut, cutting)| cutting.then_some(cut));
        let mistiming = |warped: &Warped| {
            let share = |cut: Range<usize>| {
                let frames = warped.reaches(cut.end) - warped.reaches(cut.start);
                (frames.abs_diff(cut.len()).saturating_sub(2 * outline.grain)) as f32
                    / cut.len() as f32
            };
            cuts().map(share).fold(0.0, f32::max)
        };
        let unevenness = |warped: &Warped| {
            let (air, top) = (outline.levels[main].air, outline.levels[main].top);
            let loads = |at: usize| {
                let usual = shape.means[main][at].abs() - air;
                Some((warped.values[main].get(at)?.abs() - air, usual))
            };
            let loads: Vec<_> = cuts().flatten().filter_map(loads).collect();
            let gain = median(loads.iter().map(|(own, usual)| own / usual.max(0.1 * top)));
            let rest: Vec<_> = loads
                .iter()
                .map(|(own, usual)| own - gain * usual)
                .collect();
            let lasting = moving(&rest, 4, |near| median(near.iter().copied()).abs());
            (extremes(&lasting).1 / top).max((gain - 1.0).abs() / 2.0)
        };
        let outliers = |sizes: Vec<f32>, least: f32| {
            let limit = (ODD * median(sizes.iter().copied())).max(least);
            sizes.into_iter().map(move |size| size > limit)
        };
        let examples = || self.warped.iter().filter(|_| outline.has_cuts());
        let mistimed = outliers(examples().map(mistiming).collect(), 0.15);
        let uneven = outliers(examples().map(unevenness).collect(), 0.2);
        let odd = mistimed.zip(uneven).enumerate();
        odd.filter_map(|(at, (mistimed, uneven))| (mistimed || uneven).then_some(at))
    }
}

/// Of the examples of middling length, the one with the least distance to the others.
fn typical<'a>(examples: &'a [Warped], scales: &[Scale]) -> &'a Warped {
    let length = median(examples.iter().map(|example| example.work.len() as f32)) as usize;
    let sketch = |example: &Warped| -> Vec<Vec<f32>> {
        let sketch = |series| frames(series, length.div_ceil(SKETCH));
        example.series().map(sketch).collect()
    };
    let sketches: Vec<_> = examples.iter().map(sketch).collect();
    let mut middling: Vec<_> = (0..examples.len()).collect();
    middling.sort_by_key(|at| examples[*at].work.len().abs_diff(length));
    middling.truncate(examples.len().div_ceil(3).min(12));
    let remoteness = |at: usize| -> f32 {
        let others = sketches.iter();
        let pairs = others.flat_map(|other| sketches[at].iter().zip(other).zip(scales));
        (pairs.map(|((a, b), scale)| dtw::distance(a, b, SKETCH / 10) / scale.span)).sum()
    };
    let ranked = middling.into_iter().map(|at| (remoteness(at), at));
    let nearest = ranked.min_by(|a, b| a.0.total_cmp(&b.0));
    &examples[nearest.map_or(0, |(_, at)| at)]
}
