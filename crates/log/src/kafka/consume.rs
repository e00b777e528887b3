//! Follows a topic as one member of a consumer group.
//!
//! The checkpoints alone say where to resume. Offsets are committed only so that lag can be seen.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use tokio_util::sync::CancellationToken;

use super::{Cluster, TIMEOUT, access, failed, topic_name};
use crate::checkpoint::Latest;
use crate::follow::Reader;
use crate::{Error, Follower};

const TEND: Duration = Duration::from_millis(100);

struct Member<F: Follower> {
    shared: Mutex<Shared<F>>,
    /// Reads the checkpoints of partitions that are taken over.
    archivist: BaseConsumer,
    checkpoints: String,
}

struct Shared<F: Follower> {
    reader: Reader<F>,
    joined: bool,
    failure: Option<Error>,
}

impl<F: Follower> ClientContext for Member<F> {}

impl<F: Follower> ConsumerContext for Member<F> {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let mut shared = self.shared();
        let result = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            shared.joined = true;
            let taken = self.take(&mut shared.reader, list);
            taken.and(consumer.incremental_assign(list).map_err(failed))
        } else {
            // After a lost session, another replica may have come further already.
            let with_checkpoint = shared.failure.is_none() && !consumer.assignment_lost();
            for element in list.elements() {
                shared
                    .reader
                    .release(element.partition() as u32, with_checkpoint);
            }
            // Without its partitions it would pass for a spare replica, which is ready.
            if consumer.assignment_lost() {
                shared.joined = false;
                (shared.reader.vital).ailing("it has lost touch with its group in Kafka");
            }
            consumer.incremental_unassign(list).map_err(failed)
        };
        shared.failure = shared.failure.take().or(result.err());
    }
}

impl<F: Follower> Member<F> {
    fn shared(&self) -> MutexGuard<'_, Shared<F>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, reader: &mut Reader<F>, list: &TopicPartitionList) -> Result<(), Error> {
        let partitions = list
            .elements()
            .iter()
            .map(|element| element.partition())
            .collect();
        let mut checkpoints = self.read_checkpoints(partitions).map_err(failed)?;
        for mut element in list.elements() {
            let saved = checkpoints.remove(&element.partition()).unwrap_or_default();
            let resume = reader.take(element.partition() as u32, saved)?;
            let offset = resume.map_or(Offset::Beginning, |resume| Offset::Offset(resume as i64));
            element.set_offset(offset).map_err(failed)?;
        }
        Ok(())
    }

    /// By partition.
    fn read_checkpoints(
        &self,
        mut unread: HashSet<i32>,
    ) -> Result<HashMap<i32, Latest>, KafkaError> {
        let mut list = TopicPartitionList::new();
        for partition in &unread {
            list.add_partition_offset(&self.checkpoints, *partition, Offset::Beginning)?;
        }
        self.archivist.assign(&list)?;
        let mut latest: HashMap<_, Latest> = HashMap::new();
        while !unread.is_empty() {
            match self
                .archivist
                .poll(2 * TIMEOUT)
                .ok_or(KafkaError::NoMessageReceived)?
            {
                Err(KafkaError::PartitionEOF(partition)) => drop(unread.remove(&partition)),
                // The client mends a lost connection by itself, or the next poll times out.
                Err(KafkaError::MessageConsumption(code)) => tracing::debug!("Kafka: {code}"),
                Err(error) => return Err(error),
                Ok(message) => {
                    let value = message.payload().unwrap_or_default().to_vec();
                    latest
                        .entry(message.partition())
                        .or_default()
                        .add((key(&message).into(), value));
                }
            }
        }
        self.archivist.unassign()?;
        Ok(latest)
    }
}

pub(super) fn key(message: &impl Message) -> &str {
    message.key_view().and_then(Result::ok).unwrap_or_default()
}

impl Cluster {
    pub fn follow<F: Follower>(
        &self,
        reader: Reader<F>,
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let topic = topic_name(&self.site, *reader.topic);
        let mut config = self.client.clone();
        config
            .set(
                "group.id",
                format!("takt.{}.{}", self.site, reader.follower.name()),
            )
            .set("partition.assignment.strategy", "cooperative-sticky")
            .set("session.timeout.ms", "6000")
            .set("heartbeat.interval.ms", "500")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "earliest")
            .set("check.crcs", "true")
            .set("fetch.wait.max.ms", "100")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.error.backoff.ms", "100")
            .set("queued.max.messages.kbytes", "16384");
        let archivist = config
            .clone()
            .set("enable.partition.eof", "true")
            .set("partition.assignment.strategy", "range")
            .set("fetch.wait.max.ms", "5")
            .create();
        if !F::is_urgent() {
            config.set("fetch.min.bytes", "262144");
        }
        let member = Member {
            archivist: archivist.map_err(failed)?,
            checkpoints: topic_name(&self.site, F::checkpoints(reader.topic)),
            shared: Mutex::new(Shared {
                reader,
                joined: false,
                failure: None,
            }),
        };
        // Dropping it leaves the group, which releases each partition through `rebalance`.
        let consumer: BaseConsumer<_> = config.create_with_context(member).map_err(failed)?;
        consumer.subscribe(&[&topic]).map_err(failed)?;
        let result = consume(&consumer, &topic, stop);
        consumer.context().shared().failure = result.clone().err();
        result
    }
}

fn consume<F: Follower>(
    consumer: &BaseConsumer<Member<F>>,
    topic: &str,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let mut tended = Instant::now();
    while !stop.is_cancelled() {
        let polled = consumer.poll(TEND);
        let mut shared = consumer.context().shared();
        shared.failure.clone().map_or(Ok(()), Err)?;
        match polled {
            Some(Ok(message)) => {
                let record = super::browse::record(&message);
                shared.reader.handle(message.partition() as u32, &record)?;
            }
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(failed(error)),
            Some(Err(error)) if access::forbids(&error) => {
                return Err(failed(format!("this login may not read {topic}: {error}")));
            }
            // The client mends this by itself. If it cannot, the checkpoints stall and say so.
            Some(Err(error)) if shared.joined => tracing::debug!("Kafka: {error}"),
            Some(Err(error)) => shared.reader.vital.ailing(failed(error)),
            None => {}
        }
        if shared.joined && tended.elapsed() >= TEND {
            tended = Instant::now();
            let mut safe = TopicPartitionList::new();
            for (partition, offset) in shared.reader.tend()? {
                let offset = Offset::Offset(offset as i64);
                safe.add_partition_offset(topic, partition as i32, offset)
                    .map_err(failed)?;
            }
            if safe.count() > 0 {
                let _ = consumer.commit(&safe, CommitMode::Async);
            }
        }
    }
    Ok(())
}
