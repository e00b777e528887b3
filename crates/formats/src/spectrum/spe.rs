//! ORTEC and IAEA (QXAS) .spe: blocks of text, each under a `$NAME:` line.

use takt_wire::Spectrum;

use super::{CHANNELS, Unreadable, calibrated, lines, narrowed, push_numbers, scalar};

pub fn read(text: &str) -> Result<Spectrum, Unreadable> {
    let block = |name: &'static str| {
        let from = lines(text).skip_while(move |(_, line)| *line != name);
        from.skip(1).take_while(|(_, line)| !line.starts_with('$'))
    };
    let numbers = |name| -> Vec<f64> {
        let words = block(name).flat_map(|(_, line)| line.split_whitespace());
        words.map_while(scalar).collect()
    };
    let mut data = Vec::new();
    for (number, line) in block("$DATA:") {
        push_numbers(&mut data, number, line)?;
    }
    let [first, last, counts @ ..] = data.as_slice() else {
        return Err(Unreadable::Incomplete("it has no $DATA: block".into()));
    };
    // Some writers give the number of channels in place of the last one.
    if (counts.len() as f64) < last - first {
        let found = counts.len();
        let lack = format!("it has {found} counts for channels {first} to {last}");
        return Err(Unreadable::Incomplete(lack));
    }
    let skipped = *first as usize;
    if skipped > *CHANNELS.end() {
        return Err(Unreadable::Channels(skipped));
    }
    // The sample's own lines take care of a quadratic term, which is slight.
    let calibration = match (&numbers("$MCA_CAL:")[..], &numbers("$ENER_FIT:")[..]) {
        ([_, offset, gain, ..], _) if *gain > 0.0 => (*offset, *gain),
        (_, [offset, gain, ..]) => (*offset, *gain),
        _ => (0.0, 0.0),
    };
    let sample = block("$SPEC_ID:").next().map(|(_, line)| line);
    Ok(Spectrum {
        counts: narrowed(std::iter::repeat_n(0.0, skipped).chain(counts.iter().copied())),
        sample: sample.unwrap_or_default().into(),
        live_time_s: numbers("$MEAS_TIM:").first().copied(),
        // Channel `i` at `i` keV is how software says that it has no calibration.
        ..calibrated(if calibration.1 == 1.0 {
            (0.0, 0.0)
        } else {
            calibration
        })
    })
}
