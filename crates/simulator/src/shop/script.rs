//! What can befall a machine, and when.

/// Something that the job should report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The fragment jams for a time, at `spike` times the load. Then `rest` times it is left:
    /// little if the stump clears the part, and more than before if the shank rubs.
    Break {
        spike: f64,
        spike_s: f64,
        rest: f64,
    },
    /// The edge cuts on, less smoothly and at this many times the load.
    Chip(f64),
    /// The tool rams the part, and is a stump afterwards.
    Collision,
    MissingTool,
    NoPart,
    /// No part, and every feed at this many times its pace.
    DryRun(f64),
    /// The load grows by this share with each part, until the tool is replaced.
    Overload(f64),
}

impl Fault {
    /// An ordinary sudden break.
    pub const BREAK: Self = Self::Break {
        spike: 1.5,
        spike_s: 0.02,
        rest: 0.15,
    };

    /// The label of the alarm that tells of it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Break { .. } => "breakage",
            Self::Chip(_) => "chipping",
            Self::Collision => "collision",
            Self::MissingTool => "missing_tool",
            Self::NoPart => "no_part",
            Self::DryRun(_) => "dry_run",
            Self::Overload(_) => "overload",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum What {
    /// The operator turns the feed override to this percentage, a click of 10 at a time.
    Override(f64),
    /// For so many seconds.
    FeedHold(f64),
    /// Until the operation ends.
    SingleBlock,
    /// At the operation's end, for so many seconds.
    OptionalStop(f64),
    /// The operator resets, backs the tool away and starts again `back` operations earlier. As
    /// far as the part is already cut, the tools meet only air.
    Restart {
        back: usize,
    },
    /// The machine has stood, and its spindle takes this share more in air until it is warm.
    Cold(f64),
    FreshTool,
    /// The operation gets another feed and depth of cut.
    Edit,
    /// The machine is set up for the program of this index.
    Program(usize),
    Fault(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// Counted from 1.
    pub cycle: u32,
    /// The index in the program.
    pub operation: usize,
    /// The share of the operation's cutting that is done. 0 is before its tool is called.
    pub at: f64,
    pub what: What,
}

impl Event {
    pub fn new(cycle: u32, operation: usize, at: f64, what: What) -> Self {
        Self {
            cycle,
            operation,
            at,
            what,
        }
    }
}
