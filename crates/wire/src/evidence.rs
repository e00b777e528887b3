//! What an alarm rests on, in a form that the console can draw for any job.

use serde::{Deserialize, Serialize};

/// No series has more.
const POINTS: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub charts: Vec<Chart>,
    /// Empty if there is none.
    #[serde(with = "as_base64")]
    pub image_png: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub series: Vec<Series>,
    /// Where on the x axis the alarm fell.
    pub mark: Option<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Measured,
    Expected,
    Limit,
    Planned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub role: Role,
    points: Vec<(f32, f32)>,
}

impl Evidence {
    /// About how large it is as JSON.
    pub fn bytes(&self) -> usize {
        let series = self.charts.iter().flat_map(|chart| &chart.series);
        let points: usize = series.map(|series| series.points.len()).sum();
        points * 24 + self.image_png.len() * 4 / 3
    }
}

impl Series {
    /// Leaves out points that are not finite, and thins the rest so that peaks and dips stay.
    pub fn new(
        name: impl Into<String>,
        role: Role,
        points: impl IntoIterator<Item = (f32, f32)>,
    ) -> Self {
        let finite = |(x, y): &(f32, f32)| x.is_finite() && y.is_finite();
        let mut points: Vec<_> = points.into_iter().filter(finite).collect();
        if points.len() > POINTS {
            let stretches = points.chunks(points.len().div_ceil(POINTS / 2));
            points = stretches.flat_map(extremes).collect();
        }
        Self {
            name: name.into(),
            role,
            points,
        }
    }

    pub fn points(&self) -> &[(f32, f32)] {
        &self.points
    }
}

/// The lowest and the highest point, in their order.
fn extremes(stretch: &[(f32, f32)]) -> [(f32, f32); 2] {
    let by_height = |a: &usize, b: &usize| stretch[*a].1.total_cmp(&stretch[*b].1);
    let low = (0..stretch.len()).min_by(by_height).unwrap_or_default();
    let high = (0..stretch.len()).max_by(by_height).unwrap_or_default();
    [stretch[low.min(high)], stretch[low.max(high)]]
}

mod as_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thinned_series_keeps_its_peak_and_survives_json() {
        let height = |at| match at {
            7 => f32::NAN,
            5001 => 99.0,
            _ => 1.0,
        };
        let points = (0..10_000).map(|at| (at as f32, height(at)));
        let series = Series::new("load", Role::Measured, points);
        assert!(series.points.len() <= POINTS && series.points.contains(&(5001.0, 99.0)));
        let evidence = Evidence {
            charts: vec![Chart {
                series: vec![series],
                ..Chart::default()
            }],
            image_png: vec![0, 255],
        };
        let json = serde_json::to_string(&evidence).unwrap();
        assert_eq!(serde_json::from_str::<Evidence>(&json).unwrap(), evidence);
    }
}
