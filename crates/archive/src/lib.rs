//! The plant's history as Parquet files: `{table}/day=…/asset=…/{name}.parquet`.
//!
//! Every row carries the offset of the record that it came from, and a file's name gives a range of
//! offsets. A file holds *all* of its folder's rows in that range, and never changes. So files that
//! overlap, after a crash, a merge or a replica that woke up late, agree on what they share, and the
//! names alone tell a reader which rows to skip. Writers and mergers need no lock.

mod cell;
mod checkpoint;
mod codec;
mod inputs;
mod merge;
mod part;
mod read;
mod record;
mod retain;
pub mod rows;
mod select;
mod write;

use std::sync::{Arc, OnceLock};

pub use cell::{MICROSECOND, Row, Time};
pub use checkpoint::Saved;
pub use inputs::Logged;
pub use merge::{FULL_BYTES, Thoroughness};
pub use part::{Folder, Part, day_ns};
pub use read::{ArchivedCommand, ArchivedSetpoint, ArchivedVerdict, Only};
pub use record::Recorder;
pub use retain::Survey;
pub use select::Selection;
pub use takt_settings::Table;
pub use takt_store::Error;
use takt_store::{Location, Store};
pub use write::{Rows, Written};

/// The version of the layout and of the tables' columns.
const FORMAT: &str = "1";
const FORMAT_KEY: &str = "format";

/// Every call blocks.
#[derive(Clone)]
pub struct Archive {
    store: Store,
    /// Set once the archive is known to be of this format.
    checked: Arc<OnceLock<()>>,
}

impl Archive {
    /// Connects to nothing yet. An archive that is not there reads as empty.
    pub fn open(location: &Location) -> Result<Self, Error> {
        Ok(Self {
            store: Store::open(location)?,
            checked: Arc::default(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether anything was ever written here. Another format is an error.
    pub fn exists(&self) -> Result<bool, Error> {
        if self.checked.get().is_none() {
            let Some(format) = self.store.get(FORMAT_KEY)? else {
                return Ok(false);
            };
            let format = String::from_utf8_lossy(format.trim_ascii());
            if format != FORMAT {
                return Err(self.store.error(format!(
                    "the archive's format is version {format:.16}, and this release knows {FORMAT}"
                )));
            }
            self.checked.get_or_init(|| ());
        }
        Ok(true)
    }

    /// Makes the archive if need be.
    pub fn prepare(&self) -> Result<(), Error> {
        match self.exists()? {
            true => Ok(()),
            false => self.store.put(FORMAT_KEY, format!("{FORMAT}\n")),
        }
    }
}

#[cfg(test)]
mod tests;
