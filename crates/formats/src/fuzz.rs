//! What must hold of each of our own parsers, whatever its input.
//!
//! The tests check it on seeded mutations of good inputs, and `tests/fuzz` with libFuzzer.

#[cfg(test)]
mod tests;

use std::path::Path;

use takt_wire::{Cell, MAX_MESSAGE_BYTES, Message, Reading, time};

use crate::gcode::{self, ToolCalls};
use crate::shdr::{self, Line};
use crate::{Recording, Timing, dp5, spectrum};

/// Panics if a promise is broken, and tells whether the parser made anything of the input.
pub type Property = fn(&[u8]) -> bool;

pub const PARSERS: [(&str, Property); 6] = [
    ("gcode", blocks),
    ("shdr", line),
    ("dp5", packet),
    ("spectrum", spectrum_file),
    ("tdms", tdms_file),
    ("csv", recording),
];

/// Letter case and a comment change nothing.
fn blocks(bytes: &[u8]) -> bool {
    let program = String::from_utf8_lossy(bytes);
    let (mut plain, mut dressed) = (ToolCalls::default(), ToolCalls::default());
    let mut called = false;
    for block in program.lines() {
        let other = format!("(T9 M6){}", block.to_ascii_lowercase());
        assert_eq!(gcode::changes_tool(block), gcode::changes_tool(&other));
        let tool = plain.read(block, false);
        assert_eq!(tool, dressed.read(&other, false));
        called |= tool.is_some();
    }
    called
}

fn line(bytes: &[u8]) -> bool {
    let (time_ns, values) = match shdr::parse(&String::from_utf8_lossy(bytes)) {
        Line::Values(time_ns, values) => {
            for (_, cell) in &values {
                assert!(!matches!(cell, Cell::Number(number) if !number.is_finite()));
            }
            (time_ns, values.len())
        }
        Line::Series(time_ns, _, rate_hz, values) => {
            assert!(rate_hz.is_normal() && rate_hz > 0.0);
            (time_ns, values.len())
        }
        _ => return false,
    };
    assert!(time_ns.is_none_or(|time_ns| time::VALID.contains(&time_ns)));
    values > 0
}

/// The input is a reply's kind and data, since hardly a mutation would pass the checksum.
fn packet(bytes: &[u8]) -> bool {
    if dp5::unpack(bytes).is_some() {
        assert_eq!(dp5::whole_bytes(bytes), bytes.len());
    }
    let Some((&reply, data)) = bytes.split_first_chunk() else {
        return false;
    };
    let with_counts = dp5::spectrum(reply, data).map(|(counts, status)| {
        assert!(spectrum::CHANNELS.contains(&counts.len()));
        status
    });
    with_counts
        .or(dp5::Status::of(reply, data))
        .inspect(|status| assert!((0.0..f64::INFINITY).contains(&status.live_time_s())))
        .is_some()
}

fn spectrum_file(bytes: &[u8]) -> bool {
    spectrum::is_spectrum(bytes);
    let Ok(spectrum) = spectrum::read(bytes) else {
        return false;
    };
    let reading = Reading {
        spectra: vec![spectrum],
        ..Reading::default()
    };
    assert_eq!(reading.check(), Ok(()));
    assert!(reading.encoded_len() < MAX_MESSAGE_BYTES);
    true
}

fn tdms_file(bytes: &[u8]) -> bool {
    bytes.starts_with(b"TDSm") && recording(bytes)
}

fn recording(bytes: &[u8]) -> bool {
    let timing = Timing {
        rate: Some(10.0),
        ..Timing::default()
    };
    let Ok(recording) = Recording::parse(Path::new("file"), bytes.into(), &timing) else {
        return false;
    };
    assert!(recording.rate_hz.is_normal() && recording.samples.rows() > 0);
    assert_eq!(Reading::from(recording.samples).check(), Ok(()));
    true
}
