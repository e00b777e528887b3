//! Takes one partition's messages from MQTT into the log, and writes its ticks.
//!
//! Nothing is acknowledged, to the broker or to an edge, before the log has it and all before it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use takt_log::{Error, Receipt, Topic};
use takt_mqtt::{Ack, Event, Message, Sender, Session, Subscription};
use takt_telemetry::metrics::METRICS;
use takt_telemetry::{Vital, clock};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::topic::Channel;
use takt_wire::{Delivery, Message as _, Stored, Tick};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::inbound::{Handling, Inbound};
use crate::{Bridge, SERVICE, notice, record};

const PENDING_MESSAGES: usize = 1024;
const PENDING_BYTES: usize = 2 * takt_mqtt::MAX_PACKET_BYTES as usize;
/// The setup is written again this often, for a step that has lost its checkpoint or its model.
const TICKS_PER_SETUP: u64 = 10;

/// A message that waits for the log.
struct Pending {
    receipts: Vec<Receipt>,
    sender: Sender,
    ack: Ack,
    answer: Option<(String, Stored)>,
    _room: Option<OwnedSemaphorePermit>,
}

struct Intake {
    bridge: Bridge,
    /// Each asset of the partition, with the assets that also read it.
    readers: HashMap<String, Vec<String>>,
    session: Session,
}

pub(crate) async fn run(bridge: Bridge, partition: u32, vital: Vital, stop: CancellationToken) {
    let intake = Intake::new(bridge, partition);
    if intake.readers.is_empty() {
        return;
    }
    let (pending, waiting) = mpsc::channel(PENDING_MESSAGES);
    let receiving = async {
        // The setup is first in each asset's stream.
        let work = async {
            tokio::select! { biased; ticked = intake.tick() => ticked, () = intake.receive(pending, vital) => Ok(()) }
        };
        stop.run_until_cancelled(work).await.unwrap_or(Ok(()))
    };
    if let Err(error) = tokio::try_join!(receiving, acknowledge(waiting)) {
        let _ = intake.bridge.failures.try_send(error);
    }
}

async fn acknowledge(mut waiting: mpsc::Receiver<Pending>) -> Result<(), Error> {
    let mut last = None;
    while let Some(pending) = waiting.recv().await {
        for receipt in pending.receipts {
            receipt.await?;
        }
        pending.sender.ack(pending.ack);
        if let Some((topic, stored)) = pending.answer {
            let stored = Stored {
                clock_ns: clock(),
                ..stored
            };
            // An edge that hears nothing asks again.
            let _ = pending.sender.cast(&topic, stored.encode_to_vec());
        }
        last = Some(pending.sender);
    }
    last.inspect(Sender::close);
    Ok(())
}

impl Intake {
    fn new(bridge: Bridge, partition: u32) -> Self {
        let Bridge { plant, log, .. } = &bridge;
        let own = plant
            .assets
            .keys()
            .filter(|asset| log.partition_of(asset) == partition);
        let mut readers: HashMap<_, _> = own.map(|asset| (asset.clone(), Vec::new())).collect();
        for (reader, settings) in &plant.assets {
            for asset in &settings.also_reads {
                readers
                    .get_mut(asset)
                    .into_iter()
                    .for_each(|readers| readers.push(reader.clone()));
            }
        }
        // With one partition, a message for an unknown asset can be seen and reported.
        let assets = match log.partitions() {
            1 => vec!["+"],
            _ => readers.keys().map(String::as_str).collect(),
        };
        let channels = [
            (Channel::Readings("+"), Subscription::Lossy),
            (Channel::Tags, Subscription::Reliable),
            (Channel::Applied("+"), Subscription::Reliable),
            (Channel::Commands, Subscription::AsPublished),
        ];
        let subscribe =
            |asset| channels.map(|(channel, how)| (channel.of(&plant.site, asset), how));
        let name = [
            &plant.site,
            &partition.to_string(),
            &log.partitions().to_string(),
        ];
        let session = Session {
            client_id: format!("takt-bridge-{}", takt_wire::id(&name.map(String::as_str))),
            persistent: true,
            subscriptions: assets.into_iter().flat_map(subscribe).collect(),
        };
        Self {
            bridge,
            readers,
            session,
        }
    }

    async fn tick(&self) -> Result<(), Error> {
        let Bridge { models, log, .. } = &self.bridge;
        let mut written = HashMap::new();
        let mut second = tokio::time::interval(Duration::from_secs(1));
        second.set_missed_tick_behavior(MissedTickBehavior::Delay);
        second.reset();
        for count in 0.. {
            let mut receipts = Vec::new();
            for asset in self.readers.keys() {
                let setup = models.setup(asset);
                let changed = written.insert(asset, setup.clone()).as_ref() != Some(&setup);
                let setup = (changed || count % TICKS_PER_SETUP == 0).then_some(Kind::Setup(setup));
                for kind in setup.into_iter().chain([Kind::Tick(Tick::default())]) {
                    receipts.push(log.append(Topic::Readings, asset, notice(kind, clock())));
                }
            }
            for receipt in receipts {
                receipt.await?;
            }
            second.tick().await;
        }
        Ok(())
    }

    async fn receive(&self, pending: mpsc::Sender<Pending>, vital: Vital) {
        let room = Arc::new(Semaphore::new(PENDING_BYTES));
        let mut inbound = Inbound::default();
        loop {
            let (sender, mut receiver) =
                takt_mqtt::connect_patiently(&self.bridge.plant.broker, &self.session, &vital)
                    .await;
            inbound.connected_ns = clock();
            let error = loop {
                let message = match receiver.next().await {
                    Ok(Event::Message(message)) => message,
                    Ok(_) => {
                        vital.well();
                        continue;
                    }
                    Err(error) => break error,
                };
                let room = room
                    .clone()
                    .acquire_many_owned(message.payload.len() as u32)
                    .await;
                let (receipts, answer) = self.store(&mut inbound, &message);
                let waiting = Pending {
                    receipts,
                    sender: sender.clone(),
                    ack: message.ack,
                    answer,
                    _room: room.ok(),
                };
                if pending.send(waiting).await.is_err() {
                    return;
                }
            };
            takt_mqtt::back_off(&error, &vital).await;
        }
    }

    fn store(
        &self,
        inbound: &mut Inbound,
        message: &Message,
    ) -> (Vec<Receipt>, Option<(String, Stored)>) {
        let Bridge { plant, log, .. } = &self.bridge;
        let Some((asset, channel)) = Channel::parse(&message.topic) else {
            return Default::default();
        };
        let readers = self.readers.get(asset);
        let handling = match readers {
            Some(_) => inbound.handle(asset, channel, message, clock()),
            None => Handling::refusal("the settings file has no such asset"),
        };
        let discard =
            |reason: String| log.discard(SERVICE, "", &message.topic, &reason, &message.payload);
        let mut receipts: Vec<_> = handling.dead_letter.map(discard).into_iter().collect();
        if let Some((body, moment)) = handling.input {
            METRICS
                .messages
                .with_label_values(&[asset, channel.kind()])
                .inc();
            if let Body::Delivery(delivery) = &body {
                let window = self.bridge.watch.window(asset);
                window
                    .open()
                    .take_delivery(delivery, moment, message.queued);
                for reader in readers.into_iter().flatten() {
                    let source = format!("{asset}/{}", delivery.source);
                    let copy = Body::Delivery(Delivery {
                        source,
                        ..delivery.clone()
                    });
                    receipts.push(log.append(Topic::Readings, reader, record(copy, moment)));
                }
            }
            receipts.push(log.append(Topic::Readings, asset, record(body, moment)));
        }
        let answer = match (channel, handling.answer) {
            (Channel::Readings(source), Some(stored)) => {
                Some((Channel::Stored(source).of(&plant.site, asset), stored))
            }
            _ => None,
        };
        (receipts, answer)
    }
}
