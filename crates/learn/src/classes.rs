//! From a classifier's logits to probabilities, and a picture of how it sees its classes.

use nalgebra::DMatrix;

use crate::Plot;

/// The place of the largest value.
pub fn likeliest(logits: &[f64]) -> usize {
    let places = 0..logits.len();
    places
        .max_by(|&a, &b| logits[a].total_cmp(&logits[b]))
        .unwrap_or_default()
}

fn log_softmax(logits: &[f64], temperature: f64) -> impl Iterator<Item = f64> + Clone {
    let top = logits[likeliest(logits)];
    let lowered = logits.iter().map(move |logit| (logit - top) / temperature);
    let total = lowered.clone().map(f64::exp).sum::<f64>().ln();
    lowered.map(move |logit| logit - total)
}

/// A temperature above 1 makes the probabilities less sure.
pub fn softmax(logits: &[f64], temperature: f64) -> Vec<f64> {
    log_softmax(logits, temperature).map(f64::exp).collect()
}

pub fn cross_entropy(logits: &[f64], class: usize, temperature: f64) -> f64 {
    -(log_softmax(logits, temperature).nth(class)).unwrap_or(f64::NEG_INFINITY)
}

/// The temperature that best fits logits of examples that were not trained on.
///
/// One more example counts as mistaken, so a test without mistakes does not make for certainty.
pub fn temperature(logits: &[Vec<f64>], classes: &[usize]) -> f64 {
    let doubt = (logits.len() as f64 + 2.0).recip();
    let loss = |temperature: f64| -> f64 {
        let one = |(logits, &class): (&Vec<f64>, &usize)| {
            // The floor keeps one wrong label from deciding.
            let surprise = |class| cross_entropy(logits, class, temperature).min(20.0);
            let others = (0..logits.len()).filter(|other| *other != class);
            let rival = others.max_by(|&a, &b| logits[a].total_cmp(&logits[b]));
            surprise(class) + doubt * rival.map_or(0.0, surprise)
        };
        logits.iter().zip(classes).map(one).sum()
    };
    let tried = (-20..=100).map(|step| 1.1f64.powi(step));
    let losses = tried.map(|temperature| (loss(temperature), temperature));
    (losses.min_by(|a, b| a.0.total_cmp(&b.0))).map_or(1.0, |best| best.1)
}

/// Each example's place on the two directions in which the features vary most.
fn principal_components(features: &[Vec<f64>]) -> Vec<(f64, f64)> {
    let width = features.first().map_or(0, Vec::len);
    if width < 2 || features.iter().flatten().any(|value| !value.is_finite()) {
        return Vec::new();
    }
    let rows = DMatrix::from_fn(features.len(), width, |row, at| features[row][at]);
    let means = rows.row_mean();
    let centred = rows.map_with_location(|_, at, value| value - means[at]);
    let scatter = centred.transpose() * &centred;
    // Orthogonal iteration, from any two directions that are not special.
    let mut axes = DMatrix::from_fn(width, 2, |at, axis| ((at * (axis + 1)) as f64).cos());
    for _ in 0..50 {
        axes = (&scatter * axes).qr().q();
    }
    let places = centred * axes;
    places.row_iter().map(|row| (row[0], row[1])).collect()
}

/// A 2-D map of features, with a colour for each class.
pub fn map(
    title: &str,
    features: &[Vec<f64>],
    classes: &[usize],
    names: &[impl AsRef<str>],
) -> Plot {
    let places = principal_components(features);
    let empty = Plot::new(title, "first principal component", "second");
    (names.iter().enumerate()).fold(empty, |plot, (class, name)| {
        let own = places.iter().zip(classes).filter(|(_, own)| **own == class);
        plot.scatter(name.as_ref(), own.map(|(place, _)| *place))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_classifier_that_is_right_four_times_in_five_is_made_to_say_so() {
        let logits = vec![vec![30.0, 0.0]; 1000];
        let classes: Vec<_> = (0..1000).map(|at| usize::from(at % 5 == 0)).collect();
        let sureness = softmax(&logits[0], temperature(&logits, &classes))[0];
        assert!((sureness - 0.8).abs() < 0.015, "{sureness}");
    }

    #[test]
    fn a_few_examples_without_a_mistake_give_no_certainty() {
        let logits = vec![vec![300.0, 0.0]; 20];
        let sureness = softmax(&logits[0], temperature(&logits, &[0; 20]))[0];
        assert!((0.9..0.98).contains(&sureness), "{sureness}");
    }

    #[test]
    fn the_map_keeps_the_distances_of_points_that_lie_in_a_plane() {
        let point = |a: f64, b: f64| vec![0.6 * a + 9.0, b, 0.8 * a, 4.0];
        let places = principal_components(&[point(0.0, 0.0), point(4.0, 0.0), point(0.0, 3.0)]);
        let distance = (places[1].0 - places[2].0).hypot(places[1].1 - places[2].1);
        assert!((distance - 5.0).abs() < 1e-9);
    }
}
