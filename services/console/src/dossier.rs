//! What lies behind an alarm. It is fetched when somebody asks, and not kept.

use takt_log::{Error, Log, Record, Topic};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{AppliedStatus, Decision, Evidence, Input, Message, Setpoint, time};

use crate::board::Alarm;
use crate::readings::Readings;
use crate::{Console, SERVICE, lock};

/// The most that one request reads of `readings`, which holds other assets' records too.
const MOST_BYTES: usize = 256 << 20;
const STRIDE: u64 = 2_000;
const SLACK_NS: i64 = 2 * time::SECOND;
/// A backlog arrives among ticks that are younger than it is, by this much at first.
const BACKLOG_NS: i64 = 60 * time::SECOND;

pub(crate) struct Dossier {
    pub evidence: Option<Evidence>,
    pub readings: Readings,
    /// Each with what became of it.
    pub setpoints: Vec<(Setpoint, Option<String>)>,
    /// The log had all the inputs around the alarm.
    pub is_whole: bool,
    /// Why something may be missing.
    pub trouble: Option<String>,
    bytes: usize,
}

impl Alarm {
    pub fn time_ns(&self) -> i64 {
        (self.verdict.time).map_or(self.when.born_ns, time::from_timestamp)
    }
}

impl Console {
    /// From the log, and failing that from the archive. It blocks.
    pub(crate) fn dossier(&self, alarm: &Alarm, before_s: u32) -> Dossier {
        let mut dossier = Dossier {
            evidence: None,
            readings: Readings::around(alarm.time_ns(), before_s),
            setpoints: (alarm.setpoints.iter().map(|it| (it.clone(), None))).collect(),
            is_whole: false,
            trouble: None,
            bytes: 0,
        };
        let heard = lock(&self.board).hears_the_log(takt_telemetry::clock());
        let log = lock(&self.log).clone().filter(|_| heard);
        if let Some(offset) = alarm.result {
            let log = log.ok_or_else(|| Error("the log does not answer".into()));
            let read = log.and_then(|log| {
                dossier.evidence = evidence(&log, alarm, offset)?;
                dossier.search(&log, alarm)
            });
            dossier.trouble = read.err().map(|error| error.to_string());
        }
        if let Err(error) = self.complete(alarm, &mut dossier) {
            dossier.trouble = Some(error.to_string());
        }
        dossier.readings.sort();
        dossier
    }
}

fn evidence(log: &Log, alarm: &Alarm, offset: u64) -> Result<Option<Evidence>, Error> {
    let (partition, mut found) = (log.partition_of(&alarm.asset), None);
    let mut results = log.browse(Topic::Results, SERVICE)?;
    results.read(partition, offset..offset + 1, &mut |record| {
        let decision: Decision = serde_json::from_slice(record.bytes).unwrap_or_default();
        found = (decision.rulings.into_iter()).find_map(|mut it| it.evidence.remove(&alarm.id));
        false
    })?;
    Ok(found)
}

impl Dossier {
    /// Walks `readings` from the input that raised the alarm, forwards and then backwards.
    fn search(&mut self, log: &Log, alarm: &Alarm) -> Result<(), Error> {
        let Alarm { asset, when, .. } = alarm;
        let partition = log.partition_of(asset);
        let mut inputs = log.browse(Topic::Readings, SERVICE)?;
        let extent = inputs.extent(partition)?;
        if !extent.contains(&when.origin) {
            return Ok(());
        }
        // The window is in the device's time, and the log in the order of the bridge's.
        let (window, shift_ns) = (&self.readings.window, when.born_ns - alarm.time_ns());
        let born = window.start + shift_ns - SLACK_NS..window.end + shift_ns + SLACK_NS;
        let is_past =
            |(born_ns, is_reading)| born_ns > born.end + if is_reading { 0 } else { BACKLOG_NS };
        inputs.read(partition, when.origin..extent.end, &mut |record| {
            !self.take(asset, &record).is_some_and(is_past) && !self.is_spent()
        })?;
        let (mut end, mut reached) = (when.origin, false);
        while !reached && end > extent.start && !self.is_spent() {
            let start = end.saturating_sub(STRIDE).max(extent.start);
            inputs.read(partition, start..end, &mut |record| {
                let taken = self.take(asset, &record);
                reached |= taken.is_some_and(|(born_ns, _)| born_ns < born.start);
                !self.is_spent()
            })?;
            end = start;
        }
        self.is_whole = reached || extent.start <= 1;
        Ok(())
    }

    /// Whether there are more readings than one request may read.
    pub fn is_spent(&self) -> bool {
        self.bytes > MOST_BYTES || self.readings.is_overfull()
    }

    /// For a record of the asset: when it was born, and whether it is a reading.
    fn take(&mut self, asset: &str, record: &Record<'_>) -> Option<(i64, bool)> {
        self.bytes += record.bytes.len();
        let input = Input::decode((record.asset == asset).then_some(record.bytes)?).ok()?;
        self.note(&input);
        let born_ns = input.moment?.born_ns;
        let Body::Delivery(delivery) = input.body? else {
            return Some((born_ns, false));
        };
        (delivery.reading?.samples.iter()).for_each(|samples| self.readings.add(samples));
        Some((born_ns, true))
    }

    /// Takes what an input says about one of the setpoints.
    pub fn note(&mut self, input: &Input) {
        let Some(Body::Notice(notice)) = &input.body else {
            return;
        };
        let (id, fate) = match &notice.kind {
            Some(Kind::Applied(applied)) => match applied.status() {
                AppliedStatus::Rejected => (&applied.id, "The machine rejected it.".into()),
                AppliedStatus::Clamped => (&applied.id, "The machine clamped it.".into()),
                _ => (&applied.id, "The machine applied it.".into()),
            },
            Some(Kind::Outcome(outcome)) if !outcome.dropped.is_empty() => {
                (&outcome.id, format!("It was dropped: {}.", outcome.dropped))
            }
            _ => return,
        };
        if let Some((_, known)) = self.setpoints.iter_mut().find(|(it, _)| it.id == *id) {
            *known = Some(fate);
        }
    }

    /// Why the readings are not all there.
    pub fn shortfall(&self) -> Option<&str> {
        let too_many = "That time has too many readings. Choose a shorter one, or use `takt sql`.";
        (self.is_spent().then_some(too_many)).or(self.trouble.as_deref().filter(|_| !self.is_whole))
    }
}
