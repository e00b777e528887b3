//! Other ways in which the same slide might have lain under the camera.

use std::f32::consts::{FRAC_PI_2, TAU};

use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use crate::plane::Plane;

const MAX_SHIFT: f32 = 0.1;
const MAX_CONTRAST: f32 = 1.3;

/// A flattened picture, shifted, rotated, flipped and changed in contrast.
pub fn augmented(plane: &Plane, random: &mut ChaCha8Rng) -> Plane {
    // A quarter turn and a shift by whole pixels leave the picture as sharp as it was.
    let sharp = random.random();
    let (sin, cos) = if sharp {
        (FRAC_PI_2 * f32::from(random.random_range(0..4u8))).sin_cos()
    } else {
        random.random_range(0.0..TAU).sin_cos()
    };
    let flip = if random.random() { -1.0 } else { 1.0 };
    let contrast = MAX_CONTRAST.powf(random.random_range(-1.0..1.0));
    let middle = [plane.width, plane.height].map(|side| (side / 2) as f32);
    let shifted =
        middle.map(|at| (at * (1.0 + 2.0 * MAX_SHIFT * random.random_range(-1.0..1.0))).round());
    Plane::from_fn(plane.width, plane.height, |x, y| {
        let (x, y) = (flip * (x as f32 - middle[0]), y as f32 - middle[1]);
        contrast
            * plane.at(
                shifted[0] + x * cos - y * sin,
                shifted[1] + x * sin + y * cos,
            )
    })
}
