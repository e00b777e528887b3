//! A folder into which an instrument saves spectra or images.
//!
//! A file is taken when it has stopped changing and reads whole. The spool notes that in one write
//! with the reading, and then a ledger does, so a crash neither loses nor repeats it. The folder
//! is polled, since network shares send no events.

mod content;
mod ledger;

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use takt_settings::Document;
use takt_wire::{Reading, time};

use self::content::Content;
use self::ledger::Ledger;
use super::within;
use crate::{Device, Feed};

const POLL: Duration = Duration::from_millis(100);
/// A large folder is listed for no more than one part in this many of the time.
const IDLE_SHARE: u32 = 10;
const MAX_FILES: usize = 100_000;
/// Programs write under such names, and rename the file when it is whole.
const DRAFT_ENDINGS: [&str; 6] = [".tmp", ".temp", ".part", ".partial", ".filepart", "~"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    /// The folder. Nothing in it is changed.
    path: PathBuf,
    /// Takes only files whose names end so, such as `[".mca"]`. Left out, all spectra and images.
    #[serde(default)]
    endings: Vec<String>,
    /// Looks into the folders within it too.
    #[serde(default)]
    subfolders: bool,
    /// How long a file must stay unchanged before it is read.
    #[serde(default = "settle_s")]
    settle_s: f64,
    /// How long a file that cannot be read must stay unchanged before it is reported as unreadable.
    #[serde(default = "patience_s")]
    patience_s: f64,
}

fn settle_s() -> f64 {
    1.0
}

fn patience_s() -> f64 {
    10.0
}

/// One state of one file.
struct Listed {
    modified: (i64, i64),
    /// Its path within the folder.
    name: String,
    path: PathBuf,
    stamp: u64,
    changed_ns: i64,
}

impl Listed {
    fn at(path: PathBuf, name: String) -> Option<Self> {
        let about = path.metadata().ok().filter(|about| about.is_file())?;
        let modified = (about.mtime(), about.mtime_nsec());
        Some(Self {
            stamp: takt_wire::stable_hash(&[&name, &format!("{} {modified:?}", about.len())]),
            changed_ns: (about.ctime().saturating_mul(time::SECOND))
                .saturating_add(about.ctime_nsec()),
            modified,
            name,
            path,
        })
    }
}

/// A file that has not been taken.
#[derive(Clone, Copy)]
struct Waiting {
    /// When to read it. `None` if it is no spectrum or image.
    due: Option<Instant>,
    /// How long it had lain there unwatched. This keeps an old file from moving a machine.
    age: Duration,
    failed_once: bool,
}

impl Settings {
    pub fn open(mut self, document: &mut Document<'_>, path: &[&str]) -> Box<dyn Device> {
        self.path = document.resolve(&self.path);
        within(document, path, "settle_s", self.settle_s, 0.05..=3600.0);
        within(document, path, "patience_s", self.patience_s, 0.0..=3600.0);
        Box::new(self)
    }

    fn list(&self, folder: &Path, prefix: &str, files: &mut Vec<Listed>) -> anyhow::Result<()> {
        let place = || format!("the folder {}", folder.display());
        for entry in folder.read_dir().with_context(place)? {
            let entry = entry.with_context(place)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let lower = name.to_lowercase();
            let ends = |ending: &str| lower.ends_with(&ending.to_lowercase());
            if name.starts_with(['.', '~']) || DRAFT_ENDINGS.into_iter().any(ends) {
                continue;
            }
            if self.subfolders && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                // One that is closed to us, such as `lost+found`, must not hide the others.
                if entry.path().read_dir().is_ok() {
                    self.list(&entry.path(), &format!("{prefix}{name}/"), files)?;
                }
            } else if self.endings.is_empty() || self.endings.iter().any(|ending| ends(ending)) {
                files.extend(Listed::at(entry.path(), format!("{prefix}{name}")));
            }
            ensure!(
                files.len() <= MAX_FILES,
                "{} holds more than {MAX_FILES} files; move the old ones away",
                self.path.display()
            );
        }
        Ok(())
    }

    fn watch(&self, ledger: &mut Ledger, feed: &mut Feed) -> anyhow::Result<()> {
        let mut before: Option<HashMap<u64, Waiting>> = None;
        while !feed.stopped() {
            let (started, mut files) = (Instant::now(), Vec::new());
            self.list(&self.path, "", &mut files)?;
            let pause = POLL.max(IDLE_SHARE * started.elapsed());
            if ledger.len() > 2 * MAX_FILES && !files.is_empty() {
                ledger.keep(files.iter().map(|file| file.stamp))?;
            }
            files.retain(|file| !ledger.has(file.stamp));
            files.sort_by(|a, b| (a.modified, &a.name).cmp(&(b.modified, &b.name)));
            let mut still = HashMap::new();
            for file in files.iter() {
                let known = before.as_ref().and_then(|before| before.get(&file.stamp));
                let mut waiting = known.copied().unwrap_or_else(|| {
                    let age_ns = takt_telemetry::clock().saturating_sub(file.changed_ns);
                    let age_ns = if before.is_none() { age_ns.max(0) } else { 0 };
                    Waiting {
                        due: Some(Instant::now() + Duration::from_secs_f64(self.settle_s)),
                        age: Duration::from_nanos(age_ns as u64),
                        failed_once: false,
                    }
                });
                if waiting.due.is_some_and(|due| due <= started) && !feed.stopped() {
                    self.take(file, &mut waiting, ledger, feed)?;
                }
                still.insert(file.stamp, waiting);
            }
            before = Some(still);
            feed.send(Reading::default(), Instant::now());
            feed.rest(pause, "a folder takes no setpoints");
        }
        Ok(())
    }

    fn take(
        &self,
        file: &Listed,
        waiting: &mut Waiting,
        ledger: &mut Ledger,
        feed: &mut Feed,
    ) -> anyhow::Result<()> {
        let (name, now) = (&file.name, Instant::now());
        let Some(mut content) = Content::read(&file.path, name) else {
            tracing::info!("{}: {name:?} is no spectrum or image", feed.source());
            waiting.due = None;
            return Ok(());
        };
        let after = Listed::at(file.path.clone(), name.clone());
        if after.is_none_or(|after| after.stamp != file.stamp) {
            return Ok(());
        }
        if !content.readable && !std::mem::replace(&mut waiting.failed_once, true) {
            let more_s = (self.patience_s - self.settle_s).max(0.0);
            waiting.due = Some(now + Duration::from_secs_f64(more_s));
            return Ok(());
        }
        let hash = content.hash(name);
        if !ledger.has_content(hash) {
            let taken = now.checked_sub(waiting.age).unwrap_or(now);
            let memo = ledger::record(file.stamp, hash).as_flattened().into();
            if !feed.send_once(std::mem::take(&mut content.reading), taken, memo) {
                return Ok(());
            }
            content
                .original(name)
                .for_each(|piece| feed.send(piece, taken));
        }
        let entered = ledger.enter(file.stamp, hash);
        entered.context("the list of taken files cannot be written")
    }
}

impl Device for Settings {
    fn run(self: Box<Self>, mut feed: Feed) -> anyhow::Result<()> {
        let path = feed.folder.join("taken");
        let opened = Ledger::open(path.clone()).and_then(|it| it.with(&feed.last_memo));
        let mut ledger = opened.with_context(|| path.display().to_string())?;
        feed.persist(|feed| self.watch(&mut ledger, feed));
        Ok(())
    }
}
