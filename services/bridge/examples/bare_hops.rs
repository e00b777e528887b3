//! The floor for `tests/bench/latency.py`: the hops of a reading, with no work done on it.
//!
//!     bare_hops MQTT_PORT NAME kafka BROKERS    through the topics NAME.0 to NAME.3
//!     bare_hops MQTT_PORT NAME file FILE        appended to the file, and synced
//!
//! What comes on `NAME/in` goes out on `NAME/out`.

use std::error::Error;
use std::io::Write;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use takt_mqtt::{Event, Session, Subscription};
use takt_settings::Broker;

const HOPS: usize = 4;

type Failure = Box<dyn Error + Send + Sync>;
type Next = Box<dyn FnMut(&[u8]) -> Result<(), Failure> + Send>;

/// Gives what writes to the topic. A thread hands its records to `next`.
fn hop(brokers: &str, topic: String, mut next: Next) -> Result<Next, Failure> {
    let mut client = ClientConfig::new();
    (client.set("bootstrap.servers", brokers)).set("socket.nagle.disable", "true");
    let consumer: BaseConsumer = client.clone().set("group.id", &topic).create()?;
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(&topic, 0, Offset::Beginning)?;
    consumer.assign(&list)?;
    std::thread::spawn(move || -> Result<(), Failure> {
        loop {
            if let Some(Ok(record)) = consumer.poll(Duration::from_secs(1)) {
                next(record.payload().unwrap_or_default())?;
            }
        }
    });
    client
        .set("enable.idempotence", "true")
        .set("linger.ms", "0");
    let producer: ThreadedProducer<DefaultProducerContext> = client.create()?;
    Ok(Box::new(move |payload| {
        let record = BaseRecord::<(), _>::to(&topic)
            .partition(0)
            .payload(payload);
        Ok(producer.send(record).map_err(|(error, _)| error)?)
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let [_, port, name, way, place] = &Vec::from_iter(std::env::args())[..] else {
        return Err("see the head of bare_hops.rs".into());
    };
    let broker = Broker::embedded(([127, 0, 0, 1], port.parse()?).into(), None);
    let session = Session::passing("in", vec![(format!("{name}/in"), Subscription::Reliable)]);
    let (_subscriber, mut incoming) = takt_mqtt::connect(&broker, &session).await?;
    let (sender, mut answers) =
        takt_mqtt::connect(&broker, &Session::passing("out", vec![])).await?;
    tokio::spawn(async move { while answers.next().await.is_ok() {} });

    let out = format!("{name}/out");
    let mut next: Next = Box::new(move |it| Ok(sender.publish(&out, it.into(), false, None)?));
    if way == "kafka" {
        for number in (0..HOPS).rev() {
            next = hop(place, format!("{name}.{number}"), next)?;
        }
    } else {
        let (mut file, mut publish) = (std::fs::File::create(place)?, next);
        next = Box::new(move |payload| {
            file.write_all(payload)?;
            file.sync_data()?;
            publish(payload)
        });
    }
    loop {
        match incoming.next().await? {
            Event::Message(message) => next(&message.payload)?,
            _ => println!("subscribed"),
        }
    }
}
