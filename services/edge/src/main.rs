use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use takt_edge::Edge;
use takt_telemetry::Health;
use tokio_util::sync::CancellationToken;

/// Reads machines, and sends their readings to Takt over MQTT
#[derive(Parser)]
#[command(name = "takt-edge", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run every source of a settings file
    Run {
        /// The settings file
        #[arg(long, default_value = "edge.toml")]
        config: PathBuf,
    },
    /// Say what a device is and what it measures, and print settings to paste
    Probe {
        /// opc.tcp://HOST:PORT, focas://HOST[?library=FILE], shdr://HOST or dp5://HOST
        url: String,
        #[command(flatten)]
        opcua: takt_edge::OpcUaOptions,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    takt_telemetry::start_logs("info");
    let result = match command {
        Command::Run { config } => run(config),
        Command::Probe { url, opcua } => {
            takt_edge::probe(&url, &opcua).map(|found| print!("{found}"))
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main(worker_threads = 2)]
async fn run(config: PathBuf) -> anyhow::Result<()> {
    let edge = Edge::load(&config)?;
    let stop = CancellationToken::new();
    takt_telemetry::stop_on_signal(stop.clone())?;
    takt_edge::run(edge, Health::default(), stop).await
}
