//! A tool's estimates over its whole life, in little room: the evidence of its alarm.

use serde::{Deserialize, Serialize};
use takt_wire::{Chart, Evidence, Role, Series};

use crate::life::Estimate;

const POINTS: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trend {
    /// The cut, and its estimate between the ends of the interval. The last is the latest.
    points: Vec<(u32, [f32; 3])>,
}

impl Trend {
    pub fn add(
        &mut self,
        cut: u32,
        Estimate {
            wear, low, high, ..
        }: Estimate,
    ) {
        self.points
            .push((cut, [low, wear, high].map(|mm| mm as f32)));
        if self.points.len() > POINTS {
            // The point that leaves the smallest hole goes, so the rest stay evenly spread.
            let hole = |at: &usize| self.points[at + 1].0 - self.points[at - 1].0;
            self.points
                .remove((1..POINTS).min_by_key(hole).unwrap_or(1));
        }
    }

    pub fn evidence(&self, limit: f64) -> Evidence {
        let line = |name, role, height: &dyn Fn([f32; 3]) -> f32| {
            let points = self.points.iter();
            Series::new(
                name,
                role,
                points.map(|(cut, mm)| (*cut as f32, height(*mm))),
            )
        };
        let last = self.points.last().map_or(0.0, |(cut, _)| *cut as f32);
        let chart = Chart {
            title: "Flank wear over the tool's life".into(),
            x_label: "cut".into(),
            y_label: "mm".into(),
            series: vec![
                line("estimate", Role::Measured, &|[_, wear, _]| wear),
                line("90% interval", Role::Expected, &|[low, ..]| low),
                line("90% interval", Role::Expected, &|[.., high]| high),
                Series::new(
                    "limit",
                    Role::Limit,
                    [0.0, last].map(|cut| (cut, limit as f32)),
                ),
            ],
            mark: Some(last),
        };
        Evidence {
            charts: vec![chart],
            ..Evidence::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_life_keeps_its_ends_and_no_wide_hole() {
        let mut trend = Trend::default();
        let estimate = Estimate {
            wear: 0.2,
            low: 0.1,
            high: 0.3,
            remaining_s: 0.0,
            remaining_cuts: 0.0,
        };
        (1..=10_000).for_each(|cut| trend.add(cut, estimate));
        let cuts: Vec<_> = trend.points.iter().map(|(cut, _)| *cut).collect();
        assert_eq!((cuts.len(), cuts[0], cuts[POINTS - 1]), (POINTS, 1, 10_000));
        assert!(
            cuts.windows(2).all(|pair| pair[1] - pair[0] < 700),
            "{cuts:?}"
        );
    }
}
