//! The rows of a record of `readings`.

use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{AppliedStatus, Command, Input, Message, Notice, Remark};

use super::{Recorder, samples, unless_empty};
use crate::rows::{AppliedRow, CommandRow, GapRow, InputRow, LabelRow, OutcomeRow};
use crate::{Table, Time};

impl Recorder {
    /// A record that is refused gives no row.
    pub fn input(&mut self, asset: &str, offset: u64, protobuf: &[u8]) -> Result<(), String> {
        let input = Input::decode(protobuf).map_err(|error| error.to_string())?;
        let moment = input.moment.ok_or("it has no moment")?;
        if let Some(Body::Delivery(delivery)) = &input.body {
            let checked = delivery.reading.iter().try_for_each(|it| it.check());
            checked.map_err(|error| error.to_string())?;
        }
        let time = self.admit(moment.now_ns)?;
        let kind = match input.body {
            Some(Body::Delivery(mut delivery)) => {
                if self.intake.admit(&mut delivery, moment) {
                    samples::add(&mut self.rows, asset, offset, &delivery);
                    let reason = delivery.reading.unwrap_or_default().gap;
                    if !reason.is_empty() {
                        let row = GapRow {
                            time,
                            source: delivery.source,
                            reason,
                            offset,
                        };
                        self.rows.push(Table::Gaps, asset, row);
                    }
                }
                "reading"
            }
            Some(Body::Notice(Notice { kind: Some(kind) })) => {
                self.notice(asset, time, offset, kind)
            }
            _ => "other",
        };
        let row = InputRow {
            time,
            kind: kind.into(),
            protobuf: protobuf.into(),
            offset,
        };
        self.rows.push(Table::Inputs, asset, row);
        Ok(())
    }

    /// Gives the name of its kind.
    fn notice(&mut self, asset: &str, time: Time, offset: u64, kind: Kind) -> &'static str {
        match kind {
            Kind::Setup(_) => "setup",
            Kind::Tick(_) => "tick",
            Kind::Command(command) => {
                if self.intake.is_new_command(&command.id) {
                    self.command(asset, time, offset, command);
                }
                "command"
            }
            Kind::Applied(applied) => {
                let status = match applied.status() {
                    AppliedStatus::Applied => "applied",
                    AppliedStatus::Clamped => "clamped",
                    AppliedStatus::Rejected => "rejected",
                    AppliedStatus::Unspecified => "unknown",
                };
                let row = AppliedRow {
                    time,
                    id: applied.id,
                    name: applied.name,
                    status: status.into(),
                    value: applied.value,
                    offset,
                };
                self.rows.push(Table::Applied, asset, row);
                "applied"
            }
            Kind::Outcome(outcome) => {
                let row = OutcomeRow {
                    time,
                    id: outcome.id,
                    name: outcome.name,
                    dropped: unless_empty(&outcome.dropped),
                    offset,
                };
                self.rows.push(Table::Outcomes, asset, row);
                "outcome"
            }
        }
    }

    fn command(&mut self, asset: &str, time: Time, offset: u64, command: Command) {
        let (job, sender) = (unless_empty(&command.job), unless_empty(&command.by));
        if let (Some(Ok(remark)), "") = (Remark::of(&command), command.refused.as_str()) {
            let row = LabelRow {
                time,
                job: job.clone(),
                verdict_id: remark.verdict,
                label: remark.label,
                value: remark.value,
                comment: remark.comment,
                sender: sender.clone(),
                command: command.name.clone(),
                command_id: command.id.clone(),
                offset,
            };
            self.rows.push(Table::Labels, asset, row);
        }
        let row = CommandRow {
            time,
            id: command.id,
            command: command.name,
            job,
            arguments: command.arguments,
            sender,
            refused: unless_empty(&command.refused),
            offset,
        };
        self.rows.push(Table::Commands, asset, row);
    }
}
