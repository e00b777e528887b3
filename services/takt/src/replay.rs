//! `takt replay`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use takt_archive::{Archive, Table};
use takt_formats::Timing;
use takt_learn::Progress;
use takt_pipeline::Catalogue;
use takt_registry::Registry;
use takt_replay::{Outcome, Recordings, Replay, Revision};
use takt_settings::Plant;
use takt_stage::{Library, jobs, load_plant};
use takt_wire::{JobSetup, Setup, Verdict, time};

use crate::Config;
use crate::offline::Bar;
use crate::period::Period;

const USUAL_DAYS: i64 = 7;

#[derive(clap::Args)]
pub struct Options {
    /// Recordings, spectra or images to play. Without any, the archive's last 7 days are played
    #[arg(value_name = "FILE", conflicts_with_all = ["from", "to"])]
    files: Vec<PathBuf>,
    /// A table of files to play, with the column `file` and any of `label`, `value` and `fault_s`
    #[arg(long, value_name = "TABLE", conflicts_with_all = ["files", "from", "to"])]
    labels: Option<PathBuf>,
    #[command(flatten)]
    config: Config,
    /// The assets [default: all that have the job]
    #[arg(long, value_name = "ASSET", value_delimiter = ',')]
    asset: Vec<String>,
    /// The job [default: that of --model, or all]
    #[arg(long)]
    job: Option<String>,
    #[command(flatten)]
    period: Period,
    /// Another model: a folder, or a version in the store
    #[arg(long)]
    model: Option<String>,
    /// Another value for one of the job's settings, such as alarm_above=1.3
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print each job's figures and changes as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print the replay's verdicts instead, one a line, as JSON
    #[arg(long, conflicts_with = "json")]
    verdicts: bool,
    #[command(flatten)]
    timing: Timing,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let (plant, library) = load_plant(&options.config.file)?;
    let library = Arc::new(library);
    let job = options.job(&plant, &library)?;
    let assets = choose_assets(&plant, &options.asset, job)?;
    let revise = |setup: &JobSetup| options.revise(setup, &library);
    let is_revised = options.model.is_some() || !options.set.is_empty();
    let revision = is_revised.then_some(&revise as Revision<'_>);

    let failure = Mutex::new(Ok(()));
    let emit = |verdict: &Verdict| {
        let mut failure = failure.lock().unwrap_or_else(PoisonError::into_inner);
        if options.verdicts && failure.is_ok() {
            *failure = writeln!(stdout(), "{}", serde_json::json!(verdict));
        }
    };
    let recordings = options.recordings()?;
    ensure!(
        recordings.is_none() || assets.len() == 1,
        "files are played as one asset: give --asset, one of {}",
        assets.join(", ")
    );
    let (from_ns, to_ns) = options.period.resolve(&plant.calendar)?;
    let (bar, shares) = (
        Bar::new()?,
        Vec::from_iter(assets.iter().map(|_| AtomicUsize::new(0))),
    );
    let play = |at: usize| -> Result<Vec<Outcome>, takt_replay::Error> {
        let progress = |share: f64| {
            shares[at].store((100.0 * share) as usize, Ordering::Relaxed);
            let done: usize = shares.iter().map(|it| it.load(Ordering::Relaxed)).sum();
            bar.report("replaying", done / shares.len(), 100);
        };
        let (asset, catalogue) = (assets[at], library.clone());
        let replay = Replay {
            asset,
            job,
            catalogue,
            revision,
            emit: &emit,
            progress: &progress,
        };
        if let Some(recordings) = &recordings {
            return replay.recordings(&live_setup(&plant, asset)?, recordings);
        }
        let archive = Archive::open(&plant.archive.store)?;
        let Some(held) = archive.span(Table::Inputs, asset)? else {
            return Ok(Vec::new());
        };
        let to_ns = to_ns.min(held.end);
        let from_ns = from_ns.unwrap_or(to_ns - USUAL_DAYS * 86_400 * time::SECOND);
        replay.history(&archive, from_ns.max(held.start).min(to_ns)..to_ns)
    };
    let played = side_by_side(assets.len(), &play);
    drop(bar);

    let (mut outcomes, mut silent) = (Vec::new(), Vec::new());
    for (asset, played) in assets.iter().zip(played) {
        let played = played.map_err(|error| anyhow!("{asset}: {error}"))?;
        silent.extend(played.is_empty().then_some(*asset));
        outcomes.extend(played);
    }
    let nothing = format!(
        "the archive at {} holds nothing of {} in that range",
        plant.archive.store,
        silent.join(", ")
    );
    ensure!(!outcomes.is_empty(), nothing);
    if !silent.is_empty() {
        eprintln!("{nothing}");
    }
    failure
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)?;
    for (at, outcome) in outcomes.iter().enumerate() {
        if options.verdicts {
            outcome
                .notes
                .iter()
                .for_each(|note| eprintln!("{}: {note}", outcome.asset));
        } else if options.json {
            writeln!(stdout(), "{}", serde_json::to_string(outcome)?)?;
        } else {
            let gap = if at == 0 { "" } else { "\n" };
            write!(stdout(), "{gap}{}", outcome.describe(&plant.calendar.zone))?;
        }
    }
    Ok(())
}

/// Does `work` for each number below `count`, on every core.
fn side_by_side<T: Send>(count: usize, work: &(dyn Fn(usize) -> T + Sync)) -> Vec<T> {
    let (next, done) = (
        AtomicUsize::new(0),
        Mutex::new(std::collections::BTreeMap::new()),
    );
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..cores.min(count) {
            scope.spawn(|| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for at in numbers.take_while(|at| *at < count) {
                    let result = work(at);
                    done.lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .insert(at, result);
                }
            });
        }
    });
    done.into_inner()
        .unwrap_or_else(PoisonError::into_inner)
        .into_values()
        .collect()
}

/// The asset's jobs as the settings file has them, with the models that have been promoted.
pub fn live_setup(plant: &Plant, asset: &str) -> Result<Setup, takt_registry::Error> {
    let ledger = Registry::open(plant)?.history()?;
    let live = |filed: &JobSetup| ledger.standing(asset, &filed.job).live(filed);
    let jobs = plant.assets[asset].setup.jobs.iter().map(live).collect();
    Ok(Setup { jobs })
}

/// The assets that are named, or else all that have the job. There is at least one.
pub fn choose_assets<'a>(
    plant: &'a Plant,
    named: &[String],
    job: Option<&str>,
) -> anyhow::Result<Vec<&'a str>> {
    let has_job = |name: &&String| {
        plant.assets[*name]
            .setup
            .jobs
            .iter()
            .any(|it| job.is_none_or(|job| it.job == job))
    };
    let mut assets: Vec<_> = plant
        .assets
        .keys()
        .filter(has_job)
        .map(String::as_str)
        .collect();
    let job = job.map_or("a job".into(), |job| format!("the job {job}"));
    ensure!(
        !assets.is_empty(),
        "no asset in the settings file has {job}"
    );
    if let Some(other) = named.iter().find(|name| !assets.contains(&name.as_str())) {
        bail!(
            "{other:?} is not among the assets with {job}: {}",
            assets.join(", ")
        );
    }
    assets.retain(|asset| named.is_empty() || named.iter().any(|name| name == asset));
    Ok(assets)
}

impl Options {
    /// A model or a setting is for one job.
    fn job(&self, plant: &Plant, library: &Library) -> anyhow::Result<Option<&'static str>> {
        let known = |name: &str| {
            jobs::named(name)
                .map(|kind| Some(kind.name))
                .map_err(|error| anyhow!(error))
        };
        if let Some(model) = &self.model {
            let folder = library.find(model).map_err(|error| anyhow!(error))?;
            ensure!(
                self.job.as_ref().is_none_or(|job| job == folder.job()),
                "{model} is a model for {}",
                folder.job()
            );
            return known(folder.job());
        }
        if let Some(job) = &self.job {
            return known(job);
        }
        if self.set.is_empty() {
            return Ok(None);
        }
        let assets = choose_assets(plant, &self.asset, None)?;
        let mut setups = assets
            .iter()
            .flat_map(|name| &plant.assets[*name].setup.jobs);
        let first = setups.next().context("there is no job")?;
        ensure!(
            setups.all(|other| other.job == first.job),
            "--set changes one job: give --job"
        );
        known(&first.job)
    }

    fn recordings(&self) -> anyhow::Result<Option<Recordings>> {
        let timing = self.timing.clone();
        match &self.labels {
            Some(table) => Recordings::labelled(table, timing)
                .map(Some)
                .map_err(|error| anyhow!("{error}")),
            None => Ok((!self.files.is_empty())
                .then(|| Recordings::unlabelled(self.files.clone(), timing))),
        }
    }

    fn revise(&self, setup: &JobSetup, library: &Library) -> Result<JobSetup, String> {
        let mut setup = JobSetup {
            settings: with_settings(&setup.settings, &self.set)?,
            ..setup.clone()
        };
        if let Some(model) = &self.model {
            setup = library.with_model(&setup, model)?;
        }
        library.open(&setup).map_err(|why| {
            format!(
                "{} cannot run so: {}",
                setup.job,
                why.split(" at line ").next().unwrap_or(&why)
            )
        })?;
        Ok(setup)
    }
}

/// A value is as in plant.toml, but a text needs no quotes. A key may have dots.
fn with_settings(settings: &str, changes: &[String]) -> Result<String, String> {
    let before: Value = serde_json::from_str(settings).map_err(|error| error.to_string())?;
    let mut after = before.clone();
    for change in changes {
        let (key, text) = change
            .split_once('=')
            .ok_or(format!("--set {change}: expected KEY=VALUE"))?;
        let mut place = &mut after;
        for part in key.trim().split('.') {
            if !place.is_object() && !place.is_null() {
                return Err(format!("--set {change}: {part:?} is not within a table"));
            }
            place = &mut place[part];
        }
        let value = text.trim().parse::<toml::Value>().ok();
        *place = value
            .and_then(|value| serde_json::to_value(value).ok())
            .unwrap_or(text.trim().into());
    }
    // The steps take other spelling for other settings.
    Ok(if after == before {
        settings.into()
    } else {
        after.to_string()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_as_toml_and_one_that_changes_nothing_leaves_the_setup_alone() {
        let settings = r#"{"tool": "t", "limit": 1.0, "check": null}"#;
        let set = |changes: &[&str]| {
            with_settings(
                settings,
                &Vec::from_iter(changes.iter().map(|it| it.to_string())),
            )
        };
        let changed = set(&["tool=T no", "check.wt = 0.4", "signals=['a', 'b']"]).unwrap();
        let expected = serde_json::json!({"tool": "T no", "limit": 1.0, "check": {"wt": 0.4}, "signals": ["a", "b"]});
        assert_eq!(serde_json::from_str::<Value>(&changed).unwrap(), expected);
        assert_eq!(set(&["limit=1.0"]).unwrap(), settings);
        assert!(
            set(&["limit.x=1"])
                .unwrap_err()
                .contains("not within a table")
        );
    }
}
