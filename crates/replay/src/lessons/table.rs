//! Archived tags, each with times of its own, as one table that a trainer can read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampNanosecondArray};
use parquet::arrow::ArrowWriter;
use takt_wire::{Column, Samples, time};

use super::Lessons;
use crate::Error;

/// No more values are read at once.
pub const MAX_VALUES: usize = 40_000_000;
/// How far back the last value of a tag that is sent on change is sought, in turn.
const LOOK_BACK_S: [i64; 4] = [60, 3600, 86_400, 30 * 86_400];

/// By name, each with one column.
pub type Tags = BTreeMap<String, Samples>;

/// For each state: up to when it has been sought, and its last sample by then. So one that seldom
/// changes is sought far back only once.
#[derive(Default)]
pub struct States(RefCell<BTreeMap<String, (i64, Option<Samples>)>>);

impl Lessons<'_> {
    /// No names means every tag.
    pub(super) fn read(&self, names: &[String], range: Range<i64>) -> Result<Tags, Error> {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let range = range.start.max(0)..range.end;
        let mut tags = self
            .archive
            .readings(self.asset, &names, range, MAX_VALUES)?;
        tags.retain(|_, samples| samples.rows() > 0);
        Ok(tags)
    }

    /// A state, such as the tool in use: its values in `range`, and the one that held at its start.
    pub(super) fn read_state(
        &self,
        name: &str,
        range: Range<i64>,
    ) -> Result<Option<Samples>, Error> {
        let mut states = self.states.0.borrow_mut();
        let known = states
            .remove(name)
            .filter(|(at_ns, _)| *at_ns <= range.start);
        let (known_ns, mut earlier) = known.unwrap_or((i64::MIN, None));
        let mut found = None;
        for back_s in LOOK_BACK_S {
            let from_ns = known_ns.max(range.start - back_s * time::SECOND);
            found = self.read(&[name.into()], from_ns..range.end)?.remove(name);
            let before = |it: &Samples| it.time_ns.partition_point(|ns| *ns <= range.start);
            if let Some(tag) = found.as_ref().filter(|tag| before(tag) > 0) {
                let last = tag.slice(before(tag) - 1..before(tag));
                states.insert(name.into(), (range.start, Some(last)));
                return Ok(found);
            }
            if from_ns == known_ns {
                break;
            }
        }
        states.insert(name.into(), (range.start, earlier.clone()));
        if let Some((tag, later)) = earlier.as_mut().zip(found.as_ref()) {
            let (column, more) = (&mut tag.columns[0], &later.columns[0]);
            if column.texts.is_empty() != more.texts.is_empty() {
                return Ok(found);
            }
            tag.time_ns.extend(&later.time_ns);
            column.numbers.extend(&more.numbers);
            column.texts.extend_from_slice(&more.texts);
        }
        Ok(earlier.or(found))
    }
}

/// The rows of `tag` that `rows` name, with a bad value for `None`.
fn pick(tag: &Samples, rows: impl Iterator<Item = Option<usize>>) -> Column {
    let column = &tag.columns[0];
    if column.texts.is_empty() {
        let numbers = rows.map(|row| row.map_or(f64::NAN, |row| column.numbers[row]));
        return Column::of_numbers(&column.name, numbers.collect());
    }
    let texts = rows.map(|row| row.map(|row| column.texts[row].clone()).unwrap_or_default());
    Column::of_texts(&column.name, texts.collect())
}

/// At each time, the tag's latest value.
pub fn held(tag: &Samples, time_ns: &[i64]) -> Column {
    let latest = |ns: &i64| tag.time_ns.partition_point(|own| own <= ns).checked_sub(1);
    pick(tag, time_ns.iter().map(latest))
}

/// Each value once, in the first row that is not before it.
pub fn once(tag: &Samples, time_ns: &[i64]) -> Column {
    let mut taken = 0;
    let new = |ns: &i64| {
        let due = tag.time_ns.partition_point(|own| own <= ns);
        (std::mem::replace(&mut taken, due) < due).then(|| due - 1)
    };
    pick(tag, time_ns.iter().map(new))
}

/// As Parquet, which keeps every digit, and texts as texts.
pub fn write(path: &Path, samples: Samples) -> Result<(), Error> {
    let times = TimestampNanosecondArray::from(samples.time_ns);
    let mut arrays = vec![("time".to_owned(), Arc::new(times) as ArrayRef)];
    // A tag of that name is a clock, and would be taken for this one.
    for column in samples
        .columns
        .into_iter()
        .filter(|it| !it.name.eq_ignore_ascii_case("time"))
    {
        let array: ArrayRef = match column.texts.is_empty() {
            true => Arc::new(Float64Array::from(column.numbers)),
            false => Arc::new(StringArray::from(column.texts)),
        };
        arrays.push((column.name, array));
    }
    let batch = RecordBatch::try_from_iter(arrays)?;
    let mut writer = ArrowWriter::try_new(std::fs::File::create(path)?, batch.schema(), None)?;
    writer.write(&batch)?;
    writer.close()?;
    Ok(())
}
