//! Turns the log's records into rows.
//!
//! The rows depend on the records alone, so whoever repeats the work gets the same. What the log
//! holds twice gives rows once, except in `inputs`, which is the log as it was.

mod decision;
mod input;
mod samples;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use takt_pipeline::Intake;
use takt_wire::{DeadLetter, time};

use crate::rows::DeadLetterRow;
use crate::{Rows, Table, Time};

/// Takes the records of one topic and one asset, in their order. It can be saved without the rows
/// that it has gathered.
#[derive(Default, Serialize, Deserialize)]
pub struct Recorder {
    log: Option<u64>,
    intake: Intake,
    decided: Option<u64>,
    last_answer: Option<String>,
    /// For each job: a hash of its last row in `statuses`, and that row's time.
    statuses: BTreeMap<String, (u64, i64)>,
    #[serde(skip)]
    rows: Rows,
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

impl Recorder {
    /// About how much memory the gathered rows take.
    pub fn bytes(&self) -> usize {
        self.rows.bytes
    }

    pub fn take(&mut self) -> Rows {
        self.rows.log = self.log.unwrap_or_default();
        std::mem::take(&mut self.rows)
    }

    /// Checks a record's time. That of the first one names the log.
    fn admit(&mut self, time_ns: i64) -> Result<Time, String> {
        if !time::VALID.contains(&time_ns) {
            return Err("its time is outside 1970 to 2200".into());
        }
        self.log.get_or_insert(time_ns as u64);
        Ok(Time(time_ns))
    }

    /// It may be of any asset, and is never refused.
    pub fn dead_letter(&mut self, asset: &str, offset: u64, json: &[u8]) {
        let parsed = serde_json::from_slice::<DeadLetter>(json).map_err(|error| error.to_string());
        let timed = parsed.and_then(|it| Ok((self.admit(time::from_timestamp(it.time))?, it)));
        let (time, letter) = timed.unwrap_or_else(|reason| {
            let time_ns = *self.log.get_or_insert(0) as i64;
            let letter = DeadLetter::new(time_ns, "", "dead-letters", &reason, json);
            (Time(time_ns), letter)
        });
        let payload = BASE64_STANDARD.decode(letter.payload_base64);
        let row = DeadLetterRow {
            time,
            service: letter.service,
            place: letter.from,
            reason: letter.reason,
            payload_bytes: letter.payload_bytes as u64,
            payload: payload.unwrap_or_default(),
            offset,
        };
        self.rows.push(Table::DeadLetters, asset, row);
    }
}
