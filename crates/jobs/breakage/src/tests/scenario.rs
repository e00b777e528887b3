//! Scripts for the simulator's plain lathe, which the job watches with no model.

use serde_json::{Value, json};
use takt_simulator::shop::{Event, Fault, Setup, What};
use takt_wire::Finding;

use super::rig::on_seeds;
use super::shop_floor::{Floor, Outcome};

/// The plain lathe's operations.
pub const FACING: usize = 0;
pub const ROUGHING: usize = 1;
pub const DRILLING: usize = 2;
pub const TAPPING: usize = 3;
pub const FINISHING: usize = 4;

pub const BREAK: What = What::Fault(Fault::BREAK);

/// A cycle, an operation, the share of its cutting that is done, and what happens then.
pub type Line = (u32, usize, f64, What);

/// Each seed draws other cuts, loads and noise.
pub fn on_every_seed(check: impl Fn(u64)) {
    on_seeds(0..6, check);
}

pub fn scripted(seed: u64, script: impl IntoIterator<Item = Line>) -> Setup {
    let event = |(cycle, operation, at, what)| Event::new(cycle, operation, at, what);
    let mut setup = Setup::plain(seed);
    setup.work[0].script = script.into_iter().map(event).collect();
    setup
}

/// With a load that wanders little, so that a small step in it is plain.
pub fn smooth(mut setup: Setup) -> Setup {
    let operations = &mut setup.work[0].programs[0].operations;
    operations.iter_mut().for_each(|it| it.roughness = 0.01);
    (setup.noise, setup.resolution) = (0.1, 0.1);
    setup
}

/// The drill chips, and takes this many times its load.
pub fn chip(cycle: u32, factor: f64) -> Line {
    (cycle, DRILLING, 0.4, What::Fault(Fault::Chip(factor)))
}

pub fn floor(setup: Setup) -> Floor {
    Floor::new(setup, json!({}))
}

/// Every operation up to the end of a cycle.
pub struct Story(pub Vec<Outcome>);

pub fn story(setup: Setup, cycles: u32) -> Story {
    floor(setup).until(cycles)
}

impl Floor {
    /// Runs on into the pause after this cycle.
    pub fn until(&mut self, cycle: u32) -> Story {
        while self.cnc.cycles() < cycle {
            self.cycle();
        }
        self.pause();
        let (outcomes, strays) = self.outcomes();
        let alarm = strays.iter().find(|said| said.is(Finding::Alarm));
        assert_eq!(alarm, None, "an alarm on no operation");
        Story(outcomes)
    }

    /// Gives the reason if the command is refused.
    pub fn send(&mut self, name: &str, arguments: Value) -> Option<String> {
        let monitor = &mut self.monitor;
        let decision = monitor.trial.command(name, arguments, monitor.now_ns);
        let echo = decision.status.unwrap().commands.pop().unwrap();
        (!echo.accepted).then(|| echo.reason.unwrap_or_default())
    }
}

impl Outcome {
    /// Its alarm's label, or else its last verdict's label or finding.
    pub fn word(&self) -> String {
        let alarm = self.said.iter().find(|said| said.is(Finding::Alarm));
        match alarm.or(self.said.last()) {
            Some(said) if said.label().is_empty() => said.verdict.verdict.to_string(),
            Some(said) => said.label().into(),
            None => "nothing".into(),
        }
    }

    pub fn reason(&self) -> &str {
        &self.said[0].verdict.reason
    }

    pub fn score(&self) -> f64 {
        self.said[0].verdict.score.unwrap()
    }

    /// The good cycles that its operation had been taught by then.
    pub fn taught(&self) -> u64 {
        self.said[0].verdict.details["cycles"].as_u64().unwrap()
    }
}

impl Story {
    /// Those of the first path.
    pub fn cycle(&self, cycle: u32) -> impl Iterator<Item = &Outcome> {
        (self.0.iter()).filter(move |it| (it.truth.path, it.truth.cycle) == (0, cycle))
    }

    pub fn of(&self, cycle: u32, operation: usize) -> &Outcome {
        let found = self.cycle(cycle).find(|it| it.truth.operation == operation);
        found.unwrap()
    }

    #[track_caller]
    pub fn assert_words(&self, cycle: u32, expected: &str) {
        let words: Vec<_> = self.cycle(cycle).map(Outcome::word).collect();
        let told: Vec<_> = self.cycle(cycle).map(Outcome::to_string).collect();
        assert_eq!(words.join(" "), expected, "{told:#?}");
    }

    #[track_caller]
    pub fn assert_all_ok(&self, cycle: u32) {
        self.assert_words(cycle, "ok ok ok ok ok");
    }

    #[track_caller]
    pub fn assert_no_false_alarm(&self) -> &Self {
        for outcome in &self.0 {
            assert_eq!(outcome.false_alarms().count(), 0, "{outcome}");
        }
        self
    }

    /// Its fault has brought an alarm with its own label, and a hold.
    #[track_caller]
    pub fn assert_held(&self, cycle: u32, operation: usize) {
        let outcome = self.of(cycle, operation);
        let alarm = outcome.catch().filter(|alarm| alarm.held_ns.is_some());
        let label = outcome.truth.fault.map(|(fault, _)| fault.label());
        assert!(alarm.is_some(), "{outcome}");
        assert_eq!(alarm.map(|alarm| alarm.label()), label, "{outcome}");
    }
}
