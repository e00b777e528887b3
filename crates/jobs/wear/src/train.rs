//! `takt train wear`: compares the methods on tools that they have not seen, and keeps the best.

mod corpus;
mod methods;
mod report;

use std::path::PathBuf;

use serde_json::json;
use takt_formats::Timing;
use takt_learn::validation::{Fold, folds_by_group};
use takt_learn::{Comparison, Failure, Progress};
use takt_model::Draft;
use takt_pipeline::Job;

use self::corpus::Corpus;
use self::methods::{Belief, Leaky, Outcome};
use self::report::Findings;
use crate::Wear;
use crate::model::{Estimator, Learned, NETWORK_FILE, Spread, flat_signals};

const MAX_FOLDS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Method {
    /// Band energies and statistics against the tool's first cut, with any context
    Features,
    /// A deep belief network on the raw signals
    Dbn,
}

/// Learn to estimate a tool's flank wear from its signals
#[derive(Clone, Debug, clap::Args)]
pub struct Training {
    /// The model folder to write
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// A table with a row for each cut, in each tool's order; its `file` column names the recording
    #[arg(long, value_name = "TABLE")]
    pub labels: PathBuf,
    /// The column of measured wear, in mm; it may have empty cells
    #[arg(long, value_name = "COLUMN")]
    pub target: String,
    /// The wear at which a tool is to be changed
    #[arg(long, value_name = "MM")]
    pub limit: f64,
    /// The column that tells one tool's life from another's
    #[arg(long, value_name = "COLUMN")]
    pub group: String,
    /// Columns that are also known in use, such as time in cut, feed and material
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub context: Vec<String>,
    /// The recordings' columns to use [default: all that look like sensors]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub signal: Vec<String>,
    /// The method to use [default: the one with the least error]
    #[arg(long)]
    pub method: Option<Method>,
    /// The batches for which the dbn is fine-tuned; each layer is pre-trained for a fifth as many
    #[arg(long, value_name = "N", default_value_t = 1500)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub batches: u32,
    /// Also measure the dbn as it was published: on one tool, with windows split at random (leaky)
    #[arg(long)]
    pub published_protocol: bool,
    #[command(flatten)]
    pub timing: Timing,
}

impl Training {
    fn check(&self) -> Result<(), Failure> {
        if !(self.limit.is_finite() && self.limit > 0.0) {
            return Err(format!("--limit ({}) must be above 0", self.limit).into());
        }
        let is_target = |name: &String| name.eq_ignore_ascii_case(&self.target);
        if self.context.iter().chain(&self.signal).any(is_target) {
            return Err(format!("{:?} is the target, and cannot be an input", self.target).into());
        }
        Ok(Draft::check_place(&self.out)?)
    }

    fn tries(&self, method: Method) -> bool {
        self.method.is_none_or(|chosen| chosen == method)
    }
}

/// The wear that the tools gained in a second, from their first measurements up to the limit.
fn wear_per_s(corpus: &Corpus, limit: f64) -> f64 {
    let (mut worn, mut seconds) = (0.0, 0.0);
    for tool in 0..corpus.tools.len() {
        let own = corpus.passes.iter().filter(|pass| pass.tool == tool);
        let mut measured = own.filter_map(|pass| Some((pass.wear?, pass.cutting_s)));
        let worn_out = measured.clone().find(|(wear, _)| *wear >= limit);
        let last = worn_out.or(measured.clone().next_back());
        if let Some((first, last)) = measured.next().zip(last) {
            worn += last.0 - first.0;
            seconds += last.1 - first.1;
        }
    }
    let longest_s = corpus
        .passes
        .iter()
        .map(|pass| pass.cutting_s)
        .fold(0.0, f64::max);
    if worn > 0.0 {
        worn / seconds
    } else {
        limit / longest_s
    }
}

pub fn run(options: &Training, progress: &dyn Progress) -> Result<String, Failure> {
    options.check()?;
    let (limit, batches) = (options.limit, options.batches as usize);
    let raw = options.tries(Method::Dbn) || options.published_protocol;
    let corpus = &Corpus::read(options, raw, progress)?;
    let tools: Vec<_> = corpus.passes.iter().map(|pass| pass.tool).collect();
    let folds = &folds_by_group(&tools, MAX_FOLDS);

    let mut comparison = Comparison::new(&["MAE", "AUROC", "accuracy"]);
    let mean = Outcome::of(corpus, folds, |fold| methods::mean(corpus, fold));
    comparison.add("mean", &[mean.mae(), f64::NAN, mean.accuracy(limit)]);
    let mut try_out = |name: &str, estimate: &mut dyn FnMut(&Fold) -> Vec<f64>| {
        let outcome = Outcome::of(corpus, folds, estimate);
        comparison.add(
            name,
            &[outcome.mae(), outcome.auroc(limit), outcome.accuracy(limit)],
        );
        outcome
    };
    let (mut sensors, mut features, mut dbn, mut beliefs) = (None, None, None, Vec::new());
    if options.tries(Method::Features) {
        if corpus
            .passes
            .iter()
            .any(|pass| pass.context.is_some() && pass.wear.is_some())
        {
            try_out("context alone", &mut |fold| {
                methods::context_alone(corpus, fold)
            });
            let alone = &mut |fold: &Fold| methods::features(corpus, fold, false);
            sensors = Some(try_out("sensors alone", alone));
        }
        features = Some(try_out("features", &mut |fold| {
            methods::features(corpus, fold, true)
        }));
    }
    if options.tries(Method::Dbn) {
        dbn = Some(try_out("dbn", &mut |fold| {
            let work = format!("dbn, fold {} of {}", beliefs.len() + 1, folds.len());
            let belief = Belief::fit(corpus, fold, limit, batches, &work, progress);
            beliefs.push_mut(belief).estimates(corpus, &fold.test)
        }));
    }
    let tried = [(Method::Features, features), (Method::Dbn, dbn)];
    let (method, outcome) = (tried.into_iter())
        .filter_map(|(method, outcome)| Some((method, outcome?)))
        .min_by(|a, b| a.1.mae().total_cmp(&b.1.mae()))
        .expect("a method is tried");

    let spread = |outcome: &Outcome| Spread::of(&outcome.pairs, limit);
    let (estimator, onnx) = match method {
        Method::Features => {
            comparison.keep("features");
            let spreads = [Some(&outcome), sensors.as_ref()]
                .into_iter()
                .flatten()
                .map(spread);
            let regressions = methods::regressions(corpus, &corpus.all(), true).into_iter();
            (
                Estimator::Features(regressions.zip(spreads).collect()),
                None,
            )
        }
        Method::Dbn => {
            comparison.keep("dbn");
            let (train, test) = (corpus.all(), Vec::new());
            let belief = Belief::fit(
                corpus,
                &Fold { train, test },
                limit,
                batches,
                "dbn",
                progress,
            );
            let onnx = belief.network.to_onnx();
            (Estimator::Dbn(belief.grades, spread(&outcome)), Some(onnx))
        }
    };
    let mut ever_flat = vec![false; corpus.framing.signals.len()];
    for pass in &corpus.passes {
        (ever_flat.iter_mut().zip(flat_signals(&pass.levels))).for_each(|(ever, now)| *ever |= now);
    }
    let learned = Learned {
        limit,
        group: options.group.clone(),
        context: corpus.context.clone(),
        timing: options.timing.clone(),
        framing: corpus.framing.clone(),
        gate: corpus.gate.clone(),
        lengths: corpus.lengths,
        ever_flat,
        wear_per_s: wear_per_s(corpus, limit),
        estimator,
    };
    let leaky =
        (options.published_protocol).then(|| Leaky::measure(corpus, limit, batches, progress));
    let findings = Findings {
        corpus,
        folds,
        learned: &learned,
        comparison: &comparison,
        outcome: &outcome,
        mean_error: mean.mae(),
        belief: beliefs.first(),
        leaky: leaky.as_ref().map(Option::as_ref),
    };
    let mut draft = Draft::new(Wear::NAME, &learned)?
        .validation(&json!({"methods": comparison, "published_protocol_leaky": leaky}))
        .report(findings.page());
    if let Some(onnx) = onnx {
        draft = draft.file(NETWORK_FILE, onnx);
    }
    let version = draft.write(&options.out)?;
    let out = options.out.display();
    Ok(format!(
        "{}\nWrote model {version} to {out}",
        findings.summary()
    ))
}
