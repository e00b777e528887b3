//! Packets of Amptek's DP5 family of pulse processors.

const SYNC: [u8; 2] = [0xF5, 0xFA];
const HEADER_BYTES: usize = 6;
pub const MAX_PACKET_BYTES: usize = 32_768 + 8;
const STATUS_BYTES: usize = 64;

pub struct Status([u8; STATUS_BYTES]);

impl Status {
    pub fn of(reply: [u8; 2], data: &[u8]) -> Option<Self> {
        let bytes = data.try_into().ok()?;
        (reply == [0x80, 0x01]).then_some(Self(bytes))
    }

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

/// A request without data.
pub fn request(kind: [u8; 2]) -> Vec<u8> {
    let header = [SYNC, kind, [0, 0]].concat();
    [&header[..], &checksum(&header)].concat()
}

/// How long the packet that begins so is, or the most that it can be.
pub fn whole_bytes(start: &[u8]) -> usize {
    match start {
        [0xF5, 0xFA, _, _, high, low, ..] => 8 + usize::from(u16::from_be_bytes([*high, *low])),
        _ => MAX_PACKET_BYTES,
    }
}

/// The kind and the data of a packet that is whole and sound.
pub fn unpack(packet: &[u8]) -> Option<([u8; 2], &[u8])> {
    let (summed, stated) = packet.split_last_chunk()?;
    let (header, data) = summed.split_first_chunk::<HEADER_BYTES>()?;
    let length = usize::from(u16::from_be_bytes([header[4], header[5]]));
    let sound = header[..2] == SYNC && length == data.len() && checksum(summed) == *stated;
    sound.then_some(([header[2], header[3]], data))
}

/// The counts and the status, if the reply has both.
pub fn spectrum(reply: [u8; 2], data: &[u8]) -> Option<(Vec<u32>, Status)> {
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
        assert_eq!(request([1, 1]), [0xF5, 0xFA, 1, 1, 0, 0, 0xFE, 0x0F]);
        let mut packet = request([0xF0, 1]);
        assert_eq!(unpack(&packet), Some(([0xF0, 1], &[][..])));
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
