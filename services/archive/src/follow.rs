//! Gathers a topic's rows, and has them written before each checkpoint.

use std::sync::Arc;
use std::time::Duration;

use takt_archive::Recorder;
use takt_log::{Follower, Receipt, Record, Topic};
use takt_settings::Plant;
use takt_wire::topic::Channel;
use takt_wire::{Annexes, DeadLetter};

use crate::writer::{Queue, Writer};

/// The memory that the assets share for gathering rows, and the least and the most for one.
const SHARED_BYTES: usize = 96 << 20;
const ASSET_BYTES: (usize, usize) = (256 << 10, 24 << 20);
/// The asset of a dead letter that has none in the settings.
const NO_ASSET: &str = "unknown";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stream {
    Readings,
    Results,
    DeadLetters,
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Readings => "archive-readings",
            Self::Results => "archive-results",
            Self::DeadLetters => "archive-dead-letters",
        }
    }

    pub fn topic(self) -> &'static Topic {
        match self {
            Self::Readings => &Topic::Readings,
            Self::Results => &Topic::Results,
            Self::DeadLetters => &Topic::DeadLetters,
        }
    }
}

pub(crate) struct Archiver {
    stream: Stream,
    plant: Arc<Plant>,
    writer: Arc<Writer>,
    gather_bytes: usize,
    flush: Duration,
}

impl Archiver {
    pub fn new(stream: Stream, plant: Arc<Plant>, writer: Arc<Writer>) -> Self {
        let share_bytes = SHARED_BYTES / plant.assets.len().max(1);
        Self {
            gather_bytes: share_bytes.clamp(ASSET_BYTES.0, ASSET_BYTES.1),
            flush: plant.archive.flush,
            stream,
            plant,
            writer,
        }
    }

    /// The asset that a dead letter's key or MQTT topic names. Other names make no folders.
    fn asset_of(&self, record: &Record<'_>) -> &str {
        let letter = serde_json::from_slice::<DeadLetter>(record.bytes).ok();
        let addressed = letter.as_ref().and_then(|it| Channel::parse(&it.from));
        let named = addressed.map_or(record.asset, |(asset, _)| asset);
        let known = self.plant.assets.get_key_value(named);
        known.map_or(NO_ASSET, |(asset, _)| asset)
    }
}

impl Follower for Archiver {
    type State = (Recorder, Queue);

    fn name(&self) -> &'static str {
        self.stream.name()
    }

    fn checkpoint_every(&self) -> Duration {
        self.flush
    }

    fn is_urgent() -> bool {
        false
    }

    fn checkpoints(followed: &'static Topic) -> Topic {
        Topic::Archived(followed)
    }

    fn owner<'a>(&self, key: &'a str) -> &'a str {
        match self.stream {
            Stream::DeadLetters => "all",
            _ => key,
        }
    }

    fn start(&mut self, _: &str) -> Self::State {
        (Recorder::default(), self.writer.queue())
    }

    fn restore(&mut self, _: &str, saved: &[u8], _: &Annexes) -> Result<Self::State, String> {
        let recorder = postcard::from_bytes(saved).map_err(|error| error.to_string())?;
        Ok((recorder, self.writer.queue()))
    }

    fn save(&self, (recorder, _): &Self::State) -> Vec<u8> {
        postcard::to_vec(recorder).expect("postcard can write these types")
    }

    fn handle(
        &mut self,
        (recorder, queue): &mut Self::State,
        record: &Record<'_>,
    ) -> Result<Option<Receipt>, String> {
        let &Record {
            asset,
            offset,
            bytes,
        } = record;
        match self.stream {
            Stream::Readings => recorder.input(asset, offset, bytes)?,
            Stream::Results => {
                let decision = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
                recorder.decision(asset, &decision);
            }
            Stream::DeadLetters => recorder.dead_letter(self.asset_of(record), offset, bytes),
        }
        if recorder.bytes() > self.gather_bytes {
            queue.wait();
            queue.push(recorder.take());
        }
        Ok(None)
    }

    fn flush(&self, (recorder, queue): &mut Self::State) -> Option<Receipt> {
        queue.push(recorder.take());
        queue.receipt()
    }
}
