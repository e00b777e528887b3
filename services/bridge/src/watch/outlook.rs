//! What is known of one asset, and how much of it is still true at a given time. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use takt_telemetry::metrics::METRICS;
use takt_wire::{Delivery, Finding, Mode, Moment, Reading, Ruling, Setup, Status, time};

use super::Show;
use super::peak::Peak;
use super::sight::Sight;

/// For this long a verdict or a message is a sign of life.
const ALIVE_NS: i64 = 5 * time::SECOND;
/// An alarm shows for at least this long, so that no scrape misses it.
const ALARM_NS: i64 = 60 * time::SECOND;
const MAX_SOURCES: usize = 64;

/// The values of `takt_state`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Off,
    Watching,
    Unsure,
    Alarm,
    Silent,
    NoStatus,
}

#[derive(Default, Serialize, Deserialize)]
struct Job {
    /// As of the last status.
    mode: Option<Mode>,
    watching: bool,
    sight: Sight,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outlook {
    /// Since when this replica has served the asset.
    #[serde(skip)]
    pub(super) served_ns: Option<i64>,
    status_expires_ns: i64,
    jobs: BTreeMap<String, Job>,
    /// A source that is alive is heard even when it has nothing to say.
    heard_ns: i64,
    reading_ns: Option<i64>,
    /// By source. The least delayed reading tells a clock best, so a late sample changes nothing.
    #[serde(skip)]
    skews_s: BTreeMap<String, Peak>,
}

fn newest_ns(reading: &Reading) -> Option<i64> {
    let rows = reading
        .samples
        .iter()
        .filter_map(|it| it.time_ns.last().copied());
    let spectra = reading.spectra.iter().map(|spectrum| spectrum.time_ns);
    let images = reading.images.iter().map(|image| image.time_ns);
    rows.chain(spectra).chain(images).max()
}

/// Looks before it allocates, since it runs for every message.
fn entry<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    if !map.contains_key(key) {
        map.insert(key.into(), T::default());
    }
    map.get_mut(key)
        .expect("it was there or has been put there")
}

impl Outlook {
    /// `queued` says that the message waited in the broker.
    pub fn take_delivery(&mut self, delivery: &Delivery, moment: Moment, queued: bool) {
        let Moment {
            now_ns,
            born_ns,
            stale,
        } = moment;
        self.heard_ns = now_ns;
        let Some(reading) = &delivery.reading else {
            return;
        };
        let Some(device_ns) = newest_ns(reading) else {
            return;
        };
        self.reading_ns = Some(now_ns);
        let taken_ns = match delivery.link {
            // A file's time says when it was written, which may be long before it was found.
            _ if reading.samples.is_empty() => return,
            Some(_) if !stale => born_ns,
            None if !(queued || delivery.untimed || delivery.redelivered) => now_ns,
            _ => return,
        };
        if self.skews_s.len() >= MAX_SOURCES && !self.skews_s.contains_key(&delivery.source) {
            self.skews_s.pop_first();
        }
        let skew_s = time::to_seconds(device_ns.saturating_sub(taken_ns));
        entry(&mut self.skews_s, &delivery.source).add(skew_s, now_ns);
    }

    pub fn take_ruling(&mut self, ruling: &Ruling, mode: Mode, born_ns: i64) {
        entry(&mut self.jobs, &ruling.job)
            .sight
            .take(ruling, mode, born_ns);
    }

    pub fn take_status(&mut self, status: &Status) {
        self.status_expires_ns = time::from_timestamp(status.expires_at);
        self.jobs.retain(|name, _| status.jobs.contains_key(name));
        for (name, of_job) in &status.jobs {
            let job = entry(&mut self.jobs, name);
            (job.mode, job.watching) = (Some(of_job.mode), of_job.watching);
        }
    }

    pub(super) fn show(&self, asset: &str, setup: &Setup, now_ns: i64, show: &mut Show<'_>) {
        let Some(served_ns) = self.served_ns else {
            return;
        };
        show(
            &METRICS.last_reading,
            &[asset],
            self.reading_ns.map(time::to_seconds),
        );
        let skews_s = self.skews_s.values().filter_map(|peak| peak.get(now_ns));
        let furthest = skews_s.max_by(|a, b| a.abs().total_cmp(&b.abs()));
        show(&METRICS.clock_skew, &[asset], furthest);

        let (unseen, reported) = (Job::default(), now_ns < self.status_expires_ns);
        for setup in &setup.jobs {
            let job = self.jobs.get(&setup.job).unwrap_or(&unseen);
            let mode = setup.ceiling().min(job.mode.unwrap_or(Mode::Auto));
            let watching = reported && job.watching && mode > Mode::Off;
            // A controller that holds is not watching, but goes on predicting.
            let judging = job
                .sight
                .finding
                .is_some_and(|(_, ns)| now_ns - ns < ALIVE_NS);
            let finding = job.sight.finding.map(|(finding, _)| finding);
            let finding = finding.filter(|_| watching || judging);
            let alarmed = job.sight.alarm_ns.is_some_and(|ns| now_ns - ns < ALARM_NS);
            let state = match finding {
                _ if mode == Mode::Off => State::Off,
                _ if !reported && now_ns - served_ns >= ALIVE_NS => State::NoStatus,
                _ if alarmed => State::Alarm,
                Some(Finding::Alarm) => State::Alarm,
                None | Some(Finding::Ok) if watching => State::Watching,
                _ if !watching && now_ns - self.heard_ns >= ALIVE_NS => State::Silent,
                _ => State::Unsure,
            };
            let labels = [asset, &setup.job];
            show(&METRICS.state, &labels, Some((state as u8).into()));
            show(&METRICS.watching, &labels, Some(u8::from(watching).into()));
            show(&METRICS.mode, &labels, Some((mode as u8).into()));
            show(
                &METRICS.last_alarm,
                &labels,
                job.sight.alarm_ns.map(time::to_seconds),
            );
            if finding.is_some() {
                job.sight.show(asset, &setup.job, now_ns, show);
            }
        }
    }
}
