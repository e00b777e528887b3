//! Notes the commands that clients of the embedded broker send retained.
//!
//! rumqttd clears that flag when it passes a message on, and the bridge must know it to refuse them.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use takt_wire::topic::Channel;

const PUBLISH_RETAINED: u8 = 0x31;
/// A packet with a larger body holds no command that would be carried out.
const MAX_BODY_BYTES: usize = 32 << 10;
const REMEMBERED: usize = 256;

/// Topics, each with the rest of its packet. A process has one embedded broker at most.
static SEEN: Mutex<VecDeque<(String, Vec<u8>)>> = Mutex::new(VecDeque::new());

fn seen() -> MutexGuard<'static, VecDeque<(String, Vec<u8>)>> {
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn was_sent_retained(topic: &str, payload: &[u8]) -> bool {
    (seen().iter()).any(|(sent_to, rest)| sent_to == topic && rest.ends_with(payload))
}

/// The length that the bytes begin with, and how many it takes. `None` if it is not complete.
pub(crate) fn varint(bytes: &[u8]) -> Option<(usize, usize)> {
    let last = (bytes.iter().enumerate()).position(|(at, digit)| *digit < 0x80 || at == 3)?;
    let digits = bytes[..=last].iter().rev();
    Some((
        digits.fold(0, |sum, digit| sum << 7 | usize::from(digit & 0x7f)),
        last + 1,
    ))
}

/// Follows the packets of one client.
#[derive(Default)]
pub(crate) struct Lookout {
    /// The fixed header, until it is complete.
    header: Vec<u8>,
    /// What is yet to come of the packet's body.
    left: usize,
    /// The body so far, if it may be a retained command.
    body: Option<Vec<u8>>,
}

impl Lookout {
    /// To be called before the bytes go on to the broker.
    pub fn see(&mut self, mut bytes: &[u8]) {
        while let Some((&first, rest)) = bytes.split_first() {
            if self.left == 0 {
                self.see_header(first);
                bytes = rest;
                continue;
            }
            let part;
            (part, bytes) = bytes.split_at(self.left.min(bytes.len()));
            self.left -= part.len();
            self.body.iter_mut().for_each(|body| body.extend(part));
            if let Some(body) = self.body.take_if(|_| self.left == 0) {
                note(&body);
            }
        }
    }

    fn see_header(&mut self, byte: u8) {
        self.header.push(byte);
        if let Some((length, _)) = varint(&self.header[1..]) {
            self.left = length;
            let is_retained = self.header[0] & 0xf1 == PUBLISH_RETAINED;
            self.body = (is_retained && self.left <= MAX_BODY_BYTES).then(Vec::new);
            self.header.clear();
        }
    }
}

fn note(body: &[u8]) -> Option<()> {
    let (length, rest) = body.split_first_chunk()?;
    let (topic, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    let topic = str::from_utf8(topic).ok()?;
    matches!(Channel::parse(topic)?.1, Channel::Commands).then(|| {
        let mut seen = seen();
        seen.truncate(REMEMBERED - 1);
        seen.push_front((topic.into(), rest.into()));
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retained_command_is_noted_however_its_bytes_are_cut() {
        let topic = "takt/v1/north/lathe1/commands";
        let packet = |flags: u8, payload: &str| {
            let body = [
                &[0, topic.len() as u8],
                topic.as_bytes(),
                payload.as_bytes(),
            ]
            .concat();
            [
                vec![flags, body.len() as u8 | 0x80, (body.len() >> 7) as u8],
                body,
            ]
            .concat()
        };
        for size in [1, 7, 1000] {
            let (kept, plain) = (format!("kept {size:200}"), format!("plain {size}"));
            let ping = vec![0xc0, 0];
            let bytes = [packet(0x30, &plain), ping, packet(0x31, &kept)].concat();
            let mut lookout = Lookout::default();
            bytes.chunks(size).for_each(|chunk| lookout.see(chunk));
            assert!(was_sent_retained(topic, kept.as_bytes()));
            assert!(!was_sent_retained(topic, plain.as_bytes()));
        }
    }
}
