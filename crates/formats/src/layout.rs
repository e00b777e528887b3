//! Finds the table in a text: its separator, its header, and a row of units.
//!
//! Nothing below the header is passed over but the units, so a wrong choice here ends in an error
//! and never in lost rows.

use std::cmp::Reverse;

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::{date, name, number};

/// The earlier wins a tie, since a comma may also be a decimal mark.
const SEPARATORS: [u8; 4] = *b"\t;|,";
const SAMPLE_ROWS: usize = 400;
const SAMPLE_BYTES: usize = 1 << 20;
const UNITS: &str = "s sec seconds ms us µs μs ns min h hz khz rpm mm um µm μm m cm in g mg kg n kn \
    nm n.m n·m a ma v mv w kw pa kpa mpa bar mbar psi mmh2o c k degc deg db kev ev wt ppm pct \
    percent count counts unit units 秒 毫秒";

pub(crate) struct Layout {
    pub separator: u8,
    pub names: Vec<String>,
    pub units: Vec<String>,
    /// The bytes at which the header and the rows of data begin.
    pub header_start: usize,
    pub body_start: usize,
}

struct Row {
    cells: Vec<String>,
    start: usize,
    end: usize,
}

pub(crate) fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// A cell without padding, and without the quotes that a space after the separator leaves on it.
pub(crate) fn tidy(cell: &str) -> &str {
    let trimmed = cell.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    let unquoted = || trimmed.strip_prefix('"')?.strip_suffix('"');
    match cell.starts_with(' ') {
        true => unquoted().unwrap_or(trimmed),
        false => trimmed,
    }
}

impl Layout {
    /// `is_key` knows a name that the header is likely to hold.
    pub fn find(text: &str, is_key: &dyn Fn(&str) -> bool) -> Option<Self> {
        let head = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
        let mut samples = SEPARATORS.map(|separator| Sample::take(head, separator));
        samples.sort_by_key(|sample| Reverse(sample.full_rows().count()));
        let rows = samples.iter().map(|sample| sample.rows.len()).max()?;
        // A mark in a title or in a few cells is no separator, and leaves a single column.
        let split = |sample: &&Sample| sample.width > 1 && 4 * sample.full_rows().count() >= rows;
        let wide = samples
            .iter()
            .filter(split)
            .find_map(|sample| sample.layout(is_key));
        wide.or_else(|| {
            samples
                .iter()
                .find(|sample| sample.width == 1)?
                .layout(is_key)
        })
    }
}

/// The first rows that are not empty, as one separator cuts them.
struct Sample {
    separator: u8,
    rows: Vec<Row>,
    /// The usual number of cells in the later rows, which are surely data.
    width: usize,
    /// The columns in which those rows hold numbers or times.
    valued: Vec<usize>,
}

impl Sample {
    fn take(text: &str, separator: u8) -> Self {
        let mut reader = reader(text, separator);
        let (mut record, mut rows, mut start) = (StringRecord::new(), Vec::new(), 0);
        while rows.len() < SAMPLE_ROWS && reader.read_record(&mut record).unwrap_or(false) {
            let end = reader.position().byte() as usize;
            let cells: Vec<String> = record.iter().map(|cell| tidy(cell).into()).collect();
            if cells.iter().any(|cell| !cell.is_empty()) {
                rows.push(Row { cells, start, end });
            }
            start = end;
        }
        let later = &rows[rows.len() / 2..];
        let alike = |width: usize| later.iter().filter(move |row| row.cells.len() == width);
        let widths = later.iter().map(|row| row.cells.len());
        let width = widths.max_by_key(|width| (alike(*width).count(), *width));
        let width = width.unwrap_or(1);
        let is_valued = |column: &usize| {
            let cells = alike(width).rev().take(20).map(|row| &row.cells[*column]);
            let values = cells.clone().filter(|cell| is_value(cell)).count();
            values > 0 && values >= cells.filter(|cell| is_word(cell)).count()
        };
        let valued = (0..width).filter(is_valued).collect();
        Self {
            separator,
            rows,
            width,
            valued,
        }
    }

    /// The rows as wide as the table, give or take separators at their ends.
    fn full_rows(&self) -> impl DoubleEndedIterator<Item = &Row> + Clone {
        let least = self
            .valued
            .last()
            .map_or(1, |last| last + 1)
            .max(self.width - 1);
        let least = least.max(self.width.min(2));
        self.rows.iter().filter(move |row| {
            let mut extra = row.cells.iter().skip(self.width);
            row.cells.len() >= least && extra.all(String::is_empty)
        })
    }

    fn valued_cells<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a str> + Clone {
        let cells = self
            .valued
            .iter()
            .filter_map(|column| row.cells.get(*column));
        cells.map(String::as_str)
    }

    fn is_heading(&self, row: &Row) -> bool {
        let words = row.cells.iter().filter(|cell| is_word(cell)).count();
        let named = self.valued_cells(row).filter(|cell| is_word(cell)).count();
        2 * words >= self.width.min(2 * self.valued.len().max(1) + 1)
            && 2 * named >= self.valued.len()
            && !self.valued_cells(row).any(is_value)
    }

    fn is_data(&self, row: &Row) -> bool {
        self.valued_cells(row).any(is_value) && !self.valued_cells(row).any(is_word)
    }

    fn is_units(&self, row: &Row) -> bool {
        // A dash stands for a quantity that has no unit.
        if row.cells.iter().all(|cell| matches!(&cell[..], "" | "-")) {
            return true;
        }
        let words = self.valued_cells(row).filter(|cell| is_word(cell));
        let units = words.clone().filter(|cell| is_unit(cell)).count();
        units > 0 && 2 * units >= words.count() && !row.cells.iter().any(|cell| is_value(cell))
    }

    fn header(&self, is_key: &dyn Fn(&str) -> bool) -> Option<&Row> {
        let has_key = |row: &&Row| row.cells.iter().any(|cell| is_key(cell));
        let headings: Vec<&Row> = (self.full_rows())
            .skip_while(|row| !self.is_heading(row))
            .take_while(|row| !self.is_data(row))
            .filter(|row| self.is_heading(row))
            .collect();
        let mut upwards = headings.iter().copied().rev();
        let nearest = upwards.clone().find(|row| !self.is_units(row));
        (upwards.find(has_key))
            .or(nearest.filter(|_| !self.valued.is_empty()))
            .or(self.full_rows().find(has_key))
            .or(headings.first().copied())
    }

    fn layout(&self, is_key: &dyn Fn(&str) -> bool) -> Option<Layout> {
        let header = self.header(is_key)?;
        // Data above the header would be lost: that row is a stray word or a repeated header.
        let above = self.full_rows().take_while(|row| row.start < header.start);
        let is_complete = |row: &&Row| self.valued_cells(row).all(is_value) && self.is_data(row);
        if above.filter(is_complete).count() > usize::from(self.valued.len() == 1) * 2 {
            return None;
        }
        let next = self.rows.iter().find(|row| row.start >= header.end);
        let units = next.filter(|row| self.is_units(row));
        let bare = |unit: &String| name::split_unit(unit).1.unwrap_or(unit).to_owned();
        Some(Layout {
            separator: self.separator,
            names: header.cells.clone(),
            units: units.iter().flat_map(|row| &row.cells).map(bare).collect(),
            header_start: header.start,
            body_start: units.unwrap_or(header).end,
        })
    }
}

fn is_value(cell: &str) -> bool {
    !number::is_missing(cell) && (number::is_number(cell) || date::is_time(cell))
}

fn is_word(cell: &str) -> bool {
    !number::is_missing(cell) && !is_value(cell)
}

fn is_unit(cell: &str) -> bool {
    let lower = cell.to_lowercase();
    let is_known = |part: &str| UNITS.split(' ').any(|unit| unit == part);
    let has_sign = cell.contains(['%', '°', '℃']) && cell.chars().count() <= 4;
    matches!(name::split_unit(cell), ("", Some(_)))
        || has_sign && !cell.contains(|c: char| c.is_ascii_digit())
        || lower.split('/').take(2).any(is_known) && !lower.contains(['_', ' ', '[', '('])
}
