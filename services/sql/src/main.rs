//! `takt sql`: queries on the archive. It is a program of its own because DataFusion is large.
//!
//! It changes nothing, and prints nothing before it has the whole result.

mod files;
mod output;
mod period;
mod prune;
mod report;
mod session;
mod table;

use std::fs::File;
use std::io::{BufWriter, ErrorKind, IsTerminal, Seek, Write, stdin, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Parser;
use takt_archive::Archive;
use takt_settings::History;

use crate::output::Format;
use crate::session::Session;

/// Query the archive, or print a shift report
#[derive(Parser)]
#[command(name = "takt sql", bin_name = "takt sql", version)]
struct Options {
    /// One SQL query, or - for standard input. Left out, the report of the period is printed
    #[arg(required_unless_present_any = ["shift", "from"])]
    query: Option<String>,
    /// The settings file
    #[arg(long, value_name = "FILE", default_value = "plant.toml")]
    config: PathBuf,
    #[command(flatten)]
    period: period::Options,
    /// The text for $NAME in the query
    #[arg(long, value_name = "NAME=TEXT", value_parser = parameter, requires = "query")]
    param: Vec<(String, String)>,
    /// By default the one that --out ends in, or else a table
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Beyond this, sorts and groupings use the temporary folder
    #[arg(long, value_name = "MB", default_value_t = 2048)]
    memory_mb: u32,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=TEXT")?;
    Ok((name.into(), value.into()))
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> anyhow::Result<()> {
    let history = History::load(&options.config)?;
    let period = options.period.resolve(&history.calendar)?;
    let named = options.out.as_deref().and_then(Format::of_file);
    let format = options.format.or(named).unwrap_or(Format::Table);
    let on_screen = options.out.is_none() && stdout().is_terminal();
    ensure!(
        !(on_screen && format == Format::Parquet),
        "Parquet is not for a terminal: add --out FILE"
    );
    let query = match options.query.as_deref() {
        Some("-") => Some(std::io::read_to_string(stdin()).context("standard input")?),
        query => query.map(String::from),
    };
    let archive = Archive::open(&history.archive.store)?;
    let store = &history.archive.store;
    ensure!(
        archive.exists()?,
        "there is no archive at {store}: `takt run` writes it"
    );
    let runtime = tokio::runtime::Runtime::new()?;
    let attempt = async || -> anyhow::Result<File> {
        let mut result = BufWriter::new(tempfile::tempfile().context("the temporary folder")?);
        let session = |within| Session::new(&archive, &history, options.memory_mb, within);
        if let Some(query) = &query {
            let texts = options.param.iter();
            let texts = texts.map(|(name, text)| (name.as_str(), text.as_str().into()));
            let rows = session(period.as_ref())?
                .run(query, texts.collect())
                .await?;
            output::write(format, rows, &mut result).await?;
        } else {
            let period = period.as_ref().context("give a query or a period")?;
            report::write(&session(None)?, &history, period, format, &mut result).await?;
        }
        Ok(result.into_inner()?)
    };
    let result = archive.despite_merges(|| match runtime.block_on(attempt()) {
        Err(error) if files::was_merged_away(&error) => Ok(None),
        result => result.map(Some),
    });
    deliver(result?, options)
}

fn deliver(mut result: File, options: &Options) -> anyhow::Result<()> {
    result.rewind()?;
    let mut copy = |to: &mut dyn Write| std::io::copy(&mut result, to).and_then(|_| to.flush());
    match &options.out {
        Some(file) => {
            let written = File::create(file).and_then(|mut file| copy(&mut file));
            written.with_context(|| file.display().to_string())
        }
        None => match copy(&mut stdout().lock()) {
            // The reader of a pipe, such as `head`, has seen enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        },
    }
}
