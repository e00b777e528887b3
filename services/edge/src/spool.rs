//! Keeps readings on disk until the bridge reports them stored.
//!
//! Numbers never repeat, even if a batch was sent and then lost to a power cut, or the spool was
//! copied: each boot begins at a random place in a range of its own. At the size cap the oldest
//! batches give way, which breaks the chain of numbers, so a loss is always visible downstream.
//!
//! A disk that fails stops no source. Batches then wait in memory, and are written when it is back.

mod queue;

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use takt_journal::{Change, Error, Journal, Options, Receipt, Until};
use takt_telemetry::Vital;
use takt_wire::Claim;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

pub(crate) use self::queue::{Memo, Queue};

/// Bounds the commits a second, and so the wear on flash. It is also what a power cut may cost.
const LINGER: Duration = Duration::from_millis(50);
/// The room that the spool leaves on its disk, where it needs some even to shrink.
const SPARE_BYTES: u64 = 16 << 20;
const REOPEN: Duration = Duration::from_secs(1);

struct Disk {
    file: PathBuf,
    options: Options,
    journal: RwLock<Option<Journal>>,
    unreadable: Notify,
}

#[derive(Clone)]
pub(crate) struct Spool {
    disk: Arc<Disk>,
    pub claim: Claim,
    /// Why readings from before this boot may be missing.
    gap: Option<&'static str>,
}

impl Disk {
    fn replace(&self, journal: Option<Journal>) -> Option<Journal> {
        let mut place = self.journal.write().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut place, journal)
    }

    fn reopen(&self) -> Result<(), Error> {
        drop(self.replace(None));
        self.replace(Some(Journal::open(&self.file, self.options)?));
        Ok(())
    }
}

impl Spool {
    pub async fn open(data_dir: &Path, stream_bytes: u64) -> Result<Self, Error> {
        let disk = Disk {
            file: data_dir.join("spool.redb"),
            options: Options {
                stream_bytes,
                spare_bytes: Some(SPARE_BYTES),
                linger: LINGER,
            },
            journal: RwLock::default(),
            unreadable: Notify::new(),
        };
        disk.reopen()?;
        let mut spool = Self {
            disk: Arc::new(disk),
            claim: Claim::default(),
            gap: None,
        };
        let boot = spool.number("boot")?.unwrap_or(0);
        if spool.with(|journal| Ok(journal.was_damaged()))? {
            spool.gap = Some("the spool of takt-edge was damaged");
        } else if spool.number("closed")?.unwrap_or(0) != boot {
            spool.gap = Some("takt-edge was not shut down");
        }
        spool.claim = Claim {
            spool: spool.number("spool")?.unwrap_or_else(rand::random),
            boot: boot + 1,
            process: rand::random(),
        };
        drop(spool.put("spool", spool.claim.spool, Until::Visible));
        spool.put("boot", spool.claim.boot, Until::Durable).await?;
        Ok(spool)
    }

    /// Opens the file anew whenever it has failed, which also mends damage. It never ends.
    pub async fn keep(self, vital: Vital) {
        loop {
            if let Ok(mut commits) = self.with(|journal| Ok(journal.commits())) {
                vital.well();
                let closed = async { while commits.changed().await.is_ok() {} };
                tokio::select! { () = closed => {} () = self.disk.unreadable.notified() => {} }
                vital.ailing("its disk is full or has failed, so readings wait in memory");
                tokio::time::sleep(REOPEN).await;
            }
            let (disk, began) = (self.disk.clone(), Instant::now());
            if let Ok(Err(error)) = spawn_blocking(move || disk.reopen()).await {
                vital.ailing(format!("readings wait in memory: {error}"));
                // Opening reads the whole file.
                tokio::time::sleep(REOPEN.max(4 * began.elapsed())).await;
            }
        }
    }

    pub async fn close(self) -> Result<(), Error> {
        self.put("closed", self.claim.boot, Until::Durable).await
    }

    fn with<T>(&self, work: impl FnOnce(&Journal) -> Result<T, Error>) -> Result<T, Error> {
        let journal = self
            .disk
            .journal
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        let closed = || Error(format!("{} cannot be written", self.disk.file.display()));
        let result = work(journal.as_ref().ok_or_else(closed)?);
        result.inspect_err(|_| self.disk.unreadable.notify_waiters())
    }

    fn submit(&self, change: Change, until: Until) -> Receipt {
        let submitted = self.with(|journal| Ok(journal.submit(change, until)));
        submitted.unwrap_or_else(|error| {
            let (done, receipt) = Receipt::pending();
            let _ = done.send(Err(error));
            receipt
        })
    }

    fn value(&self, key: &str) -> Result<Vec<u8>, Error> {
        let mut values = self.with(|journal| journal.values(key))?.into_iter();
        Ok(values
            .find(|(rest, _)| rest.is_empty())
            .unwrap_or_default()
            .1)
    }

    fn number(&self, key: &str) -> Result<Option<u64>, Error> {
        Ok(self.value(key)?.try_into().ok().map(u64::from_be_bytes))
    }

    fn put(&self, key: &str, value: u64, until: Until) -> Receipt {
        let (key, value) = (key.into(), value.to_be_bytes().into());
        self.submit(Change::Put { key, value }, until)
    }
}

#[cfg(test)]
mod tests {
    use takt_wire::{Batch, Reading};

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
        queue.push(named(name), 5, None);
        write(&mut queue).await;
        (spool, queue.after(0))
    }

    async fn write(queue: &mut Queue) {
        while queue.is_writing() {
            queue.write().await;
        }
    }

    #[tokio::test]
    async fn while_the_disk_fails_batches_are_sent_from_memory_and_then_they_are_written() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::open(folder.path(), 1 << 20).await.unwrap();
        let mut queue = spool.queue("cnc").unwrap();
        spool.disk.replace(None);
        for _ in 0..2000 {
            assert!(queue.has_room());
            queue.push(named("a"), 5, None);
            write(&mut queue).await;
        }
        let oldest = queue.after(0)[0].link.unwrap();
        assert_eq!(queue.last - oldest.previous, 1024, "the others gave way");
        queue.trim(queue.last - 3);
        spool.disk.reopen().unwrap();
        queue.retry();
        write(&mut queue).await;
        assert!(queue.is_written() && queue.after(0).len() == 3);
    }

    #[tokio::test]
    async fn a_batch_with_a_memo_is_not_sent_before_both_are_on_disk() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::open(folder.path(), 1 << 20).await.unwrap();
        let mut queue = spool.queue("drop").unwrap();
        let ((kept, mut safe), content) = (tokio::sync::oneshot::channel(), b"a.mca".to_vec());
        queue.push(named("a"), 5, Some(Memo { content, kept }));
        assert!(queue.after(0).is_empty() && safe.try_recv().is_err());
        write(&mut queue).await;
        assert!(queue.after(0).len() == 1 && safe.try_recv().is_ok());
        assert_eq!(spool.queue("drop").unwrap().last_memo, b"a.mca");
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
