//! What a device's thread sees of the edge.

use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use takt_telemetry::Vital;
use takt_wire::{MAX_MESSAGE_BYTES, Message, Reading, Samples, Status};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::Order;
use crate::spool::Memo;

/// Leaves room for the batch around the reading.
const MAX_READING_BYTES: usize = MAX_MESSAGE_BYTES - 1024;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A device that sends nothing for this long, not even an empty reading, is stuck.
const STUCK: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(1);
/// How soon a waiting device notices that it is to stop.
const GLANCE: Duration = Duration::from_millis(100);

/// Something that is read, on a thread of its own.
pub trait Device: Send {
    fn interests(&self) -> Interests {
        Interests::default()
    }

    /// Runs until the feed is stopped or there is nothing more to read.
    fn run(self: Box<Self>, feed: Feed) -> anyhow::Result<()>;
}

/// What a device is to hear about its asset.
#[derive(Default)]
pub struct Interests {
    /// The names of the setpoints that it takes. `+` stands for all.
    pub setpoints: Vec<String>,
    pub status: bool,
}

/// A reading on its way to the spool.
pub(crate) struct Parcel {
    pub reading: Reading,
    pub taken: Instant,
    pub memo: Option<Memo>,
}

pub struct Feed {
    /// The last that [`Self::send_once`] was given in an earlier boot.
    pub(crate) last_memo: Vec<u8>,
    pub(crate) source: String,
    /// For what the source must remember across restarts.
    pub(crate) folder: PathBuf,
    pub(crate) readings: mpsc::Sender<Parcel>,
    pub(crate) orders: Receiver<Order>,
    /// The asset's latest status, and when it expires.
    pub(crate) status: watch::Receiver<Option<(Status, Instant)>>,
    pub(crate) stop: CancellationToken,
    pub(crate) vital: Vital,
    pub(crate) complaint: Option<String>,
    /// When the device last sent something, unless it has been lost since.
    pub(crate) sent: Option<Instant>,
}

impl Feed {
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn stopped(&self) -> bool {
        self.stop.is_cancelled() || self.readings.is_closed()
    }

    /// Waits for this time, or for an order if one comes sooner.
    pub fn wait(&self, time: Duration) -> Option<Order> {
        let order = self.orders.recv_timeout(time).ok()?;
        match order.check_time() {
            Ok(()) => return Some(order),
            Err(why) => order.answer(Err(why)),
        }
        None
    }

    /// Waits for this time or until the feed is stopped, and rejects orders meanwhile.
    pub fn rest(&self, time: Duration, why: &str) {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()) {
            if self.stopped() {
                break;
            } else if let Some(order) = self.wait(left.min(GLANCE)) {
                order.answer(Err(why.into()));
            }
        }
    }

    /// Runs `session` again and again, until it ends well or the feed is stopped.
    ///
    /// A failure is a gap, and shows in `/readyz` until the device sends again.
    pub fn persist(&mut self, mut session: impl FnMut(&mut Self) -> anyhow::Result<()>) {
        while !self.stopped() {
            let Err(error) = session(self) else {
                return;
            };
            let why = format!("{error:#}");
            self.vital.ailing(&why);
            if self.sent.take().is_some() {
                self.pass_on(gap(&why), Instant::now(), None);
            }
            self.rest(RETRY, &why);
        }
    }

    /// Shows in `/readyz` what is wrong with a device that still sends. `None` takes it back.
    pub fn complain(&mut self, complaint: Option<String>) {
        self.complaint = complaint;
    }

    /// Whether the asset's status has not expired, and passes the test.
    pub(crate) fn status_says(&self, test: impl FnOnce(&Status) -> bool) -> bool {
        let latest = self.status.borrow();
        let valid = latest.as_ref().filter(|(_, until)| Instant::now() < *until);
        valid.is_some_and(|(status, _)| test(status))
    }

    /// `taken` is when its newest sample was measured. An empty reading says that the device is
    /// alive, and is passed on once a second. Blocks only while the disk does not keep up.
    pub fn send(&mut self, mut reading: Reading, taken: Instant) {
        reading.samples.retain(|samples| samples.rows() > 0);
        if reading == Reading::default() && self.sent.is_some_and(|sent| sent.elapsed() < HEARTBEAT)
        {
            return;
        }
        self.sent = Some(Instant::now());
        match &self.complaint {
            Some(complaint) => self.vital.ailing(complaint),
            None => self.vital.well_for(STUCK),
        }
        self.pass_on(reading, taken, None);
    }

    /// For what the device could read again. After a crash, either the reading is in the spool and
    /// `last_memo` says so, or it was never sent. False if the edge stopped before it was safe.
    pub(crate) fn send_once(&mut self, reading: Reading, taken: Instant, memo: Vec<u8>) -> bool {
        let (kept, safe) = oneshot::channel();
        self.pass_on(
            reading,
            taken,
            Some(Memo {
                content: memo,
                kept,
            }),
        );
        safe.blocking_recv().is_ok()
    }

    fn pass_on(&self, reading: Reading, taken: Instant, mut memo: Option<Memo>) {
        let mut parts = split(reading).into_iter();
        while let Some(reading) = parts.next() {
            let memo = memo.take_if(|_| parts.len() == 0);
            // If the stream has ended, `stopped` says so.
            let _ = self.readings.blocking_send(Parcel {
                reading,
                taken,
                memo,
            });
        }
    }
}

/// A reading which says only that others were lost.
pub(crate) fn gap(why: impl Into<String>) -> Reading {
    Reading {
        gap: why.into(),
        ..Reading::default()
    }
}

/// Cuts a reading into parts that each fit a message. What cannot be cut becomes a gap.
fn split(mut reading: Reading) -> Vec<Reading> {
    if reading.encoded_len() <= MAX_READING_BYTES {
        return vec![reading];
    }
    let Some(mut second) = take_second_half(&mut reading) else {
        let (begins, ends) = (reading.begins, reading.ends);
        return vec![Reading {
            begins,
            ends,
            ..gap("a value was too large for a message")
        }];
    };
    second.ends = std::mem::take(&mut reading.ends);
    [reading, second].into_iter().flat_map(split).collect()
}

fn take_second_half(first: &mut Reading) -> Option<Reading> {
    fn tail<T>(items: &mut Vec<T>, keep: &mut usize) -> Vec<T> {
        let kept = items.len().min(*keep);
        *keep -= kept;
        items.split_off(kept)
    }
    let items = first.samples.len() + first.spectra.len() + first.images.len() + first.chunks.len();
    if items > 1 {
        let keep = &mut (items / 2);
        return Some(Reading {
            samples: tail(&mut first.samples, keep),
            spectra: tail(&mut first.spectra, keep),
            images: tail(&mut first.images, keep),
            chunks: tail(&mut first.chunks, keep),
            ..Reading::default()
        });
    }
    let table = first.samples.first_mut()?;
    let (rows, columns) = (table.rows(), table.columns.len());
    if rows > 1 {
        let second = table.slice(rows / 2..rows);
        *table = table.slice(0..rows / 2);
        return Some(second.into());
    }
    let second = Samples {
        time_ns: table.time_ns.clone(),
        columns: table.columns.split_off(columns / 2),
    };
    (columns > 1).then(|| second.into())
}

#[cfg(test)]
mod tests {
    use takt_wire::Column;

    use super::*;

    #[test]
    fn a_large_reading_is_cut_into_messages_with_nothing_lost() {
        let loads: Vec<f64> = (0..100_000).map(f64::from).collect();
        let samples = Samples {
            time_ns: (0..100_000).collect(),
            columns: vec![Column::of_numbers("load", loads.clone())],
        };
        let parts = split(Reading {
            begins: "a.csv".into(),
            ends: true,
            ..samples.into()
        });
        assert!(
            parts
                .iter()
                .all(|part| part.encoded_len() <= MAX_READING_BYTES)
        );
        let joined: Vec<f64> = parts
            .iter()
            .flat_map(|part| part.samples[0].columns[0].numbers.clone())
            .collect();
        assert_eq!(joined, loads);
        assert_eq!(
            parts.iter().rposition(|part| !part.begins.is_empty()),
            Some(0)
        );
        assert_eq!(
            parts.iter().position(|part| part.ends),
            Some(parts.len() - 1)
        );
    }

    #[test]
    fn a_value_that_fits_no_message_becomes_a_gap_and_spoils_no_other() {
        let huge = Column::of_texts("block", vec!["x".repeat(MAX_MESSAGE_BYTES)]);
        let columns = vec![Column::of_numbers("load", vec![1.0]), huge];
        let parts = split(
            Samples {
                time_ns: vec![0],
                columns,
            }
            .into(),
        );
        assert_eq!(parts[0].samples[0].columns[0].name, "load");
        assert!(parts[1].gap.contains("too large"));
    }
}
