//! One source at work: its device, its queue in the spool and its connection to the broker.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::time::{Duration, Instant};

use anyhow::Context;
use takt_mqtt::{Event, Sender, Session, Subscription};
use takt_settings::Broker;
use takt_telemetry::metrics::METRICS;
use takt_telemetry::{Health, Vital, clock};
use takt_wire::topic::Channel;
use takt_wire::{AppliedForm, Batch, Message, Setpoint, Status, Stored, time};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use crate::feed::Parcel;
use crate::gate::{Admission, Gate};
use crate::gather::Gathered;
use crate::spool::{Queue, Spool};
use crate::window::Window;
use crate::{Feed, Order, Source};

const TEND: Duration = Duration::from_millis(125);
/// How long a stopping edge waits for the log. What is left stays in the spool.
const DRAIN: Duration = Duration::from_secs(2);
/// A bridge that has not answered for this long is reported.
const UNANSWERED: Duration = Duration::from_secs(15);
const QUEUE: usize = 16;
const ANSWERS: usize = 256;

enum Line {
    Up(Sender),
    Message(takt_mqtt::Message),
    Down,
}

struct Stream {
    site: String,
    asset: String,
    name: String,
    /// The zero of the monotonic clock.
    started: Instant,
    /// Not yet in the queue.
    gathered: Option<Gathered>,
    queue: Queue,
    /// Read from the spool, and waiting for room in the window.
    read_ahead: VecDeque<Batch>,
    window: Window,
    sender: Option<Sender>,
    gate: Gate,
    orders: SyncSender<Order>,
    answers: mpsc::Sender<(String, AppliedForm)>,
    status: watch::Sender<Option<(Status, Instant)>>,
    vital: Vital,
    answered: Instant,
}

/// What a source adds to `/readyz`.
pub(crate) struct Vitals {
    broker: Vital,
    bridge: Vital,
    device: Vital,
}

impl Vitals {
    pub fn of(source: &Source, health: &Health) -> Self {
        let name = &source.name;
        Self {
            broker: health.vital(format!("MQTT of source {name}")),
            bridge: health.vital(format!("source {name}")),
            device: health.vital(format!("device of source {name}")),
        }
    }
}

pub(crate) async fn run(
    site: String,
    broker: Broker,
    data_dir: PathBuf,
    Source {
        name,
        asset,
        device,
    }: Source,
    spool: Spool,
    vitals: Vitals,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let folder = data_dir.join(format!("source-{}", takt_wire::id(&[&name])));
    std::fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    let mut subscriptions = vec![(
        Channel::Stored(&name).of(&site, &asset),
        Subscription::Lossy,
    )];
    let interests = device.interests();
    for name in &interests.setpoints {
        let topic = Channel::Setpoints(name).of(&site, &asset);
        subscriptions.push((topic, Subscription::AsPublished));
    }
    if interests.status {
        subscriptions.push((Channel::Status.of(&site, &asset), Subscription::Lossy));
    }
    let (to_line, mut line) = mpsc::channel(QUEUE);
    tokio::spawn(keep_connected(
        broker,
        Session::passing("edge", subscriptions),
        Channel::Readings(&name).of(&site, &asset),
        vitals.broker,
        to_line,
    ));

    let (to_stream, mut readings) = mpsc::channel(QUEUE);
    let (orders, to_device) = std::sync::mpsc::sync_channel(QUEUE);
    let (answers, mut answered) = mpsc::channel(ANSWERS);
    let (status, latest_status) = watch::channel(None);
    let mut queue = spool.queue(&name)?;
    let feed = Feed {
        last_memo: std::mem::take(&mut queue.last_memo),
        source: name.clone(),
        folder: folder.clone(),
        readings: to_stream,
        orders: to_device,
        stop: stop.clone(),
        status: latest_status,
        vital: vitals.device,
        complaint: None,
        sent: None,
    };
    let batches = METRICS.edge_batches.with_label_values(&[&name]);
    let mut stream = Stream {
        window: Window::new(spool.claim, queue.trimmed),
        vital: vitals.bridge,
        started: Instant::now(),
        answered: Instant::now(),
        gate: Gate::new(folder),
        read_ahead: VecDeque::new(),
        gathered: None,
        sender: None,
        site,
        asset,
        name,
        queue,
        orders,
        answers,
        status,
    };
    let thread = std::thread::spawn(move || device.run(feed));

    let mut tend = tokio::time::interval(TEND);
    let (mut ended, mut stopped) = (false, None::<Instant>);
    loop {
        let due = stream.gathered.as_ref().map(|it| it.due);
        tokio::select! {
            Some(event) = line.recv() => stream.hear(event),
            reading = readings.recv(), if !ended && stream.queue.has_room() => match reading {
                Some(Parcel { reading, taken, memo }) => {
                    batches.inc();
                    if memo.is_none() {
                        stream.gather(Gathered::new(reading, taken, Instant::now()));
                    } else {
                        stream.spool();
                        stream.queue.push(reading, stream.monotonic(taken), memo);
                    }
                }
                None => ended = true,
            },
            Some((name, applied)) = answered.recv() => {
                stream.report(&name, &applied);
                stream.gate.settle(&name, applied);
            }
            () = stream.queue.write(), if stream.queue.is_writing() => {}
            () = sleep_until(due.unwrap_or(stream.started).into()), if due.is_some() => stream.spool(),
            _ = tend.tick() => stream.tend(),
            () = stop.cancelled(), if stopped.is_none() => stopped = Some(Instant::now()),
        }
        if stream.window.keeps_up() || ended || stopped.is_some() {
            stream.spool();
        }
        stream.pump();
        let overdue = stopped.is_some_and(|stopped| stopped.elapsed() > DRAIN);
        let drained = ended && stream.window.settled >= stream.queue.last;
        if !stream.queue.is_writing() && (drained || (overdue && readings.is_empty())) {
            break;
        }
    }
    stream.queue.trim(stream.window.settled);
    anyhow::ensure!(
        stream.queue.is_written(),
        "readings are lost, since the spool took none"
    );
    // A device that hangs in a call is left behind.
    match ended.then(|| thread.join()) {
        Some(Err(_)) => anyhow::bail!("its thread failed"),
        Some(Ok(result)) => result,
        None => Ok(()),
    }
}

/// A broker drops forbidden batches without a word, since they have QoS 0. So each connection
/// begins with an empty message on the topic of the `readings`, which the broker must answer.
async fn keep_connected(
    broker: Broker,
    session: Session,
    readings: String,
    vital: Vital,
    line: mpsc::Sender<Line>,
) {
    let work = async {
        loop {
            let (sender, mut receiver) =
                takt_mqtt::connect_patiently(&broker, &session, &vital).await;
            let mut admitted = false;
            let error = loop {
                let event = match receiver.next().await {
                    Ok(Event::Subscribed) => {
                        match sender.publish(&readings, Vec::new(), false, None) {
                            Ok(()) => continue,
                            Err(error) => break error,
                        }
                    }
                    Ok(Event::Confirmed(Err(refusal))) if !admitted => break refusal.at(&readings),
                    Ok(Event::Confirmed(Ok(()))) if !admitted => {
                        admitted = true;
                        vital.well();
                        Line::Up(sender.clone())
                    }
                    Ok(Event::Message(message)) => Line::Message(message),
                    Ok(Event::Confirmed(result)) => {
                        let _ = result
                            .inspect_err(|why| tracing::warn!("an answer on `applied`: {why}"));
                        continue;
                    }
                    Err(error) => break error,
                };
                let _ = line.send(event).await;
            };
            let _ = line.send(Line::Down).await;
            takt_mqtt::back_off(&error, &vital).await;
        }
    };
    tokio::select! { () = work => {} () = line.closed() => {} }
}

/// The instant at which a clock that now shows `now_ns` will show `then_ns`.
fn after(then_ns: i64, now_ns: i64) -> Instant {
    Instant::now() + Duration::from_nanos(then_ns.saturating_sub(now_ns).max(0) as u64)
}

impl Stream {
    fn monotonic(&self, instant: Instant) -> i64 {
        match instant.checked_duration_since(self.started) {
            Some(after) => after.as_nanos() as i64,
            None => -((self.started - instant).as_nanos() as i64),
        }
    }

    fn now(&self) -> i64 {
        self.monotonic(Instant::now())
    }

    fn gather(&mut self, mut next: Gathered) {
        if !self
            .gathered
            .as_mut()
            .is_some_and(|it| it.absorb(&mut next))
        {
            self.spool();
            self.gathered = Some(next);
        }
    }

    fn spool(&mut self) {
        if let Some(Gathered { reading, taken, .. }) = self.gathered.take() {
            self.queue.push(reading, self.monotonic(taken), None);
        }
    }

    /// What is lost here is sent again: the window sees that `stored` stands still.
    fn cast(&self, payload: Vec<u8>) {
        if let Some(sender) = &self.sender {
            let _ = sender.cast(
                &Channel::Readings(&self.name).of(&self.site, &self.asset),
                payload,
            );
        }
    }

    fn pump(&mut self) {
        while let Some(sent) = self.window.wants().filter(|sent| *sent < self.queue.last) {
            let follows = |batch: &Batch| batch.link.is_some_and(|link| link.previous == sent);
            if !self.read_ahead.front().is_some_and(follows) {
                self.read_ahead = self.queue.after(sent).into();
            }
            let Some(batch) = self.read_ahead.pop_front_if(|it| self.window.admits(it)) else {
                break;
            };
            let payload = self.window.send(batch, self.now());
            self.cast(payload);
        }
    }

    fn tend(&mut self) {
        if let Some(question) = self.window.ask(self.now()) {
            self.cast(question);
        }
        if self.answered.elapsed() > UNANSWERED {
            let Self { site, asset, .. } = self;
            self.vital.ailing(format!(
                "no bridge answers for the asset {asset} of site {site}; readings are spooled"
            ));
        }
        self.queue.trim(self.window.settled);
        self.queue.retry();
        let holes = std::mem::take(&mut self.window.holes);
        METRICS
            .edge_dropped
            .with_label_values(&[&self.name])
            .inc_by(holes);
        if let Some(bytes) = self.queue.bytes() {
            METRICS
                .spool_bytes
                .with_label_values(&[&self.name])
                .set(bytes as i64);
        }
    }

    fn hear(&mut self, event: Line) {
        match event {
            Line::Up(sender) => self.sender = Some(sender),
            Line::Down => {
                self.sender = None;
                self.window.disconnect();
            }
            Line::Message(message) => match Channel::parse(&message.topic) {
                Some((_, Channel::Stored(_))) if !message.retained => {
                    self.hear_stored(&message.payload)
                }
                Some((_, Channel::Setpoints(name))) => self.hear_setpoint(name, &message),
                Some((_, Channel::Status)) => self.hear_status(&message.payload),
                _ => {}
            },
        }
    }

    fn hear_stored(&mut self, payload: &[u8]) {
        let Ok(stored) = Stored::decode(payload) else {
            return;
        };
        let heard = self.window.hear(stored, self.now());
        if heard.is_err() || self.window.linked {
            self.answered = Instant::now();
            heard.map_or_else(|refusal| self.vital.ailing(refusal), |()| self.vital.well());
        }
    }

    fn hear_setpoint(&mut self, name: &str, message: &takt_mqtt::Message) {
        let setpoint = serde_json::from_slice::<Setpoint>(&message.payload).ok();
        let Some(setpoint) = setpoint.filter(|setpoint| setpoint.name == name) else {
            return tracing::warn!("{:?} holds no setpoint of that name", message.topic);
        };
        let now_ns = self.bridge_clock();
        let admission = self.gate.admit(&setpoint, message.retained, now_ns);
        let order = Order {
            expires: after(time::from_timestamp(setpoint.expires_at), now_ns),
            answers: self.answers.clone(),
            setpoint,
        };
        match admission {
            Admission::Passed => {
                if let Err(TrySendError::Full(order) | TrySendError::Disconnected(order)) =
                    self.orders.try_send(order)
                {
                    order.answer(Err("the device is not taking setpoints".into()));
                }
            }
            Admission::Repeated(Some(answer)) => self.report(name, &answer),
            Admission::Repeated(None) => {}
            Admission::Refused(why) => order.answer(Err(why)),
        }
    }

    fn hear_status(&self, payload: &[u8]) {
        let dated = |status: Status| {
            // However wrong the clocks are, a status lasts no longer than it was meant to.
            let since_ns = self.bridge_clock().max(time::from_timestamp(status.time));
            let expires = after(time::from_timestamp(status.expires_at), since_ns);
            (status, expires)
        };
        self.status
            .send_replace(serde_json::from_slice(payload).ok().map(dated));
    }

    /// Expiry is stated in the bridge's clock, so a wrong clock here changes nothing.
    fn bridge_clock(&self) -> i64 {
        self.window.bridge_clock(self.now()).unwrap_or_else(clock)
    }

    fn report(&self, name: &str, applied: &AppliedForm) {
        if let (Some(sender), Ok(payload)) = (&self.sender, serde_json::to_vec(applied)) {
            let _ = sender.publish(
                &Channel::Applied(name).of(&self.site, &self.asset),
                payload,
                false,
                None,
            );
        }
    }
}
