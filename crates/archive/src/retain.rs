//! Removes the files that are too old, or for which there is no room.
//!
//! A file's age counts from when it was written, so a device's wrong clock costs no history. Files
//! that are not the archive's own are neither counted nor removed.

use std::collections::BTreeMap;

use takt_settings::ArchiveSettings;
use takt_store::Entry;
use takt_wire::time;

use crate::merge::plan;
use crate::part::{DAY_NS, arrange};
use crate::rows::TABLES;
use crate::{Archive, Error, Folder, Part, Saved, Table, Thoroughness};

/// A folder that has not been written to for this long is taken to be complete.
const SETTLED_NS: i64 = 3600 * time::SECOND;

/// The archive as a survey has left it.
#[derive(Debug, Default)]
pub struct Survey {
    pub bytes: BTreeMap<Table, u64>,
    /// How many files went before their time, for want of room.
    pub evicted: BTreeMap<Table, u64>,
    /// The folders that have files to merge.
    pub untidy: Vec<(Folder, Thoroughness)>,
}

impl Survey {
    fn note_untidy(&mut self, mut parts: Vec<Part>, now_ns: i64) {
        arrange(&mut parts);
        for parts in parts.chunk_by(|a, b| a.folder == b.folder) {
            let thoroughness = match parts.iter().all(|it| now_ns - it.modified_ns > SETTLED_NS) {
                true => Thoroughness::Final,
                false => Thoroughness::Thrifty,
            };
            if plan(parts, thoroughness, &|_| false).is_some() {
                self.untidy.push((parts[0].folder.clone(), thoroughness));
            }
        }
    }
}

impl Archive {
    /// Leaves the tables within `settings`, with `spare_bytes` of room for what is to come.
    pub fn survey(
        &self,
        settings: &ArchiveSettings,
        spare_bytes: u64,
        now_ns: i64,
    ) -> Result<Survey, Error> {
        self.exists()?;
        self.store.remove_abandoned_drafts();
        let mut survey = Survey::default();
        let mut kept: Vec<(Table, Entry)> = Vec::new();
        let tables = TABLES.iter().map(|(table, _)| *table);
        for table in tables.chain([Table::Checkpoints]) {
            let longest_ns = settings.keep_days(table) * DAY_NS as f64;
            let (mut parts, mut bytes) = (Vec::new(), 0);
            for entry in self.store.list(&table.to_string())? {
                let part = Part::parse(table, &entry);
                if part.is_none() && Saved::parse(&entry.key).is_none() {
                    continue;
                }
                if (now_ns - entry.modified_ns) as f64 > longest_ns {
                    self.store.delete(&entry.key)?;
                    continue;
                }
                bytes += entry.bytes;
                parts.extend(part);
                kept.push((table, entry));
            }
            survey.bytes.insert(table, bytes);
            survey.note_untidy(parts, now_ns);
        }
        let max_bytes = settings.max_bytes.unwrap_or(u64::MAX);
        let mut total_bytes: u64 = survey.bytes.values().sum();
        kept.sort_by_key(|(table, entry)| (table.bulk_days().is_none(), entry.modified_ns));
        for (table, entry) in kept {
            if total_bytes <= max_bytes.saturating_sub(spare_bytes) {
                break;
            }
            self.store.delete(&entry.key)?;
            total_bytes -= entry.bytes;
            *survey.bytes.entry(table).or_default() -= entry.bytes;
            *survey.evicted.entry(table).or_default() += 1;
        }
        Ok(survey)
    }
}
