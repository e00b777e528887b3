//! What the segment step tells the score step.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    /// Of one path, counted from 0.
    Path(usize, News),
    Order(Order),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum News {
    /// `values` has each row's signals side by side.
    Rows {
        time_ns: Vec<i64>,
        values: Vec<f32>,
        untimed: bool,
    },
    /// Another tool is in use.
    Tool(u32),
    /// Another main program has been chosen.
    Program(String),
    /// The hash of the block that is executed from here on.
    Block(u32),
    Manner(Manner),
    Stop(Stop),
    /// The signals' last values before the machine ran again.
    Standing(Vec<f32>),
    /// A value was bad, and the one before it stands in.
    Flaw(String),
    /// An unknown number of rows is missing here.
    Lost(String),
    /// Readings come, but cannot be used.
    Unusable {
        time_ns: i64,
        reason: String,
    },
    Silence {
        spooled: bool,
    },
    Begin,
    End,
}

/// Why no rows come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stop {
    /// As during a change.
    NoTool,
    /// The program will go on where it stands.
    Hold,
    /// A hold, a reset or the cycle's end: the tag does not say.
    Halt,
    /// The program has ended, or was reset.
    Reset,
}

/// How the machine is being run, as far as its tags tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manner {
    /// The overrides, as shares.
    pub feed: Option<f32>,
    pub spindle: Option<f32>,
    /// Whether the spindle's speed is changing fast.
    pub ramping: Option<bool>,
    pub dry_run: bool,
    /// How long a stop may go untold. `None` if no tag tells of stops.
    pub lag_ns: Option<i64>,
}

impl Manner {
    pub fn is_overridden(&self) -> bool {
        let mut shares = self.feed.iter().chain(&self.spindle);
        shares.any(|share| (share - 1.0).abs() > 0.02)
    }
}

/// A command, as far as it concerns what has been learned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Relearn(Choice),
    FreshTool(Choice),
    /// With no verdict's id, the latest alarm is meant.
    FalseAlarm {
        asset: String,
        verdict: Option<String>,
    },
}

/// Some operations. What is left out does not narrow them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub program: Option<String>,
    pub tool: Option<u32>,
}
