//! Opens a journal's file, in whatever state a crash or a bad disk has left it.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redb::{Database, ReadableTable};

use crate::{ABOUT, Error, FORMAT, RECORDS, STREAMS, VALUES, salvage, without_panic};

const CACHE_BYTES: usize = 4 << 20;
/// Each opening has a range of serials of its own.
pub(crate) const OPENING_SHIFT: u32 = 40;
/// What redb reports as its progress when it is about to give up the last commit.
const ROLLING_BACK: f64 = 0.3;

pub(crate) struct Opened {
    pub database: Database,
    /// Above every serial, and every number that the journal has chosen.
    pub serial: u64,
    /// No number below this is chosen, since records with such numbers may have been lost.
    pub floor: u64,
    pub damaged: bool,
}

pub(crate) fn builder() -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    builder
}

pub(crate) fn open(file: &Path) -> Result<Opened, Error> {
    let opened = match without_panic(|| verify(file, false)) {
        Err(error) if is_damage(&error) => {
            tracing::warn!("{}: {error}; saving what is whole", file.display());
            salvage::rebuild(file).and_then(|()| verify(file, true))
        }
        opened => opened,
    };
    match opened {
        Ok(Ok(opened)) => Ok(opened),
        Ok(Err(format)) => Err(Error::at(
            file,
            format!("its format is version {format}, and this release knows {FORMAT}"),
        )),
        Err(redb::Error::DatabaseAlreadyOpen) => {
            Err(Error::at(file, "another process is using it"))
        }
        Err(error) => Err(Error::at(file, error)),
    }
}

fn is_damage(error: &redb::Error) -> bool {
    match error {
        redb::Error::Corrupted(_) | redb::Error::UpgradeRequired(_) => true,
        redb::Error::Io(error) => {
            matches!(
                error.kind(),
                ErrorKind::InvalidData | ErrorKind::UnexpectedEof
            )
        }
        _ => false,
    }
}

/// Checks every page, and counts the opening. The inner error is a format that is not ours.
fn verify(file: &Path, salvaged: bool) -> Result<Result<Opened, u64>, redb::Error> {
    let emptied = file.metadata().is_ok_and(|about| about.len() == 0);
    let rolled_back = Arc::new(AtomicBool::new(false));
    let noted = rolled_back.clone();
    let database = builder()
        .set_check_integrity_on_open(true)
        .set_repair_callback(move |repair| {
            noted.fetch_or(repair.progress() == ROLLING_BACK, Ordering::Relaxed);
        })
        .create(file)?;
    let damaged = salvaged || emptied || rolled_back.load(Ordering::Relaxed);
    if damaged && !salvaged {
        tracing::warn!("{}: its last write was torn, and is lost", file.display());
    }
    let transaction = database.begin_write()?;
    let (serial, floor) = {
        let mut about = transaction.open_table(ABOUT)?;
        let get = |key| Ok::<_, redb::Error>(about.get(key)?.map(|value| value.value()));
        if let Some(format) = get("format")?.filter(|format| *format != FORMAT) {
            return Ok(Err(format));
        }
        let openings = get("openings")?.unwrap_or(0) + 1;
        let serial = openings << OPENING_SHIFT;
        let floor = if damaged { Some(serial) } else { get("floor")? }.unwrap_or(0);
        about.insert("format", FORMAT)?;
        about.insert("openings", openings)?;
        about.insert("floor", floor)?;
        (serial, floor)
    };
    transaction.open_table(RECORDS)?;
    transaction.open_table(STREAMS)?;
    transaction.open_table(VALUES)?;
    transaction.commit()?;
    Ok(Ok(Opened {
        database,
        serial,
        floor,
        damaged,
    }))
}
