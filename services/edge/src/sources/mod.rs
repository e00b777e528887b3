//! What a source can read.

mod files;
mod folder;
pub(crate) mod opcua;
mod simulator;

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;
pub use simulator::Simulated;
use takt_settings::Document;
use takt_wire::topic::check_level;

use crate::{Device, Source};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceSettings {
    /// The asset of `plant.toml` that the readings belong to.
    asset: String,
    /// Plays recordings, each as one cycle, and then ends.
    files: Option<files::Settings>,
    /// Watches a folder for spectra and images.
    folder: Option<folder::Settings>,
    /// An OPC UA server.
    opcua: Option<opcua::Settings>,
    /// A simulated machine, which also takes its setpoints. Give one of its tables.
    simulator: Option<takt_simulator::Scenario>,
}

impl SourceSettings {
    pub fn open(self, document: &mut Document<'_>, name: String) -> Option<Source> {
        let path = ["sources", &name];
        document.check(&path, check_level(&name));
        document.check(&["sources", &name, "asset"], check_level(&self.asset));
        let devices: [Option<Box<dyn Device>>; _] = [
            self.files
                .map(|files| files.open(document, &["sources", &name, "files"])),
            self.folder
                .map(|folder| folder.open(document, &["sources", &name, "folder"])),
            self.opcua
                .map(|opcua| opcua.open(document, &["sources", &name, "opcua"])),
            self.simulator
                .map(|scenario| Box::new(Simulated::new(|start_ns| scenario.start(start_ns))) as _),
        ];
        let mut devices = devices.into_iter().flatten();
        let device = devices.next().filter(|_| devices.next().is_none());
        let device = document.check(
            &path,
            device.ok_or("needs exactly one table that says what it reads"),
        )?;
        Some(Source {
            name,
            asset: self.asset,
            device,
        })
    }
}

/// Notes a mistake if the key's value is out of range, and gives one that is not.
fn within(
    document: &mut Document<'_>,
    table: &[&str],
    key: &str,
    value: f64,
    range: RangeInclusive<f64>,
) -> f64 {
    if range.contains(&value) {
        return value;
    }
    let (least, most) = range.into_inner();
    let mistake = format!("{value} is not within {least} to {most}");
    document.mistake(&[table, &[key]].concat(), mistake);
    least
}
