//! `model.json`, whose version is a hash of all else in it and so of the files that it lists.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Error;

pub(crate) const FORMAT: u64 = 1;
pub const NAME: &str = "model.json";
/// How the model was trained, for people.
pub const REPORT: &str = "report.html";
/// What the inputs were like in training, to measure their drift against.
pub const INPUTS: &str = "inputs.json";
/// No decision depends on these, so they are not hashed and may be deleted.
pub(crate) const UNHASHED: [&str; 2] = [REPORT, INPUTS];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u64,
    pub job: String,
    pub version: String,
    pub validation: Value,
    /// The SHA-256 of each file.
    pub files: BTreeMap<String, String>,
    pub parameters: Value,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(NAME);
        let bytes = std::fs::read(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound if !folder.exists() => Error::at(folder, "there is no such folder"),
            ErrorKind::NotFound | ErrorKind::NotADirectory => Error::at(
                folder,
                format!("this is no model folder, since it holds no {NAME}"),
            ),
            _ => Error::at(&path, error),
        })?;
        Self::parse(folder, &bytes)
    }

    pub fn parse(folder: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let path = folder.join(NAME);
        let foreign = |error| Error::at(&path, format!("this is no model of Takt's: {error}"));
        let json: Value = serde_json::from_slice(bytes).map_err(foreign)?;
        if let Some(format) = json["format"].as_u64().filter(|format| *format > FORMAT) {
            let cause = format!(
                "the model has format {format}, and this release reads up to format {FORMAT}; upgrade Takt"
            );
            return Err(Error::at(folder, cause));
        }
        let manifest: Self = serde_json::from_value(json).map_err(foreign)?;
        match manifest.files.keys().find(|name| !is_plain_name(name)) {
            Some(name) => Err(Error::at(&path, format!("{name:?} is no plain file name"))),
            None => Ok(manifest),
        }
    }

    /// The same whatever the order of keys or the white space in the file.
    pub fn content_hash(&self) -> String {
        let mut content = json!([
            self.format,
            self.job,
            self.validation,
            self.files,
            self.parameters
        ]);
        content.sort_all_objects();
        sha256(content.to_string().as_bytes())[..16].into()
    }
}

/// Whether a name stays inside the folder, and is free for a job's file.
pub(crate) fn is_plain_name(name: &str) -> bool {
    let plain = Path::new(name).file_name().is_some_and(|last| last == name);
    plain && name != NAME && !UNHASHED.contains(&name)
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
