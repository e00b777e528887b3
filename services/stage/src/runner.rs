//! Feeds a step from one topic, and writes its results to the next.

use std::sync::Arc;
use std::time::Duration;

use takt_log::{Error, Follower, Log, MAX_RECORD_BYTES, Receipt, Record, Topic};
use takt_pipeline::{Asset, Catalogue};
use takt_replay::checkpoint::{APART, CHAINED, Keeper};
use takt_settings::Plant;
use takt_telemetry::Vital;
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{Annexes, Decision, Envelope, Input, Message, Moment, Notice};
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
            Self::Segment => (APART[0], &Topic::Readings, Topic::Pieces),
            Self::Score => (APART[1], &Topic::Pieces, Topic::Scores),
            Self::Decide => (APART[2], &Topic::Scores, Topic::Results),
            Self::Chain => (CHAINED, &Topic::Readings, Topic::Results),
        }
    }

    /// Gives the output, and the record's place and time if it is a tick.
    fn take(
        self,
        asset: &mut Asset,
        record: &Record<'_>,
    ) -> Result<(Option<Vec<u8>>, Option<Ticked>), String> {
        let protobuf = |envelope: Envelope| envelope.encode_to_vec();
        let json =
            |decision: Decision| serde_json::to_vec(&decision).expect("a decision is plain data");
        if matches!(self, Self::Score | Self::Decide) {
            let envelope = Envelope::decode(record.bytes).map_err(|error| error.to_string())?;
            let tick = ticked(envelope.origin, envelope.notice.as_ref(), envelope.moment);
            return Ok(match self {
                Self::Score => (asset.score(envelope).map(protobuf), tick),
                _ => (asset.decide(envelope).map(json), tick),
            });
        }
        let input = Input::decode(record.bytes).map_err(|error| error.to_string())?;
        let tick = match &input.body {
            Some(Body::Notice(notice)) => ticked(record.offset, Some(notice), input.moment),
            _ => None,
        };
        Ok(match self {
            Self::Segment => (asset.segment(record.offset, input).map(protobuf), tick),
            _ => (asset.chain(record.offset, input).map(json), tick),
        })
    }
}

/// A tick's offset in `readings`, and its time.
type Ticked = (u64, i64);

fn ticked(origin: u64, notice: Option<&Notice>, moment: Option<Moment>) -> Option<Ticked> {
    matches!(notice?.kind, Some(Kind::Tick(_))).then_some((origin, moment?.now_ns))
}

/// Runs until `stop`, or until the log fails.
pub async fn run(
    step: Step,
    plant: Arc<Plant>,
    catalogue: Arc<dyn Catalogue>,
    log: Log,
    vital: Vital,
    stop: CancellationToken,
) -> Result<(), Error> {
    let runner = Runner {
        step,
        keeper: Keeper::start(
            plant.archive.store.clone(),
            step.name(),
            plant.archive.checkpoint_every,
        ),
        catalogue,
        log: log.clone(),
    };
    log.follow(step.place().1, runner, vital, stop).await
}

struct Watched {
    asset: Asset,
    /// The time of its last tick, or -1.
    ticked_ns: i64,
}

struct Runner {
    step: Step,
    keeper: Keeper,
    catalogue: Arc<dyn Catalogue>,
    log: Log,
}

impl Follower for Runner {
    type State = Watched;

    fn name(&self) -> &'static str {
        self.step.name()
    }

    fn checkpoint_every(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn start(&mut self, asset: &str) -> Watched {
        Watched {
            asset: Asset::new(asset, self.catalogue.clone()),
            ticked_ns: -1,
        }
    }

    fn start_over(&mut self, asset: &str) -> Watched {
        Watched {
            asset: Asset::start_over(asset, self.catalogue.clone()),
            ticked_ns: -1,
        }
    }

    fn restore(&mut self, asset: &str, saved: &[u8], annexes: &Annexes) -> Result<Watched, String> {
        let (saved, ticked_ns) = saved.split_last_chunk().ok_or("it is cut short")?;
        let asset = Asset::restore(asset, self.catalogue.clone(), saved, annexes);
        Ok(Watched {
            asset: asset.map_err(|error| error.to_string())?,
            ticked_ns: i64::from_le_bytes(*ticked_ns),
        })
    }

    fn save(&self, Watched { asset, ticked_ns }: &Watched) -> Vec<u8> {
        let mut saved = asset.save();
        saved.extend(ticked_ns.to_le_bytes());
        saved
    }

    fn annexes(&self, watched: &Watched) -> Annexes {
        watched.asset.annexes()
    }

    fn handle(
        &mut self,
        Watched { asset, ticked_ns }: &mut Watched,
        record: &Record<'_>,
    ) -> Result<Option<Receipt>, String> {
        let (output, tick) = self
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
        if let Some((origin, now_ns)) = tick {
            let last_ns = Some(std::mem::replace(ticked_ns, now_ns)).filter(|ns| *ns >= 0);
            self.keeper
                .tick(record.asset, asset, origin, now_ns, last_ns);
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

    fn lose(&mut self, watched: &mut Watched) {
        watched
            .asset
            .lose("records were removed from the log before they were read");
    }
}
