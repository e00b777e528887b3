//! `takt status`: hears each asset's next `status`, which shows that every service works.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::ensure;
use comfy_table::Table;
use takt_mqtt::{Event, Session, Subscription};
use takt_settings::Plant;
use takt_wire::Status;
use takt_wire::topic::Channel;

const NAMED_AT_MOST: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// How long to wait for the last asset
    #[arg(long, default_value_t = 10, value_name = "SECONDS")]
    wait: u32,
    #[command(flatten)]
    config: crate::Config,
}

type Heard<'a> = BTreeMap<&'a str, Option<Status>>;

pub fn run(options: &Options) -> anyhow::Result<()> {
    let plant = options.config.without_models()?;
    let mut heard: Heard<'_> = (plant.assets.iter())
        .filter(|(_, settings)| !settings.setup.jobs.is_empty())
        .map(|(asset, _)| (asset.as_str(), None))
        .collect();
    crate::block_on(async {
        let patience = Duration::from_secs(options.wait.into());
        let listening = tokio::time::timeout(patience, listen(&plant, &mut heard));
        listening.await.unwrap_or(Ok(()))
    })?;
    writeln!(std::io::stdout(), "{}", table(&heard).trim_fmt())?;
    heard.retain(|_, status| status.is_none());
    let silent: Vec<_> = heard.keys().copied().take(NAMED_AT_MOST).collect();
    ensure!(
        silent.is_empty(),
        "no status in {} s from {} of the assets: {}. A service is down or behind, or this login \
         may not read `status`",
        options.wait,
        heard.len(),
        silent.join(", ")
    );
    Ok(())
}

async fn listen(plant: &Plant, heard: &mut Heard<'_>) -> anyhow::Result<()> {
    let every = (Channel::Status.of(&plant.site, "+"), Subscription::Lossy);
    let (_sender, mut receiver) =
        takt_mqtt::connect(&plant.broker, &Session::passing("status", vec![every])).await?;
    let mut awaited = heard.len();
    while awaited > 0 {
        // A retained one may be from before a failure.
        if let Event::Message(message) = receiver.next().await?
            && !message.retained
            && let Some((asset, _)) = Channel::parse(&message.topic)
            && let Some(latest) = heard.get_mut(asset)
            && let Ok(status) = serde_json::from_slice(&message.payload)
        {
            awaited -= usize::from(latest.replace(status).is_none());
        }
    }
    Ok(())
}

fn table(heard: &Heard<'_>) -> Table {
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(["asset", "job", "mode", "model", "watching"]);
    for (asset, status) in heard {
        for (job, status) in status.iter().flat_map(|status| &status.jobs) {
            let watching =
                (status.reason.as_ref()).map_or("yes".into(), |why| format!("no: {why}"));
            let (mode, model) = (status.mode.to_string(), status.model.as_deref());
            table.add_row([*asset, job, &mode, model.unwrap_or("none"), &watching]);
        }
    }
    table
}
