//! What every format of recording is read into, before its rows are placed in time.

use std::path::{Path, PathBuf};

use csv::StringRecord;

use crate::error::{Flaw, quoted};
use crate::sheet::Sheet;
use crate::{Error, Timing, parquet, tdms};

pub(crate) struct Table {
    pub path: PathBuf,
    pub format: &'static str,
    /// All of one length.
    pub fields: Vec<Field>,
    /// The line of each row, if the file is text.
    pub lines: Vec<usize>,
}

pub(crate) struct Field {
    pub name: String,
    /// Stated apart from the name.
    pub unit: Option<String>,
    pub values: Values,
}

pub(crate) enum Values {
    /// NaN is a bad value.
    Numbers(Vec<f64>),
    /// With the reason why they are no numbers.
    Texts(StringRecord, Error),
    /// Nanoseconds since 1970. `i64::MIN` is a missing time.
    Times(Vec<i64>),
}

impl Table {
    /// Chooses the reader by the file's first bytes.
    pub fn parse(path: &Path, bytes: Vec<u8>, timing: &Timing) -> Result<Self, Error> {
        let table = match bytes.first_chunk() {
            Some(b"PAR1") => parquet::parse(path, bytes)?,
            Some(b"TDSm") => tdms::parse(path, &bytes)?,
            _ => Sheet::parse(path, &bytes, &|name| timing.is_time_name(name))?.into(),
        };
        match table.rows() {
            0 => Err(Error::new(path, "the table has no rows")),
            _ => Ok(table),
        }
    }

    pub fn rows(&self) -> usize {
        self.fields.first().map_or(0, |field| match &field.values {
            Values::Numbers(numbers) => numbers.len(),
            Values::Texts(texts, _) => texts.len(),
            Values::Times(times) => times.len(),
        })
    }

    pub fn blame(&self, field: &Field, flaw: Flaw) -> Error {
        let cause = format!("column {}: {}", quoted(&field.name), flaw.cause);
        match self.lines.get(flaw.row) {
            Some(line) => Error::new(&self.path, cause).at(*line),
            None => Error::new(&self.path, format!("row {}: {cause}", flaw.row + 1)),
        }
    }
}

impl From<Sheet> for Table {
    fn from(mut sheet: Sheet) -> Self {
        let mut fields = Vec::new();
        for column in std::mem::take(&mut sheet.columns) {
            let values = match sheet.numbers(&column) {
                Ok(numbers) => Values::Numbers(numbers),
                Err(why) => Values::Texts(column.cells, why),
            };
            fields.push(Field {
                name: column.name,
                unit: column.unit,
                values,
            });
        }
        Self {
            path: sheet.path,
            format: "CSV",
            fields,
            lines: sheet.lines,
        }
    }
}
