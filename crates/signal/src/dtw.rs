//! Banded dynamic time warping.
//!
//! [`distance`] compares two whole series, and a [`Follower`] keeps up with one that is still
//! arriving. Both fill their table through one SIMD kernel, in an order in which no cell of a
//! sweep depends on another: by anti-diagonals, and by rows. Results are the same on every CPU.

mod follower;

pub use follower::{Costs, Follower, align};
use pulp::{Arch, Simd, WithSimd};

/// Buffers have this much room past their end, so that a sweep needs no scalar tail.
const PADDING: usize = 16;

/// The cheapest ways into a run of cells.
struct Ways<'a> {
    /// Both series move on by one sample.
    straight: &'a [f32],
    /// These two warp time, and pay the penalty.
    warped: [&'a [f32]; 2],
    penalty: f32,
}

/// Gives each cell its own cost plus that of the cheapest way in.
#[inline(always)]
fn relax<S: Simd>(simd: S, cells: &mut [f32], ways: Ways, costs: impl Iterator<Item = S::f32s>) {
    let penalty = simd.splat_f32s(ways.penalty);
    let [one, other] = ways.warped.map(lanes::<S>);
    let ways = lanes::<S>(ways.straight).iter().zip(one).zip(other);
    let cells = S::as_mut_simd_f32s(cells).0.iter_mut();
    for ((cell, ((straight, one), other)), cost) in cells.zip(ways).zip(costs) {
        let warped = simd.add_f32s(simd.min_f32s(*one, *other), penalty);
        *cell = simd.add_f32s(simd.min_f32s(*straight, warped), cost);
    }
}

#[inline(always)]
fn lanes<S: Simd>(values: &[f32]) -> &[S::f32s] {
    S::as_simd_f32s(values).0
}

/// The root of the least sum of squared differences along a warping path. The path strays fewer
/// than `window` samples from the diagonal, beyond the difference in length. Infinite if a series
/// is empty.
pub fn distance(a: &[f32], b: &[f32], window: usize) -> f32 {
    if a.is_empty() || b.is_empty() {
        return f32::INFINITY;
    }
    let reach = window.clamp(1, a.len() + b.len()) - 1;
    Arch::new().dispatch(Diagonals { a, b, reach }).sqrt()
}

struct Diagonals<'a> {
    a: &'a [f32],
    b: &'a [f32],
    reach: usize,
}

impl WithSimd for Diagonals<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let (n, m) = (self.a.len(), self.b.len());
        let ahead = self.reach + m.saturating_sub(n);
        let behind = self.reach + n.saturating_sub(m);
        let a = [self.a, &[0.0; PADDING]].concat();
        // Reversed, so that both series are read forwards along an anti-diagonal.
        let b: Vec<f32> = self
            .b
            .iter()
            .rev()
            .chain(&[0.0; PADDING])
            .copied()
            .collect();
        // Row `i` of an anti-diagonal is at `i + 1`.
        let mut store = vec![f32::INFINITY; 3 * (n + 2 + PADDING)];
        let (mut older, rest) = store.split_at_mut(n + 2 + PADDING);
        let (mut old, mut new) = rest.split_at_mut(n + 2 + PADDING);
        older[0] = 0.0;
        for diagonal in 0..n + m - 1 {
            let first = diagonal.saturating_sub(ahead).div_ceil(2);
            let first = first.max(diagonal.saturating_sub(m - 1));
            let end = ((diagonal + behind) / 2 + 1).min(diagonal + 1).min(n);
            let width = (end - first).next_multiple_of(S::F32_LANES);
            let ways = Ways {
                straight: &older[first..][..width],
                warped: [&old[first..][..width], &old[first + 1..][..width]],
                penalty: -0.0,
            };
            let pairs = lanes::<S>(&a[first..][..width])
                .iter()
                .zip(lanes::<S>(&b[m - 1 + first - diagonal..][..width]));
            let costs = pairs.map(
                #[inline(always)]
                |(a, b)| {
                    let difference = simd.sub_f32s(*a, *b);
                    simd.mul_f32s(difference, difference)
                },
            );
            new[first] = f32::INFINITY;
            relax(simd, &mut new[first + 1..][..width], ways, costs);
            new[end + 1] = f32::INFINITY;
            (older, old, new) = (old, new, older);
        }
        old[n]
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    pub fn noise(random: &mut ChaCha8Rng, length: usize) -> Vec<f32> {
        (0..length).map(|_| random.random()).collect()
    }

    fn plain_distance(a: &[f32], b: &[f32], window: usize) -> f32 {
        let (n, m) = (a.len(), b.len());
        let mut table = vec![vec![f32::INFINITY; m + 1]; n + 1];
        table[0][0] = 0.0;
        for (i, j) in (0..n).flat_map(|i| (0..m).map(move |j| (i, j))) {
            if j < i + window + m.saturating_sub(n) && i < j + window + n.saturating_sub(m) {
                let way = table[i][j].min(table[i][j + 1]).min(table[i + 1][j]);
                table[i + 1][j + 1] = way + (a[i] - b[j]).powi(2);
            }
        }
        table[n][m].sqrt()
    }

    #[test]
    fn the_distance_equals_that_of_the_plain_table() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..2000 {
            let [n, m, window] = [70, 70, 40].map(|most| random.random_range(1..most));
            let m = if random.random() { m } else { n };
            let (a, b) = (noise(&mut random, n), noise(&mut random, m));
            let plain = plain_distance(&a, &b, window);
            assert_eq!(distance(&a, &b, window), plain, "{n} {m} {window}");
        }
    }

    #[test]
    fn nothing_is_near_an_empty_series() {
        assert_eq!(distance(&[], &[1.0], usize::MAX), f32::INFINITY);
    }
}
