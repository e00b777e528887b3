//! A gearbox with a ferrograph on its oil line.
//!
//! The slides are drawings after the textbook shapes of wear particles. They show that the pipeline
//! works, and say nothing about its accuracy on real ferrograms.

use std::f32::consts::TAU;
use std::ops::Range;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::{Image, Reading, time};

use crate::{Machine, News};

/// The time between two slides.
pub const PERIOD_NS: i64 = 2 * time::SECOND;

const WIDTH: usize = 256;
const HEIGHT: usize = 192;

/// The kind of wear that is going on.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Wear {
    /// Fine platelets, chained along the magnet's field.
    Normal,
    /// Long curls, like swarf.
    Cutting,
    /// Large slabs with parallel scores.
    SevereSliding,
    /// Spheres and pitted chunks.
    RollingFatigue,
}

impl Wear {
    pub const ALL: [Self; 4] = [
        Self::Normal,
        Self::Cutting,
        Self::SevereSliding,
        Self::RollingFatigue,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Cutting => "cutting",
            Self::SevereSliding => "severe_sliding",
            Self::RollingFatigue => "rolling_fatigue",
        }
    }
}

/// What befalls a simulated gearbox. It gives a slide every 2 s.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// The same seed gives the same slides.
    pub seed: u64,
    /// The first slide that shows the fault, counted from 1. Left out, the wear stays normal.
    pub fault_from_slide: Option<u32>,
    /// The wear that sets in.
    pub fault: Wear,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: 1,
            fault_from_slide: None,
            fault: Wear::RollingFatigue,
        }
    }
}

/// It gives images, and takes no setpoint.
pub struct Gearbox {
    scenario: Scenario,
    random: ChaCha8Rng,
    next_ns: i64,
    slides: u32,
    news: Vec<News>,
}

impl Gearbox {
    pub fn new(scenario: Scenario, start_ns: i64) -> Self {
        Self {
            random: ChaCha8Rng::seed_from_u64(scenario.seed),
            scenario,
            next_ns: start_ns + PERIOD_NS,
            slides: 0,
            news: Vec::new(),
        }
    }

    /// Draws a slide. Normal particles lie among those of any other wear.
    pub fn slide(&mut self, wear: Wear) -> Image {
        let mut slide = Slide {
            random: &mut self.random,
            light: vec![1.0; WIDTH * HEIGHT],
        };
        for _ in 0..slide.random.random_range(6..11) {
            slide.chain();
        }
        for _ in 0..slide.random.random_range(4..7) {
            match wear {
                Wear::Normal => {}
                Wear::Cutting => slide.curl(),
                Wear::SevereSliding => slide.slab(),
                Wear::RollingFatigue => slide.spall(),
            }
        }
        slide.photograph()
    }
}

struct Slide<'a> {
    random: &'a mut ChaCha8Rng,
    /// The share of the lamp's light that passes each pixel.
    light: Vec<f32>,
}

impl Slide<'_> {
    fn between(&mut self, range: Range<f32>) -> f32 {
        self.random.random_range(range)
    }

    fn somewhere(&mut self) -> (f32, f32) {
        let x = self.between(0.1..0.9) * WIDTH as f32;
        (x, self.between(0.1..0.9) * HEIGHT as f32)
    }

    /// `shape` gives, for an offset from the centre, how far inside it lies and the shade there.
    fn paint(&mut self, (x, y): (f32, f32), reach: f32, shape: impl Fn(f32, f32) -> (f32, f32)) {
        let span = |at: f32, end| (at - reach) as usize..((at + reach + 2.0) as usize).min(end);
        for row in span(y, HEIGHT) {
            for column in span(x, WIDTH) {
                let (inside, shade) = shape(column as f32 - x, row as f32 - y);
                let light = &mut self.light[row * WIDTH + column];
                *light += (inside + 0.5).clamp(0.0, 1.0) * (shade - *light);
            }
        }
    }

    fn dot(&mut self, centre: (f32, f32), radius: f32, shade: f32) {
        self.paint(centre, radius + 1.0, |x, y| (radius - x.hypot(y), shade));
    }

    fn chain(&mut self) {
        let (x, y) = self.somewhere();
        for link in -10..self.random.random_range(2..12) {
            let centre = (x + self.between(-1.5..1.5), y + 4.0 * link as f32);
            let (radius, shade) = (self.between(0.6..1.9), self.between(0.25..0.55));
            self.dot(centre, radius, shade);
        }
    }

    fn curl(&mut self) {
        let (mut at, mut heading) = (self.somewhere(), self.between(0.0..TAU));
        let (bend, radius) = (self.between(0.02..0.05), self.between(1.2..2.0));
        for step in 0..self.random.random_range(70..120) {
            heading += bend * (1.0 + step as f32 / 60.0);
            at = (at.0 + heading.cos(), at.1 + heading.sin());
            self.dot(at, radius, 0.15);
        }
    }

    fn slab(&mut self) {
        let (centre, (sin, cos)) = (self.somewhere(), self.between(0.0..TAU).sin_cos());
        let (length, width) = (self.between(20.0..32.0), self.between(9.0..15.0));
        let (taper, pitch) = (self.between(-0.2..0.2), self.between(1.0..1.4));
        self.paint(centre, length + 2.0 * width, |x, y| {
            let (along, across) = (x * cos + y * sin, y * cos - x * sin);
            let inside = (length - along.abs()).min(width + taper * along - across.abs());
            (inside, 0.35 + 0.2 * (pitch * across).sin())
        });
    }

    fn spall(&mut self) {
        let (centre, radius) = (self.somewhere(), self.between(9.0..15.0));
        let turn = self.between(0.0..TAU);
        self.paint(centre, 1.4 * radius, |x, y| {
            let angle = y.atan2(x) + turn;
            let edge = radius * (1.0 + 0.2 * (3.0 * angle).sin() + 0.1 * (7.0 * angle).cos());
            (edge - x.hypot(y), 0.2)
        });
        for _ in 0..4 {
            let pit = [centre.0, centre.1].map(|at| at + radius * self.between(-0.5..0.5));
            self.dot(pit.into(), 1.2, 0.7);
        }
        let (sphere, radius) = (self.somewhere(), self.between(4.0..7.0));
        self.dot(sphere, radius, 0.1);
        self.dot(sphere, radius / 4.0, 0.9);
    }

    /// Under an uneven lamp, with a noisy camera.
    fn photograph(mut self) -> Image {
        let (lamp, brightness) = (self.somewhere(), self.between(170.0..235.0));
        let pixel = |at: usize| {
            let (x, y) = ((at % WIDTH) as f32 - lamp.0, (at / WIDTH) as f32 - lamp.1);
            let lit = brightness * (1.0 - 0.35 * (x * x + y * y) / (WIDTH * WIDTH) as f32);
            (lit * self.light[at] + self.between(-3.0..3.0)) as u8
        };
        Image {
            width: WIDTH as u32,
            height: HEIGHT as u32,
            pixels: (0..WIDTH * HEIGHT).map(pixel).collect(),
            ..Image::default()
        }
    }
}

impl Machine for Gearbox {
    fn advance(&mut self, until_ns: i64) -> Reading {
        let mut reading = Reading::default();
        while self.next_ns <= until_ns {
            let time_ns = self.next_ns;
            self.slides += 1;
            let wear = match self.scenario.fault_from_slide {
                Some(first) if first <= self.slides => self.scenario.fault,
                _ => Wear::Normal,
            };
            if self.scenario.fault_from_slide == Some(self.slides) {
                let text = format!("{} wear sets in", wear.name().replace('_', " "));
                self.news.push(News { time_ns, text });
            }
            reading.images.push(Image {
                time_ns,
                file: format!("slide-{}", self.slides),
                ..self.slide(wear)
            });
            self.next_ns += PERIOD_NS;
        }
        reading
    }

    fn apply(&mut self, name: &str, _: f64, _: Option<&str>) -> Result<f64, String> {
        Err(format!("a gearbox takes no setpoint, so not {name}"))
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_particles_appear_from_the_slide_that_the_scenario_names() {
        let scenario = Scenario {
            fault_from_slide: Some(3),
            ..Scenario::default()
        };
        let mut gearbox = Gearbox::new(scenario, 0);
        let slides = gearbox.advance(4 * PERIOD_NS).images;
        let dark = |slide: &Image| slide.pixels.iter().filter(|level| **level < 60).count() > 800;
        let faulty: Vec<_> = slides.iter().map(dark).collect();
        assert_eq!(faulty, [false, false, true, true]);
        assert_eq!(gearbox.news()[0].time_ns, slides[2].time_ns);
    }
}
