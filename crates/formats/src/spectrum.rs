//! Reads X-ray spectra, whose format is known by content and never by name.
//!
//! A spectrum that comes out is whole, has finite counts, and fits one message. A calibration that
//! cannot be one, such as all zeros, is left out.

mod columns;
mod emsa;
mod mca;
mod spe;
mod spx;
#[cfg(test)]
pub(crate) mod tests;

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use takt_wire::Spectrum;

/// No spectrum file is larger.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// At four bytes each, the most fit one message with room to spare.
pub const CHANNELS: RangeInclusive<usize> = 64..=32_768;
/// [`is_spectrum`] looks no further into a file.
pub const HEAD_BYTES: usize = 8 << 10;

/// No X-ray analyser has channels wider than this, so a larger step is in eV.
const MAX_GAIN_KEV: f64 = 0.5;

/// Why a file gives no spectrum.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("Bruker .pdz is not supported; export as .spx, EMSA (.msa) or two-column CSV")]
    Pdz,
    #[error("not a spectrum: expected Amptek .mca, .spe, EMSA, Bruker .spx or two-column CSV")]
    Unknown,
    #[error("a spectrum file has at most {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("a spectrum has {least} to {most} channels, and this has {0}", least = CHANNELS.start(), most = CHANNELS.end())]
    Channels(usize),
    /// It may still be being written.
    #[error("the file is incomplete: {0}")]
    Incomplete(String),
    #[error("line {line}: {text:?} is not a number")]
    Number { line: usize, text: String },
    #[error("{0}")]
    Malformed(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Whether a file that begins with these bytes holds a spectrum, readable or not.
pub fn is_spectrum(bytes: &[u8]) -> bool {
    let head = decode(&bytes[..bytes.len().min(HEAD_BYTES)]);
    is_pdz(bytes) || marked_format(&head).is_some() || columns::look_like_a_spectrum(&head)
}

/// The spectrum in a file's bytes. Its `file` and `time_ns` are left for the caller.
pub fn read(bytes: &[u8]) -> Result<Spectrum, Unreadable> {
    if is_pdz(bytes) {
        return Err(Unreadable::Pdz);
    }
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let text = decode(bytes);
    let mut spectrum = marked_format(&text).unwrap_or(columns::read)(&text)?;
    if !CHANNELS.contains(&spectrum.counts.len()) {
        return Err(Unreadable::Channels(spectrum.counts.len()));
    }
    let calibrated = |gain: &f64| gain.is_normal() && *gain > 0.0;
    spectrum.gain_kev = spectrum.gain_kev.filter(calibrated);
    if spectrum.gain_kev.is_none() {
        spectrum.offset_kev = 0.0;
    }
    spectrum.live_time_s = spectrum.live_time_s.filter(|s| s.is_normal() && *s > 0.0);
    spectrum.sample = format!("{:.128}", spectrum.sample.trim());
    Ok(spectrum)
}

/// The spectrum in a file, with `file` set to its path.
pub fn read_file(path: &Path) -> Result<Spectrum, Unreadable> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(Spectrum {
        file: path.display().to_string(),
        ..read(&bytes)?
    })
}

fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

fn is_pdz(bytes: &[u8]) -> bool {
    bytes.get(6..12) == Some(b"p\0d\0z\0") || matches!(bytes, [1, 1, _, 0, ..])
}

type Reader = fn(&str) -> Result<Spectrum, Unreadable>;

/// The reader of a format that names itself near the start of its text.
fn marked_format(text: &str) -> Option<Reader> {
    const MARKS: [(&str, Reader); 7] = [
        ("<<PMCA SPECTRUM>>", mca::read),
        ("<<DATA>>", mca::read),
        ("<TRTSpectrum", spx::read),
        ("$SPEC_ID:", spe::read),
        ("$DATA:", spe::read),
        ("#NPOINTS", emsa::read),
        ("#SPECTRUM", emsa::read),
    ];
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    let marked = MARKS.iter().find(|(mark, _)| head.contains(mark));
    marked.map(|(_, reader)| *reader)
}

/// The lines that are not blank, trimmed, each with its number. A line may end in CR, LF or both.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..)
        .zip(lines.map(str::trim))
        .filter(|(_, line)| !line.is_empty())
}

/// One number that a count can hold, with a decimal point or comma.
fn scalar(text: &str) -> Option<f64> {
    let text = text.trim();
    let number = text.parse().or_else(|_| text.replace(',', ".").parse());
    number.ok().filter(|n: &f64| n.abs() <= f32::MAX.into())
}

/// Appends the numbers of a list that is parted by commas or spaces.
fn push_numbers(numbers: &mut Vec<f64>, line: usize, list: &str) -> Result<(), Unreadable> {
    let words = list.split(|c: char| c == ',' || c.is_whitespace());
    for word in words.filter(|word| !word.is_empty()) {
        numbers.push(scalar(word).ok_or_else(|| Unreadable::Number {
            line,
            text: format!("{word:.32}"),
        })?);
    }
    Ok(())
}

fn narrowed(counts: impl IntoIterator<Item = f64>) -> Vec<f32> {
    counts.into_iter().map(|count| count as f32).collect()
}

/// Offset and slope of the line that is closest to some (channel, energy) points.
fn straight_line(points: &[(f64, f64)]) -> (f64, f64) {
    let mean =
        |of: &dyn Fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let (channel, energy) = (mean(&|point| point.0), mean(&|point| point.1));
    let slope =
        mean(&|(c, e)| (c - channel) * (e - energy)) / mean(&|(c, _)| (c - channel).powi(2));
    (energy - slope * channel, slope)
}

/// A spectrum with this offset and gain, which are both in keV or both in eV.
fn calibrated((offset, gain): (f64, f64)) -> Spectrum {
    let unit = if gain > MAX_GAIN_KEV { 1e-3 } else { 1.0 };
    Spectrum {
        gain_kev: Some(gain * unit),
        offset_kev: offset * unit,
        ..Spectrum::default()
    }
}
