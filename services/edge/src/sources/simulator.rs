//! A simulated machine, run in real time.

use std::time::{Duration, Instant};

use takt_simulator::Machine;

use crate::{Device, Feed, Interests};

/// Short enough that a sample waits for little longer than a real control would take to answer.
const POLL: Duration = Duration::from_millis(5);

pub struct Simulated(Box<dyn FnOnce(i64) -> Box<dyn Machine> + Send>);

impl Simulated {
    /// `start` makes the machine, given the time at which it starts.
    pub fn new(start: impl FnOnce(i64) -> Box<dyn Machine> + Send + 'static) -> Self {
        Self(Box::new(start))
    }
}

impl Device for Simulated {
    fn interests(&self) -> Interests {
        Interests {
            setpoints: vec!["+".into()],
            status: false,
        }
    }

    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        let (start_ns, started) = (takt_telemetry::clock(), Instant::now());
        let mut machine = (self.0)(start_ns);
        while !feed.stopped() {
            let order = feed.wait(POLL);
            let now = Instant::now();
            let reading = machine.advance(start_ns + (now - started).as_nanos() as i64);
            if let Some(order) = order {
                let setpoint = &order.setpoint;
                let outcome =
                    machine.apply(&setpoint.name, setpoint.value, setpoint.subject.as_deref());
                order.answer(outcome);
            }
            feed.send(reading, now);
            for news in machine.news() {
                tracing::info!("{}: {}", feed.source(), news.text);
            }
        }
        Ok(())
    }
}
