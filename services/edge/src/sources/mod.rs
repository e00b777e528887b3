//! What a source can read.

mod daq;
pub(crate) mod dp5;
mod files;
pub(crate) mod focas;
mod folder;
mod held;
pub(crate) mod opcua;
pub(crate) mod shdr;
mod simulator;

use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Context;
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
    /// A FANUC control.
    focas: Option<focas::Settings>,
    /// An MTConnect adapter.
    shdr: Option<shdr::Settings>,
    /// A data acquisition device of NI's.
    daqmx: Option<daq::daqmx::Settings>,
    /// A sensor or converter of Linux's Industrial I/O.
    iio: Option<daq::iio::Settings>,
    /// Raw interleaved samples from a pipe.
    pcm: Option<daq::pcm::Settings>,
    /// An Amptek DP5, PX5 or X-123, over UDP.
    dp5: Option<dp5::Settings>,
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
        let table = |key| ["sources", &name, key];
        let devices: [Option<Box<dyn Device>>; _] = [
            self.focas.map(|own| own.open(document, &table("focas"))),
            self.shdr.map(|own| own.open(document, &table("shdr"))),
            self.daqmx.map(|own| own.open(document, &table("daqmx"))),
            self.iio.map(|own| own.open(document, &table("iio"))),
            self.pcm.map(|own| own.open(document, &table("pcm"))),
            self.dp5.map(|own| own.open(document, &table("dp5"))),
            self.files.map(|own| own.open(document, &table("files"))),
            self.folder.map(|own| own.open(document, &table("folder"))),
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

/// Notes a mistake if the key's value is out of range.
fn within(
    document: &mut Document<'_>,
    table: &[&str],
    key: &str,
    value: f64,
    range: RangeInclusive<f64>,
) {
    if !range.contains(&value) {
        let mistake = format!("{value} is not within {} to {}", range.start(), range.end());
        document.mistake(&[table, &[key]].concat(), mistake);
    }
}

/// A bare name is left for the system's loader to find.
fn library_path(document: &Document<'_>, library: &Path) -> PathBuf {
    match library.components().count() {
        1 => library.into(),
        _ => document.resolve(library),
    }
}

fn socket_address(host: &str, port: u16) -> anyhow::Result<SocketAddr> {
    let addresses = (host, port).to_socket_addrs()?;
    // Devices seldom listen on IPv6.
    let first = addresses.min_by_key(SocketAddr::is_ipv6);
    first.context("the name has no address")
}
