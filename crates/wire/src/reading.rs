//! Access to readings, and the check that each passes before it enters the log.

use std::fmt;
use std::ops::Range;

use crate::{Column, Moment, Reading, Samples, time};

const MAX_NAME_BYTES: usize = 256;

/// Why a message cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

/// One cell of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Always finite.
    Number(f64),
    Text(&'a str),
    Bad,
}

/// A [`Value`] that owns its text.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Number(f64),
    Text(String),
    Bad,
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(out, "{number}"),
            Self::Text(text) => write!(out, "\"{text:.60}\""),
            Self::Bad => write!(out, "no good value"),
        }
    }
}

impl Column {
    pub fn of_numbers(name: impl Into<String>, numbers: Vec<f64>) -> Self {
        Self {
            name: name.into(),
            numbers,
            texts: Vec::new(),
        }
    }

    pub fn of_texts(name: impl Into<String>, texts: Vec<String>) -> Self {
        Self {
            name: name.into(),
            numbers: Vec::new(),
            texts,
        }
    }

    pub fn value(&self, row: usize) -> Value<'_> {
        match (self.numbers.get(row), self.texts.get(row)) {
            (Some(number), _) if number.is_finite() => Value::Number(*number),
            (_, Some(text)) => Value::Text(text),
            _ => Value::Bad,
        }
    }
}

impl Samples {
    pub fn rows(&self) -> usize {
        self.time_ns.len()
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// A copy of some of the rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let cut = |column: &Column| Column {
            name: column.name.clone(),
            numbers: column.numbers.get(rows.clone()).unwrap_or(&[]).to_vec(),
            texts: column.texts.get(rows.clone()).unwrap_or(&[]).to_vec(),
        };
        Self {
            time_ns: self.time_ns[rows.clone()].to_vec(),
            columns: self.columns.iter().map(cut).collect(),
        }
    }

    /// Whether these rows, of the same tags, come after its own.
    fn goes_on_with(&self, next: &Self) -> bool {
        let same = |(a, b): (&Column, &Column)| {
            a.name == b.name && a.texts.is_empty() == b.texts.is_empty()
        };
        self.time_ns.last() < next.time_ns.first()
            && self.columns.len() == next.columns.len()
            && self.columns.iter().zip(&next.columns).all(same)
    }

    fn check(&self) -> Result<(), Malformed> {
        self.time_ns.iter().try_for_each(check_time)?;
        for column in &self.columns {
            if column.name.len() > MAX_NAME_BYTES {
                let limit = format!("a tag's name is longer than {MAX_NAME_BYTES} bytes");
                return Err(Malformed(limit));
            }
            let lengths = (column.numbers.len(), column.texts.len());
            if lengths != (self.rows(), 0) && lengths != (0, self.rows()) {
                return Err(Malformed(format!(
                    "tag {:?} has {} numbers and {} texts for {} times",
                    column.name,
                    lengths.0,
                    lengths.1,
                    self.rows()
                )));
            }
        }
        Ok(())
    }
}

fn check_time(time_ns: &i64) -> Result<(), Malformed> {
    if time::VALID.contains(time_ns) {
        return Ok(());
    }
    let time = time::to_timestamp(*time_ns);
    Err(Malformed(format!(
        "the time {time} is outside 1970 to 2200"
    )))
}

impl From<Samples> for Reading {
    fn from(samples: Samples) -> Self {
        Self {
            samples: vec![samples],
            ..Self::default()
        }
    }
}

impl Reading {
    /// Passes if every column has one value for each row, and every time is valid, and every image
    /// and spectrum is what it claims to be.
    pub fn check(&self) -> Result<(), Malformed> {
        self.samples.iter().try_for_each(Samples::check)?;
        for spectrum in &self.spectra {
            check_time(&spectrum.time_ns)?;
            let scale = spectrum.gain_kev.into_iter().chain([spectrum.offset_kev]);
            let counts = spectrum.counts.iter().map(|count| f64::from(*count));
            if !counts.chain(scale).all(f64::is_finite) {
                return Err(Malformed(
                    "a spectrum has numbers that are not finite".into(),
                ));
            }
        }
        for image in &self.images {
            check_time(&image.time_ns)?;
            let (width, height, pixels) = (image.width, image.height, image.pixels.len());
            if u64::from(width) * u64::from(height) != pixels as u64 {
                return Err(Malformed(format!(
                    "an image of {width} by {height} has {pixels} pixels"
                )));
            }
        }
        Ok(())
    }

    /// Takes the samples out of the next reading of its source, unless more than time parts them.
    pub fn absorb(&mut self, next: &mut Self) -> bool {
        let only_samples = |it: &Self| {
            let files = it.spectra.len() + it.images.len() + it.chunks.len();
            !it.samples.is_empty() && files == 0
        };
        let parted = self.ends || !next.gap.is_empty() || !next.begins.is_empty();
        if parted || !only_samples(self) || !only_samples(next) {
            return false;
        }
        self.ends = next.ends;
        for samples in next.samples.drain(..) {
            let Some(last) = self
                .samples
                .last_mut()
                .filter(|it| it.goes_on_with(&samples))
            else {
                self.samples.push(samples);
                continue;
            };
            last.time_ns.extend(samples.time_ns);
            for (column, more) in last.columns.iter_mut().zip(samples.columns) {
                column.numbers.extend(more.numbers);
                column.texts.extend(more.texts);
            }
        }
        true
    }

    /// Why the edge could not read a file that this reading stands for.
    pub fn unreadable(&self) -> Option<String> {
        let spectra = self.spectra.iter().map(|it| (&it.file, &it.unreadable));
        let images = self.images.iter().map(|it| (&it.file, &it.unreadable));
        let (file, why) = spectra.chain(images).find(|(_, why)| !why.is_empty())?;
        Some(format!("{file}: {why}"))
    }
}

impl Moment {
    /// The moment of something that happens just now.
    pub fn fresh(now_ns: i64) -> Self {
        Self {
            now_ns,
            born_ns: now_ns,
            stale: false,
        }
    }

    /// Whether at `now_ns` its age is known and below `limit_ns`.
    pub fn younger_than(&self, limit_ns: i64, now_ns: i64) -> bool {
        !self.stale && now_ns - self.born_ns < limit_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(tag: &str, times: &[i64]) -> Samples {
        let numbers = times.iter().map(|time| *time as f64).collect();
        Samples {
            time_ns: times.into(),
            columns: vec![Column::of_numbers(tag, numbers)],
        }
    }

    #[test]
    fn readings_join_in_order_but_never_across_a_gap_or_an_end() {
        let mut reading = Reading::from(rows("a", &[1]));
        for (tag, time_ns) in [("a", 2), ("b", 3), ("b", 3), ("b", 4)] {
            assert!(reading.absorb(&mut rows(tag, &[time_ns]).into()));
        }
        let expected = [rows("a", &[1, 2]), rows("b", &[3]), rows("b", &[3, 4])];
        assert_eq!(reading.samples, expected);

        let mut next = Reading::from(rows("b", &[5]));
        next.gap = "lost".into();
        assert!(!reading.absorb(&mut next));
        (next.gap, next.ends) = (String::new(), true);
        assert!(reading.absorb(&mut next) && reading.ends);
        assert!(!reading.absorb(&mut rows("b", &[6]).into()));
    }
}
