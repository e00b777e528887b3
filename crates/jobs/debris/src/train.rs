//! `takt train debris`: compares the methods on images that they have not seen, and keeps the best.

mod gallery;
mod methods;
mod report;

use std::path::PathBuf;

use serde_json::json;
use takt_learn::validation::Fold;
use takt_learn::{Comparison, Failure, Progress};
use takt_model::Draft;
use takt_pipeline::Job;

use self::gallery::Gallery;
use self::methods::Outcome;
use self::report::Findings;
use crate::Debris;
use crate::model::{Learned, Method, NETWORK_FILE, TEXTURE_FILE};

/// Learn to name the wear in images of debris
#[derive(Clone, Debug, clap::Args)]
pub struct Training {
    /// The model folder to write
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// A table whose `file` column names the images, relative to the table
    #[arg(long, value_name = "TABLE")]
    pub labels: PathBuf,
    /// The column of classes; a row with an empty cell is left out
    #[arg(long, value_name = "COLUMN")]
    pub target: String,
    /// The column that tells apart slides or oil samples, which validation never splits
    #[arg(long, value_name = "COLUMN")]
    pub group: Option<String>,
    /// The class that raises no alarm [default: `normal`, if there is one]
    #[arg(long, value_name = "CLASS")]
    pub normal: Option<String>,
    /// The method to use [default: the more accurate]
    #[arg(long)]
    pub method: Option<Method>,
    /// The batches for which the dbn is fine-tuned; each layer is pre-trained for a tenth as many
    #[arg(long, value_name = "N", default_value_t = 300)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub batches: u32,
    /// The units in each of the dbn's hidden layers
    #[arg(
        long,
        value_name = "UNITS",
        value_delimiter = ',',
        default_value = "2000,1000,100"
    )]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=8000))]
    pub layers: Vec<u16>,
}

/// The accuracy of always naming the class that is commonest in training.
fn commonest_class(gallery: &Gallery, actual: &[usize]) -> f64 {
    let found = gallery.held_out(|_, Fold { train, test }| {
        let count = |class: &usize| train.iter().filter(|&&at| actual[at] == *class).count();
        vec![(0..gallery.classes.len()).max_by_key(count); test.len()]
    });
    let right = found.iter().zip(actual).filter(|(a, b)| **a == Some(**b));
    right.count() as f64 / actual.len() as f64
}

pub fn run(options: &Training, progress: &dyn Progress) -> Result<String, Failure> {
    Draft::check_place(&options.out)?;
    let gallery = &Gallery::read(options, progress)?;
    let (all, folds) = (gallery.all(), gallery.folds.len());
    let actual = gallery.classes_of(&all);
    let tries = |method| options.method.is_none_or(|chosen| chosen == method);

    // The discriminant is fitted for either method, since it also tells which images are alien.
    let texture_logits = gallery.held_out(|_, fold| {
        methods::texture_logits(
            gallery,
            &methods::discriminant(gallery, &fold.train),
            &fold.test,
        )
    });
    let (mut tried, mut first_network) = (Vec::new(), None);
    if tries(Method::Dbn) {
        let logits = gallery.held_out(|number, fold| {
            let work = format!("dbn, fold {} of {folds}", number + 1);
            let network = methods::network(gallery, fold, options, &work, progress);
            let logits = network.logits(&methods::network_inputs(gallery, &fold.test));
            first_network.get_or_insert(network);
            logits
        });
        tried.push((Method::Dbn, "dbn", Outcome::of(&logits, &actual)));
    }
    if tries(Method::Texture) {
        tried.push((
            Method::Texture,
            "texture",
            Outcome::of(&texture_logits, &actual),
        ));
    }
    let mut comparison = Comparison::new(&["accuracy", "mean probability"]);
    let baseline = commonest_class(gallery, &actual);
    comparison.add("commonest class", &[baseline, f64::NAN]);
    for (_, name, outcome) in &tried {
        comparison.add(name, &[outcome.accuracy, outcome.sureness]);
    }
    let best = tried
        .iter()
        .max_by(|a, b| a.2.accuracy.total_cmp(&b.2.accuracy));
    let (method, name, outcome) = best.expect("a method is tried");
    comparison.keep(name);

    let learned = Learned {
        method: *method,
        classes: gallery.classes.clone(),
        normal: gallery.normal,
        temperature: outcome.temperature,
        bounds: methods::bounds(gallery, &texture_logits),
    };
    let findings = Findings {
        gallery,
        group: options.group.as_deref(),
        comparison: &comparison,
        outcome,
        baseline,
        texture: tries(Method::Texture),
        network: first_network.as_ref(),
    };
    let mut draft = Draft::new(Debris::NAME, &learned)?
        .validation(&json!({"methods": comparison, "confusion": findings.confusion()}))
        .file(
            TEXTURE_FILE,
            serde_json::to_vec(&methods::discriminant(gallery, &all))?,
        )
        .report(findings.page());
    if *method == Method::Dbn {
        let (train, test) = (all, Vec::new());
        let network = methods::network(gallery, &Fold { train, test }, options, "dbn", progress);
        draft = draft.file(NETWORK_FILE, network.to_onnx());
    }
    let version = draft.write(&options.out)?;
    let out = options.out.display();
    Ok(format!(
        "{}\nWrote model {version} to {out}",
        findings.summary()
    ))
}
