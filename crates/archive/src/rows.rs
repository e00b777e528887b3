//! The tables' columns. A change here is a change of the archive's format.

use arrow_schema::SchemaRef;

use crate::Table;
use crate::cell::{Cell, Row, Time, row};

type Schema = fn() -> SchemaRef;

pub const TABLES: &[(Table, Schema)] = &[
    (Table::Inputs, InputRow::schema),
    (Table::Readings, ReadingRow::schema),
    (Table::Gaps, GapRow::schema),
    (Table::Operations, OperationRow::schema),
    (Table::Verdicts, VerdictRow::schema),
    (Table::CandidateVerdicts, VerdictRow::schema),
    (Table::Setpoints, SetpointRow::schema),
    (Table::Outcomes, OutcomeRow::schema),
    (Table::Applied, AppliedRow::schema),
    (Table::Commands, CommandRow::schema),
    (Table::Answers, AnswerRow::schema),
    (Table::Labels, LabelRow::schema),
    (Table::Statuses, StatusRow::schema),
    (Table::ModelSwitches, SwitchRow::schema),
    (Table::DeadLetters, DeadLetterRow::schema),
];

row! {
    /// A record of the `readings` topic, at the time when the bridge received it.
    InputRow {
        kind: String,
        /// An `Input`, as the log held it.
        protobuf: Vec<u8>,
    }
}

row! {
    /// One sample of one tag, at the device's time. One of bad quality has neither value nor text.
    ReadingRow {
        tag: String,
        value: Option<f64>,
        text: Option<String>,
        source: String,
    }
}

row! {
    /// Readings of a source may be missing just before this offset.
    GapRow {
        source: String,
        reason: String,
    }
}

row! {
    /// One use of a tool, at the time of its verdict: its end, or its alarm.
    OperationRow {
        started: Time,
        elapsed_s: f64,
        subject: Option<String>,
        tool: Option<String>,
        program: Option<String>,
        verdict: String,
        label: Option<String>,
        score: Option<f64>,
        verdict_id: String,
    }
}

row! {
    /// At the device's time of the sample that decided.
    VerdictRow {
        job: String,
        verdict: String,
        score: Option<f64>,
        reason: String,
        value: Option<f64>,
        label: Option<String>,
        subject: Option<String>,
        model: Option<String>,
        mode: String,
        id: String,
        /// The job's own fields, as a JSON object.
        details: Option<String>,
        /// As JSON.
        evidence: Option<String>,
        /// When that sample was measured, in the bridge's clock.
        born: Time,
        /// `time` to the nanosecond, from which the id derives.
        time_ns: u64,
    }
}

row! {
    /// At the time when it was issued, in any mode.
    SetpointRow {
        job: String,
        name: String,
        value: f64,
        subject: Option<String>,
        reason: String,
        model: Option<String>,
        mode: String,
        id: String,
        seq: u64,
        expires: Time,
    }
}

row! {
    /// What the bridge did with a setpoint.
    OutcomeRow {
        id: String,
        name: String,
        /// Why it was not published.
        dropped: Option<String>,
    }
}

row! {
    /// A receiver's answer to a setpoint.
    AppliedRow {
        id: String,
        name: String,
        status: String,
        value: Option<f64>,
    }
}

row! {
    CommandRow {
        id: String,
        command: String,
        job: Option<String>,
        /// A JSON object.
        arguments: String,
        sender: Option<String>,
        /// Why the bridge refused it.
        refused: Option<String>,
    }
}

row! {
    /// What became of a command.
    AnswerRow {
        id: String,
        command: String,
        accepted: bool,
        reason: Option<String>,
    }
}

row! {
    /// An acknowledgement or a label.
    LabelRow {
        job: Option<String>,
        /// None means the job's latest alarm.
        verdict_id: Option<String>,
        label: Option<String>,
        value: Option<f64>,
        comment: Option<String>,
        sender: Option<String>,
        command: String,
        command_id: String,
    }
}

row! {
    /// A job's status when it changes, and at least once a minute.
    StatusRow {
        job: String,
        mode: String,
        watching: bool,
        reason: Option<String>,
        model: Option<String>,
    }
}

row! {
    SwitchRow {
        job: String,
        action: String,
        candidate: bool,
        from_model: Option<String>,
        to_model: Option<String>,
        sender: Option<String>,
        comment: Option<String>,
    }
}

row! {
    DeadLetterRow {
        service: String,
        /// The MQTT topic, or the place in the log.
        place: String,
        reason: String,
        payload_bytes: u64,
        payload: Vec<u8>,
    }
}
