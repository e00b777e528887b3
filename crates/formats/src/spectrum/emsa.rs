//! EMSA/MAS: `#KEY : value` lines, then the data. Several detectors are added up.

use takt_wire::Spectrum;

use super::{Unreadable, calibrated, lines, narrowed, push_numbers, scalar, straight_line};

struct Header<'a>(Vec<(String, &'a str)>);

impl Header<'_> {
    fn text(&self, key: &str) -> &str {
        let found = self.0.iter().find(|(name, _)| name == key);
        found.map_or("", |(_, value)| value.trim())
    }

    /// One number for each detector, less the remark that may follow them.
    fn numbers(&self, key: &str, detectors: usize) -> Vec<f64> {
        let text = joined_exponents(self.text(key));
        // With one detector, a comma can only be a decimal one.
        let parts = |c: char| c.is_whitespace() || (c == ',' && detectors > 1);
        let words = text.split(parts).filter(|word| !word.is_empty());
        let numbers = words.map_while(|word| scalar(word.trim_end_matches(',')));
        numbers.take(detectors).collect()
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.numbers(key, 1).pop()
    }
}

fn joined_exponents(text: &str) -> String {
    text.replace(" E-", "E-").replace(" E+", "E+")
}

pub fn read(text: &str) -> Result<Spectrum, Unreadable> {
    let (mut header, mut data) = (Header(Vec::new()), Vec::new());
    let (mut begun, mut ended) = (false, false);
    for (number, line) in lines(text) {
        if let Some(field) = line.strip_prefix('#') {
            let (key, value) = field.split_once(':').unwrap_or((field, ""));
            // A unit may follow the key, as in `#LIVETIME  -s`.
            let key = key
                .split([' ', '\t', '-'])
                .next()
                .unwrap_or(key)
                .to_uppercase();
            begun |= key == "SPECTRUM";
            ended = key == "ENDOFDATA";
            header.0.push((key, value));
        } else if begun {
            push_numbers(&mut data, number, &joined_exponents(line))?;
        }
        if ended {
            break;
        }
    }
    let kind = header.text("DATATYPE").to_uppercase();
    let kind = kind.split_whitespace().next().unwrap_or("Y");
    let points = header.number("NPOINTS").map(|points| points as usize);
    let columns = header.number("NCOLUMNS").unwrap_or(1.0) as usize;
    // NCOLUMNS is mostly the layout of one detector's counts; then the points do not repeat.
    let side_by_side =
        columns > 1 && points.and_then(|p| p.checked_mul(columns)) == Some(data.len());
    let width = match kind {
        "XY" => 2,
        _ if side_by_side => columns,
        _ => kind.len(),
    };
    let found = data.len() / width;
    match points {
        Some(points) if found < points => {
            return Err(Unreadable::Incomplete(format!(
                "it has {found} of {points} points"
            )));
        }
        None if !ended => return Err(Unreadable::Incomplete("it has no #ENDOFDATA".into())),
        _ => {}
    }
    let rows = || {
        data.chunks_exact(width)
            .take(points.filter(|p| *p > 0).unwrap_or(found))
    };
    let (counts, calibration, detectors) = if kind == "XY" {
        let axis: Vec<_> = (0..).map(f64::from).zip(rows().map(|row| row[0])).collect();
        (rows().map(|row| row[1]).collect(), straight_line(&axis), 1)
    } else {
        let [offsets, gains] = ["OFFSET", "XPERCHAN"].map(|key| header.numbers(key, width));
        let of = |values: &[f64], detector: usize| {
            values
                .get(detector)
                .or(values.first())
                .copied()
                .unwrap_or_default()
        };
        let axis = |detector| (of(&offsets, detector), of(&gains, detector));
        let mut counts: Vec<f64> = rows().map(|row| row[0]).collect();
        for detector in 1..width {
            let other = rows().map(|row| row[detector]);
            add_rebinned(&mut counts, axis(0), other, axis(detector));
        }
        (counts, axis(0), width)
    };
    let in_channels = header.text("XUNITS").to_lowercase().starts_with("ch");
    let live_times = header.numbers("LIVETIME", detectors);
    Ok(Spectrum {
        counts: narrowed(counts),
        sample: header.text("TITLE").into(),
        live_time_s: Some(live_times.iter().sum::<f64>() / live_times.len() as f64),
        ..calibrated(if in_channels { (0.0, 0.0) } else { calibration })
    })
}

/// Shares each count between the two channels of `sum` that are nearest in energy.
fn add_rebinned(
    sum: &mut [f64],
    (offset, gain): (f64, f64),
    counts: impl Iterator<Item = f64>,
    (own_offset, own_gain): (f64, f64),
) {
    for (channel, count) in (0..).map(f64::from).zip(counts) {
        let place = if gain > 0.0 && own_gain > 0.0 {
            (own_offset - offset + channel * own_gain) / gain
        } else {
            channel
        };
        let shares = [
            (place.floor(), 1.0 - place.fract()),
            (place.ceil(), place.fract()),
        ];
        for (nearest, share) in shares {
            if let Some(total) = sum.get_mut(nearest as usize).filter(|_| place >= 0.0) {
                *total += share * count;
            }
        }
    }
}
