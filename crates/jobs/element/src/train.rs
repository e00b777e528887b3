//! `takt train element`: both methods, each tried on groups that it has not seen.

use std::path::PathBuf;

use takt_learn::lstm::{Design, Examples, Lstm, Targets};
use takt_learn::training::Schedule;
use takt_learn::validation::{folds_by_group, rmse};
use takt_learn::{Comparison, Failure, Plot, Progress, Report};
use takt_model::Draft;
use takt_pipeline::Job;
use takt_wire::Finding;

use crate::assay::Alloy;
use crate::curve::Curve;
use crate::files::Rig;
use crate::lines::Atlas;
use crate::model::{NETWORK_FILE, Parameters};
use crate::rule::{Analysis, Rule};
use crate::standards::{Standard, Standards};
use crate::windows::{SLICES, Windows};
use crate::{Element, Settings};

const FOLDS: usize = 5;
const FIGURES: [&str; 4] = [
    "right when forced (%)",
    "RMSE (wt%)",
    "unknown (%)",
    "wrongly ok",
];
const LISTED_LEFT_OUT: usize = 5;

/// Learn to check an alloy for one element, from XRF spectra of known content
#[derive(Clone, Debug, clap::Args)]
pub struct Training {
    /// The model folder to write
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// A table whose `file` column names the spectra, relative to the table
    #[arg(long, value_name = "TABLE")]
    pub labels: PathBuf,
    /// The column with the element's content, in wt%
    #[arg(long, value_name = "COLUMN")]
    pub target: String,
    /// The content at which a piece is rejected
    #[arg(long, value_name = "WT%")]
    pub limit: f64,
    /// The column that names each spectrum's heat or piece; validation keeps these apart
    #[arg(long, value_name = "COLUMN")]
    pub group: String,
    /// The element to check for, from Al to Sn
    #[arg(long, value_name = "SYMBOL")]
    pub element: String,
    /// The metal that most of the alloy is
    #[arg(long, value_name = "SYMBOL", default_value = "Fe")]
    pub base: String,
    /// Left out, both are compared and the better is kept
    #[arg(long)]
    pub method: Option<Method>,
    #[command(flatten)]
    pub rig: Rig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// Line families by non-negative least squares, calibrated to wt%
    Fit,
    /// The K-alpha windows of the main elements, as a sequence into an LSTM
    Lstm,
}

struct Trainer<'a> {
    atlas: &'a Atlas,
    alloy: &'a Alloy,
    rule: Rule,
}

/// What one set of standards teaches.
struct Learnt {
    curve: Curve,
    network: Option<(Windows, Lstm)>,
}

impl Learnt {
    fn analyse(&self, Standard { assay, fit, .. }: &Standard) -> Result<Analysis, Failure> {
        let classes = self
            .network
            .as_ref()
            .map(|(windows, lstm)| lstm.predict(&windows.read(assay, fit)));
        Ok(Analysis {
            assay: assay.clone(),
            estimate: self.curve.estimate(assay),
            probability: classes.transpose()?.map(|classes| classes[1].into()),
        })
    }
}

impl Trainer<'_> {
    fn learn(&self, standards: &[&Standard], method: Method) -> Result<Learnt, Failure> {
        let contents: Vec<_> = standards
            .iter()
            .map(|standard| (&standard.assay, standard.wt))
            .collect();
        let curve = Curve::learn(self.atlas, &contents)?;
        let network = (method == Method::Lstm)
            .then(|| self.network(standards))
            .transpose()?;
        Ok(Learnt { curve, network })
    }

    fn network(&self, standards: &[&Standard]) -> Result<(Windows, Lstm), Failure> {
        let fitted: Vec<_> = standards
            .iter()
            .map(|standard| (&standard.assay, &standard.fit))
            .collect();
        let windows = Windows::learn(self.atlas, self.alloy, &fitted);
        let sequences: Vec<f32> = fitted
            .iter()
            .flat_map(|(assay, fit)| windows.read(assay, fit))
            .collect();
        let classes: Vec<usize> = standards
            .iter()
            .map(|standard| usize::from(standard.wt >= self.rule.limit))
            .collect();
        let design = Design {
            steps: windows.steps(),
            features: SLICES,
            hidden: 16,
            attention: false,
            outputs: 2,
        };
        let examples = Examples {
            sequences: &sequences,
            targets: Targets::Classes(&classes),
        };
        let schedule = Schedule {
            epochs: 40,
            weight_decay: 1.0,
            ..Schedule::default()
        };
        Ok((
            windows,
            Lstm::train(design, examples, None, &schedule, &())?,
        ))
    }

    /// Each standard's analysis, by what the other groups teach.
    fn validate(
        &self,
        standards: &[Standard],
        method: Method,
        progress: &dyn Progress,
    ) -> Result<Vec<(Analysis, f64)>, Failure> {
        let groups: Vec<_> = standards.iter().map(|standard| &standard.group).collect();
        let folds = folds_by_group(&groups, FOLDS);
        if folds.is_empty() {
            return Err("all spectra are of one group, so none is left to validate on".into());
        }
        let mut tried = Vec::new();
        for (done, fold) in folds.iter().enumerate() {
            let taught: Vec<_> = fold.train.iter().map(|place| &standards[*place]).collect();
            let learnt = self.learn(&taught, method)?;
            for standard in fold.test.iter().map(|place| &standards[*place]) {
                tried.push((learnt.analyse(standard)?, standard.wt));
            }
            progress.report("cross-validating", done + 1, folds.len());
        }
        Ok(tried)
    }

    fn mistakes(&self, tried: &[(Analysis, f64)]) -> f64 {
        let wrong = |(analysis, wt): &&(Analysis, f64)| {
            (self.rule.score(analysis) >= 1.0) != (*wt >= self.rule.limit)
        };
        tried.iter().filter(wrong).count() as f64
    }

    fn figures(&self, tried: &[(Analysis, f64)]) -> [f64; FIGURES.len()] {
        let percent = 100.0 / tried.len() as f64;
        let (actual, estimated): (Vec<f64>, Vec<f64>) = estimates(tried).unzip();
        let found = |finding, from_wt: f64| {
            let matches = |(analysis, wt): &&(Analysis, f64)| {
                *wt >= from_wt && self.rule.verdict(analysis).verdict == finding
            };
            tried.iter().filter(matches).count() as f64
        };
        let classifies = tried
            .iter()
            .any(|(analysis, _)| analysis.probability.is_some());
        [
            100.0 - percent * self.mistakes(tried),
            if classifies {
                f64::NAN
            } else {
                rmse(&estimated, &actual)
            },
            percent * found(Finding::Unknown, 0.0),
            found(Finding::Ok, self.rule.limit),
        ]
    }
}

/// Each labelled content, with its estimate.
fn estimates(tried: &[(Analysis, f64)]) -> impl Iterator<Item = (f64, f64)> {
    tried
        .iter()
        .map(|(analysis, wt)| (*wt, analysis.estimate.wt.max(0.0)))
}

pub fn train(options: &Training, progress: &dyn Progress) -> Result<String, Failure> {
    let limit = options.limit;
    let settings = Settings {
        limit: Some(limit),
        ..Settings::default()
    };
    if let Some(mistake) = settings.mistakes().pop() {
        return Err(format!("--{mistake}").into());
    }
    Draft::check_place(&options.out)?;
    let atlas = Atlas::new(&options.element, &options.base)?;
    let Standards {
        usable,
        left_out,
        blank,
    } = Standards::read(options, &atlas, progress)?;
    let alloy = Alloy::spanning(
        &usable
            .iter()
            .map(|standard| &standard.assay)
            .collect::<Vec<_>>(),
    );
    let trainer = Trainer {
        atlas: &atlas,
        alloy: &alloy,
        rule: Rule::new(&atlas, limit, &settings),
    };

    let contents: Vec<f64> = usable.iter().map(|standard| standard.wt).collect();
    let count = contents.len() as f64;
    let above = contents.iter().filter(|wt| **wt >= limit).count() as f64;
    let straddle = 0.0 < above && above < count;
    if options.method == Some(Method::Lstm) && !straddle {
        return Err(format!(
            "the method lstm needs standards on both sides of the limit of {limit}"
        )
        .into());
    }
    let mut comparison = Comparison::new(&FIGURES);
    let mean = vec![contents.iter().sum::<f64>() / count; contents.len()];
    let commoner = 100.0 * above.max(count - above) / count;
    comparison.add(
        "baseline",
        &[commoner, rmse(&mean, &contents), f64::NAN, f64::NAN],
    );
    let by_fit = trainer.validate(&usable, Method::Fit, progress)?;
    comparison.add("fit", &trainer.figures(&by_fit));
    let mut method = options.method.unwrap_or(Method::Fit);
    if straddle && options.method != Some(Method::Fit) {
        let by_lstm = trainer.validate(&usable, Method::Lstm, progress)?;
        comparison.add("lstm", &trainer.figures(&by_lstm));
        // The fit carries over to other instruments, so the network must win by more than chance.
        let to_beat = trainer.mistakes(&by_fit);
        if trainer.mistakes(&by_lstm) < to_beat - 2.0 * to_beat.sqrt() {
            method = Method::Lstm;
        }
    }
    comparison.keep(if method == Method::Fit { "fit" } else { "lstm" });

    let Learnt { curve, network } = trainer.learn(&usable.iter().collect::<Vec<_>>(), method)?;
    let (windows, lstm) = network.unzip();
    let title = format!(
        "{} in {} alloy, limit {limit} wt%",
        atlas.element().symbol,
        atlas.base().symbol
    );
    let basis = format!("{count} spectra, cross-validated by {}", options.group);
    let report = report(&title, &basis, &comparison, &by_fit, limit, &left_out);
    let parameters = Parameters {
        limit,
        atlas,
        alloy,
        curve,
        blank,
        windows,
    };
    let mut draft = Draft::new(Element::NAME, &parameters)?
        .validation(&comparison)
        .report(report);
    if let Some(lstm) = lstm {
        draft = draft.file(NETWORK_FILE, lstm.to_onnx()?);
    }
    let version = draft.write(&options.out)?;

    let mut lines = vec![format!("{title}: {basis}"), comparison.to_string()];
    if !left_out.is_empty() {
        lines.push(format!(
            "Left out ({}; report.html lists them all):",
            left_out.len()
        ));
        lines.extend(left_out.into_iter().take(LISTED_LEFT_OUT));
    }
    lines.push(format!(
        "Wrote model {version} to {}",
        options.out.display()
    ));
    Ok(lines.join("\n"))
}

fn report(
    title: &str,
    basis: &str,
    comparison: &Comparison,
    by_fit: &[(Analysis, f64)],
    limit: f64,
    left_out: &[String],
) -> String {
    let plot = |title, up_to: f64| {
        let shown = estimates(by_fit).filter(|(wt, _)| *wt <= up_to);
        let plot = Plot::new(title, "labelled (wt%)", "estimated (wt%)");
        plot.scatter("spectra of unseen groups", shown)
            .diagonal()
            .level("limit", limit)
    };
    let mut report = Report::new(title);
    report.paragraph(basis).comparison(comparison);
    report.paragraph("The baseline always answers with the commoner class, and the mean content.");
    report
        .plot(&plot("The fit's estimates", 100.0))
        .plot(&plot("Near the limit", 2.5 * limit));
    if !left_out.is_empty() {
        let rows: Vec<_> = left_out.iter().map(|cause| [cause.clone()]).collect();
        report.table(&["left out"], &rows);
    }
    report.to_html()
}
