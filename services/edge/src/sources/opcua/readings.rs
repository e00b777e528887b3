//! Turns a subscription's notices into readings.

use std::time::Duration;

use opcua::types::DataValue;
use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::{Column, Reading, Samples, time};

use super::Address;
use super::rows::{Change, Rows};
use super::subscription::Notice;
use super::value::{Cell, time_ns};

/// An array's elements are tags, and each costs its name in every reading.
const MAX_ELEMENTS: usize = 4096;

/// What is read. Tags come first.
#[derive(Clone)]
pub(super) struct Plan {
    pub nodes: Vec<Node>,
    pub period: Duration,
    pub clock: Clock,
}

#[derive(Clone)]
pub(super) struct Node {
    pub name: String,
    pub address: Address,
    pub kind: Kind,
}

impl Node {
    /// The value, or why it is bad.
    pub fn cell(&self, value: &DataValue) -> Result<Cell, String> {
        match (Cell::of(value)?, self.kind) {
            (Cell::Array(all), Kind::Tag | Kind::Event) if all.len() > MAX_ELEMENTS => Err(
                format!("an array of more than {MAX_ELEMENTS} can be read only under `waveforms`"),
            ),
            (cell, _) => Ok(cell),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Tag,
    Event,
    Waveform { rate: f64 },
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Clock {
    #[default]
    Source,
    Server,
}

pub(super) struct Readings<'a> {
    plan: &'a Plan,
    rows: Rows,
    /// For each node, whether it has reported the value that it had before the subscription.
    known: Vec<bool>,
    /// For each waveform, the time of its last sample.
    ends_ns: Vec<Option<i64>>,
    /// A bad value has been logged.
    told: bool,
}

impl<'a> Readings<'a> {
    /// `interval` is how often the server reports.
    pub fn new(plan: &'a Plan, interval: Duration) -> Self {
        let tags = plan.nodes.iter().filter(|node| node.kind == Kind::Tag);
        let [period_ns, interval_ns] = [plan.period, interval].map(|it| it.as_nanos() as i64);
        Self {
            plan,
            rows: Rows::new(tags.map(|node| node.name.clone()), period_ns, interval_ns),
            known: vec![false; plan.nodes.len()],
            ends_ns: vec![None; plan.nodes.len()],
            told: false,
        }
    }

    pub fn take(&mut self, notice: Notice) -> Reading {
        let (mut changes, mut measured) = (Vec::new(), Vec::new());
        let mut gap = notice.lost;
        for (index, reported) in &notice.values {
            let (tag, node) = (*index, &self.plan.nodes[*index]);
            if reported.status().overflow() && gap.is_none() {
                gap = Some(format!("the server's queue for {} overflowed", node.name));
            }
            let time_ns = self.time_of(reported, notice.published_ns);
            let known = std::mem::replace(&mut self.known[tag], true);
            let value = node.cell(reported).unwrap_or_else(|why| {
                if !std::mem::replace(&mut self.told, true) {
                    tracing::info!(
                        "{} is bad ({why}); further bad values are not logged",
                        node.name
                    );
                }
                Cell::BAD
            });
            match (node.kind, known) {
                (Kind::Tag, false) => self.rows.hold(tag, value),
                (Kind::Tag, true) => changes.push(Change {
                    tag,
                    time_ns,
                    value,
                }),
                // It was measured before, and may have been passed on before.
                (_, false) => {}
                (Kind::Event, true) => measured.push(event(&node.name, time_ns, &value)),
                (Kind::Waveform { rate }, true) => {
                    let samples = match value {
                        Cell::Array(samples) => samples,
                        _ => vec![f64::NAN],
                    };
                    let end_ns = &mut self.ends_ns[tag];
                    measured.push(Samples {
                        time_ns: block_times(end_ns, time_ns, samples.len(), rate),
                        columns: vec![Column::of_numbers(&node.name, samples)],
                    });
                }
            }
        }
        let (mut samples, set_back) = self.rows.take(changes, notice.published_ns);
        if set_back {
            let why = "the source's time went backwards; if it has several clocks, set `time = \"server\"`";
            gap = Some(why.into());
        }
        measured.sort_by_key(|table| table.time_ns.first().copied());
        measured.dedup_by(|next, table| {
            let apart = |column: &Column| table.column(&column.name).is_none();
            let together = table.time_ns == next.time_ns && next.columns.iter().all(apart);
            together
                .then(|| table.columns.append(&mut next.columns))
                .is_some()
        });
        samples.extend(measured);
        samples.retain(|table| !table.columns.is_empty());
        Reading {
            samples,
            gap: gap.unwrap_or_default(),
            ..Reading::default()
        }
    }

    fn time_of(&self, value: &DataValue, published_ns: i64) -> i64 {
        let server_ns = || {
            value
                .server_timestamp
                .and_then(time_ns)
                .unwrap_or(published_ns)
        };
        if self.plan.clock == Clock::Server {
            return server_ns();
        }
        // A bad value may still bear the time of the last good one.
        let source = value.source_timestamp.filter(|_| value.status().is_good());
        let source_ns = source.and_then(time_ns);
        source_ns.unwrap_or_else(|| self.rows.source_time(server_ns()))
    }
}

fn event(name: &str, time_ns: i64, value: &Cell) -> Samples {
    let (time_ns, mut columns) = (vec![time_ns], Vec::new());
    value.add_columns(name, &mut columns);
    value.fill(columns.iter_mut());
    Samples { time_ns, columns }
}

/// A block follows the one before without a seam, unless its stamp is half a block away.
fn block_times(end_ns: &mut Option<i64>, stamp_ns: i64, count: usize, rate: f64) -> Vec<i64> {
    let span_ns = |samples: usize| time::from_seconds(samples as f64 / rate);
    let stamped_ns = stamp_ns - span_ns(count);
    let seamless = end_ns.filter(|end_ns| (end_ns - stamped_ns).abs() < span_ns(count) / 2);
    let start_ns = seamless.unwrap_or(stamped_ns);
    *end_ns = Some(start_ns + span_ns(count));
    (1..=count)
        .map(|sample| start_ns + span_ns(sample))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use opcua::types::{DateTime, StatusCode};

    use super::*;

    fn plan(kind: Kind) -> Plan {
        let (name, address) = ("a".into(), "i=1".to_owned().try_into().unwrap());
        Plan {
            nodes: vec![Node {
                name,
                address,
                kind,
            }],
            period: Duration::from_secs(1),
            clock: Clock::Source,
        }
    }

    /// What comes of values that follow a first one of 0, a second apart.
    fn read(kind: Kind, statuses: &[StatusCode]) -> Reading {
        let stamp = |second| DateTime::ymd_hms(1970, 1, 1, 0, 0, second);
        let value = |(second, status): (u16, &StatusCode)| {
            (0, DataValue::new_at_status(second, stamp(second), *status))
        };
        let all = [StatusCode::Good].iter().chain(statuses);
        Readings::new(&plan(kind), Duration::from_secs(1)).take(Notice {
            values: (0..).zip(all).map(value).collect(),
            published_ns: 10 * time::SECOND,
            taken: Instant::now(),
            lost: None,
            complaint: None,
        })
    }

    #[test]
    fn an_overflow_is_a_gap_but_its_value_is_good_and_an_uncertain_one_is_not() {
        let overflow = StatusCode::Good.set_overflow(true);
        let reading = read(Kind::Tag, &[overflow, StatusCode::UncertainLastUsableValue]);
        assert!(reading.gap.contains("overflowed"));
        let numbers = &reading.samples[0].columns[0].numbers;
        assert!(numbers[0] == 1.0 && numbers[1].is_nan());
    }

    #[test]
    fn an_event_comes_once_with_its_own_time_and_not_for_connecting() {
        let expected = event("a", time::SECOND, &Cell::Number(1.0));
        assert_eq!(read(Kind::Event, &[StatusCode::Good]).samples, [expected]);
    }

    #[test]
    fn blocks_join_despite_jitter_and_a_missing_one_leaves_a_hole() {
        let mut end_ns = None;
        let times = [100, 123, 137, 180].map(|stamp| block_times(&mut end_ns, stamp, 2, 1e8));
        assert_eq!(times.concat(), [90, 100, 110, 120, 130, 140, 170, 180]);
    }
}
