//! Two columns: channel or energy, then counts. Notes may stand above and below them.

use csv::StringRecord;
use takt_wire::Spectrum;

use super::{CHANNELS, Unreadable, calibrated, lines, narrowed, straight_line};
use crate::error::quoted;
use crate::number::{Mark, is_number};

/// What parts a line's cells, and the cells that are not empty.
fn cells(line: &str) -> (u8, Vec<&str>) {
    let separator = b";\t,"
        .iter()
        .find(|separator| line.as_bytes().contains(separator));
    let separator = *separator.unwrap_or(&b' ');
    // Every other stretch between quotation marks is one cell, whatever is in it.
    let stretches = line.split('"').zip([usize::MAX, 1].into_iter().cycle());
    let cells = stretches.flat_map(|(text, most)| text.splitn(most, char::from(separator)));
    (
        separator,
        cells
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
            .collect(),
    )
}

fn is_pair(cells: &[&str]) -> bool {
    cells.len() == 2 && cells.iter().all(|cell| is_number(cell))
}

fn mentions(heading: &str, beginnings: &[&str]) -> bool {
    let heading = heading.to_lowercase();
    let mut words = heading.split(|c: char| !c.is_alphabetic());
    words.any(|word| {
        beginnings
            .iter()
            .any(|beginning| word.starts_with(beginning))
    })
}

/// A recording has two columns too, so the first must be headed as a spectrum's, or not at all.
pub fn look_like_a_spectrum(head: &str) -> bool {
    let mut heading = None;
    for (_, cells) in lines(head).map(|(_, line)| cells(line)) {
        if is_pair(&cells) {
            return heading.is_none_or(|heading| mentions(heading, &["energ", "kev", "chan"]));
        }
        heading = cells.first().copied().or(heading);
    }
    false
}

#[derive(Default)]
struct Table<'a> {
    heading: &'a str,
    separator: u8,
    columns: [StringRecord; 2],
    lines: Vec<usize>,
}

impl<'a> Table<'a> {
    fn find(text: &'a str) -> Result<Self, Unreadable> {
        let (mut table, mut note) = (Self::default(), None);
        for (number, line) in lines(text) {
            let (separator, cells) = cells(line);
            match (is_pair(&cells), note) {
                (true, Some((number, note))) => {
                    return Err(blame(
                        number,
                        &format!("{} is not a pair of numbers", quoted(note)),
                    ));
                }
                (true, None) => {
                    table.columns[0].push_field(cells[0]);
                    table.columns[1].push_field(cells[1]);
                    table.lines.push(number);
                    table.separator = separator;
                }
                _ if cells.is_empty() => {}
                _ if table.lines.is_empty() => table.heading = cells[0],
                _ => note = note.or(Some((number, line))),
            }
            if table.lines.len() > *CHANNELS.end() {
                return Err(Unreadable::Channels(lines(text).count()));
            }
        }
        if table.lines.len() < 2 {
            Err(Unreadable::Unknown)
        } else {
            Ok(table)
        }
    }

    fn numbers(&self, column: usize) -> Result<Vec<f64>, Unreadable> {
        let shown: Vec<Mark> = self.columns.iter().filter_map(Mark::shown_by).collect();
        let cells = &self.columns[column];
        let mark =
            Mark::shown_by(cells).map_or_else(|| Mark::implied(cells, &shown, self.separator), Ok);
        let numbers = mark.and_then(|mark| mark.read_all(cells));
        let numbers = numbers.map_err(|flaw| blame(self.lines[flaw.row], &flaw.cause))?;
        match numbers
            .iter()
            .position(|number| !(*number as f32).is_finite())
        {
            Some(row) => Err(blame(self.lines[row], "the value is not finite")),
            None => Ok(numbers),
        }
    }
}

fn blame(line: usize, cause: &str) -> Unreadable {
    Unreadable::Malformed(format!("line {line}: {cause}"))
}

pub fn read(text: &str) -> Result<Spectrum, Unreadable> {
    let table = Table::find(text)?;
    let (places, counts) = (table.numbers(0)?, table.numbers(1)?);
    let axis: Vec<_> = (0..).map(f64::from).zip(places.iter().copied()).collect();
    let (first, step) = straight_line(&axis);
    // Energies may be rounded, but a row that is missing shifts all the rest.
    let uneven = |pair: &[f64]| !(0.0..1.95 * step).contains(&(pair[1] - pair[0]));
    if let Some(row) = places.windows(2).position(uneven) {
        return Err(blame(
            table.lines[row + 1],
            "the first column does not rise in even steps",
        ));
    }
    let in_channels = (step - 1.0).abs() < 1e-6 && !mentions(table.heading, &["energ", "ev"]);
    let (skipped, calibration) = if in_channels {
        ((first.round() as usize).min(*CHANNELS.end()), (0.0, 0.0))
    } else {
        (0, (first, step))
    };
    Ok(Spectrum {
        counts: narrowed(std::iter::repeat_n(0.0, skipped).chain(counts)),
        ..calibrated(calibration)
    })
}
