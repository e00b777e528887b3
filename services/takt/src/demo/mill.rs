//! A cutter wears to its limit, and is changed.

use std::fmt::Write;
use std::path::Path;

use takt_edge::Device;
use takt_simulator::mill::{LIMIT_MM, Mill, Scenario};
use takt_wire::Finding;

use super::scene::{Happening, Scene, Witness, train, write_recording};

const CUTTERS: u64 = 3;
const PASSES: u32 = 10;

#[derive(Default)]
pub struct Story {
    passes: usize,
    changes: Vec<String>,
    /// The estimate that raised the first alarm.
    alarm_mm: Option<f64>,
}

impl Scene for Story {
    fn asset(&self) -> &'static str {
        "mill1"
    }

    fn prepare(&self, folder: &Path) -> anyhow::Result<String> {
        let mut labels = String::from("file,cutter,vb_mm\n");
        for cutter in 1..=CUTTERS {
            let scenario = Scenario {
                seed: 100 + cutter,
                ..Scenario::default()
            };
            let mut mill = Mill::new(scenario, 0);
            for pass in 1..=PASSES {
                let file = format!("cutter{cutter}-pass{pass}.csv");
                write_recording(&folder.join(&file), &mill.next_pass())?;
                writeln!(labels, "{file},{cutter},{}", mill.flank_wear_mm())?;
            }
        }
        let table = folder.join("cutters.csv");
        std::fs::write(&table, labels)?;
        let options =
            format!("--target vb_mm --limit {LIMIT_MM} --group cutter --method features --labels");
        train("wear", &folder.join("mill1"), &options, [table])?;
        Ok("[assets.mill1.wear]\nmodel = 'mill1'\nmode = 'auto'\n".into())
    }

    fn device(&self, witness: Witness) -> anyhow::Result<Box<dyn Device>> {
        Ok(witness.simulate(|start_ns| Mill::new(Scenario::default(), start_ns)))
    }

    fn tell(&mut self, happening: Happening) -> Option<String> {
        match happening {
            Happening::News(news) => Some(news.text),
            Happening::Verdict(verdict) => {
                self.passes += usize::from(verdict.value.is_some());
                if verdict.verdict == Finding::Alarm {
                    self.alarm_mm = self.alarm_mm.or(verdict.value);
                }
                let cuts = verdict.details.get("cuts").and_then(|cuts| cuts.as_u64());
                let routine = verdict.verdict == Finding::Ok && cuts.is_some_and(|n| n % 3 != 1);
                (!routine).then(|| format!("{}: {}", verdict.verdict, verdict.reason))
            }
            Happening::Setpoint(change) if self.changes.contains(&change.id) => None,
            Happening::Setpoint(change) => {
                self.changes.push(change.id);
                Some(format!(
                    "{} = {} goes out over MQTT",
                    change.name, change.value
                ))
            }
        }
    }

    fn ending(&self) -> String {
        let (passes, changes) = (self.passes, self.changes.len());
        match self.alarm_mm {
            Some(wear) => format!(
                "{passes} passes judged. The alarm came at an estimated {wear:.2} mm of wear. Tool changes asked for: {changes}."
            ),
            None => format!("{passes} passes judged, and the cutter is still under its limit."),
        }
    }
}
