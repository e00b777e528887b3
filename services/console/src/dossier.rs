//! What lies behind an alarm. It is fetched when somebody asks, and not kept.

use std::collections::HashMap;

use takt_log::{Error, Log, Record, Topic};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{AppliedStatus, Decision, Evidence, Input, Message, Moment, time};

use crate::board::Alarm;
use crate::readings::Readings;
use crate::{Console, SERVICE, lock};

/// The most that one request reads of `readings`, which holds other assets' records too.
const MOST_BYTES: usize = 256 << 20;
const STRIDE: u64 = 2_000;
pub(crate) const TOO_MANY: &str =
    "There are too many readings in that time. Choose a shorter one, or use `takt sql`.";

pub(crate) struct Dossier {
    pub evidence: Result<Option<Evidence>, String>,
    pub readings: Result<Readings, String>,
    /// By the id of a setpoint: what became of it.
    pub fates: HashMap<String, String>,
}

impl Alarm {
    pub fn time_ns(&self) -> i64 {
        (self.verdict.time).map_or(self.when.born_ns, time::from_timestamp)
    }
}

impl Console {
    /// It blocks.
    pub(crate) fn dossier(&self, alarm: &Alarm, before_s: u32) -> Dossier {
        let heard = lock(&self.board).hears_the_log(takt_telemetry::clock());
        let log = lock(&self.log).clone().filter(|_| heard);
        let log = log.ok_or_else(|| Error("the log does not answer".into()));
        let mut search = Search {
            alarm,
            readings: Readings::around(alarm.time_ns(), before_s),
            fates: HashMap::new(),
            bytes: 0,
        };
        let searched = log.clone().and_then(|log| search.run(&log));
        let readings = match searched {
            _ if search.is_spent() => Err(TOO_MANY.into()),
            Ok(_) => Ok(search.readings.sorted()),
            Err(error) => Err(error.to_string()),
        };
        Dossier {
            evidence: (log.and_then(|log| evidence(&log, alarm)))
                .map_err(|error| error.to_string()),
            readings,
            fates: search.fates,
        }
    }
}

fn evidence(log: &Log, alarm: &Alarm) -> Result<Option<Evidence>, Error> {
    let (Some(offset), mut found) = (alarm.result, None) else {
        return Ok(None);
    };
    let partition = log.partition_of(&alarm.asset);
    let mut results = log.browse(Topic::Results, SERVICE)?;
    results.read(partition, offset..offset + 1, &mut |record| {
        let decision: Decision = serde_json::from_slice(record.bytes).unwrap_or_default();
        found = (decision.rulings.into_iter()).find_map(|mut it| it.evidence.remove(&alarm.id));
        false
    })?;
    Ok(found)
}

/// Walks `readings` from the input that raised an alarm, forwards and then backwards.
struct Search<'a> {
    alarm: &'a Alarm,
    readings: Readings,
    fates: HashMap<String, String>,
    bytes: usize,
}

impl Search<'_> {
    /// Whether the log still reaches back to the beginning of the window.
    fn run(&mut self, log: &Log) -> Result<bool, Error> {
        let Alarm { asset, when, .. } = self.alarm;
        let partition = log.partition_of(asset);
        let mut inputs = log.browse(Topic::Readings, SERVICE)?;
        let extent = inputs.extent(partition)?;
        if self.alarm.result.is_none() || !extent.contains(&when.origin) {
            return Ok(false);
        }
        // The window is in the device's time, and the log in the order of the bridge's.
        let shift_ns = when.born_ns - self.alarm.time_ns();
        let (window, slack_ns) = (&self.readings.window, 2 * time::SECOND);
        let born = window.start + shift_ns - slack_ns..window.end + shift_ns + slack_ns;
        // A backlog arrives among ticks that are younger than it is.
        let is_past = |(moment, is_reading): (Moment, bool)| {
            moment.born_ns > born.end + if is_reading { 0 } else { 60 * time::SECOND }
        };
        inputs.read(partition, when.origin..extent.end, &mut |record| {
            !self.take(&record).is_some_and(is_past) && !self.is_spent()
        })?;
        let (mut end, mut reached) = (when.origin, false);
        while !reached && end > extent.start && !self.is_spent() {
            let start = end.saturating_sub(STRIDE).max(extent.start);
            inputs.read(partition, start..end, &mut |record| {
                reached |= self
                    .take(&record)
                    .is_some_and(|(moment, _)| moment.born_ns < born.start);
                !self.is_spent()
            })?;
            end = start;
        }
        Ok(reached || extent.start <= 1)
    }

    fn is_spent(&self) -> bool {
        self.bytes > MOST_BYTES || self.readings.is_overfull()
    }

    /// For a record of the asset: its moment, and whether it is a reading.
    fn take(&mut self, record: &Record<'_>) -> Option<(Moment, bool)> {
        self.bytes += record.bytes.len();
        if record.asset != self.alarm.asset {
            return None;
        }
        let input = Input::decode(record.bytes).ok()?;
        let moment = input.moment?;
        let (id, fate) = match input.body? {
            Body::Delivery(delivery) => {
                (delivery.reading?.samples.iter()).for_each(|samples| self.readings.add(samples));
                return Some((moment, true));
            }
            Body::Notice(notice) => match notice.kind? {
                Kind::Applied(applied) => match applied.status() {
                    AppliedStatus::Rejected => (applied.id, "The machine rejected it.".into()),
                    AppliedStatus::Clamped => (applied.id, "The machine clamped it.".into()),
                    _ => (applied.id, "The machine applied it.".into()),
                },
                Kind::Outcome(outcome) if !outcome.dropped.is_empty() => {
                    (outcome.id, format!("It was dropped: {}.", outcome.dropped))
                }
                _ => return Some((moment, false)),
            },
        };
        if self
            .alarm
            .setpoints
            .iter()
            .any(|setpoint| setpoint.id == id)
        {
            self.fates.insert(id, fate);
        }
        None
    }
}
