//! Turns structs into Arrow's columns and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow_schema::SchemaRef;

pub const MICROSECOND: i64 = 1000;

/// Nanoseconds since 1970. It is stored in whole microseconds, since many readers of Parquet take
/// no finer times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

/// A row of a table. Its asset and its day are those of its folder.
pub trait Row: Sized + Send + 'static {
    fn schema() -> SchemaRef;

    fn batch(rows: &[Self]) -> RecordBatch;

    /// `None` if a column is missing or of another type.
    fn read(batch: &RecordBatch) -> Option<Vec<Self>>;

    fn time_ns(&self) -> i64;

    /// About how much memory it takes.
    fn bytes(&self) -> usize;
}

pub(crate) trait Cell: Sized + 'static {
    const NULLABLE: bool = false;

    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef;

    fn read(array: &dyn Array, row: usize) -> Option<Self>;

    fn heap_bytes(&self) -> usize {
        0
    }
}

impl<T: Cell> Cell for Option<T> {
    const NULLABLE: bool = true;

    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        T::array(cells.map(|cell| cell?.as_ref()))
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        match array.is_null(row) {
            true => Some(None),
            false => T::read(array, row).map(Some),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.as_ref().map_or(0, T::heap_bytes)
    }
}

impl Cell for Time {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        let times: TimestampMicrosecondArray =
            cells.map(|cell| Some(cell?.0 / MICROSECOND)).collect();
        Arc::new(times.with_timezone("UTC"))
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        let times = array.as_primitive_opt::<TimestampMicrosecondType>()?;
        Some(Self(times.value(row).saturating_mul(MICROSECOND)))
    }
}

/// It is stored with a sign, since many readers have no other integers.
impl Cell for u64 {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(Int64Array::from_iter(cells.map(|cell| Some(*cell? as i64))))
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        Some(array.as_primitive_opt::<Int64Type>()?.value(row) as u64)
    }
}

impl Cell for f64 {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(Float64Array::from_iter(cells.map(Option::<&_>::copied)))
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        Some(array.as_primitive_opt::<Float64Type>()?.value(row))
    }
}

impl Cell for bool {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        let cells: Vec<_> = cells.map(Option::<&_>::copied).collect();
        Arc::new(BooleanArray::from(cells))
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        Some(array.as_boolean_opt()?.value(row))
    }
}

impl Cell for String {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(StringArray::from_iter(cells))
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        Some(array.as_string_opt::<i32>()?.value(row).into())
    }

    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

impl Cell for Vec<u8> {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(BinaryArray::from_iter(cells))
    }

    fn read(array: &dyn Array, row: usize) -> Option<Self> {
        Some(array.as_binary_opt::<i32>()?.value(row).into())
    }

    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

/// Declares a [`Row`]. Its first column is `time` and its last is `offset`.
macro_rules! row {
    ($(#[$about:meta])* $name:ident { $($(#[$meaning:meta])* $column:ident: $cell:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            pub time: Time,
            $($(#[$meaning])* pub $column: $cell,)*
            /// Of the record that gave the row.
            pub offset: u64,
        }

        row!(@row $name { time: Time, $($column: $cell,)* offset: u64, });
    };
    (@row $name:ident { $($column:ident: $cell:ty,)* }) => {
        impl Row for $name {
            fn schema() -> arrow_schema::SchemaRef {
                static SCHEMA: std::sync::LazyLock<arrow_schema::SchemaRef> =
                    std::sync::LazyLock::new(|| $name::batch(&[]).schema());
                SCHEMA.clone()
            }

            fn batch(rows: &[Self]) -> arrow_array::RecordBatch {
                arrow_array::RecordBatch::try_from_iter_with_nullable([$((
                    stringify!($column),
                    <$cell>::array(rows.iter().map(|row| Some(&row.$column))),
                    <$cell>::NULLABLE,
                ),)*])
                .expect("the columns have one length")
            }

            fn read(batch: &arrow_array::RecordBatch) -> Option<Vec<Self>> {
                $(let $column = batch.column_by_name(stringify!($column))?;)*
                (0..batch.num_rows())
                    .map(|row| Some(Self { $($column: Cell::read($column, row)?,)* }))
                    .collect()
            }

            fn time_ns(&self) -> i64 {
                self.time.0
            }

            fn bytes(&self) -> usize {
                size_of::<Self>() $(+ self.$column.heap_bytes())*
            }
        }
    };
}

pub(crate) use row;
