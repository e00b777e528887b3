//! Makes a new file of every whole record and value that a damaged one still holds.
//!
//! The bytes are searched without regard to their pages. That also finds what was trimmed, removed
//! or replaced but not yet overwritten, so a value whose newest copy is damaged has an earlier one.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;
use redb::{Database, ReadableTable};

use crate::open::{builder, next_range};
use crate::seal::{self, Entry, HEAD_BYTES, MAGIC};
use crate::writer::OVERHEAD_BYTES;
use crate::{ABOUT, Extent, RECORDS, STREAMS, VALUES};

/// How much is searched, and then committed, at a time.
const WINDOW_BYTES: u64 = 4 << 20;
/// A seal that claims more is damaged.
const MAX_SEAL_BYTES: usize = 64 << 20;

/// The damaged file stays beside the new one, until the next one takes its place.
pub(crate) fn rebuild(file: &Path) -> Result<(), redb::Error> {
    let damaged = File::open(file)?;
    damaged.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => redb::Error::DatabaseAlreadyOpen,
        TryLockError::Error(error) => error.into(),
    })?;
    let (draft, kept) = (file.with_extension("new"), file.with_extension("damaged"));
    for stale in [&draft, &kept] {
        let _ = std::fs::remove_file(stale);
    }
    copy(&damaged, &builder().create(&draft)?)?;
    // At no moment is the file missing, which would pass for a first start.
    let _ = std::fs::hard_link(file, kept);
    std::fs::rename(draft, file)?;
    let folder = file.parent().filter(|folder| folder.is_dir());
    Ok(File::open(folder.unwrap_or(Path::new(".")))?.sync_all()?)
}

fn copy(damaged: &File, database: &Database) -> Result<(), redb::Error> {
    let (length, mut at) = (damaged.metadata()?.len(), 0);
    let (mut extents, mut newest) = (BTreeMap::<String, Extent>::new(), 0);
    while at < length {
        let transaction = database.begin_write()?;
        let mut records = transaction.open_table(RECORDS)?;
        let mut values = transaction.open_table(VALUES)?;
        for sealed in search(damaged, length, &mut at)? {
            let entry = Entry::open(&sealed).expect("only whole ones are found");
            newest = newest.max(entry.serial);
            let other = match entry.number {
                0 => values.get(entry.name)?,
                number => records.get((entry.name, number))?,
            };
            let weigh = |it: Entry<'_>| (it.serial, it.content.len() as u64 + OVERHEAD_BYTES);
            let weighed = (other.as_ref()).and_then(|other| Entry::open(other.value()).map(weigh));
            drop(other);
            let (other_serial, other_bytes) = weighed.unwrap_or_default();
            if entry.serial <= other_serial {
                continue;
            } else if entry.number == 0 {
                values.insert(entry.name, &*sealed)?;
                continue;
            }
            records.insert((entry.name, entry.number), &*sealed)?;
            let extent = extents.entry(entry.name.into()).or_default();
            extent.last = extent.last.max(entry.number);
            extent.bytes = extent.bytes + weigh(entry).1 - other_bytes;
        }
        drop((records, values));
        transaction.commit()?;
    }
    let transaction = database.begin_write()?;
    for (stream, Extent { last, bytes }) in extents {
        (transaction.open_table(STREAMS)?).insert(stream.as_str(), (last, bytes))?;
    }
    // Should this start end here, the next one must skip the lost numbers all the same.
    for key in ["serial", "floor"] {
        (transaction.open_table(ABOUT)?).insert(key, next_range(newest))?;
    }
    Ok(transaction.commit()?)
}

/// The whole seals that begin in the window from `at`, which it moves on.
fn search(file: &File, length: u64, at: &mut u64) -> io::Result<Vec<Vec<u8>>> {
    let start = *at;
    let mut window = vec![0; (length - start).min(WINDOW_BYTES + HEAD_BYTES as u64) as usize];
    file.read_exact_at(&mut window, start)?;
    let (mut found, mut next) = (Vec::new(), start);
    for within in memmem::find_iter(&window, MAGIC) {
        let place = start + within as u64;
        let claimed = window[within..].first_chunk().map(|it| seal::length(*it));
        let fits = |bytes: &usize| *bytes <= MAX_SEAL_BYTES && place + *bytes as u64 <= length;
        // What lies inside a whole seal is its content, whatever it looks like.
        if let Some(bytes) = claimed.filter(fits).filter(|_| place >= next) {
            let mut sealed = vec![0; bytes];
            file.read_exact_at(&mut sealed, place)?;
            if Entry::open(&sealed).is_some() {
                next = place + bytes as u64;
                found.push(sealed);
            }
        }
    }
    *at = next.max(start + WINDOW_BYTES);
    Ok(found)
}
