//! Fatigue sets in in a gearbox, and shows in the debris in its oil.

use std::fmt::Write;
use std::path::Path;

use takt_edge::Device;
use takt_formats::image;
use takt_simulator::gearbox::{Gearbox, Scenario, Wear};
use takt_wire::{Finding, Verdict};

use super::scene::{Happening, Scene, Witness, train};

const SLIDES_OF_EACH: usize = 15;
const FAULT_FROM_SLIDE: u32 = 11;

#[derive(Default)]
pub struct Story {
    verdicts: Vec<Verdict>,
}

impl Scene for Story {
    fn asset(&self) -> &'static str {
        "gearbox1"
    }

    fn prepare(&self, folder: &Path) -> anyhow::Result<String> {
        let mut gearbox = Gearbox::new(Scenario::default(), 0);
        let mut labels = String::from("file,wear\n");
        for (number, wear) in Wear::ALL.repeat(SLIDES_OF_EACH).into_iter().enumerate() {
            let file = format!("slide{number}.png");
            std::fs::write(folder.join(&file), image::to_png(&gearbox.slide(wear))?)?;
            writeln!(labels, "{file},{}", wear.name())?;
        }
        let table = folder.join("slides.csv");
        std::fs::write(&table, labels)?;
        let options = "--target wear --method texture --labels";
        train("debris", &folder.join("gearbox1"), options, [table])?;
        Ok("[assets.gearbox1.debris]\nmodel = 'gearbox1'\n".into())
    }

    fn device(&self, witness: Witness) -> anyhow::Result<Box<dyn Device>> {
        let scenario = Scenario {
            seed: 2,
            fault_from_slide: Some(FAULT_FROM_SLIDE),
            ..Scenario::default()
        };
        Ok(witness.simulate(|start_ns| Gearbox::new(scenario, start_ns)))
    }

    fn tell(&mut self, happening: Happening) -> Option<String> {
        match happening {
            Happening::News(news) => Some(news.text),
            Happening::Verdict(verdict) => {
                let routine =
                    (self.verdicts.last()).is_some_and(|last| last.label == verdict.label);
                let line = format!("{}: {}", verdict.verdict, verdict.reason);
                self.verdicts.push(verdict);
                (!routine).then_some(line)
            }
            Happening::Setpoint(_) => None,
        }
    }

    fn ending(&self) -> String {
        let slides = self.verdicts.len();
        let is_alarm = |verdict: &Verdict| verdict.verdict == Finding::Alarm;
        match self.verdicts.iter().position(is_alarm) {
            Some(at) => format!(
                "{slides} drawn slides judged. The fault began with slide {FAULT_FROM_SLIDE}, and the first alarm was for slide {}.",
                at + 1
            ),
            None => format!("{slides} drawn slides judged, and no alarm."),
        }
    }
}
