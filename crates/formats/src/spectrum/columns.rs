//! Two columns: channel or energy, then counts. Notes may stand above and below them.

use takt_wire::Spectrum;

use super::{CHANNELS, Unreadable, calibrated, lines, narrowed, scalar, straight_line};

/// The cells of a line that are not empty.
fn cells(line: &str) -> Vec<&str> {
    let cells: Vec<_> = if line.contains([';', '\t']) {
        line.split([';', '\t']).collect()
    } else if line.contains('"') {
        line.split('"').map(|cell| cell.trim_matches(',')).collect()
    } else if line.contains(',') {
        line.split(',').collect()
    } else {
        line.split_whitespace().collect()
    };
    let cells = cells.into_iter().map(|cell| cell.trim().trim_matches('"'));
    cells.filter(|cell| !cell.is_empty()).collect()
}

fn pair(cells: &[&str]) -> Option<(f64, f64)> {
    let [place, count] = cells else { return None };
    scalar(place).zip(scalar(count))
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
    for cells in lines(head).map(|(_, line)| cells(line)) {
        if pair(&cells).is_some() {
            return heading.is_none_or(|heading| mentions(heading, &["energ", "kev", "chan"]));
        }
        heading = cells.first().copied().or(heading);
    }
    false
}

pub fn read(text: &str) -> Result<Spectrum, Unreadable> {
    let (mut heading, mut rows, mut note) = ("", Vec::new(), None);
    for (number, line) in lines(text) {
        let cells = cells(line);
        match (pair(&cells), note) {
            (Some(_), Some((line, text))) => {
                let problem = format!("line {line}: {text:.32} is not a pair of numbers");
                return Err(Unreadable::Malformed(problem));
            }
            (Some(row), None) => rows.push((number, row)),
            _ if cells.is_empty() => {}
            _ if rows.is_empty() => heading = cells[0],
            _ => note = note.or(Some((number, line))),
        }
        if rows.len() > *CHANNELS.end() {
            return Err(Unreadable::Channels(lines(text).count()));
        }
    }
    if rows.len() < 2 {
        return Err(Unreadable::Unknown);
    }
    let places = rows.iter().map(|(_, (place, _))| *place);
    let axis: Vec<_> = (0..).map(f64::from).zip(places).collect();
    let (first, step) = straight_line(&axis);
    // Energies may be rounded to the size of a step, but a row that is missing shifts the rest.
    let uneven =
        |pair: &&[(usize, (f64, f64))]| !(0.0..1.99 * step).contains(&(pair[1].1.0 - pair[0].1.0));
    if let Some([_, (line, _)]) = rows.windows(2).find(uneven) {
        let problem = format!("line {line}: the first column does not rise in even steps");
        return Err(Unreadable::Malformed(problem));
    }
    let in_channels = (step - 1.0).abs() < 1e-6 && !mentions(heading, &["energ", "ev"]);
    let (skipped, calibration) = if in_channels {
        ((first.round() as usize).min(*CHANNELS.end()), (0.0, 0.0))
    } else {
        (0, (first, step))
    };
    let counts = rows.iter().map(|(_, (_, count))| *count);
    Ok(Spectrum {
        counts: narrowed(std::iter::repeat_n(0.0, skipped).chain(counts)),
        ..calibrated(calibration)
    })
}
