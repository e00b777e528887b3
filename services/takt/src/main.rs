//! The `takt` command.

mod demo;
#[cfg(test)]
mod manual;
mod model;
mod offline;
mod period;
mod replay;
mod retrain;
mod send;
mod serve;
mod sql;
mod status;
mod user;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use takt_settings::{Document, Mistakes, Plant};

/// Watches factory machines, and acts in time
#[derive(Parser)]
#[command(name = "takt", version)]
enum Cli {
    /// Run a simulated plant, end to end, on this machine
    Demo(demo::Options),
    /// Run every service, or one of them
    Run(serve::Options),
    /// Report every mistake in a settings file, without connecting
    Check(Config),
    /// Train a model for a job
    Train,
    /// Judge files with a model
    Score(offline::Score),
    /// Play recordings or the archive with another model or other settings, and show what would change
    Replay(replay::Options),
    /// Show what Takt reads in a file
    Inspect(offline::Inspect),
    /// Send a command to an asset, and wait for the answer
    Send(send::Options),
    /// Show what each asset's jobs are doing, and fail if an asset gives no status
    Status(status::Options),
    /// Store models, try them in shadow, promote them and roll them back
    Model(model::Options),
    /// Query the archive, or print a shift report
    Sql(sql::Options),
    /// Make, list and remove the console's logins and tokens
    User(user::Options),
    /// Install ONNX Runtime into your data folder
    Setup,
}

#[derive(clap::Args)]
struct Config {
    /// The settings file
    #[arg(long = "config", value_name = "FILE", default_value = "plant.toml")]
    file: PathBuf,
}

impl Config {
    /// An operator's computer has the settings file, but need not have the models.
    fn without_models(&self) -> Result<Plant, Mistakes> {
        Document::load(&self.file, |document| {
            Plant::read(document, &takt_stage::jobs::names(), |_, _, _| {})
        })
    }
}

/// The whole command line, with what the jobs add to it.
fn command() -> clap::Command {
    Cli::command()
        .mut_subcommand("train", offline::with_training_options)
        .mut_subcommand("score", offline::with_judging_options)
}

fn main() -> ExitCode {
    let Err(error) = dispatch(&command().get_matches()) else {
        return ExitCode::SUCCESS;
    };
    // The reader of a pipe, such as `head`, has seen enough.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("{error:#}");
    ExitCode::FAILURE
}

fn dispatch(matches: &ArgMatches) -> anyhow::Result<()> {
    let own = matches.subcommand().map_or(matches, |(_, own)| own);
    let cli = Cli::from_arg_matches(matches)?;
    takt_telemetry::start_logs(if matches!(cli, Cli::Run(_)) {
        "info"
    } else {
        "warn"
    });
    if matches!(
        cli,
        Cli::Demo(_) | Cli::Train | Cli::Score(_) | Cli::Replay(_) | Cli::Model(_)
    ) {
        takt_model::runtime::allow_download();
    }
    match cli {
        Cli::Demo(options) => demo::run(&options),
        Cli::Run(options) => serve::run(&options),
        Cli::Check(config) => check(&config),
        Cli::Train => offline::train(own),
        Cli::Score(options) => offline::score(&options, own),
        Cli::Replay(options) => replay::run(&options),
        Cli::Inspect(options) => offline::inspect(&options),
        Cli::Send(options) => send::run(&options),
        Cli::Status(options) => status::run(&options),
        Cli::Model(options) => model::run(&options),
        Cli::Sql(options) => sql::run(&options),
        Cli::User(options) => user::run(&options),
        Cli::Setup => {
            println!(
                "ONNX Runtime is at {}",
                takt_model::runtime::install()?.display()
            );
            Ok(())
        }
    }
}

fn check(config: &Config) -> anyhow::Result<()> {
    let (plant, _) = takt_stage::load_plant(&config.file)?;
    println!("{} has no mistakes.", config.file.display());
    let ledger = model::ledger_at_hand(&plant)?;
    for (asset, settings) in &plant.assets {
        for setup in &settings.setup.jobs {
            let model = match setup.model.as_str() {
                "" => "no model".into(),
                folder => format!("model {folder} ({})", setup.model_version),
            };
            println!("  {asset}: {} in mode {}, {model}", setup.job, setup.mode);
            if let Some(version) = ledger.standing(asset, &setup.job).promoted.last() {
                println!(
                    "    but {version} has been promoted, and runs until `takt model rollback`"
                );
            }
        }
    }
    Ok(())
}

/// Runs asynchronous work, and does not wait for threads that are still blocked after it.
fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
