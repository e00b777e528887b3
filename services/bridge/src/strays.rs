//! Finds messages for assets that the settings lack, to which no partition's session subscribes.
//!
//! MQTT cannot subscribe to "all but these". So one replica listens to everything until an allowance
//! is spent, and then only to the strays that it has found. Its cost does not grow with the plant.

use std::collections::BTreeSet;
use std::time::Duration;

use takt_mqtt::{Error, Event, Session, Subscription};
use takt_wire::topic::{Channel, check_level};
use tokio::time::Instant;

use crate::inbound::{CHANNELS, NO_SUCH_ASSET};
use crate::{Bridge, SERVICE};

const PERIOD: Duration = Duration::from_secs(30);
/// What is heard of known assets in one period, in messages of up to [`SMALL_BYTES`].
const ALLOWANCE: usize = 6000;
const SMALL_BYTES: usize = 2048;
const MAX_STRAYS: usize = 64;

pub(crate) async fn run(bridge: Bridge) {
    let mut strays = BTreeSet::new();
    loop {
        let began = Instant::now();
        let all = BTreeSet::from(["+".into()]);
        // The sessions of the partitions report a broker that fails.
        let Ok(period_end) = listen(&bridge, &all, &mut strays).await else {
            tokio::time::sleep_until(began + PERIOD / 10).await;
            continue;
        };
        let found = std::mem::take(&mut strays);
        if !found.is_empty() {
            let _ = tokio::time::timeout_at(period_end, listen(&bridge, &found, &mut strays)).await;
        }
        tokio::time::sleep_until(period_end).await;
    }
}

/// Ends when an allowance is spent, with the end of its period.
async fn listen(
    Bridge { plant, log, .. }: &Bridge,
    assets: &BTreeSet<String>,
    strays: &mut BTreeSet<String>,
) -> Result<Instant, Error> {
    let filters = |asset| CHANNELS.map(|(it, _)| (it.of(&plant.site, asset), Subscription::Lossy));
    let filters = assets.iter().map(String::as_str).flat_map(filters);
    let session = Session::passing("strays", filters.collect());
    let (sender, mut receiver) = takt_mqtt::connect(&plant.broker, &session).await?;
    let (mut period_end, mut spent) = (Instant::now() + PERIOD, 0);
    while spent < ALLOWANCE {
        let message = match receiver.next().await? {
            // A retained one would be reported at each look.
            Event::Message(message) if !message.retained && !message.payload.is_empty() => message,
            _ => continue,
        };
        if Instant::now() >= period_end {
            (period_end, spent) = (Instant::now() + PERIOD, 0);
        }
        let asset = Channel::parse(&message.topic).map_or("", |(asset, _)| asset);
        if plant.assets.contains_key(asset) {
            spent += message.payload.len().div_ceil(SMALL_BYTES);
            continue;
        }
        drop(log.discard(SERVICE, "", &message.topic, NO_SUCH_ASSET, &message.payload));
        if strays.len() < MAX_STRAYS && check_level(asset).is_ok() {
            strays.insert(asset.into());
        }
    }
    sender.close();
    Ok(period_end)
}
