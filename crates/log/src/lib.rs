//! The log between the services: Kafka, or a journal on this machine.
//!
//! Records of one asset keep their order, and none is stored after an earlier one has failed. A
//! follower gets every record at least once. After any error, open the log anew: each follower then
//! resumes from its checkpoints.

mod annex;
mod browse;
mod checkpoint;
mod follow;
mod kafka;
mod lag;
mod local;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

pub use browse::Browser;
pub use follow::{Follower, Record};
pub use takt_journal::{Error, Receipt};
use takt_settings::Plant;
use takt_telemetry::metrics::METRICS;
use takt_telemetry::{Vital, clock};
use takt_wire::{DeadLetter, time};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::follow::Reader;

/// No record is larger, which leaves room under Kafka's default limit.
pub const MAX_RECORD_BYTES: usize = 900_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Readings,
    Pieces,
    Scores,
    Results,
    DeadLetters,
    /// Those of the service that follows the topic.
    Checkpoints(&'static Topic),
    /// The checkpoints of the archive, which follows the topic too.
    Archived(&'static Topic),
}

impl Topic {
    fn name(self) -> String {
        match self {
            Self::Readings => "readings".into(),
            Self::Pieces => "pieces".into(),
            Self::Scores => "scores".into(),
            Self::Results => "results".into(),
            Self::DeadLetters => "dead-letters".into(),
            Self::Checkpoints(followed) => format!("checkpoints.{}", followed.name()),
            Self::Archived(followed) => format!("checkpoints.archive.{}", followed.name()),
        }
    }
}

enum Store {
    Kafka(kafka::Cluster),
    Local(local::Local),
}

#[derive(Clone)]
pub struct Log(Arc<Store>);

impl Log {
    /// Makes the topics or the file if need be. It gives up after some seconds.
    pub async fn open(plant: Arc<Plant>) -> Result<Self, Error> {
        let store = on_a_thread(move || match &plant.kafka {
            Some(kafka) => kafka::Cluster::open(kafka, &plant.site).map(Store::Kafka),
            None => local::Local::open(&plant.data_dir, plant.journal_bytes).map(Store::Local),
        });
        Ok(Self(Arc::new(store.await?)))
    }

    pub fn partitions(&self) -> u32 {
        match &*self.0 {
            Store::Kafka(cluster) => cluster.partitions,
            Store::Local(_) => 1,
        }
    }

    pub fn partition_of(&self, asset: &str) -> u32 {
        (takt_wire::stable_hash(&[asset]) % u64::from(self.partitions())) as u32
    }

    /// Blocks only while the queue is full.
    pub fn append(&self, topic: Topic, asset: &str, record: Vec<u8>) -> Receipt {
        self.append_to(topic, self.partition_of(asset), asset, record)
    }

    fn append_to(&self, topic: Topic, partition: u32, key: &str, record: Vec<u8>) -> Receipt {
        match &*self.0 {
            Store::Kafka(cluster) => cluster.append(topic, partition, key, &record),
            Store::Local(local) => local.append(topic, key, record),
        }
    }

    /// Measures the lag of a service on a topic. That does not keep the log open.
    fn lag(&self, service: &'static str, topic: Topic) -> Arc<lag::Lag> {
        let store = Arc::downgrade(&self.0);
        lag::Lag::start(service, move |partition| match &*store.upgrade()? {
            Store::Kafka(cluster) => cluster.offsets(topic, partition),
            Store::Local(local) => local.offsets(topic),
        })
    }

    /// Stores, counts and logs something that cannot be used. It logs once a second at most.
    pub fn discard(
        &self,
        service: &str,
        asset: &str,
        from: &str,
        reason: &str,
        payload: &[u8],
    ) -> Receipt {
        static LOGGED_S: AtomicI64 = AtomicI64::new(0);
        let letter = DeadLetter::new(clock(), service, from, reason, payload);
        METRICS.dead_letters.with_label_values(&[service]).inc();
        let now_s = clock() / time::SECOND;
        if LOGGED_S.swap(now_s, Ordering::Relaxed) != now_s {
            tracing::warn!(from = ?letter.from, reason = ?letter.reason, "dead letter");
        }
        let record = serde_json::to_vec(&letter).expect("a dead letter is plain data");
        self.append(Topic::DeadLetters, asset, record)
    }

    /// Hands this replica's share of a topic to `follower`, on a thread of its own, until `stop`.
    pub async fn follow(
        &self,
        topic: &'static Topic,
        follower: impl Follower,
        vital: Vital,
        stop: CancellationToken,
    ) -> Result<(), Error> {
        let reader = Reader::new(self.clone(), topic, follower, vital, Handle::current());
        let store = self.0.clone();
        on_a_thread(move || match &*store {
            Store::Kafka(cluster) => cluster.follow(reader, &stop),
            Store::Local(local) => local.follow(reader, &stop),
        })
        .await
    }
}

async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|panic| Error(panic.to_string()))?
}

#[cfg(test)]
mod tests;
