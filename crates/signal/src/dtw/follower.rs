//! Open-ended warping of a series that is still arriving.
//!
//! With each frame a path stays where it is in the reference, or moves on by one or two positions.
//! It cannot leap over a stretch that does not suit it.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use serde::{Deserialize, Serialize};

use super::{PADDING, Ways, lanes, relax};

/// Position 0 is at this index of a row, so that every position has two before it.
const LEAD: usize = 2;

/// What a path pays.
#[derive(Clone, Copy, Debug)]
pub struct Costs<'a> {
    /// A series for each channel, all of one length.
    pub reference: &'a [Vec<f32>],
    /// A channel costs its absolute difference times its weight, less `tolerance`.
    pub weights: &'a [f32],
    pub tolerance: f32,
    /// For staying, or for moving on by two.
    pub penalty: f32,
}

/// The cost of the cheapest path to each position, over that of the cheapest of all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Follower {
    row: Vec<f32>,
    /// The row is infinite outside these positions.
    band: Range<usize>,
    #[serde(skip)]
    own_costs: Vec<f32>,
    #[serde(skip)]
    next: Vec<f32>,
}

impl Follower {
    /// `entry` is the cost of having reached a position before the first frame.
    pub fn new(positions: usize, entry: impl Fn(usize) -> f32) -> Self {
        let mut row = vec![f32::INFINITY; LEAD];
        row.extend((0..positions).map(entry));
        row.extend([f32::INFINITY; PADDING]);
        Self {
            row,
            band: 0..positions,
            ..Self::default()
        }
    }

    pub fn costs(&self) -> &[f32] {
        &self.row[LEAD..self.row.len() - PADDING]
    }

    /// Opens another way to a position, if that is cheaper.
    pub fn offer(&mut self, position: usize, cost: f32) {
        let cell = &mut self.row[LEAD + position];
        *cell = cell.min(cost);
        self.band = self.band.start.min(position)..self.band.end.max(position + 1);
    }

    /// Takes a frame, with a value for each channel. Gives the position within `band` at which the
    /// cheapest path ends, and by how much the cheapest cost rose. `None` if no path leads there.
    pub fn step(
        &mut self,
        costs: Costs,
        frame: &[f32],
        band: Range<usize>,
    ) -> Option<(usize, f32)> {
        let band = band.start..band.end.min(self.costs().len());
        if band.is_empty() {
            return None;
        }
        Arch::new().dispatch(Step {
            follower: self,
            costs,
            frame,
            band,
        })
    }
}

struct Step<'a> {
    follower: &'a mut Follower,
    costs: Costs<'a>,
    frame: &'a [f32],
    band: Range<usize>,
}

impl WithSimd for Step<'_> {
    type Output = Option<(usize, f32)>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (follower, costs, band) = (self.follower, self.costs, self.band);
        let width = band.len().next_multiple_of(S::F32_LANES);
        let own = &mut follower.own_costs;
        own.clear();
        own.resize(band.len(), 0.0);
        own.resize(width, f32::INFINITY);
        for ((series, weight), value) in costs.reference.iter().zip(costs.weights).zip(self.frame) {
            for (cost, expected) in own.iter_mut().zip(&series[band.clone()]) {
                *cost += ((value - expected).abs() * weight - costs.tolerance).max(0.0);
            }
        }
        let (row, next) = (&mut follower.row, &mut follower.next);
        let from = |back: usize| &row[LEAD + band.start - back..][..width];
        let ways = Ways {
            straight: from(1),
            warped: [from(0), from(2)],
            penalty: costs.penalty,
        };
        next.resize(width, 0.0);
        relax(simd, next, ways, lanes::<S>(own).iter().copied());

        let mut least = simd.splat_f32s(f32::INFINITY);
        for cells in lanes::<S>(next) {
            least = simd.min_f32s(least, *cells);
        }
        let least = Some(simd.reduce_min_f32s(least)).filter(|least| least.is_finite())?;
        let best = next.iter().position(|cost| *cost == least)?;
        row[LEAD..][follower.band.clone()].fill(f32::INFINITY);
        for (cell, cost) in row[LEAD..][band.clone()].iter_mut().zip(next) {
            *cell = *cost - least;
        }
        follower.band = band.clone();
        Some((band.start + best, least))
    }
}

/// The position of each frame on the cheapest path through a whole series, which has a vector for
/// each channel. The path begins near position 0 and ends anywhere. It keeps within `reach` of the
/// line from corner to corner, where it can.
pub fn align(costs: Costs, series: &[Vec<f32>], reach: usize) -> Vec<usize> {
    let frames = series.first().map_or(0, Vec::len);
    let positions = costs.reference.first().map_or(0, Vec::len);
    let mut follower = Follower::new(positions, |at| at as f32 * costs.penalty);
    let (mut rows, mut frame, mut last) = (Vec::new(), Vec::new(), 0);
    for at in 0..frames {
        frame.clear();
        frame.extend(series.iter().map(|channel| channel[at]));
        let centre = (at * positions / frames).min(2 * at);
        let band = centre.saturating_sub(reach)..centre + reach + 1;
        let Some((best, _)) = follower.step(costs, &frame, band) else {
            break;
        };
        last = best;
        let band = follower.band.clone();
        rows.push((band.start, follower.costs()[band].to_vec()));
    }
    let mut path = vec![last; rows.len()];
    for at in (1..rows.len()).rev() {
        let (start, row) = &rows[at - 1];
        let way = |back: usize| {
            let position = path[at].checked_sub(back)?;
            let penalty = if back == 1 { 0.0 } else { costs.penalty };
            Some((position, row.get(position.checked_sub(*start)?)? + penalty))
        };
        let ways = [1, 0, 2].into_iter().filter_map(way);
        let cheapest = ways.min_by(|a, b| a.1.total_cmp(&b.1));
        path[at - 1] = cheapest.map_or(path[at], |(position, _)| position);
    }
    path
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::super::tests::noise;
    use super::*;

    fn costs(reference: &[Vec<f32>]) -> Costs<'_> {
        Costs {
            reference,
            weights: &[1.0, 0.5],
            tolerance: 0.01,
            penalty: 0.1,
        }
    }

    fn plain_step(row: &[f32], costs: Costs, frame: &[f32], band: &Range<usize>) -> Vec<f32> {
        let cell = |at: usize| {
            let from = |back| {
                at.checked_sub(back)
                    .map_or(f32::INFINITY, |at: usize| row[at])
            };
            let own = |c: usize| (frame[c] - costs.reference[c][at]).abs() * costs.weights[c];
            let own: f32 = (0..2).map(|c| (own(c) - costs.tolerance).max(0.0)).sum();
            from(1).min(from(0).min(from(2)) + costs.penalty) + own
        };
        let inside = |at| band.contains(&at).then(|| cell(at));
        let row = (0..row.len()).map(|at| inside(at).unwrap_or(f32::INFINITY));
        let least = row.clone().fold(f32::INFINITY, f32::min);
        row.map(|cost| cost - least).collect()
    }

    #[test]
    fn every_row_equals_the_plain_one() {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        for _ in 0..200 {
            let [length, reach] = [90, 30].map(|most| random.random_range(1..most));
            let reference = [(); 2].map(|()| noise(&mut random, length));
            let mut follower = Follower::new(length, |at| at as f32);
            let mut row = follower.costs().to_vec();
            for at in 0..length {
                let (frame, band) = (noise(&mut random, 2), at.saturating_sub(reach)..at + reach);
                row = plain_step(&row, costs(&reference), &frame, &band);
                let (best, _) = follower.step(costs(&reference), &frame, band).unwrap();
                assert_eq!((follower.costs(), row[best]), (&row[..], 0.0));
            }
        }
    }

    #[test]
    fn a_known_warp_is_recovered() {
        let mut random = ChaCha8Rng::seed_from_u64(3);
        let reference = [(); 2].map(|()| noise(&mut random, 100));
        let warp: Vec<usize> = (1..90).map(|at| at + at / 9 - at / 25).collect();
        let warped = |series: &Vec<f32>| warp.iter().map(|at| series[*at]).collect();
        let series: Vec<_> = reference.iter().map(warped).collect();
        assert_eq!(align(costs(&reference), &series, 10), warp);
    }
}
