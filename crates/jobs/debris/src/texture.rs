//! Describes a flattened picture by its texture, at four scales.
//!
//! No feature changes with a quarter turn or a flip, and few do with the contrast.

use crate::plane::Plane;

const SCALES: usize = 4;
/// Local binary patterns: how many neighbours in a row differ, from 0 to 8, or a mixed ring.
const PATTERNS: usize = 10;
/// By how many deviations of the detail a neighbour must be brighter or darker to count.
const CONTRASTS: [f32; 4] = [0.3, -0.3, 1.5, -1.5];
const STATISTICS: usize = 12;
const PER_SCALE: usize = STATISTICS + CONTRASTS.len() * PATTERNS;
/// Far below the noise of any camera.
const FAINT: f32 = 1e-4;
/// A pixel's neighbours, round the ring, as the row and the column in a square of 3 by 3.
const RING: [(usize, usize); 8] = [
    (1, 2),
    (2, 2),
    (2, 1),
    (2, 0),
    (1, 0),
    (0, 0),
    (0, 1),
    (0, 2),
];

#[derive(Clone, Debug)]
pub struct Texture {
    pub features: Vec<f64>,
}

impl Texture {
    /// The picture is at least 32 pixels a side.
    pub fn of(flattened: &Plane) -> Self {
        let mut features = Vec::with_capacity(SCALES * PER_SCALE);
        let mut plane = flattened.clone();
        for _ in 0..SCALES {
            let smooth = plane.blurred();
            let detail = plane.zip(&smooth, |level, around| level - around);
            let roughness = detail.deviation() + FAINT;
            features.extend([roughness.ln(), (plane.deviation() + FAINT).ln()]);
            features.extend(shape(&detail).into_iter().chain(shape(&plane)));
            features.extend(grain(&plane));
            for contrast in CONTRASTS {
                features.extend(patterns(&plane, contrast * roughness));
            }
            plane = Plane::from_fn(plane.width / 2, plane.height / 2, |x, y| {
                let pair = |y: usize| smooth.row(y)[2 * x] + smooth.row(y)[2 * x + 1];
                (pair(2 * y) + pair(2 * y + 1)) / 4.0
            });
        }
        Self {
            features: features.into_iter().map(f64::from).collect(),
        }
    }

    /// The deviation of the picture, with the camera's noise smoothed away.
    pub fn contrast(&self) -> f64 {
        self.features[2 * PER_SCALE + 1].exp()
    }

    /// The finest detail, against that of four times its size.
    pub fn sharpness(&self) -> f64 {
        (self.features[0] - self.features[2 * PER_SCALE]).exp()
    }
}

/// Skewness, kurtosis and sparseness, on scales that keep rare extremes in reach.
fn shape(plane: &Plane) -> [f32; 3] {
    let (mean, scale) = (plane.mean(), (plane.deviation() + FAINT).recip());
    let standard = |level: f32| (level - mean) * scale;
    [
        plane.mean_of(|level| standard(level).powi(3)).asinh(),
        (plane.mean_of(|level| standard(level).powi(4)) + 1e-3).ln(),
        plane.mean_of(|level| standard(level).abs()),
    ]
}

/// How far the edges run one way, over the whole picture and locally, and how evenly they lie.
fn grain(plane: &Plane) -> [f32; 4] {
    let slope = |(before, after): ((usize, usize), (usize, usize))| {
        Plane::from_fn(plane.width - 2, plane.height - 2, |x, y| {
            plane.row(y + after.0)[x + after.1] - plane.row(y + before.0)[x + before.1]
        })
    };
    let (across, down) = (slope((RING[4], RING[0])), slope((RING[6], RING[2])));
    let local = |term: fn(f32, f32) -> f32| across.zip(&down, term).blurred().blurred();
    let energy = local(|x, y| x * x + y * y);
    let (upright, slanted) = (local(|x, y| x * x - y * y), local(|x, y| 2.0 * x * y));
    let aligned = upright.zip(&slanted, |u, s| (u * u + s * s).sqrt());
    let total = energy.mean() + FAINT * FAINT;
    [
        upright.mean().hypot(slanted.mean()) / total,
        aligned.mean() / total,
        aligned.zip(&energy, |a, e| a / (e + FAINT * FAINT)).mean(),
        energy.mean_of(f32::sqrt) / total.sqrt(),
    ]
}

/// The root of each pattern's share. A neighbour counts if it differs by more than `contrast`, in
/// the direction of its sign.
fn patterns(plane: &Plane, contrast: f32) -> [f32; PATTERNS] {
    let (sign, inner) = (contrast.signum(), plane.width - 2);
    let (mut counts, mut rings) = ([0u32; 256], vec![0u8; inner]);
    for y in 0..plane.height - 2 {
        let centres = &plane.row(y + 1)[1..];
        for (row, column) in RING {
            let pairs = plane.row(y + row)[column..].iter().zip(centres);
            for (ring, (neighbour, centre)) in rings.iter_mut().zip(pairs) {
                *ring = *ring << 1 | u8::from(sign * (neighbour - centre) > contrast.abs());
            }
        }
        rings
            .iter()
            .for_each(|&ring| counts[usize::from(ring)] += 1);
    }
    let mut shares = [0.0; PATTERNS];
    for (ring, count) in (0..=u8::MAX).zip(counts) {
        let in_a_row = (ring ^ ring.rotate_left(1)).count_ones() <= 2;
        let pattern = if in_a_row { ring.count_ones() } else { 9 };
        shares[pattern as usize] += count as f32 / (inner * (plane.height - 2)) as f32;
    }
    shares.map(f32::sqrt)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speckle(x: usize, y: usize) -> f32 {
        ((x * x * 31 + y * 17 + x * y * 7) % 23) as f32 / 50.0 + (x as f32 / 5.0).sin() / 9.0
    }

    #[test]
    fn a_quarter_turn_or_a_flip_changes_no_feature() {
        let upright = Texture::of(&Plane::from_fn(64, 48, speckle));
        let turned = Plane::from_fn(48, 64, |x, y| speckle(y, 47 - x));
        let flipped = Plane::from_fn(64, 48, |x, y| speckle(63 - x, y));
        for other in [turned, flipped] {
            for (a, b) in upright.features.iter().zip(Texture::of(&other).features) {
                assert!((a - b).abs() < 2e-3, "{a} and {b}");
            }
        }
    }

    #[test]
    fn patterns_agree_with_a_count_pixel_by_pixel() {
        let plane = Plane::from_fn(20, 12, speckle);
        let mut counts = [0.0f32; PATTERNS];
        for (x, y) in (0..18).flat_map(|x| (0..10).map(move |y| (x, y))) {
            let darker = RING.map(|(r, c)| speckle(x + c, y + r) < speckle(x + 1, y + 1) - 0.05);
            let turns = (0..8).filter(|&at| darker[at] != darker[(at + 1) % 8]);
            let count = darker.iter().filter(|darker| **darker).count();
            counts[if turns.count() <= 2 { count } else { 9 }] += 1.0;
        }
        for (fast, plain) in patterns(&plane, -0.05).into_iter().zip(counts) {
            assert!((fast.powi(2) * 180.0 - plain).abs() < 0.01);
        }
    }
}
