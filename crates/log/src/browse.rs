//! Reads a topic with no group and no checkpoint, so every reader sees all of it and leaves no trace.
//!
//! Every call blocks. Offsets that retention has removed are skipped.

use std::ops::Range;
use std::time::Duration;

use crate::{Error, Log, Record, Store, Topic, kafka, local};

/// How long [`Browser::poll`] waits for a record.
pub(crate) const WAIT: Duration = Duration::from_millis(200);

pub trait Browser {
    /// The offsets that the partition holds.
    fn extent(&self, partition: u32) -> Result<Range<u64>, Error>;

    /// Gives the records at these offsets in order, for as long as `each` says true.
    fn read(
        &mut self,
        partition: u32,
        offsets: Range<u64>,
        each: &mut dyn FnMut(Record<'_>) -> bool,
    ) -> Result<(), Error>;

    /// Sets where [`Self::poll`] begins: an offset for each partition.
    fn seek(&mut self, offsets: &[u64]) -> Result<(), Error>;

    /// Gives the next records of any partition, or none after a short wait.
    fn poll(&mut self, each: &mut dyn FnMut(Record<'_>)) -> Result<(), Error>;
}

impl Log {
    /// `service` names the reader to Kafka.
    pub fn browse(&self, topic: Topic, service: &str) -> Result<Box<dyn Browser + '_>, Error> {
        Ok(match &*self.0 {
            Store::Kafka(cluster) => Box::new(kafka::Cursor::new(cluster, topic, service)?),
            Store::Local(local) => Box::new(local::Cursor::new(local, topic)),
        })
    }
}
