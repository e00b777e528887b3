//! Keeps readings on disk until the bridge reports them stored.
//!
//! Numbers never repeat, even if a batch was sent and then lost to a power cut: each boot has a range
//! of its own. At the size cap the oldest batches give way, which breaks the chain of numbers, so a
//! loss is always visible downstream.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use takt_journal::{Change, Error, Journal, Options, Receipt, Until};
use takt_wire::{Batch, Claim, Link, Message, Reading};

/// Bounds the commits a second, and so the wear on flash. It is also what a power cut may cost.
const LINGER: Duration = Duration::from_millis(50);
const BOOT_SHIFT: u32 = 40;
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
const MAX_UNWRITTEN: usize = 1024;
const READ_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Spool {
    journal: Arc<Journal>,
    pub claim: Claim,
    /// The boot before this one did not close the spool.
    crashed: bool,
}

impl Spool {
    pub async fn open(data_dir: &Path, stream_bytes: u64) -> Result<Self, Error> {
        let options = Options {
            stream_bytes,
            linger: LINGER,
        };
        let mut spool = Self {
            journal: Arc::new(Journal::open(&data_dir.join("spool.redb"), options)?),
            claim: Claim::default(),
            crashed: false,
        };
        let boot = spool.get("boot")?.unwrap_or(0);
        spool.crashed = spool.get("closed")?.unwrap_or(0) != boot;
        spool.claim = Claim {
            spool: spool.get("spool")?.unwrap_or_else(rand::random),
            boot: boot + 1,
            process: rand::random(),
        };
        drop(spool.put("spool", spool.claim.spool, Until::Visible));
        spool.put("boot", spool.claim.boot, Until::Durable).await?;
        Ok(spool)
    }

    pub async fn close(self) -> Result<(), Error> {
        self.put("closed", self.claim.boot, Until::Durable).await
    }

    pub fn get(&self, key: &str) -> Result<Option<u64>, Error> {
        let value = self
            .journal
            .values(key)?
            .into_iter()
            .find(|(rest, _)| rest.is_empty());
        Ok(value
            .and_then(|(_, bytes)| bytes.try_into().ok())
            .map(u64::from_be_bytes))
    }

    pub fn put(&self, key: &str, value: u64, until: Until) -> Receipt {
        let (key, value) = (key.into(), value.to_be_bytes().into());
        self.journal.submit(Change::Put { key, value }, until)
    }

    pub fn queue(&self, source: &str) -> Result<Queue, Error> {
        let mut queue = Queue {
            spool: self.clone(),
            source: source.into(),
            last: self.journal.extent(source)?.last,
            trimmed: self.get(&format!("stored/{source}"))?.unwrap_or(0),
            unwritten: VecDeque::new(),
            unwritten_bytes: 0,
        };
        if self.crashed {
            let gap = "takt-edge was not shut down".into();
            queue.push(
                Reading {
                    gap,
                    ..Reading::default()
                },
                0,
            );
        }
        Ok(queue)
    }
}

/// The batches of one source.
pub(crate) struct Queue {
    spool: Spool,
    source: String,
    /// The number of the newest batch, and the one up to which batches have been removed.
    pub last: u64,
    pub trimmed: u64,
    /// On their way to the disk. They can be sent already.
    unwritten: VecDeque<(Batch, Receipt)>,
    unwritten_bytes: usize,
}

impl Queue {
    /// `taken_ns` is in this boot's monotonic clock, and comes back as the batch's `born_ns`.
    pub fn push(&mut self, reading: Reading, taken_ns: i64) {
        let previous = self.last;
        self.last = previous.max(self.spool.claim.boot << BOOT_SHIFT) + 1;
        let batch = Batch {
            link: Some(Link {
                number: self.last,
                previous,
            }),
            born_ns: Some(taken_ns),
            reading: Some(reading),
            ..Batch::default()
        };
        let record = batch.encode_to_vec();
        self.unwritten_bytes += record.len();
        let change = Change::Append {
            stream: self.source.clone(),
            number: Some(self.last),
            record,
        };
        self.unwritten
            .push_back((batch, self.spool.journal.submit(change, Until::Durable)));
    }

    pub fn has_room(&self) -> bool {
        self.unwritten_bytes < MAX_UNWRITTEN_BYTES && self.unwritten.len() < MAX_UNWRITTEN
    }

    pub fn is_written(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Waits until one more batch is on disk. Safe to cancel.
    pub async fn write(&mut self) -> Result<(), Error> {
        if let Some((batch, receipt)) = self.unwritten.front_mut() {
            let written = receipt.await;
            self.unwritten_bytes -= batch.encoded_len();
            self.unwritten.pop_front();
            written?;
        }
        Ok(())
    }

    /// The next few batches after a number. Those of earlier boots have no `born_ns`.
    pub fn after(&self, number: u64) -> Result<Vec<Batch>, Error> {
        let link = |(batch, _): &(Batch, Receipt)| batch.link.unwrap_or_default();
        if self
            .unwritten
            .front()
            .is_some_and(|oldest| link(oldest).previous <= number)
        {
            let newer = self
                .unwritten
                .partition_point(|entry| link(entry).number <= number);
            return Ok(self
                .unwritten
                .range(newer..)
                .take(1)
                .map(|(batch, _)| batch.clone())
                .collect());
        }
        let mut previous = number;
        let decode = |(number, record): (u64, Vec<u8>)| {
            let whole = |batch: &Batch| batch.link.is_some_and(|link| link.number == number);
            let mut batch = Batch::decode(record.as_slice())
                .ok()
                .filter(whole)
                .unwrap_or_else(|| Batch {
                    link: Some(Link { number, previous }),
                    reading: Some(Reading {
                        gap: "a batch in the spool was damaged".into(),
                        ..Reading::default()
                    }),
                    ..Batch::default()
                });
            previous = number;
            batch
                .born_ns
                .take_if(|_| number >> BOOT_SHIFT != self.spool.claim.boot);
            batch
        };
        Ok(self
            .spool
            .journal
            .read(&self.source, number + 1, READ_BYTES)?
            .into_iter()
            .map(decode)
            .collect())
    }

    pub fn trim(&mut self, through: u64) {
        if through > self.trimmed {
            self.trimmed = through;
            let stream = self.source.clone();
            drop(
                self.spool
                    .put(&format!("stored/{stream}"), through, Until::Visible),
            );
            drop(
                self.spool
                    .journal
                    .submit(Change::Trim { stream, through }, Until::Visible),
            );
        }
    }

    pub fn bytes(&self) -> Result<u64, Error> {
        Ok(self.spool.journal.extent(&self.source)?.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(begins: &str) -> Reading {
        Reading {
            begins: begins.into(),
            ..Reading::default()
        }
    }

    async fn boot(folder: &Path, name: &str) -> (Spool, Vec<Batch>) {
        let spool = Spool::open(folder, 1 << 20).await.unwrap();
        let mut queue = spool.queue("cnc").unwrap();
        queue.push(named(name), 5);
        while !queue.is_written() {
            queue.write().await.unwrap();
        }
        (spool, queue.after(0).unwrap())
    }

    #[tokio::test]
    async fn older_boots_come_first_without_an_age_and_a_crash_leaves_a_gap() {
        let folder = tempfile::tempdir().unwrap();
        boot(folder.path(), "closed").await.0.close().await.unwrap();
        drop(boot(folder.path(), "crashed").await);
        let (_, batches) = boot(folder.path(), "running").await;
        let story: Vec<_> = batches
            .iter()
            .map(|batch| (batch.reading.clone().unwrap(), batch.born_ns.is_some()))
            .map(|(reading, aged)| (reading.begins + &reading.gap, aged))
            .collect();
        let expected = [
            ("closed", false),
            ("crashed", false),
            ("takt-edge was not shut down", true),
            ("running", true),
        ];
        assert_eq!(story, expected.map(|(text, aged)| (text.to_owned(), aged)));
        assert!(
            batches
                .windows(2)
                .all(|pair| pair[0].link.unwrap().number == pair[1].link.unwrap().previous)
        );
    }
}
