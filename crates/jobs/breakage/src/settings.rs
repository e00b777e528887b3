//! The job's section of `plant.toml`, and the tags that it comes down to.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use takt_wire::Value;

use crate::segment::number;

pub const MAX_SIGNALS: usize = 8;
const MAX_PATHS: usize = 4;

/// Watches each cut, and raises `feed_hold` when a tool breaks. Without a model it teaches itself,
/// and reads each tag that is left out here under its usual name, if that comes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The tags to watch, in the order of the model's signals. Left out, the model's, or else
    /// `spindle_load` and `spindle2_load`.
    pub signals: Vec<String>,
    /// The tag that holds the number of the tool in use, 0 being none. Left out, the model's, or
    /// else `tool`.
    pub tool: Option<String>,
    /// The tag that holds the executing block of G-code. It shows edits, and tells the tool where
    /// no tag does. Left out, the model's, or else `block`.
    pub program: Option<String>,
    /// A tag and its value while the machine runs. Left out, the model's, or else
    /// `execution=ACTIVE` or `running=1`.
    pub running: Option<String>,
    /// The tag that holds the program's name or number. Left out, `program`.
    pub program_name: Option<String>,
    /// The tag that holds the feed override, in percent. Left out, `feed_override`.
    pub feed_override: Option<String>,
    /// The tag that holds the spindle override, in percent. Left out, `spindle_override`.
    pub spindle_override: Option<String>,
    /// The tag that holds the spindle's actual speed, in rpm. Left out, `spindle_motor_speed` or
    /// `spindle_speed`.
    pub spindle_speed: Option<String>,
    /// The control's further paths, up to 3. Left out, a second one is watched if
    /// `path2_spindle_load` comes. They teach themselves, also where the first has a model.
    pub paths: Vec<Path>,
    /// The tools, such as taps, whose alarm holds the machine only when their operation has ended.
    pub hold_at_end: Vec<u32>,
    /// The score above which an operation alarms, from 0.5 to 10. The learned limit is 1.
    #[schemars(range(min = 0.5, max = 10.0))]
    pub alarm_above: f32,
}

/// A further path of the control. Its usual tags begin with `path2_`, `path3_` or `path4_`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Path {
    /// The tags to watch.
    pub signals: Vec<String>,
    /// The tag that holds the number of the tool in use.
    pub tool: Option<String>,
    /// The tag that holds the executing block of G-code.
    pub program: Option<String>,
    /// A tag and its value while the path runs.
    pub running: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            signals: Vec::new(),
            tool: None,
            program: None,
            running: None,
            program_name: None,
            feed_override: None,
            spindle_override: None,
            spindle_speed: None,
            paths: Vec::new(),
            hold_at_end: Vec::new(),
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

/// The tags that a user has named, and that must therefore come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

/// Where one path's readings are found. Of several names, the first that comes is used.
#[derive(Clone, Debug, PartialEq)]
pub struct Wiring {
    pub named: Tags,
    /// Of those that were not named, only the first must come.
    pub signals: Vec<String>,
    pub tool: Option<String>,
    pub block: String,
    /// The blocks may tell the tool.
    pub reads_calls: bool,
    pub running: Vec<Running>,
    pub mode: String,
    pub program_name: String,
    pub feed_override: String,
    pub spindle_override: String,
    pub spindle_speed: Vec<String>,
    pub dry_run: String,
    /// Nothing is said of it until its first signal has come.
    pub optional: bool,
}

impl Wiring {
    /// A model's operations were cut by its own tags, so others must not cut them differently.
    pub fn new(named: Tags, prefix: &str, is_trained: bool) -> Self {
        let usual = |name: &str| format!("{prefix}{name}");
        let runs = |(tag, value): (&str, &str)| Running {
            tag: usual(tag),
            value: value.into(),
        };
        let guesses_tool = !is_trained && !named.tell_tools();
        Self {
            signals: match named.signals.len() {
                0 => ["spindle_load", "spindle2_load"].map(usual).into(),
                _ => named.signals.clone(),
            },
            tool: (named.tool.clone()).or(guesses_tool.then(|| usual("tool"))),
            block: named.program.clone().unwrap_or_else(|| usual("block")),
            reads_calls: guesses_tool || named.tool.is_none() && named.program.is_some(),
            running: match (&named.running, is_trained) {
                (None, false) => [("execution", "ACTIVE"), ("running", "1")].map(runs).into(),
                (running, _) => running.iter().cloned().collect(),
            },
            mode: usual("mode"),
            program_name: usual("program"),
            feed_override: usual("feed_override"),
            spindle_override: usual("spindle_override"),
            spindle_speed: ["spindle_motor_speed", "spindle_speed"].map(usual).into(),
            dry_run: usual("dry_run"),
            optional: false,
            named,
        }
    }
}

impl Path {
    /// These tags, and where they are silent those that the model was trained on.
    fn tags(self, trained: Option<&Tags>, mistakes: &mut Vec<String>) -> Tags {
        let mut tags = trained.cloned().unwrap_or_default();
        if !self.signals.is_empty() {
            if trained.is_some() && self.signals.len() != tags.signals.len() {
                let (count, names) = (self.signals.len(), tags.signals.join(", "));
                mistakes.push(format!(
                    "signals has {count}, but the model watches {names}"
                ));
            } else if self.signals.iter().any(|s| !tags.signals.contains(s)) {
                tags.signals = self.signals;
            }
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
        mistakes.extend(tags.mistakes());
        tags
    }
}

impl Settings {
    /// For each path. `trained` has the tags of the first one's model.
    pub(crate) fn wirings(self, trained: Option<&Tags>) -> Result<Vec<Wiring>, Vec<String>> {
        let mut mistakes = Vec::new();
        let path = Path {
            signals: self.signals,
            tool: self.tool,
            program: self.program,
            running: self.running,
        };
        let usual = Wiring::new(path.tags(trained, &mut mistakes), "", trained.is_some());
        let mut wirings = vec![Wiring {
            program_name: self.program_name.unwrap_or(usual.program_name),
            feed_override: self.feed_override.unwrap_or(usual.feed_override),
            spindle_override: self.spindle_override.unwrap_or(usual.spindle_override),
            spindle_speed: (self.spindle_speed).map_or(usual.spindle_speed, |tag| vec![tag]),
            ..usual
        }];
        if self.paths.len() >= MAX_PATHS {
            mistakes.push(format!("at most {MAX_PATHS} paths can be watched"));
        }
        for (number, path) in (2..).zip(self.paths) {
            let tags = path.tags(None, &mut mistakes);
            wirings.push(Wiring::new(tags, &format!("path{number}_"), false));
        }
        if wirings.len() == 1 && trained.is_none() {
            wirings.push(Wiring {
                optional: true,
                ..Wiring::new(Tags::default(), "path2_", false)
            });
        }
        if !(0.5..=10.0).contains(&self.alarm_above) {
            let given = self.alarm_above;
            mistakes.push(format!("alarm_above ({given}) is not within 0.5 to 10"));
        }
        if mistakes.is_empty() {
            Ok(wirings)
        } else {
            Err(mistakes)
        }
    }
}
