//! OPC UA's values and times in Takt's terms.

use opcua::types::{DataValue, DateTime, Variant};
use takt_wire::{Column, time};

/// From 1601 to 1970, in OPC UA's ticks.
const EPOCH_TICKS: i64 = 116_444_736_000_000_000;
const TICK_NS: i64 = 100;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    Number(f64),
    Text(String),
    Array(Vec<f64>),
}

impl Cell {
    pub const BAD: Self = Self::Number(f64::NAN);

    /// The value, or why it is bad. An uncertain one is bad too.
    pub fn of(value: &DataValue) -> Result<Self, String> {
        if !value.status().is_good() {
            return Err(value.status().sub_code().name().into());
        }
        let variant = value.value.as_ref().filter(|it| !it.is_empty());
        let cell = match variant.ok_or("it has no value")? {
            Variant::String(text) => Some(Self::Text(text.as_ref().into())),
            Variant::LocalizedText(text) => Some(Self::Text(text.text.as_ref().into())),
            Variant::DateTime(time) => Some(Self::Text(time.to_rfc3339())),
            Variant::Array(array) => {
                let numbers: Option<_> = array.values.iter().map(number).collect();
                numbers.map(Self::Array)
            }
            scalar => number(scalar).map(Self::Number),
        };
        cell.ok_or_else(|| "it is no number, text or array of numbers".into())
    }

    /// Whether the two fill the same columns.
    pub fn is_shaped_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(_), Self::Number(_)) | (Self::Text(_), Self::Text(_)) => true,
            (Self::Array(one), Self::Array(other)) => one.len() == other.len(),
            _ => false,
        }
    }

    /// Adds the empty columns that it fills. An array has one for each element.
    pub fn add_columns(&self, name: &str, columns: &mut Vec<Column>) {
        let column = |name: String| Column::of_numbers(name, Vec::new());
        match self {
            Self::Array(all) => {
                columns.extend((0..all.len()).map(|index| column(format!("{name}[{index}]"))));
            }
            _ => columns.push(column(name.into())),
        }
    }

    /// Appends itself to as many of the columns as it fills.
    pub fn fill<'a>(&self, mut columns: impl Iterator<Item = &'a mut Column>) {
        let numbers = match self {
            Self::Number(number) => std::slice::from_ref(number),
            Self::Array(numbers) => numbers,
            Self::Text(text) => {
                if let Some(column) = columns.next() {
                    column.texts.push(text.clone());
                }
                return;
            }
        };
        for (number, column) in numbers.iter().zip(columns) {
            column.numbers.push(*number);
        }
    }
}

pub(super) fn number(variant: &Variant) -> Option<f64> {
    match variant {
        Variant::Boolean(on) => Some(f64::from(*on)),
        other => other.as_f64(),
    }
}

/// `None` for a time that was never set, or that Takt cannot hold.
pub(super) fn time_ns(stamp: DateTime) -> Option<i64> {
    let time_ns = (stamp.ticks() - EPOCH_TICKS).checked_mul(TICK_NS);
    time_ns.filter(|time_ns| time::VALID.contains(time_ns))
}
