//! A checksum behind each record and value, since redb checks its own only after a crash.

pub(crate) const BYTES: usize = 4;

pub(crate) fn seal(content: &[u8]) -> Vec<u8> {
    [content, &crc32fast::hash(content).to_le_bytes()].concat()
}

/// Empty if it is damaged.
pub(crate) fn open(sealed: &[u8]) -> Vec<u8> {
    sealed
        .split_last_chunk::<BYTES>()
        .filter(|(content, sum)| crc32fast::hash(content) == u32::from_le_bytes(**sum))
        .map(|(content, _)| content.to_vec())
        .unwrap_or_default()
}
