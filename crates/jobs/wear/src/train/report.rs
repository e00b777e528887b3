//! What training says on the terminal and in `report.html`.

use takt_learn::validation::{Confusion, Fold};
use takt_learn::{Comparison, Plot, Report, classes};

use super::corpus::Corpus;
use super::methods::{self, Belief, Leaky, Outcome};
use crate::belief::GRADES;
use crate::context::Role;
use crate::model::{Estimator, Learned};
use crate::regress::Regression;

const STATES: [&str; 2] = ["normal", "worn"];
const MAX_DRAWN_TOOLS: usize = 12;

pub struct Findings<'a> {
    pub corpus: &'a Corpus,
    pub folds: &'a [Fold],
    pub learned: &'a Learned,
    pub comparison: &'a Comparison,
    /// That of the kept method.
    pub outcome: &'a Outcome,
    /// The MAE of always giving the mean.
    pub mean_error: f64,
    /// The first fold's network, if the dbn was tried.
    pub belief: Option<&'a Belief>,
    /// If the published protocol was asked for, what it gave.
    pub leaky: Option<Option<&'a Leaky>>,
}

impl Findings<'_> {
    fn introduction(&self) -> String {
        let Corpus {
            passes,
            tools,
            framing,
            ..
        } = self.corpus;
        let signals: Vec<_> = framing.signals.iter().map(|s| &s.name[..]).collect();
        format!(
            "{} cuts of {} tools, {} with measured wear. Signals: {}.\n\
             Cross-validated in {} folds, each on tools that it was not trained on. \
             AUROC and accuracy are for the limit of {} mm.",
            passes.len(),
            tools.len(),
            self.outcome.pairs.len(),
            signals.join(", "),
            self.folds.len(),
            self.learned.limit,
        )
    }

    fn notes(&self) -> Vec<String> {
        let age = self
            .corpus
            .context
            .iter()
            .find(|column| column.role == Role::Age);
        let mut notes =
            Vec::from_iter(age.map(|age| format!("{} is taken as the tool's age.", age.name)));
        if let left_out @ [first, ..] = &self.corpus.left_out[..] {
            let count = left_out.len();
            notes.push(format!(
                "Recordings left out for too little cutting: {count}, the first being {first}."
            ));
        }
        if self.outcome.mae() >= self.mean_error {
            notes.push("Warning: this model is no better than always giving the mean.".into());
        }
        if self
            .outcome
            .pairs
            .iter()
            .all(|pair| pair.1 < self.learned.limit)
        {
            notes.push("Warning: no measured wear reaches the limit. Are both in mm?".into());
        }
        let impossible = "The published protocol needs a tool on both sides of the limit.";
        notes.extend(
            self.leaky
                .map(|leaky| leaky.map_or(impossible.into(), Leaky::to_string)),
        );
        notes
    }

    pub fn summary(&self) -> String {
        let notes: String = self.notes().into_iter().map(|note| note + "\n").collect();
        format!("{}\n\n{}\n\n{notes}", self.introduction(), self.comparison)
            .trim_end()
            .into()
    }

    pub fn page(&self) -> String {
        let (pairs, limit) = (&self.outcome.pairs, self.learned.limit);
        let mut report = Report::new("Tool wear");
        report
            .paragraph(&self.introduction())
            .comparison(self.comparison);
        for note in self.notes() {
            report.paragraph(&note);
        }
        let state = |wear: f64| usize::from(wear >= limit);
        let (found, actual): (Vec<_>, Vec<_>) =
            pairs.iter().map(|p| (state(p.0), state(p.1))).unzip();
        let agreement = Plot::new(
            "Estimates for unseen tools",
            "measured (mm)",
            "estimated (mm)",
        )
        .scatter("", pairs.iter().map(|&(estimate, wear)| (wear, estimate)));
        (report.heading("Confusion matrix"))
            .confusion(&Confusion::new(&STATES, &found, &actual))
            .plot(&agreement.diagonal().level("limit", limit))
            .plot(&self.lives());
        if let Estimator::Features(regressions) = &self.learned.estimator {
            self.describe_features(&mut report, &regressions[0].0);
        }
        if let Some(Belief {
            network, held_out, ..
        }) = self.belief
        {
            let lowest = [0.0].into_iter().chain(GRADES);
            let grades: Vec<_> = lowest
                .map(|share| format!("from {:.2} mm", share * limit))
                .collect();
            let (title, features) = (
                "Map of the last hidden layer, on unseen tools",
                network.features(&held_out.inputs),
            );
            (report.heading("The deep belief network, in the first fold"))
                .plot(&network.learning_curve("Learning curve"))
                .plot(&classes::map(title, &features, &held_out.classes, &grades));
        }
        report.to_html()
    }

    fn lives(&self) -> Plot {
        let plot = Plot::new("Each tool's estimate over its life", "cut", "wear (mm)");
        let tools = self.corpus.tools.iter().enumerate().take(MAX_DRAWN_TOOLS);
        let lives = tools.fold(plot, |plot, (tool, name)| {
            let each = self.corpus.passes.iter().zip(&self.outcome.estimates);
            let own = each
                .filter(|(pass, _)| pass.tool == tool)
                .map(|(_, &estimate)| estimate);
            plot.line(name, (1..).map(f64::from).zip(own))
        });
        lives.level("limit", self.learned.limit)
    }

    /// The error when each fold trains on only some of its tools.
    fn learning_curve(&self) -> Plot {
        let corpus = self.corpus;
        let tools = |fold: &Fold| {
            Vec::from_iter(
                fold.train
                    .iter()
                    .filter(|&&at| corpus.passes[at].first == at)
                    .copied(),
            )
        };
        let most = self
            .folds
            .iter()
            .map(|fold| tools(fold).len())
            .min()
            .unwrap_or(1);
        let mut counts = vec![most.div_ceil(4), most.div_ceil(2), most];
        counts.dedup();
        let error = |count: usize| {
            let outcome = Outcome::of(corpus, self.folds, |fold| {
                let (mut fewer, firsts) = (fold.clone(), &tools(fold)[..count]);
                fewer
                    .train
                    .retain(|&at| firsts.contains(&corpus.passes[at].first));
                methods::features(corpus, &fewer, true)
            });
            (count as f64, outcome.mae())
        };
        Plot::new(
            "Learning curve",
            "tools trained on",
            "MAE on unseen tools (mm)",
        )
        .line("features", counts.into_iter().map(error))
        .level("mean", self.mean_error)
    }

    fn describe_features(&self, report: &mut Report, regression: &Regression) {
        let cuts = self.corpus.measured(&self.corpus.all());
        let worn = |wear: f64| usize::from(wear >= self.learned.limit);
        let seen = cuts
            .iter()
            .filter_map(|cut| Some((regression.shares(cut.evidence)?, worn(cut.wear))));
        let (shares, states): (Vec<_>, Vec<_>) = seen.unzip();
        let mut reliance: Vec<_> = regression.reliance().into_iter().enumerate().collect();
        reliance.sort_by(|a, b| b.1.total_cmp(&a.1));
        let row = |&(at, weight): &(usize, f64)| {
            [self.corpus.framing.measure_name(at), format!("{weight:.4}")]
        };
        let rows: Vec<_> = reliance.iter().take(8).map(row).collect();
        let title = "Map of the weighted features, on the training cuts";
        (report.heading("The features"))
            .plot(&self.learning_curve())
            .plot(&classes::map(title, &shares, &states, &STATES))
            .table(&["measure", "mm for each standard deviation"], &rows);
    }
}
