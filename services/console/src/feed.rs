//! Fills the board: it follows `results` from its end, and meanwhile reads the past, newest first.

use std::time::{Duration, Instant};

use takt_log::{Error, Log, Record, Topic};
use takt_telemetry::{Vital, clock};
use takt_wire::Decision;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::board::{Asset, Board, TREND};
use crate::{Console, SERVICE, lock};

/// When no record has come for this long, the log is asked whether it is still there.
const QUIET: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(5);
/// How far back `results` is read, over all partitions. Older alarms come from the archive.
const PAST_RECORDS: u64 = 1_000_000;
const STRIDE: u64 = 20_000;

impl Console {
    /// Follows the log until `stop`.
    pub async fn run(self, log: Log, vital: Vital, stop: CancellationToken) -> Result<(), Error> {
        *lock(&self.board) = Board::new(&self.plant);
        *lock(&self.log) = Some(log.clone());
        let console = self.clone();
        let followed = spawn_blocking(move || console.follow(&log, &vital, &stop)).await;
        *lock(&self.log) = None;
        lock(&self.board).heard_ns = None;
        followed.map_err(|panic| Error(panic.to_string()))?
    }

    fn follow(&self, log: &Log, vital: &Vital, stop: &CancellationToken) -> Result<(), Error> {
        let mut results = log.browse(Topic::Results, SERVICE)?;
        let ends = (0..log.partitions()).map(|partition| Ok(results.extent(partition)?.end));
        let ends = ends.collect::<Result<Vec<_>, Error>>()?;
        results.seek(&ends)?;
        lock(&self.board).incomplete = Some("they are still being read".into());
        // It stays ready while the log is away, since that is when people must be told.
        vital.well();
        let (stop, runtime) = (stop.child_token(), Handle::current());
        std::thread::scope(|scope| {
            let _ends_the_other = stop.clone().drop_guard();
            scope.spawn(|| {
                let _in_the_runtime = runtime.enter();
                while let Err(error) = self.recall(log, &ends, &stop) {
                    lock(&self.board).incomplete = Some(error);
                    if !pause(&stop) {
                        return;
                    }
                }
                lock(&self.board).incomplete = None;
            });
            let mut asked = None::<Instant>;
            while !stop.is_cancelled() {
                let mut heard = false;
                results.poll(&mut |record| {
                    self.take(&record);
                    heard = true;
                })?;
                if heard || asked.is_none_or(|asked| asked.elapsed() > QUIET) {
                    if heard || results.extent(0).is_ok() {
                        lock(&self.board).heard_ns = Some(clock());
                    }
                    asked = Some(Instant::now());
                }
            }
            Ok(())
        })
    }

    /// What is no decision becomes a dead letter at the bridge.
    fn take(&self, record: &Record<'_>) {
        if let Ok(decision) = serde_json::from_slice::<Decision>(record.bytes) {
            lock(&self.board).take(record.asset, record.offset, decision);
        }
    }

    fn recall(&self, log: &Log, ends: &[u64], stop: &CancellationToken) -> Result<(), String> {
        (self.recall_results(log, ends, stop)).map_err(|error| error.to_string())?;
        // An archive that stays away is asked again, without reading the log again.
        while let Err(error) = self.recall_archive(stop) {
            lock(&self.board).incomplete = Some(error.to_string());
            if !pause(stop) {
                break;
            }
        }
        Ok(())
    }

    fn recall_results(
        &self,
        log: &Log,
        ends: &[u64],
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let mut results = log.browse(Topic::Results, SERVICE)?;
        let mut unread = Vec::new();
        for (partition, end) in (0..).zip(ends) {
            let start = results.extent(partition)?.start;
            unread.push(start.max(end.saturating_sub(PAST_RECORDS / ends.len() as u64))..*end);
        }
        while !stop.is_cancelled() && unread.iter().any(|offsets| !offsets.is_empty()) {
            for (partition, offsets) in (0..).zip(&mut unread).filter(|(_, it)| !it.is_empty()) {
                let from = offsets.end.saturating_sub(STRIDE).max(offsets.start);
                let is_newest = offsets.end == ends[partition as usize];
                results.read(partition, from..offsets.end, &mut |record| {
                    let lacks = || {
                        lock(&self.board)
                            .assets
                            .get(record.asset)
                            .is_some_and(lacks)
                    };
                    if is_newest || is_memorable(record.bytes, lacks) {
                        self.take(&record);
                    }
                    !stop.is_cancelled()
                })?;
                offsets.end = from;
            }
        }
        Ok(())
    }
}

/// False if it is time to stop.
fn pause(stop: &CancellationToken) -> bool {
    let pause = stop.run_until_cancelled(tokio::time::sleep(RETRY));
    Handle::current().block_on(pause).is_some()
}

fn lacks(asset: &Asset) -> bool {
    asset.jobs.values().any(|job| job.trend.len() < TREND)
}

/// Most of the past is statuses and good verdicts, which need not be parsed.
pub(crate) fn is_memorable(decision: &[u8], lacks_verdicts: impl Fn() -> bool) -> bool {
    let json = str::from_utf8(decision).unwrap_or_default();
    json.contains(r#""alarm""#)
        || json.contains(r#""command":{"#)
        || (json.contains(r#""verdicts":[{"#) && lacks_verdicts())
}
