//! `takt send`: publishes a command, and waits until `status` echoes it.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};
use takt_mqtt::{Event, Session, Subscription};
use takt_settings::Plant;
use takt_wire::topic::Channel;
use takt_wire::{CommandForm, Status, time};

/// How long a command is valid, and so how long an answer can take.
const LIFETIME: Duration = Duration::from_secs(10);
/// Arguments that stay text though they look like numbers.
const TEXTS: [&str; 5] = ["name", "verdict", "label", "comment", "program"];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  takt send lathe1 mode shadow\n  takt send lathe1 setpoint feed_hold 1\n  \
                        takt send maker1 limits target_weight min=650 max=720\n  \
                        takt send lathe1 acknowledge false_alarm comment=\"hard stock\""
)]
pub struct Options {
    /// An asset of the settings file
    asset: String,
    /// `mode`, `setpoint`, `limits`, `acknowledge`, `label`, or a command of one of its jobs
    command: String,
    /// As key=value. `mode MODE`, `setpoint NAME VALUE`, `limits NAME` and `acknowledge LABEL` need no keys
    #[arg(allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// Only this job. Left out, every job that knows the command
    #[arg(long)]
    job: Option<String>,
    /// The name under which the command is recorded
    #[arg(long, value_name = "NAME", env = "USER", hide_env_values = true)]
    by: Option<String>,
    #[command(flatten)]
    config: crate::Config,
}

fn arguments(command: &str, words: &[String]) -> anyhow::Result<Map<String, Value>> {
    let mut keys = match command {
        "mode" => &["mode"][..],
        "setpoint" => &["name", "value"],
        "limits" => &["name"],
        "acknowledge" => &["label"],
        _ => &[],
    }
    .iter();
    let argument = |word: &String| {
        let pair = word.split_once('=').or_else(|| Some((*keys.next()?, word)));
        let (key, text) = pair.with_context(|| format!("write {word:?} as key=value"))?;
        ensure!(
            !["id", "expires_at", "command", "job", "by"].contains(&key),
            "`{key}` cannot be an argument"
        );
        let value = serde_json::from_str(text)
            .ok()
            .filter(|_| !TEXTS.contains(&key));
        Ok((key.to_owned(), value.unwrap_or_else(|| text.into())))
    };
    words.iter().map(argument).collect()
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let Options { asset, config, .. } = options;
    let plant = config.without_models()?;
    let known: Vec<_> = plant.assets.keys().map(String::as_str).collect();
    ensure!(
        known.contains(&asset.as_str()),
        "{} has no asset {asset:?}, only {}",
        config.file.display(),
        known.join(", ")
    );
    let expires_at = time::to_timestamp(takt_telemetry::clock() + LIFETIME.as_nanos() as i64);
    let command = CommandForm {
        id: format!("{:016x}", rand::random::<u64>()),
        expires_at: expires_at.to_string().into(),
        command: options.command.clone(),
        job: options.job.clone(),
        by: options.by.clone(),
        arguments: arguments(&options.command, &options.arguments)?,
    };
    crate::block_on(async {
        let unanswered = |_| {
            anyhow::anyhow!(
                "no answer in {} s; is Takt running for {asset}?",
                LIFETIME.as_secs()
            )
        };
        tokio::time::timeout(LIFETIME, exchange(&plant, asset, &command))
            .await
            .map_err(unanswered)?
    })
}

async fn exchange(plant: &Plant, asset: &str, command: &CommandForm) -> anyhow::Result<()> {
    let status = (
        Channel::Status.of(&plant.site, asset),
        Subscription::Reliable,
    );
    let (sender, mut receiver) =
        takt_mqtt::connect(&plant.broker, &Session::passing("send", vec![status])).await?;
    let topic = Channel::Commands.of(&plant.site, asset);
    loop {
        match receiver.next().await? {
            Event::Subscribed => {
                sender.publish(&topic, serde_json::to_vec(command)?, false, Some(LIFETIME))?;
            }
            Event::Confirmed(taken) => taken.with_context(|| topic.clone())?,
            Event::Message(message) => {
                let Ok(status) = serde_json::from_slice::<Status>(&message.payload) else {
                    continue;
                };
                let Some(echo) = status.commands.iter().find(|echo| echo.id == command.id) else {
                    continue;
                };
                if let Some(reason) = &echo.reason {
                    bail!("{asset} refused `{}`: {reason}", command.command);
                }
                println!("{asset} accepted `{}`.", command.command);
                for (job, status) in &status.jobs {
                    let watching = status
                        .reason
                        .as_ref()
                        .map_or("watching".into(), |why| format!("not watching: {why}"));
                    println!("  {job}: mode {}, {watching}", status.mode);
                }
                return Ok(());
            }
        }
    }
}
