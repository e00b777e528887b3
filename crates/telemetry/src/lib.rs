//! How a process is seen from outside: metrics, health and logs. Its clock is here too.

mod health;
mod http;
pub mod metrics;

use std::io::IsTerminal;
use std::time::Duration;

pub use health::{Health, Vital};
pub use http::{serve, serve_with};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// The wall clock, in nanoseconds since 1970.
#[expect(clippy::disallowed_methods, reason = "the one place that reads it")]
pub fn clock() -> i64 {
    takt_wire::time::from_timestamp(jiff::Timestamp::now())
}

/// Logs to standard error at `level`, or as `TAKT_LOG` says.
pub fn start_logs(level: &str) {
    // Takt reports what its libraries' errors mean, once, in its own words.
    let default = format!("off,takt={level}");
    let filter =
        std::env::var("TAKT_LOG").map_or(default.clone(), |own| format!("{default},{own}"));
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        // Reporting that a full disk took no log line would panic, on that same disk.
        .log_internal_errors(false)
        .init();
}

/// Cancels `stop` at the first SIGTERM or SIGINT.
///
/// A process that has not drained 8 s later is ended: its work is safe in the log.
pub fn stop_on_signal(stop: CancellationToken) -> std::io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
        stop.cancel();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(8));
            tracing::warn!("stopping before all is drained; the next start takes up the rest");
            std::process::exit(0);
        });
    });
    Ok(())
}
