//! The log of a cluster: Kafka topics named `takt.{site}.{topic}`.

mod access;
mod browse;
mod consume;
mod topics;

use std::ops::Range;
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};
use takt_settings::Kafka;
use tokio::sync::oneshot;

pub(crate) use self::browse::Cursor;
use crate::{Error, Receipt, Topic};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Cluster {
    site: String,
    client: ClientConfig,
    pub partitions: u32,
    producer: ThreadedProducer<Receipts>,
}

#[derive(Default)]
struct Receipts {
    refusal: access::Refusal,
}

impl ClientContext for Receipts {
    fn error(&self, error: KafkaError, reason: &str) {
        self.refusal.hear(&error, reason);
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<oneshot::Sender<Result<(), Error>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, done: Self::DeliveryOpaque) {
        let _ = done.send(match result {
            Ok(_) => Ok(()),
            Err((error, record)) => Err(self.refusal.of_write(record.topic(), error)),
        });
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error(format!("Kafka: {error}"))
}

fn topic_name(site: &str, topic: Topic) -> String {
    format!("takt.{site}.{}", topic.name())
}

impl Cluster {
    pub fn open(settings: &Kafka, site: &str) -> Result<Self, Error> {
        let mut client = ClientConfig::new();
        client
            .set("bootstrap.servers", &settings.brokers)
            .set("client.id", "takt")
            .set("socket.nagle.disable", "true")
            .set("socket.keepalive.enable", "true")
            .set("reconnect.backoff.max.ms", "1000")
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false");
        access::configure(&mut client, settings);
        let producer: ThreadedProducer<_> = client
            .clone()
            // A record waits out any outage. If it fails all the same, no later one is stored.
            .set("enable.idempotence", "true")
            .set("enable.gapless.guarantee", "true")
            .set("message.timeout.ms", "0")
            .set("linger.ms", "0")
            .set("queue.buffering.max.kbytes", "32768")
            .create_with_context(Receipts::default())
            .map_err(failed)?;
        // Only the producer hears why a broker turns these clients away.
        let refusal = &producer.context().refusal;
        let partitions = topics::prepare(&client, settings, site)
            .map_err(|error| refusal.explain(error, settings))?;
        refusal.log_from_now_on();
        Ok(Self {
            site: site.into(),
            client,
            partitions,
            producer,
        })
    }

    pub fn offsets(&self, topic: Topic, partition: u32) -> Option<Range<u64>> {
        let (client, topic) = (self.producer.client(), topic_name(&self.site, topic));
        let (first, end) = client
            .fetch_watermarks(&topic, partition as i32, TIMEOUT)
            .ok()?;
        Some(first.try_into().ok()?..end.try_into().ok()?)
    }

    pub fn append(&self, topic: Topic, partition: u32, key: &str, payload: &[u8]) -> Receipt {
        let (done, receipt) = Receipt::pending();
        let topic = topic_name(&self.site, topic);
        let mut record = BaseRecord::with_opaque_to(&topic, Box::new(done))
            .partition(partition as i32)
            .key(key);
        // Compaction removes a key whose last record has no payload.
        record.payload = Some(payload).filter(|payload| !payload.is_empty());
        while let Err((error, returned)) = self.producer.send(record) {
            if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
                let error = self.producer.context().refusal.of_write(&topic, &error);
                let _ = returned.delivery_opaque.send(Err(error));
                break;
            }
            tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(5)));
            record = returned;
        }
        receipt
    }
}
