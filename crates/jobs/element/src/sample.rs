//! Gives each spectrum the id of its piece, and never that of another.

use serde::{Deserialize, Serialize};
use takt_wire::{Samples, Spectrum, Value, time};

use crate::settings::{SampleFrom, Settings};

const MAX_ID_CHARS: usize = 128;
/// A tag that was last seen longer ago than this, before the counting began, names no piece.
const TAG_LIFE_NS: i64 = 600 * time::SECOND;

/// What the sample tag has said.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Namer {
    /// The id for the next spectrum, and when it was last seen.
    offered: Option<(String, i64)>,
    /// When that id took the place of one that had no spectrum yet.
    displaced_ns: Option<i64>,
    /// A control that repeats its tags goes on saying this one until the next piece comes.
    measured: Option<String>,
}

impl Namer {
    pub fn watch(&mut self, tag: &str, samples: &Samples, now_ns: i64) {
        let Some(column) = samples.column(tag) else {
            return;
        };
        for row in 0..samples.rows() {
            let id = match column.value(row) {
                Value::Text(text) => tidy(text),
                Value::Number(number) => Some(number.to_string()),
                Value::Bad => None,
            };
            let before = self.offered.take().map(|(before, _)| before);
            if before != id {
                let waited = before.is_some() && before != self.measured;
                self.displaced_ns = (waited && id.is_some()).then_some(now_ns);
            }
            self.offered = id.map(|id| (id, now_ns));
        }
    }

    /// The spectrum's id, if it has one. Fails if it could be either of two pieces.
    pub fn name(
        &mut self,
        settings: &Settings,
        spectrum: &Spectrum,
        now_ns: i64,
    ) -> Result<Option<String>, String> {
        let counted_s = spectrum.live_time_s.unwrap_or_default().clamp(0.0, 1e6);
        let begun_ns = now_ns - time::from_seconds(counted_s);
        let offered = self
            .offered
            .take()
            .filter(|(_, seen_ns)| begun_ns - seen_ns < TAG_LIFE_NS);
        self.measured = offered.map(|(id, _)| id);
        let displaced = self
            .displaced_ns
            .take()
            .is_some_and(|at_ns| at_ns > begun_ns);
        let tag = self.measured.clone();
        let header = tidy(&spectrum.sample);
        let file = spectrum.file.rsplit(['/', '\\']).next().unwrap_or_default();
        let name = tidy(file.rsplit_once('.').map_or(file, |(stem, _)| stem));
        match settings.sample_from {
            SampleFrom::Any | SampleFrom::Tag if displaced && tag.is_some() => Err(format!(
                "the tag {:?} named another piece while this one was counted: measure it again",
                settings.sample
            )),
            SampleFrom::Any if name.is_none() => Ok(tag.or(header)),
            SampleFrom::Any => Ok(tag.or(header.filter(|text| is_an_id(text))).or(name)),
            SampleFrom::Tag => Ok(tag),
            SampleFrom::Header => Ok(header),
            SampleFrom::Name => Ok(name),
        }
    }
}

fn tidy(id: &str) -> Option<String> {
    Some(format!("{:.MAX_ID_CHARS$}", id.trim())).filter(|id| !id.is_empty())
}

/// Instruments fill their headers with a title that is the same for every piece.
fn is_an_id(header: &str) -> bool {
    header.contains(|c: char| c.is_ascii_digit()) && header.split_whitespace().count() <= 2
}
