//! Draws a cut against its reference and its limits.

use takt_wire::{Chart, Evidence, Role, Series, time};

use crate::conditions::Conditions;
use crate::example::Example;
use crate::outline::UNBOUNDED;
use crate::reference::Shape;
use crate::watch::Watch;

/// The reference at a position, and the loads beyond which a cut has gone or a collision begins.
/// A limit that does not hold there is not finite.
pub fn course(shape: &Shape, signal: usize, position: f32, now: &Conditions) -> [f32; 3] {
    let (outline, levels) = (&shape.outline, shape.outline.levels[signal]);
    let expected = shape.means[signal][(position as usize).min(shape.positions() - 1)];
    let step = outline.steps.partition_point(|step| step.end <= position);
    let bound = outline.steps[step.min(outline.last())].bounds[signal];
    let high = match levels.top > 0.0 && bound.peak < UNBOUNDED {
        true => now.ceiling(outline, signal).max(1.2 * bound.peak),
        false => f32::INFINITY,
    };
    let limit = |load: f32| (levels.air + load) * expected.signum();
    [
        expected,
        limit(if bound.low < 0.0 {
            f32::NAN
        } else {
            bound.low * now.lightness()
        }),
        limit(high),
    ]
}

/// `recorded` lacks the very last rows, so the deciding one is given too. Stops are left out.
pub fn of(
    (shape, watch, now): (&Shape, &Watch, &Conditions),
    (signal, name): (usize, &str),
    (recorded, rows, last): (&Example, usize, f32),
) -> Evidence {
    let period = time::to_seconds(shape.period_ns) as f32;
    let end = rows.saturating_sub(1) as f32 * period;
    let sample = |(at, value): (usize, &f32)| ((at * recorded.stride) as f32 * period, *value);
    let measured = recorded.series[signal].iter().enumerate().map(sample);
    let (every, trail) = &watch.trail;
    let step = (every * shape.frame * shape.stride) as f32 * period;
    let line = |which: usize| {
        let point = move |(at, position): (usize, &f32)| {
            (
                at as f32 * step,
                course(shape, signal, *position, now)[which],
            )
        };
        trail.iter().enumerate().map(point)
    };
    let chart = Chart {
        title: format!("{name} against its reference"),
        x_label: "seconds of running".into(),
        y_label: name.into(),
        series: vec![
            Series::new(name, Role::Measured, measured.chain([(end, last)])),
            Series::new("reference", Role::Expected, line(0)),
            Series::new("breakage", Role::Limit, line(1)),
            Series::new("collision", Role::Limit, line(2)),
        ],
        mark: Some(end),
    };
    Evidence {
        charts: vec![chart],
        ..Evidence::default()
    }
}
