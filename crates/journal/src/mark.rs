//! A note beside the journal of how far it has been durable.
//!
//! redb takes a damaged last commit for one that a crash cut short, and silently goes back to the one
//! before. The mark shows that, and also a file that was replaced by an older copy.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::seal::Entry;

pub(crate) struct Mark(File);

fn entry(serial: u64) -> Vec<u8> {
    let entry = Entry {
        serial,
        name: "",
        number: 0,
        content: &[],
    };
    entry.seal()
}

impl Mark {
    pub fn open(journal: &Path) -> io::Result<Self> {
        let (mut options, file) = (File::options(), journal.with_extension("mark"));
        options
            .read(true)
            .write(true)
            .create(true)
            .open(file)
            .map(Self)
    }

    /// 0 if it is not known.
    pub fn serial(&self) -> u64 {
        let mut sealed = entry(0);
        let read = self.0.read_exact_at(&mut sealed, 0).ok();
        read.and_then(|()| Entry::open(&sealed))
            .map_or(0, |entry| entry.serial)
    }

    /// It is never flushed, and a failure does no harm: a mark that lags claims too little.
    pub fn set(&self, serial: u64) {
        let _ = self.0.write_all_at(&entry(serial), 0);
    }
}
