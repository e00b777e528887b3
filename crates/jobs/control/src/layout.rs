//! Which tags make up a period, and how those from other machines are joined to it.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// All that the segment step needs to know. Training and the live job use the same one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub period_ns: i64,
    /// The manipulated tag comes first, if there is one.
    pub inputs: Vec<Input>,
    pub manipulated: bool,
    pub target: Option<String>,
    pub running: Option<Running>,
    /// A row in which this tag is not zero is dropped.
    pub reject: Option<String>,
}

impl Layout {
    pub fn handle(&self) -> Option<&str> {
        let first = self.inputs.first().filter(|_| self.manipulated);
        first.map(|input| input.name.as_str())
    }

    /// The tags that must hold numbers.
    pub fn numeric_tags(&self) -> Vec<&str> {
        let inputs = self.inputs.iter().map(|input| &input.name);
        let tags = inputs.chain(&self.target).chain(&self.reject);
        tags.map(String::as_str).collect()
    }

    /// The tags that may hold text.
    pub fn other_tags(&self) -> Vec<&str> {
        let joins = self.inputs.iter().flat_map(|input| &input.join);
        let ids = joins.flat_map(|join| [&join.there, &join.here]);
        let tags = ids.chain(self.running.as_ref().map(|running| &running.tag));
        tags.map(String::as_str).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    /// Its transport delay, in periods.
    pub delay: usize,
    pub join: Option<Join>,
    /// For a tag that changes all the time, the periods of silence that make it stale. Any other
    /// may be one that is reported on change.
    pub stale_after: Option<u32>,
}

impl Input {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

/// A value belongs to the lot that `there` names as it is measured, and counts while `here` names
/// that lot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    pub there: String,
    pub here: String,
}

/// The machine runs while the tag has the value, or, without one, while it is not zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub tag: String,
    pub value: Option<String>,
}

impl FromStr for Running {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (tag, value) = match text.split_once('=') {
            Some((tag, value)) => (tag, Some(value.into())),
            None => (text, None),
        };
        if tag.is_empty() {
            return Err("expected TAG or TAG=VALUE".into());
        }
        let tag = tag.into();
        Ok(Self { tag, value })
    }
}
