//! `takt model shadow`, `promote` and `rollback`: check a wish, and write it to the ledger.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use takt_model::Folder;
use takt_registry::{Action, Entry, Ledger, Standing};
use takt_wire::{JobSetup, time};

use super::{Site, watch};

const MAX_NAME_CHARS: usize = 64;
const MAX_COMMENT_CHARS: usize = 400;

#[derive(clap::Args)]
pub struct Options {
    /// An asset of the settings file
    asset: String,
    /// The job that is meant, if that is not plain
    #[arg(long)]
    job: Option<String>,
    /// Who makes the change [default: your login]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the record
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    comment: String,
    /// How long to wait for the running services' answer
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    wait: u32,
    #[command(flatten)]
    config: crate::Config,
}

#[derive(Clone, Copy)]
pub enum Wish<'a> {
    Shadow(&'a str),
    Stop,
    /// Left out, the candidate.
    Promote(Option<&'a str>),
    Rollback,
}

impl Options {
    fn author(&self) -> anyhow::Result<String> {
        let whoami = || String::from_utf8(Command::new("whoami").output().ok()?.stdout).ok();
        let login = || Some(std::env::var("USER").ok().or_else(whoami)?.trim().into());
        let by = (self.by.clone().or_else(login)).filter(|by| !by.trim().is_empty());
        let by = by.context("say who makes this change, with --by NAME")?;
        for (option, text, most) in [
            ("--by", &by, MAX_NAME_CHARS),
            ("--comment", &self.comment, MAX_COMMENT_CHARS),
        ] {
            let fits = text.chars().count() <= most && !text.contains(char::is_control);
            ensure!(fits, "{option} takes one line of at most {most} characters");
        }
        Ok(by)
    }

    /// The one job of the asset that `has` what is needed.
    fn job<'a>(
        &self,
        site: &'a Site,
        what: &str,
        has: impl Fn(&JobSetup) -> bool,
    ) -> anyhow::Result<&'a JobSetup> {
        let (asset, jobs) = (&self.asset, site.jobs(&self.asset)?);
        let named = |setup: &&JobSetup| self.job.as_ref().is_none_or(|job| *job == setup.job);
        let names =
            |jobs: &[&JobSetup]| Vec::from_iter(jobs.iter().map(|it| &it.job[..])).join(", ");
        let mut meant: Vec<_> = jobs.iter().filter(named).collect();
        let all = names(&meant);
        ensure!(
            !all.is_empty(),
            "{asset} has no job {}",
            self.job.as_deref().unwrap_or("at all")
        );
        meant.retain(|setup| has(setup));
        match meant[..] {
            [] => bail!("{asset} ({all}) has no {what}"),
            [only] => Ok(only),
            _ => bail!(
                "say which job of {asset} is meant, with --job: {}",
                names(&meant)
            ),
        }
    }
}

pub fn run(options: &Options, wish: Wish<'_>) -> anyhow::Result<String> {
    let site = Site::open(&options.config)?;
    let by = options.author()?;
    let named = match wish {
        Wish::Shadow(name) | Wish::Promote(Some(name)) => Some(site.find(name)?),
        _ => None,
    };
    let mut ledger = site.registry.history()?;
    let propose = |ledger: &Ledger| propose(&site, options, wish, named.as_ref(), &by, ledger);
    let Some(entry) = site.registry.record(&mut ledger, propose)? else {
        return Ok(format!(
            "{} is set to run that model already.",
            options.asset
        ));
    };
    if entry.action == Action::Rollback && entry.from == entry.to {
        let Entry { asset, job, .. } = entry;
        return Ok(format!(
            "Recorded: {job} on {asset} is to run the settings file's model, as it was when Takt started."
        ));
    }
    let patience = Duration::from_secs(options.wait.into());
    watch::outcome(&site, ledger, &entry, patience)
}

/// `None` if it would change nothing.
fn propose(
    site: &Site,
    options: &Options,
    wish: Wish<'_>,
    named: Option<&Folder>,
    by: &str,
    ledger: &Ledger,
) -> anyhow::Result<Option<Entry>> {
    let standing = |filed: &JobSetup| ledger.standing(&options.asset, &filed.job);
    let filed = match (named, wish) {
        (Some(folder), _) => {
            let what = format!(
                "use for model {}, which is for {}",
                folder.version(),
                folder.job()
            );
            options.job(site, &what, |it| it.job == folder.job())
        }
        (_, Wish::Rollback) => options.job(site, "promotion to take back", |it| {
            !standing(it).promoted.is_empty()
        }),
        _ => options.job(site, "candidate in shadow", |it| {
            standing(it).candidate.is_some()
        }),
    }?;
    let before = standing(filed);
    let (action, candidate) = match wish {
        Wish::Shadow(_) => (Action::Shadow, true),
        Wish::Stop => (Action::Stop, true),
        Wish::Promote(_) => (Action::Promote, false),
        Wish::Rollback => (Action::Rollback, false),
    };
    let meant = |standing: &Standing| match candidate {
        true => standing.shadow(filed),
        false => Some(standing.live(filed)),
    };
    let version = |setup: Option<JobSetup>| setup?.version().map(String::from);
    let mut entry = Entry {
        number: 0,
        time: time::to_timestamp(takt_telemetry::clock()),
        asset: options.asset.clone(),
        job: filed.job.clone(),
        action,
        candidate,
        from: version(meant(&before)),
        to: named
            .map(|it| it.version().into())
            .or(before.candidate.clone()),
        by: by.into(),
        comment: options.comment.clone(),
    };
    let coming = meant(&before.after(&entry));
    if let Some(coming) = coming.as_ref().filter(|setup| setup.version().is_some()) {
        let folder = named
            .cloned()
            .map_or_else(|| site.library.folder(coming), Ok);
        let fitted = folder.and_then(|it| site.library.fit(filed, &it).map(|_| it));
        let folder = fitted.map_err(|why| anyhow!("{why}\nNothing has changed."))?;
        site.registry.keep(&folder)?;
    }
    entry.to = version(coming);
    // The file's folder may have been trained over since the services read it.
    let unchanged =
        entry.from == entry.to && (candidate || before.promoted.last() == entry.to.as_ref());
    Ok((!unchanged || action == Action::Rollback).then_some(entry))
}
