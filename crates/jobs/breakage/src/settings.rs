//! The job's section of `plant.toml`, and the tags that it comes down to.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use takt_wire::Value;

use crate::segment::number;

pub const MAX_SIGNALS: usize = 8;

/// Watches each cut, and raises `feed_hold` when a tool breaks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The tags to watch, in the order of the model's signals. Left out, they have its names.
    pub signals: Vec<String>,
    /// The tag that holds the number of the tool in use, 0 being none. Left out, the model's.
    pub tool: Option<String>,
    /// In place of `tool`: the tag that holds the executing block of G-code.
    pub program: Option<String>,
    /// A tag and its value while the machine runs, such as `execution=ACTIVE`. Left out, the
    /// model's.
    pub running: Option<String>,
    /// The score above which an operation alarms, from 0.5 to 10. The learned limit is 1.
    #[schemars(range(min = 0.5, max = 10.0))]
    pub alarm_above: f32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            signals: Vec::new(),
            tool: None,
            program: None,
            running: None,
            alarm_above: 1.0,
        }
    }
}

/// Says when the machine runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub tag: String,
    pub value: String,
}

impl FromStr for Running {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map(|(a, b)| (a.trim(), b.trim())) {
            Some((tag, value)) if !tag.is_empty() && !value.is_empty() => Ok(Self {
                tag: tag.into(),
                value: value.into(),
            }),
            _ => Err(format!("{text:?} is not TAG=VALUE, as in execution=ACTIVE")),
        }
    }
}

impl Running {
    /// `None` for a bad value.
    pub fn holds(&self, value: Value) -> Option<bool> {
        // A flag is `true` in one place and 1 in another.
        let level = |value| match value {
            Value::Text(text) if text.eq_ignore_ascii_case("true") => Some(1.0),
            _ => number(value),
        };
        match value {
            Value::Bad => None,
            Value::Text(text) if text.trim().eq_ignore_ascii_case(&self.value) => Some(true),
            _ => Some(level(value).is_some() && level(value) == level(Value::Text(&self.value))),
        }
    }
}

/// The tags that the job reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tags {
    pub signals: Vec<String>,
    pub tool: Option<String>,
    pub program: Option<String>,
    /// The program changes tools with `M6`.
    pub has_changer: bool,
    pub running: Option<Running>,
}

impl Tags {
    pub fn tell_tools(&self) -> bool {
        self.tool.is_some() || self.program.is_some()
    }

    /// Those that are not signals.
    pub fn context(&self) -> Vec<String> {
        let running = self.running.as_ref().map(|running| &running.tag);
        let tags = self.tool.iter().chain(&self.program).chain(running);
        tags.cloned().collect()
    }

    pub fn mistakes(&self) -> Vec<String> {
        let mut mistakes = Vec::new();
        if self.signals.len() > MAX_SIGNALS {
            mistakes.push(format!("at most {MAX_SIGNALS} signals can be watched"));
        }
        let all = [self.signals.clone(), self.context()].concat();
        for (at, tag) in all.iter().enumerate() {
            if tag.is_empty() {
                mistakes.push("a tag's name is empty".into());
            } else if all[..at].contains(tag) {
                mistakes.push(format!("{tag:?} is named twice"));
            }
        }
        mistakes
    }
}

impl Settings {
    /// These settings' tags, and where they are silent those that the model was trained on.
    pub(crate) fn tags(self, trained: Option<&Tags>) -> Result<Tags, Vec<String>> {
        let mut mistakes = Vec::new();
        let mut tags = trained.cloned().unwrap_or_else(|| Tags {
            signals: vec!["spindle_load".into()],
            ..Tags::default()
        });
        if !self.signals.is_empty() {
            if trained.is_some() && self.signals.len() != tags.signals.len() {
                let (count, names) = (self.signals.len(), tags.signals.join(", "));
                mistakes.push(format!(
                    "signals has {count}, but the model watches {names}"
                ));
            } else if self.signals.iter().any(|s| !tags.signals.contains(s)) || trained.is_none() {
                tags.signals = self.signals;
            }
        }
        if self.tool.is_some() && self.program.is_some() {
            mistakes.push("tool and program both tell the tool: give one of them".into());
        }
        // A model of whole cycles has no use for the tool.
        if (self.tool.is_some() || self.program.is_some()) && trained.is_none_or(Tags::tell_tools) {
            (tags.tool, tags.program) = (self.tool, self.program);
        }
        match self.running.map(|running| running.parse()) {
            Some(Ok(running)) => tags.running = Some(running),
            Some(Err(mistake)) => mistakes.push(format!("running: {mistake}")),
            None => {}
        }
        if !(0.5..=10.0).contains(&self.alarm_above) {
            let given = self.alarm_above;
            mistakes.push(format!("alarm_above ({given}) is not within 0.5 to 10"));
        }
        mistakes.extend(tags.mistakes());
        if mistakes.is_empty() {
            Ok(tags)
        } else {
            Err(mistakes)
        }
    }
}
