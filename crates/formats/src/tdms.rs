//! Recordings in NI's TDMS, with DAQmx's raw data scaled to its units.
//!
//! The channels that share the timing of the longest one make the table. A file that was cut short
//! by a crash is read up to its last whole value.

mod bytes;
mod scale;
mod segment;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashMap;
use std::path::Path;

use csv::StringRecord;
use takt_wire::time;

use self::bytes::{Properties, Property};
use self::segment::Object;
use crate::error::quoted;
use crate::table::{Field, Table, Values};
use crate::{Error, file};

struct Channel {
    group: String,
    name: String,
    object: Object,
}

impl Channel {
    fn number(&self, key: &str) -> Option<f64> {
        self.object.properties.get(key).and_then(Property::number)
    }

    fn increment_s(&self) -> Option<f64> {
        let sound = |step: &f64| step.is_finite() && *step > 0.0;
        self.number("wf_increment").filter(sound)
    }

    fn times(&self, rows: usize) -> Option<Vec<i64>> {
        let (step_s, offset_s) = (self.increment_s()?, self.number("wf_start_offset"));
        let start_ns = match self.object.properties.get("wf_start_time") {
            // A waveform with relative times starts in 1904.
            Some(Property::Time(start_ns)) if time::VALID.contains(start_ns) => *start_ns,
            _ => 0,
        };
        let since_ns = |row| time::from_seconds(offset_s.unwrap_or(0.0) + row as f64 * step_s);
        let at = |row| start_ns.saturating_add(since_ns(row));
        Some((0..rows).map(at).collect())
    }

    /// `inherited` holds the properties of groups, and under "" those of the file.
    fn field(self, path: &Path, rows: usize, inherited: &HashMap<String, Properties>) -> Field {
        let Object {
            properties,
            numbers,
            mut texts,
            mut times,
            ..
        } = self.object;
        let unusable = |mut texts: StringRecord, why: &str| {
            texts.extend(std::iter::repeat_n("", rows - texts.len()));
            let why = format!("channel {} {why}", quoted(&self.name));
            Values::Texts(texts, Error::new(path, why))
        };
        let values = if !times.is_empty() {
            times.resize(rows, i64::MIN);
            Values::Times(times)
        } else if !texts.is_empty() {
            unusable(std::mem::take(&mut texts), "holds text, not numbers")
        } else {
            let above = [self.group.as_str(), ""].map(|key| inherited.get(key));
            let owners = [&properties].into_iter().chain(above.into_iter().flatten());
            match scale::apply(numbers, owners) {
                Ok(mut numbers) => {
                    let infinite = numbers.iter_mut().filter(|number| number.is_infinite());
                    infinite.for_each(|number| *number = f64::NAN);
                    numbers.resize(rows, f64::NAN);
                    Values::Numbers(numbers)
                }
                Err(why) => unusable(texts, &why),
            }
        };
        let unit = properties.get("unit_string").and_then(Property::text);
        Field {
            name: self.name,
            unit: unit.filter(|unit| !unit.is_empty()).map(Into::into),
            values,
        }
    }
}

/// The names in `/'group'/'channel'`, where a quotation mark is doubled.
fn names(object_path: &str) -> Vec<String> {
    let (mut names, mut inside) = (Vec::<String>::new(), false);
    let mut letters = object_path.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\'' if !inside || letters.next_if_eq(&'\'').is_none() => inside = !inside,
            '/' if !inside => names.push(String::new()),
            _ => names
                .last_mut()
                .into_iter()
                .for_each(|name| name.push(letter)),
        }
    }
    names
}

pub(crate) fn parse(path: &Path, bytes: &[u8]) -> Result<Table, Error> {
    let (mut channels, mut inherited) = (Vec::new(), HashMap::new());
    for object in segment::read_all(path, bytes)? {
        match names(&object.path).as_slice() {
            [group] => drop(inherited.insert(group.clone(), object.properties)),
            [group, name] if object.len() > 0 => channels.push(Channel {
                group: group.clone(),
                name: name.trim().into(),
                object,
            }),
            _ => {}
        }
    }
    let rank = |channel: &&Channel| (channel.object.len(), channel.increment_s().is_some());
    let longest = channels.iter().rev().max_by_key(rank);
    let longest = longest.ok_or_else(|| Error::new(path, "the TDMS file holds no values"))?;
    let (rows, increment_s) = (longest.object.len(), longest.increment_s());
    file::check_size(path, rows, channels.len())?;
    let times = longest.times(rows);
    channels.retain(|channel| match channel.increment_s() {
        None if increment_s.is_some() => channel.object.len() == rows,
        own => own == increment_s,
    });
    let plain: Vec<_> = channels
        .iter()
        .map(|channel| channel.name.clone())
        .collect();
    let mut fields = Vec::new();
    for mut channel in channels {
        if plain.iter().filter(|name| **name == channel.name).count() > 1 {
            channel.name = format!("{}/{}", channel.group, channel.name);
        }
        fields.push(channel.field(path, rows, &inherited));
    }
    let is_clock = |field: &Field| {
        matches!(field.values, Values::Times(_)) || field.name.eq_ignore_ascii_case("time")
    };
    if let Some(times) = times.filter(|_| !fields.iter().any(is_clock)) {
        let clock = Field {
            name: "time".into(),
            unit: None,
            values: Values::Times(times),
        };
        fields.insert(0, clock);
    }
    Ok(Table {
        path: path.into(),
        format: "TDMS",
        fields,
        lines: Vec::new(),
    })
}
