//! A durable local log: streams of numbered records, and a few named values, in one file.
//!
//! Changes take effect in the order in which they were submitted, so whatever survives a crash is a
//! prefix of them. Those that wait together share one commit. At its size cap a stream loses its
//! oldest records, which a reader sees as a jump in the numbers.
//!
//! Damage costs the records that it hit, and shows as such a jump too. A file that does not pass
//! its checks is rebuilt when it is opened, and no number of a lost record is chosen again.

mod mark;
mod open;
mod salvage;
mod seal;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::Duration;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use tokio::sync::{oneshot, watch};

use crate::seal::Entry;

const FORMAT: u64 = 1;
const QUEUE: usize = 4096;

const ABOUT: TableDefinition<&str, u64> = TableDefinition::new("about");
const RECORDS: TableDefinition<(&str, u64), &[u8]> = TableDefinition::new("records");
/// For each stream: the highest number ever appended, and the bytes kept.
const STREAMS: TableDefinition<&str, (u64, u64)> = TableDefinition::new("streams");
const VALUES: TableDefinition<&str, &[u8]> = TableDefinition::new("values");

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    fn at(file: &Path, error: impl std::fmt::Display) -> Self {
        Self(format!("{}: {error}", file.display()))
    }
}

/// Ends when something has been stored, or cannot be.
pub struct Receipt(oneshot::Receiver<Result<(), Error>>);

impl Receipt {
    pub fn pending() -> (oneshot::Sender<Result<(), Error>>, Self) {
        let (sender, receiver) = oneshot::channel();
        (sender, Self(receiver))
    }
}

impl Future for Receipt {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let abandoned = |_| {
            Err(Error(
                "a write was given up after an earlier failure".into(),
            ))
        };
        Pin::new(&mut self.0)
            .poll(context)
            .map(|result| result.unwrap_or_else(abandoned))
    }
}

#[derive(Debug)]
pub enum Change {
    /// Without a number, the record gets the next one. The first is 1.
    Append {
        stream: String,
        number: Option<u64>,
        record: Vec<u8>,
    },
    /// Removes the records up to this number.
    Trim {
        stream: String,
        through: u64,
    },
    Put {
        key: String,
        value: Vec<u8>,
    },
    Remove {
        key: String,
    },
    /// A crash leaves all of these, or none.
    Together(Vec<Change>),
}

/// When a change's receipt ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// It would survive a power cut.
    Durable,
    /// Readers see it. It becomes durable with the next change that must.
    Visible,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub stream_bytes: u64,
    /// While the disk has less room than this, a stream stops growing as it does at its cap.
    pub spare_bytes: Option<u64>,
    /// The pause after a commit, in which further changes gather.
    pub linger: Duration,
}

/// How much a stream holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// The highest number ever appended.
    pub last: u64,
    pub bytes: u64,
}

/// Dropping it waits until all that was submitted is durable.
pub struct Journal {
    file: PathBuf,
    database: Arc<Database>,
    commits: watch::Receiver<()>,
    damaged: bool,
    writer: Option<(mpsc::SyncSender<writer::Request>, JoinHandle<()>)>,
}

impl Journal {
    /// Makes the file and its folder if need be. Only one process can have it open.
    pub fn open(file: &Path, options: Options) -> Result<Self, Error> {
        let folder = file.parent().unwrap_or(file);
        std::fs::create_dir_all(folder).map_err(|error| Error::at(folder, error))?;
        let opened = open::open(file)?;
        let database = Arc::new(opened.database);
        let (queue, requests) = mpsc::sync_channel(QUEUE);
        let (committed, commits) = watch::channel(());
        let writer = writer::Writer {
            file: file.into(),
            database: database.clone(),
            options,
            committed,
            mark: opened.mark,
            serial: opened.serial,
            floor: opened.floor,
        };
        let thread = std::thread::spawn(move || writer.run(&requests));
        Ok(Self {
            file: file.into(),
            database,
            commits,
            damaged: opened.damaged,
            writer: Some((queue, thread)),
        })
    }

    /// Whether it was found damaged at this opening, so that any record may be missing.
    pub fn was_damaged(&self) -> bool {
        self.damaged
    }

    /// Blocks only while the queue is full. After one change has failed, all later ones do.
    pub fn submit(&self, change: Change, until: Until) -> Receipt {
        let (done, receipt) = Receipt::pending();
        if let Some((queue, _)) = &self.writer {
            // If the writer is gone, the receipt says so.
            let _ = queue.send(writer::Request {
                change,
                until,
                done,
            });
        }
        receipt
    }

    /// Changes with each commit, and closes if one fails.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.commits.clone()
    }

    /// Records from the number `from` on, until they exceed `bytes`.
    pub fn read(
        &self,
        stream: &str,
        from: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        self.view(|view| {
            let (mut records, mut total) = (Vec::new(), 0);
            for entry in view
                .open_table(RECORDS)?
                .range((stream, from)..=(stream, u64::MAX))?
            {
                let (key, record) = entry?;
                if let Some(content) = Entry::content(record.value(), key.value()) {
                    records.push((key.value().1, content.into()));
                    total += record.value().len();
                }
                if total > bytes {
                    break;
                }
            }
            Ok(records)
        })
    }

    pub fn extent(&self, stream: &str) -> Result<Extent, Error> {
        self.view(|view| Ok(extent(&view.open_table(STREAMS)?, stream)?))
    }

    /// The values whose keys begin with `prefix`, each with the rest of its key. A damaged one is
    /// empty.
    pub fn values(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>, Error> {
        self.view(|view| {
            let mut values = Vec::new();
            for entry in view.open_table(VALUES)?.range(prefix..)? {
                let (key, value) = entry?;
                let Some(rest) = key.value().strip_prefix(prefix) else {
                    break;
                };
                let content = Entry::content(value.value(), (key.value(), 0));
                values.push((rest.into(), content.unwrap_or_default().into()));
            }
            Ok(values)
        })
    }

    fn view<T>(
        &self,
        look: impl FnOnce(&redb::ReadTransaction) -> Result<T, redb::Error>,
    ) -> Result<T, Error> {
        without_panic(|| look(&self.database.begin_read()?))
            .map_err(|error| Error::at(&self.file, error))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.writer.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

fn extent(
    streams: &impl ReadableTable<&'static str, (u64, u64)>,
    stream: &str,
) -> Result<Extent, redb::StorageError> {
    let (last, bytes) = streams
        .get(stream)?
        .map(|entry| entry.value())
        .unwrap_or_default();
    Ok(Extent { last, bytes })
}

/// redb trusts the pages of a file that it has open, and may panic on one that has gone bad since.
fn without_panic<T>(work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, redb::Error> {
    let damaged = |_| Err(redb::Error::Corrupted("a page is damaged".into()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(damaged)
}

#[cfg(test)]
mod tests;
