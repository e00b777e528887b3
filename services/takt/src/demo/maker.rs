//! Tobacco batches and filter trays change, and the target weight is steered against them.

use std::path::Path;

use takt_edge::Device;
use takt_simulator::maker::{DRAW_RESISTANCE, HANDLE, JOINS, LABORATORY, Maker, Process, Scenario};

use super::opcua::{self, Nodes};
use super::scene::{Happening, Scene, Witness, train, write_recording};

const HISTORY_STEPS: usize = 2000;

fn scenario(seed: u64) -> Scenario {
    Scenario {
        seed,
        speed: 100.0,
        batch_minutes: 8.0,
        stops_per_hour: 1.5,
        ..Scenario::default()
    }
}

/// Differences from the target.
#[derive(Default)]
struct Errors {
    steered: Vec<f64>,
    unsteered: Vec<f64>,
}

pub struct Story {
    /// The same maker with the same tobacco and filters, whose target weight nobody touches.
    twin: Process,
    errors: Errors,
    /// How many of the errors have been told.
    told: usize,
    weight_mg: Option<f64>,
    hold: Option<String>,
}

impl Default for Story {
    fn default() -> Self {
        Self {
            twin: Process::new(&scenario(2)),
            errors: Errors::default(),
            told: 0,
            weight_mg: None,
            hold: None,
        }
    }
}

impl Scene for Story {
    fn asset(&self) -> &'static str {
        "maker1"
    }

    fn prepare(&self, folder: &Path) -> anyhow::Result<String> {
        let file = folder.join("maker-history.csv");
        write_recording(
            &file,
            &Maker::new(scenario(1), 0).step_test(HISTORY_STEPS, 8.0, 20),
        )?;
        let options = format!(
            "--target draw_resistance --manipulated target_weight --ignore lab_draw_resistance \
             --method linear --join {}",
            JOINS.join(" --join ")
        );
        train("control", &folder.join("maker1"), &options, [file])?;
        Ok(format!(
            "[assets.maker1.control]\nmodel = 'maker1'\nmode = 'auto'\n\
             target = {DRAW_RESISTANCE:?}\ntolerance = 12.0\nmin = 630.0\nmax = 740.0\nmax_step = 4.0\n"
        ))
    }

    fn device(&self, witness: Witness) -> anyhow::Result<Box<dyn Device>> {
        let columns = Maker::new(scenario(2), 0).step_test(1, 0.0, 1).columns;
        let names = columns.into_iter().map(|column| column.name);
        let (events, tags) = names.partition(|name| name == LABORATORY);
        let nodes = Nodes {
            tags,
            period_ns: scenario(2).period_ns(),
            events,
            setpoint: HANDLE,
            limits: 630.0..=740.0,
        };
        opcua::serve(&nodes, |start_ns| {
            witness.watch(Maker::new(scenario(2), start_ns))
        })
    }

    fn tell(&mut self, happening: Happening) -> Option<String> {
        match happening {
            Happening::News(news) => {
                let since = std::mem::replace(&mut self.told, self.errors.steered.len());
                let mean = |errors: &[f64]| {
                    DRAW_RESISTANCE
                        + errors[since..].iter().sum::<f64>() / (self.told - since) as f64
                };
                Some(match self.weight_mg.filter(|_| self.told > since + 10) {
                    Some(weight_mg) => format!(
                        "{}. Until now: draw resistance {:.1} (unsteered {:.1}), target weight {weight_mg:.0} mg",
                        news.text,
                        mean(&self.errors.steered),
                        mean(&self.errors.unsteered),
                    ),
                    None => news.text,
                })
            }
            Happening::Verdict(verdict) => {
                let twin = self.twin.step();
                let estimate = verdict.details.get("estimate").and_then(|it| it.as_f64());
                if let Some(estimate) = estimate.filter(|_| twin.running) {
                    self.errors.steered.push(estimate - DRAW_RESISTANCE);
                    self.errors
                        .unsteered
                        .push(twin.draw_resistance - DRAW_RESISTANCE);
                }
                let hold = verdict.details.get("hold").and_then(|it| it.as_str());
                let held = std::mem::replace(&mut self.hold, hold.map(Into::into));
                match (held, hold) {
                    (None, Some(hold)) => Some(format!("holding: {hold}")),
                    (Some(_), None) => Some(format!("the loop is closed on {DRAW_RESISTANCE}")),
                    _ => None,
                }
            }
            Happening::Setpoint(setpoint) => {
                self.weight_mg = Some(setpoint.value);
                None
            }
        }
    }

    fn ending(&self) -> String {
        let Errors { steered, unsteered } = &self.errors;
        let rms = |errors: &[f64]| {
            (errors.iter().map(|it| it * it).sum::<f64>() / errors.len() as f64).sqrt()
        };
        match self.weight_mg {
            None => "the loop has not closed.".into(),
            Some(_) => format!(
                "over {} periods, draw resistance was off by {:.1} mmWG RMS as Takt estimates it. Unsteered, it would have been {:.1}.",
                steered.len(),
                rms(steered),
                rms(unsteered),
            ),
        }
    }
}
