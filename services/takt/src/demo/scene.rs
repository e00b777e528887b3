//! What each job brings to the demo, and the help that it gets.

use std::ffi::OsString;
use std::path::Path;

use anyhow::anyhow;
use takt_edge::Device;
use takt_edge::sources::Simulated;
use takt_simulator::{Machine, News};
use takt_wire::{Reading, Samples, Setpoint, Value, Verdict, time};
use tokio::sync::mpsc;

pub enum Happening {
    /// From the simulated machine.
    News(News),
    /// Heard over MQTT.
    Verdict(Verdict),
    Setpoint(Setpoint),
}

/// One machine and its story.
pub trait Scene: Sync {
    fn asset(&self) -> &'static str;

    /// Trains a model somewhere under `folder`, and gives the asset's part of `plant.toml`.
    fn prepare(&self, folder: &Path) -> anyhow::Result<String>;

    fn device(&self, witness: Witness) -> anyhow::Result<Box<dyn Device>>;

    /// The line to print, if this is worth one.
    fn tell(&mut self, happening: Happening) -> Option<String>;

    /// What came of it all, from what was told.
    fn ending(&self) -> String;
}

/// Passes a machine's news on to its scene.
pub struct Witness {
    asset: &'static str,
    happenings: mpsc::Sender<(String, Happening)>,
}

impl Witness {
    pub fn new(asset: &'static str, happenings: mpsc::Sender<(String, Happening)>) -> Self {
        Self { asset, happenings }
    }

    pub fn watch(self, machine: impl Machine + 'static) -> Box<dyn Machine> {
        Box::new(Watched(machine, self))
    }

    /// A device for takt-edge. `start` makes the machine, given the time at which it starts.
    pub fn simulate<M: Machine + 'static>(
        self,
        start: impl FnOnce(i64) -> M + Send + 'static,
    ) -> Box<dyn Device> {
        Box::new(Simulated::new(|start_ns| self.watch(start(start_ns))))
    }
}

struct Watched<M>(M, Witness);

impl<M: Machine> Machine for Watched<M> {
    fn advance(&mut self, until_ns: i64) -> Reading {
        self.0.advance(until_ns)
    }

    fn apply(&mut self, name: &str, value: f64, subject: Option<&str>) -> Result<f64, String> {
        self.0.apply(name, value, subject)
    }

    fn news(&mut self) -> Vec<News> {
        let Witness { asset, happenings } = &self.1;
        let news = self.0.news();
        for item in &news {
            let _ = happenings.try_send(((*asset).into(), Happening::News(item.clone())));
        }
        news
    }
}

/// Runs `takt train JOB --out OUT OPTIONS FILES`. Spaces part the options.
pub fn train(
    job: &str,
    out: &Path,
    options: &str,
    files: impl IntoIterator<Item = impl Into<OsString>>,
) -> anyhow::Result<()> {
    let job = takt_stage::jobs::named(job).map_err(|error| anyhow!(error))?;
    let mut words: Vec<OsString> = vec![job.name.into(), "--out".into(), out.into()];
    words.extend(options.split_whitespace().map(Into::into));
    words.extend(files.into_iter().map(Into::into));
    let options =
        (job.training_options)(clap::Command::new(job.name)).try_get_matches_from(words)?;
    (job.train)(&options, &())
        .map(drop)
        .map_err(|error| anyhow!("{error}"))
}

/// Writes a recording as CSV, with a `time` column.
pub fn write_recording(file: &Path, samples: &Samples) -> anyhow::Result<()> {
    let mut table = csv::Writer::from_path(file)?;
    table.write_field("time")?;
    table.write_record(samples.columns.iter().map(|column| &column.name))?;
    for (row, time_ns) in samples.time_ns.iter().enumerate() {
        table.write_field(time::to_timestamp(*time_ns).to_string())?;
        table.write_record(
            samples
                .columns
                .iter()
                .map(|column| match column.value(row) {
                    Value::Number(number) => number.to_string(),
                    Value::Text(text) => text.into(),
                    Value::Bad => String::new(),
                }),
        )?;
    }
    Ok(table.flush()?)
}
