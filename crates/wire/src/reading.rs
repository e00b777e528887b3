//! Access to readings, and the check that each passes before it enters the log.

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

    fn check(&self) -> Result<(), Malformed> {
        if let Some(time_ns) = self.time_ns.iter().find(|t| !time::VALID.contains(t)) {
            let time = time::to_timestamp(*time_ns);
            return Err(Malformed(format!(
                "the time {time} is outside 1970 to 2200"
            )));
        }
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

impl From<Samples> for Reading {
    fn from(samples: Samples) -> Self {
        Self {
            samples: vec![samples],
            ..Self::default()
        }
    }
}

impl Reading {
    /// Passes if every column has one value for each row, and every time is valid.
    pub fn check(&self) -> Result<(), Malformed> {
        self.samples.iter().try_for_each(Samples::check)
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
