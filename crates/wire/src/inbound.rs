//! The JSON that other systems send to Takt.

use std::fmt;

use jiff::Timestamp;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Applied, AppliedStatus, Column, Command, Malformed, Reading, Samples, time, topic};

const MAX_ID_BYTES: usize = 128;
const MAX_COMMAND_BYTES: usize = 8 * 1024;

fn parse<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<T, Malformed> {
    serde_json::from_slice(payload).map_err(|error| {
        let line = payload
            .split(|byte| *byte == b'\n')
            .nth(error.line().saturating_sub(1));
        let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
        // Python writes these words, and its users take them for JSON.
        let is_word = |rest: &[u8]| rest.starts_with(b"NaN") || rest.starts_with(b"Infinity");
        Malformed(match rest.is_some_and(is_word) {
            true => format!("{error}: JSON has no NaN or Infinity; send null for a bad value"),
            false => error.to_string(),
        })
    })
}

/// RFC 3339 text, or milliseconds since 1970.
fn time_ns(field: &str, value: &Value) -> Result<i64, Malformed> {
    let time_ns = match value {
        Value::String(text) => text.parse::<Timestamp>().ok().map(time::from_timestamp),
        // Whole milliseconds are split off, since nanoseconds since 1970 do not fit a double.
        Value::Number(number) => number.as_f64().map(|ms| {
            let fraction = (ms.fract() * 1e3).round() as i64 * 1000;
            (ms as i64)
                .saturating_mul(time::MILLISECOND)
                .saturating_add(fraction)
        }),
        _ => None,
    };
    time_ns.filter(|t| time::VALID.contains(t)).ok_or_else(|| {
        Malformed(format!(
            "`{field}` must be RFC 3339 with an offset, or epoch milliseconds, from 1970 to 2200: \
             not {:.64}",
            value.to_string()
        ))
    })
}

fn check_id(id: &str) -> Result<(), Malformed> {
    if id.is_empty() || id.len() > MAX_ID_BYTES {
        return Err(Malformed(format!(
            "`id` must have 1 to {MAX_ID_BYTES} bytes"
        )));
    }
    Ok(())
}

/// A message on `tags`.
#[derive(Debug, PartialEq)]
pub struct Tags {
    /// The publisher's time, if it gave one.
    pub time_ns: Option<i64>,
    pub reading: Reading,
}

impl Tags {
    /// A message without a time is stamped with `now_ns`.
    pub fn parse(payload: &[u8], now_ns: i64) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        struct Form {
            time: Option<Value>,
            values: Row,
        }
        let form: Form = parse(payload)?;
        let time_ns = form.time.map(|time| time_ns("time", &time)).transpose()?;
        let reading = Reading::from(Samples {
            time_ns: vec![time_ns.unwrap_or(now_ns)],
            columns: form.values.0,
        });
        reading.check()?;
        Ok(Self { time_ns, reading })
    }
}

/// The object `values`, read straight into columns.
struct Row(Vec<Column>);

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::with_capacity(12)))
    }
}

impl<'de> Visitor<'de> for Row {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object of tags")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut tags: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = tags.next_entry::<String, _>()? {
            let number = match value {
                Value::String(text) => {
                    self.0.push(Column::of_texts(name, vec![text]));
                    continue;
                }
                Value::Number(number) => number.as_f64().unwrap_or(f64::NAN),
                Value::Bool(on) => f64::from(u8::from(on)),
                Value::Null => f64::NAN,
                Value::Array(_) | Value::Object(_) => {
                    return Err(M::Error::custom(format!(
                        "tag \"{name:.64}\" must be a number, a text, true, false or null"
                    )));
                }
            };
            self.0.push(Column::of_numbers(name, vec![number]));
        }
        Ok(self)
    }
}

/// A message on `commands`.
#[derive(Debug, Serialize, Deserialize)]
pub struct CommandForm {
    pub id: String,
    pub expires_at: Value,
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Who sends it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(flatten)]
    pub arguments: Map<String, Value>,
}

impl CommandForm {
    /// A command that is retained or has expired comes back as refused, so that it is echoed.
    pub fn parse(payload: &[u8], retained: bool, now_ns: i64) -> Result<Command, Malformed> {
        if payload.len() > MAX_COMMAND_BYTES {
            let limit = format!("a command has at most {MAX_COMMAND_BYTES} bytes");
            return Err(Malformed(limit));
        }
        let form: Self = parse(payload)?;
        check_id(&form.id)?;
        let expired = time_ns("expires_at", &form.expires_at)? <= now_ns;
        let refused = match (retained, expired) {
            (true, _) => "it was retained",
            (_, true) => "it had expired",
            _ => "",
        };
        Ok(Command {
            id: form.id,
            name: form.command,
            job: form.job.unwrap_or_default(),
            arguments: Value::Object(form.arguments).to_string(),
            refused: refused.into(),
            by: form.by.unwrap_or_default(),
        })
    }
}

impl Command {
    /// Whether this job is to carry it out.
    pub fn is_for(&self, job: &str) -> bool {
        self.refused.is_empty() && (self.job.is_empty() || self.job == job)
    }

    /// The arguments, or what is wrong with them.
    pub fn arguments<'a, T: Deserialize<'a>>(&'a self) -> Result<T, String> {
        // Going through a value keeps line and column out of the message.
        serde_json::from_str::<Value>(&self.arguments)
            .and_then(T::deserialize)
            .map_err(|error| error.to_string())
    }
}

/// A message on `applied/{name}`.
#[derive(Debug, Serialize, Deserialize)]
pub struct AppliedForm {
    pub id: String,
    pub status: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// Why it was clamped or rejected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl AppliedForm {
    pub fn parse(payload: &[u8], name: &str) -> Result<Applied, Malformed> {
        let form: Self = parse(payload)?;
        check_id(&form.id)?;
        topic::check_level(name).map_err(Malformed)?;
        let status = match form.status.as_str() {
            "applied" => AppliedStatus::Applied,
            "clamped" => AppliedStatus::Clamped,
            "rejected" => AppliedStatus::Rejected,
            other => {
                return Err(Malformed(format!(
                    "`status` must be applied, clamped or rejected: not \"{other:.64}\""
                )));
            }
        };
        Ok(Applied {
            id: form.id,
            name: name.into(),
            status: status.into(),
            value: form.value,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value as Cell;

    fn tags(json: &str) -> Result<Tags, Malformed> {
        Tags::parse(json.as_bytes(), 7)
    }

    #[test]
    fn both_spellings_of_a_time_agree_to_the_microsecond() {
        for (text, ms) in [("020Z", "020"), ("02025Z", "020.25")] {
            let text = format!(r#"{{"time": "2027-01-02T08:00:00.{text}", "values": {{}}}}"#);
            let number = format!(r#"{{"time": 1798876800{ms}, "values": {{}}}}"#);
            assert_eq!(tags(&text).unwrap(), tags(&number).unwrap());
        }
    }

    #[test]
    fn null_is_a_bad_value_and_a_missing_time_is_the_arrival() {
        let tags = tags(r#"{"values": {"a": null, "b": 2, "c": "T1", "d": true}}"#).unwrap();
        let samples = &tags.reading.samples[0];
        let cells = ["a", "b", "c", "d"].map(|name| samples.column(name).unwrap().value(0));
        let expected = [
            Cell::Bad,
            Cell::Number(2.0),
            Cell::Text("T1"),
            Cell::Number(1.0),
        ];
        assert_eq!(cells, expected);
        assert_eq!((tags.time_ns, samples.time_ns[0]), (None, 7));
    }

    #[test]
    fn a_bad_message_is_refused_with_its_cause() {
        for (json, cause) in [
            (r#"{"value": {}}"#, "missing field `values`"),
            (
                r#"{"time": "2027-01-02 08:00", "values": {}}"#,
                "with an offset",
            ),
            (r#"{"time": 1e300, "values": {}}"#, "1970 to 2200"),
            (r#"{"values": {"load": [1]}}"#, "tag \"load\""),
            (r#"{"values": [1]}"#, "expected an object of tags"),
            (r#"{"values": {"load": NaN}}"#, "send null"),
            (r#"{"values": {"load": -Infinity}}"#, "send null"),
        ] {
            let error = tags(json).unwrap_err().0;
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_retained_or_expired_command_is_refused() {
        let json = br#"{"id": "a", "expires_at": 1000, "command": "mode", "mode": "off"}"#;
        let refusal =
            |retained, now_ns| CommandForm::parse(json, retained, now_ns).unwrap().refused;
        assert_eq!(refusal(false, 0), "");
        assert_eq!(refusal(true, 0), "it was retained");
        assert_eq!(refusal(false, time::SECOND), "it had expired");
    }
}
