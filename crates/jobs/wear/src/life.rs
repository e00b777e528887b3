//! One tool, from new to worn. Its estimate never falls, so neither does its alarm.

use serde::{Deserialize, Serialize};

use crate::Model;
use crate::context::Context;
use crate::regress::Evidence;
use crate::trend::Trend;

const MAX_REFERENCES: usize = 4;
/// Speeds within this share of each other are one.
const SAME_SPEED: f64 = 0.12;
/// The rate of wear that training saw counts as much as this many of the tool's own cuts.
const PRIOR_CUTS: f64 = 2.0;

pub fn same_speed(a: Option<f64>, b: Option<f64>) -> bool {
    a.zip(b)
        .is_none_or(|(a, b)| (a - b).abs() <= SAME_SPEED * a.max(b))
}

/// The tool's first cut at some speed.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Reference {
    speed: Option<f64>,
    levels: Vec<f32>,
    /// The wear that the tool had by then, which a comparison with this cut cannot see.
    unseen: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub wear: f64,
    /// The 90% interval.
    pub low: f64,
    pub high: f64,
    /// The cutting time that is left until the limit.
    pub remaining_s: f64,
    pub remaining_cuts: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Life {
    pub tool: Option<String>,
    /// Tells this life from the others of the asset.
    pub number: u64,
    pub cuts: u32,
    pub cutting_s: f64,
    pub estimate: Option<Estimate>,
    pub trend: Trend,
    references: Vec<Reference>,
    /// The wear and the cutting time at the first estimate.
    start: Option<(f64, f64)>,
    /// The estimate is another model's, so the next may be lower.
    inherited: bool,
}

impl Life {
    pub fn new(tool: Option<String>, number: u64) -> Self {
        Self {
            tool,
            number,
            ..Self::default()
        }
    }

    /// The first cuts stay if the new model can read them. If not, it counts on from the estimate.
    pub fn change_model(&mut self, measures_alike: bool) {
        self.references.retain(|_| measures_alike);
        (self.inherited, self.start) = (true, None);
    }

    /// Takes a cut, which `cuts` and `cutting_s` already count. One that the model cannot judge
    /// leaves the estimate as it was.
    pub fn take(
        &mut self,
        model: &Model,
        limit: f64,
        levels: Vec<f32>,
        speed: Option<f64>,
        context: Option<&Context>,
    ) -> Result<(), String> {
        let before = self.estimate.map_or(0.0, |estimate| estimate.wear);
        let reference = (self.references.iter()).find(|first| same_speed(first.speed, speed));
        let evidence = Evidence {
            levels: &levels,
            first: reference.map_or(&levels, |first| &first.levels),
            context,
        };
        let (seen, spread) = model.estimate(evidence)?;
        let unseen = match reference {
            Some(first) => first.unseen,
            None => {
                let unseen = if model.compares() { before - seen } else { 0.0 }.max(0.0);
                if self.references.len() == MAX_REFERENCES {
                    self.references.pop();
                }
                self.references.push(Reference {
                    speed,
                    levels,
                    unseen,
                });
                unseen
            }
        };
        let floor = if std::mem::take(&mut self.inherited) {
            0.0
        } else {
            before
        };
        let wear = floor.max(seen + unseen);
        let (low, high) = spread.interval(wear);

        let (first_wear, first_s) = *self.start.get_or_insert((wear, self.cutting_s));
        let cut_s = self.cutting_s / f64::from(self.cuts);
        let prior_s = PRIOR_CUTS * cut_s;
        let worn = wear - first_wear + model.learned.wear_per_s * prior_s;
        let remaining_s = (limit - wear).max(0.0) * (self.cutting_s - first_s + prior_s) / worn;
        let estimate = Estimate {
            wear,
            low,
            high,
            remaining_s,
            remaining_cuts: remaining_s / cut_s,
        };
        self.estimate = Some(estimate);
        self.trend.add(self.cuts, estimate);
        Ok(())
    }
}
