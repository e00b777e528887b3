//! Writes and reads one Parquet file.

use std::collections::BTreeMap;
use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{ArrowError, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use takt_store::Bytes;

use crate::{Archive, Error, FORMAT, MICROSECOND, Part, Selection};

/// The memory in which samples are put in the order of their tags.
const GATHER_BYTES: usize = 48 << 20;
/// A row group ends with a tag once it has this many rows, or anywhere at this size in memory.
const GROUP_ROWS: usize = 32 << 10;
const GROUP_BYTES: usize = 16 << 20;
const BATCH_ROWS: usize = 8192;

/// Keeps the order of the rows, except that it puts the samples of a tag together. That makes a
/// file smaller, and lets a query for one tag pass over the others.
pub(crate) struct Encoder {
    writer: ArrowWriter<Vec<u8>>,
    by_tag: BTreeMap<String, Vec<RecordBatch>>,
    gathered_bytes: usize,
    group_bytes: usize,
}

fn memory_bytes(batch: &RecordBatch) -> usize {
    let columns = batch.columns().iter();
    let sizes = columns.map(|column| column.to_data().get_slice_memory_size());
    sizes.flatten().sum()
}

impl Encoder {
    pub fn new(schema: SchemaRef) -> Result<Self, ParquetError> {
        let format = KeyValue::new("takt.format".into(), FORMAT.to_owned());
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_key_value_metadata(Some(vec![format]));
        for rising in [
            "time", "offset", "born", "time_ns", "started", "expires", "seq",
        ] {
            properties = properties
                .set_column_dictionary_enabled(rising.into(), false)
                .set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
        }
        for large in ["protobuf", "payload", "evidence"] {
            properties = properties
                .set_column_dictionary_enabled(large.into(), false)
                .set_column_statistics_enabled(large.into(), EnabledStatistics::None);
        }
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        Ok(Self {
            writer: ArrowWriter::try_new_with_options(Vec::new(), schema, options)?,
            by_tag: BTreeMap::new(),
            gathered_bytes: 0,
            group_bytes: 0,
        })
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        let tags = batch.column_by_name("tag");
        let Some(tags) = tags.and_then(|tags| tags.as_string_opt::<i32>()) else {
            return self.write(batch);
        };
        let mut start = 0;
        for end in 1..=batch.num_rows() {
            if end == batch.num_rows() || tags.value(end) != tags.value(start) {
                let runs = self.by_tag.entry(tags.value(start).into()).or_default();
                runs.push(batch.slice(start, end - start));
                start = end;
                // What the slice itself takes.
                self.gathered_bytes += 1024;
            }
        }
        self.gathered_bytes += memory_bytes(batch);
        if self.gathered_bytes > GATHER_BYTES {
            self.write_gathered()?;
        }
        Ok(())
    }

    fn write_gathered(&mut self) -> Result<(), ParquetError> {
        self.gathered_bytes = 0;
        for runs in std::mem::take(&mut self.by_tag).into_values() {
            for some in runs.chunks(32) {
                self.write(&concat_batches(&some[0].schema(), some)?)?;
            }
            if self.writer.in_progress_rows() >= GROUP_ROWS {
                self.end_group()?;
            }
        }
        Ok(())
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        self.writer.write(batch)?;
        self.group_bytes += memory_bytes(batch);
        if self.group_bytes >= GROUP_BYTES {
            self.end_group()?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<(), ParquetError> {
        self.group_bytes = 0;
        self.writer.flush()
    }

    pub fn finish(mut self) -> Result<Bytes, ParquetError> {
        self.write_gathered()?;
        self.writer.into_inner().map(Bytes::from)
    }
}

/// The columns `time`, in microseconds, and `offset`, which every table has.
pub(crate) fn places(batch: &RecordBatch) -> Result<(&[i64], &[i64]), ArrowError> {
    let places = || {
        let times = batch.column_by_name("time")?;
        let times = times.as_primitive_opt::<TimestampMicrosecondType>()?;
        let offsets = batch.column_by_name("offset")?;
        let offsets = offsets.as_primitive_opt::<Int64Type>()?;
        Some((&times.values()[..], &offsets.values()[..]))
    };
    places().ok_or_else(|| ArrowError::SchemaError("it has no `time` or no `offset`".into()))
}

/// The rows within a selection's times and offsets.
pub(crate) fn narrow(
    batch: &RecordBatch,
    selection: &Selection,
) -> Result<RecordBatch, ArrowError> {
    let (times, offsets) = places(batch)?;
    let wanted = |(time_us, offset): (&i64, &i64)| {
        let time_ns = &time_us.saturating_mul(MICROSECOND);
        selection.times_ns.contains(time_ns) && selection.offsets.contains(&(*offset as u64))
    };
    let wanted: Vec<_> = times.iter().zip(offsets).map(wanted).collect();
    filter_record_batch(batch, &BooleanArray::from(wanted))
}

/// Values of which a text column must have one for a row group to be read. None means any.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hint<'a> {
    pub column: &'a str,
    pub values: &'a [&'a str],
}

fn may_hold(group: &RowGroupMetaData, selection: &Selection, hint: Hint<'_>) -> bool {
    let rules_out = |name: &str, statistics: &Statistics| match statistics {
        Statistics::Int64(times) if name == "time" => {
            let [from_ns, to_ns] = [*times.min_opt()?, times.max_opt()?.saturating_add(1)]
                .map(|time_us| time_us.saturating_mul(MICROSECOND));
            Some(!selection.touches(&(from_ns..to_ns)))
        }
        Statistics::ByteArray(texts) if name == hint.column && !hint.values.is_empty() => {
            let texts = texts.min_bytes_opt()?..=texts.max_bytes_opt()?;
            let held = |value: &&str| texts.contains(&value.as_bytes());
            Some(!hint.values.iter().any(held))
        }
        _ => None,
    };
    !group.columns().iter().any(|column| {
        let name = column.column_descr().name();
        column.statistics().and_then(|known| rules_out(name, known)) == Some(true)
    })
}

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Error>> + Send>;

impl Archive {
    pub(crate) fn damaged(&self, part: &Part, cause: impl Display) -> Error {
        self.store
            .error(format!("{} is damaged: {cause}", part.key()))
    }

    /// The selected rows that are this file's alone. `None` if it is gone.
    pub(crate) fn batches(
        &self,
        part: &Part,
        selection: &Selection,
        hint: Hint<'_>,
    ) -> Result<Option<Batches>, Error> {
        let content = self.store.get(&part.key())?;
        let batches = content.map(|content| self.decode(part, content, selection, hint));
        batches.transpose()
    }

    pub(crate) fn decode(
        &self,
        part: &Part,
        content: Bytes,
        selection: &Selection,
        hint: Hint<'_>,
    ) -> Result<Batches, Error> {
        let mut selection = selection.clone();
        selection.offsets.start = selection.offsets.start.max(part.unique_from);
        let open = || {
            let builder = ParquetRecordBatchReaderBuilder::try_new(content)?;
            let groups = builder.metadata().row_groups();
            let wanted = (0..groups.len()).filter(|at| may_hold(&groups[*at], &selection, hint));
            let wanted = wanted.collect();
            // Where rows are large, row groups are short, and so must batches be.
            let longest = groups.iter().map(|group| group.num_rows() as usize).max();
            let batch_rows = longest.unwrap_or_default().clamp(1, BATCH_ROWS);
            let builder = builder.with_row_groups(wanted);
            builder.with_batch_size(batch_rows).build()
        };
        let reader = open().map_err(|error| self.damaged(part, error))?;
        let (archive, part) = (self.clone(), part.clone());
        Ok(Box::new(reader.map(move |batch| {
            let batch = batch.and_then(|batch| narrow(&batch, &selection));
            batch.map_err(|error| archive.damaged(&part, error))
        })))
    }
}
