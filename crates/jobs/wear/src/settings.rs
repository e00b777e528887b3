//! The job's section of `plant.toml`.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Follows the flank wear of each tool. The signals, their rates and the limit are the model's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The wear at which a tool is to be changed, in mm. Left out, it is the model's.
    pub limit: Option<f64>,
    /// The tag that names the tool in the spindle. Until it is seen, there is one tool.
    pub tool: String,
    /// The tag of the spindle's speed. At 0 nothing is cut, and cuts are compared with earlier
    /// ones at the same speed.
    pub speed: String,
    /// The tag that says that the tool in the spindle is new, by changing to anything but 0:
    /// a pulse or a counter.
    pub tool_changed: String,
    /// Fixed values for the model's context columns. The others are read from tags of their names.
    pub context: BTreeMap<String, Setting>,
    /// If the model's context has a tool's age and no tag gives it, count it in this unit.
    pub count_age_in: Option<AgeUnit>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limit: None,
            tool: "tool".into(),
            speed: "spindle_speed".into(),
            tool_changed: "tool_changes".into(),
            context: BTreeMap::new(),
            count_age_in: None,
        }
    }
}

/// A number, such as a feed, or a name, such as that of a material.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Setting {
    Number(f64),
    Text(String),
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AgeUnit {
    Seconds,
    Minutes,
    Cuts,
}
