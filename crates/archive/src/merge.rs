//! Merges small files, and those that overlap.
//!
//! The merged file is written before its sources are removed, so a crash leaves rows twice at the
//! worst, which readers skip and the next merge removes.

use std::collections::HashSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use takt_store::Bytes;

use crate::codec::{Encoder, Hint};
use crate::{Archive, Error, Folder, Part, Selection};

/// A file of this size is merged no further, unless it overlaps.
pub const FULL_BYTES: u64 = 8 << 20;
/// The most that one merge reads.
const MERGE_BYTES: u64 = 24 << 20;
const MERGE_FILES: usize = 512;
/// Writing this much costs hardly more than writing nothing.
const TINY_BYTES: u64 = 64 << 10;
/// How many small files may gather in a folder that is still being written.
const CROWD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thoroughness {
    /// A file is written again only if that makes it four times as large, so a row is written a few
    /// times in all.
    Thrifty,
    /// Leaves as few files as can be: for a folder that is not written to any more.
    Final,
}

/// The next neighbours to merge, among the files of one folder.
pub(crate) fn plan(
    parts: &[Part],
    thoroughness: Thoroughness,
    damaged: &dyn Fn(&Part) -> bool,
) -> Option<Range<usize>> {
    // An overlap comes first. All that lies within a file follows it.
    let mut owner = 0;
    for (at, part) in parts.iter().enumerate() {
        if !part.overlaps() {
            owner = at;
            continue;
        }
        let more = parts[at..].iter().take_while(|part| part.overlaps());
        let overlapping = owner..at + more.count();
        if !parts[overlapping.clone()].iter().any(damaged) {
            return Some(overlapping);
        }
    }
    let small = |part: &Part| part.bytes < FULL_BYTES && !part.overlaps() && !damaged(part);
    let mut end = 0;
    for run in parts.chunk_by(|a, b| a.shares_offsets_with(b) && small(a) && small(b)) {
        end += run.len();
        let mut newer_bytes: u64 = run.iter().map(|part| part.bytes).sum();
        let worth_it = |part: &Part| {
            newer_bytes -= part.bytes;
            thoroughness == Thoroughness::Final || part.bytes <= TINY_BYTES.max(newer_bytes / 3)
        };
        let Some(from) = run.iter().position(worth_it) else {
            continue;
        };
        let mut bytes = 0;
        let fitting = run[from..].iter().take(MERGE_FILES).take_while(|part| {
            bytes += part.bytes;
            bytes <= MERGE_BYTES
        });
        let count = fitting.count();
        let enough = match thoroughness {
            Thoroughness::Thrifty if bytes < FULL_BYTES => CROWD,
            _ => 2,
        };
        if count >= enough {
            let start = end - run.len() + from;
            return Some(start..start + count);
        }
    }
    None
}

impl Archive {
    /// Says whether there was anything to merge. A file that cannot be read is added to `damaged`,
    /// with an error, and is left as it is from then on.
    pub fn merge_once(
        &self,
        folder: &Folder,
        thoroughness: Thoroughness,
        damaged: &mut HashSet<String>,
    ) -> Result<bool, Error> {
        let parts = self.list_surely(folder.table, &folder.key())?;
        let is_damaged = |part: &Part| !damaged.is_empty() && damaged.contains(&part.key());
        let Some(sources) = plan(&parts, thoroughness, &is_damaged) else {
            return Ok(false);
        };
        let sources = &parts[sources];
        let needed: Vec<_> = sources.iter().filter(|part| !part.is_covered()).collect();
        let mut merged = sources[0].clone();
        for part in &needed {
            merged.last = part.last;
            merged.times_ns.start = merged.times_ns.start.min(part.times_ns.start);
            merged.times_ns.end = merged.times_ns.end.max(part.times_ns.end);
        }
        // Even a file that only covers others is read, so that nothing goes for a damaged one.
        let mut unreadable = |part: &Part| damaged.extend([part.key()]);
        let Some(content) = self.join(&needed, &mut unreadable)? else {
            // Another replica is at work here.
            return Ok(false);
        };
        let key = merged.key();
        if needed.len() > 1 {
            self.store.put(&key, content)?;
        }
        for source in sources.iter().map(Part::key).filter(|it| *it != key) {
            self.store.delete(&source)?;
        }
        Ok(true)
    }

    /// A Parquet file of the rows that are this file's alone. `None` if it is gone.
    pub fn unique_content(&self, part: &Part) -> Result<Option<Bytes>, Error> {
        match part.overlaps() {
            true => self.join(&[part], &mut |_| {}),
            false => self.store.get(&part.key()),
        }
    }

    /// `None` if one of the files is gone, or none has a row.
    fn join(
        &self,
        parts: &[&Part],
        unreadable: &mut dyn FnMut(&Part),
    ) -> Result<Option<Bytes>, Error> {
        let mut encoder = None;
        for part in parts {
            let Some(content) = self.store.get(&part.key())? else {
                return Ok(None);
            };
            let copy = || {
                let mut rows = 0;
                for batch in self.decode(part, content, &Selection::default(), Hint::default())? {
                    let batch = batch?;
                    rows += batch.num_rows();
                    let started = encoder
                        .take()
                        .map_or_else(|| Encoder::new(batch.schema()), Ok);
                    started
                        .and_then(|started| encoder.insert(started).push(&batch))
                        .map_err(|error| self.damaged(part, error))?;
                }
                match rows {
                    0 => Err(self.damaged(part, "it lacks the rows that its name promises")),
                    _ => Ok(()),
                }
            };
            // The decoder panics on some damage.
            let copied = catch_unwind(AssertUnwindSafe(copy));
            let copied = copied.unwrap_or_else(|_| Err(self.damaged(part, "it cannot be decoded")));
            copied.inspect_err(|_| unreadable(part))?;
        }
        let content = encoder.map(Encoder::finish).transpose();
        content.map_err(|error| self.store.error(error))
    }
}
