//! Checkpoints as they are stored.
//!
//! A damaged one never hides the whole one before it, which costs only repeats.

use std::collections::HashMap;

use takt_wire::{Checkpoint, Message};

use crate::Error;
use crate::annex::{self, Write};

const VERSION: u32 = 1;

fn checksum(resume: u64, state: &[u8]) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    sum.update(&resume.to_le_bytes());
    sum.update(state);
    sum.finalize()
}

pub(crate) fn seal(resume: u64, state: Vec<u8>) -> Vec<u8> {
    let checkpoint = Checkpoint {
        version: VERSION,
        checksum: checksum(resume, &state),
        resume,
        state,
    };
    checkpoint.encode_to_vec()
}

/// `None` if it is damaged.
pub(crate) fn open(bytes: &[u8]) -> Result<Option<Checkpoint>, Error> {
    match Checkpoint::decode(bytes) {
        Ok(Checkpoint { version, .. }) if version > VERSION => Err(Error(format!(
            "the checkpoints have version {version}, and this release knows {VERSION}"
        ))),
        Ok(it) if it.version == VERSION && it.checksum == checksum(it.resume, &it.state) => {
            Ok(Some(it))
        }
        _ => Ok(None),
    }
}

/// What counts of a partition's checkpoint records.
#[derive(Default)]
pub(crate) struct Latest {
    /// By key: the last record that is not damaged.
    pub whole: HashMap<String, Vec<u8>>,
    /// By key: the last record, where that is damaged.
    pub damaged: HashMap<String, Vec<u8>>,
}

impl Latest {
    /// Takes the records in the order in which they were written. An empty one removes its key.
    pub fn add(&mut self, (key, bytes): Write) {
        self.damaged.remove(&key);
        if bytes.is_empty() {
            self.whole.remove(&key);
        } else if annex::parse(&key).is_none() && matches!(open(&bytes), Ok(None)) {
            self.damaged.insert(key, bytes);
        } else {
            self.whole.insert(key, bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_torn_or_flipped_checkpoint_takes_the_place_of_the_one_before() {
        let (before, whole) = (seal(7, b"shadow".into()), seal(9, b"advisory".into()));
        // A flipped version passes for that of a newer release, which is refused.
        for at in 2..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 4;
            for damaged in [flipped, whole[..at].to_vec()] {
                let mut latest = Latest::default();
                latest.add(("a".into(), before.clone()));
                latest.add(("a".into(), damaged));
                assert!(latest.whole["a"] == before && latest.damaged.len() == 1);
            }
        }
    }
}
