//! Browses a stream of the journal.

use std::ops::Range;

use takt_journal::Journal;

use super::{Local, READ_BYTES, record};
use crate::browse::WAIT;
use crate::{Browser, Error, Record, Topic};

pub(crate) struct Cursor<'a> {
    journal: &'a Journal,
    stream: String,
    next: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(local: &'a Local, topic: Topic) -> Self {
        Self {
            journal: &local.0,
            stream: topic.name(),
            next: 0,
        }
    }
}

impl Browser for Cursor<'_> {
    fn extent(&self, _: u32) -> Result<Range<u64>, Error> {
        let end = self.journal.extent(&self.stream)?.last + 1;
        let first = self.journal.read(&self.stream, 0, 0)?;
        Ok(first.first().map_or(end, |(offset, _)| end.min(*offset))..end)
    }

    fn read(
        &mut self,
        _: u32,
        mut offsets: Range<u64>,
        each: &mut dyn FnMut(Record<'_>) -> bool,
    ) -> Result<(), Error> {
        loop {
            let entries = self.journal.read(&self.stream, offsets.start, READ_BYTES)?;
            for (offset, entry) in &entries {
                if *offset >= offsets.end || !each(record(*offset, entry)) {
                    return Ok(());
                }
                offsets.start = offset + 1;
            }
            if entries.is_empty() {
                return Ok(());
            }
        }
    }

    fn seek(&mut self, offsets: &[u64]) -> Result<(), Error> {
        self.next = offsets.first().copied().unwrap_or_default();
        Ok(())
    }

    fn poll(&mut self, each: &mut dyn FnMut(Record<'_>)) -> Result<(), Error> {
        let entries = self.journal.read(&self.stream, self.next, READ_BYTES)?;
        for (offset, entry) in &entries {
            each(record(*offset, entry));
            self.next = offset + 1;
        }
        // Waking at every commit would take time from the steps, which a browser can better spare.
        if entries.is_empty() {
            std::thread::sleep(WAIT / 2);
        }
        Ok(())
    }
}
