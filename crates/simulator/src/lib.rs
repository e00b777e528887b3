//! A simulated plant. Every machine is seeded and runs in virtual time.

pub mod analyser;
pub mod gearbox;
pub mod lathe;
pub mod maker;
pub mod mill;
pub mod shop;

use takt_wire::Reading;

/// A machine, and what befalls it.
#[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scenario {
    Analyser(analyser::Scenario),
    Gearbox(gearbox::Scenario),
    Lathe(lathe::Scenario),
    Maker(maker::Scenario),
    Mill(mill::Scenario),
}

impl Scenario {
    pub fn start(self, start_ns: i64) -> Box<dyn Machine> {
        match self {
            Self::Analyser(scenario) => Box::new(analyser::Analyser::new(scenario, start_ns)),
            Self::Gearbox(scenario) => Box::new(gearbox::Gearbox::new(scenario, start_ns)),
            Self::Lathe(scenario) => Box::new(lathe::Lathe::new(scenario, start_ns)),
            Self::Maker(scenario) => Box::new(maker::Maker::new(scenario, start_ns)),
            Self::Mill(scenario) => Box::new(mill::Mill::new(scenario, start_ns)),
        }
    }
}

/// A simulated machine, as takt-edge sees it.
///
/// What it measures depends on its seed and on the setpoints it got, not on how often it is asked.
pub trait Machine: Send {
    /// Runs on to `until_ns`, and gives what was measured on the way.
    fn advance(&mut self, until_ns: i64) -> Reading;

    /// Takes a setpoint, and gives the value that now holds or the reason for refusing it.
    fn apply(&mut self, name: &str, value: f64, subject: Option<&str>) -> Result<f64, String>;

    /// What really happened since the last call, as someone beside the machine would tell it.
    fn news(&mut self) -> Vec<News>;
}

/// Something that happened in a machine.
#[derive(Clone, Debug, PartialEq)]
pub struct News {
    pub time_ns: i64,
    pub text: String,
}
