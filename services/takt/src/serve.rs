//! `takt run`: starts services, and starts them again from their checkpoints if the log fails.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use takt_console::Console;
use takt_log::{Error, Log};
use takt_settings::Plant;
use takt_stage::{Library, Step};
use takt_telemetry::{Health, Vital};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// One service of a cluster. Left out, all run in this process
    service: Option<Service>,
    #[command(flatten)]
    config: crate::Config,
    /// Serve HTTP here, in place of `listen` under [http]
    #[arg(long, value_name = "ADDRESS", env = "TAKT_HTTP")]
    http: Option<SocketAddr>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Service {
    Bridge,
    Segment,
    Score,
    Decide,
    Archive,
    Console,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let (mut plant, library) = takt_stage::load_plant(&options.config.file)?;
    if options.service.is_some() {
        let file = options.config.file.display();
        ensure!(
            plant.kafka.is_some(),
            "{file}: services that run apart need a [kafka] table"
        );
        let embedded = plant.broker.embedded.is_some() && options.service == Some(Service::Bridge);
        ensure!(
            !embedded,
            "{file}: a bridge that runs apart needs `url` under [mqtt]"
        );
    }
    takt_telemetry::metrics::name_site(&plant.site);
    let http = options.http.unwrap_or(plant.http.listen);
    crate::block_on(async {
        let (health, stop) = (Health::default(), CancellationToken::new());
        takt_telemetry::stop_on_signal(stop.clone())?;
        let vital = health.vital("log");
        let console = (options.service.is_none_or(|only| only == Service::Console))
            .then(|| Console::new(&plant, http));
        let routes = console.as_ref().map(Console::routes).unwrap_or_default();
        let served = takt_telemetry::serve_with(http, health.clone(), routes).await;
        let http = match served {
            // Services that share a machine and a settings file cannot all have its port.
            Err(error) if console.is_none() && options.http.is_none() => {
                let spare = takt_telemetry::serve((http.ip(), 0).into(), health.clone()).await?;
                tracing::warn!("{error}; using {spare}, which --http can change");
                spare
            }
            served => served?,
        };
        tracing::info!("metrics and health are at http://{http}");
        if console.is_some() {
            tracing::info!("the console is at http://{http}/");
        }
        if let Some(address) = plant.broker.embedded.filter(|_| options.service.is_none()) {
            plant.broker =
                takt_bridge::embedded::start(address, plant.broker.login.clone()).await?;
            tracing::info!(
                "the embedded MQTT broker listens on {}:{}",
                plant.broker.host,
                plant.broker.port
            );
        }
        Ok(supervise(
            plant,
            library,
            options.service,
            console,
            vital,
            health,
            stop,
        )
        .await?)
    })
}

/// Runs until `stop`. It waits for Kafka, but a journal that cannot be opened at first is an error.
pub async fn supervise(
    plant: Plant,
    library: Library,
    only: Option<Service>,
    console: Option<Console>,
    vital: Vital,
    health: Health,
    stop: CancellationToken,
) -> Result<(), Error> {
    let (plant, library) = (Arc::new(plant), Arc::new(library));
    let archives = only.is_none_or(|only| only == Service::Archive);
    let archive = archives.then(|| takt_archiver::open(&plant)).transpose()?;
    let mut patient = plant.kafka.is_some();
    while let Some(opened) = stop.run_until_cancelled(Log::open(plant.clone())).await {
        let result = match opened {
            Err(error) if !patient => return Err(error),
            Err(error) => Err(error),
            Ok(log) => {
                patient = true;
                let (mut services, stop) = (JoinSet::new(), stop.child_token());
                if only.is_none_or(|only| only == Service::Bridge) {
                    services.spawn(takt_bridge::run(
                        plant.clone(),
                        log.clone(),
                        health.clone(),
                        health.vital("bridge"),
                        stop.clone(),
                    ));
                }
                if let Some(archive) = archive.clone() {
                    let (plant, log, health) = (plant.clone(), log.clone(), health.clone());
                    services.spawn(takt_archiver::run(
                        plant,
                        archive,
                        log,
                        health,
                        stop.clone(),
                    ));
                }
                for step in steps(only, plant.kafka.is_some()) {
                    services.spawn(takt_stage::run(
                        *step,
                        plant.clone(),
                        library.clone(),
                        log.clone(),
                        health.vital(step.name()),
                        stop.clone(),
                    ));
                }
                if let Some(console) = console.clone() {
                    services.spawn(console.run(log.clone(), health.vital("console"), stop.clone()));
                }
                vital.well();
                finish_together(services, &stop).await
            }
        };
        if let Err(error) = result {
            vital.ailing(error);
            stop.run_until_cancelled(tokio::time::sleep(RETRY)).await;
        }
    }
    Ok(())
}

fn steps(only: Option<Service>, kafka: bool) -> &'static [Step] {
    match only {
        None if kafka => &[Step::Segment, Step::Score, Step::Decide],
        None => &[Step::Chain],
        Some(Service::Bridge | Service::Archive | Service::Console) => &[],
        Some(Service::Segment) => &[Step::Segment],
        Some(Service::Score) => &[Step::Score],
        Some(Service::Decide) => &[Step::Decide],
    }
}

/// When one service ends, the others are stopped. Gives the first failure.
async fn finish_together(
    mut services: JoinSet<Result<(), Error>>,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let mut result = Ok(());
    while let Some(ended) = services.join_next().await {
        stop.cancel();
        result = result.and(ended.unwrap_or_else(|panic| Err(Error(panic.to_string()))));
    }
    result
}
