//! Amptek .mca: sections of text, each under a `<<NAME>>` line.

use takt_wire::Spectrum;

use super::{Unreadable, calibrated, lines, narrowed, push_numbers, scalar, straight_line};

/// What Amptek's software writes when nobody has named the spectrum.
const UNNAMED: &str = "live_data";

pub fn read(text: &str) -> Result<Spectrum, Unreadable> {
    let (mut section, mut complete) = ("", false);
    let (mut counts, mut points, mut fields) = (Vec::new(), Vec::new(), Vec::new());
    for (number, line) in lines(text) {
        if line.starts_with("<<") {
            complete |= section == "<<DATA>>" && line == "<<END>>";
            section = line;
            continue;
        }
        match section {
            "<<DATA>>" => push_numbers(&mut counts, number, line)?,
            "<<CALIBRATION>>" => {
                let mut words = line.split_whitespace().map(scalar);
                points.extend(words.next().flatten().zip(words.next().flatten()));
            }
            "<<PMCA SPECTRUM>>" => fields.extend(line.split_once('-')),
            "<<DPP STATUS>>" => fields.extend(line.split_once(':')),
            _ => {}
        }
    }
    if !complete {
        return Err(Unreadable::Incomplete("its data has no <<END>>".into()));
    }
    let field = |key: &str| {
        let found = fields.iter().find(|(name, _)| name.trim() == key);
        found.map(|(_, value)| value.trim())
    };
    let number = |key| field(key).and_then(scalar);
    // Writers disagree on LIVE_TIME, so the counters of the status come first.
    let counted_time = || {
        let accepted = number("Slow Count")? / number("Fast Count").filter(|fast| *fast > 0.0)?;
        Some(number("Accumulation Time")? * accepted.min(1.0))
    };
    let names = ["TAG", "DESCRIPTION"].into_iter().filter_map(field);
    let sample = names
        .filter(|name| !name.is_empty() && *name != UNNAMED)
        .min_by_key(|name| !name.contains(|c: char| c.is_ascii_digit()));
    if points.len() == 1 {
        points.push((0.0, 0.0));
    }
    Ok(Spectrum {
        counts: narrowed(counts),
        sample: sample.unwrap_or_default().into(),
        live_time_s: counted_time().or_else(|| number("LIVE_TIME")),
        ..calibrated(straight_line(&points))
    })
}
