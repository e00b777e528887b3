//! The model store: every version, and the ledger of which is to run where.
//!
//! A version is named by its hash, and is checked against it whenever it is read. An entry of the
//! ledger is written only if its number is free, so of two changes at once, the second sees the
//! first. Every call blocks.

mod ledger;
#[cfg(test)]
mod tests;

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use takt_model::{Folder, MANIFEST, REPORT};
use takt_settings::{Location, Plant};
use takt_store::Store;
use takt_wire::time;

pub use ledger::{Action, Entry, Ledger, Standing};

const VERSIONS: &str = "models/versions";
const VERSION_DIGITS: usize = 16;
const LEAST_DIGITS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It may pass.
    #[error(transparent)]
    Store(#[from] takt_store::Error),
    #[error("{store} has no model {version}")]
    Missing { store: String, version: String },
    #[error(transparent)]
    Damaged(#[from] takt_model::Error),
    #[error("{0}")]
    Refused(String),
}

/// A stored version, as `model.json` describes it. Its hashes have not been checked.
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    pub version: String,
    pub job: String,
    /// The figures that training measured.
    pub validation: Value,
    #[serde(skip_deserializing)]
    pub stored: Timestamp,
    #[serde(skip_deserializing)]
    pub bytes: u64,
}

#[derive(Clone)]
pub struct Registry {
    store: Store,
    place: String,
    /// The folder of this site's ledger. Sites share the versions.
    changes: String,
}

fn is_version(text: &str) -> bool {
    let digit = |c: u8| c.is_ascii_digit() || (b'a'..=b'f').contains(&c);
    (LEAST_DIGITS..=VERSION_DIGITS).contains(&text.len()) && text.bytes().all(digit)
}

impl Registry {
    pub fn open(plant: &Plant) -> Result<Self, Error> {
        Self::at(&plant.archive.store, &plant.site)
    }

    pub fn at(location: &Location, site: &str) -> Result<Self, Error> {
        Ok(Self {
            store: Store::open(location)?,
            place: location.to_string(),
            changes: format!("models/changes/{}", takt_store::escape(site)),
        })
    }

    fn missing(&self, version: &str) -> Error {
        Error::Missing {
            store: self.place.clone(),
            version: format!("{version:.64}"),
        }
    }

    fn file(&self, version: &str, name: &str) -> Result<Option<Vec<u8>>, Error> {
        if !is_version(version) {
            return Ok(None);
        }
        let key = format!("{VERSIONS}/{version}/{}", takt_store::escape(name));
        Ok(self.store.get(&key)?.map(Vec::from))
    }

    /// Stores a model, or mends a damaged copy of it. False if it was there, and sound.
    pub fn keep(&self, folder: &Folder) -> Result<bool, Error> {
        match self.fetch(folder.version()) {
            Ok(kept) if kept.contents().count() >= folder.contents().count() => return Ok(false),
            Err(Error::Store(error)) => return Err(error.into()),
            _ => {}
        }
        for (name, bytes) in folder.contents() {
            let (version, name) = (folder.version(), takt_store::escape(name));
            (self.store).put(&format!("{VERSIONS}/{version}/{name}"), bytes.into_owned())?;
        }
        Ok(true)
    }

    pub fn fetch(&self, version: &str) -> Result<Folder, Error> {
        let manifest = (self.file(version, MANIFEST)?).ok_or_else(|| self.missing(version))?;
        let place = format!("{}/{VERSIONS}/{version}", self.place);
        let folder = Folder::assemble(Path::new(&place), &manifest, |n| self.file(version, n))?;
        if folder.version() != version {
            let other = folder.version();
            return Err(Error::Refused(format!("{place} holds version {other}")));
        }
        Ok(folder)
    }

    /// For a store that serves as a cache: deletes the oldest versions until the rest fit.
    pub fn trim(&self, most_bytes: u64) -> Result<(), Error> {
        let mut files = self.store.list(VERSIONS)?;
        files.sort_by_key(|file| std::cmp::Reverse(file.modified_ns));
        let mut bytes = 0;
        for file in files {
            bytes += file.bytes;
            if bytes > most_bytes {
                self.store.delete(&file.key)?;
            }
        }
        Ok(())
    }

    /// The one version that begins with these digits.
    pub fn resolve(&self, digits: &str) -> Result<String, Error> {
        let mut found = self.store.folders(VERSIONS)?;
        found.retain(|version| is_version(digits) && version.starts_with(digits));
        match &found[..] {
            [] => Err(self.missing(digits)),
            [version] => Ok(version.clone()),
            _ => Err(Error::Refused(format!(
                "{digits} could be {}",
                found.join(" or ")
            ))),
        }
    }

    /// Every version, in the order of their names.
    pub fn versions(&self) -> Result<Vec<String>, Error> {
        let mut versions = self.store.folders(VERSIONS)?;
        versions.retain(|version| is_version(version));
        Ok(versions)
    }

    pub fn describe(&self, version: &str) -> Result<Description, Error> {
        let manifest = (self.file(version, MANIFEST)?).ok_or_else(|| self.missing(version))?;
        let described = serde_json::from_slice(&manifest);
        let damaged = |error| Error::Refused(format!("{version}/{MANIFEST} is damaged: {error}"));
        let files = self.store.list(&format!("{VERSIONS}/{version}"))?;
        let stored_ns = files.iter().map(|file| file.modified_ns).max();
        Ok(Description {
            stored: time::to_timestamp(stored_ns.unwrap_or_default()),
            bytes: files.iter().map(|file| file.bytes).sum(),
            ..described.map_err(damaged)?
        })
    }

    /// The page that training wrote, if it is there.
    pub fn report(&self, version: &str) -> Result<Option<Vec<u8>>, Error> {
        self.file(version, REPORT)
    }

    fn entry_key(&self, number: u64) -> String {
        format!("{}/{number:08}.json", self.changes)
    }

    /// The whole ledger. One with a hole is refused, since it would bring back older models.
    pub fn history(&self) -> Result<Ledger, Error> {
        let last = self.store.list(&self.changes)?.pop();
        let mut ledger = Ledger::default();
        self.refresh(&mut ledger)?;
        ledger.read_at = ledger.next_number();
        let next = self.entry_key(ledger.read_at);
        match last {
            Some(last) if last.key > next && last.key.len() == next.len() => Err(Error::Refused(
                format!("{}/{next} is missing; restore it", self.place),
            )),
            _ => Ok(ledger),
        }
    }

    /// Reads the entries that have come since.
    pub fn refresh(&self, ledger: &mut Ledger) -> Result<(), Error> {
        loop {
            let key = self.entry_key(ledger.next_number());
            let Some(bytes) = self.store.get(&key)? else {
                return Ok(());
            };
            let unreadable = |why| Error::Refused(format!("{}/{key}: {why}", self.place));
            ledger.push(Entry::parse(&bytes).map_err(unreadable)?);
        }
    }

    /// Adds the entry that `propose` makes of the latest ledger, if it makes one.
    pub fn record<E: From<Error>>(
        &self,
        ledger: &mut Ledger,
        mut propose: impl FnMut(&Ledger) -> Result<Option<Entry>, E>,
    ) -> Result<Option<Entry>, E> {
        let mut taken = None;
        loop {
            self.refresh(ledger)?;
            let (number, key) = (ledger.next_number(), self.entry_key(ledger.next_number()));
            if taken.replace(number) == Some(number) {
                let why = format!("{}/{key} can be neither written nor read", self.place);
                return Err(Error::Refused(why).into());
            }
            let Some(entry) = propose(ledger)? else {
                return Ok(None);
            };
            if (self.store.create(&key, entry.to_json())).map_err(Error::from)? {
                return Ok(Some(ledger.push(entry).clone()));
            }
        }
    }
}
