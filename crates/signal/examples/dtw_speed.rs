//! The Rust side of `tests/bench/dtw.py`: `dtw_speed SERIES WINDOW`.
//!
//! `SERIES` is a text file of two series, a line each. Prints their distance and the best time for
//! it, and the time for a frame when one series is followed through the other.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use takt_signal::dtw::{Costs, Follower, distance};

fn best_seconds(mut work: impl FnMut()) -> f64 {
    let (began, mut best) = (Instant::now(), Duration::MAX);
    while began.elapsed() < Duration::from_secs(1) {
        let start = Instant::now();
        work();
        best = best.min(start.elapsed());
    }
    best.as_secs_f64()
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, window] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: dtw_speed SERIES WINDOW".into());
    };
    let window: usize = window.parse()?;
    let text = std::fs::read_to_string(path)?;
    let series = text
        .lines()
        .map(|line| line.split(' ').map(str::parse).collect());
    let series: Vec<Vec<f32>> = series.collect::<Result<_, _>>()?;
    let [a, b] = &series[..] else {
        return Err("the file must have two lines".into());
    };
    let whole = best_seconds(|| _ = black_box(distance(black_box(a), b, window)));
    let costs = Costs {
        reference: &series[..1],
        weights: &[1.0],
        tolerance: 0.0,
        penalty: 0.15,
    };
    let followed = best_seconds(|| {
        let mut follower = Follower::new(a.len(), |at| at as f32);
        for (at, value) in b.iter().enumerate() {
            black_box(follower.step(costs, &[*value], at.saturating_sub(window)..at + window));
        }
    });
    let (distance, frame) = (distance(a, b, window), followed / b.len() as f64);
    println!(r#"{{"distance": {distance}, "seconds": {whole}, "frame_seconds": {frame}}}"#);
    Ok(())
}
