//! `plant.toml`, less what each job declares for itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::topic::check_level;
use takt_wire::{JobSetup, Mode, Setup, time};

use crate::calendar::{Calendar, default_shifts};
use crate::history::Report;
use crate::storage::{ArchiveSettings, ArchiveTable, S3};
use crate::{Broker, Console, Document, Http, Kafka, Mqtt};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Head {
    /// The plant's name in MQTT and Kafka topics.
    #[serde(default = "default_site")]
    site: String,
    /// The folder of the journal, and by default of the archive.
    #[serde(default = "default_data_dir")]
    data_dir: PathBuf,
    /// The most that the journal keeps of each of readings, results and dead letters.
    #[serde(default = "journal_mb")]
    journal_mb: u32,
    #[serde(default)]
    mqtt: Mqtt,
    kafka: Option<Kafka>,
    #[serde(default)]
    http: Http,
    #[serde(default)]
    console: Console,
    /// The plant's time zone, such as `Europe/Berlin`. By default this machine's.
    time_zone: Option<String>,
    /// Each shift's name and hours. By default `early = "06:00-14:00"`, `late = "14:00-22:00"` and
    /// `night = "22:00-06:00"`.
    #[serde(default = "default_shifts")]
    shifts: BTreeMap<String, String>,
    #[serde(default)]
    archive: ArchiveTable,
    #[serde(default)]
    s3: S3,
}

pub fn default_site() -> String {
    "plant".into()
}

pub fn default_data_dir() -> PathBuf {
    "data".into()
}

fn journal_mb() -> u32 {
    1024
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AssetSettings {
    /// Other assets whose readings this asset's jobs get too. Those need no jobs of their own.
    #[serde(default)]
    pub also_reads: Vec<String>,
    #[serde(default)]
    report: Report,
    #[serde(skip)]
    pub setup: Setup,
}

/// What every job's table may hold.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct JobSettings {
    /// The highest mode. A command can lower it, and raise it again this far.
    #[serde(default)]
    pub mode: Mode,
    /// The folder that `takt train` wrote. Without one, every verdict is `unknown`.
    pub model: Option<String>,
    /// A setpoint expires this long after the reading that caused it.
    #[serde(default = "lifetime_s")]
    pub lifetime_s: f64,
}

fn lifetime_s() -> f64 {
    2.0
}

impl JobSettings {
    pub const KEYS: [&str; 3] = ["mode", "model", "lifetime_s"];

    fn read(document: &mut Document<'_>, path: &[&str; 3]) -> Option<JobSetup> {
        let settings: Self = document.read(path, &[])?;
        if !(0.01..=3600.0).contains(&settings.lifetime_s) {
            document.mistake(
                &[&path[..], &["lifetime_s"]].concat(),
                "must be from 0.01 to 3600",
            );
        }
        Some(JobSetup {
            job: path[2].into(),
            model: settings.model.unwrap_or_default(),
            mode: settings.mode.to_string(),
            lifetime_ns: time::from_seconds(settings.lifetime_s),
            ..JobSetup::default()
        })
    }
}

/// A checked `plant.toml`.
#[derive(Clone)]
pub struct Plant {
    pub site: String,
    /// The folder that the file's paths are relative to.
    pub folder: PathBuf,
    pub data_dir: PathBuf,
    pub journal_bytes: u64,
    pub broker: Broker,
    pub kafka: Option<Kafka>,
    pub http: Http,
    pub console: Console,
    pub calendar: Calendar,
    pub archive: ArchiveSettings,
    pub s3: S3,
    pub assets: BTreeMap<String, AssetSettings>,
}

impl Plant {
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(Head)
    }

    /// `complete` checks the table of one of `jobs`, and fills in its settings and model version.
    pub fn read(
        document: &mut Document<'_>,
        jobs: &[&str],
        mut complete: impl FnMut(&mut Document<'_>, &[&str], &mut JobSetup),
    ) -> Option<Self> {
        let names = document.keys(&["assets"]);
        if names.is_empty() {
            document.mistake(
                &["assets"],
                "there is none; add a table like [assets.lathe1.breakage]",
            );
        }
        let mut assets = BTreeMap::new();
        for name in &names {
            let path = ["assets", name];
            document.check(&path, check_level(name));
            let mut asset: AssetSettings = document.read(&path, jobs).unwrap_or_default();
            asset.report.check(document, name);
            for other in asset
                .also_reads
                .iter()
                .filter(|o| *o == name || !names.contains(o))
            {
                let message = format!("{other:?} is not another asset of this file");
                document.mistake(&["assets", name, "also_reads"], message);
            }
            for job in document
                .keys(&path)
                .iter()
                .filter(|key| jobs.contains(&key.as_str()))
            {
                let path = ["assets", name, job];
                if let Some(mut setup) = JobSettings::read(document, &path) {
                    complete(document, &path, &mut setup);
                    asset.setup.jobs.push(setup);
                }
            }
            assets.insert(name.clone(), asset);
        }
        let mut head: Head = document.read(&[], &["assets"])?;
        document.check(&["site"], check_level(&head.site));
        if head.journal_mb == 0 {
            document.mistake(&["journal_mb"], "must be at least 1");
        }
        if let Some(kafka) = &mut head.kafka {
            kafka.check(document);
            if head
                .site
                .contains(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))
            {
                document.mistake(
                    &["site"],
                    "Kafka's topics allow only A-Z, a-z, 0-9, - and _",
                );
            }
        }
        let (data_dir, s3) = (document.resolve(head.data_dir), head.s3.checked(document));
        let archive = head.archive.checked(document, &data_dir, &s3);
        let calendar = Calendar::read(document, head.time_zone.as_deref(), &head.shifts);
        if head.mqtt.listen.is_some_and(|at| !at.ip().is_loopback()) {
            forbid_auto(document, &assets);
        }
        Some(Self {
            broker: head.mqtt.broker(document)?,
            site: head.site,
            folder: document.resolve(""),
            data_dir,
            calendar: calendar?,
            archive: archive?,
            s3,
            journal_bytes: u64::from(head.journal_mb) << 20,
            kafka: head.kafka,
            http: head.http,
            console: Console {
                users_file: document.resolve(head.console.users_file),
                ..head.console
            },
            assets,
        })
    }
}

/// Whoever can log in to the embedded broker can publish any setpoint.
fn forbid_auto(document: &mut Document<'_>, assets: &BTreeMap<String, AssetSettings>) {
    let why = "cannot be `auto` while the embedded broker listens beyond loopback, where any of \
               its clients could publish a setpoint; set `url` under [mqtt] to a broker with an ACL";
    for (asset, settings) in assets {
        for setup in settings
            .setup
            .jobs
            .iter()
            .filter(|it| it.ceiling() == Mode::Auto)
        {
            document.mistake(&["assets", asset, &setup.job, "mode"], why);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Breakage {
        signals: Vec<String>,
    }

    fn load(bytes: impl AsRef<[u8]>) -> Result<Plant, Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("plant.toml");
        std::fs::write(&file, bytes).unwrap();
        let complete = |document: &mut Document<'_>, path: &[&str], setup: &mut JobSetup| {
            let own = document.read::<Breakage>(path, &JobSettings::KEYS);
            setup.settings = own.map(|own| own.signals.join(",")).unwrap_or_default();
        };
        Document::load(&file, |document| {
            Plant::read(document, &["breakage"], complete)
        })
        .map_err(|e| {
            let prefix = format!("{}:", file.display());
            e.to_string()
                .lines()
                .map(|line| line.replace(&prefix, ""))
                .collect()
        })
    }

    const SMALLEST: &str = "[assets.lathe1.breakage]\nsignals = ['load']\n";

    #[test]
    fn the_defaults_are_loopback_and_advisory() {
        let plant = load(SMALLEST).unwrap();
        assert!(plant.broker.embedded.unwrap().ip().is_loopback());
        assert!(plant.http.listen.ip().is_loopback());
        let setup = &plant.assets["lathe1"].setup.jobs[0];
        assert_eq!(
            (setup.mode.as_str(), setup.settings.as_str()),
            ("advisory", "load")
        );
    }

    #[test]
    fn every_mistake_is_reported_once_with_its_line() {
        let text = "site = 'a/b'\ndata_folder = 'x'\n[mqtt]\nlisten = '0.0.0.0:1883'\n[kafka]\n\
                    brokers = 7\n[assets.lathe1.breakage]\nsignal = ['load']\nmode = 'on'\n\
                    [assets.lathe2.brakage]\n[assets.lathe3]\nalso_reads = ['oven']\nbreakage = 1\n";
        let expected = [
            "1: site: \"a/b\" cannot be part of an MQTT topic",
            "2: data_folder: unknown key `data_folder`",
            "4: mqtt.listen: the embedded broker has no access control",
            "6: kafka.brokers: invalid type: integer `7`",
            "7: assets.lathe1.breakage: missing key `signals`",
            "8: assets.lathe1.breakage.signal: unknown key `signal`, expected `signals`, `mode`",
            "9: assets.lathe1.breakage.mode: unknown variant `on`",
            "10: assets.lathe2.brakage: unknown key `brakage`, expected `also_reads` or `report`, `breakage`",
            "12: assets.lathe3.also_reads: \"oven\" is not another asset",
            "13: assets.lathe3.breakage: must be a table",
        ];
        let mistakes = load(text).err().unwrap();
        assert_eq!(mistakes.len(), expected.len(), "{mistakes:#?}");
        for (mistake, start) in mistakes.iter().zip(expected) {
            assert!(mistake.starts_with(start), "{mistakes:#?}");
        }
    }

    #[test]
    fn a_file_saved_by_notepad_reads_like_a_clean_one() {
        let text = format!("\u{feff}{}", SMALLEST.replace('\n', "\r\n"));
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), utf16] {
            assert!(load(bytes).unwrap().assets.contains_key("lathe1"));
        }
    }

    #[test]
    fn a_password_in_a_url_is_refused_and_not_repeated() {
        let text = format!("[mqtt]\nurl = 'mqtt://takt:hunter2@broker'\n{SMALLEST}");
        let mistakes = load(text).err().unwrap().concat();
        assert!(mistakes.contains("password_env") && !mistakes.contains("hunter2"));
    }
}
