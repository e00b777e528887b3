//! Merges files and applies retention, one thing at a time, beside the writing.
//!
//! Every replica does this for the whole archive. They need not agree on who does what, since
//! merging the same files twice gives the same file.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use takt_archive::{Archive, Error, Folder, Thoroughness, Written};
use takt_settings::ArchiveSettings;
use takt_telemetry::metrics::METRICS;
use takt_telemetry::{Vital, clock};
use tokio_util::sync::CancellationToken;

const SURVEY_EVERY: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Agenda {
    /// When to look at each folder next.
    folders: BTreeMap<Folder, (Instant, Thoroughness)>,
    /// Since the last survey.
    written_bytes: u64,
}

pub(crate) struct Upkeep {
    archive: Archive,
    settings: ArchiveSettings,
    agenda: Mutex<Agenda>,
}

impl Upkeep {
    pub fn new(archive: Archive, settings: ArchiveSettings) -> Self {
        for task in ["write", "merge", "survey"] {
            METRICS.archive_failures.with_label_values(&[task]);
        }
        Self {
            archive,
            settings,
            agenda: Mutex::default(),
        }
    }

    fn agenda(&self) -> MutexGuard<'_, Agenda> {
        self.agenda.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A survey leaves this much room, and the next is due once that is used.
    fn spare_bytes(&self) -> u64 {
        self.settings.max_bytes.map_or(u64::MAX / 20, |it| it / 20)
    }

    /// A tidy folder gets one more look after its last write, in case a zombie wrote there too.
    pub fn note(&self, written: Written) {
        let table = written.folder.table.to_string();
        let rows = METRICS.archived_rows.with_label_values(&[table]);
        rows.inc_by(written.rows as u64);
        let (mut agenda, now) = (self.agenda(), Instant::now());
        agenda.written_bytes += written.bytes;
        let before = agenda.folders.get(&written.folder).map(|(due, _)| *due);
        let due = match written.untidy {
            true => before.map_or(now, |before| before.min(now)),
            false => now + 3 * self.settings.flush,
        };
        (agenda.folders).insert(written.folder, (due, Thoroughness::Thrifty));
    }

    pub fn run(&self, vital: &Vital, stop: &CancellationToken) {
        let (mut next_survey, mut failing) = (Instant::now(), false);
        let mut damaged = HashSet::new();
        while !stop.is_cancelled() {
            let crowded = !failing && self.agenda().written_bytes > self.spare_bytes();
            if crowded || Instant::now() >= next_survey {
                let surveyed = self.survey(vital).inspect_err(|error| {
                    METRICS
                        .archive_failures
                        .with_label_values(&["survey"])
                        .inc();
                    vital.ailing(error);
                });
                failing = surveyed.is_err();
                next_survey = Instant::now() + if failing { RETRY } else { SURVEY_EVERY };
            }
            match self.take_due() {
                Some((folder, thoroughness)) => self.merge(folder, thoroughness, &mut damaged),
                None => std::thread::sleep(IDLE),
            }
        }
    }

    fn take_due(&self) -> Option<(Folder, Thoroughness)> {
        let (mut agenda, now) = (self.agenda(), Instant::now());
        let due = agenda.folders.iter().filter(|(_, (due, _))| *due <= now);
        let folder = due.min_by_key(|(_, (due, _))| *due)?.0.clone();
        let (_, thoroughness) = agenda.folders.remove(&folder)?;
        Some((folder, thoroughness))
    }

    /// What fails here is found again by the next write or survey.
    fn merge(&self, folder: Folder, thoroughness: Thoroughness, damaged: &mut HashSet<String>) {
        let known = damaged.len();
        let merged = self.archive.merge_once(&folder, thoroughness, damaged);
        let more = merged.unwrap_or_else(|error| {
            METRICS.archive_failures.with_label_values(&["merge"]).inc();
            tracing::warn!("cannot merge in {error}");
            damaged.len() > known
        });
        if more {
            let again = (Instant::now(), thoroughness);
            self.agenda().folders.insert(folder, again);
        }
    }

    fn survey(&self, vital: &Vital) -> Result<(), Error> {
        self.archive.prepare()?;
        vital.well();
        self.agenda().written_bytes = 0;
        let survey = (self.archive).survey(&self.settings, self.spare_bytes(), clock())?;
        for (table, bytes) in survey.bytes {
            let (label, evicted) = ([table.to_string()], survey.evicted.get(&table));
            METRICS
                .archive_bytes
                .with_label_values(&label)
                .set(bytes as i64);
            let evictions = METRICS.archive_evictions.with_label_values(&label);
            evictions.inc_by(evicted.copied().unwrap_or(0));
            if evicted.is_some() && table.bulk_days().is_none() {
                tracing::warn!("the archive has reached `max_gb`, so the oldest {table} are gone");
            }
        }
        let (mut agenda, now) = (self.agenda(), Instant::now());
        for (folder, thoroughness) in survey.untidy {
            agenda.folders.insert(folder, (now, thoroughness));
        }
        Ok(())
    }
}
