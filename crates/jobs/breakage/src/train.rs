//! `takt train breakage`.

use std::path::PathBuf;

use takt_formats::{Recording, Timing};
use takt_learn::training::Curve;
use takt_learn::{Comparison, Failure, Progress};
use takt_model::Draft;
use takt_pipeline::Job;
use takt_wire::{Samples, time};

use crate::Breakage;
use crate::examples::{self, Examples};
use crate::forecast::{self, Forecaster};
use crate::model::{Method, Model, NETWORK_FILE, Slot};
use crate::piece::News;
use crate::reference::Key;
use crate::report;
use crate::settings::{Running, Tags};
use crate::statistics::median;
use crate::teach::{Lesson, MIN_EXAMPLES, MIN_SAMPLES};
use crate::validate::Validation;

/// By this share a file's rate may differ from the others'.
const RATE_TOLERANCE: f64 = 0.1;
const MAX_FOLDS: usize = 10;

/// Learns each operation's reference and limits from recordings of good cycles
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Training {
    /// The model folder to write
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    /// The columns to watch, such as the spindle's load
    #[arg(long, value_name = "COLUMN", value_delimiter = ',', required = true)]
    pub signal: Vec<String>,
    /// The column with the number of the tool in use. Without it, a recording is one operation
    #[arg(long, value_name = "COLUMN")]
    pub tool_column: Option<String>,
    /// In place of a tool column: the column with the executing block of G-code
    #[arg(long, value_name = "COLUMN", conflicts_with = "tool_column")]
    pub program_column: Option<String>,
    /// A column and its value while the machine runs, such as execution=ACTIVE
    #[arg(long, value_name = "COLUMN=VALUE")]
    pub running: Option<Running>,
    /// The detector. Left out, the one that validates best
    #[arg(long)]
    pub method: Option<Method>,
    #[command(flatten)]
    pub timing: Timing,
    /// Recordings of one good cycle each: at least 3, and better 10 or more
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
}

/// A model, and how it came about.
pub struct Trained {
    pub model: Model,
    /// The ONNX file, if the method has one.
    pub network: Option<(Vec<u8>, Curve)>,
    pub comparison: Comparison,
    /// Operations with too few good examples.
    pub left_out: Vec<Key>,
    /// Operations in which no simulated fault was caught.
    pub deaf: Vec<Key>,
}

pub fn train(options: Training, progress: &dyn Progress) -> Result<String, Failure> {
    let tags = Tags {
        signals: options
            .signal
            .iter()
            .map(|name| name.trim().into())
            .collect(),
        tool: options.tool_column,
        program: options.program_column,
        has_changer: false,
        running: options.running,
    };
    if let Some(mistake) = tags.mistakes().into_iter().next() {
        return Err(mistake.into());
    }
    Draft::check_place(&options.out)?;
    let (mut cycles, mut rates) = (Vec::new(), Vec::new());
    for (done, path) in options.files.iter().enumerate() {
        progress.report("reading", done, options.files.len());
        let recording = Recording::read(path, &options.timing)?;
        let samples = examples::select(&recording, &tags)?;
        cycles.push((path.display().to_string(), samples));
        rates.push(recording.rate_hz);
    }
    let rate = f64::from(median(rates.iter().map(|rate| *rate as f32)));
    let is_odd = |own: &f64| (own / rate - 1.0).abs() > RATE_TOLERANCE;
    if let Some(odd) = rates.iter().position(is_odd) {
        let (name, own) = (&cycles[odd].0, rates[odd]);
        return Err(
            format!("{name}: its rate is {own:.1} Hz, and the others' {rate:.1} Hz").into(),
        );
    }
    let period_ns = time::from_seconds(rate.recip()).max(1);
    let mut trained = fit(tags, period_ns, &cycles, options.method, progress)?;
    trained.model.timing = options.timing;
    let mut draft = Draft::new(Breakage::NAME, &trained.model)?
        .validation(&trained.comparison)
        .report(report::page(&trained));
    if let Some((onnx, _)) = trained.network.take() {
        draft = draft.file(NETWORK_FILE, onnx);
    }
    let version = draft.write(&options.out)?;
    let (summary, folder) = (report::summary(&trained), options.out.display());
    Ok(format!("{summary}\nWrote model {version} to {folder}"))
}

/// `cycles` have their names, for errors.
pub fn fit(
    mut tags: Tags,
    period_ns: i64,
    cycles: &[(String, Samples)],
    method: Option<Method>,
    progress: &dyn Progress,
) -> Result<Trained, Failure> {
    let programs = cycles
        .iter()
        .filter_map(|(_, samples)| samples.column(tags.program.as_ref()?));
    tags.has_changer = programs
        .flat_map(|p| &p.texts)
        .any(|b| takt_formats::gcode::changes_tool(b));
    let (lessons, slots, left_out) = lessons(&tags, period_ns, cycles, progress)?;

    let (mut forecaster, mut network) = (None, None);
    let lstm = match method {
        Some(Method::Dtw) => None,
        _ => forecast::train(&lessons, tags.signals.len(), progress)?,
    };
    if lstm.is_none() && method.is_some_and(|method| method != Method::Dtw) {
        return Err("no cut lasts long enough to be forecast; use --method dtw".into());
    }
    if let Some(lstm) = lstm {
        network = Some((lstm.to_onnx()?, lstm.curve.clone()));
        forecaster = Some(Forecaster(Box::new(move |steps| lstm.predict(steps))));
    }
    let (mut validation, mut references) = (Validation::default(), Vec::new());
    for (done, lesson) in lessons.iter().enumerate() {
        progress.report("validating", done, lessons.len());
        let without = lesson.teach(forecaster.as_ref(), false);
        let held_out: Vec<_> = (0..lesson.folds()).map(Some).map(&without).collect();
        validation.add(lesson, &held_out, forecaster.as_ref());
        references.push(without(None));
    }
    let method = method.unwrap_or_else(|| validation.best());
    let needs_network = method != Method::Dtw;
    Ok(Trained {
        model: Model {
            method,
            tags,
            timing: Timing::default(),
            period_ns,
            slots,
            references: references.into_iter().map(|r| r.only(method)).collect(),
            forecaster: forecaster.filter(|_| needs_network),
            version: String::new(),
        },
        network: network.filter(|_| needs_network),
        comparison: validation.comparison(method),
        left_out,
        deaf: validation.deaf(method),
    })
}

/// A lesson and a slot for each operation with examples enough, and the other operations.
type Lessons = (Vec<Lesson>, Vec<Slot>, Vec<Key>);

fn lessons(
    tags: &Tags,
    period_ns: i64,
    cycles: &[(String, Samples)],
    progress: &dyn Progress,
) -> Result<Lessons, Failure> {
    if cycles.len() < MIN_EXAMPLES {
        let count = cycles.len();
        return Err(format!(
            "it takes at least {MIN_EXAMPLES} good cycles, a file each, but got {count}"
        )
        .into());
    }
    let mut examples = Examples::default();
    for (name, samples) in cycles {
        let news = examples::news(tags, period_ns, samples);
        let why = why_empty(tags, &news);
        if !examples.add(news, period_ns) {
            return Err(format!("{name}: no operation to learn from: {why}").into());
        }
    }
    if examples.never_change() {
        let signals = tags.signals.join(", ");
        return Err(format!("{signals} never changes, so there is no load to learn").into());
    }
    let (mut lessons, mut slots, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    let programs = examples.programs();
    let count = programs.iter().map(Vec::len).sum();
    for operations in programs {
        let tools: Vec<_> = operations.iter().map(|(key, _)| key.tool).collect();
        for ((key, examples), slot) in operations.into_iter().zip(Slot::each(&tools)) {
            progress.report("aligning", lessons.len() + left_out.len(), count);
            match Lesson::new(key, examples, MAX_FOLDS) {
                Some(lesson) => {
                    lessons.push(lesson);
                    slots.push(slot);
                }
                None => left_out.push(key),
            }
        }
    }
    if lessons.is_empty() {
        return Err(format!("no operation is found at about one length in {MIN_EXAMPLES} files: each must hold one cycle").into());
    }
    Ok((lessons, slots, left_out))
}

fn why_empty(tags: &Tags, pieces: &[News]) -> String {
    let has_rows = pieces
        .iter()
        .any(|piece| matches!(piece, News::Rows { .. }));
    let unusable = pieces.iter().find_map(|piece| match piece {
        News::Unusable { reason, .. } => Some(reason.clone()),
        _ => None,
    });
    match (unusable, &tags.running) {
        (Some(reason), _) => reason,
        _ if has_rows => format!("none lasts {MIN_SAMPLES} samples"),
        (_, Some(Running { tag, value })) => format!("{tag} is never {value} with a tool in use"),
        _ => "the tool is always 0".into(),
    }
}
