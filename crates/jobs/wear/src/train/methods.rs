//! The methods and the baselines, each fitted to some tools and tried on the others.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use serde::Serialize;
use takt_learn::Progress;
use takt_learn::classes::likeliest;
use takt_learn::dbn::{Dbn, Labelled, Recipe};
use takt_learn::validation::{Fold, auroc, mae};

use super::corpus::Corpus;
use crate::belief::{GRADES, Grades};
use crate::quantile;
use crate::regress::{Curve, Regression};

/// The learning curve is drawn on no more held-out windows than this.
const CURVE_WINDOWS: usize = 300;

/// An estimate for each pass, made without its tool.
pub struct Outcome {
    pub estimates: Vec<f64>,
    /// For each pass whose wear was measured: the estimate, and that wear.
    pub pairs: Vec<(f64, f64)>,
}

impl Outcome {
    /// `estimate` gives a fold's estimates for its test passes. As in use, they never fall.
    pub fn of(
        corpus: &Corpus,
        folds: &[Fold],
        mut estimate: impl FnMut(&Fold) -> Vec<f64>,
    ) -> Self {
        let mut estimates = vec![0.0; corpus.passes.len()];
        let mut highest = vec![0f64; corpus.tools.len()];
        for fold in folds {
            for (&at, estimate) in fold.test.iter().zip(estimate(fold)) {
                let highest = &mut highest[corpus.passes[at].tool];
                *highest = highest.max(estimate);
                estimates[at] = *highest;
            }
        }
        let each = estimates.iter().zip(&corpus.passes);
        let pairs = each.filter_map(|(&estimate, pass)| Some((estimate, pass.wear?)));
        Self {
            pairs: pairs.collect(),
            estimates,
        }
    }

    pub fn mae(&self) -> f64 {
        let (estimates, wear): (Vec<_>, Vec<_>) = self.pairs.iter().copied().unzip();
        mae(&estimates, &wear)
    }

    /// How well the estimates rank worn tools above the others.
    pub fn auroc(&self, limit: f64) -> f64 {
        let pairs = self
            .pairs
            .iter()
            .map(|&(estimate, wear)| (estimate, wear >= limit));
        let (estimates, worn): (Vec<_>, Vec<_>) = pairs.unzip();
        auroc(&estimates, &worn)
    }

    /// The share of passes that are put on the right side of the limit.
    pub fn accuracy(&self, limit: f64) -> f64 {
        let right = |pair: &&(f64, f64)| (pair.0 >= limit) == (pair.1 >= limit);
        self.pairs.iter().filter(right).count() as f64 / self.pairs.len() as f64
    }
}

fn mean_wear(corpus: &Corpus, passes: &[usize]) -> f64 {
    let cuts = corpus.measured(passes);
    cuts.iter().map(|cut| cut.wear).sum::<f64>() / cuts.len() as f64
}

pub fn mean(corpus: &Corpus, fold: &Fold) -> Vec<f64> {
    vec![mean_wear(corpus, &fold.train); fold.test.len()]
}

pub fn context_alone(corpus: &Corpus, fold: &Fold) -> Vec<f64> {
    let curve = Curve::fit(&corpus.measured(&fold.train));
    let mean = mean_wear(corpus, &fold.train);
    let estimate = |at: usize| Some(curve.as_ref()?.at(corpus.passes[at].context.as_ref()?));
    (fold.test.iter().map(|&at| estimate(at).unwrap_or(mean))).collect()
}

/// The regression with context, if that is wanted and known, and then the one without.
pub fn regressions(corpus: &Corpus, passes: &[usize], with_context: bool) -> Vec<Regression> {
    let cuts = corpus.measured(passes);
    let curve = with_context.then(|| Curve::fit(&cuts)).flatten();
    let curves = curve.map(Some).into_iter().chain([None]);
    curves.map(|curve| Regression::fit(&cuts, curve)).collect()
}

pub fn features(corpus: &Corpus, fold: &Fold, with_context: bool) -> Vec<f64> {
    let regressions = regressions(corpus, &fold.train, with_context);
    let estimate = |&at: &usize| {
        let estimate = (regressions.iter()).find_map(|r| r.estimate(corpus.evidence(at)));
        estimate.expect("the last regression needs no context")
    };
    fold.test.iter().map(estimate).collect()
}

/// A trained network.
pub struct Belief {
    pub grades: Grades,
    pub network: Dbn,
    /// Some stretches of the tools that it was not trained on.
    pub held_out: Labelled,
}

impl Belief {
    pub fn fit(
        corpus: &Corpus,
        fold: &Fold,
        limit: f64,
        batches: usize,
        work: &str,
        progress: &dyn Progress,
    ) -> Self {
        let borders = GRADES.map(|share| share * limit);
        let (windows, held_out) = (corpus.windows(&fold.train), corpus.windows(&fold.test));
        let grades = Grades::learn(&windows, &borders);
        let step = 1 + held_out.len() / CURVE_WINDOWS;
        let held_out = grades.examples(
            &Vec::from_iter(held_out.into_iter().step_by(step)),
            &borders,
        );
        let examples = grades.examples(&windows, &borders);
        Self {
            network: Dbn::train(
                &grades.recipe(batches),
                &examples,
                &held_out,
                work,
                progress,
            ),
            grades,
            held_out,
        }
    }

    pub fn estimates(&self, corpus: &Corpus, passes: &[usize]) -> Vec<f64> {
        let seen = |window| {
            let logits = self.network.logits(&self.grades.inputs(window));
            self.grades.wear(logits.concat())
        };
        let estimate = |&at: &usize| quantile(corpus.passes[at].windows.iter().map(seen), 0.5);
        passes.iter().map(estimate).collect()
    }
}

/// Accuracies at telling worn from normal under the published protocol. Stretches of one recording
/// are on both sides of its split, so they say nothing of a tool that was not trained on.
#[derive(Debug, Serialize)]
pub struct Leaky {
    pub tool: String,
    pub commoner_class: f64,
    pub with_pretraining: f64,
    pub without_pretraining: f64,
}

impl Leaky {
    /// Takes the tool whose life is most evenly on both sides of the limit, and tests on a random
    /// fifth of its stretches. `None` if no tool passes the limit.
    pub fn measure(
        corpus: &Corpus,
        limit: f64,
        batches: usize,
        progress: &dyn Progress,
    ) -> Option<Self> {
        let life = |tool: usize| {
            let own = corpus
                .all()
                .into_iter()
                .filter(|&at| corpus.passes[at].tool == tool);
            let windows = corpus.windows(&Vec::from_iter(own));
            let worn = windows.iter().filter(|window| window.1 >= limit).count();
            (worn.min(windows.len() - worn), tool, windows)
        };
        let evenest = (0..corpus.tools.len()).map(life).max_by_key(|life| life.0);
        let (rarer, tool, windows) = evenest.filter(|life| life.0 > 0)?;
        let grades = Grades::learn(&windows, &[limit]);
        let (all, recipe) = (grades.examples(&windows, &[limit]), grades.recipe(batches));
        let mut examples: Vec<_> = all.inputs.chunks(recipe.inputs).zip(all.classes).collect();
        examples.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
        let gather = |examples: &[(&[f32], usize)]| Labelled {
            inputs: examples
                .iter()
                .flat_map(|example| example.0)
                .copied()
                .collect(),
            classes: examples.iter().map(|example| example.1).collect(),
        };
        let (test, train) = examples.split_at(examples.len() / 5);
        let (test, train) = (gather(test), gather(train));
        let accuracy = |pretrain_batches| {
            let recipe = Recipe {
                pretrain_batches,
                ..recipe.clone()
            };
            let work = "the published protocol";
            let network = Dbn::train(&recipe, &train, &Labelled::default(), work, progress);
            let found = network.logits(&test.inputs).into_iter().zip(&test.classes);
            let right = found.filter(|(logits, class)| likeliest(logits) == **class);
            right.count() as f64 / test.classes.len() as f64
        };
        Some(Self {
            tool: corpus.tools[tool].clone(),
            commoner_class: 1.0 - rarer as f64 / windows.len() as f64,
            with_pretraining: accuracy(recipe.pretrain_batches),
            without_pretraining: accuracy(0),
        })
    }
}

impl std::fmt::Display for Leaky {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let accuracies = [
            self.with_pretraining,
            self.without_pretraining,
            self.commoner_class,
        ];
        let [with, without, commoner] = accuracies.map(|share| 100.0 * share);
        write!(
            formatter,
            "The published protocol, on tool {} alone with its windows split at random: the dbn is \
             right on {with:.1}% with pre-training and {without:.1}% without, and the commoner class \
             is {commoner:.1}%. These figures leak, and say nothing of a new tool.",
            self.tool
        )
    }
}
