//! Opens a journal's file, in whatever state a crash or a bad disk has left it.

use std::io::ErrorKind;
use std::path::Path;

use redb::{Database, ReadableTable};

use crate::mark::Mark;
use crate::{ABOUT, Error, FORMAT, RECORDS, STREAMS, VALUES, salvage, without_panic};

const CACHE_BYTES: usize = 4 << 20;
/// Each opening has a range of serials of its own.
const OPENING_SHIFT: u32 = 40;

pub(crate) struct Opened {
    pub database: Database,
    pub mark: Mark,
    /// Above every serial, and every number that the journal has chosen.
    pub serial: u64,
    /// No number below this is chosen, since records with such numbers may have been lost.
    pub floor: u64,
    pub damaged: bool,
}

pub(crate) fn next_range(serial: u64) -> u64 {
    ((serial >> OPENING_SHIFT) + 1) << OPENING_SHIFT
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

/// Checks every page, and begins a range of serials. The inner error is a format that is not ours.
fn verify(file: &Path, salvaged: bool) -> Result<Result<Opened, u64>, redb::Error> {
    let emptied = file.metadata().is_ok_and(|about| about.len() == 0);
    let database = builder().set_check_integrity_on_open(true).create(file)?;
    let mark = Mark::open(file)?;
    let transaction = database.begin_write()?;
    let (serial, floor, damaged) = {
        let mut about = transaction.open_table(ABOUT)?;
        let get = |key| Ok::<_, redb::Error>(about.get(key)?.map(|value| value.value()));
        if let Some(format) = get("format")?.filter(|format| *format != FORMAT) {
            return Ok(Err(format));
        }
        let (reached, marked) = (get("serial")?.unwrap_or(0), mark.serial());
        let damaged = salvaged || emptied || reached < marked;
        if damaged && !salvaged {
            tracing::warn!("{}: its last writes are lost", file.display());
        }
        let serial = next_range(reached.max(marked));
        let floor = if damaged { Some(serial) } else { get("floor")? }.unwrap_or(0);
        about.insert("format", FORMAT)?;
        about.insert("serial", serial)?;
        about.insert("floor", floor)?;
        (serial, floor, damaged)
    };
    transaction.open_table(RECORDS)?;
    transaction.open_table(STREAMS)?;
    transaction.open_table(VALUES)?;
    transaction.commit()?;
    Ok(Ok(Opened {
        database,
        mark,
        serial,
        floor,
        damaged,
    }))
}
