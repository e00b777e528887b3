//! A table in delimited text, as columns of cells that remember their lines.

use std::path::{Path, PathBuf};

use csv::StringRecord;

use crate::error::{Flaw, quoted};
use crate::layout::{self, Layout};
use crate::number::Mark;
use crate::{Error, file};

/// More rows of empty cells than this are a hole in the data, and no matter of layout.
const MAX_SPACER_ROWS: usize = 2;
const TOTALS: [&str; 9] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "average",
    "合计",
    "总计",
    "平均",
];

pub(crate) struct Sheet {
    pub path: PathBuf,
    pub columns: Vec<SheetColumn>,
    /// The line on which each row begins.
    pub lines: Vec<usize>,
    separator: u8,
    /// The decimal marks that its columns show.
    marks: Vec<Mark>,
}

pub(crate) struct SheetColumn {
    pub name: String,
    /// From a row of units.
    pub unit: Option<String>,
    pub cells: StringRecord,
    mark: Option<Mark>,
}

impl Sheet {
    /// `is_key` knows the name of the column that says what each row is, such as its time.
    pub fn parse(path: &Path, bytes: &[u8], is_key: &dyn Fn(&str) -> bool) -> Result<Self, Error> {
        let text = file::decode(path, bytes)?;
        if text.trim().is_empty() {
            return Err(Error::new(path, "the file is empty"));
        }
        let no_header = "no header names the columns; put their names above the first row of data";
        let layout = Layout::find(&text, is_key).ok_or_else(|| Error::new(path, no_header))?;
        file::check_size(path, 0, layout.names.len())?;
        let mut counter = LineCounter::new(&text);
        let header_line = counter.line_at(layout.header_start);
        let keyed = layout.names.iter().any(|name| is_key(name));
        let column = |(place, name): (usize, &String)| SheetColumn {
            name: name.clone(),
            unit: layout
                .units
                .get(place)
                .filter(|unit| !unit.is_empty())
                .cloned(),
            cells: StringRecord::new(),
            mark: None,
        };
        let mut sheet = Self {
            path: path.into(),
            columns: layout.names.iter().enumerate().map(column).collect(),
            lines: Vec::new(),
            separator: layout.separator,
            marks: Vec::new(),
        };
        sheet.read_rows(&text, layout.body_start, keyed, counter)?;
        if sheet.lines.is_empty() {
            return Err(Error::new(path, "there are no rows below the header").at(header_line));
        }
        sheet.settle_names(header_line)?;
        sheet.check_for_totals()?;
        for column in &mut sheet.columns {
            column.mark = Mark::shown_by(&column.cells);
            sheet.marks.extend(column.mark);
        }
        Ok(sheet)
    }

    fn read_rows(
        &mut self,
        text: &str,
        body_start: usize,
        keyed: bool,
        mut counter: LineCounter<'_>,
    ) -> Result<(), Error> {
        let width = self.columns.len();
        let named = self
            .columns
            .iter()
            .rposition(|column| !column.name.is_empty());
        let named = named.map_or(0, |last| last + 1);
        let mut reader = layout::reader(&text[body_start..], self.separator);
        let mut record = StringRecord::new();
        let mut empty_rows = 0;
        loop {
            let line = counter.line_at(body_start + reader.position().byte() as usize);
            let refuse = |cause: String| Error::new(&self.path, cause).at(line);
            if !(reader.read_record(&mut record)).map_err(|error| refuse(error.to_string()))? {
                return Ok(());
            }
            let cells = || record.iter().map(layout::tidy);
            if cells().all(str::is_empty) {
                if keyed || record.len() != width {
                    continue;
                } else if width > 1 {
                    empty_rows += 1;
                } else if record.as_slice().is_empty() {
                    // The reader passes over empty lines, so this is `""`: an empty cell.
                    self.push(cells(), line);
                }
                continue;
            }
            let spills = record.len() > width && !cells().skip(width).all(str::is_empty);
            if spills || record.len() < named {
                let found = record.len();
                let begins = quoted(cells().next().unwrap_or_default());
                return Err(refuse(format!(
                    "the header has {named} cells, but the row that begins {begins} has {found}"
                )));
            }
            if counter.has_open_quote(body_start + reader.position().byte() as usize) {
                return Err(refuse(
                    "a quotation mark opens here and is never closed".into(),
                ));
            }
            if empty_rows <= MAX_SPACER_ROWS {
                empty_rows = 0;
            }
            file::check_size(&self.path, self.lines.len() + empty_rows, width)?;
            for _ in 0..std::mem::take(&mut empty_rows) {
                self.push(std::iter::empty(), line);
            }
            self.push(cells(), line);
        }
    }

    fn push<'a>(&mut self, mut cells: impl Iterator<Item = &'a str>, line: usize) {
        for column in &mut self.columns {
            column.cells.push_field(cells.next().unwrap_or_default());
        }
        self.lines.push(line);
    }

    /// Drops columns with neither a name nor a value, and leaves each other one a name of its own.
    fn settle_names(&mut self, header_line: usize) -> Result<(), Error> {
        for (place, column) in self.columns.iter_mut().enumerate() {
            if column.name.is_empty() && !column.cells.as_slice().is_empty() {
                column.name = format!("column {}", place + 1);
            }
        }
        self.columns.retain(|column| !column.name.is_empty());
        let mut names: Vec<&str> = self.columns.iter().map(|column| &column.name[..]).collect();
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => {
                let cause = format!("two columns are named {}; rename one", quoted(pair[0]));
                Err(Error::new(&self.path, cause).at(header_line))
            }
            None => Ok(()),
        }
    }

    /// A spreadsheet's last row would pass for a reading wherever its caption lands in a text column.
    fn check_for_totals(&self) -> Result<(), Error> {
        let row = self.lines.len() - 1;
        let mut firsts = self
            .columns
            .iter()
            .filter(|column| !column.cells[row].is_empty());
        let Some(column) = firsts.next() else {
            return Ok(());
        };
        let caption = &column.cells[row];
        let is_total = TOTALS.contains(&caption.to_lowercase().trim_end_matches(':'));
        if is_total && column.cells.iter().position(|cell| cell == caption) == Some(row) {
            let cause = format!(
                "{} begins a row of totals; delete that row",
                quoted(caption)
            );
            return Err(self.blame(&column.name, Flaw { row, cause }));
        }
        Ok(())
    }

    /// NaN stands for an empty cell.
    pub fn numbers(&self, column: &SheetColumn) -> Result<Vec<f64>, Error> {
        let implied = || Mark::implied(&column.cells, &self.marks, self.separator);
        (column.mark.map_or_else(implied, Ok))
            .and_then(|mark| mark.read_all(&column.cells))
            .map_err(|flaw| self.blame(&column.name, flaw))
    }

    pub fn blame(&self, column: &str, flaw: Flaw) -> Error {
        let cause = format!("column {}: {}", quoted(column), flaw.cause);
        Error::new(&self.path, cause).at(self.lines[flaw.row])
    }
}

/// Counts lines as an editor does, in one pass. The CSV reader's own count slips on empty lines.
struct LineCounter<'a> {
    text: &'a [u8],
    line_end: u8,
    byte: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text: text.as_bytes(),
            line_end: if text.contains('\n') { b'\n' } else { b'\r' },
            byte: 0,
            line: 1,
        }
    }

    /// The line of the first row at or after `byte`.
    fn line_at(&mut self, byte: usize) -> usize {
        let ends = self.text[byte..]
            .iter()
            .take_while(|byte| b"\r\n".contains(byte));
        let start = byte + ends.count();
        let passed = &self.text[self.byte..start];
        self.line += passed.iter().filter(|byte| **byte == self.line_end).count();
        self.byte = start;
        self.line
    }

    /// Whether the present row, which ends at `end`, has swallowed the rest of the file.
    fn has_open_quote(&self, end: usize) -> bool {
        let row = self.text[self.byte..end].trim_ascii_end();
        end == self.text.len()
            && row.contains(&self.line_end)
            && row.iter().filter(|byte| **byte == b'"').count() % 2 == 1
    }
}
