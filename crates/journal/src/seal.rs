//! The form in which records and values are kept: each says what it is, and has a checksum.
//!
//! So each can be trusted, and found again, without the tree of pages around it.

pub(crate) const MAGIC: &[u8; 4] = b"\xf3Tk\x01";
/// The magic bytes and the whole length.
pub(crate) const HEAD_BYTES: usize = 8;

#[derive(Debug, PartialEq)]
pub(crate) struct Entry<'a> {
    /// Rises with everything that is written to a journal.
    pub serial: u64,
    /// A record's stream and number, or a value's key and 0.
    pub name: &'a str,
    pub number: u64,
    pub content: &'a [u8],
}

/// The length that a seal with this head claims.
pub(crate) fn length(head: [u8; HEAD_BYTES]) -> usize {
    let [.., a, b, c, d] = head;
    u32::from_le_bytes([a, b, c, d]) as usize
}

/// What a seal adds to the content.
pub(crate) fn overhead(name: &str) -> usize {
    HEAD_BYTES + 8 + 8 + 2 + name.len() + 4
}

impl<'a> Entry<'a> {
    pub fn seal(&self) -> Vec<u8> {
        let length = overhead(self.name) + self.content.len();
        let mut sealed = Vec::with_capacity(length);
        sealed.extend(MAGIC);
        sealed.extend((length as u32).to_le_bytes());
        sealed.extend(self.serial.to_le_bytes());
        sealed.extend(self.number.to_le_bytes());
        sealed.extend((self.name.len() as u16).to_le_bytes());
        sealed.extend_from_slice(self.name.as_bytes());
        sealed.extend_from_slice(self.content);
        sealed.extend(crc32fast::hash(&sealed).to_le_bytes());
        sealed
    }

    /// `None` if it is damaged.
    pub fn open(sealed: &'a [u8]) -> Option<Self> {
        let (covered, sum) = sealed.split_last_chunk()?;
        let (serial, rest) = covered.get(HEAD_BYTES..)?.split_first_chunk()?;
        let (number, rest) = rest.split_first_chunk()?;
        let (name_bytes, rest) = rest.split_first_chunk()?;
        let (name, content) = rest.split_at_checked(u16::from_le_bytes(*name_bytes).into())?;
        (crc32fast::hash(covered) == u32::from_le_bytes(*sum)).then_some(Self {
            serial: u64::from_le_bytes(*serial),
            name: str::from_utf8(name).ok()?,
            number: u64::from_le_bytes(*number),
            content,
        })
    }

    /// The content, if it is whole and was found in its own place.
    pub fn content(sealed: &'a [u8], place: (&str, u64)) -> Option<&'a [u8]> {
        let entry = Self::open(sealed).filter(|entry| (entry.name, entry.number) == place)?;
        Some(entry.content)
    }
}
