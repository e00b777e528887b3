//! `takt train JOB --from-archive`: the job's own trainer, on files made from the archive.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;
use takt_archive::Archive;
use takt_learn::Progress;
use takt_replay::lessons::{self, FILES, Lessons};
use takt_stage::{Kind, load_plant};

use crate::period::Period;
use crate::replay::{choose_assets, live_setup};

const FROM_ARCHIVE: &str = "from_archive";

#[derive(clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None, next_help_heading = "From the archive")]
struct Options {
    /// Learn from the archive and the operators' labels, besides any files that are given. Options that are left out follow the live settings and model
    #[arg(long)]
    from_archive: bool,
    /// The settings file
    #[arg(long, value_name = "FILE", default_value = "plant.toml", requires = FROM_ARCHIVE)]
    config: PathBuf,
    /// The asset [default: the one that has this job]
    #[arg(long, requires = FROM_ARCHIVE)]
    asset: Option<String>,
    #[command(flatten)]
    period: Period,
}

/// For a job that learns from cycles.
#[derive(clap::Args, Default)]
#[group(skip)]
#[command(about = None, long_about = None)]
struct Cycles {
    /// The one part program to learn [default: all]
    #[arg(long, value_name = "NAME", requires = FROM_ARCHIVE)]
    program: Option<String>,
    /// The most cycles to take of each program
    #[arg(long, value_name = "N", default_value_t = 40, requires = FROM_ARCHIVE)]
    #[arg(value_parser = clap::value_parser!(u16).range(3..))]
    cycles: u16,
}

fn key(argument: &Arg) -> &str {
    argument.get_long().unwrap_or(FILES)
}

fn plain(job: &Kind) -> Command {
    (job.training_options)(Command::new(job.name))
}

/// `takt train JOB`, with `--from-archive` if the job can learn so.
pub fn command(job: &Kind) -> Command {
    let Some(supplied) = lessons::supplied_options(job.name) else {
        return plain(job);
    };
    let relax =
        |argument: Arg| match supplied.contains(&key(&argument)) && argument.is_required_set() {
            true => argument
                .required(false)
                .required_unless_present(FROM_ARCHIVE),
            false => argument,
        };
    let about = plain(job).get_about().cloned().unwrap_or_default();
    let mut command = Options::augment_args(plain(job).mut_args(relax));
    if job.name == "breakage" {
        command = Cycles::augment_args(command.next_help_heading("From the archive"));
    }
    let in_archive = |argument: Arg| argument.requires(FROM_ARCHIVE);
    command
        .mut_arg("from", in_archive)
        .mut_arg("to", in_archive)
        .about(about)
}

pub fn is_asked(matches: &ArgMatches) -> bool {
    matches!(matches.try_get_one(FROM_ARCHIVE), Ok(Some(&true)))
}

/// `train` runs the job's trainer. Gives the summary to print.
pub fn run(
    job: &Kind,
    matches: &ArgMatches,
    progress: &dyn Progress,
    train: impl FnOnce(&ArgMatches) -> anyhow::Result<String>,
) -> anyhow::Result<String> {
    let options = Options::from_arg_matches(matches)?;
    let cycles = match job.name {
        "breakage" => Cycles::from_arg_matches(matches)?,
        _ => Cycles::default(),
    };
    let (plant, library) = load_plant(&options.config)?;
    let assets = choose_assets(&plant, options.asset.as_slice(), Some(job.name))?;
    ensure!(
        assets.len() == 1,
        "give --asset, one of {}",
        assets.join(", ")
    );
    let (from_ns, to_ns) = options.period.resolve(&plant.calendar)?;
    let archive = Archive::open(&plant.archive.store)?;
    let mut setups = live_setup(&plant, assets[0])?.jobs.into_iter();
    let setup = setups.find(|it| it.job == job.name).unwrap_or_default();
    let model = match setup.model_version.is_empty() {
        true => Value::Null,
        false => library
            .folder(&setup)
            .map_err(|error| anyhow!("the live model: {error}"))?
            .parameters(job.name)?,
    };

    let (folder, mut trainer) = (
        tempfile::Builder::new().prefix("takt-lessons-").tempdir()?,
        plain(job),
    );
    let given = given(&trainer, matches)?;
    let mut lessons = Lessons {
        archive: &archive,
        asset: assets[0],
        job: job.name,
        from_ns,
        to_ns,
        settings: serde_json::from_str(&setup.settings)?,
        model,
        options: given.clone(),
        program: cycles.program,
        cycles: cycles.cycles.into(),
        states: Default::default(),
        folder: folder.path(),
        progress: &|done, total| progress.report("reading the archive", done, total),
    };
    let mut found = lessons.gather().map_err(|error| anyhow!("{error}"))?;
    let followed = lessons.options.iter().filter(|(name, _)| {
        !given.contains_key(*name) && ![FILES, "labels", "blank"].contains(&name.as_str())
    });
    let followed: Vec<_> = followed
        .map(|(name, values)| format!("--{name} {}", values.join(",")))
        .collect();
    if !followed.is_empty() {
        found += &format!("\nTrained with {}", followed.join(" "));
    }
    let words = words(&trainer, lessons.options);
    let trained = (trainer.try_get_matches_from_mut(words))
        .map_err(|error| {
            anyhow!(
                "{}",
                error.to_string().split("\n\n").next().unwrap_or_default()
            )
        })
        .and_then(|matches| train(&matches));
    // The files are gone by the time that this is read.
    let tidy = |text: String| text.replace(&format!("{}/", folder.path().display()), "");
    match trained {
        Ok(summary) => Ok(tidy(format!("{found}\n\n{summary}"))),
        Err(error) => Err(anyhow!(tidy(format!("{found}\n{error}")))),
    }
}

/// The trainer's options that are on the command line.
fn given(trainer: &Command, matches: &ArgMatches) -> anyhow::Result<BTreeMap<String, Vec<String>>> {
    let mut given = BTreeMap::new();
    for argument in trainer.get_arguments() {
        let id = argument.get_id().as_str();
        if matches.value_source(id) == Some(ValueSource::CommandLine) {
            let values = matches.get_raw(id).into_iter().flatten();
            let text = |value: &std::ffi::OsStr| {
                value
                    .to_str()
                    .map(Into::into)
                    .ok_or_else(|| anyhow!("{value:?} is not UTF-8"))
            };
            given.insert(
                key(argument).into(),
                values.map(text).collect::<Result<_, _>>()?,
            );
        }
    }
    Ok(given)
}

fn words(trainer: &Command, mut options: BTreeMap<String, Vec<String>>) -> Vec<String> {
    let files = options.remove(FILES).unwrap_or_default();
    let mut words = vec![trainer.get_name().to_owned()];
    for (name, values) in options {
        let is_flag = |it: &Arg| key(it) == name && !it.get_action().takes_values();
        match trainer.get_arguments().any(is_flag) {
            true => words.push(format!("--{name}")),
            false => words.extend(values.iter().map(|value| format!("--{name}={value}"))),
        }
    }
    words
        .into_iter()
        .chain(["--".into()])
        .chain(files)
        .collect()
}
