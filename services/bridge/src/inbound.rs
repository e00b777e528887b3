//! Turns MQTT messages into inputs, and judges how fresh each is. No I/O.

use foldhash::HashMap;
use takt_mqtt::{Message, Subscription};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::topic::{Channel, check_level};
use takt_wire::{
    AppliedForm, BATCH_VERSION, Batch, CommandForm, Delivery, MAX_MESSAGE_BYTES, Malformed,
    Message as _, Moment, Notice, Reading, Stored, Tags, time,
};

use crate::claims::Claims;
use crate::names::Names;

pub(crate) const CHANNELS: [(Channel<'_>, Subscription); 4] = [
    (Channel::Readings("+"), Subscription::Lossy),
    (Channel::Tags, Subscription::Reliable),
    (Channel::Applied("+"), Subscription::Reliable),
    (Channel::Commands, Subscription::AsPublished),
];
pub(crate) const NO_SUCH_ASSET: &str = "the settings file has no such asset";

/// For each asset. The segment step can tell the repeats of no more JSON tags.
const JSON_NAMES: usize = 4096;
const EDGE_NAMES: usize = 65_536;
/// A JSON reading stamped further ahead than this has a clock that cannot be trusted.
const AHEAD_NS: i64 = time::SECOND;

/// What is to be done about one message.
#[derive(Debug, Default)]
pub(crate) struct Handling {
    pub input: Option<(Body, Moment)>,
    pub dead_letter: Option<String>,
    /// To be sent once the log has the above.
    pub answer: Option<Stored>,
}

impl Handling {
    pub fn refusal(reason: impl ToString) -> Self {
        Self {
            dead_letter: Some(reason.to_string()),
            ..Self::default()
        }
    }

    fn of(body: Body, moment: Moment) -> Self {
        Self {
            input: Some((body, moment)),
            ..Self::default()
        }
    }
}

/// What is known of those who publish for one asset.
#[derive(Default)]
struct Publishers {
    claims: Claims,
    json_names: Names,
    edge_names: Names,
}

#[derive(Default)]
pub(crate) struct Inbound {
    assets: HashMap<String, Publishers>,
    /// When the present connection was made.
    pub connected_ns: i64,
}

impl Inbound {
    pub fn handle(
        &mut self,
        asset: &str,
        channel: Channel<'_>,
        message: &Message,
        now_ns: i64,
    ) -> Handling {
        let payload = &message.payload;
        if payload.len() > MAX_MESSAGE_BYTES {
            return Handling::refusal(format!("a message has at most {MAX_MESSAGE_BYTES} bytes"));
        }
        // That is how a retained message is deleted.
        if payload.is_empty() {
            return Handling::default();
        }
        let notice = |kind| {
            Handling::of(
                Body::Notice(Notice { kind: Some(kind) }),
                Moment::fresh(now_ns),
            )
        };
        let handled = match channel {
            Channel::Tags => self.tags(asset, message, now_ns),
            Channel::Readings(source) => self.batch(asset, source, payload, now_ns),
            Channel::Commands => CommandForm::parse(payload, message.retained, now_ns)
                .map(Kind::Command)
                .map(notice),
            Channel::Applied(name) => AppliedForm::parse(payload, name)
                .map(Kind::Applied)
                .map(notice),
            _ => Ok(Handling::default()),
        };
        handled.unwrap_or_else(Handling::refusal)
    }

    fn publishers(&mut self, asset: &str) -> &mut Publishers {
        // It looks before it allocates, since it runs for every message.
        if !self.assets.contains_key(asset) {
            self.assets.insert(asset.into(), Publishers::default());
        }
        (self.assets.get_mut(asset)).expect("it was there or has been put there")
    }

    fn tags(&mut self, asset: &str, message: &Message, now_ns: i64) -> Result<Handling, Malformed> {
        let Tags {
            time_ns,
            mut reading,
        } = Tags::parse(&message.payload, now_ns)?;
        let dead_letter =
            (self.publishers(asset).json_names).sift(&mut reading, JSON_NAMES, now_ns);
        let redelivered = message.redelivered || message.retained;
        let plausible = |time_ns| (self.connected_ns..now_ns + AHEAD_NS).contains(&time_ns);
        let moment = Moment {
            now_ns,
            born_ns: time_ns.map_or(now_ns, |time_ns| time_ns.min(now_ns)),
            stale: redelivered || message.queued || !time_ns.is_some_and(plausible),
        };
        let delivery = Delivery {
            source: "tags".into(),
            reading: Some(reading),
            untimed: time_ns.is_none(),
            redelivered,
            ..Delivery::default()
        };
        Ok(Handling {
            dead_letter,
            ..Handling::of(Body::Delivery(delivery), moment)
        })
    }

    fn batch(
        &mut self,
        asset: &str,
        source: &str,
        payload: &[u8],
        now_ns: i64,
    ) -> Result<Handling, Malformed> {
        check_level(source).map_err(Malformed)?;
        let batch = Batch::decode(payload)
            .map_err(|error| Malformed(format!("not a batch of takt-edge: {error}")))?;
        if batch.version != BATCH_VERSION {
            let version = batch.version;
            return Err(Malformed(format!(
                "the batch has version {version}, and this release knows {BATCH_VERSION}"
            )));
        }
        let publishers = self.publishers(asset);
        let (forward, stored) = publishers.claims.admit(source, &batch, now_ns);
        let mut handling = Handling {
            answer: Some(stored),
            ..Handling::default()
        };
        if forward {
            let mut reading = batch.reading.unwrap_or_default();
            // A gap takes its place, so that the batches after it go on.
            if let Err(Malformed(reason)) = reading.check() {
                reading = Reading {
                    gap: "a batch could not be used".into(),
                    ..Reading::default()
                };
                handling.dead_letter = Some(reason);
            } else {
                let excess = publishers.edge_names.sift(&mut reading, EDGE_NAMES, now_ns);
                handling.dead_letter = excess.or_else(|| reading.unreadable());
            }
            let born_ns = batch
                .born_ns
                .filter(|born_ns| (0..now_ns + AHEAD_NS).contains(born_ns));
            let moment = Moment {
                now_ns,
                born_ns: born_ns.map_or(now_ns, |born_ns| born_ns.min(now_ns)),
                stale: born_ns.is_none(),
            };
            let delivery = Delivery {
                source: source.into(),
                reading: Some(reading),
                spool: batch.claim.unwrap_or_default().spool,
                link: batch.link,
                ..Delivery::default()
            };
            handling.input = Some((Body::Delivery(delivery), moment));
        }
        Ok(handling)
    }
}

#[cfg(test)]
mod tests {
    use takt_wire::{Column, Link, Samples};

    use super::*;

    const NOW_MS: i64 = 1_800_000_000_000;

    fn handle(channel: Channel<'_>, message: &Message) -> Handling {
        let now_ns = NOW_MS * time::MILLISECOND;
        let mut inbound = Inbound {
            connected_ns: now_ns - 500 * time::MILLISECOND,
            ..Inbound::default()
        };
        inbound.handle("lathe1", channel, message, now_ns)
    }

    fn message(payload: impl Into<Vec<u8>>) -> Message {
        Message {
            payload: payload.into().into(),
            ..Message::default()
        }
    }

    #[test]
    fn a_json_reading_is_fresh_only_if_nothing_speaks_against_it() {
        let at = |ms: i64| {
            message(format!(
                r#"{{"time": {}, "values": {{"a": 1}}}}"#,
                NOW_MS + ms
            ))
        };
        let stale = |message| handle(Channel::Tags, &message).input.unwrap().1.stale;
        assert!(!stale(at(-20)) && !stale(at(200)));
        assert!(stale(at(-600)), "from before the connection");
        assert!(stale(at(60_000)), "stamped ahead");
        assert!(stale(Message {
            retained: true,
            ..at(0)
        }));
        assert!(stale(Message {
            queued: true,
            ..at(0)
        }));
        assert!(stale(Message {
            redelivered: true,
            ..at(0)
        }));
        assert!(stale(message(r#"{"values": {"a": 1}}"#)));
    }

    #[test]
    fn an_unusable_batch_becomes_a_dead_letter_and_a_gap_and_counts_as_stored() {
        let ragged = Samples {
            time_ns: vec![1, 2],
            columns: vec![Column::of_numbers("load", vec![1.0])],
        };
        let batch = Batch {
            version: BATCH_VERSION,
            link: Some(Link {
                number: 1,
                previous: 0,
            }),
            reading: Some(ragged.into()),
            ..Batch::default()
        };
        let handling = handle(Channel::Readings("cnc"), &message(batch.encode_to_vec()));
        assert!(
            handling
                .dead_letter
                .unwrap()
                .contains("\"load\" has 1 numbers")
        );
        assert_eq!(handling.answer.unwrap().number, 1);
        let Some((Body::Delivery(delivery), _)) = handling.input else {
            panic!("the chain of batches must go on");
        };
        assert!(!delivery.reading.unwrap().gap.is_empty());
    }
}
