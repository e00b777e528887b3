//! Learns from the asset's status what has become of a change. The change holds without it.

use std::time::Duration;

use anyhow::bail;
use takt_mqtt::{Event, Session, Subscription};
use takt_registry::{Action, Entry, Ledger};
use takt_wire::topic::Channel;
use takt_wire::{Readiness, Status};
use tokio::time::{Instant, timeout, timeout_at};

use super::Site;

/// A running Takt renews the status every second.
const SILENCE: Duration = Duration::from_secs(5);

enum News {
    Unheard,
    Pending(Option<String>),
    Waiting,
    Done,
    Refused(String),
}

pub fn outcome(
    site: &Site,
    mut ledger: Ledger,
    entry: &Entry,
    patience: Duration,
) -> anyhow::Result<String> {
    let mut news = News::Unheard;
    let deadline = Instant::now() + patience;
    // A broker that cannot be reached from here says no more than one that is silent.
    let _ = crate::block_on(async {
        timeout_at(deadline, listen(site, &mut ledger, entry, &mut news)).await?
    });
    let Entry { asset, job, .. } = entry;
    let what = match (&entry.to, entry.candidate) {
        (Some(version), true) => format!("model {version} in shadow"),
        (Some(version), false) => format!("model {version}"),
        (None, true) => "no candidate".into(),
        (None, false) => "without a model".into(),
    };
    let recorded = format!("Recorded: {job} on {asset} is to run {what}");
    Ok(match news {
        News::Refused(why) => bail!("{asset} refused {what}: {why}\nThe live model stays."),
        News::Done => format!("{job} on {asset} now runs {what}."),
        News::Waiting => format!("{recorded}, from the end of this operation."),
        News::Pending(Some(why)) => format!("{recorded}. It does not yet: {why}."),
        News::Pending(None) => {
            format!("{recorded}. It does not yet; does Takt use the same store?")
        }
        News::Unheard if patience.is_zero() => format!("{recorded}."),
        News::Unheard => format!("{recorded}. No status was heard; it will when Takt runs."),
    })
}

async fn listen(
    site: &Site,
    ledger: &mut Ledger,
    entry: &Entry,
    news: &mut News,
) -> anyhow::Result<()> {
    let topic = Channel::Status.of(&site.plant.site, &entry.asset);
    let session = Session::passing("model", vec![(topic, Subscription::Reliable)]);
    let connecting = takt_mqtt::connect(&site.plant.broker, &session);
    let (_sender, mut receiver) = timeout(SILENCE, connecting).await??;
    while !matches!(news, News::Done | News::Refused(_)) {
        let next = match news {
            News::Unheard => timeout(SILENCE, receiver.next()).await?,
            _ => receiver.next().await,
        };
        let Event::Message(message) = next? else {
            continue;
        };
        let status = serde_json::from_slice::<Status>(&message.payload).ok();
        let status = status.filter(|_| !message.retained);
        let Some(status) = status.and_then(|mut status| status.jobs.remove(&entry.job)) else {
            continue;
        };
        site.registry.refresh(ledger)?;
        let refusal = ledger.entries()[entry.number as usize..]
            .iter()
            .find(|later| {
                let about = (&later.asset, &later.job, &later.from, later.candidate);
                later.action == Action::Refuse
                    && about == (&entry.asset, &entry.job, &entry.to, entry.candidate)
            });
        let running = [&status.model, &status.candidate][usize::from(entry.candidate)];
        let coming = status.coming.iter().find(|it| it.change == entry.number);
        *news = match (refusal, coming.map(|it| (it.state, it.reason.clone()))) {
            (Some(refusal), _) => News::Refused(refusal.comment.clone()),
            _ if *running == entry.to => News::Done,
            (_, Some((Readiness::Ready, _))) => News::Waiting,
            (_, coming) => News::Pending(coming.and_then(|(_, reason)| reason)),
        };
    }
    Ok(())
}
