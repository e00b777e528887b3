//! A grey picture in floating point, and the filters that the methods share.

/// The background is what is left of the picture at about this many pixels a side.
const BACKGROUND_SIDE: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub struct Plane {
    pub width: usize,
    pub height: usize,
    /// Row by row.
    pub levels: Vec<f32>,
}

impl Plane {
    pub fn from_fn(width: usize, height: usize, level: impl Fn(usize, usize) -> f32) -> Self {
        let mut levels = Vec::with_capacity(width * height);
        for y in 0..height {
            levels.extend((0..width).map(|x| level(x, y)));
        }
        Self {
            width,
            height,
            levels,
        }
    }

    /// `None` if the pixels do not fill the stated size.
    pub fn of(width: u32, height: u32, pixels: &[u8]) -> Option<Self> {
        let (width, height) = (width as usize, height as usize);
        (width.checked_mul(height) == Some(pixels.len())).then(|| Self {
            width,
            height,
            levels: pixels.iter().map(|&level| level.into()).collect(),
        })
    }

    pub fn row(&self, y: usize) -> &[f32] {
        &self.levels[y * self.width..][..self.width]
    }

    pub fn mean(&self) -> f32 {
        self.mean_of(|level| level)
    }

    pub fn mean_of(&self, term: impl Fn(f32) -> f32) -> f32 {
        // Separate sums do not wait for each other.
        let (lanes, rest) = self.levels.as_chunks::<8>();
        let mut sums = [0.0; 8];
        for lane in lanes {
            sums = std::array::from_fn(|at| sums[at] + term(lane[at]));
        }
        let rest = rest.iter().map(|&level| term(level));
        rest.chain(sums).sum::<f32>() / self.levels.len() as f32
    }

    pub fn deviation(&self) -> f32 {
        let mean = self.mean();
        self.mean_of(|level| (level - mean).powi(2)).sqrt()
    }

    pub fn zip(&self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        let pairs = self.levels.iter().zip(&other.levels);
        Self {
            levels: pairs.map(|(&a, &b)| combine(a, b)).collect(),
            ..*self
        }
    }

    /// Under the kernel 1-2-1, both ways. It is at least 2 pixels wide.
    pub fn blurred(&self) -> Self {
        let mut levels = Vec::with_capacity(self.levels.len());
        let mut sums = vec![0.0; self.width + 2];
        for y in 0..self.height {
            let rows = [y.saturating_sub(1), y, (y + 1).min(self.height - 1)];
            let [above, here, below] = rows.map(|y| self.row(y));
            for (sum, ((a, h), b)) in sums[1..].iter_mut().zip(above.iter().zip(here).zip(below)) {
                *sum = a + 2.0 * h + b;
            }
            (sums[0], sums[self.width + 1]) = (sums[1], sums[self.width]);
            levels.extend(sums.windows(3).map(|s| (s[0] + 2.0 * s[1] + s[2]) / 16.0));
        }
        Self { levels, ..*self }
    }

    /// Under a triangle filter, as wide as it must be against aliasing.
    pub fn resized(&self, width: usize, height: usize) -> Self {
        self.resampled_rows(height)
            .transposed()
            .resampled_rows(width)
            .transposed()
    }

    fn transposed(&self) -> Self {
        Self::from_fn(self.height, self.width, |y, x| {
            self.levels[y * self.width + x]
        })
    }

    fn resampled_rows(&self, height: usize) -> Self {
        let step = self.height as f32 / height as f32;
        let reach = step.max(1.0);
        let mut levels = vec![0.0; self.width * height];
        for (y, row) in levels.chunks_mut(self.width).enumerate() {
            let centre = (y as f32 + 0.5) * step - 0.5;
            let sources = (centre - reach).ceil() as usize..=(centre + reach) as usize;
            let sources = sources.filter(|source| *source < self.height);
            let weight = |source: usize| 1.0 - (source as f32 - centre).abs() / reach;
            let total: f32 = sources.clone().map(weight).sum();
            for source in sources {
                let share = weight(source) / total;
                for (level, from) in row.iter_mut().zip(self.row(source)) {
                    *level += share * from;
                }
            }
        }
        Self {
            width: self.width,
            height,
            levels,
        }
    }

    /// Each pixel's difference from the background around it, as a share of the brightness. That
    /// takes out the lamp's strength and its unevenness.
    pub fn flattened(&self) -> Self {
        let coarse = self.resized(BACKGROUND_SIDE, BACKGROUND_SIDE);
        // The offset keeps the noise of a black picture small.
        let brightness = coarse.mean() + 8.0;
        let background = coarse.resized(self.width, self.height);
        self.zip(&background, |level, behind| (level - behind) / brightness)
    }

    /// Between pixels it interpolates, and beyond the edges it mirrors.
    pub fn at(&self, x: f32, y: f32) -> f32 {
        let locate = |at: f32, length: usize| {
            let last = (length - 1) as f32;
            let at = (last - (last - at.abs()).abs()).max(0.0);
            let before = (at as usize).min(length - 2);
            (before, at - before as f32)
        };
        let ((x, right), (y, down)) = (locate(x, self.width), locate(y, self.height));
        let along = |y: usize| {
            let pair = &self.levels[y * self.width + x..][..2];
            pair[0] + right * (pair[1] - pair[0])
        };
        along(y) + down * (along(y + 1) - along(y))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flattening_takes_out_the_lamp_and_leaves_the_particle() {
        let slide = |lamp: f32, slope: f32| {
            let shade = |x: usize, y: usize| if x / 4 == 10 && y / 4 == 8 { 0.2 } else { 1.0 };
            let lit = |x, y| lamp * shade(x, y) * (1.0 + slope * (x as f32 / 80.0 - 0.5));
            Plane::from_fn(80, 60, lit).flattened()
        };
        let (even, uneven) = (slide(200.0, 0.0), slide(120.0, 0.5));
        let difference = even.zip(&uneven, |a, b| a - b);
        assert!(difference.deviation() < 0.015, "{}", difference.deviation());
        assert!(uneven.at(41.0, 33.0) < -0.7);
    }

    #[test]
    fn resizing_keeps_a_ramp_and_averages_fine_stripes() {
        let striped = Plane::from_fn(90, 30, |x, y| x as f32 + 40.0 * (y % 2) as f32);
        let small = striped.resized(30, 5);
        assert!((small.at(10.0, 2.0) - (31.0 + 20.0)).abs() < 0.1);
    }
}
