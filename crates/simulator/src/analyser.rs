//! A goods-in bench: pieces of stainless steel pass under an XRF analyser, one after another.

mod instrument;

use std::collections::VecDeque;

pub use instrument::{Instrument, Steel, mca_file};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::{Reading, Spectrum, time};

use crate::{Machine, News};

/// The bench holds no more pieces than this; older ones go into quarantine.
const MAX_WAITING: usize = 64;

/// What comes to a simulated XRF analyser. Its pieces are named `P-1`, `P-2` and so on.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// The same seed gives the same readings.
    pub seed: u64,
    /// The seconds from one piece to the next, at least 0.1.
    pub every_s: f64,
    /// The pieces that are of a grade with titanium, counted from 1. The others have a trace.
    pub titanium_in: Vec<u32>,
    /// How much titanium those have, in wt%.
    pub titanium_wt: f64,
    /// The pieces that are taken away after a hundredth of the counting time.
    pub hurried: Vec<u32>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: 1,
            every_s: 4.0,
            titanium_in: vec![3],
            titanium_wt: 0.42,
            hurried: Vec::new(),
        }
    }
}

/// It gives one spectrum a piece, and takes the setpoints `material_release` and `material_reject`.
pub struct Analyser {
    scenario: Scenario,
    random: ChaCha8Rng,
    period_ns: i64,
    next_ns: i64,
    now_ns: i64,
    pieces: u32,
    waiting: VecDeque<String>,
    news: Vec<News>,
}

impl Analyser {
    /// Its first spectrum comes one period after the start.
    pub fn new(scenario: Scenario, start_ns: i64) -> Self {
        let period_ns = time::from_seconds(scenario.every_s.clamp(0.0, 1e6).max(0.1));
        Self {
            random: ChaCha8Rng::seed_from_u64(scenario.seed),
            scenario,
            period_ns,
            next_ns: start_ns + period_ns,
            now_ns: start_ns,
            pieces: 0,
            waiting: VecDeque::new(),
            news: Vec::new(),
        }
    }

    /// Spectra to train on, each with its titanium in wt%. Half of them have only a trace.
    pub fn standards(seed: u64, count: usize) -> Vec<(Spectrum, f64)> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let standard = |index: usize| {
            let wt = random.random_range(if index.is_multiple_of(2) {
                0.0..0.02
            } else {
                0.03..0.7
            });
            let steel = Steel::stainless(wt, &mut random);
            (Instrument::default().measure(Some(&steel), &mut random), wt)
        };
        (0..count).map(standard).collect()
    }

    fn next_piece(&mut self) -> Spectrum {
        self.pieces += 1;
        let (sample, time_ns) = (format!("P-{}", self.pieces), self.next_ns);
        let mut tell = |what: &str| {
            self.news.push(News {
                time_ns,
                text: format!("piece {sample} {what}"),
            })
        };
        let mut wt = self.random.random_range(0.0..0.02);
        if self.scenario.titanium_in.contains(&self.pieces) {
            wt = self.scenario.titanium_wt;
            tell(&format!("is of the wrong grade, with {wt} wt% Ti"));
        }
        let mut instrument = Instrument::default();
        if self.scenario.hurried.contains(&self.pieces) {
            instrument.live_time_s /= 100.0;
            tell("is taken from the analyser too soon");
        }
        self.waiting.truncate(MAX_WAITING - 1);
        self.waiting.push_front(sample.clone());
        let steel = Steel::stainless(wt, &mut self.random);
        Spectrum {
            time_ns,
            sample,
            ..instrument.measure(Some(&steel), &mut self.random)
        }
    }
}

impl Machine for Analyser {
    fn advance(&mut self, until_ns: i64) -> Reading {
        let mut reading = Reading::default();
        while self.next_ns <= until_ns {
            reading.spectra.push(self.next_piece());
            self.next_ns += self.period_ns;
        }
        self.now_ns = until_ns;
        reading
    }

    fn apply(&mut self, name: &str, value: f64, subject: Option<&str>) -> Result<f64, String> {
        let fate = match name {
            "material_release" => "goes to the store",
            "material_reject" => "goes back to the supplier",
            _ => return Err(format!("the analyser has no setpoint {name:?}")),
        };
        let subject = subject.unwrap_or_default();
        let place = self.waiting.iter().position(|piece| piece == subject);
        self.waiting
            .remove(place.ok_or_else(|| format!("no piece {subject:?} is waiting"))?);
        self.news.push(News {
            time_ns: self.now_ns,
            text: format!("piece {subject} {fate}"),
        });
        Ok(value)
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spectra_do_not_depend_on_how_often_it_is_asked() {
        let [mut often, mut once] = [(); 2].map(|()| Analyser::new(Scenario::default(), 0));
        let stepwise = (1..=13).flat_map(|second| often.advance(second * time::SECOND).spectra);
        let spectra = once.advance(13 * time::SECOND).spectra;
        assert_eq!(stepwise.collect::<Vec<_>>(), spectra);
        let titanium = |piece: usize| spectra[piece].counts[222..229].iter().sum::<f32>();
        assert!(titanium(2) > 2.0 * titanium(0));
    }

    #[test]
    fn only_a_piece_that_waits_can_be_released() {
        let mut analyser = Analyser::new(Scenario::default(), 0);
        analyser.advance(5 * time::SECOND);
        assert!(
            analyser
                .apply("material_release", 1.0, Some("P-2"))
                .is_err()
        );
        assert_eq!(
            analyser.apply("material_release", 1.0, Some("P-1")),
            Ok(1.0)
        );
        assert!(analyser.apply("material_reject", 1.0, Some("P-1")).is_err());
        assert_eq!(analyser.news()[0].text, "piece P-1 goes to the store");
    }
}
