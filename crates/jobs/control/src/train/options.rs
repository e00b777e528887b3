//! The options of `takt train control`, and the layout that follows from them.

use std::path::PathBuf;

use takt_formats::{Recording, Timing};
use takt_learn::{Failure, Progress};
use takt_model::Draft;
use takt_wire::{Samples, time};

use crate::layout::{Input, Join, Layout, Running};
use crate::settings::PERIODS_S;

/// The longest transport delay and target delay, in periods.
pub(super) const MAX_DELAY: usize = 3600;
const MAX_TAGS: usize = 1000;
/// A column of this name says whether the machine runs, unless another is named.
const RUNNING: &str = "running";

/// Learns to predict one tag from the others and, with --manipulated, how to steer it
#[derive(Clone, Debug, clap::Args)]
pub struct Training {
    /// The model folder to write
    #[arg(long, value_name = "FOLDER")]
    pub out: PathBuf,
    #[command(flatten)]
    pub recipe: Recipe,
    #[command(flatten)]
    pub timing: Timing,
    /// The history, oldest file first
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
}

/// What is to be learned.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Recipe {
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    pub target: String,
    /// The handle: the column whose setpoint steers the target
    #[arg(long, value_name = "COLUMN")]
    pub manipulated: Option<String>,
    /// The target's own readings are known this many rows late. Without it, the prediction uses none
    #[arg(long, value_name = "ROWS")]
    pub target_delay: Option<usize>,
    /// Columns not to learn from
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// The control period, if it is longer than the time between rows
    #[arg(long, value_name = "SECONDS")]
    pub period: Option<f64>,
    /// The machine runs while this column is not zero, or has this value [default: a column `running`]
    #[arg(long, value_name = "COLUMN[=VALUE]")]
    pub running: Option<Running>,
    /// Rows in which this column is not zero are dropped
    #[arg(long, value_name = "COLUMN")]
    pub reject: Option<String>,
    /// What this column measures takes that long to reach the machine
    #[arg(long, value_name = "COLUMN=SECONDS")]
    pub delay: Vec<String>,
    /// The column belongs to the batch or tray that THERE names, and counts while HERE names it
    #[arg(long, value_name = "COLUMN:THERE=HERE")]
    pub join: Vec<String>,
    /// Left out, both are tried and the better one is kept
    #[arg(long)]
    pub method: Option<Method>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Method {
    /// A lagged linear model
    Linear,
    /// The linear model, and an LSTM that learns what it leaves
    Lstm,
}

impl Method {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Lstm => "linear + LSTM",
        }
    }
}

impl Training {
    pub(crate) fn run(mut self, progress: &dyn Progress) -> Result<String, Failure> {
        Draft::check_place(&self.out)?;
        let read = |path: &PathBuf| Recording::read(path, &self.timing);
        let recordings = self.files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let first = recordings.first().ok_or("name at least one file")?;
        self.recipe.spell_as(first)?;
        let row_ns = time::from_seconds(first.rate_hz.recip());
        let layout = self
            .recipe
            .layout(std::slice::from_ref(&first.samples), row_ns)?;
        let mut samples = Vec::new();
        for recording in &recordings {
            if self.recipe.period.is_none() && (recording.rate_hz / first.rate_hz - 1.0).abs() > 0.1
            {
                let [one, other] = [first, recording].map(|it| it.path.display());
                return Err(
                    format!("{one} and {other} have different rates; give --period").into(),
                );
            }
            samples.push(recording.select(&layout.numeric_tags(), &layout.other_tags())?);
        }
        // What is ignored has been left behind.
        self.recipe.ignore.clear();
        let mut trained = self.recipe.fit(&samples, row_ns, progress)?;
        trained.fitted.timing = Timing {
            rate: self.timing.rate.or(Some(first.rate_hz)),
            ..self.timing
        };
        trained.write(&self.out)
    }
}

impl Recipe {
    /// Takes the file's spelling of each column, which is that of the live tags.
    fn spell_as(&mut self, recording: &Recording) -> Result<(), Failure> {
        let running = self.running.as_mut().map(|it| &mut it.tag);
        let named = [self.manipulated.as_mut(), self.reject.as_mut(), running];
        for name in named.into_iter().flatten().chain([&mut self.target]) {
            *name = recording.column(name)?.name.clone();
        }
        for name in &mut self.ignore {
            *name = recording.column(name)?.name.clone();
        }
        Ok(())
    }

    /// Every column of numbers that has no other part is an input.
    pub(super) fn layout(&self, recordings: &[Samples], row_ns: i64) -> Result<Layout, String> {
        let first = recordings.first().ok_or("there is no history")?;
        let period_s = self.period.unwrap_or(time::to_seconds(row_ns));
        if !PERIODS_S.contains(&period_s) || period_s < 0.9 * time::to_seconds(row_ns) {
            return Err(format!(
                "a period of {period_s} s will not do: give a --period from 1 ms to a day, and no \
                 shorter than the time between rows"
            ));
        }
        if self.manipulated.as_ref() == Some(&self.target) {
            return Err("--target and --manipulated name the same column".into());
        }
        let flagged = first.column(RUNNING).filter(|it| it.numbers.contains(&1.0));
        let flagged =
            flagged.filter(|it| !self.ignore.contains(&it.name) && it.name != self.target);
        let mut layout = Layout {
            period_ns: time::from_seconds(period_s),
            inputs: self.manipulated.iter().map(|it| Input::named(it)).collect(),
            manipulated: self.manipulated.is_some(),
            target: Some(self.target.clone()),
            running: self
                .running
                .clone()
                .or(flagged.and_then(|_| RUNNING.parse().ok())),
            reject: self.reject.clone(),
        };
        let mut joins = Vec::new();
        for text in &self.join {
            let parts = text
                .rsplit_once(':')
                .and_then(|(tag, ids)| Some((tag, ids.split_once('=')?)));
            let (tag, (there, here)) =
                parts.ok_or(format!("--join {text}: expected COLUMN:THERE=HERE"))?;
            if let Some(missing) = [there, here]
                .into_iter()
                .find(|it| first.column(it).is_none())
            {
                return Err(format!("--join {text}: there is no column {missing:?}"));
            }
            joins.push((tag, there, here));
        }
        let mut taken = [layout.numeric_tags(), layout.other_tags()].concat();
        taken.extend(self.ignore.iter().map(String::as_str));
        taken.extend(joins.iter().flat_map(|(_, there, here)| [there, here]));
        let free = first
            .columns
            .iter()
            .filter(|it| it.texts.is_empty() && !taken.contains(&&it.name[..]));
        let mut others: Vec<Input> = free.map(|column| Input::named(&column.name)).collect();
        if others.len() > MAX_TAGS {
            return Err(format!(
                "{} tags are more than the {MAX_TAGS} that can be ranked",
                others.len()
            ));
        }
        let place = |others: &[Input], tag: &str| {
            let place = others.iter().position(|input| input.name == tag);
            place.ok_or(format!(
                "{tag:?} cannot be joined or delayed: it is not among the inputs"
            ))
        };
        for (tag, there, here) in joins {
            let (at, there, here) = (place(&others, tag)?, there.into(), here.into());
            others[at].join = Some(Join { there, here });
        }
        for text in &self.delay {
            let parts = text
                .rsplit_once('=')
                .and_then(|(tag, it)| Some((tag, it.parse::<f64>().ok()?)));
            let fits = |(_, seconds): &(&str, f64)| {
                (0.0..=MAX_DELAY as f64).contains(&(seconds / period_s))
            };
            let expected =
                format!("--delay {text}: expected COLUMN=SECONDS, of at most {MAX_DELAY} periods");
            let (tag, seconds) = parts.filter(fits).ok_or(expected)?;
            let at = place(&others, tag)?;
            others[at].delay = (seconds / period_s).round() as usize;
        }
        layout.inputs.extend(others);
        Ok(layout)
    }
}
