//! Linear discriminant analysis: each class is a Gaussian, and all share one covariance.
//!
//! The same distances that name the class tell how unlike every class an image is.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

/// No feature counts as steadier than this.
const LEAST_DEVIATION: f64 = 0.005;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Discriminant {
    /// The rows of a lower triangle, which makes the scatter within a class round.
    whitening: Vec<Vec<f32>>,
    /// Each class's mean, whitened. `None` for a class that had no example.
    centres: Vec<Option<Vec<f64>>>,
}

impl Discriminant {
    /// `examples` are features with their classes, and stem from `images` different images.
    pub fn fit(examples: &[(&[f64], usize)], classes: usize, images: usize) -> Self {
        let features = examples[0].0.len();
        let mean = |class: usize| {
            let own = examples.iter().filter(|example| example.1 == class);
            let count = own.clone().count() as f64;
            let each = own.map(|example| DVector::from_column_slice(example.0) / count);
            each.reduce(|sum, share| sum + share)
        };
        let means: Vec<_> = (0..classes).map(mean).collect();
        let scatter = DMatrix::from_fn(features, examples.len(), |at, example| {
            let (features, class) = examples[example];
            means[class].as_ref().map_or(0.0, |m| features[at] - m[at])
        });
        let mut covariance = &scatter * scatter.transpose() / examples.len() as f64;
        // The fewer the images, the less their correlations are believed.
        let doubt = 0.02 + 20.0 / (images as f64 + 20.0);
        let variances = covariance.diagonal();
        covariance.set_diagonal(&variances.map(|v| v * (1.0 + doubt) + LEAST_DEVIATION.powi(2)));
        let factor = covariance.cholesky().expect("its diagonal was raised");
        let mut inverse = DMatrix::identity(features, features);
        factor.l().solve_lower_triangular_mut(&mut inverse);
        let row = |row: usize| (0..=row).map(|at| inverse[(row, at)] as f32).collect();
        let mut discriminant = Self {
            whitening: (0..features).map(row).collect(),
            centres: Vec::new(),
        };
        let centre = |mean: Option<DVector<f64>>| Some(discriminant.whitened(mean?.as_slice()));
        discriminant.centres = means.into_iter().map(centre).collect();
        discriminant
    }

    pub fn whitened(&self, features: &[f64]) -> Vec<f64> {
        let dot = |row: &Vec<f32>| {
            row.iter()
                .zip(features)
                .map(|(&w, f)| f64::from(w) * f)
                .sum()
        };
        self.whitening.iter().map(dot).collect()
    }

    /// Each class's log-likelihood, but for a constant: half the squared distance, negated.
    pub fn logits(&self, features: &[f64]) -> Vec<f64> {
        let point = self.whitened(features);
        let squared = |centre: &Vec<f64>| -> f64 {
            let offsets = centre.iter().zip(&point).map(|(c, p)| (c - p).powi(2));
            offsets.sum()
        };
        let logit = |centre: &Option<Vec<f64>>| -0.5 * centre.as_ref().map_or(1e9, squared);
        self.centres.iter().map(logit).collect()
    }

    /// The Mahalanobis distance to the nearest class, from [`Self::logits`].
    pub fn strangeness(logits: &[f64]) -> f64 {
        (-2.0 * logits.iter().copied().fold(f64::MIN, f64::max)).sqrt()
    }
}
