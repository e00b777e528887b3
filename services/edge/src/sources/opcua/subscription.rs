//! One subscription, and the proof that it lives.
//!
//! It is asked to report at every interval, if only that nothing changed, so silence means that it
//! is dead, whatever the session says. With one request out at a time, notices come in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use opcua::client::services::{CreateMonitoredItems, CreateSubscription, Publish};
use opcua::client::{Session, UARequest};
use opcua::types::{
    DataChangeNotification, DataValue, MonitoredItemCreateRequest, MonitoringMode,
    MonitoringParameters, NamespaceMap, NotificationMessage, StatusChangeNotification, StatusCode,
    TimestampsToReturn,
};
use tokio::sync::mpsc;

use super::link::{Link, PATIENCE};
use super::readings::{Kind, Plan};
use super::value::time_ns;

const MAX_INTERVAL: Duration = Duration::from_millis(250);
/// The server is asked to queue the changes of this long a delay.
const QUEUED: Duration = Duration::from_secs(10);
const QUEUE_SIZES: (u32, u32) = (10, 1000);
/// How long the subscription outlives a client that has stopped asking.
const LIFETIME: Duration = Duration::from_secs(60);
/// A controller's nodes may appear some time after its server.
const RETRY_NODES: Duration = Duration::from_secs(5);
/// Within the limits of small controllers.
const NODES_PER_CALL: usize = 100;
const VALUES_PER_MESSAGE: u32 = 10_000;
const VALUES_PER_NOTICE: usize = 500_000;
const NOTICES: usize = 4;

/// All that changed up to a time.
pub(super) struct Notice {
    /// Each with its node's place in the plan.
    pub values: Vec<(usize, DataValue)>,
    pub published_ns: i64,
    /// It cannot have been published much before this.
    pub taken: Instant,
    /// Why something before it is missing.
    pub lost: Option<String>,
    /// What is wrong with single nodes.
    pub complaint: Option<String>,
}

pub(super) struct Notices {
    /// How often the server has agreed to report.
    pub interval: Duration,
    receiver: mpsc::Receiver<anyhow::Result<Notice>>,
}

impl Notices {
    pub fn next(&mut self, link: &Link, wait: Duration) -> anyhow::Result<Option<Notice>> {
        let next = async { tokio::time::timeout(wait, self.receiver.recv()).await };
        match link.runtime.block_on(next) {
            Ok(notice) => notice.context("the subscription has ended")?.map(Some),
            Err(_) => Ok(None),
        }
    }
}

struct Subscription {
    session: Arc<Session>,
    plan: Plan,
    id: u32,
    interval: Duration,
    keep_alive: Duration,
    /// The number of the last message with contents.
    received: u32,
    acknowledged: u32,
    /// By place in the plan: nodes that are not monitored yet, and why.
    refused: BTreeMap<usize, String>,
    tried: Instant,
}

pub(super) fn start(link: &Link, plan: &Plan) -> anyhow::Result<Notices> {
    let creation = Subscription::create(link.session.clone(), plan.clone());
    let mut subscription = link.runtime.block_on(creation)?;
    let (interval, (sender, receiver)) = (subscription.interval, mpsc::channel(NOTICES));
    link.runtime.spawn(async move {
        loop {
            let notice = subscription.next().await;
            let failed = notice.is_err();
            if sender.send(notice).await.is_err() || failed {
                break;
            }
        }
    });
    Ok(Notices { interval, receiver })
}

impl Subscription {
    async fn create(session: Arc<Session>, plan: Plan) -> anyhow::Result<Self> {
        let asked = plan.period.min(MAX_INTERVAL);
        let created = CreateSubscription::new(&session)
            .publishing_interval(asked)
            .max_keep_alive_count(1)
            .max_lifetime_count(LIFETIME.div_duration_f64(asked) as u32)
            .max_notifications_per_publish(VALUES_PER_MESSAGE)
            .publishing_enabled(true)
            .send(session.channel())
            .await
            .map_err(|error| anyhow!("the server refused a subscription ({})", error.status()))?;
        let revised = Duration::try_from_secs_f64(created.revised_publishing_interval / 1e3);
        let interval = revised.unwrap_or(asked).min(LIFETIME);
        let mut subscription = Self {
            id: created.subscription_id,
            keep_alive: (interval * created.revised_max_keep_alive_count).min(LIFETIME),
            refused: (0..plan.nodes.len())
                .map(|at| (at, String::new()))
                .collect(),
            received: 0,
            acknowledged: 0,
            tried: Instant::now(),
            session,
            plan,
            interval,
        };
        subscription.monitor().await?;
        Ok(subscription)
    }

    /// Asks for the nodes that are not monitored yet.
    async fn monitor(&mut self) -> anyhow::Result<()> {
        let mut namespaces = NamespaceMap::new();
        let nodes = &self.plan.nodes;
        if self.refused.keys().any(|at| nodes[*at].address.has_uri()) {
            let read = self.session.read_namespace_array().await;
            namespaces = read.context("the server's namespaces")?;
        }
        let mut requests = Vec::new();
        for (at, why) in &mut self.refused {
            match request(&self.plan, *at, &namespaces) {
                Ok(request) => requests.push(request),
                Err(error) => *why = error.to_string(),
            }
        }
        let mut shortfall = None;
        for requests in requests.chunks(NODES_PER_CALL) {
            let answer = CreateMonitoredItems::new(self.id, &self.session)
                .timestamps_to_return(TimestampsToReturn::Both)
                .items_to_create(requests.to_vec())
                .send(self.session.channel())
                .await
                .map_err(|error| anyhow!("the server monitors no nodes ({})", error.status()))?;
            for item in answer.results {
                let (asked, got) = (item.requested_parameters, item.result);
                let at = asked.client_handle as usize - 1;
                if got.status_code.is_bad() {
                    self.refused.insert(at, got.status_code.to_string());
                    continue;
                }
                self.refused.remove(&at);
                let (sampling_ms, queue) = (got.revised_sampling_interval, got.revised_queue_size);
                let slow = nodes[at].kind == Kind::Tag && sampling_ms > asked.sampling_interval;
                let queued_ms = f64::from(queue) * sampling_ms.max(asked.sampling_interval);
                if slow || (1.0..self.interval.as_secs_f64() * 1e3).contains(&queued_ms) {
                    shortfall.get_or_insert((&nodes[at].name, sampling_ms, queue));
                }
            }
        }
        if let Some((name, sampling_ms, queue)) = shortfall {
            tracing::warn!(
                "changes may be missed: the server samples {name} every {sampling_ms} ms, queues \
                 {queue} values and reports every {:?}; raise `period_ms`",
                self.interval
            );
        }
        self.tried = Instant::now();
        Ok(())
    }

    async fn next(&mut self) -> anyhow::Result<Notice> {
        if !self.refused.is_empty() && self.tried.elapsed() > RETRY_NODES {
            self.monitor().await?;
        }
        let latest = Instant::now() + self.keep_alive;
        let (mut values, mut lost) = (Vec::new(), None);
        let published = loop {
            let (message, more) = self.publish().await?;
            let published = message.publish_time;
            if !self.follows(&message) {
                lost = Some("the server dropped notifications".into());
            }
            self.unpack(message, &mut values)?;
            if !more || values.len() > VALUES_PER_NOTICE {
                break published;
            }
        };
        Ok(Notice {
            values,
            published_ns: time_ns(published).unwrap_or_else(takt_telemetry::clock),
            taken: latest.min(Instant::now()),
            lost,
            complaint: self.complaint(),
        })
    }

    /// The next message, and whether more are ready.
    async fn publish(&mut self) -> anyhow::Result<(NotificationMessage, bool)> {
        let patience = PATIENCE + self.keep_alive;
        let mut request = Publish::new(&self.session).timeout(patience);
        if std::mem::replace(&mut self.acknowledged, self.received) != self.received {
            request = request.ack(self.id, self.received);
        }
        match request.send(self.session.channel()).await {
            Ok(answer) => Ok((answer.notification_message, answer.more_notifications)),
            Err(error) if error.status() == StatusCode::BadTimeout => {
                bail!("the subscription has been silent for {patience:.0?}")
            }
            Err(error) => bail!("the subscription has ended ({})", error.status()),
        }
    }

    /// A keep-alive bears the number of the next message, and does not use it up.
    fn follows(&mut self, message: &NotificationMessage) -> bool {
        let number = message.sequence_number;
        if message.notification_data.as_ref().is_none_or(Vec::is_empty) {
            return true;
        }
        let before = std::mem::replace(&mut self.received, number);
        number.saturating_sub(before) <= 1
    }

    fn unpack(
        &self,
        message: NotificationMessage,
        values: &mut Vec<(usize, DataValue)>,
    ) -> anyhow::Result<()> {
        for contents in message.notification_data.into_iter().flatten() {
            if let Some(change) = contents.inner_as::<StatusChangeNotification>() {
                bail!("the subscription has ended ({})", change.status);
            }
            let changes = contents.into_inner_as::<DataChangeNotification>();
            for item in changes
                .and_then(|it| it.monitored_items)
                .unwrap_or_default()
            {
                let at = (item.client_handle as usize).wrapping_sub(1);
                if at < self.plan.nodes.len() {
                    values.push((at, item.value));
                }
            }
        }
        Ok(())
    }

    fn complaint(&self) -> Option<String> {
        let (at, why) = self.refused.first_key_value()?;
        let (node, others) = (&self.plan.nodes[*at], self.refused.len() - 1);
        let first = format!("{} ({}) cannot be read: {why}", node.name, node.address);
        Some(match others {
            0 => first,
            _ => format!("{first}; nor can {others} more"),
        })
    }
}

fn request(
    plan: &Plan,
    at: usize,
    namespaces: &NamespaceMap,
) -> anyhow::Result<MonitoredItemCreateRequest> {
    let node = &plan.nodes[at];
    let sampling_interval = match node.kind {
        Kind::Tag | Kind::Event => plan.period.as_secs_f64() * 1e3,
        // As fast as the server can, so that no block is skipped.
        Kind::Waveform { .. } => 0.0,
    };
    let queue_size = QUEUED.div_duration_f64(plan.period) as u32;
    Ok(MonitoredItemCreateRequest {
        item_to_monitor: node.address.resolve(namespaces)?.into(),
        monitoring_mode: MonitoringMode::Reporting,
        requested_parameters: MonitoringParameters {
            // The library takes 0 for none.
            client_handle: at as u32 + 1,
            sampling_interval,
            queue_size: queue_size.clamp(QUEUE_SIZES.0, QUEUE_SIZES.1),
            discard_oldest: true,
            ..MonitoringParameters::default()
        },
    })
}
