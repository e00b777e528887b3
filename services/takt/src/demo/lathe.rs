//! A tool breaks, and the lathe is held.

use std::path::Path;

use takt_edge::Device;
use takt_simulator::lathe::{Lathe, PERIOD_NS, Scenario};
use takt_telemetry::clock;
use takt_wire::{Finding, time};

use super::scene::{Happening, Scene, Witness, train, write_recording};

const GOOD_CYCLES: usize = 30;

#[derive(Default)]
pub struct Story {
    good: usize,
    /// The lathe's first news is of the break.
    broke_ns: Option<i64>,
    /// The times of the deciding sample, and of the hold's arrival.
    decided_ns: Option<i64>,
    held_ns: Option<i64>,
    holds: Vec<String>,
}

impl Scene for Story {
    fn asset(&self) -> &'static str {
        "lathe1"
    }

    fn prepare(&self, folder: &Path) -> anyhow::Result<String> {
        let mut lathe = Lathe::new(Scenario::default(), 0);
        let files: Vec<_> = (0..GOOD_CYCLES)
            .map(|cycle| folder.join(format!("cycle{cycle}.csv")))
            .collect();
        files
            .iter()
            .try_for_each(|file| write_recording(file, &lathe.next_cycle()))?;
        let options = "--signal spindle_load --tool-column tool --running running=1 --method dtw";
        train("breakage", &folder.join("lathe1"), options, files)?;
        Ok("[assets.lathe1.breakage]\nmodel = 'lathe1'\nmode = 'auto'\n".into())
    }

    fn device(&self, witness: Witness) -> anyhow::Result<Box<dyn Device>> {
        let scenario = Scenario {
            seed: 2,
            break_in_cycle: Some(2),
            ..Scenario::default()
        };
        Ok(witness.simulate(|start_ns| Lathe::new(scenario, start_ns)))
    }

    fn tell(&mut self, happening: Happening) -> Option<String> {
        match happening {
            Happening::News(news) => {
                self.broke_ns.get_or_insert(news.time_ns);
                Some(news.text)
            }
            Happening::Verdict(verdict) => {
                self.good += usize::from(verdict.verdict == Finding::Ok);
                if verdict.verdict == Finding::Alarm {
                    self.decided_ns = self.decided_ns.or(verdict.time.map(time::from_timestamp));
                }
                let routine = verdict.verdict == Finding::Ok && self.broke_ns.is_some();
                (!routine).then(|| format!("{}: {}", verdict.verdict, verdict.reason))
            }
            Happening::Setpoint(hold) if self.holds.contains(&hold.id) => None,
            Happening::Setpoint(hold) => {
                self.held_ns.get_or_insert_with(clock);
                self.holds.push(hold.id);
                Some(format!("{} = {} goes out over MQTT", hold.name, hold.value))
            }
        }
    }

    fn ending(&self) -> String {
        let (good, holds) = (self.good, self.holds.len());
        let counts = format!(
            "{good} good operations, {holds} {}",
            if holds == 1 { "hold" } else { "holds" }
        );
        let (Some(broke_ns), Some(decided_ns), Some(held_ns)) =
            (self.broke_ns, self.decided_ns, self.held_ns)
        else {
            return format!("{counts}.");
        };
        let ms = |ns: i64| time::to_seconds(ns) * 1e3;
        format!(
            "{counts}. The hold came {:.0} ms after the break: {} samples to be sure, then {:.1} ms from the last of them to the setpoint.",
            ms(held_ns - broke_ns),
            (decided_ns - broke_ns) / PERIOD_NS + 1,
            ms(held_ns - decided_ns),
        )
    }
}
