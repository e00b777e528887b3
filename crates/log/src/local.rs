//! The log of one machine: a journal, with one partition.

mod browse;

use std::path::Path;
use std::time::{Duration, Instant};

use takt_journal::{Change, Journal, Options, Until};
use tokio_util::sync::CancellationToken;

pub(crate) use self::browse::Cursor;
use crate::checkpoint::Latest;
use crate::follow::Reader;
use crate::{Error, Follower, Receipt, Record, Topic};

/// A follower that is told to stop goes on until nothing has come for this long.
const QUIET: Duration = Duration::from_millis(200);
const DRAIN: Duration = Duration::from_secs(3);
const READ_BYTES: usize = 1 << 20;

pub(crate) struct Local(Journal);

fn record(offset: u64, entry: &[u8]) -> Record<'_> {
    let mut parts = entry.splitn(2, |byte| *byte == 0);
    Record {
        asset: str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default(),
        offset,
        bytes: parts.next().unwrap_or_default(),
    }
}

impl Local {
    pub fn open(data_dir: &Path, stream_bytes: u64) -> Result<Self, Error> {
        let linger = Duration::ZERO;
        Journal::open(
            &data_dir.join("journal.redb"),
            Options {
                stream_bytes,
                // A full disk stops the log, and the edges hold their readings.
                spare_bytes: None,
                linger,
            },
        )
        .map(Self)
    }

    pub fn append(&self, topic: Topic, key: &str, record: Vec<u8>) -> Receipt {
        if let Topic::Checkpoints(_) | Topic::Archived(_) = topic {
            let key = format!("{}/{key}", topic.name());
            let change = if record.is_empty() {
                Change::Remove { key }
            } else {
                Change::Put { key, value: record }
            };
            return self.0.submit(change, Until::Durable);
        }
        // What derives from the readings is made again after a crash, so a hold waits for one fsync.
        let until = match topic {
            Topic::Readings | Topic::DeadLetters => Until::Durable,
            _ => Until::Visible,
        };
        let change = Change::Append {
            stream: topic.name(),
            number: None,
            record: [key.as_bytes(), &[0], &record].concat(),
        };
        self.0.submit(change, until)
    }

    pub fn offsets(&self, topic: Topic) -> Option<std::ops::Range<u64>> {
        Some(1..self.0.extent(&topic.name()).ok()?.last + 1)
    }

    pub fn follow<F: Follower>(
        &self,
        mut reader: Reader<F>,
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let stream = reader.topic.name();
        let checkpoints = self
            .0
            .values(&format!("{}/", F::checkpoints(reader.topic).name()))?;
        let mut latest = Latest::default();
        checkpoints.into_iter().for_each(|it| latest.add(it));
        let mut next = reader.take(0, latest)?.unwrap_or(0);
        let (mut commits, mut caught_up) = (self.0.commits(), false);
        let (mut tended, mut busy, mut running) = (None::<Instant>, Instant::now(), Instant::now());
        while !stop.is_cancelled()
            || (busy.max(running).elapsed() < QUIET && running.elapsed() < DRAIN)
        {
            if !stop.is_cancelled() {
                running = Instant::now();
            }
            if tended.is_none_or(|tended| tended.elapsed() >= QUIET) {
                reader.tend()?;
                tended = Some(Instant::now());
            }
            if !F::is_urgent() && caught_up && !stop.is_cancelled() {
                std::thread::sleep(QUIET / 2);
            }
            commits.mark_unchanged();
            let records = self.0.read(&stream, next, READ_BYTES)?;
            caught_up = records.is_empty();
            for (offset, entry) in &records {
                reader.handle(0, &record(*offset, entry))?;
                (next, busy) = (offset + 1, Instant::now());
            }
            let commit = async { tokio::time::timeout(QUIET, commits.changed()).await };
            if records.is_empty() && matches!(reader.runtime.block_on(commit), Ok(Err(_))) {
                return Err(Error("the journal cannot be written".into()));
            }
        }
        reader.release(0, true);
        Ok(())
    }
}
