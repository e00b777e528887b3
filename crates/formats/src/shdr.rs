//! One line of SHDR.
//!
//! An adapter does not say which kind each key is. Conditions, messages and time series each have a
//! line to themselves, so they are known by their shape.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use takt_wire::{Cell, time};

const LEVELS: [&str; 4] = ["NORMAL", "WARNING", "FAULT", "UNAVAILABLE"];
const MAX_TEXT_CHARS: usize = 256;

#[derive(Debug, PartialEq)]
pub enum Line {
    /// The answer to a ping, with the adapter's heartbeat in milliseconds.
    Pong(Option<u64>),
    /// An asset follows, up to this line.
    Asset(String),
    Values(Option<i64>, Vec<(String, Cell)>),
    /// With the time of its last value, and its rate.
    Series(Option<i64>, String, f64, Vec<f64>),
    Other,
}

pub fn parse(line: &str) -> Line {
    if let Some(command) = line.strip_prefix('*') {
        let pong = command.trim().strip_prefix("PONG");
        return pong.map_or(Line::Other, |ms| Line::Pong(ms.trim().parse().ok()));
    }
    let fields = split(line);
    let fields: Vec<&str> = fields.iter().map(|field| field.trim()).collect();
    // No key is empty or begins with a digit, so that field is a time even if it cannot be read.
    let timed = !fields[0].starts_with(|first: char| !first.is_ascii_digit());
    let time_ns = timed.then(|| instant(fields[0])).flatten();
    let one = |key: &str, value| Line::Values(time_ns, vec![(key.into(), cell(value))]);
    let is_level = |word: &str| LEVELS.iter().any(|level| level.eq_ignore_ascii_case(word));
    let is_rate = |rate: &str| rate.is_empty() || rate.parse::<f64>().is_ok();
    match fields[usize::from(timed)..] {
        [key, .., last] if key.starts_with('@') && last.starts_with("--multiline--") => {
            Line::Asset(last.into())
        }
        [key, ..] if key.starts_with('@') => Line::Other,
        [key, level, _, _, "" | "HIGH" | "LOW", _] if is_level(level) => one(key, level),
        [key, _code, text] => one(key, text),
        [key, count, rate, values] if count.parse::<usize>().is_ok() && is_rate(rate) => {
            let values = values.split_whitespace();
            let values = values.map(|value| value.parse().unwrap_or(f64::NAN));
            match rate.parse() {
                Ok(rate_hz @ 0.001..=1e9) => {
                    Line::Series(time_ns, key.into(), rate_hz, values.collect())
                }
                _ => Line::Other,
            }
        }
        ref pairs => {
            let pairs = pairs
                .as_chunks()
                .0
                .iter()
                .filter(|[key, _]| !key.is_empty());
            Line::Values(
                time_ns,
                pairs
                    .map(|[key, value]| ((*key).into(), cell(value)))
                    .collect(),
            )
        }
    }
}

/// At least one field. A pipe after a backslash belongs to its value.
fn split(line: &str) -> Vec<String> {
    let mut fields: Vec<String> = Vec::new();
    for part in line.split('|') {
        match fields.last_mut() {
            Some(last) if last.starts_with('"') && last.ends_with('\\') => {
                last.pop();
                last.extend(["|", part]);
            }
            _ => fields.push(part.into()),
        }
    }
    fields
}

/// UTC, whether it says so or not.
fn instant(field: &str) -> Option<i64> {
    let text = field.split('@').next()?;
    let in_utc = || {
        Offset::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    let timestamp = text.parse::<Timestamp>().ok().or_else(in_utc)?;
    Some(time::from_timestamp(timestamp)).filter(|time_ns| time::VALID.contains(time_ns))
}

fn cell(value: &str) -> Cell {
    let quoted = value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    match value.parse::<f64>() {
        Ok(number) if number.is_finite() => Cell::Number(number),
        _ if value.eq_ignore_ascii_case("UNAVAILABLE") => Cell::Bad,
        _ => Cell::Text(format!("{:.MAX_TEXT_CHARS$}", quoted.unwrap_or(value))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(line: &str) -> String {
        let Line::Values(time_ns, values) = parse(line) else {
            panic!("{line}");
        };
        let shown = values.iter().map(|(key, cell)| format!(" {key}={cell}"));
        format!("{time_ns:?}{}", shown.collect::<String>())
    }

    #[test]
    fn the_time_may_lack_its_zone_or_be_left_out() {
        assert_eq!(values("1970-01-01T00:00:01.5Z|a|1"), "Some(1500000000) a=1");
        assert_eq!(
            values("1970-01-01T00:00:01@60.0|a|1"),
            "Some(1000000000) a=1"
        );
        for line in ["|a|1|b|", "a|1|b|", "12345|a|1|b|"] {
            assert_eq!(values(line), "None a=1 b=\"\"");
        }
    }

    #[test]
    fn each_kind_of_key_is_known_by_the_shape_of_its_line() {
        assert_eq!(values("|x|Warning|101||HIGH|LIMIT"), "None x=\"Warning\"");
        assert_eq!(
            values("|x|UNAVAILABLE|y|2|z|3"),
            "None x=no good value y=2 z=3"
        );
        assert_eq!(values("|note|17|door open"), "None note=\"door open\"");
        assert_eq!(
            values(r#"|block|"G1 \| X2"|n|5"#),
            "None block=\"G1 | X2\" n=5"
        );
        let series = Line::Series(None, "a".into(), 100.0, vec![1.0, 2.5]);
        assert_eq!(parse("|a|2|100|1 2.5"), series);
        let asset = Line::Asset("--multiline--A".into());
        assert_eq!(parse("|@ASSET@|7|CuttingTool|--multiline--A"), asset);
        assert_eq!(parse("* PONG 10000"), Line::Pong(Some(10_000)));
    }
}
