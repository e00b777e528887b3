//! TDMS's types, in either byte order.

use std::collections::HashMap;

use takt_wire::time::SECOND;

const SECONDS_FROM_1904_TO_1970: i64 = 2_082_844_800;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// With its size in bytes.
    Signed(usize),
    Unsigned(usize),
    Single,
    Double,
    Text,
    Time,
}

impl Kind {
    pub fn of(code: u32) -> Result<Self, String> {
        Ok(match code {
            1..=4 => Self::Signed(1 << (code - 1)),
            5..=8 => Self::Unsigned(1 << (code - 5)),
            9 | 0x19 => Self::Single,
            10 | 0x1A => Self::Double,
            0x20 => Self::Text,
            0x21 => Self::Unsigned(1),
            0x44 => Self::Time,
            _ => return Err(format!("its type {code:#x} is not one that Takt reads")),
        })
    }

    /// DAQmx numbers its types differently.
    pub fn of_scaler(code: u32) -> Result<Self, String> {
        Ok(match code {
            0 | 2 | 4 | 6 => Self::Unsigned(1 << (code / 2)),
            1 | 3 | 5 | 7 => Self::Signed(1 << (code / 2)),
            8 => Self::Single,
            9 => Self::Double,
            u32::MAX => Self::Time,
            _ => return Err(format!("its DAQmx type {code} is not one that Takt reads")),
        })
    }

    /// Of a text, the size of its length.
    pub fn size(self) -> usize {
        match self {
            Self::Signed(size) | Self::Unsigned(size) => size,
            Self::Single | Self::Text => 4,
            Self::Double => 8,
            Self::Time => 16,
        }
    }
}

pub(super) enum Property {
    Number(f64),
    Text(String),
    /// Nanoseconds since 1970.
    Time(i64),
}

pub(super) type Properties = HashMap<String, Property>;

impl Property {
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
    pub big_endian: bool,
}

impl<'a> Cursor<'a> {
    /// `None` if fewer than `size` bytes are there.
    pub fn at(self, start: usize, size: usize) -> Option<Self> {
        let rest = self.rest.get(start..).filter(|rest| rest.len() >= size)?;
        Some(Self { rest, ..self })
    }

    pub fn take(&mut self, size: usize) -> Result<&'a [u8], String> {
        let taken = self.rest.split_off(..size);
        taken.ok_or_else(|| "it is shorter than it says".into())
    }

    pub fn unsigned(&mut self, size: usize) -> Result<u64, String> {
        let bytes = self.take(size)?.iter();
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Ok(match self.big_endian {
            true => bytes.fold(0, append),
            false => bytes.rfold(0, append),
        })
    }

    pub fn code(&mut self) -> Result<u32, String> {
        Ok(self.unsigned(4)? as u32)
    }

    /// A count or an offset.
    pub fn count(&mut self, size: usize) -> Result<usize, String> {
        Ok(self.unsigned(size)?.try_into().unwrap_or(usize::MAX))
    }

    pub fn text(&mut self) -> Result<String, String> {
        let length = self.count(4)?;
        Ok(String::from_utf8_lossy(self.take(length)?).into())
    }

    pub fn value(&mut self, kind: Kind) -> Result<Property, String> {
        Ok(Property::Number(match kind {
            Kind::Signed(size) => {
                let unused = 64 - 8 * size;
                ((self.unsigned(size)? << unused) as i64 >> unused) as f64
            }
            Kind::Unsigned(size) => self.unsigned(size)? as f64,
            Kind::Single => f32::from_bits(self.code()?).into(),
            Kind::Double => f64::from_bits(self.unsigned(8)?),
            Kind::Text => return self.text().map(Property::Text),
            Kind::Time => return self.time().map(Property::Time),
        }))
    }

    fn time(&mut self) -> Result<i64, String> {
        let (mut fraction, mut seconds) = (self.unsigned(8)?, self.unsigned(8)?);
        if self.big_endian {
            std::mem::swap(&mut fraction, &mut seconds);
        }
        let part_ns = (u128::from(fraction) * SECOND as u128 + (1 << 63)) >> 64;
        let seconds = (seconds as i64).saturating_sub(SECONDS_FROM_1904_TO_1970);
        Ok(seconds
            .saturating_mul(SECOND)
            .saturating_add(part_ns as i64))
    }
}
