//! Follows `results`, and publishes as much of each decision as its mode allows.
//!
//! This replica's own settings are a ceiling too, so a mode lowered in the file holds at once, even
//! for decisions that were made before.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use takt_log::{Follower, Receipt, Record};
use takt_telemetry::metrics::METRICS;
use takt_wire::topic::Channel;
use takt_wire::{Annexes, Decision, Mode, Ruling, Setpoint, Status, time};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::outbox::{self, Letter, Tracking};
use crate::watch::Window;
use crate::{Bridge, SERVICE, session, strays};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Published {
    origin: Option<u64>,
    /// The totals of the last status, so that the metrics count only what is new.
    gaps: u64,
    unanswered: BTreeMap<String, u64>,
    /// In the checkpoint, so that an asset's gauges move with it.
    window: Window,
}

pub(crate) struct Outbound {
    bridge: Bridge,
    runtime: Handle,
    outbox: mpsc::Sender<Letter>,
    sessions: HashMap<u32, DropGuard>,
}

fn json(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("messages are plain data")
}

impl Outbound {
    pub fn start(bridge: Bridge) -> Self {
        Self {
            outbox: outbox::start(bridge.clone()),
            runtime: Handle::current(),
            sessions: HashMap::new(),
            bridge,
        }
    }

    fn letter(&self, asset: &str, channel: Channel<'_>, message: &impl Serialize) -> Letter {
        Letter {
            topic: channel.of(&self.bridge.plant.site, asset),
            payload: json(message),
            ..Letter::default()
        }
    }

    fn add_ruling(
        &self,
        asset: &str,
        ruling: &Ruling,
        mode: Mode,
        born_ns: i64,
        letters: &mut Vec<Letter>,
    ) {
        let job = ruling.job.as_str();
        let letter = |setpoint: &Setpoint| {
            let channel = if mode == Mode::Auto {
                Channel::Setpoints
            } else {
                Channel::Advice
            };
            Letter {
                expires_ns: Some(time::from_timestamp(setpoint.expires_at)),
                ..self.letter(asset, channel(&setpoint.name), setpoint)
            }
        };
        for setpoint in &ruling.setpoints {
            if mode == Mode::Shadow {
                METRICS
                    .setpoints
                    .with_label_values(&[asset, job, "shadowed"])
                    .inc();
                continue;
            }
            let tracking = Tracking {
                asset: asset.into(),
                job: job.into(),
                id: setpoint.id.clone(),
                name: setpoint.name.clone(),
                success: if mode == Mode::Auto {
                    "sent"
                } else {
                    "advised"
                },
                born_ns,
            };
            letters.push(Letter {
                tracking: Some(tracking),
                ..letter(setpoint)
            });
        }
        letters.extend(
            ruling
                .repeats
                .iter()
                .filter(|_| mode == Mode::Auto)
                .map(letter),
        );
        for verdict in &ruling.verdicts {
            METRICS
                .verdicts
                .with_label_values(&[asset, job, &verdict.verdict.to_string()])
                .inc();
            if mode > Mode::Shadow {
                letters.push(self.letter(asset, Channel::Verdicts(job), verdict));
            }
        }
    }

    fn status_letter(&self, asset: &str, status: &Status, published: &mut Published) -> Letter {
        let news =
            |total: u64, before: &mut u64| total.saturating_sub(std::mem::replace(before, total));
        METRICS
            .gaps
            .with_label_values(&[asset])
            .inc_by(news(status.gaps, &mut published.gaps));
        for (job, of_job) in &status.jobs {
            let before = published.unanswered.entry(job.clone()).or_default();
            let unanswered = news(of_job.unanswered, before);
            METRICS
                .unanswered
                .with_label_values(&[asset, job])
                .inc_by(unanswered);
            if unanswered > 0 {
                tracing::warn!("{asset}: a setpoint of {job} was rejected, or expired unanswered");
            }
        }
        published.window.open().take_status(status);
        Letter {
            retain: true,
            expires_ns: Some(time::from_timestamp(status.expires_at)),
            ..self.letter(asset, Channel::Status, status)
        }
    }
}

impl Follower for Outbound {
    type State = Published;

    fn name(&self) -> &'static str {
        SERVICE
    }

    fn checkpoint_every(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn start(&mut self, asset: &str) -> Published {
        Published {
            window: self.bridge.watch.window(asset),
            ..Published::default()
        }
    }

    fn restore(&mut self, asset: &str, saved: &[u8], _: &Annexes) -> Result<Published, String> {
        let saved: Published = postcard::from_bytes(saved).map_err(|error| error.to_string())?;
        let window = self.bridge.watch.window(asset);
        std::mem::swap(&mut *window.open(), &mut *saved.window.open());
        Ok(Published { window, ..saved })
    }

    fn save(&self, state: &Published) -> Vec<u8> {
        postcard::to_vec(state).expect("postcard can write these types")
    }

    fn handle(
        &mut self,
        published: &mut Published,
        record: &Record<'_>,
    ) -> Result<Option<Receipt>, String> {
        let decision: Decision =
            serde_json::from_slice(record.bytes).map_err(|error| error.to_string())?;
        let asset = record.asset;
        let settings = self.bridge.plant.assets.get(asset);
        let Some(settings) = settings.filter(|_| published.origin < Some(decision.origin)) else {
            return Ok(None);
        };
        published.origin = Some(decision.origin);
        self.bridge.models.see(asset, &decision);
        let mut letters = Vec::new();
        for ruling in &decision.rulings {
            let setup = settings
                .setup
                .jobs
                .iter()
                .find(|setup| setup.job == ruling.job);
            let mode = setup.map_or(Mode::Off, |setup| setup.ceiling().min(ruling.mode));
            if mode > Mode::Off {
                published
                    .window
                    .open()
                    .take_ruling(ruling, mode, decision.born_ns);
                self.add_ruling(asset, ruling, mode, decision.born_ns, &mut letters);
            }
        }
        letters.extend(
            decision
                .status
                .map(|status| self.status_letter(asset, &status, published)),
        );
        let Some(last) = letters.last_mut() else {
            return Ok(None);
        };
        let (done, receipt) = Receipt::pending();
        last.done = Some(done);
        for letter in letters {
            // If the outbox has stopped, the receipt fails and no checkpoint passes this record.
            let _ = self.outbox.blocking_send(letter);
        }
        Ok(Some(receipt))
    }

    fn assigned(&mut self, partition: u32) {
        let Bridge { watch, log, .. } = &self.bridge;
        watch.serve(|asset| log.partition_of(asset) == partition);
        let stop: CancellationToken = self.bridge.stop.child_token();
        let vital = self
            .bridge
            .health
            .vital(format!("MQTT session of partition {partition}"));
        self.runtime.spawn(session::run(
            self.bridge.clone(),
            partition,
            vital,
            stop.clone(),
        ));
        if partition == 0 && log.partitions() > 1 {
            let looking = strays::run(self.bridge.clone());
            (self.runtime).spawn(stop.clone().run_until_cancelled_owned(looking));
        }
        self.sessions.insert(partition, stop.drop_guard());
    }

    fn released(&mut self, partition: u32) {
        (self.bridge.models).forget(|asset| self.bridge.log.partition_of(asset) == partition);
        self.sessions.remove(&partition);
        let Bridge { watch, log, .. } = &self.bridge;
        watch.leave(|asset| log.partition_of(asset) == partition);
    }
}
