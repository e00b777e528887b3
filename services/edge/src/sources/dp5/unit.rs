//! Requests to a unit of the DP5 family, over a link that loses and reorders datagrams.
//!
//! Every request can be repeated without harm. A reply's datagrams carry no numbers, and its checksum
//! is blind to their order, so a spectrum counts only when several replies agree.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use takt_formats::dp5::{MAX_PACKET_BYTES, Status, request, spectrum, unpack, whole_bytes};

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
            if packet.len() >= whole_bytes(&packet) {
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
        self.ask(STATUS, Status::of)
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
