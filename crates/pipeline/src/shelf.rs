//! What a job has learned about one asset, which may be far larger than a checkpoint.
//!
//! Each value, and the index of them all, is an immutable annex named by its hash. A checkpoint
//! holds only the index's hash, so a value is written once, and an older checkpoint finds what was
//! known at its time. A value whose annex is missing or damaged is as if it had never been put.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use takt_wire::Annexes;

const NAMES: usize = 4096;
const NAME_BYTES: usize = 96;
const VALUE_BYTES: usize = 512 * 1024;
const BYTES: usize = 64 << 20;

/// Values by name. When it is full, the one that was put longest ago gives way.
///
/// It outlives a fault and a change of settings or model.
#[derive(Clone, Default)]
pub struct Shelf {
    entries: BTreeMap<String, Entry>,
    index: OnceCell<(u128, Arc<[u8]>)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    hash: u128,
    /// Higher for one that was put later.
    turn: u64,
    #[serde(skip)]
    bytes: Arc<[u8]>,
}

impl Shelf {
    /// Fails if the name has over 96 bytes, or the value over 512 KiB.
    pub fn put<T: Serialize>(&mut self, name: &str, value: &T) -> Result<(), String> {
        let bytes = postcard::to_vec(value).map_err(|error| error.to_string())?;
        if name.len() > NAME_BYTES || bytes.len() > VALUE_BYTES {
            return Err(format!("{name:.NAME_BYTES$} is too large to be kept"));
        }
        let last = self.entries.values().map(|entry| entry.turn).max();
        let entry = Entry {
            hash: takt_wire::content_hash(&bytes),
            turn: last.map_or(0, |turn| turn + 1),
            bytes: bytes.into(),
        };
        self.entries.insert(name.into(), entry);
        self.index.take();
        while self.len() > NAMES || self.bytes() > BYTES {
            let oldest = self.entries.values().map(|entry| entry.turn).min();
            self.entries.retain(|_, entry| Some(entry.turn) != oldest);
        }
        Ok(())
    }

    /// Decodes the value anew. `None` too if it is not a `T`.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        postcard::from_bytes(&self.entries.get(name)?.bytes).ok()
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.entries.retain(|name, _| keep(name));
        self.index.take();
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn bytes(&self) -> usize {
        self.entries.values().map(|entry| entry.bytes.len()).sum()
    }

    fn index(&self) -> Option<&(u128, Arc<[u8]>)> {
        let encode = || {
            let bytes = postcard::to_vec(&self.entries).expect("postcard can write these types");
            (takt_wire::content_hash(&bytes), bytes.into())
        };
        (!self.is_empty()).then(|| self.index.get_or_init(encode))
    }

    /// What a checkpoint holds of it.
    pub(crate) fn save(&self) -> Option<u128> {
        self.index().map(|(hash, _)| *hash)
    }

    pub(crate) fn annexes(&self) -> impl Iterator<Item = (u128, Arc<[u8]>)> {
        let values = self.entries.values();
        values
            .map(|entry| (entry.hash, entry.bytes.clone()))
            .chain(self.index().cloned())
    }

    pub(crate) fn restore(saved: Option<u128>, annexes: &Annexes) -> Self {
        let find = |hash| {
            let bytes = annexes.get(&hash)?;
            (takt_wire::content_hash(bytes) == hash).then(|| bytes.clone())
        };
        let index = saved.and_then(find);
        let mut entries: BTreeMap<String, Entry> = index
            .and_then(|index| postcard::from_bytes(&index).ok())
            .unwrap_or_default();
        entries.retain(|_, entry| find(entry.hash).map(|bytes| entry.bytes = bytes).is_some());
        Self {
            entries,
            index: OnceCell::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_annex_costs_only_its_own_value() {
        let mut shelf = Shelf::default();
        shelf.put("a", &"first").unwrap();
        shelf.put("b", &"second").unwrap();
        let mut annexes: Annexes = shelf.annexes().collect();
        let other = postcard::to_vec("other").unwrap();
        annexes.insert(shelf.entries["a"].hash, other.into());
        let restored = Shelf::restore(shelf.save(), &annexes);
        assert_eq!(restored.get::<String>("a"), None);
        assert_eq!(restored.get::<String>("b").unwrap(), "second");
    }

    #[test]
    fn a_full_shelf_drops_what_was_put_longest_ago_and_its_index_fits_a_record() {
        let mut shelf = Shelf::default();
        let name = |number: usize| format!("{number:0NAME_BYTES$}");
        for number in (0..NAMES).chain([0, NAMES]) {
            shelf.put(&name(number), &number).unwrap();
        }
        let kept = [0, 1, 2, NAMES].map(|number| shelf.get::<usize>(&name(number)));
        assert_eq!(kept, [Some(0), None, Some(2), Some(NAMES)]);
        assert!(shelf.index().unwrap().1.len() <= VALUE_BYTES);
        assert!(shelf.put("large", &"x".repeat(VALUE_BYTES)).is_err());
    }
}
