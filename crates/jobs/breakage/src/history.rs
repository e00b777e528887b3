//! Tells a tool's operations apart by the two tools that came before.
//!
//! That needs no part counter, nor even a sign of where a cycle begins, and it mends itself two
//! tools after any disturbance.

use serde::{Deserialize, Serialize};

const MAX_USES: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Mark {
    #[default]
    Unknown,
    /// The start of a cycle.
    Start,
    Tool(Option<u32>),
}

/// Where in its program an operation stands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    /// The earlier one first.
    pub before: [Mark; 2],
    pub tool: Option<u32>,
}

impl Context {
    pub fn is_whole(&self) -> bool {
        !self.before.contains(&Mark::Unknown)
    }

    /// Whether a start or a loss hides what came before.
    pub fn is_recent(&self) -> bool {
        !matches!(self.before, [Mark::Tool(_), Mark::Tool(_)])
    }

    /// Whether `other` may be this one, seen with more of what came before. Where starts are not
    /// told, that of a recording says nothing.
    pub fn may_be(&self, other: &Self, starts_told: bool) -> bool {
        let fits = |(own, other): (&Mark, &Mark)| match own {
            Mark::Unknown => true,
            Mark::Start if !starts_told => true,
            _ => own == other,
        };
        self.tool == other.tool && self.before.iter().zip(&other.before).all(fits)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    before: [Mark; 2],
    /// The tool of the last operation.
    last: Mark,
    /// The tools that have worked since the cycle began.
    uses: Vec<Option<u32>>,
}

impl History {
    pub fn started() -> Self {
        let mut history = Self::default();
        history.start();
        history
    }

    pub fn start(&mut self) {
        self.before = [Mark::Start; 2];
        self.uses.clear();
    }

    pub fn is_blank(&self) -> bool {
        self.last == Mark::Unknown
    }

    pub fn context(&self, tool: Option<u32>) -> Context {
        let before = self.before;
        Context { before, tool }
    }

    /// Whether this tool is still in the spindle from the last operation.
    pub fn repeats(&self, tool: Option<u32>) -> bool {
        self.last == Mark::Tool(tool)
    }

    /// Which of the tool's uses the next one is, if every start is told.
    pub fn turn(&self, tool: Option<u32>) -> u32 {
        1 + self.uses.iter().filter(|used| **used == tool).count() as u32
    }

    /// Notes the tool that is in the spindle of a standing machine.
    pub fn hold(&mut self, tool: Option<u32>) {
        self.last = Mark::Tool(tool);
        if self.before[1] == Mark::Unknown {
            self.before[1] = self.last;
        }
    }

    /// A tool that goes on after a stop changes nothing for those that follow.
    pub fn push(&mut self, tool: Option<u32>, has_worked: bool) {
        if !self.repeats(tool) {
            self.last = Mark::Tool(tool);
            self.before = [self.before[1], self.last];
        }
        if has_worked && self.uses.len() < MAX_USES {
            self.uses.push(tool);
        }
    }
}

/// Each operation's contexts in a cycle of these tools, whether its start is told or not.
pub fn contexts(tools: &[Option<u32>]) -> Vec<Vec<Context>> {
    let (mut contexts, mut history) = (vec![Vec::new(); tools.len()], History::started());
    for is_told in [true, false, false, true] {
        if is_told {
            history.start();
        }
        for (known, tool) in contexts.iter_mut().zip(tools) {
            let context = history.context(*tool);
            known.extend((!known.contains(&context)).then_some(context));
            history.push(*tool, true);
        }
    }
    contexts
}
