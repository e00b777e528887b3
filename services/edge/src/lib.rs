//! takt-edge: reads devices, and holds each reading until the log has it.
//!
//! Every source has a thread for its device, and a task with an MQTT connection of its own, so a
//! slow or dead one holds up no other.

mod feed;
mod gate;
mod gather;
mod order;
mod probe;
mod settings;
pub mod sources;
mod spool;
mod stream;
mod window;
mod writeback;

pub use feed::{Device, Feed, Interests};
pub use order::Order;
pub use probe::probe;
pub use settings::{Edge, Source};
pub use sources::opcua::Options as OpcUaOptions;
use takt_telemetry::Health;
use takt_telemetry::metrics::{METRICS, name_site};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// Runs until `stop`, or until every source has ended and the log has all its readings.
pub async fn run(edge: Edge, health: Health, stop: CancellationToken) -> anyhow::Result<()> {
    // Before anyone can ask, so that a starting edge is never ready.
    let vitals_of = |source| stream::Vitals::of(source, &health);
    let vitals: Vec<_> = edge.sources.iter().map(vitals_of).collect();
    name_site(&edge.site);
    if let Some(http) = &edge.http {
        takt_telemetry::serve(http.listen, health.clone()).await?;
    }
    let spool = spool::Spool::open(&edge.data_dir, edge.spool_bytes).await?;
    let keeper = tokio::spawn(spool.clone().keep(health.vital("spool")));
    let mut streams = JoinSet::new();
    for (source, vitals) in edge.sources.into_iter().zip(vitals) {
        let (name, health) = (source.name.clone(), health.clone());
        let limit = METRICS.spool_limit.with_label_values(&[&name]);
        limit.set(edge.spool_bytes as i64);
        let stream = stream::run(
            edge.site.clone(),
            edge.broker.clone(),
            edge.data_dir.clone(),
            source,
            spool.clone(),
            vitals,
            stop.clone(),
        );
        streams.spawn(async move {
            let error = stream.await.err()?;
            // It keeps the edge unready for as long as the other sources run.
            let failure = health.vital(format!("failed source {name}"));
            failure.ailing(format!("{error:#}"));
            Some(failure)
        });
    }
    let failed = streams.join_all().await.iter().flatten().count();
    keeper.abort();
    let _ = keeper.await;
    anyhow::ensure!(failed == 0, "{failed} of the sources failed");
    Ok(spool.close().await?)
}
