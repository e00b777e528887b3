//! Publishes in order and at least once, but never after a message has expired.

use std::collections::VecDeque;
use std::time::Duration;

use takt_log::{Error, Topic};
use takt_mqtt::{Event, Sender, Session};
use takt_telemetry::metrics::METRICS;
use takt_telemetry::{Vital, clock};
use takt_wire::notice::Kind;
use takt_wire::{Outcome, time};
use tokio::sync::{mpsc, oneshot};

use crate::{Bridge, SERVICE, notice};

const QUEUE: usize = 1024;
/// Below Mosquitto's default of 20, so that nothing waits in the client after its expiry was checked.
const IN_FLIGHT: usize = 16;
/// How long the outbox goes on once the bridge is told to stop.
const DRAIN: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(crate) struct Letter {
    pub topic: String,
    pub payload: Vec<u8>,
    pub retain: bool,
    pub expires_ns: Option<i64>,
    pub tracking: Option<Tracking>,
    /// Told when this letter and all before it are dealt with.
    pub done: Option<oneshot::Sender<Result<(), Error>>>,
}

/// For a setpoint, whose outcome is recorded.
pub(crate) struct Tracking {
    pub asset: String,
    pub job: String,
    pub id: String,
    pub name: String,
    pub success: &'static str,
    pub born_ns: i64,
}

struct Outbox {
    bridge: Bridge,
    letters: mpsc::Receiver<Letter>,
    /// Taken from `letters` on a connection that was lost.
    again: VecDeque<Letter>,
    /// Each with whether it was published, and so waits for the broker.
    in_flight: VecDeque<(Letter, bool)>,
}

pub(crate) fn start(bridge: Bridge) -> mpsc::Sender<Letter> {
    let (sender, letters) = mpsc::channel(QUEUE);
    let (stop, vital) = (bridge.stop.clone(), bridge.health.vital("MQTT publisher"));
    let mut outbox = Outbox {
        bridge,
        letters,
        again: VecDeque::new(),
        in_flight: VecDeque::new(),
    };
    tokio::spawn(async move {
        tokio::select! {
            () = outbox.run(vital) => {}
            () = async { stop.cancelled().await; tokio::time::sleep(DRAIN).await } => {}
        }
    });
    sender
}

impl Outbox {
    async fn run(&mut self, vital: Vital) {
        let session = Session::passing("bridge", Vec::new());
        loop {
            let (sender, mut receiver) =
                takt_mqtt::connect_patiently(&self.bridge.plant.broker, &session, &vital).await;
            vital.well();
            let error = loop {
                let room = self.in_flight.len() < IN_FLIGHT;
                let letter = match self.again.pop_front_if(|_| room) {
                    Some(letter) => letter,
                    None => tokio::select! {
                        // A lost connection is noticed before another letter is spent on it.
                        biased;
                        event = receiver.next() => match event {
                            Ok(Event::Confirmed(result)) => {
                                self.confirm(result);
                                continue;
                            }
                            Ok(_) => continue,
                            Err(error) => break error,
                        },
                        letter = self.letters.recv(), if room => match letter {
                            Some(letter) => letter,
                            None => return sender.close(),
                        },
                    },
                };
                if let Err(error) = self.publish(&sender, letter) {
                    break error;
                }
            };
            for (letter, _) in self.in_flight.drain(..).rev() {
                self.again.push_front(letter);
            }
            takt_mqtt::back_off(&error, &vital).await;
        }
    }

    fn publish(&mut self, sender: &Sender, mut letter: Letter) -> Result<(), takt_mqtt::Error> {
        let now_ns = clock();
        let left_ns = letter.expires_ns.map(|expires_ns| expires_ns - now_ns);
        if left_ns.is_some_and(|left_ns| left_ns <= 0) {
            self.record(&mut letter, Some("expired"));
            self.in_flight.push_back((letter, false));
            self.settle();
            return Ok(());
        }
        let lifetime = left_ns.map(|left_ns| Duration::from_nanos(left_ns as u64));
        let result = sender.publish(
            &letter.topic,
            letter.payload.clone(),
            letter.retain,
            lifetime,
        );
        if let Some(Tracking { job, born_ns, .. }) = &letter.tracking {
            METRICS
                .setpoint_delay
                .with_label_values(&[job])
                .observe(time::to_seconds(now_ns - born_ns));
        }
        self.in_flight.push_back((letter, true));
        result
    }

    fn confirm(&mut self, result: Result<(), takt_mqtt::Error>) {
        let Some((mut letter, _)) = self.in_flight.pop_front() else {
            return;
        };
        if let Err(refusal) = &result {
            drop(self.bridge.log.discard(
                SERVICE,
                "",
                &letter.topic,
                &refusal.to_string(),
                &letter.payload,
            ));
        }
        self.record(&mut letter, result.err().map(|_| "refused"));
        self.in_flight.push_front((letter, false));
        self.settle();
    }

    fn settle(&mut self) {
        while let Some((letter, _)) = self.in_flight.pop_front_if(|(_, waits)| !*waits) {
            letter.done.map(|done| done.send(Ok(())));
        }
    }

    fn record(&self, letter: &mut Letter, dropped: Option<&str>) {
        let Some(Tracking {
            asset,
            job,
            id,
            name,
            success,
            ..
        }) = letter.tracking.take()
        else {
            return;
        };
        METRICS
            .setpoints
            .with_label_values(&[&asset, &job, dropped.unwrap_or(success)])
            .inc();
        let dropped = dropped.unwrap_or_default().into();
        let outcome = notice(Kind::Outcome(Outcome { id, name, dropped }), clock());
        drop(self.bridge.log.append(Topic::Readings, &asset, outcome));
    }
}
