//! A file's bytes and text, within the limits on its size.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::Error;

const MAX_BYTES: u64 = 1 << 30;
const MAX_COLUMNS: usize = 4096;
const MAX_CELLS: usize = 200_000_000;

/// Reads a whole file of at most 1 GiB.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let failed = |error| Error::new(path, error);
    let file = File::open(path).map_err(failed)?;
    let stated = file.metadata().map_err(failed)?.len();
    let mut bytes = Vec::new();
    if stated <= MAX_BYTES {
        bytes.reserve(stated as usize);
        // A pipe states no length.
        let mut bounded = file.take(MAX_BYTES + 1);
        bounded.read_to_end(&mut bytes).map_err(failed)?;
    }
    if stated.max(bytes.len() as u64) > MAX_BYTES {
        return Err(Error::new(path, "the file is larger than 1 GiB; split it"));
    }
    Ok(bytes)
}

pub(crate) fn check_size(path: &Path, rows: usize, columns: usize) -> Result<(), Error> {
    let cause = if columns > MAX_COLUMNS {
        format!("the table has {columns} columns, and the limit is {MAX_COLUMNS}")
    } else if rows.saturating_mul(columns) > MAX_CELLS {
        format!("the table has more than {MAX_CELLS} cells; split it")
    } else {
        return Ok(());
    };
    Err(Error::new(path, cause))
}

pub(crate) fn decode<'a>(path: &Path, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if !malformed {
        return Ok(text);
    }
    let before = text.split(char::REPLACEMENT_CHARACTER).next();
    let line = before.unwrap_or_default().split('\n').count();
    let cause = "this is not UTF-8 or UTF-16 text; save the table as \"CSV UTF-8\"";
    Err(Error::new(path, cause).at(line))
}
