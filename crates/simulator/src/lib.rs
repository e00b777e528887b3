//! A simulated plant. Every machine is seeded and runs in virtual time.

pub mod analyser;
pub mod gearbox;
pub mod lathe;
pub mod maker;
pub mod mill;

use takt_wire::Reading;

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
