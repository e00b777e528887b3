//! Macro variables and PMC addresses.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use takt_vendor::focas::{Control, Error, Pmc, Remedy, Width, scaled};

use crate::writeback::Registers;

/// An area's code is its place here.
const AREAS: &str = "GFYXARTKCD??E";
const MAX_MANTISSA: f64 = 999_999_999.0;
const MAX_DECIMALS: i16 = 8;
const WRITE_TRIES: usize = 3;
const BUSY_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) enum Address {
    Macro(i16),
    Pmc(Pmc),
    Bit(Pmc, u8),
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text.to_ascii_uppercase()).ok_or_else(|| {
            format!("{text:?} is no address like #500, R100, R100.3, D200:i16 or D200:i32")
        })
    }
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        if let Some(number) = text.strip_prefix('#') {
            return number.parse().ok().filter(|n| *n > 0).map(Self::Macro);
        }
        let (letter, rest) = text.split_at_checked(1)?;
        let area = AREAS.find(letter).filter(|_| letter != "?")? as i16;
        let (number, ending) = rest.split_at(rest.find(['.', ':']).unwrap_or(rest.len()));
        let first = number.parse().ok()?;
        let pmc = |width| Pmc { area, first, width };
        match ending.as_bytes() {
            b"" => Some(Self::Pmc(pmc(Width::Byte))),
            b":I16" => Some(Self::Pmc(pmc(Width::Word))),
            b":I32" => Some(Self::Pmc(pmc(Width::Long))),
            [b'.', bit @ b'0'..=b'7'] => Some(Self::Bit(pmc(Width::Byte), bit - b'0')),
            _ => None,
        }
    }

    /// A byte of the area G, in which the ladder tells the control what to do.
    pub fn signal(first: u16) -> Self {
        let (area, width) = (0, Width::Byte);
        Self::Pmc(Pmc { area, first, width })
    }

    pub fn check_writable(&self) -> Result<(), String> {
        match self {
            Self::Macro(100..=999) => Ok(()),
            Self::Macro(number) => Err(format!(
                "#{number} is not a common variable: only #100 to #999 are written"
            )),
            Self::Pmc(pmc) | Self::Bit(pmc, _) => match AREAS.as_bytes()[pmc.area as usize] {
                b'F' | b'X' => Err("the areas F and X cannot be written".into()),
                b'R' if pmc.last() >= 9000 => Err("R9000 and above belong to the system".into()),
                _ => Ok(()),
            },
        }
    }

    /// `None` for a vacant variable.
    pub fn read(&self, control: &Control) -> Result<Option<f64>, Error> {
        Ok(match *self {
            Self::Macro(number) => control.read_macro(number)?,
            Self::Pmc(pmc) => Some(control.read_pmc(pmc)?.into()),
            Self::Bit(pmc, bit) => Some((control.read_pmc(pmc)? >> bit & 1).into()),
        })
    }
}

/// The mantissa and decimals that keep the most of a value in nine digits.
fn nine_digits(value: f64) -> Result<(i32, i16), String> {
    let shifted = |decimals: i16| ((value * 10f64.powi(decimals.into())).round(), decimals);
    let mut choices = (0..=MAX_DECIMALS).rev().map(shifted);
    let (mantissa, decimals) = choices
        .find(|(mantissa, _)| mantissa.abs() <= MAX_MANTISSA)
        .ok_or_else(|| format!("{value} has more than nine digits"))?;
    Ok((mantissa as i32, decimals))
}

/// A control, as the write-back sees it.
pub(super) struct Writer<'a> {
    pub control: &'a Control,
    /// The path to turn to first, if others are read too.
    pub path: Option<i16>,
}

impl Writer<'_> {
    fn insist<T>(&self, call: impl Fn(&Control) -> Result<T, Error>) -> Result<T, String> {
        let attempt = || {
            self.path
                .map_or(Ok(()), |path| self.control.set_path(path))?;
            call(self.control)
        };
        for _ in 1..WRITE_TRIES {
            match attempt() {
                Err(error) if error.remedy() == Remedy::Retry => std::thread::sleep(BUSY_PAUSE),
                outcome => return outcome.map_err(|error| error.to_string()),
            }
        }
        attempt().map_err(|error| error.to_string())
    }
}

impl Registers for Writer<'_> {
    type Address = Address;

    fn read(&mut self, address: &Address) -> Result<f64, String> {
        let value = self.insist(|control| address.read(control))?;
        value.ok_or("the variable is vacant".into())
    }

    fn nearest(&mut self, address: &Address, value: f64) -> Result<f64, String> {
        let (least, most) = match address {
            Address::Macro(_) => {
                return nine_digits(value).map(|(m, decimals)| scaled(m, decimals));
            }
            Address::Bit(..) => (0, 1),
            Address::Pmc(pmc) => match pmc.width {
                Width::Byte => (0, u8::MAX.into()),
                Width::Word => (i16::MIN.into(), i16::MAX.into()),
                Width::Long => (i32::MIN, i32::MAX),
            },
        };
        Some(value.round())
            .filter(|whole| (least.into()..=most.into()).contains(whole))
            .ok_or_else(|| format!("the address holds {least} to {most}, and not {value}"))
    }

    fn write(&mut self, address: &Address, value: f64) -> Result<(), String> {
        match *address {
            Address::Macro(number) => {
                let (mantissa, decimals) = nine_digits(value)?;
                self.insist(|control| control.write_macro(number, mantissa, decimals))
            }
            Address::Pmc(pmc) => self.insist(|control| control.write_pmc(pmc, value as i32)),
            Address::Bit(pmc, bit) => self.insist(|control| {
                let others = control.read_pmc(pmc)? & !(1 << bit);
                control.write_pmc(pmc, others | (value as i32) << bit)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Result<Address, String> {
        text.to_owned().try_into()
    }

    #[test]
    fn only_addresses_that_a_user_may_set_are_writable() {
        for text in ["#100", "#999", "r100.7", "D200:i32", "R8998:i16", "E5"] {
            assert_eq!(address(text).unwrap().check_writable(), Ok(()), "{text}");
        }
        for text in ["#1", "#3000", "F0.6", "X8", "R9000", "R8999:i16"] {
            assert!(address(text).unwrap().check_writable().is_err(), "{text}");
        }
        for text in [
            "", "#", "#0", "R", "R1.8", "R1:f32", "Q1", "?1", "Ü1", "R70000",
        ] {
            assert!(address(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_macro_value_keeps_nine_digits() {
        assert_eq!(nine_digits(12.345), Ok((123_450_000, 7)));
        assert_eq!(nine_digits(-9.999_999_999), Ok((-100_000_000, 7)));
        assert!(nine_digits(1e9).is_err());
    }
}
