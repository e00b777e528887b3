//! Requests to a unit of the DP5 family, over a link that loses and reorders datagrams.
//!
//! Every request can be repeated without harm. A reply's datagrams carry no numbers, and its checksum
//! is blind to their order, so a spectrum counts only when several replies agree.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

const SYNC: [u8; 2] = [0xF5, 0xFA];
const HEADER_BYTES: usize = 6;
const MAX_PACKET_BYTES: usize = 32_768 + 8;
const STATUS_BYTES: usize = 64;

pub(super) const CLEAR: [u8; 2] = [0xF0, 0x01];
pub(super) const ENABLE: [u8; 2] = [0xF0, 0x02];
pub(super) const DISABLE: [u8; 2] = [0xF0, 0x03];
const STATUS: [u8; 2] = [0x01, 0x01];
const SPECTRUM_AND_STATUS: [u8; 2] = [0x02, 0x03];
const ACKNOWLEDGE: u8 = 0xFF;

const FIRST_DATAGRAM: Duration = Duration::from_millis(200);
const NEXT_DATAGRAM: Duration = Duration::from_millis(30);
/// A unit that says nothing at all for this long is gone.
const SILENCE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);
const AGREEING_REPLIES: usize = 3;

pub(super) struct Status([u8; STATUS_BYTES]);

impl Status {
    fn number(&self, at: usize, bytes: usize) -> u32 {
        little_endian(&self.0[at..at + bytes])
    }

    pub fn accepted_counts(&self) -> u32 {
        self.number(4, 4)
    }

    pub fn real_time_ms(&self) -> u32 {
        self.number(20, 4)
    }

    /// Only the MCA8000D counts it. For the others it is the share of pulses that were accepted.
    pub fn live_time_s(&self) -> f64 {
        if self.model() == "MCA8000D" && self.number(16, 4) > 0 {
            return f64::from(self.number(16, 4)) / 1e3;
        }
        let accumulated_s = f64::from(self.number(12, 1) + 100 * self.number(13, 3)) / 1e3;
        match (self.number(0, 4), self.accepted_counts()) {
            (fast, slow) if slow < fast => accumulated_s * f64::from(slow) / f64::from(fast),
            _ => accumulated_s,
        }
    }

    pub fn serial(&self) -> u32 {
        self.number(26, 4)
    }

    pub fn acquiring(&self) -> bool {
        self.0[35] & 0x20 != 0
    }

    pub fn model(&self) -> &'static str {
        let models = ["DP5", "PX5", "DP5G", "MCA8000D", "TB5"];
        models.get(usize::from(self.0[39])).unwrap_or(&"DP5 family")
    }

    pub fn firmware(&self) -> String {
        format!("{}.{:02}", self.0[24] >> 4, self.0[24] & 0xF)
    }

    pub fn high_volts(&self) -> f64 {
        f64::from(i16::from_be_bytes([self.0[30], self.0[31]])) / 2.0
    }

    pub fn detector_kelvin(&self) -> f64 {
        f64::from(u16::from_be_bytes([self.0[32], self.0[33]]) & 0xFFF) / 10.0
    }
}

fn little_endian(bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .rfold(0, |number, byte| number << 8 | u32::from(*byte))
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let subtract = |sum: u16, byte: &u8| sum.wrapping_sub((*byte).into());
    bytes.iter().fold(0, subtract).to_be_bytes()
}

fn request(kind: [u8; 2]) -> Vec<u8> {
    let header = [SYNC, kind, [0, 0]].concat();
    [&header[..], &checksum(&header)].concat()
}

/// The unit serves one host and port at a time, so one socket lasts for the whole session.
pub(super) struct Unit(UdpSocket);

impl Unit {
    pub fn at(address: SocketAddr) -> anyhow::Result<Self> {
        let any: IpAddr = match address {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect(address)?;
        Ok(Self(socket))
    }

    /// The datagrams of one reply, joined. They may be too few, or out of order.
    fn exchange(&self, kind: [u8; 2]) -> anyhow::Result<Vec<u8>> {
        let (mut datagram, mut packet) = (vec![0; MAX_PACKET_BYTES], Vec::new());
        self.0.set_nonblocking(true)?;
        while self.0.recv(&mut datagram).is_ok() {}
        self.0.set_nonblocking(false)?;
        self.0.set_read_timeout(Some(FIRST_DATAGRAM))?;
        self.0.send(&request(kind))?;
        loop {
            match self.0.recv(&mut datagram) {
                Ok(size) => packet.extend(&datagram[..size]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(packet),
                Err(error) => return Err(error.into()),
            }
            let whole = match packet[..] {
                [0xF5, 0xFA, _, _, high, low, ..] => {
                    8 + usize::from(u16::from_be_bytes([high, low]))
                }
                _ => MAX_PACKET_BYTES,
            };
            if packet.len() >= whole {
                return Ok(packet);
            }
            self.0.set_read_timeout(Some(NEXT_DATAGRAM))?;
        }
    }

    /// Asks until `accept` takes a reply's kind and data.
    fn ask<T>(
        &self,
        kind: [u8; 2],
        mut accept: impl FnMut([u8; 2], &[u8]) -> Option<T>,
    ) -> anyhow::Result<T> {
        let (started, mut heard) = (Instant::now(), Instant::now());
        let mut trouble = "its replies arrive incomplete or out of order";
        while started.elapsed() < PATIENCE {
            let packet = self.exchange(kind)?;
            if !packet.is_empty() {
                heard = Instant::now();
            }
            ensure!(
                heard.elapsed() < SILENCE,
                "it does not answer; another host may be using it"
            );
            let Some((reply, data)) = unpack(&packet) else {
                continue;
            };
            if let Some(answer) = accept(reply, data) {
                return Ok(answer);
            }
            match reply {
                [ACKNOWLEDGE, 0x02 | 0x05 | 0x07] => {
                    bail!("it does not know the request {kind:02X?}")
                }
                [ACKNOWLEDGE, 0x0D] => {
                    trouble = "it is busy with another host";
                    std::thread::sleep(FIRST_DATAGRAM);
                }
                _ => {}
            }
        }
        bail!(trouble)
    }

    pub fn command(&self, kind: [u8; 2]) -> anyhow::Result<()> {
        self.ask(kind, |reply, _| {
            matches!(reply, [ACKNOWLEDGE, 0x00 | 0x0C]).then_some(())
        })
    }

    pub fn status(&self) -> anyhow::Result<Status> {
        self.ask(STATUS, |reply, data| {
            data.try_into()
                .ok()
                .filter(|_| reply == [0x80, 0x01])
                .map(Status)
        })
    }

    /// One reply, in which the channels may be out of order.
    pub fn glimpse(&self) -> anyhow::Result<(Vec<u32>, Status)> {
        self.ask(SPECTRUM_AND_STATUS, spectrum)
    }

    /// The counts of a unit that has stopped acquiring.
    pub fn spectrum(&self) -> anyhow::Result<Vec<u32>> {
        let (accepted, mut seen) = (u64::from(self.status()?.accepted_counts()), Vec::new());
        self.ask(SPECTRUM_AND_STATUS, |reply, data| {
            let (counts, _) = spectrum(reply, data)?;
            // A datagram out of place shifts bytes within the counts, which inflates their total.
            let total: u64 = counts.iter().copied().map(u64::from).sum();
            if total > accepted + accepted / 100 {
                return None;
            }
            seen.push(counts.clone());
            let agreeing = seen.iter().filter(|earlier| **earlier == counts).count();
            (agreeing >= AGREEING_REPLIES).then_some(counts)
        })
    }
}

fn unpack(packet: &[u8]) -> Option<([u8; 2], &[u8])> {
    let (summed, stated) = packet.split_last_chunk()?;
    let (header, data) = summed.split_first_chunk::<HEADER_BYTES>()?;
    let length = usize::from(u16::from_be_bytes([header[4], header[5]]));
    let sound = header[..2] == SYNC && length == data.len() && checksum(summed) == *stated;
    sound.then_some(([header[2], header[3]], data))
}

fn spectrum(reply: [u8; 2], data: &[u8]) -> Option<(Vec<u32>, Status)> {
    let [0x81, size @ (2 | 4 | 6 | 8 | 10 | 12)] = reply else {
        return None;
    };
    let (channels, status) = data.split_last_chunk()?;
    let counts = channels.chunks(3).map(little_endian).collect();
    (channels.len() == 3 * (128 << (size / 2))).then_some((counts, Status(*status)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_the_packet_that_the_maker_documents() {
        assert_eq!(request(STATUS), [0xF5, 0xFA, 1, 1, 0, 0, 0xFE, 0x0F]);
        let mut packet = request(CLEAR);
        assert_eq!(unpack(&packet), Some((CLEAR, &[][..])));
        packet[3] ^= 2;
        assert_eq!(unpack(&packet), None);
    }

    #[test]
    fn live_time_is_the_accumulation_time_less_the_rejected_pulses() {
        let live_time_s = |fast: u32, slow: u32| {
            let mut bytes = [0; STATUS_BYTES];
            let counters = [fast, slow, 0, 100 << 8 | 50].map(u32::to_le_bytes);
            bytes[..16].copy_from_slice(counters.as_flattened());
            Status(bytes).live_time_s()
        };
        assert_eq!(live_time_s(1000, 500), 5.025);
        assert_eq!([live_time_s(0, 0), live_time_s(5, 9)], [10.05; 2]);
    }
}
