//! What an operator says about a verdict: the commands `acknowledge` and `label`.

use serde::{Deserialize, Serialize};

use crate::Command;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remark {
    /// The verdict's id. Left out, the job's latest alarm is meant.
    pub verdict: Option<String>,
    /// One of the three labels below, or a class.
    pub label: Option<String>,
    /// The truth as it was measured, in the unit of the job's estimate.
    pub value: Option<f64>,
    pub comment: Option<String>,
}

impl Remark {
    pub const ACKNOWLEDGE: &str = "acknowledge";
    pub const LABEL: &str = "label";

    pub const FALSE_ALARM: &str = "false_alarm";
    pub const CONFIRMED: &str = "confirmed";
    pub const MISSED: &str = "missed";

    /// `None` for any other command.
    pub fn of(command: &Command) -> Option<Result<Self, String>> {
        let check = match command.name.as_str() {
            Self::ACKNOWLEDGE => Self::check_acknowledgement,
            Self::LABEL => Self::check_label,
            _ => return None,
        };
        Some(command.arguments().and_then(check))
    }

    pub fn is_false_alarm(&self) -> bool {
        self.label.as_deref() == Some(Self::FALSE_ALARM)
    }

    fn check_acknowledgement(self) -> Result<Self, String> {
        match self.label.as_deref() {
            None | Some(Self::FALSE_ALARM | Self::CONFIRMED) => Ok(self),
            Some(other) => Err(format!(
                "`label` must be false_alarm or confirmed: not \"{other:.64}\""
            )),
        }
    }

    fn check_label(self) -> Result<Self, String> {
        if self.label.is_none() && self.value.is_none() {
            return Err("give a `label` or a `value`".into());
        }
        if self.verdict.is_none() {
            return Err("give the id of the `verdict` that is meant".into());
        }
        Ok(self)
    }
}
