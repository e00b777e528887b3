//! The rows of a record of `results`. Their offset is that of the input that was decided on, which
//! stays the same when a step repeats its work.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use takt_wire::{Decision, Ruling, Status, Verdict, stable_hash, time};

use super::Recorder;
use crate::rows::{AnswerRow, OperationRow, SetpointRow, StatusRow, SwitchRow, VerdictRow};
use crate::{Table, Time};

/// A status that stays the same is noted this often, so that a pause of Takt shows.
const STATUS_EVERY_NS: i64 = 60 * time::SECOND;

fn at(timestamp: Timestamp) -> Time {
    within_calendar(time::from_timestamp(timestamp))
}

fn within_calendar(time_ns: i64) -> Time {
    Time(time_ns.clamp(time::VALID.start, time::VALID.end - 1))
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}

impl Recorder {
    pub fn decision(&mut self, asset: &str, decision: &Decision) {
        let origin = decision.origin;
        if self.decided >= Some(origin) {
            return;
        }
        self.decided = Some(origin);
        let born = within_calendar(decision.born_ns);
        let Time(time_ns) = decision.status.as_ref().map_or(born, |it| at(it.time));
        self.log.get_or_insert(time_ns as u64);
        for ruling in &decision.rulings {
            for verdict in &ruling.verdicts {
                let row = verdict_row(decision, ruling, verdict);
                if let Some(operation) = operation_row(&row, verdict) {
                    self.rows.push(Table::Operations, asset, operation);
                }
                self.rows.push(Table::Verdicts, asset, row);
            }
            self.setpoints(asset, origin, ruling);
        }
        for ruling in &decision.shadows {
            for verdict in &ruling.verdicts {
                let row = verdict_row(decision, ruling, verdict);
                self.rows.push(Table::CandidateVerdicts, asset, row);
            }
        }
        for switch in decision.switches.iter().cloned() {
            let row = SwitchRow {
                time: at(switch.time),
                job: switch.job,
                action: switch.action,
                candidate: switch.candidate,
                from_model: switch.from,
                to_model: switch.to,
                sender: switch.by,
                comment: switch.comment,
                offset: origin,
            };
            self.rows.push(Table::ModelSwitches, asset, row);
        }
        if let Some(status) = &decision.status {
            self.answer(asset, origin, status);
            self.statuses(asset, origin, status);
        }
    }

    fn setpoints(&mut self, asset: &str, offset: u64, ruling: &Ruling) {
        for setpoint in ruling.setpoints.iter().cloned() {
            let row = SetpointRow {
                time: at(setpoint.issued_at),
                job: ruling.job.clone(),
                name: setpoint.name,
                value: setpoint.value,
                subject: setpoint.subject,
                reason: setpoint.reason,
                model: setpoint.model,
                mode: ruling.mode.to_string(),
                id: setpoint.id,
                seq: setpoint.seq,
                expires: at(setpoint.expires_at),
                offset,
            };
            self.rows.push(Table::Setpoints, asset, row);
        }
    }

    /// Each command gives a status of its own, which ends with the answer.
    fn answer(&mut self, asset: &str, offset: u64, status: &Status) {
        let last = status.commands.last();
        let new = last.filter(|echo| self.last_answer.as_ref() != Some(&echo.id));
        let Some(echo) = new.cloned() else { return };
        self.last_answer = Some(echo.id.clone());
        let row = AnswerRow {
            time: at(status.time),
            id: echo.id,
            command: echo.command,
            accepted: echo.accepted,
            reason: echo.reason,
            offset,
        };
        self.rows.push(Table::Answers, asset, row);
    }

    fn statuses(&mut self, asset: &str, offset: u64, status: &Status) {
        let time = at(status.time);
        self.statuses.retain(|job, _| status.jobs.contains_key(job));
        for (job, now) in &status.jobs {
            // The reason is left out, since it may count seconds.
            let (mode, watching) = (now.mode.to_string(), now.watching.to_string());
            let state = stable_hash(&[&mode, &watching, now.model.as_deref().unwrap_or_default()]);
            let noted = |(before, noted_ns): &(u64, i64)| {
                *before == state && (0..STATUS_EVERY_NS).contains(&(time.0 - noted_ns))
            };
            if self.statuses.get(job).is_some_and(noted) {
                continue;
            }
            self.statuses.insert(job.clone(), (state, time.0));
            let row = StatusRow {
                time,
                job: job.clone(),
                mode,
                watching: now.watching,
                reason: now.reason.clone(),
                model: now.model.clone(),
                offset,
            };
            self.rows.push(Table::Statuses, asset, row);
        }
    }
}

fn verdict_row(decision: &Decision, ruling: &Ruling, verdict: &Verdict) -> VerdictRow {
    let (id, born) = (
        verdict.id.clone().unwrap_or_default(),
        within_calendar(decision.born_ns),
    );
    let time = verdict.time.map_or(born, at);
    VerdictRow {
        time,
        time_ns: time.0 as u64,
        job: ruling.job.clone(),
        verdict: verdict.verdict.to_string(),
        score: verdict.score,
        reason: verdict.reason.clone(),
        value: verdict.value,
        label: verdict.label.clone(),
        subject: verdict.subject.clone(),
        model: verdict.model.clone(),
        mode: ruling.mode.to_string(),
        details: (!verdict.details.is_empty()).then(|| json(&verdict.details)),
        evidence: ruling.evidence.get(&id).map(json),
        id,
        born,
        offset: decision.origin,
    }
}

/// A verdict on an operation tells how long that had run.
fn operation_row(row: &VerdictRow, verdict: &Verdict) -> Option<OperationRow> {
    let elapsed_s = verdict.details.get("elapsed_s")?.as_f64()?;
    let text = |name: &str| match verdict.details.get(name)? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    Some(OperationRow {
        time: row.time,
        started: Time(row.time.0.saturating_sub(time::from_seconds(elapsed_s))),
        elapsed_s,
        subject: row.subject.clone(),
        tool: text("tool"),
        program: text("program"),
        verdict: row.verdict.clone(),
        label: row.label.clone(),
        score: row.score,
        verdict_id: row.id.clone(),
        offset: row.offset,
    })
}
