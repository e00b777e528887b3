//! The windows of one cut, summed up in bounded memory.

use serde::{Deserialize, Serialize};

use crate::quantile;

const MAX_KEPT: usize = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cut {
    pub windows: usize,
    /// Evenly spread over the cut: one window in `2 ^ halvings`.
    kept: Vec<Vec<f32>>,
    halvings: u32,
}

impl Cut {
    pub fn push(&mut self, measures: Vec<f32>) {
        if self.windows.is_multiple_of(1 << self.halvings) {
            if self.kept.len() == MAX_KEPT {
                self.kept = self.kept.drain(..).step_by(2).collect();
                self.halvings += 1;
            }
            self.kept.push(measures);
        }
        self.windows += 1;
    }

    /// The median of each measure, which the entry, the exit and a knock do not move.
    pub fn levels(&self) -> Vec<f32> {
        let median = |at: usize| quantile(self.kept.iter().map(|w| w[at].into()), 0.5) as f32;
        (0..self.kept.first().map_or(0, Vec::len))
            .map(median)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_cut_keeps_few_windows_and_still_finds_its_middle() {
        let mut cut = Cut::default();
        (0..10_000).for_each(|at| cut.push(vec![at as f32]));
        assert!(cut.kept.len() <= MAX_KEPT);
        assert!((cut.levels()[0] - 5000.0).abs() < 130.0);
    }
}
