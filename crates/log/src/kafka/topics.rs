//! Makes a site's topics, and checks that they fit together.

use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode;
use takt_settings::Kafka;

use super::{TIMEOUT, failed, topic_name};
use crate::Error;
use crate::Topic::{self, *};

const TOPICS: [Topic; 12] = [
    Readings,
    Pieces,
    Scores,
    Results,
    DeadLetters,
    Checkpoints(&Readings),
    Checkpoints(&Pieces),
    Checkpoints(&Scores),
    Checkpoints(&Results),
    Archived(&Readings),
    Archived(&Results),
    Archived(&DeadLetters),
];

/// Gives the partition count, once every partition has a leader.
pub(super) fn prepare(client: &ClientConfig, settings: &Kafka, site: &str) -> Result<u32, Error> {
    let admin: AdminClient<DefaultClientContext> = client.create().map_err(failed)?;
    let unreachable = |error| {
        Error(format!(
            "Kafka at {} does not answer; if it runs, check `tls` and `sasl` under [kafka] ({error})",
            settings.brokers
        ))
    };
    let began = Instant::now();
    loop {
        let metadata = admin
            .inner()
            .fetch_metadata(None, TIMEOUT)
            .map_err(unreachable)?;
        let (mut present, mut missing) = (Vec::new(), Vec::new());
        for topic in TOPICS {
            let name = topic_name(site, topic);
            match metadata.topics().iter().find(|known| known.name() == name) {
                Some(known) => present.push(known),
                None => missing.push((name, topic)),
            }
        }
        let counts = || {
            present
                .iter()
                .map(|topic| topic.partitions().len())
                .filter(|count| *count > 0)
        };
        let partitions = counts().next().unwrap_or(settings.partitions.into());
        let led = present
            .iter()
            .flat_map(|topic| topic.partitions())
            .filter(|p| p.leader() >= 0);
        let even = counts().all(|count| count == partitions);
        if even && led.count() == partitions * TOPICS.len() {
            return Ok(partitions as u32);
        }
        if began.elapsed() > 2 * TIMEOUT {
            let what = if even {
                "have no leader"
            } else {
                "differ in their partition counts"
            };
            return Err(failed(format!("the topics takt.{site}.* {what}")));
        }
        let copies = settings
            .replication
            .map_or(metadata.brokers().len().min(3), usize::from);
        create(&admin, &missing, settings, partitions as i32, copies as i32)?;
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn create(
    admin: &AdminClient<DefaultClientContext>,
    topics: &[(String, Topic)],
    settings: &Kafka,
    partitions: i32,
    copies: i32,
) -> Result<(), Error> {
    if topics.is_empty() {
        return Ok(());
    }
    let retention_ms = (u64::from(settings.retention_days) * 24 * 3600 * 1000).to_string();
    let retention_bytes = (u64::from(settings.retention_gb) << 30).to_string();
    let describe = |name, topic| {
        let new = NewTopic::new(name, partitions, TopicReplication::Fixed(copies))
            .set("min.insync.replicas", if copies >= 3 { "2" } else { "1" })
            .set("unclean.leader.election.enable", "false");
        match topic {
            // A takeover reads all that is not compacted yet, so segments are small.
            Checkpoints(_) | Archived(_) => new
                .set("cleanup.policy", "compact")
                .set("segment.bytes", "8388608"),
            _ => new
                .set("retention.ms", &retention_ms)
                .set("retention.bytes", &retention_bytes),
        }
    };
    let new: Vec<_> = topics
        .iter()
        .map(|(name, topic)| describe(name.as_str(), *topic))
        .collect();
    let options = AdminOptions::new()
        .request_timeout(Some(2 * TIMEOUT))
        .operation_timeout(Some(TIMEOUT));
    let created = tokio::runtime::Handle::current().block_on(admin.create_topics(&new, &options));
    for (name, code) in created.map_err(failed)?.into_iter().filter_map(Result::err) {
        if !matches!(
            code,
            RDKafkaErrorCode::TopicAlreadyExists | RDKafkaErrorCode::RequestTimedOut
        ) {
            return Err(failed(format!("cannot make the topic {name}: {code}")));
        }
    }
    Ok(())
}
