//! Folds that keep what is tested apart from what is trained on, and the figures measured on them.
//!
//! A figure that its data cannot give, such as the AUROC of a single class, is NaN.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

/// The places of examples, in rising order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fold {
    pub train: Vec<usize>,
    pub test: Vec<usize>,
}

/// At most `folds` folds of about equal size. Each example is tested once, and never by a fold that
/// trains on its group. There are none if there is only one group.
pub fn folds_by_group<G: Ord>(groups: &[G], folds: usize) -> Vec<Fold> {
    let mut members: BTreeMap<&G, Vec<usize>> = BTreeMap::new();
    for (example, group) in groups.iter().enumerate() {
        members.entry(group).or_default().push(example);
    }
    let mut members: Vec<Vec<usize>> = members.into_values().collect();
    members.sort_by_key(|examples| (Reverse(examples.len()), examples[0]));
    let mut tests = vec![Vec::new(); folds.min(members.len())];
    if tests.len() < 2 {
        return Vec::new();
    }
    for examples in members {
        let smallest = tests.iter_mut().min_by_key(|test| test.len());
        smallest.expect("there are folds").extend(examples);
    }
    let complete = |mut test: Vec<usize>| {
        test.sort_unstable();
        let others = (0..groups.len()).filter(|example| test.binary_search(example).is_err());
        Fold {
            train: others.collect(),
            test,
        }
    };
    tests.into_iter().map(complete).collect()
}

/// The chance that a positive example scores higher than a negative one. Ties count half.
pub fn auroc(scores: &[f64], positive: &[bool]) -> f64 {
    assert_eq!(scores.len(), positive.len());
    if scores.iter().any(|score| score.is_nan()) {
        return f64::NAN;
    }
    let mut ranked: Vec<(f64, bool)> = scores
        .iter()
        .copied()
        .zip(positive.iter().copied())
        .collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut wins, mut positives, mut negatives) = (0.0, 0.0, 0.0);
    for tie in ranked.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tie.iter().filter(|(_, positive)| *positive).count() as f64;
        let tied_negatives = tie.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        positives += tied_positives;
        negatives += tied_negatives;
    }
    wins / (positives * negatives)
}

pub fn mae(predicted: &[f64], actual: &[f64]) -> f64 {
    mean_of_errors(predicted, actual, f64::abs)
}

pub fn rmse(predicted: &[f64], actual: &[f64]) -> f64 {
    mean_of_errors(predicted, actual, |error| error * error).sqrt()
}

fn mean_of_errors(predicted: &[f64], actual: &[f64], weigh: impl Fn(f64) -> f64) -> f64 {
    assert_eq!(predicted.len(), actual.len());
    let errors = predicted.iter().zip(actual).map(|(p, a)| weigh(p - a));
    errors.sum::<f64>() / actual.len() as f64
}

/// How often each class was taken for each.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Confusion {
    pub classes: Vec<String>,
    /// `counts[actual][predicted]`
    pub counts: Vec<Vec<usize>>,
}

impl Confusion {
    /// Classes are given by their places in `classes`.
    pub fn new(classes: &[impl AsRef<str>], predicted: &[usize], actual: &[usize]) -> Self {
        assert_eq!(predicted.len(), actual.len());
        let mut counts = vec![vec![0; classes.len()]; classes.len()];
        for (predicted, actual) in predicted.iter().zip(actual) {
            counts[*actual][*predicted] += 1;
        }
        let classes = classes.iter().map(|class| class.as_ref().into()).collect();
        Self { classes, counts }
    }

    pub fn accuracy(&self) -> f64 {
        let right: usize = self
            .counts
            .iter()
            .enumerate()
            .map(|(class, row)| row[class])
            .sum();
        right as f64 / self.counts.iter().flatten().sum::<usize>() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_group_is_on_both_sides_of_a_fold() {
        let groups = ["a", "b", "a", "c", "d", "c", "a", "e"];
        let folds = folds_by_group(&groups, 3);
        let mut tested: Vec<usize> = folds.iter().flat_map(|fold| fold.test.clone()).collect();
        tested.sort_unstable();
        assert_eq!(tested, (0..8).collect::<Vec<_>>());
        for Fold { train, test } in &folds {
            assert_eq!(train.len() + test.len(), 8);
            assert!(
                train
                    .iter()
                    .all(|a| test.iter().all(|b| groups[*a] != groups[*b]))
            );
        }
        assert_eq!(folds_by_group(&groups, 9).len(), 5);
        assert_eq!(folds_by_group(&[1, 1], 3), []);
    }

    #[test]
    fn figures_match_their_definitions() {
        assert_eq!(
            auroc(&[0.1, 0.4, 0.4, 0.8], &[false, false, true, true]),
            0.875
        );
        assert!(auroc(&[0.1, 0.4], &[true, true]).is_nan());
        assert_eq!(mae(&[1.0, -7.0], &[0.0, 0.0]), 4.0);
        assert_eq!(rmse(&[1.0, -7.0], &[0.0, 0.0]), 5.0);
        let confusion = Confusion::new(&["normal", "worn"], &[0, 1, 1, 1], &[0, 0, 1, 1]);
        assert_eq!(confusion.counts, [[1, 1], [0, 2]]);
        assert_eq!(confusion.accuracy(), 0.75);
    }
}
