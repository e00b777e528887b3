//! Takes one partition's messages from MQTT into the log, and writes its ticks.
//!
//! Nothing is acknowledged, to the broker or to an edge, before the log has it and all before it.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use takt_log::{Error, Receipt, Topic};
use takt_mqtt::{Ack, Event, Message, Sender, Session};
use takt_telemetry::metrics::METRICS;
use takt_telemetry::{Vital, clock};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::topic::Channel;
use takt_wire::{Delivery, Message as _, Stored, Tick};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::bundle::Bundle;
use crate::inbound::{CHANNELS, Handling, Inbound, NO_SUCH_ASSET};
use crate::retained::was_sent_retained;
use crate::{Bridge, SERVICE, notice, record};

const PENDING_MESSAGES: usize = 1024;
/// No more messages are taken together once they have this size, so a bundle fits the log.
const GROUP_BYTES: usize = 64 << 10;
const PENDING_BYTES: usize = 2 * takt_mqtt::MAX_PACKET_BYTES as usize;
/// The setup is written again this often, for a step that has lost its checkpoint or its model.
const TICKS_PER_SETUP: u64 = 10;

/// Messages that came together, and wait for the log.
struct Pending {
    receipts: Vec<Receipt>,
    sender: Sender,
    acks: Vec<Ack>,
    answers: Vec<(String, Stored)>,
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
        for ack in pending.acks {
            pending.sender.ack(ack);
        }
        for (topic, stored) in pending.answers {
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
        // With several partitions, `strays` looks for the assets that the settings lack.
        let assets = match log.partitions() {
            1 => vec!["+"],
            _ => readers.keys().map(String::as_str).collect(),
        };
        let subscribe =
            |asset| CHANNELS.map(|(channel, how)| (channel.of(&plant.site, asset), how));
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
        let mut written = HashMap::default();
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
                let mut messages = match receiver.next().await {
                    Ok(Event::Message(message)) => vec![message],
                    Ok(_) => {
                        vital.well();
                        continue;
                    }
                    Err(error) => break error,
                };
                let mut bytes = messages[0].payload.len();
                while let Some(message) = receiver.waiting(GROUP_BYTES.saturating_sub(bytes)) {
                    bytes += message.payload.len();
                    messages.push(message);
                }
                for message in &mut messages {
                    message.retained |= was_sent_retained(&message.topic, &message.payload);
                }
                let mut waiting = Pending {
                    receipts: Vec::new(),
                    sender: sender.clone(),
                    acks: messages.iter().map(|message| message.ack).collect(),
                    answers: Vec::new(),
                    _room: room.clone().acquire_many_owned(bytes as u32).await.ok(),
                };
                self.store(&mut inbound, &messages, &mut waiting);
                if pending.send(waiting).await.is_err() {
                    return;
                }
            };
            takt_mqtt::back_off(&error, &vital).await;
        }
    }

    fn store(&self, inbound: &mut Inbound, messages: &[Message], pending: &mut Pending) {
        let Bridge { plant, log, .. } = &self.bridge;
        let Pending {
            receipts, answers, ..
        } = pending;
        let mut bundles = HashMap::<&str, Bundle>::default();
        for message in messages {
            let Some((asset, channel)) = Channel::parse(&message.topic) else {
                continue;
            };
            let handling = match self.readers.contains_key(asset) {
                true => inbound.handle(asset, channel, message, clock()),
                false => Handling::refusal(NO_SUCH_ASSET),
            };
            let discard = |reason: String| {
                log.discard(SERVICE, "", &message.topic, &reason, &message.payload)
            };
            receipts.extend(handling.dead_letter.map(discard));
            if let (Channel::Readings(source), Some(stored)) = (channel, handling.answer) {
                answers.push((Channel::Stored(source).of(&plant.site, asset), stored));
            }
            let Some((body, moment)) = handling.input else {
                continue;
            };
            (METRICS.messages.with_label_values(&[asset, channel.kind()])).inc();
            let Body::Delivery(delivery) = body else {
                self.deliver(asset, bundles.remove(asset), receipts);
                receipts.push(log.append(Topic::Readings, asset, record(body, moment)));
                continue;
            };
            let queued = message.queued;
            let mut next = Bundle {
                delivery,
                moment,
                queued,
            };
            if !bundles
                .get_mut(asset)
                .is_some_and(|it| it.absorb(&mut next))
            {
                self.deliver(asset, bundles.insert(asset, next), receipts);
            }
        }
        for (asset, bundle) in bundles {
            self.deliver(asset, Some(bundle), receipts);
        }
    }

    fn deliver(&self, asset: &str, bundle: Option<Bundle>, receipts: &mut Vec<Receipt>) {
        let Some(Bundle {
            delivery,
            moment,
            queued,
        }) = bundle
        else {
            return;
        };
        let Bridge { watch, log, .. } = &self.bridge;
        (watch.window(asset).open()).take_delivery(&delivery, moment, queued);
        let mut append = |reader, delivery| {
            let record = record(Body::Delivery(delivery), moment);
            receipts.push(log.append(Topic::Readings, reader, record));
        };
        for reader in self.readers.get(asset).into_iter().flatten() {
            let source = format!("{asset}/{}", delivery.source);
            append(
                reader.as_str(),
                Delivery {
                    source,
                    ..delivery.clone()
                },
            );
        }
        append(asset, delivery);
    }
}
