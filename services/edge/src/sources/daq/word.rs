//! One channel's place in a frame of raw bytes.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coding {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Word {
    pub at: usize,
    /// 1 to 8.
    pub bytes: usize,
    pub big_endian: bool,
    pub coding: Coding,
    /// How many bits count, after so many are shifted out.
    pub bits: u32,
    pub shift: u32,
}

impl Word {
    /// The bits that count, at the top of the result.
    fn bits(&self, frame: &[u8]) -> u64 {
        let bytes = frame[self.at..self.at + self.bytes].iter();
        let append = |word: u64, byte: &u8| word << 8 | u64::from(*byte);
        let word = match self.big_endian {
            true => bytes.fold(0, append),
            false => bytes.rfold(0, append),
        };
        word >> self.shift << (64 - self.bits)
    }

    pub fn signed(&self, frame: &[u8]) -> i64 {
        self.bits(frame) as i64 >> (64 - self.bits)
    }

    pub fn value(&self, frame: &[u8]) -> f64 {
        match (self.coding, self.bits) {
            (Coding::Signed, _) => self.signed(frame) as f64,
            (Coding::Unsigned, _) => (self.bits(frame) >> (64 - self.bits)) as f64,
            (Coding::Float, 64) => f64::from_bits(self.bits(frame)),
            (Coding::Float, _) => f32::from_bits((self.bits(frame) >> 32) as u32).into(),
        }
    }

    /// From IIO's notation, such as `le:s12/16>>4`.
    pub fn parse(text: &str) -> Option<Self> {
        let (order, rest) = text.split_once(':')?;
        let (coding, rest) = rest.split_at_checked(1)?;
        let (bits, rest) = rest.split_once('/')?;
        let (stored, shift) = rest.split_once(">>").unwrap_or((rest, "0"));
        let [bits, stored, shift] =
            [bits, stored, shift].map(|n| n.parse::<u8>().map(u32::from).ok());
        let (bits, stored, shift) = (bits?, stored?, shift?);
        let coding = match (coding, bits) {
            ("s" | "S", 1..) => Coding::Signed,
            ("u" | "U", 1..) => Coding::Unsigned,
            ("f" | "F", 32 | 64) => Coding::Float,
            _ => return None,
        };
        (matches!(stored, 8 | 16 | 32 | 64) && bits + shift <= stored).then_some(Self {
            at: 0,
            bytes: stored as usize / 8,
            big_endian: order == "be",
            coding,
            bits,
            shift,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_shifted_then_masked_then_given_its_sign() {
        let value = |text, frame: &[u8]| Word::parse(text).map(|word| word.value(frame));
        assert_eq!(value("le:s12/16>>4", &[0xEF, 0xFF]), Some(-2.0));
        assert_eq!(value("be:u10/16>>2", &[0xF0, 0x0B]), Some(2.0));
        assert_eq!(value("le:f32/32>>0", &1.5f32.to_le_bytes()), Some(1.5));
        for unfit in [
            "le:s0/16>>0",
            "le:s16/16>>4",
            "le:s16/16X3>>0",
            "le:f16/16>>0",
            "",
        ] {
            assert_eq!(Word::parse(unfit), None);
        }
    }
}
