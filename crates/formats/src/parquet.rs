//! Recordings in Parquet.

use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, RecordBatchReader};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use csv::StringRecord;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::error::quoted;
use crate::table::{Field, Table, Values};
use crate::{Error, file};

const BATCH_ROWS: usize = 8192;

pub(crate) fn parse(path: &Path, bytes: Vec<u8>) -> Result<Table, Error> {
    // The library asserts on some damaged pages.
    std::panic::catch_unwind(|| read(path, bytes))
        .unwrap_or_else(|_| Err(Error::new(path, "the Parquet file is damaged")))
}

fn read(path: &Path, bytes: Vec<u8>) -> Result<Table, Error> {
    let damaged =
        |error: ArrowError| Error::new(path, format!("the Parquet file cannot be read: {error}"));
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes))
        .map_err(|error| damaged(error.into()))?;
    let groups = builder.metadata().row_groups().iter();
    let rows = groups.fold(0usize, |rows, group| {
        rows.saturating_add(group.num_rows() as usize)
    });
    file::check_size(path, rows, builder.parquet_schema().num_columns())?;
    let reader = builder.with_batch_size(BATCH_ROWS).build();
    let reader = reader.map_err(|error| damaged(error.into()))?;
    let mut fields: Vec<Option<Field>> = (reader.schema().fields().iter())
        .map(|column| empty_field(path, column.name().trim(), column.data_type()))
        .collect();
    for batch in reader {
        for (field, array) in fields.iter_mut().zip(batch.map_err(damaged)?.columns()) {
            if let Some(field) = field {
                append(&mut field.values, array).map_err(damaged)?;
            }
        }
    }
    Ok(Table {
        path: path.into(),
        format: "Parquet",
        fields: fields.into_iter().flatten().collect(),
        lines: Vec::new(),
    })
}

/// `None` for lists, records and bytes, which are no tags.
fn empty_field(path: &Path, name: &str, kind: &DataType) -> Option<Field> {
    let values = match kind {
        DataType::Dictionary(_, kind) => return empty_field(path, name, kind),
        DataType::Timestamp(..) | DataType::Duration(_) => Values::Times(Vec::new()),
        DataType::Boolean | DataType::Null => Values::Numbers(Vec::new()),
        kind if kind.is_numeric() => Values::Numbers(Vec::new()),
        kind if kind.is_string() || kind.is_temporal() => {
            let why = format!("column {} holds text, not numbers", quoted(name));
            Values::Texts(StringRecord::new(), Error::new(path, why))
        }
        _ => return None,
    };
    Some(Field {
        name: name.into(),
        unit: None,
        values,
    })
}

fn append(values: &mut Values, array: &dyn Array) -> Result<(), ArrowError> {
    match values {
        Values::Numbers(numbers) => {
            let array = cast(array, &DataType::Float64)?;
            let finite = |number: Option<f64>| number.filter(|n| n.is_finite()).unwrap_or(f64::NAN);
            numbers.extend(array.as_primitive::<Float64Type>().iter().map(finite));
        }
        Values::Texts(texts, _) => {
            let array = cast(array, &DataType::Utf8)?;
            texts.extend(
                array
                    .as_string::<i32>()
                    .iter()
                    .map(Option::unwrap_or_default),
            );
        }
        Values::Times(times) => {
            let tick_ns = match array.data_type() {
                DataType::Timestamp(unit, _) | DataType::Duration(unit) => match unit {
                    TimeUnit::Second => 1_000_000_000,
                    TimeUnit::Millisecond => 1_000_000,
                    TimeUnit::Microsecond => 1_000,
                    TimeUnit::Nanosecond => 1,
                },
                other => return Err(ArrowError::CastError(format!("times of type {other}"))),
            };
            let array = cast(array, &DataType::Int64)?;
            let in_ns = |ticks: Option<i64>| ticks.map_or(i64::MIN, |n| n.saturating_mul(tick_ns));
            times.extend(array.as_primitive::<Int64Type>().iter().map(in_ns));
        }
    }
    Ok(())
}
