//! The one wrapper of rumqttc: MQTT 5, a connection at a time.
//!
//! A connection that is lost stays lost. Nothing queued on it is sent later, and no acknowledgement
//! meant for it reaches another, so a setpoint cannot outlive an outage in here.

mod error;
mod tls;

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
pub use error::Error;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, Packet, PubAckReason, Publish, PublishProperties, SubscribeReasonCode,
};
use rumqttc::v5::{AsyncClient, EventLoop, MqttOptions};
use rumqttc::{NetworkOptions, Transport};
use takt_settings::Broker;
use takt_telemetry::Vital;
use tokio::sync::mpsc;

/// Larger than any message that Takt takes, so that such a one is seen and can be reported.
pub const MAX_PACKET_BYTES: u32 = 8 << 20;
/// How many messages the broker may send before one is acknowledged.
const RECEIVE_MAXIMUM: u16 = 1024;
/// Has room for every acknowledgement, so that sending one never waits for the event loop.
const REQUESTS: usize = 4 * RECEIVE_MAXIMUM as usize;
const EVENTS: usize = 64;
const SESSION_EXPIRY_S: u32 = 24 * 3600;
const FAREWELL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(250);
/// A broker may lock out a login that it has refused too often.
const RETRY_REFUSED: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Session {
    pub client_id: String,
    /// The broker queues messages between connections, and each must be acknowledged, in order.
    pub persistent: bool,
    pub subscriptions: Vec<(String, Subscription)>,
}

impl Session {
    /// A session that ends with its connection, under a name that no other client has.
    pub fn passing(role: &str, subscriptions: Vec<(String, Subscription)>) -> Self {
        Self {
            client_id: format!("takt-{role}-{:016x}", rand::random::<u64>()),
            persistent: false,
            subscriptions,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subscription {
    /// QoS 0, for a protocol that resends by itself.
    Lossy,
    Reliable,
    /// Reliable, and a message counts as retained even if it is passed on at once.
    AsPublished,
}

#[derive(Debug, Default)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
    pub retained: bool,
    /// The broker has tried to deliver it before.
    pub redelivered: bool,
    /// It waited in the broker for this connection.
    pub queued: bool,
    pub ack: Ack,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Ack(QoS, u16);

#[derive(Debug)]
pub enum Event {
    /// The subscriptions are in force.
    Subscribed,
    Message(Message),
    /// The broker took or refused the oldest unconfirmed publication.
    Confirmed(Result<(), Error>),
}

#[derive(Clone)]
pub struct Sender {
    client: AsyncClient,
    can_expire: bool,
}

/// Dropping it closes the connection, after a moment for the last acknowledgements.
pub struct Receiver {
    events: mpsc::Receiver<Result<Event, Error>>,
    /// Looked at, and not yet given out.
    first: Option<Result<Event, Error>>,
}

impl Receiver {
    /// An error ends the connection. Safe to cancel.
    pub async fn next(&mut self) -> Result<Event, Error> {
        match self.first.take() {
            Some(event) => event,
            None => self.events.recv().await.unwrap_or_else(|| Err(closed())),
        }
    }

    /// The next event, if it is there already and is a message of less than this size.
    pub fn waiting(&mut self, under_bytes: usize) -> Option<Message> {
        match self.first.take().or_else(|| self.events.try_recv().ok())? {
            Ok(Event::Message(it)) if it.payload.len() < under_bytes => return Some(it),
            other => self.first = Some(other),
        }
        None
    }
}

fn closed() -> Error {
    Error::passing("the connection to the MQTT broker is closed or stalled")
}

impl Sender {
    /// QoS 0.
    pub fn cast(&self, topic: &str, payload: Vec<u8>) -> Result<(), Error> {
        self.client
            .try_publish(topic, QoS::AtMostOnce, false, payload)
            .map_err(|_| closed())
    }

    /// QoS 1, answered by [`Event::Confirmed`]. The broker drops it once `lifetime` has passed.
    pub fn publish(
        &self,
        topic: &str,
        payload: Vec<u8>,
        retain: bool,
        lifetime: Option<Duration>,
    ) -> Result<(), Error> {
        let (client, qos) = (&self.client, QoS::AtLeastOnce);
        match lifetime.filter(|_| self.can_expire) {
            None => client.try_publish(topic, qos, retain, payload),
            Some(lifetime) => {
                let properties = PublishProperties {
                    message_expiry_interval: Some(lifetime.as_secs() as u32 + 1),
                    ..PublishProperties::default()
                };
                client.try_publish_with_properties(topic, qos, retain, payload, properties)
            }
        }
        .map_err(|_| closed())
    }

    /// In a persistent session. If the connection is gone, the broker delivers the message again.
    pub fn ack(&self, Ack(qos, pkid): Ack) {
        let _ = self.client.try_ack(&Publish {
            qos,
            pkid,
            ..Publish::default()
        });
    }

    /// Says goodbye after all that is queued. The receiver then ends with an error.
    pub fn close(&self) {
        let _ = self.client.try_disconnect();
    }
}

/// Tries until it succeeds, and tells `vital` why it does not.
pub async fn connect_patiently(
    broker: &Broker,
    session: &Session,
    vital: &Vital,
) -> (Sender, Receiver) {
    loop {
        match connect(broker, session).await {
            Ok(connection) => return connection,
            Err(error) => back_off(&error, vital).await,
        }
    }
}

/// Reports a lost connection, and waits until the next one may be tried.
pub async fn back_off(error: &Error, vital: &Vital) {
    vital.ailing(error);
    tokio::time::sleep(if error.lasting { RETRY_REFUSED } else { RETRY }).await;
}

pub async fn connect(broker: &Broker, session: &Session) -> Result<(Sender, Receiver), Error> {
    let place = format!("MQTT broker {}:{}", broker.host, broker.port);
    let options = options(broker, session).map_err(|error| error.at(&place))?;
    let (client, mut events) = AsyncClient::new(options, REQUESTS);
    let greeted = events.poll().await;
    greeted.map_err(|error| Error::of_greeting(error, broker).at(&place))?;
    let filters: Vec<_> = session.subscriptions.iter().map(filter).collect();
    if !filters.is_empty() {
        client.try_subscribe_many(filters).map_err(|_| closed())?;
    }
    let (out, receiver) = mpsc::channel(EVENTS);
    tokio::spawn(async move {
        let abandoned = async {
            out.closed().await;
            tokio::time::sleep(FAREWELL).await;
        };
        let why = tokio::select! {
            Err(why) = relay(&mut events, &out) => why,
            () = abandoned => return,
        };
        let _ = out.send(Err(why.at(&place))).await;
    });
    // rumqttd drops an MQTT 3.1.1 subscriber that is to get a message with properties.
    let can_expire = broker.embedded.is_none();
    let receiver = Receiver {
        events: receiver,
        first: None,
    };
    Ok((Sender { client, can_expire }, receiver))
}

fn options(broker: &Broker, session: &Session) -> Result<MqttOptions, Error> {
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    let mut options = MqttOptions::new(&session.client_id, &broker.host, broker.port);
    options
        .set_network_options(network)
        .set_keep_alive(Duration::from_secs(5))
        .set_max_packet_size(Some(MAX_PACKET_BYTES))
        .set_receive_maximum(Some(RECEIVE_MAXIMUM))
        .set_outgoing_inflight_upper_limit(RECEIVE_MAXIMUM)
        .set_clean_start(!session.persistent)
        .set_manual_acks(session.persistent)
        .set_session_expiry_interval(session.persistent.then_some(SESSION_EXPIRY_S));
    if let Some(login) = &broker.login {
        options.set_credentials(&login.name, login.password.reveal());
    }
    if let Some(certificates) = &broker.tls {
        options.set_transport(Transport::Tls(tls::configure(certificates)?.into()));
    }
    Ok(options)
}

fn filter((path, subscription): &(String, Subscription)) -> Filter {
    let qos = match subscription {
        Subscription::Lossy => QoS::AtMostOnce,
        Subscription::Reliable | Subscription::AsPublished => QoS::AtLeastOnce,
    };
    Filter {
        preserve_retain: *subscription == Subscription::AsPublished,
        ..Filter::new(path, qos)
    }
}

/// Polls, and does nothing else: rumqttc deadlocks if its polling task makes requests.
async fn relay(
    events: &mut EventLoop,
    out: &mpsc::Sender<Result<Event, Error>>,
) -> Result<Infallible, Error> {
    let mut queued = true;
    loop {
        let event = match events.poll().await? {
            rumqttc::v5::Event::Incoming(Packet::Publish(publish)) => Event::Message(Message {
                topic: String::from_utf8_lossy(&publish.topic).into(),
                payload: publish.payload,
                retained: publish.retain,
                redelivered: publish.dup,
                queued,
                ack: Ack(publish.qos, publish.pkid),
            }),
            rumqttc::v5::Event::Incoming(Packet::PubAck(ack)) => {
                Event::Confirmed(match ack.reason {
                    PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Ok(()),
                    PubAckReason::NotAuthorized => Err(Error::lasting(
                        "the MQTT broker's ACL forbids this login to publish there",
                    )),
                    reason => Err(Error::passing(format!(
                        "the MQTT broker refused it ({reason:?})"
                    ))),
                })
            }
            rumqttc::v5::Event::Incoming(Packet::SubAck(ack)) => {
                let refused = |code: &&_| !matches!(code, SubscribeReasonCode::Success(_));
                if let Some(code) = ack.return_codes.iter().find(refused) {
                    return Err(Error::lasting(format!(
                        "it refused a subscription ({code:?})"
                    )));
                }
                queued = false;
                Event::Subscribed
            }
            rumqttc::v5::Event::Outgoing(rumqttc::Outgoing::Disconnect) => {
                return Err(Error::passing("closed"));
            }
            _ => continue,
        };
        let _ = out.send(Ok(event)).await;
    }
}
