//! Where files are kept, and how long the archive keeps its own.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Document;

/// How every `s3://` store is reached. Secrets are read only by the commands that use a store.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct S3 {
    /// The server, such as `https://minio:9000`. By default `AWS_ENDPOINT_URL`, or else Amazon's.
    pub endpoint: Option<String>,
    /// By default `AWS_REGION`, or else `us-east-1`.
    pub region: Option<String>,
    /// A file that holds the access key's id, in place of `AWS_ACCESS_KEY_ID`.
    pub access_key_file: Option<PathBuf>,
    /// A file that holds the secret key, in place of `AWS_SECRET_ACCESS_KEY`.
    pub secret_key_file: Option<PathBuf>,
    /// PEM certificates to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

impl S3 {
    /// The text is never quoted, since it may hold a password.
    pub fn check_endpoint(endpoint: &str) -> Result<(), &'static str> {
        let url = url::Url::parse(endpoint).ok();
        match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
            None => Err("must look like https://host:9000"),
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("must hold no login: use `access_key_file` and `secret_key_file`")
            }
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn checked(mut self, document: &mut Document<'_>) -> Self {
        if let Some(endpoint) = &self.endpoint {
            document.check(&["s3", "endpoint"], Self::check_endpoint(endpoint));
        }
        let files = [
            &mut self.access_key_file,
            &mut self.secret_key_file,
            &mut self.ca_file,
        ];
        for file in files.into_iter().flatten() {
            *file = document.resolve(&file);
        }
        self
    }
}

/// A folder, or a place in a bucket.
#[derive(Clone, Debug)]
pub enum Location {
    Folder(PathBuf),
    Bucket {
        bucket: String,
        prefix: String,
        s3: S3,
    },
}

impl Location {
    /// `s3://bucket/prefix`, or a path, which is relative to `folder`.
    pub fn parse(text: &str, folder: &Path, s3: &S3) -> Result<Self, String> {
        const FORM: &str = "must be a folder, or look like s3://bucket/prefix";
        let Some((scheme, rest)) = text.split_once("://") else {
            return match text {
                "" => Err(FORM.into()),
                path => Ok(Self::Folder(folder.join(path))),
            };
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if scheme != "s3" || bucket.is_empty() || !bucket.chars().all(plain) {
            return Err(FORM.into());
        }
        Ok(Self::Bucket {
            bucket: bucket.into(),
            prefix: prefix.trim_matches('/').into(),
            s3: s3.clone(),
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(formatter),
            Self::Bucket { bucket, prefix, .. } => write!(formatter, "s3://{bucket}/{prefix}"),
        }
    }
}

/// A table of the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Table {
    Inputs,
    Readings,
    Gaps,
    Operations,
    Verdicts,
    CandidateVerdicts,
    Setpoints,
    Outcomes,
    Applied,
    Commands,
    Answers,
    Labels,
    Statuses,
    ModelSwitches,
    DeadLetters,
    Checkpoints,
}

impl Table {
    /// The days for which a table that grows fast is kept by default. `None` for the others.
    pub fn bulk_days(self) -> Option<f64> {
        match self {
            Self::Inputs | Self::Readings | Self::Checkpoints => Some(90.0),
            Self::DeadLetters => Some(30.0),
            _ => None,
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ArchiveTable {
    /// A folder, or `s3://bucket/prefix`. By default the folder `archive` under `data_dir`.
    store: Option<String>,
    /// The longest that a row waits before it is written.
    #[serde(default = "flush_s")]
    flush_s: f64,
    /// Beyond this size the oldest files give way: first those of the tables that are not
    /// kept for ever by default. By default 20 for a folder, and no limit on S3.
    max_gb: Option<f64>,
    /// For each table, the days for which a file is kept after it was written; `inf` is for ever.
    /// By default 90 for `readings`, `inputs` and `checkpoints`, 30 for `dead_letters`, and for
    /// ever for the rest.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, f64>")]
    keep_days: BTreeMap<Table, f64>,
    /// The steps' memory is archived this often, so that a replay can start there.
    #[serde(default = "checkpoint_s")]
    checkpoint_s: f64,
}

fn flush_s() -> f64 {
    10.0
}

fn checkpoint_s() -> f64 {
    86_400.0
}

impl Default for ArchiveTable {
    fn default() -> Self {
        Self {
            store: None,
            flush_s: flush_s(),
            max_gb: None,
            keep_days: BTreeMap::new(),
            checkpoint_s: checkpoint_s(),
        }
    }
}

/// A checked `[archive]` table.
#[derive(Clone, Debug)]
pub struct ArchiveSettings {
    pub store: Location,
    pub flush: Duration,
    pub max_bytes: Option<u64>,
    pub checkpoint_every: Duration,
    keep_days: BTreeMap<Table, f64>,
}

impl ArchiveSettings {
    /// Infinite for a table that is kept for ever.
    pub fn keep_days(&self, table: Table) -> f64 {
        let set = self.keep_days.get(&table).copied();
        set.or(table.bulk_days()).unwrap_or(f64::INFINITY)
    }
}

impl ArchiveTable {
    pub fn checked(
        self,
        document: &mut Document<'_>,
        data_dir: &Path,
        s3: &S3,
    ) -> Option<ArchiveSettings> {
        for (table, days) in &self.keep_days {
            if !(1.0..).contains(days) {
                let path = ["archive", "keep_days", &table.to_string()];
                document.mistake(&path, "must be at least 1, or inf to keep it for ever");
            }
        }
        if !self.max_gb.is_none_or(|gb| gb > 0.0) {
            let rule = "must be above 0, or inf for no limit";
            document.mistake(&["archive", "max_gb"], rule);
        }
        let mut duration = |key, seconds, least, most| {
            let within = (least..=most).contains(&seconds);
            let duration = within.then(|| Duration::from_secs_f64(seconds));
            let rule = format!("must be from {least} to {most}");
            document.check(&["archive", key], duration.ok_or(rule))
        };
        let flush = duration("flush_s", self.flush_s, 0.1, 600.0);
        let checkpoint_every = duration("checkpoint_s", self.checkpoint_s, 1.0, 86_400.0);
        let store = match &self.store {
            Some(text) => Location::parse(text, &document.resolve(""), s3),
            None => Ok(Location::Folder(data_dir.join("archive"))),
        };
        let store = document.check(&["archive", "store"], store)?;
        let default_gb = matches!(store, Location::Folder(_)).then_some(20.0);
        Some(ArchiveSettings {
            store,
            flush: flush?,
            checkpoint_every: checkpoint_every?,
            max_bytes: self.max_gb.or(default_gb).map(|gb| (gb * 1e9) as u64),
            keep_days: self.keep_days,
        })
    }
}
