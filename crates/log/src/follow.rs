//! Following a topic, the same on Kafka and on the journal.
//!
//! A checkpoint is written only once the outputs before it are stored, and says where to resume. A
//! partition resumes at the lowest such place, and each asset skips what its state already reflects.
//! So an older checkpoint from a replica that woke up late costs repeats, and loses nothing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use takt_telemetry::Vital;
use takt_telemetry::metrics::{IntCounter, METRICS};
use takt_wire::Annexes;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::annex::Stored;
use crate::checkpoint::{self, Latest};
use crate::{Error, Log, Receipt, Topic};

/// The key of the checkpoint that ends a round. No asset can have this name.
const ROUND: &str = "/";
/// How long a partition's last checkpoint may take before it is handed over without one.
const HANDOVER: Duration = Duration::from_secs(3);
/// A follower that stores no checkpoint for this long is not ready.
const STUCK: Duration = Duration::from_secs(10);
/// Offsets jump further than this only where a damaged journal was rebuilt.
const COUNTABLE: u64 = 1 << 32;

pub struct Record<'a> {
    pub asset: &'a str,
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// A service, as the log sees it: state for each asset, and what to do with a record.
pub trait Follower: Send + 'static {
    type State: Send;

    /// The service's name, and its consumer group.
    fn name(&self) -> &'static str;

    /// How often checkpoints are written: the most work that a crash repeats.
    fn checkpoint_every(&self) -> Duration;

    /// If not, its records come in bunches, and it does not wake for each beside the steps.
    fn is_urgent() -> bool {
        true
    }

    /// Where its checkpoints are kept.
    fn checkpoints(followed: &'static Topic) -> Topic {
        Topic::Checkpoints(followed)
    }

    /// The name of the state that takes a key's records. By default each asset has its own.
    fn owner<'a>(&self, key: &'a str) -> &'a str {
        key
    }

    fn start(&mut self, asset: &str) -> Self::State;

    /// In place of `start`, for an asset that has a past of which no checkpoint is left.
    fn start_over(&mut self, asset: &str) -> Self::State {
        self.start(asset)
    }

    fn restore(
        &mut self,
        asset: &str,
        saved: &[u8],
        annexes: &Annexes,
    ) -> Result<Self::State, String>;

    fn save(&self, state: &Self::State) -> Vec<u8>;

    /// The records that the saved state only names. Each is written once.
    fn annexes(&self, _state: &Self::State) -> Annexes {
        Annexes::new()
    }

    /// Gives the receipt of its last output, or why the record is a dead letter.
    fn handle(
        &mut self,
        state: &mut Self::State,
        record: &Record<'_>,
    ) -> Result<Option<Receipt>, String>;

    /// Sends off the outputs that it has held back. The next checkpoint waits for the receipt.
    fn flush(&self, _state: &mut Self::State) -> Option<Receipt> {
        None
    }

    /// Retention or damage removed records before they were read.
    fn lose(&mut self, _state: &mut Self::State) {}

    fn assigned(&mut self, _partition: u32) {}

    fn released(&mut self, _partition: u32) {}
}

struct Partition<S> {
    /// Each with the offset below which its records are reflected.
    assets: HashMap<String, (u64, S)>,
    annexes: Stored,
    next: Option<u64>,
    /// No round of checkpoints was found, and the topic's beginning is gone too.
    past_is_lost: bool,
    last_output: Option<Receipt>,
    last_dead_letter: Option<Receipt>,
    /// The round of checkpoints on its way, and when it began.
    round: Option<JoinHandle<Result<u64, Error>>>,
    began: Instant,
}

pub(crate) struct Reader<F: Follower> {
    log: Log,
    pub topic: &'static Topic,
    pub follower: F,
    pub vital: Vital,
    pub runtime: Handle,
    partitions: HashMap<u32, Partition<F::State>>,
    records: IntCounter,
    lag: std::sync::Arc<crate::lag::Lag>,
}

impl<F: Follower> Reader<F> {
    pub fn new(
        log: Log,
        topic: &'static Topic,
        follower: F,
        vital: Vital,
        runtime: Handle,
    ) -> Self {
        METRICS.dead_letters.with_label_values(&[follower.name()]);
        Self {
            records: METRICS.records.with_label_values(&[follower.name()]),
            lag: log.lag(follower.name(), *topic),
            partitions: HashMap::new(),
            log,
            topic,
            follower,
            vital,
            runtime,
        }
    }

    /// Takes a partition over, and gives the offset to read from, or `None` for its beginning.
    pub fn take(&mut self, partition: u32, latest: Latest) -> Result<Option<u64>, Error> {
        let (service, from) = (self.follower.name(), F::checkpoints(self.topic).name());
        let discard = |key: &str, reason: &str, bytes: &[u8]| {
            drop(self.log.discard(service, key, &from, reason, bytes));
        };
        for (key, bytes) in &latest.damaged {
            discard(key, "the checkpoint is damaged", bytes);
        }
        let (mut assets, mut round) = (HashMap::new(), None);
        let mut checkpoints = latest.whole.into_iter().collect();
        let (annexes, mut annexes_of) = Stored::take(&mut checkpoints);
        let mut expected = Vec::from_iter(latest.damaged.into_keys().filter(|key| key != ROUND));
        for (key, bytes) in checkpoints {
            let Some(saved) = checkpoint::open(&bytes)? else {
                continue;
            };
            if key == ROUND {
                round = Some(saved.resume);
                let names = String::from_utf8_lossy(&saved.state);
                expected.extend(names.split_terminator('/').map(String::from));
                continue;
            }
            let annexes = annexes_of.remove(&key).unwrap_or_default();
            match self.follower.restore(&key, &saved.state, &annexes) {
                Ok(state) => drop(assets.insert(key.clone(), (saved.resume, state))),
                Err(reason) => discard(&key, &reason, &bytes),
            }
            expected.push(key);
        }
        for asset in expected {
            assets.entry(asset).or_insert_with_key(|asset| {
                discard(
                    asset,
                    &format!("{asset} has no checkpoint left, and starts over"),
                    &[],
                );
                (round.unwrap_or(0), self.follower.start_over(asset))
            });
        }
        let resumes = assets.values().map(|(resume, _)| *resume);
        let next = round.map(|round| resumes.fold(round, u64::min));
        let taken = Partition {
            assets,
            annexes,
            next,
            past_is_lost: false,
            last_output: None,
            last_dead_letter: None,
            round: None,
            began: Instant::now(),
        };
        self.partitions.insert(partition, taken);
        self.follower.assigned(partition);
        Ok(next)
    }

    pub fn handle(&mut self, partition: u32, record: &Record<'_>) -> Result<(), Error> {
        let Some(partition) = self.partitions.get_mut(&partition) else {
            return Ok(());
        };
        let (service, topic) = (self.follower.name(), self.topic);
        // Kafka counts from 0, and the journal from 1.
        partition.past_is_lost |= partition.next.is_none() && record.offset > 1;
        let expected = partition
            .next
            .replace(record.offset + 1)
            .unwrap_or(record.offset);
        if record.offset < expected {
            return Err(Error(format!(
                "the topic {} went back from offset {expected} to {}; if it was made anew, stop \
                 Takt and delete the site's other topics too",
                topic.name(),
                record.offset
            )));
        }
        if record.offset > expected {
            let lost = Some(record.offset - expected).filter(|lost| *lost < COUNTABLE);
            let reason = match lost {
                Some(lost) => {
                    format!("{lost} records were removed from the log before they were read")
                }
                None => {
                    "the journal was damaged, and records may have been removed from the log".into()
                }
            };
            tracing::warn!("{service}: {reason}");
            METRICS
                .losses
                .with_label_values(&[service])
                .inc_by(lost.unwrap_or(1));
            let from = format!("{} at offset {expected}", topic.name());
            partition.last_dead_letter =
                Some(self.log.discard(service, record.asset, &from, &reason, &[]));
            for (_, state) in partition.assets.values_mut() {
                self.follower.lose(state);
            }
        }
        self.records.inc();
        let owner = self.follower.owner(record.asset);
        let handled = match partition.assets.get_mut(owner) {
            Some((resume, _)) if record.offset < *resume => return Ok(()),
            Some((_, state)) => self.follower.handle(state, record),
            None => takt_wire::topic::check_level(owner).and_then(|()| {
                // A key gets state only with its first usable record.
                let mut state = match partition.past_is_lost {
                    true => self.follower.start_over(owner),
                    false => self.follower.start(owner),
                };
                let output = self.follower.handle(&mut state, record)?;
                partition.assets.insert(owner.into(), (0, state));
                Ok(output)
            }),
        };
        match handled {
            Ok(None) => {}
            Ok(output) => partition.last_output = output,
            Err(reason) => {
                let from = format!("{} at offset {}", topic.name(), record.offset);
                let receipt = self
                    .log
                    .discard(service, record.asset, &from, &reason, record.bytes);
                partition.last_dead_letter = Some(receipt);
            }
        }
        Ok(())
    }

    /// Begins the rounds that are due, and gives the offsets that finished ones have made safe.
    pub fn tend(&mut self) -> Result<Vec<(u32, u64)>, Error> {
        let mut safe = Vec::new();
        let mut stuck = false;
        for number in self.partitions.keys().copied().collect::<Vec<_>>() {
            let Some(mut partition) = self.partitions.remove(&number) else {
                continue;
            };
            if let Some(round) = partition.round.take_if(|round| round.is_finished()) {
                safe.push((number, self.runtime.block_on(finish(round))?));
            }
            let waited = partition.began.elapsed();
            match partition.round {
                Some(_) => stuck |= waited > STUCK,
                None if waited >= self.follower.checkpoint_every() => {
                    self.begin_round(number, &mut partition)
                }
                None => {}
            }
            self.partitions.insert(number, partition);
        }
        let places = self
            .partitions
            .iter()
            .map(|(number, it)| (*number, it.next));
        let starved = self.lag.follow(places) > STUCK;
        if stuck {
            self.vital.ailing("its outputs are not being stored");
        } else if starved {
            self.vital
                .ailing("records wait in the log, but none reaches it");
        } else {
            self.vital.well_for(STUCK);
        }
        Ok(safe)
    }

    /// Writes a last checkpoint, if that is quick, and forgets the partition.
    pub fn release(&mut self, number: u32, with_checkpoint: bool) {
        let Some(mut partition) = self.partitions.remove(&number) else {
            return;
        };
        self.follower.released(number);
        if with_checkpoint {
            self.begin_round(number, &mut partition);
        }
        if let Some(round) = partition.round {
            let finished = async { tokio::time::timeout(HANDOVER, finish(round)).await };
            if !matches!(self.runtime.block_on(finished), Ok(Ok(_))) {
                tracing::warn!(
                    "{}: no last checkpoint, so some work will be repeated",
                    self.follower.name()
                );
            }
        }
    }

    fn begin_round(&self, number: u32, partition: &mut Partition<F::State>) {
        partition.began = Instant::now();
        let Some(next) = partition.next else { return };
        let (mut checkpoints, now) = (Vec::new(), partition.began);
        for (asset, (resume, state)) in &partition.assets {
            let annexes = self.follower.annexes(state);
            checkpoints.extend(partition.annexes.name(asset, annexes, now));
            let saved = self.follower.save(state);
            checkpoints.push((asset.clone(), checkpoint::seal(next.max(*resume), saved)));
        }
        let names = Vec::from_iter(partition.assets.keys().map(String::as_str)).join("/");
        checkpoints.push((ROUND.into(), checkpoint::seal(next, names.into())));
        checkpoints.extend(partition.annexes.removals(now));
        let earlier = partition.round.take();
        let states = partition.assets.values_mut();
        let mut outputs: Vec<_> = states.map(|(_, it)| self.follower.flush(it)).collect();
        outputs.push(partition.last_output.take());
        outputs.push(partition.last_dead_letter.take());
        let (log, topic) = (self.log.clone(), F::checkpoints(self.topic));
        partition.round = Some(self.runtime.spawn(async move {
            if let Some(earlier) = earlier {
                finish(earlier).await?;
            }
            for output in outputs.into_iter().flatten() {
                output.await?;
            }
            let write = |(key, bytes): (String, _)| log.append_to(topic, number, &key, bytes);
            for receipt in checkpoints.into_iter().map(write).collect::<Vec<_>>() {
                receipt.await?;
            }
            Ok(next)
        }));
    }
}

impl<F: Follower> Drop for Reader<F> {
    fn drop(&mut self) {
        for (number, partition) in self.partitions.drain() {
            self.follower.released(number);
            partition.round.inspect(JoinHandle::abort);
        }
    }
}

async fn finish(round: JoinHandle<Result<u64, Error>>) -> Result<u64, Error> {
    round.await.map_err(|panic| Error(panic.to_string()))?
}
