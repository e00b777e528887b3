//! A labels table: one row for each file, with what is known about it.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::error::Flaw;
use crate::sheet::{Sheet, SheetColumn};
use crate::{Error, file, name};

const FILE_NAMES: [&str; 4] = ["file", "filename", "文件", "文件名"];

/// Every list that it gives has one entry for each row. Names are found as in
/// [`Recording::column`](crate::Recording::column).
pub struct Labels {
    sheet: Sheet,
    files: Vec<PathBuf>,
}

impl Labels {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let is_file = |name: &str| FILE_NAMES.contains(&name::fold(name).as_str());
        let mut labels = Self {
            sheet: Sheet::parse(path, &file::read_bytes(path)?, &is_file)?,
            files: Vec::new(),
        };
        let key = FILE_NAMES.into_iter().find(|name| labels.has(name));
        let folder = path.parent().unwrap_or(Path::new(""));
        let names = labels.filled(labels.column(key.unwrap_or("file"))?)?;
        labels.files = names.map(|name| locate(folder, name)).collect();
        Ok(labels)
    }

    /// At least one. They may not exist.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub fn has(&self, column: &str) -> bool {
        self.column(column).is_ok()
    }

    /// `None` for an empty cell, or one such as `n/a`. Fails at the first cell that is no number.
    pub fn numbers(&self, column: &str) -> Result<Vec<Option<f64>>, Error> {
        let numbers = self.sheet.numbers(self.column(column)?)?.into_iter();
        Ok(numbers.map(|n| n.is_finite().then_some(n)).collect())
    }

    /// `None` for an empty cell. Texts that differ in letter case alone get the first one's.
    pub fn texts(&self, column: &str) -> Result<Vec<Option<String>>, Error> {
        let texts = unify(self.column(column)?.cells.iter());
        Ok(texts
            .map(|text| Some(text).filter(|text| !text.is_empty()))
            .collect())
    }

    /// As [`Self::texts`], for a column in which no cell may be empty.
    pub fn groups(&self, column: &str) -> Result<Vec<String>, Error> {
        Ok(unify(self.filled(self.column(column)?)?).collect())
    }

    /// An error that points at a row's line.
    pub fn error(&self, row: usize, cause: impl Display) -> Error {
        Error {
            line: self.sheet.lines.get(row).copied(),
            ..Error::new(&self.sheet.path, cause)
        }
    }

    fn column(&self, name: &str) -> Result<&SheetColumn, Error> {
        let columns = &self.sheet.columns;
        name::find(columns.iter().map(|column| &column.name[..]), name)
            .map(|place| &columns[place])
            .map_err(|cause| Error::new(&self.sheet.path, cause))
    }

    fn filled<'a>(&self, column: &'a SheetColumn) -> Result<csv::StringRecordIter<'a>, Error> {
        let Some(row) = column.cells.iter().position(str::is_empty) else {
            return Ok(column.cells.iter());
        };
        let cause = "the cell is empty".into();
        Err(self.sheet.blame(&column.name, Flaw { row, cause }))
    }
}

fn unify<'a>(texts: impl Iterator<Item = &'a str>) -> impl Iterator<Item = String> {
    let mut first = HashMap::new();
    texts.map(move |text| {
        (*first.entry(name::caseless(text)).or_insert(text))
            .nfc()
            .collect()
    })
}

/// A path such as `C:\cuts\w1\a.csv` is from another machine: its longest tail that exists beside
/// the table is taken.
fn locate(folder: &Path, name: &str) -> PathBuf {
    let name = name.replace('\\', "/");
    let foreign = name.get(1..3) == Some(":/") || name.starts_with("//");
    let tails = name
        .match_indices('/')
        .map(|(at, _)| name[at..].trim_start_matches('/'));
    (tails.filter(|_| foreign).map(|tail| folder.join(tail)))
        .find(|path| path.is_file())
        .unwrap_or_else(|| folder.join(&name))
}
