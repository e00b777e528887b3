//! The one thread that writes, with group commit.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use redb::{Database, Durability, ReadableTable, Table};
use tokio::sync::{oneshot, watch};

use crate::mark::Mark;
use crate::seal::{self, Entry};
use crate::{
    ABOUT, Change, Error, Extent, Options, QUEUE, RECORDS, STREAMS, Until, VALUES, extent,
    without_panic,
};

/// What a record costs besides its own bytes, so that small ones count towards the cap too.
pub(crate) const OVERHEAD_BYTES: u64 = 32;
/// A stream may hold this much however little room the disk has.
const LEAST_STREAM_BYTES: u64 = 1 << 20;

pub(crate) struct Request {
    pub change: Change,
    pub until: Until,
    pub done: oneshot::Sender<Result<(), Error>>,
}

pub(crate) struct Writer {
    pub file: PathBuf,
    pub database: Arc<Database>,
    pub options: Options,
    pub committed: watch::Sender<()>,
    pub mark: Mark,
    pub serial: u64,
    pub floor: u64,
}

struct Tables<'a> {
    records: Table<'a, (&'static str, u64), &'static [u8]>,
    streams: Table<'a, &'static str, (u64, u64)>,
    transaction: &'a redb::WriteTransaction,
    /// The disk has too little room for a stream to grow.
    cramped: bool,
}

impl Writer {
    /// Ends at the first failure, so that no later change overtakes a lost one.
    pub fn run(mut self, requests: &mpsc::Receiver<Request>) {
        while let Ok(first) = requests.recv() {
            let group: Vec<_> = [first]
                .into_iter()
                .chain(requests.try_iter().take(QUEUE))
                .collect();
            let result = without_panic(|| self.commit(&group));
            let result = result.map_err(|error| Error::at(&self.file, error));
            self.committed.send_replace(());
            for request in group {
                let _ = request.done.send(result.clone());
            }
            if let Err(error) = result {
                return tracing::warn!("cannot write {error}");
            }
            std::thread::sleep(self.options.linger);
        }
    }

    fn commit(&mut self, group: &[Request]) -> Result<(), redb::Error> {
        let mut transaction = self.database.begin_write()?;
        let durable = group.iter().any(|request| request.until == Until::Durable);
        if !durable {
            transaction.set_durability(Durability::None)?;
        }
        let mut tables = Tables {
            records: transaction.open_table(RECORDS)?,
            streams: transaction.open_table(STREAMS)?,
            transaction: &transaction,
            cramped: self.is_cramped(),
        };
        for request in group {
            self.apply(&request.change, &mut tables)?;
        }
        drop(tables);
        if durable {
            transaction
                .open_table(ABOUT)?
                .insert("serial", self.serial)?;
        }
        transaction.commit()?;
        if durable {
            self.mark.set(self.serial);
        }
        Ok(())
    }

    fn is_cramped(&self) -> bool {
        self.options.spare_bytes.is_some_and(|spare| {
            let disk = rustix::fs::statvfs(&self.file);
            disk.is_ok_and(|it| it.f_blocks > 0 && it.f_bavail.saturating_mul(it.f_frsize) < spare)
        })
    }

    fn seal(&mut self, name: &str, number: u64, content: &[u8]) -> Vec<u8> {
        self.serial += 1;
        let entry = Entry {
            serial: self.serial,
            name,
            number,
            content,
        };
        entry.seal()
    }

    fn apply(&mut self, change: &Change, tables: &mut Tables<'_>) -> Result<(), redb::Error> {
        match change {
            Change::Append {
                stream,
                number,
                record,
            } => {
                let mut extent = extent(&tables.streams, stream)?;
                let cap = match self.options.stream_bytes {
                    cap if tables.cramped => cap.min(extent.bytes.max(LEAST_STREAM_BYTES)),
                    cap => cap,
                };
                extent.last = number.unwrap_or(extent.last.max(self.floor) + 1);
                let (key, sealed) = (
                    (stream.as_str(), extent.last),
                    self.seal(stream, extent.last, record),
                );
                let replaced = tables.records.insert(key, &*sealed)?;
                let replaced = replaced.map_or(0, |it| weight(stream, it.value()));
                extent.bytes = (extent.bytes + weight(stream, &sealed)).saturating_sub(replaced);
                tables.trim(stream, extent, extent.last - 1, cap)?;
            }
            Change::Trim { stream, through } => {
                tables.trim(stream, extent(&tables.streams, stream)?, *through, 0)?;
            }
            Change::Remove { key } => {
                (tables.transaction.open_table(VALUES)?).remove(key.as_str())?;
            }
            Change::Put { key, value } => {
                let sealed = self.seal(key, 0, value);
                (tables.transaction.open_table(VALUES)?).insert(key.as_str(), &*sealed)?;
            }
            Change::Together(changes) => {
                for change in changes {
                    self.apply(change, tables)?;
                }
            }
        }
        Ok(())
    }
}

/// What a sealed record counts towards the cap.
fn weight(stream: &str, sealed: &[u8]) -> u64 {
    sealed.len().saturating_sub(seal::overhead(stream)) as u64 + OVERHEAD_BYTES
}

impl Tables<'_> {
    /// Removes the oldest records, none above `through`, while the stream holds more than
    /// `keep_bytes`. Then it stores the extent.
    fn trim(
        &mut self,
        stream: &str,
        mut extent: Extent,
        through: u64,
        keep_bytes: u64,
    ) -> Result<(), redb::StorageError> {
        while extent.bytes > keep_bytes {
            let oldest = (self.records.range((stream, 0)..=(stream, through))?).next();
            let Some(number) = oldest.transpose()?.map(|(key, _)| key.value().1) else {
                break;
            };
            let Some(removed) = self.records.remove((stream, number))? else {
                return Err(redb::StorageError::Corrupted(
                    "keys are out of order".into(),
                ));
            };
            extent.bytes = extent.bytes.saturating_sub(weight(stream, removed.value()));
        }
        self.streams.insert(stream, (extent.last, extent.bytes))?;
        Ok(())
    }
}
