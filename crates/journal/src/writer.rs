//! The one thread that writes, with group commit.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use redb::{Database, Durability, ReadableTable, Table};
use tokio::sync::{oneshot, watch};

use crate::{Change, Error, Extent, Options, QUEUE, RECORDS, STREAMS, Until, VALUES, extent, seal};

/// What a record costs besides its own bytes, so that small ones count towards the cap too.
pub(crate) const OVERHEAD_BYTES: u64 = 32;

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
}

impl Writer {
    /// Ends at the first failure, so that no later change overtakes a lost one.
    pub fn run(self, requests: &mpsc::Receiver<Request>) {
        while let Ok(first) = requests.recv() {
            let group: Vec<_> = [first]
                .into_iter()
                .chain(requests.try_iter().take(QUEUE))
                .collect();
            let result = self
                .commit(&group)
                .map_err(|error| Error::at(&self.file, error));
            self.committed.send_replace(());
            for request in group {
                let _ = request.done.send(result.clone());
            }
            if result.is_err() {
                return;
            }
            std::thread::sleep(self.options.linger);
        }
    }

    fn commit(&self, group: &[Request]) -> Result<(), redb::Error> {
        let mut transaction = self.database.begin_write()?;
        if group.iter().all(|request| request.until == Until::Visible) {
            transaction.set_durability(Durability::None)?;
        }
        {
            let mut records = transaction.open_table(RECORDS)?;
            let mut streams = transaction.open_table(STREAMS)?;
            for Request { change, .. } in group {
                let (stream, extent) = match change {
                    Change::Append {
                        stream,
                        number,
                        record,
                    } => {
                        let mut extent = extent(&streams, stream)?;
                        extent.last = number.unwrap_or(extent.last + 1);
                        extent.bytes += record.len() as u64 + OVERHEAD_BYTES;
                        records.insert((stream.as_str(), extent.last), &*seal::seal(record))?;
                        let older = extent.last - 1;
                        trim(
                            &mut records,
                            stream,
                            &mut extent,
                            older,
                            self.options.stream_bytes,
                        )?;
                        (stream, extent)
                    }
                    Change::Trim { stream, through } => {
                        let mut extent = extent(&streams, stream)?;
                        trim(&mut records, stream, &mut extent, *through, 0)?;
                        (stream, extent)
                    }
                    Change::Remove { key } => {
                        transaction.open_table(VALUES)?.remove(key.as_str())?;
                        continue;
                    }
                    Change::Put { key, value } => {
                        transaction
                            .open_table(VALUES)?
                            .insert(key.as_str(), &*seal::seal(value))?;
                        continue;
                    }
                };
                streams.insert(stream.as_str(), (extent.last, extent.bytes))?;
            }
        }
        Ok(transaction.commit()?)
    }
}

/// Removes the oldest records, none above `through`, while the stream holds more than `keep_bytes`.
fn trim(
    records: &mut Table<'_, (&'static str, u64), &'static [u8]>,
    stream: &str,
    extent: &mut Extent,
    through: u64,
    keep_bytes: u64,
) -> Result<(), redb::StorageError> {
    while extent.bytes > keep_bytes {
        let oldest = records
            .range((stream, 0)..=(stream, through))?
            .next()
            .transpose()?;
        let Some((number, size)) =
            oldest.map(|(key, record)| (key.value().1, record.value().len() - seal::BYTES))
        else {
            break;
        };
        records.remove((stream, number))?;
        extent.bytes -= size as u64 + OVERHEAD_BYTES;
    }
    Ok(())
}
