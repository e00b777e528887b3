//! Browses partitions by assignment. The group is never joined, and nothing is committed.

use std::ops::Range;
use std::time::Instant;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Cluster, TIMEOUT, failed, topic_name};
use crate::browse::WAIT;
use crate::{Browser, Error, Record, Topic};

pub(crate) struct Cursor {
    consumer: BaseConsumer,
    topic: String,
}

impl Cursor {
    pub fn new(cluster: &Cluster, topic: Topic, service: &str) -> Result<Self, Error> {
        let consumer = (cluster.client.clone())
            .set("group.id", format!("takt.{}.{service}", cluster.site))
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .set("enable.partition.eof", "true")
            .set("check.crcs", "true")
            .set("fetch.wait.max.ms", "50")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.error.backoff.ms", "100")
            .set("queued.max.messages.kbytes", "4096")
            .create();
        Ok(Self {
            consumer: consumer.map_err(failed)?,
            topic: topic_name(&cluster.site, topic),
        })
    }

    fn assign(&self, places: impl IntoIterator<Item = (u32, u64)>) -> Result<(), KafkaError> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in places {
            list.add_partition_offset(
                &self.topic,
                partition as i32,
                Offset::Offset(offset as i64),
            )?;
        }
        self.consumer.assign(&list)
    }
}

pub(super) fn record(message: &impl Message) -> Record<'_> {
    Record {
        asset: super::consume::key(message),
        offset: message.offset() as u64,
        bytes: message.payload().unwrap_or_default(),
    }
}

impl Browser for Cursor {
    fn extent(&self, partition: u32) -> Result<Range<u64>, Error> {
        let marks = (self.consumer).fetch_watermarks(&self.topic, partition as i32, TIMEOUT);
        marks
            .map(|(low, high)| low as u64..high as u64)
            .map_err(failed)
    }

    fn read(
        &mut self,
        partition: u32,
        offsets: Range<u64>,
        each: &mut dyn FnMut(Record<'_>) -> bool,
    ) -> Result<(), Error> {
        self.assign([(partition, offsets.start)]).map_err(failed)?;
        let mut heard = Instant::now();
        while !offsets.is_empty() {
            match self.consumer.poll(WAIT) {
                Some(Ok(message)) => {
                    let record = record(&message);
                    let last = record.offset + 1 == offsets.end;
                    if record.offset >= offsets.end || !each(record) || last {
                        break;
                    }
                    heard = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(_))) => break,
                _ if heard.elapsed() > TIMEOUT => return Err(failed("no answer")),
                // The client mends a lost connection by itself.
                _ => {}
            }
        }
        self.consumer.unassign().map_err(failed)
    }

    fn seek(&mut self, offsets: &[u64]) -> Result<(), Error> {
        self.assign((0..).zip(offsets.iter().copied()))
            .map_err(failed)
    }

    fn poll(&mut self, each: &mut dyn FnMut(Record<'_>)) -> Result<(), Error> {
        match self.consumer.poll(WAIT) {
            Some(Ok(message)) => each(record(&message)),
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(failed(error)),
            _ => {}
        }
        Ok(())
    }
}
