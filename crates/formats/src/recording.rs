//! A recording: a table of tags, with a time for each row.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use takt_wire::{Column, Samples, time};

use crate::error::quoted;
use crate::table::{Table, Values};
use crate::{Error, Timing, file, name};

#[derive(Clone, Debug)]
pub struct Recording {
    pub path: PathBuf,
    /// At least one row, in the file's order. The time column is not among the columns.
    pub samples: Samples,
    /// Rows a second: measured between gaps if the file is timed, or else as given.
    pub rate_hz: f64,
    /// The times are the file's own. If not, they begin at 0.
    pub timed: bool,
    /// Why each column of text is not one of numbers.
    textual: BTreeMap<String, Error>,
}

impl Recording {
    pub fn read(path: &Path, timing: &Timing) -> Result<Self, Error> {
        Self::parse(path, file::read_bytes(path)?, timing)
    }

    pub(crate) fn parse(path: &Path, bytes: Vec<u8>, timing: &Timing) -> Result<Self, Error> {
        let table = Table::parse(path, bytes, timing)?;
        let clock = timing.clock(&table)?;
        let placed = timing.place(&table, clock)?;
        let mut textual = BTreeMap::new();
        let mut columns = Vec::new();
        for (place, field) in table.fields.into_iter().enumerate() {
            if clock.is_some_and(|clock| clock.uses(place)) {
                continue;
            }
            let (texts, why) = match field.values {
                Values::Numbers(numbers) => {
                    columns.push(Column::of_numbers(field.name, numbers));
                    continue;
                }
                Values::Texts(texts, why) => (texts.iter().map(Into::into).collect(), why),
                Values::Times(times) => {
                    let spell = |time_ns: i64| match time_ns {
                        i64::MIN => String::new(),
                        _ => time::to_timestamp(time_ns).to_string(),
                    };
                    let why = format!("column {} holds times, not numbers", quoted(&field.name));
                    (
                        times.into_iter().map(spell).collect(),
                        Error::new(path, why),
                    )
                }
            };
            textual.insert(field.name.clone(), why);
            columns.push(Column::of_texts(field.name, texts));
        }
        Ok(Self {
            path: table.path,
            samples: Samples {
                time_ns: placed.time_ns,
                columns,
            },
            rate_hz: placed.rate_hz,
            timed: placed.timed,
            textual,
        })
    }

    /// Forgives letter case, spaces for underscores, and a unit in brackets.
    pub fn column(&self, name: &str) -> Result<&Column, Error> {
        let columns = &self.samples.columns;
        name::find(columns.iter().map(|column| &column.name[..]), name)
            .map(|place| &columns[place])
            .map_err(|cause| Error::new(&self.path, cause))
    }

    /// NaN is a bad value. Fails with the line of the first cell that is no number.
    pub fn numbers(&self, name: &str) -> Result<&[f64], Error> {
        let column = self.column(name)?;
        match self.textual.get(&column.name) {
            Some(why) => Err(why.clone()),
            None => Ok(&column.numbers),
        }
    }

    /// The named columns alone, spelled as asked for, since the live steps match names exactly.
    /// Those in `numeric` must hold numbers, and `others` may hold text.
    pub fn select<S: AsRef<str>>(&self, numeric: &[S], others: &[S]) -> Result<Samples, Error> {
        for name in numeric {
            self.numbers(name.as_ref())?;
        }
        let mut columns: Vec<Column> = Vec::new();
        for name in numeric.iter().chain(others).map(S::as_ref) {
            if columns.iter().all(|column| column.name != name) {
                columns.push(Column {
                    name: name.into(),
                    ..self.column(name)?.clone()
                });
            }
        }
        Ok(Samples {
            time_ns: self.samples.time_ns.clone(),
            columns,
        })
    }
}
