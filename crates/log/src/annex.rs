//! The immutable records that a partition's checkpoints name by hash.
//!
//! One is written once, ahead of the first checkpoint that names it. It is removed when none has
//! named it for a while, so that a slightly older checkpoint from a late replica still opens whole.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use takt_wire::Annexes;

const GRACE: Duration = Duration::from_secs(60);

/// A key and its value. An empty value removes the key.
pub(crate) type Write = (String, Vec<u8>);

/// The asset and the hash, if the key is that of an annex.
pub(crate) fn parse(key: &str) -> Option<(&str, u128)> {
    let (asset, hash) = key.split_once('/')?;
    Some((asset, u128::from_str_radix(hash, 16).ok()?))
}

/// The annexes that are in the log, each with the time at which a checkpoint last named it.
#[derive(Default)]
pub(crate) struct Stored(HashMap<String, Instant>);

impl Stored {
    /// Takes the annexes out of a partition's checkpoint records, and gives them by asset.
    pub fn take(records: &mut Vec<Write>) -> (Self, HashMap<String, Annexes>) {
        let (mut stored, mut by_asset) = (Self::default(), HashMap::<_, Annexes>::new());
        records.retain_mut(|(key, bytes)| {
            let Some((asset, hash)) = parse(key) else {
                return true;
            };
            // The first byte is there so that no annex is empty.
            if let [_, bytes @ ..] = std::mem::take(bytes).as_slice() {
                let annexes = by_asset.entry(asset.to_owned()).or_default();
                annexes.insert(hash, bytes.into());
                stored.0.insert(key.clone(), Instant::now());
            }
            false
        });
        (stored, by_asset)
    }

    /// Notes that a checkpoint names these, and gives those that must be written first.
    pub fn name(&mut self, asset: &str, annexes: Annexes, now: Instant) -> Vec<Write> {
        let new = annexes.into_iter().filter_map(|(hash, bytes)| {
            let key = format!("{asset}/{hash:032x}");
            let is_new = self.0.insert(key.clone(), now).is_none();
            is_new.then(|| (key, [&[1], &*bytes].concat()))
        });
        new.collect()
    }

    pub fn removals(&mut self, now: Instant) -> Vec<Write> {
        let forgotten = self.0.extract_if(|_, named| now - *named > GRACE);
        forgotten.map(|(key, _)| (key, Vec::new())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annex_is_written_once_and_removed_a_while_after_it_was_last_named() {
        let annexes = |hashes: &[u128]| hashes.iter().map(|hash| (*hash, [].into())).collect();
        let mut records = Stored::default().name("a", annexes(&[1, 2]), Instant::now());
        let (mut stored, read) = Stored::take(&mut records);
        assert_eq!((records.len(), &read["a"]), (0, &annexes(&[1, 2])));

        let soon = Instant::now() + GRACE / 2;
        assert_eq!(stored.name("a", annexes(&[2, 3]), soon).len(), 1);
        assert_eq!(stored.removals(soon), []);
        let mut removals = stored.removals(soon + GRACE * 3 / 4);
        assert_eq!(removals, [(format!("a/{:032x}", 1), Vec::new())]);
        assert!(Stored::take(&mut removals).1.is_empty());
    }
}
