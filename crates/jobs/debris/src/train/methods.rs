//! Fits each method to some of the images.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use takt_learn::Progress;
use takt_learn::classes::{likeliest, softmax, temperature};
use takt_learn::dbn::{Dbn, Examples, Labelled, Recipe};
use takt_learn::validation::Fold;

use super::Training;
use super::gallery::Gallery;
use crate::augment::augmented;
use crate::discriminant::Discriminant;
use crate::model::{Bounds, NETWORK_SIDE};
use crate::texture::Texture;

/// The margins between what training saw and what is refused.
const CONTRAST_MARGIN: f64 = 0.5;
const SHARPNESS_MARGIN: f64 = 0.7;
const STRANGENESS_MARGIN: f64 = 1.4;
/// The learning curve is drawn on no more held-out images than this.
const CURVE_IMAGES: usize = 200;

pub fn discriminant(gallery: &Gallery, train: &[usize]) -> Discriminant {
    let specimens = train.iter().map(|&at| &gallery.specimens[at]);
    let examples = specimens.flat_map(|s| s.textures().map(|t| (&t.features[..], s.class)));
    Discriminant::fit(
        &Vec::from_iter(examples),
        gallery.classes.len(),
        train.len(),
    )
}

pub fn texture_logits(
    gallery: &Gallery,
    discriminant: &Discriminant,
    test: &[usize],
) -> Vec<Vec<f64>> {
    let logits = |&at: &usize| discriminant.logits(&gallery.specimens[at].texture.features);
    test.iter().map(logits).collect()
}

/// `held_out` are the discriminant's logits for each image, from folds that did not train on it.
pub fn bounds(gallery: &Gallery, held_out: &[Vec<f64>]) -> Bounds {
    let least = |class: Option<usize>, measure: fn(&Texture) -> f64| {
        let own = gallery
            .specimens
            .iter()
            .filter(|s| class.is_none_or(|c| c == s.class));
        own.flat_map(|s| s.textures())
            .map(measure)
            .fold(f64::MAX, f64::min)
    };
    let sharpness = |class| SHARPNESS_MARGIN * least(Some(class), Texture::sharpness);
    let strangeness = |class: usize| {
        let own = (gallery.specimens.iter().zip(held_out)).filter(|(s, _)| s.class == class);
        let mut distances: Vec<_> = own.map(|(_, l)| Discriminant::strangeness(l)).collect();
        distances.sort_by(f64::total_cmp);
        // One stray image among a hundred does not widen it.
        STRANGENESS_MARGIN * distances[(distances.len() * 99).div_ceil(100) - 1]
    };
    Bounds {
        least_contrast: CONTRAST_MARGIN * least(None, Texture::contrast),
        least_sharpness: (0..gallery.classes.len()).map(sharpness).collect(),
        most_strangeness: (0..gallery.classes.len()).map(strangeness).collect(),
    }
}

/// Training images, augmented afresh at each draw.
struct Augmenting<'a>(&'a Gallery, &'a [usize]);

impl Examples for Augmenting<'_> {
    fn draw(&self, random: &mut ChaCha8Rng, input: &mut [f32]) -> usize {
        let specimen = &self.0.specimens[self.1[random.random_range(0..self.1.len())]];
        input.copy_from_slice(&augmented(&specimen.small, random).levels);
        specimen.class
    }
}

pub fn network_inputs(gallery: &Gallery, places: &[usize]) -> Vec<f32> {
    let each = places
        .iter()
        .flat_map(|&at| &gallery.specimens[at].small.levels);
    each.copied().collect()
}

pub fn network(
    gallery: &Gallery,
    fold: &Fold,
    options: &Training,
    work: &str,
    progress: &dyn Progress,
) -> Dbn {
    let recipe = Recipe {
        inputs: NETWORK_SIDE * NETWORK_SIDE,
        hidden: options.layers.iter().map(|&units| units.into()).collect(),
        classes: gallery.classes.len(),
        dropout: 0.4,
        batch: 64,
        pretrain_batches: (options.batches as usize).div_ceil(10),
        pretrain_rate: 0.1,
        tune_batches: options.batches as usize,
        tune_rate: 0.0001,
        seed: 1,
    };
    let step = 1 + fold.test.len() / CURVE_IMAGES;
    let watched: Vec<_> = fold.test.iter().copied().step_by(step).collect();
    let held_out = Labelled {
        inputs: network_inputs(gallery, &watched),
        classes: gallery.classes_of(&watched),
    };
    Dbn::train(
        &recipe,
        &Augmenting(gallery, &fold.train),
        &held_out,
        work,
        progress,
    )
}

/// What a method made of each image, in a fold that did not train on it.
pub struct Outcome {
    pub found: Vec<usize>,
    pub temperature: f64,
    pub accuracy: f64,
    /// The mean probability of the class found, which should be near the accuracy.
    pub sureness: f64,
}

impl Outcome {
    pub fn of(logits: &[Vec<f64>], actual: &[usize]) -> Self {
        let (temperature, count) = (temperature(logits, actual), actual.len() as f64);
        let found: Vec<_> = logits.iter().map(|logits| likeliest(logits)).collect();
        let each = logits.iter().zip(&found);
        let sureness = each.map(|(logits, &class)| softmax(logits, temperature)[class]);
        Self {
            temperature,
            accuracy: found.iter().zip(actual).filter(|(a, b)| a == b).count() as f64 / count,
            sureness: sureness.sum::<f64>() / count,
            found,
        }
    }
}
