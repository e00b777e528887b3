//! The steps' memory in the archive, so that a replay can start on any day.
//!
//! Each step saves an asset just after the first tick of a period. Ticks pass every step, so steps
//! that run apart save at the same input. A step never waits for the archive. A checkpoint that is
//! lost or damaged costs a replay only time, since it then starts from the one before.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use takt_archive::{Archive, Saved};
use takt_pipeline::{Asset, Catalogue};
use takt_settings::Location;
use takt_wire::Annexes;

use crate::Error;

const VERSION: u32 = 1;
/// The name of the three steps chained, and theirs when they run apart.
pub const CHAINED: &str = "steps";
pub const APART: [&str; 3] = ["segment", "score", "decide"];
const RETRY: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Memory {
    /// Of the tick.
    offset: u64,
    state: Vec<u8>,
    annexes: Annexes,
}

/// By asset: the newest that is not in the archive yet, and its tick's time.
type Unwritten = Mutex<BTreeMap<String, (i64, Memory)>>;

/// Writes one step's checkpoints, on a thread of its own.
pub struct Keeper {
    every_ns: i64,
    unwritten: Arc<Unwritten>,
    wake: mpsc::SyncSender<()>,
}

impl Keeper {
    pub fn start(store: Location, step: &'static str, every: Duration) -> Self {
        let (unwritten, (wake, woken)) = (Arc::<Unwritten>::default(), mpsc::sync_channel(1));
        let shared = unwritten.clone();
        std::thread::spawn(move || {
            while woken.recv_timeout(RETRY) != Err(mpsc::RecvTimeoutError::Disconnected) {
                if let Err(error) = write_all(&store, step, &shared) {
                    tracing::warn!("{step}: a checkpoint for replays is not archived yet: {error}");
                }
            }
        });
        Self {
            every_ns: (every.as_nanos() as i64).max(1),
            unwritten,
            wake,
        }
    }

    /// `asset` has just taken a tick. `last_ns` is the time of the tick before, if there was one.
    pub fn tick(&self, name: &str, asset: &Asset, offset: u64, now_ns: i64, last_ns: Option<i64>) {
        if last_ns.is_some_and(|last_ns| last_ns / self.every_ns == now_ns / self.every_ns) {
            return;
        }
        let mut unwritten = self
            .unwritten
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        unwritten.insert(name.into(), (now_ns, Memory::of(asset, offset)));
        // If it is full, the thread is about to wake anyway.
        let _ = self.wake.try_send(());
    }
}

fn write_all(store: &Location, step: &str, unwritten: &Unwritten) -> Result<(), Error> {
    let lock = || unwritten.lock().unwrap_or_else(PoisonError::into_inner);
    if lock().is_empty() {
        return Ok(());
    }
    let archive = &Archive::open(store)?;
    let next = || lock().pop_first();
    while let Some((asset, (time_ns, memory))) = next() {
        if let Err(error) = memory.write(archive, &asset, step, time_ns) {
            lock().entry(asset).or_insert((time_ns, memory));
            return Err(error);
        }
    }
    Ok(())
}

impl Memory {
    fn of(asset: &Asset, offset: u64) -> Self {
        Self {
            offset,
            state: asset.save(),
            annexes: asset.annexes(),
        }
    }

    fn write(&self, archive: &Archive, asset: &str, step: &str, time_ns: i64) -> Result<(), Error> {
        let bytes = postcard::to_vec(&(VERSION, self))?;
        Ok(archive.put_checkpoint(asset, time_ns, step, &bytes)?)
    }

    fn read(archive: &Archive, saved: &Saved) -> Result<Self, Error> {
        let bytes = archive
            .checkpoint(saved)?
            .ok_or("it has just been removed")?;
        match postcard::take_from_bytes::<u32>(&bytes)? {
            (VERSION, rest) => Ok(postcard::from_bytes(rest)?),
            (other, _) => {
                Err(format!("it has version {other}, and this release knows {VERSION}").into())
            }
        }
    }
}

/// The steps as they were after one tick.
pub(crate) struct Start {
    pub time_ns: i64,
    pub offset: u64,
    /// One for all three steps, or one for each.
    pub steps: Vec<Asset>,
}

/// The latest whole checkpoint up to `until_ns`. Those that cannot be read go into `notes`.
pub(crate) fn latest(
    archive: &Archive,
    asset: &str,
    catalogue: &Arc<dyn Catalogue>,
    until_ns: i64,
    notes: &mut Vec<String>,
) -> Result<Option<Start>, Error> {
    let all = archive.checkpoints(asset)?;
    let sets = all.chunk_by(|one, other| one.time_ns == other.time_ns);
    let mut failure = None;
    for set in sets.rev().filter(|set| set[0].time_ns <= until_ns) {
        let named = |names: &[&str]| -> Option<Vec<&Saved>> {
            let find = |name: &&str| set.iter().find(|saved| saved.name == **name);
            names.iter().map(find).collect()
        };
        let Some(parts) = named(&[CHAINED]).or_else(|| named(&APART)) else {
            continue;
        };
        let (time_ns, mut offset) = (set[0].time_ns, 0);
        let restore = |saved| -> Result<Asset, Error> {
            let memory = Memory::read(archive, saved)?;
            offset = memory.offset;
            Asset::restore(asset, catalogue.clone(), &memory.state, &memory.annexes)
        };
        match parts.into_iter().map(restore).collect() {
            Ok(steps) => {
                return Ok(Some(Start {
                    time_ns,
                    offset,
                    steps,
                }));
            }
            Err(error) if failure.replace(time_ns).is_none() => {
                let time = takt_wire::time::to_timestamp(time_ns);
                notes.push(format!("the checkpoint of {time} cannot be read: {error}"));
            }
            Err(_) => {}
        }
    }
    Ok(None)
}
