//! The batches of one source, in the spool and on their way to it.

use std::collections::VecDeque;

use takt_journal::{Change, Error, Receipt, Until};
use takt_wire::{Batch, Link, Message, Reading};
use tokio::sync::oneshot;

use super::Spool;
use crate::feed::gap;

const BOOT_SHIFT: u32 = 40;
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
const MAX_UNWRITTEN: usize = 1024;
const READ_BYTES: usize = 256 << 10;

/// A source's note to itself, which is written together with a batch.
pub(crate) struct Memo {
    pub content: Vec<u8>,
    /// Told when the batch is on disk, or in the log.
    pub kept: oneshot::Sender<()>,
}

struct Unwritten {
    batch: Batch,
    link: Link,
    memo: Option<Memo>,
    receipt: Option<Receipt>,
}

pub(crate) struct Queue {
    spool: Spool,
    source: String,
    /// This boot's numbers are above this.
    base: u64,
    /// The number of the newest batch, and the one up to which batches have been removed.
    pub last: u64,
    pub trimmed: u64,
    pub last_memo: Vec<u8>,
    /// On their way to the disk. They can be sent already.
    unwritten: VecDeque<Unwritten>,
    unwritten_bytes: usize,
    /// A write has failed, and none is tried before [`Self::retry`].
    failed: bool,
}

impl Spool {
    pub fn queue(&self, source: &str) -> Result<Queue, Error> {
        let trimmed = self.number(&format!("stored/{source}"))?.unwrap_or(0);
        let last = trimmed.max(self.with(|journal| journal.extent(source))?.last);
        // Damage may have cost the count of boots.
        let range = self.claim.boot.max((last >> BOOT_SHIFT) + 1);
        let mut queue = Queue {
            spool: self.clone(),
            source: source.into(),
            base: (range << BOOT_SHIFT) + rand::random_range(0..1 << (BOOT_SHIFT - 1)),
            last,
            trimmed,
            last_memo: self.value(&format!("memo/{source}"))?,
            unwritten: VecDeque::new(),
            unwritten_bytes: 0,
            failed: false,
        };
        if let Some(why) = self.gap {
            queue.push(gap(why), 0, None);
        }
        Ok(queue)
    }

    fn append(&self, source: &str, entry: &Unwritten) -> Receipt {
        let mut changes = vec![Change::Append {
            stream: source.into(),
            number: Some(entry.link.number),
            record: entry.batch.encode_to_vec(),
        }];
        changes.extend(entry.memo.iter().map(|memo| Change::Put {
            key: format!("memo/{source}"),
            value: memo.content.clone(),
        }));
        self.submit(Change::Together(changes), Until::Durable)
    }
}

impl Queue {
    /// `taken_ns` is in this boot's monotonic clock, and comes back as the batch's `born_ns`.
    pub fn push(&mut self, reading: Reading, taken_ns: i64, memo: Option<Memo>) {
        while self.failed && self.memory_is_full() {
            self.pop();
        }
        let link = Link {
            number: self.last.max(self.base) + 1,
            previous: self.last,
        };
        let batch = Batch {
            link: Some(link),
            born_ns: Some(taken_ns),
            reading: Some(reading),
            ..Batch::default()
        };
        self.last = link.number;
        self.unwritten_bytes += batch.encoded_len();
        let mut entry = Unwritten {
            batch,
            link,
            memo,
            receipt: None,
        };
        entry.receipt = (!self.failed).then(|| self.spool.append(&self.source, &entry));
        self.unwritten.push_back(entry);
    }

    fn pop(&mut self) -> Option<Memo> {
        let oldest = self.unwritten.pop_front()?;
        self.unwritten_bytes -= oldest.batch.encoded_len();
        oldest.memo
    }

    fn pop_safe(&mut self) {
        self.pop().map(|memo| memo.kept.send(()));
    }

    fn memory_is_full(&self) -> bool {
        self.unwritten_bytes >= MAX_UNWRITTEN_BYTES || self.unwritten.len() >= MAX_UNWRITTEN
    }

    pub fn has_room(&self) -> bool {
        self.failed || !self.memory_is_full()
    }

    pub fn is_written(&self) -> bool {
        self.unwritten.is_empty()
    }

    pub fn is_writing(&self) -> bool {
        !self.failed && !self.is_written()
    }

    /// Waits until one more batch is on disk, or cannot be. Safe to cancel.
    pub async fn write(&mut self) {
        if let Some(receipt) = self
            .unwritten
            .front_mut()
            .and_then(|it| it.receipt.as_mut())
        {
            match receipt.await {
                Ok(()) => self.pop_safe(),
                Err(_) => self.failed = true,
            }
        }
    }

    /// Writes what waits in memory, if the disk is back.
    pub fn retry(&mut self) {
        let works = || {
            self.spool
                .with(|journal| Ok(journal.commits().has_changed().is_ok()))
        };
        if self.failed && works().unwrap_or(false) {
            self.failed = false;
            for entry in &mut self.unwritten {
                entry.receipt = Some(self.spool.append(&self.source, entry));
            }
        }
    }

    /// The next few batches after a number. Those of earlier boots have no `born_ns`.
    pub fn after(&self, number: u64) -> Vec<Batch> {
        let in_memory = || {
            let next = self
                .unwritten
                .partition_point(|it| it.link.number <= number);
            let may_go = |entry: &&Unwritten| entry.memo.is_none() || self.failed;
            Vec::from_iter(
                self.unwritten
                    .get(next)
                    .filter(may_go)
                    .map(|it| it.batch.clone()),
            )
        };
        if self
            .unwritten
            .front()
            .is_some_and(|oldest| oldest.link.previous <= number)
        {
            return in_memory();
        }
        let read = (self.spool).with(|journal| journal.read(&self.source, number + 1, READ_BYTES));
        let decode = |(number, record): (u64, Vec<u8>)| {
            let mut batch = Batch::decode(record.as_slice()).ok()?;
            batch.born_ns.take_if(|_| number <= self.base);
            Some(batch)
        };
        let batches = Vec::from_iter(read.into_iter().flatten().filter_map(decode));
        // A disk that stays away must not keep the machine unwatched for ever.
        if batches.is_empty() && self.memory_is_full() {
            return in_memory();
        }
        batches
    }

    pub fn trim(&mut self, through: u64) {
        while self.failed
            && self
                .unwritten
                .front()
                .is_some_and(|it| it.link.number <= through)
        {
            self.pop_safe();
        }
        if through > self.trimmed {
            self.trimmed = through;
            let stream = self.source.clone();
            drop(
                self.spool
                    .put(&format!("stored/{stream}"), through, Until::Visible),
            );
            drop(
                self.spool
                    .submit(Change::Trim { stream, through }, Until::Visible),
            );
        }
    }

    pub fn bytes(&self) -> Option<u64> {
        let extent = self.spool.with(|journal| journal.extent(&self.source));
        Some(extent.ok()?.bytes)
    }
}
