//! `edge.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::{Broker, Document, Http, Mistakes, Mqtt};
use takt_wire::topic::check_level;

use crate::Device;
use crate::sources::SourceSettings;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    /// The `site` of `plant.toml`.
    #[serde(default = "takt_settings::default_site")]
    site: String,
    /// The folder of the spool.
    #[serde(default = "takt_settings::default_data_dir")]
    data_dir: PathBuf,
    /// The most that the spool keeps of each source. Beyond it the oldest readings give way to a gap.
    #[serde(default = "spool_mb")]
    spool_mb: u32,
    #[serde(default)]
    mqtt: Mqtt,
    /// Without this table, no HTTP port is opened.
    http: Option<Http>,
    /// Each source has a name of your choice, an `asset`, and one table that says what it reads.
    #[serde(default)]
    sources: BTreeMap<String, SourceSettings>,
}

fn spool_mb() -> u32 {
    1024
}

pub struct Source {
    pub name: String,
    pub asset: String,
    pub device: Box<dyn Device>,
}

/// A checked `edge.toml`.
pub struct Edge {
    pub site: String,
    pub data_dir: PathBuf,
    pub spool_bytes: u64,
    pub broker: Broker,
    pub http: Option<Http>,
    pub sources: Vec<Source>,
}

impl Edge {
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(File)
    }

    pub fn load(file: &Path) -> Result<Self, Mistakes> {
        Document::load(file, |document| {
            let file: File = document.read(&[], &[])?;
            document.check(&["site"], check_level(&file.site));
            if file.spool_mb == 0 {
                document.mistake(&["spool_mb"], "must be at least 1");
            }
            if file.mqtt.listen.is_some() {
                document.mistake(
                    &["mqtt", "listen"],
                    "takt-edge has no broker of its own: give `url`",
                );
            }
            if document.keys(&["sources"]).is_empty() {
                document.mistake(
                    &["sources"],
                    "there is none; add a table like [sources.lathe1]",
                );
            }
            let open = |(name, settings): (String, SourceSettings)| settings.open(document, name);
            let sources = file.sources.into_iter().filter_map(open).collect();
            Some(Self {
                broker: file.mqtt.broker(document)?,
                site: file.site,
                data_dir: document.resolve(file.data_dir),
                spool_bytes: u64::from(file.spool_mb) << 20,
                http: file.http,
                sources,
            })
        })
    }
}
