//! Two columns: channel or energy, and counts. Notes may stand above and below them.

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

fn mentions(heading: &str, beginnings: &[&str]) -> bool {
    let heading = heading.to_lowercase();
    let mut words = heading.split(|c: char| !c.is_alphabetic());
    words.any(|word| {
        beginnings
            .iter()
            .any(|beginning| word.starts_with(beginning))
    })
}

/// The last line above the numbers, and which of its cells head the axis and the counts.
#[derive(Default)]
struct Heading<'a> {
    axis: Option<&'a str>,
    /// The number of cells, and the places of the two. Without it there are just those, in order.
    named: Option<(usize, [usize; 2])>,
}

impl<'a> Heading<'a> {
    fn of(cells: &[&'a str]) -> Self {
        let place = |words: &[&str]| cells.iter().position(|cell| mentions(cell, words));
        let axis = place(&["energ", "kev"]).or_else(|| place(&["chan"]));
        let places = axis
            .zip(place(&["count", "intens"]))
            .filter(|(axis, counts)| axis != counts);
        Self {
            axis: Some(cells[places.map_or(0, |(axis, _)| axis)]),
            named: places.map(|places| (cells.len(), places.into())),
        }
    }

    /// The place on the axis and the count, if a line has them.
    fn pair<'b>(&self, cells: &[&'b str]) -> Option<[&'b str; 2]> {
        let (width, places) = self.named.unwrap_or((2, [0, 1]));
        let pair = (cells.len() == width).then(|| places.map(|place| cells[place]));
        pair.filter(|pair| pair.iter().all(|cell| is_number(cell)))
    }
}

/// A recording has columns too, so the axis must be headed as a spectrum's, or not at all.
pub fn look_like_a_spectrum(head: &str) -> bool {
    let mut heading = Heading::default();
    for (_, cells) in lines(head).map(|(_, line)| cells(line)) {
        if heading.pair(&cells).is_some() {
            let narrow = cells.len() <= 3;
            return narrow
                && heading
                    .axis
                    .is_none_or(|axis| mentions(axis, &["energ", "kev", "chan"]));
        }
        if !cells.is_empty() {
            heading = Heading::of(&cells);
        }
    }
    false
}

#[derive(Default)]
struct Table<'a> {
    heading: Heading<'a>,
    separator: u8,
    columns: [StringRecord; 2],
    lines: Vec<usize>,
}

impl<'a> Table<'a> {
    fn find(text: &'a str) -> Result<Self, Unreadable> {
        let (mut table, mut note) = (Self::default(), None);
        for (number, line) in lines(text) {
            let (separator, cells) = cells(line);
            match (table.heading.pair(&cells), note) {
                (Some(_), Some((number, note))) => {
                    return Err(blame(
                        number,
                        &format!("{} is not a pair of numbers", quoted(note)),
                    ));
                }
                (Some([place, count]), None) => {
                    table.columns[0].push_field(place);
                    table.columns[1].push_field(count);
                    table.lines.push(number);
                    table.separator = separator;
                }
                _ if cells.is_empty() => {}
                _ if table.lines.is_empty() => table.heading = Heading::of(&cells),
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
    let in_channels = (step - 1.0).abs() < 1e-6
        && !mentions(table.heading.axis.unwrap_or_default(), &["energ", "ev"]);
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
