//! The image, for an alarm.

use takt_formats::image;
use takt_wire::{Evidence, Image};

use crate::plane::Plane;

/// As text it takes a third more, which a decision still has room for.
const MAX_PNG_BYTES: usize = 90 * 1024;

/// A grainy image does not compress, and is reduced until it fits.
pub fn of(width: u32, height: u32, pixels: Vec<u8>) -> Option<Evidence> {
    let plane = Plane::of(width, height, &pixels)?;
    let mut image = Image {
        width,
        height,
        pixels,
        ..Image::default()
    };
    loop {
        let image_png = image::to_png(&image).ok()?;
        if image_png.len() <= MAX_PNG_BYTES {
            return Some(Evidence {
                image_png,
                ..Evidence::default()
            });
        }
        let [width, height] = [image.width, image.height].map(|side| (side * 2 / 3).max(1));
        let levels = plane.resized(width as usize, height as usize).levels;
        image.pixels = levels.iter().map(|level| level.round() as u8).collect();
        (image.width, image.height) = (width, height);
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_largest_and_grainiest_image_still_fits() {
        let (side, mut rng) = (image::MAX_SIDE, ChaCha8Rng::seed_from_u64(1));
        let noise = (0..side * side).map(|_| rng.random()).collect();
        let png = of(side, side, noise).unwrap().image_png;
        assert!(png.len() <= MAX_PNG_BYTES);
        assert!(image::decode(&png).unwrap().width >= side / 2);
    }
}
