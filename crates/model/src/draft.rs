//! Writes a model folder.
//!
//! The folder appears whole or not at all, and nothing is ever deleted but an older model's files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;
use crate::manifest::{self, Manifest};

pub struct Draft {
    manifest: Manifest,
    files: BTreeMap<String, Vec<u8>>,
}

impl Draft {
    /// Fails for parameters that could not be read back, such as those with a NaN in them.
    pub fn new<P: Serialize + DeserializeOwned>(job: &str, parameters: &P) -> Result<Self, Error> {
        let unfit = |error| {
            let cause = format!("training gave parameters that cannot be stored: {error}");
            Error::at(Path::new(manifest::NAME), cause)
        };
        let parameters = to_json(parameters).map_err(unfit)?;
        P::deserialize(&parameters).map_err(unfit)?;
        let manifest = Manifest {
            format: manifest::FORMAT,
            job: job.into(),
            version: String::new(),
            validation: Value::Null,
            files: BTreeMap::new(),
            parameters,
        };
        let files = BTreeMap::new();
        Ok(Self { manifest, files })
    }

    /// The figures that training measured.
    pub fn validation(mut self, figures: &impl Serialize) -> Self {
        self.manifest.validation = to_json(figures).expect("figures have names and numbers");
        self
    }

    pub fn file(mut self, name: &str, bytes: Vec<u8>) -> Self {
        assert!(manifest::is_plain_name(name), "jobs name their own files");
        self.manifest
            .files
            .insert(name.into(), manifest::sha256(&bytes));
        self.files.insert(name.into(), bytes);
        self
    }

    pub fn report(mut self, html: String) -> Self {
        self.files.insert(manifest::REPORT.into(), html.into());
        self
    }

    /// Fails if [`Self::write`] would refuse the place, so that nobody waits for training first.
    pub fn check_place(path: &Path) -> Result<(), Error> {
        older_model(path).map(drop)
    }

    /// Gives the model's version.
    pub fn write(mut self, path: &Path) -> Result<String, Error> {
        let older = older_model(path)?;
        self.manifest.version = self.manifest.content_hash();
        let json = serde_json::to_vec_pretty(&self.manifest).map_err(|e| Error::at(path, e))?;
        self.files.insert(manifest::NAME.into(), json);
        self.publish(path, older)
            .map_err(|error| Error::at(path, format!("the model cannot be written: {error}")))?;
        Ok(self.manifest.version)
    }

    fn publish(&self, path: &Path, older: Option<Manifest>) -> io::Result<()> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(parent)?;
        let mut staged = tempfile::Builder::new()
            .prefix(".takt-")
            .tempdir_in(parent)?;
        for (name, bytes) in &self.files {
            let mut file = File::create(staged.path().join(name))?;
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        File::open(staged.path())?.sync_all()?;
        match older {
            None => fs::rename(staged.path(), &path)?,
            Some(older) => {
                exchange(staged.path(), &path)?;
                // It now holds whatever else the user kept there.
                staged.disable_cleanup(true);
                retire(&older, staged.path(), &path)?;
            }
        }
        File::open(parent)?.sync_all()
    }
}

/// Through text, which keeps an `f32` as short as it is.
fn to_json(value: &impl Serialize) -> serde_json::Result<Value> {
    serde_json::from_slice(&serde_json::to_vec(value)?)
}

/// `None` for a place that is free.
fn older_model(path: &Path) -> Result<Option<Manifest>, Error> {
    let free = match fs::read_dir(path) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    };
    if free {
        return Ok(None);
    }
    Manifest::read(path).map(Some).map_err(|_| {
        let cause = "this exists and is no model that Takt may replace; name a new or empty folder";
        Error::at(path, cause)
    })
}

fn exchange(staged: &Path, path: &Path) -> io::Result<()> {
    renameat_with(CWD, staged, CWD, path, RenameFlags::EXCHANGE).or_else(|_| {
        // Network file systems cannot do it in one step.
        let aside = staged.with_extension("old");
        fs::rename(path, &aside)?;
        fs::rename(staged, path).inspect_err(|_| drop(fs::rename(&aside, path)))?;
        fs::rename(aside, staged)
    })
}

/// Deletes an older model's files, and moves all else to the new folder.
fn retire(older: &Manifest, from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let listed = older.files.keys().map(String::as_str);
        if listed
            .chain([manifest::NAME])
            .chain(manifest::UNHASHED)
            .any(|own| name == own)
        {
            fs::remove_file(from.join(name))?;
        } else if !to.join(&name).exists() {
            fs::rename(from.join(&name), to.join(&name))?;
        }
    }
    fs::remove_dir(from)
}
