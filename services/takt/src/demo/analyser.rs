//! A piece of the wrong grade comes to goods-in, and is sent back.

use std::fs;
use std::path::Path;

use takt_edge::Device;
use takt_simulator::analyser::{Analyser, Scenario, mca_file};
use takt_wire::Finding;

use super::scene::{Happening, Scene, Witness, train};

const STANDARDS: usize = 40;

#[derive(Default)]
pub struct Story {
    released: Vec<String>,
    rejected: Vec<String>,
    undecided: Vec<String>,
}

impl Scene for Story {
    fn asset(&self) -> &'static str {
        "goods-in"
    }

    fn prepare(&self, folder: &Path) -> anyhow::Result<String> {
        let mut table = String::from("file,heat,ti_wt\n");
        for (heat, (spectrum, wt)) in Analyser::standards(1, STANDARDS).iter().enumerate() {
            fs::write(folder.join(format!("heat{heat}.mca")), mca_file(spectrum))?;
            table += &format!("heat{heat}.mca,{heat},{wt}\n");
        }
        let labels = folder.join("standards.csv");
        fs::write(&labels, table)?;
        let options = "--element Ti --target ti_wt --limit 0.1 --group heat --method fit --labels";
        train("element", &folder.join("goods-in"), options, [labels])?;
        Ok("[assets.goods-in.element]\nmodel = 'goods-in'\nmode = 'auto'\n".into())
    }

    fn device(&self, witness: Witness) -> anyhow::Result<Box<dyn Device>> {
        let scenario = Scenario {
            seed: 2,
            every_s: 4.5,
            titanium_in: vec![2],
            hurried: vec![4],
            ..Scenario::default()
        };
        Ok(witness.simulate(|start_ns| Analyser::new(scenario, start_ns)))
    }

    fn tell(&mut self, happening: Happening) -> Option<String> {
        match happening {
            Happening::News(news) => Some(news.text),
            Happening::Verdict(verdict) => {
                let piece = verdict.subject?;
                let line = format!("{}: {piece}: {}", verdict.verdict, verdict.reason);
                self.undecided
                    .extend((verdict.verdict == Finding::Unknown).then_some(piece));
                Some(line)
            }
            Happening::Setpoint(setpoint) => {
                let pieces = match setpoint.name.as_str() {
                    "material_release" => &mut self.released,
                    _ => &mut self.rejected,
                };
                pieces.extend(setpoint.subject.filter(|piece| !pieces.contains(piece)));
                None
            }
        }
    }

    fn ending(&self) -> String {
        let list = |pieces: &[String]| match pieces {
            [] => "none".into(),
            _ => pieces.join(", "),
        };
        format!(
            "released {}; rejected {}; to be measured again: {}.",
            list(&self.released),
            list(&self.rejected),
            list(&self.undecided)
        )
    }
}
