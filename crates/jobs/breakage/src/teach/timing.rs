//! Learns an outline's times by playing its examples through the corridor.

use takt_wire::time;

use crate::conditions::Conditions;
use crate::corridor::Corridor;
use crate::example::Example;
use crate::outline::{Kind, Outline, Spread};
use crate::reference::Shape;
use crate::statistics::{extremes, mean, median, rms};

/// Stock moves the moment at which a tool meets the part by about this much. A few examples may
/// not show that, so it counts as one more of them.
const CONTACT_NS: i64 = 60 * time::MILLISECOND;
/// Any cut may be this share shorter.
const SHORTER: f32 = 0.015;
const MOST_HEADROOM: f32 = 30.0;

/// The standard deviations of a time that are allowed for. Few examples tell little of it.
pub fn margin(examples: usize) -> f32 {
    3.2 + 10.0 / examples as f32
}

/// How one example went.
struct Played {
    has_passed: bool,
    has_risen: bool,
    unexplained: f32,
    entry: f32,
    cut_time: f32,
    /// For each rest that it reached, the frames in it and the overrun of the cut before.
    rests: Vec<Option<(f32, f32)>>,
}

fn play(outline: &Outline, example: &Example) -> Played {
    let mut corridor = Corridor::new(outline, true, false);
    let (mut has_passed, mut entry, mut rests) = (true, 0.0, vec![None; outline.steps.len()]);
    let mut has_risen = false;
    example.rows(|frame, ramping| {
        let gross = corridor.take(outline, frame, &Conditions::plain(ramping));
        has_passed &= gross.is_none_or(|gross| gross.is_rise);
        has_risen |= gross.is_some_and(|gross| gross.is_rise);
        entry += f32::from(!corridor.has_entered());
        for (step, age, overrun) in corridor.rests(outline).filter(|_| has_passed) {
            rests[step] = Some((age, overrun));
        }
        true
    });
    Played {
        has_passed,
        has_risen,
        unexplained: corridor.unexplained,
        entry,
        cut_time: corridor.cut_time.1,
        rests,
    }
}

/// `prior` is the deviation that is presumed, and `least` that which sampling alone brings.
fn spread(times: &[f32], prior: f32, least: f32) -> Spread {
    let mean = mean(times);
    let deviation =
        rms(times.iter().map(|time| time - mean)).hypot(prior / (times.len() as f32).sqrt());
    Spread {
        mean,
        reach: margin(times.len()) * deviation.max(least),
    }
}

fn change_slacks(
    outline: &mut Outline,
    steps: std::ops::Range<usize>,
    change: impl Fn(f32) -> f32,
) {
    for step in &mut outline.steps[steps] {
        if let Kind::Cut { slack, .. } = &mut step.kind {
            *slack = change(*slack);
        }
    }
}

/// Gives each cut whose end shows in every example the slack that their ends need.
fn tighten(outline: &mut Outline, played: &[Played], contact: f32) {
    let (cuts, sampling) = (Vec::from_iter(outline.cuts()), 0.45 * outline.grain as f32);
    for cut in cuts {
        let rests = played.iter().map(|played| played.rests[cut.end]);
        let Some((ages, overruns)) = rests.collect::<Option<(Vec<_>, Vec<_>)>>() else {
            continue;
        };
        let overrun = spread(&overruns, contact, sampling);
        if cut.end == outline.last() {
            outline.ending = Some([overrun, spread(&ages, contact, sampling)]);
        }
        let length = outline.steps[cut.end].start - outline.steps[cut.start].start;
        let needed = overrun.reach - overrun.mean + SHORTER * length;
        change_slacks(outline, cut, |_| needed.max(1.0));
    }
}

/// `examples` are in frames.
pub fn calibrate(shape: &mut Shape, examples: &[&Example]) {
    // Examples that came with no times have no frame to go by.
    let contact = shape
        .frames(CONTACT_NS)
        .min(0.02 * shape.positions() as f32);
    let outline = &mut shape.outline;
    let lengths: Vec<_> = examples.iter().map(|e| e.samples() as f32).collect();
    outline.duration = extremes(&lengths);
    let passing = |outline: &mut Outline| {
        let mut played = Vec::new();
        for _ in 0..4 {
            played = examples
                .iter()
                .map(|example| play(outline, example))
                .collect();
            if played.iter().all(|played: &Played| played.has_passed) {
                break;
            }
            change_slacks(outline, 0..outline.steps.len(), |slack| 2.0 * slack + 1.0);
        }
        played
    };
    let played = passing(outline);
    tighten(outline, &played, contact);
    let played = passing(outline);
    let mut has_risen = played.iter().any(|played| played.has_risen);
    while has_risen && outline.headroom < MOST_HEADROOM {
        outline.headroom = 2.0 * outline.headroom + 0.25;
        has_risen = examples.iter().any(|it| play(outline, it).has_risen);
    }
    outline.headroom *= 2.0;
    let times: Vec<f32> = played.iter().map(|played| played.cut_time).collect();
    let usual = median(times.iter().copied());
    let scatter = margin(times.len()) * rms(times.iter().map(|time| time - usual));
    outline.cut_time = (usual, 0.05 * usual + outline.grain as f32 + scatter);
    outline.unexplained = played.iter().map(|it| it.unexplained).fold(0.0, f32::max);
    outline.entry = extremes(&Vec::from_iter(played.iter().map(|played| played.entry)));
}
