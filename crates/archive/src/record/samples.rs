//! Gathers samples column by column, since they far outnumber all other rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
    new_null_array,
};
use arrow_schema::DataType;
use takt_wire::Delivery;

use crate::part::DAY_NS;
use crate::rows::ReadingRow;
use crate::write::Pile;
use crate::{MICROSECOND, Row, Rows, Table};

/// What a sample takes in Arrow's columns, besides its texts.
const SAMPLE_BYTES: usize = 36;

#[derive(Default)]
struct Series {
    times_us: Vec<i64>,
    offsets: Vec<i64>,
    /// NaN where there is none.
    numbers: Vec<f64>,
    /// It ends with the last text.
    texts: Vec<Option<String>>,
}

/// By source and tag.
#[derive(Default)]
struct Gathered(BTreeMap<String, BTreeMap<String, Series>>);

/// Like `entry`, but it copies a key only if that is new.
fn under<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    if !map.contains_key(key) {
        map.insert(key.into(), T::default());
    }
    map.get_mut(key).expect("it is there now")
}

pub(super) fn add(rows: &mut Rows, asset: &str, offset: u64, delivery: &Delivery) {
    let tables = delivery.reading.iter().flat_map(|reading| &reading.samples);
    for samples in tables.filter(|samples| !samples.columns.is_empty()) {
        let mut end = 0;
        for times_ns in samples.time_ns.chunk_by(|a, b| a / DAY_NS == b / DAY_NS) {
            let within = end..end + times_ns.len();
            end = within.end;
            let gathered: &mut Gathered = rows.pile(Table::Readings, asset, times_ns[0]);
            let by_tag = under(&mut gathered.0, &delivery.source);
            let mut bytes = 0;
            for column in &samples.columns {
                let series = under(by_tag, &column.name);
                if let Some(texts) = column.texts.get(within.clone()) {
                    series.texts.resize(series.times_us.len(), None);
                    series.texts.extend(texts.iter().cloned().map(Some));
                    bytes += texts.iter().map(String::len).sum::<usize>();
                }
                series
                    .times_us
                    .extend(times_ns.iter().map(|it| it / MICROSECOND));
                let count = series.times_us.len();
                series.offsets.resize(count, offset as i64);
                let numbers = column.numbers.get(within.clone());
                series.numbers.extend(numbers.unwrap_or_default());
                series.numbers.resize(count, f64::NAN);
                bytes +=
                    times_ns.len() * (SAMPLE_BYTES + column.name.len() + delivery.source.len());
            }
            rows.bytes += bytes;
        }
    }
}

impl Series {
    fn batch(&self, source: &str, tag: &str) -> RecordBatch {
        let count = self.times_us.len();
        let values = self.numbers.iter().map(|it| it.is_finite().then_some(*it));
        let texts = (0..count).map(|row| self.texts.get(row)?.as_deref());
        let columns: Vec<ArrayRef> = vec![
            Arc::new(TimestampMicrosecondArray::from(self.times_us.clone()).with_timezone("UTC")),
            Arc::new(StringArray::new_repeated(tag, count)),
            Arc::new(Float64Array::from_iter(values)),
            match self.texts.is_empty() {
                true => new_null_array(&DataType::Utf8, count),
                false => Arc::new(StringArray::from_iter(texts)),
            },
            Arc::new(StringArray::new_repeated(source, count)),
            Arc::new(Int64Array::from(self.offsets.clone())),
        ];
        RecordBatch::try_new(ReadingRow::schema(), columns).expect("these are its columns")
    }
}

impl Pile for Gathered {
    fn batches(&self) -> Vec<RecordBatch> {
        let of_sources = self.0.iter().map(|(source, by_tag)| {
            (by_tag.iter()).map(move |(tag, series)| series.batch(source, tag))
        });
        of_sources.flatten().collect()
    }
}
