//! The log of a cluster: Kafka topics named `takt.{site}.{topic}`.

mod consume;
mod topics;

use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use takt_settings::Kafka;
use tokio::sync::oneshot;

use crate::{Error, Receipt, Topic};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Cluster {
    site: String,
    client: ClientConfig,
    pub partitions: u32,
    producer: ThreadedProducer<Receipts>,
}

struct Receipts;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<oneshot::Sender<Result<(), Error>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, done: Self::DeliveryOpaque) {
        let _ = done.send(
            result
                .as_ref()
                .map(drop)
                .map_err(|(error, _)| failed(error)),
        );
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
        let partitions = topics::prepare(&client, settings, site)?;
        let producer = client
            .clone()
            // A record waits out any outage. If it fails all the same, no later one is stored.
            .set("enable.idempotence", "true")
            .set("enable.gapless.guarantee", "true")
            .set("message.timeout.ms", "0")
            .set("linger.ms", "0")
            .set("queue.buffering.max.kbytes", "32768")
            .create_with_context(Receipts)
            .map_err(failed)?;
        Ok(Self {
            site: site.into(),
            client,
            partitions,
            producer,
        })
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
                let _ = returned.delivery_opaque.send(Err(failed(error)));
                break;
            }
            tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(5)));
            record = returned;
        }
        receipt
    }
}
