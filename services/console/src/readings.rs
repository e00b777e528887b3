//! The readings around an alarm, by tag.

use std::collections::BTreeMap;
use std::ops::Range;

use takt_wire::{Column, Samples, Value, time};

/// The most samples that one request holds.
pub(crate) const MOST_SAMPLES: usize = 2_000_000;

pub(crate) struct Readings {
    /// In the device's time.
    pub window: Range<i64>,
    /// Each has one column, and is in the order of time after [`Self::sort`].
    pub tags: BTreeMap<String, Samples>,
    samples: usize,
}

impl Readings {
    /// A quarter as long after the alarm as before it.
    pub fn around(time_ns: i64, before_s: u32) -> Self {
        let before_ns = i64::from(before_s) * time::SECOND;
        Self {
            window: time_ns - before_ns..time_ns + before_ns / 4,
            tags: BTreeMap::new(),
            samples: 0,
        }
    }

    pub fn is_overfull(&self) -> bool {
        self.samples > MOST_SAMPLES
    }

    /// Takes the rows that lie in the window.
    pub fn add(&mut self, samples: &Samples) {
        let rows = (0..samples.rows()).filter(|row| self.window.contains(&samples.time_ns[*row]));
        let rows: Vec<_> = rows.collect();
        for column in samples.columns.iter().filter(|_| !rows.is_empty()) {
            let tag = (self.tags.entry(column.name.clone())).or_insert_with(|| Samples {
                time_ns: Vec::new(),
                columns: vec![Column::of_numbers(&column.name, Vec::new())],
            });
            for row in &rows {
                push(tag, samples.time_ns[*row], column.value(*row));
            }
            self.samples += rows.len();
        }
    }

    /// In the order of time, and without repeats.
    pub fn sort(&mut self) {
        for tag in self.tags.values_mut() {
            let mut rows: Vec<_> = (0..tag.rows()).collect();
            rows.sort_by_key(|row| tag.time_ns[*row]);
            rows.dedup_by_key(|row| tag.time_ns[*row]);
            let mut sorted = tag.slice(0..0);
            for row in rows {
                push(&mut sorted, tag.time_ns[row], value(tag, row));
            }
            *tag = sorted;
        }
    }

    /// A line for each sample.
    pub fn csv(&self) -> Result<Vec<u8>, csv::Error> {
        let mut table = csv::Writer::from_writer(Vec::new());
        table.write_record(["time", "tag", "value"])?;
        for (name, tag) in &self.tags {
            for (row, time_ns) in tag.time_ns.iter().enumerate() {
                let value = match value(tag, row) {
                    Value::Number(number) => number.to_string(),
                    Value::Text(text) => inert(text),
                    Value::Bad => String::new(),
                };
                table.write_record([
                    time::to_timestamp(*time_ns).to_string(),
                    inert(name),
                    value,
                ])?;
            }
        }
        table
            .into_inner()
            .map_err(|error| error.into_error().into())
    }
}

/// A tag may send numbers and texts by turns, so its column has both, and NaN beside a text.
fn push(tag: &mut Samples, time_ns: i64, value: Value<'_>) {
    let column = &mut tag.columns[0];
    if let Value::Text(text) = value {
        column.texts.resize(tag.time_ns.len(), String::new());
        column.texts.push(text.into());
    }
    column.numbers.push(match value {
        Value::Number(number) => number,
        _ => f64::NAN,
    });
    tag.time_ns.push(time_ns);
}

pub(crate) fn value(tag: &Samples, row: usize) -> Value<'_> {
    match tag.columns[0].value(row) {
        Value::Text("") => Value::Bad,
        value => value,
    }
}

/// Keeps a spreadsheet from taking a text for a formula.
fn inert(text: &str) -> String {
    match text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
        true => format!("'{text}"),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_export_has_the_window_in_order_once_and_no_formula() {
        let mut readings = Readings::around(8 * time::SECOND, 4);
        let mut add = |seconds: i64, column| {
            readings.add(&Samples {
                time_ns: vec![seconds * time::SECOND],
                columns: vec![column],
            });
        };
        for seconds in [7, 3, 5, 7, 9] {
            add(seconds, Column::of_numbers("=a", vec![-seconds as f64]));
        }
        add(6, Column::of_texts("=a", vec!["@b".into()]));
        add(8, Column::of_numbers("=a", vec![f64::NAN]));
        let expected = "time,tag,value\n1970-01-01T00:00:05Z,'=a,-5\n1970-01-01T00:00:06Z,'=a,'@b\n\
                        1970-01-01T00:00:07Z,'=a,-7\n1970-01-01T00:00:08Z,'=a,\n";
        readings.sort();
        assert_eq!(readings.csv().unwrap(), expected.as_bytes());
    }
}
