//! `takt train`, `takt score` and `takt inspect`: the commands that work on files.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::{ArgMatches, Command};
use comfy_table::Table;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use takt_formats::Timing;
use takt_learn::{Inputs, Progress};
use takt_model::Folder;
use takt_stage::jobs;
use takt_wire::Verdict;

use crate::retrain;

#[derive(clap::Args)]
pub struct Score {
    /// The model's folder
    model: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Print one verdict a line, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Inspect {
    /// A recording, a spectrum or an image
    file: PathBuf,
    #[command(flatten)]
    timing: Timing,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn with_training_options(train: Command) -> Command {
    let jobs = jobs::ALL.iter().map(retrain::command);
    train
        .subcommands(jobs)
        .subcommand_required(true)
        .arg_required_else_help(true)
}

pub fn with_judging_options(score: Command) -> Command {
    let about = score.get_about().cloned().unwrap_or_default();
    let score = jobs::ALL
        .iter()
        .fold(score, |score, job| (job.judging_options)(score));
    score.about(about).long_about(None)
}

/// Drawn only on a terminal.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")?;
        Ok(Self(
            ProgressBar::no_length()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
        ))
    }
}

impl Progress for Bar {
    fn report(&self, work: &str, done: usize, total: usize) {
        self.0.set_message(work.to_owned());
        self.0.set_length(total as u64);
        self.0.set_position(done as u64);
    }
}

pub fn train(matches: &ArgMatches) -> anyhow::Result<()> {
    let (name, options) = matches.subcommand().context("name a job")?;
    let job = jobs::named(name).map_err(|error| anyhow!(error))?;
    let bar = Bar::new()?;
    let train =
        |options: &ArgMatches| (job.train)(options, &bar).map_err(|error| anyhow!("{error}"));
    let summary = match retrain::is_asked(options) {
        true => retrain::run(job, options, &bar, train)?,
        false => train(options)?,
    };
    drop(bar);
    Ok(writeln!(stdout(), "{}", summary.trim_end())?)
}

pub fn score(options: &Score, matches: &ArgMatches) -> anyhow::Result<()> {
    let job = jobs::named(Folder::open(&options.model)?.job()).map_err(|error| anyhow!(error))?;
    let bar = Bar::new()?;
    let mut verdicts = Vec::new();
    let mut out = std::io::BufWriter::new(stdout());
    let mut written = Ok(());
    let judged = (job.judge)(&options.model, &options.inputs, matches, &mut |verdict| {
        if !options.json {
            verdicts.push(verdict);
            bar.report(
                "judging",
                verdicts.len(),
                options.inputs.files.len().max(verdicts.len()),
            );
        } else if written.is_ok() {
            written = serde_json::to_writer(&mut out, &verdict)
                .map_err(Into::into)
                .and_then(|()| writeln!(out));
        }
    });
    drop(bar);
    if !verdicts.is_empty() {
        writeln!(out, "{}", table(&verdicts).trim_fmt())?;
    }
    written.and_then(|()| out.flush())?;
    judged.map_err(|error| anyhow!("{error}"))
}

/// Columns that no verdict fills are left out.
fn table(verdicts: &[Verdict]) -> Table {
    type Cell = fn(&Verdict) -> Option<String>;
    let all: [(&str, Cell); 6] = [
        ("file", |verdict| verdict.file.clone()),
        ("verdict", |verdict| Some(verdict.verdict.to_string())),
        ("score", |verdict| {
            verdict.score.map(|score| format!("{score:.2}"))
        }),
        ("value", |verdict| {
            verdict.value.map(|value| format!("{value:.4}"))
        }),
        ("label", |verdict| verdict.label.clone()),
        ("reason", |verdict| Some(verdict.reason.clone())),
    ];
    let filled = |(_, cell): &(&str, Cell)| verdicts.iter().any(|verdict| cell(verdict).is_some());
    let columns: Vec<_> = all.into_iter().filter(filled).collect();
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(columns.iter().map(|(name, _)| name));
    for verdict in verdicts {
        table.add_row(
            columns
                .iter()
                .map(|(_, cell)| cell(verdict).unwrap_or_default()),
        );
    }
    table
}

pub fn inspect(options: &Inspect) -> anyhow::Result<()> {
    let inspection = takt_formats::inspect(&options.file, &options.timing)?;
    let text = if options.json {
        serde_json::to_string(&inspection)?
    } else {
        inspection.to_string()
    };
    Ok(writeln!(stdout(), "{}", text.trim_end())?)
}
