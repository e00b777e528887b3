//! Remembers which files were taken, across restarts.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

/// Two hashes: of a file's name, size and time, and of its name and content.
type Record = [[u8; 8]; 2];

pub(super) struct Ledger {
    path: PathBuf,
    file: File,
    contents_by_stamp: HashMap<u64, u64>,
    contents: HashSet<u64>,
    /// What a full disk has not taken yet.
    unwritten: Vec<u8>,
}

pub(super) fn record(stamp: u64, content: u64) -> Record {
    [stamp.to_be_bytes(), content.to_be_bytes()]
}

impl Ledger {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let mut options = File::options();
        let mut file = options.read(true).append(true).create(true).open(&path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let records: &[Record] = bytes.as_chunks().0.as_chunks().0;
        // A power cut may have left half a record.
        file.set_len(size_of_val(records) as u64)?;
        let pairs = records
            .iter()
            .map(|pair| pair.map(u64::from_be_bytes).into());
        let contents_by_stamp: HashMap<u64, u64> = pairs.collect();
        Ok(Self {
            contents: contents_by_stamp.values().copied().collect(),
            contents_by_stamp,
            unwritten: Vec::new(),
            path,
            file,
        })
    }

    pub fn len(&self) -> usize {
        self.contents_by_stamp.len()
    }

    pub fn has(&self, stamp: u64) -> bool {
        self.contents_by_stamp.contains_key(&stamp)
    }

    /// So it is for a file that was only touched.
    pub fn has_content(&self, content: u64) -> bool {
        self.contents.contains(&content)
    }

    /// Adds a record that a crash may have kept out of it.
    pub fn with(mut self, record: &[u8]) -> io::Result<Self> {
        if let &[stamp, content] = record.as_chunks().0 {
            let [stamp, content] = [stamp, content].map(u64::from_be_bytes);
            if !self.has(stamp) {
                self.enter(stamp, content)?;
            }
        }
        Ok(self)
    }

    /// After an error it knows the file all the same, and writes that with the next.
    pub fn enter(&mut self, stamp: u64, content: u64) -> io::Result<()> {
        self.contents_by_stamp.insert(stamp, content);
        self.contents.insert(content);
        self.unwritten.extend(record(stamp, content).as_flattened());
        while !self.unwritten.is_empty() {
            let written = self.file.write(&self.unwritten)?;
            self.unwritten.drain(..written);
        }
        self.file.sync_data()
    }

    /// Forgets all but these files.
    pub fn keep(&mut self, stamps: impl Iterator<Item = u64>) -> io::Result<()> {
        let kept = |stamp| Some(record(stamp, *self.contents_by_stamp.get(&stamp)?));
        let records: Vec<Record> = stamps.filter_map(kept).collect();
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(records.as_flattened().as_flattened())?;
        file.sync_data()?;
        std::fs::rename(draft, &self.path)?;
        *self = Self::open(self.path.clone())?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_record_spoils_no_other_and_pruning_keeps_what_is_still_there() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Ledger::open(folder.path().join("taken")).unwrap();
        let mut ledger = open();
        ledger.enter(1, 10).unwrap();
        ledger.file.write_all(&[7; 11]).unwrap();
        open().enter(2, 20).unwrap();
        let mut ledger = open();
        assert!(ledger.has(1) && ledger.has(2) && ledger.len() == 2);
        ledger.keep([2, 3].into_iter()).unwrap();
        assert!(ledger.has_content(20) && !ledger.has_content(10));
        ledger.with(record(4, 20).as_flattened()).unwrap();
        assert_eq!(
            [1, 2, 3, 4].map(|n| open().has(n)),
            [false, true, false, true]
        );
    }
}
