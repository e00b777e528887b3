//! Feeds a step from one topic, and writes its results to the next.

use std::sync::Arc;
use std::time::Duration;

use takt_log::{Error, Follower, Log, MAX_RECORD_BYTES, Receipt, Record, Topic};
use takt_pipeline::{Asset, Catalogue};
use takt_telemetry::Vital;
use takt_wire::{Annexes, Decision, Envelope, Input, Message};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Segment,
    Score,
    Decide,
    /// All three, chained in memory.
    Chain,
}

impl Step {
    pub fn name(self) -> &'static str {
        self.place().0
    }

    /// Its name, what it reads and what it writes.
    fn place(self) -> (&'static str, &'static Topic, Topic) {
        match self {
            Self::Segment => ("segment", &Topic::Readings, Topic::Pieces),
            Self::Score => ("score", &Topic::Pieces, Topic::Scores),
            Self::Decide => ("decide", &Topic::Scores, Topic::Results),
            Self::Chain => ("steps", &Topic::Readings, Topic::Results),
        }
    }

    fn take(self, asset: &mut Asset, record: &Record<'_>) -> Result<Option<Vec<u8>>, String> {
        let input = || Input::decode(record.bytes).map_err(|error| error.to_string());
        let envelope = || Envelope::decode(record.bytes).map_err(|error| error.to_string());
        let protobuf = |envelope: Envelope| envelope.encode_to_vec();
        let json =
            |decision: Decision| serde_json::to_vec(&decision).expect("a decision is plain data");
        Ok(match self {
            Self::Segment => asset.segment(record.offset, input()?).map(protobuf),
            Self::Score => asset.score(envelope()?).map(protobuf),
            Self::Decide => asset.decide(envelope()?).map(json),
            Self::Chain => asset.chain(record.offset, input()?).map(json),
        })
    }
}

/// Runs until `stop`, or until the log fails.
pub async fn run(
    step: Step,
    catalogue: Arc<dyn Catalogue>,
    log: Log,
    vital: Vital,
    stop: CancellationToken,
) -> Result<(), Error> {
    let runner = Runner {
        step,
        catalogue,
        log: log.clone(),
    };
    log.follow(step.place().1, runner, vital, stop).await
}

struct Runner {
    step: Step,
    catalogue: Arc<dyn Catalogue>,
    log: Log,
}

impl Follower for Runner {
    type State = Asset;

    fn name(&self) -> &'static str {
        self.step.name()
    }

    fn checkpoint_every(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn start(&mut self, asset: &str) -> Asset {
        Asset::new(asset, self.catalogue.clone())
    }

    fn restore(&mut self, asset: &str, saved: &[u8], annexes: &Annexes) -> Result<Asset, String> {
        Asset::restore(asset, self.catalogue.clone(), saved, annexes)
            .map_err(|error| error.to_string())
    }

    fn save(&self, asset: &Asset) -> Vec<u8> {
        asset.save()
    }

    fn annexes(&self, asset: &Asset) -> Annexes {
        asset.annexes()
    }

    fn handle(
        &mut self,
        asset: &mut Asset,
        record: &Record<'_>,
    ) -> Result<Option<Receipt>, String> {
        let output = self
            .step
            .take(asset, record)
            .inspect_err(|_| asset.lose("a record could not be read"))?;
        for failure in asset.take_failures() {
            drop(self.log.discard(
                self.name(),
                record.asset,
                record.asset,
                &failure,
                record.bytes,
            ));
        }
        match output {
            Some(output) if output.len() > MAX_RECORD_BYTES => {
                let reason = "the results of one reading were too large for the log";
                asset.lose(reason);
                Err(reason.into())
            }
            output => {
                Ok(output.map(|output| self.log.append(self.step.place().2, record.asset, output)))
            }
        }
    }

    fn lose(&mut self, asset: &mut Asset) {
        asset.lose("records were removed from the log before they were read");
    }
}
