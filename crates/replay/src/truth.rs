//! What operators have said of verdicts, or a labels table of files.

use std::collections::HashMap;

use serde::Serialize;
use takt_archive::{Archive, ArchivedCommand, Only, Selection};
use takt_wire::{Remark, Verdict, time};

use crate::Error;

/// Other jobs' alarms may lie between a command and the one that it means.
const ALARMS_SEARCHED: usize = 256;

/// Later words take the place of earlier ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Truth {
    /// Whether there was a fault.
    pub faulty: Option<bool>,
    pub class: Option<String>,
    /// What was measured. For an operation, how many seconds into it the fault came.
    pub value: Option<f64>,
}

/// By a verdict's id, or a file's name.
pub type Truths = HashMap<String, Truth>;

impl Truth {
    pub fn take(&mut self, label: Option<&str>, value: Option<f64>) {
        self.value = value.or(self.value);
        let Some(label) = label else { return };
        (self.faulty, self.class) = match label {
            Remark::FALSE_ALARM | "ok" | "good" => (Some(false), None),
            Remark::CONFIRMED | Remark::MISSED | "fault" => (Some(true), None),
            class => (None, Some(class.into())),
        };
    }

    /// Whether `verdict` should have been an alarm. `normal` is the class that raises none.
    pub fn is_fault(&self, verdict: &Verdict, normal: &str) -> Option<bool> {
        let limit = verdict.details.get("limit").and_then(|it| it.as_f64());
        let abnormal = |class: &String| class.to_lowercase() != normal.to_lowercase();
        self.faulty
            .or(self.class.as_ref().map(abnormal))
            .or(self.value.zip(limit).map(|(value, limit)| value >= limit))
    }
}

/// The labels that were given from `since_ns` on. A refused command gives none.
pub fn of_operators(archive: &Archive, asset: &str, since_ns: i64) -> Result<Truths, Error> {
    let mut truths = Truths::new();
    for sent in archive.commands(&Selection::of(asset).during(since_ns..time::VALID.end))? {
        let accepted = sent.answer.as_ref().is_none_or(|answer| answer.accepted);
        let Some(Ok(remark)) = Remark::of(&sent.command).filter(|_| accepted) else {
            continue;
        };
        if remark.label.is_none() && remark.value.is_none() {
            continue;
        }
        let id = match remark.verdict {
            None => latest_alarm(archive, asset, &sent)?,
            id => id,
        };
        if let Some(id) = id {
            truths
                .entry(id)
                .or_default()
                .take(remark.label.as_deref(), remark.value);
        }
    }
    Ok(truths)
}

/// The alarm that a command means if it names none.
fn latest_alarm(
    archive: &Archive,
    asset: &str,
    sent: &ArchivedCommand,
) -> Result<Option<String>, Error> {
    let before = Selection::of(asset).offsets(0..sent.offset);
    let alarms = archive
        .latest_verdicts(&before, Only::Alarms, ALARMS_SEARCHED)?
        .into_iter();
    let meant =
        alarms.filter(|it| it.born_ns <= sent.time_ns && sent.command.is_for(&it.verdict.job));
    Ok(meant
        .max_by_key(|it| (it.born_ns, it.offset, it.verdict.time))
        .and_then(|it| it.verdict.id))
}
