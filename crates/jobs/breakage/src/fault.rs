//! What was found, which kind of fault that is, and how it is put to a user.

use serde::{Deserialize, Serialize};
use takt_wire::time;

use crate::corridor::Gross;
use crate::measure::Measure;
use crate::outline::Outline;
use crate::reference::Shape;

/// A chipped edge leaves a cut these shares of its load. Beyond them the tool is gone, or jams.
const CHIPPED: std::ops::Range<f32> = 0.5..1.6;

/// A broken tool that jams takes up to this many times the load. A collision takes more.
const JAMMED: f32 = 2.5;

/// A verdict's label.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Label {
    Breakage,
    Chipping,
    Collision,
    MissingTool,
    Overload,
    NoPart,
    DryRun,
    Learning,
    Changed,
    CannotMonitor,
}

impl Label {
    pub fn name(self) -> &'static str {
        match self {
            Self::Breakage => "breakage",
            Self::Chipping => "chipping",
            Self::Collision => "collision",
            Self::MissingTool => "missing_tool",
            Self::Overload => "overload",
            Self::NoPart => "no_part",
            Self::DryRun => "dry_run",
            Self::Learning => "learning",
            Self::Changed => "changed",
            Self::CannotMonitor => "cannot_monitor",
        }
    }

    /// How an alarm's reason ends.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Chipping => "the tool may be chipped",
            Self::Collision => "a collision",
            Self::MissingTool => "the tool is missing, or the part",
            Self::Overload => "a creeping overload",
            Self::NoPart => "nor did the tool before it cut, so there is no part",
            Self::DryRun => "a dry run",
            _ => "breakage",
        }
    }
}

/// A measure beyond its limit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Departure {
    /// 1 at the limit.
    pub score: f32,
    pub signal: usize,
    pub measure: Measure,
    /// Of the usual cutting load, or of the usual total.
    pub share: f32,
}

/// Each names its signal, and most a share of what is usual.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cause {
    Fall(usize, f32),
    Rise(usize, f32),
    Fine(Departure),
    Empty(usize),
    /// Of the time under load.
    Short(usize, f32),
    /// Of the load when it was taught.
    Creep(usize, f32),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub score: f32,
    pub cause: Cause,
}

impl Fault {
    pub fn new(score: f32, cause: Cause) -> Self {
        Self { score, cause }
    }

    pub fn of_gross(gross: Gross, outline: &Outline) -> Self {
        let air = outline.levels[gross.signal].air;
        let share = ((gross.seen + air) / (gross.usual + air)).max(0.0);
        let score = (gross.seen - gross.usual) / (gross.limit - gross.usual);
        let cause = match gross.is_rise {
            true => Cause::Rise(gross.signal, share),
            false => Cause::Fall(gross.signal, share),
        };
        Self::new(score.max(1.0), cause)
    }

    pub fn signal(&self) -> usize {
        match self.cause {
            Cause::Fine(departure) => departure.signal,
            Cause::Empty(signal)
            | Cause::Fall(signal, _)
            | Cause::Rise(signal, _)
            | Cause::Short(signal, _)
            | Cause::Creep(signal, _) => signal,
        }
    }

    pub fn label(&self) -> Label {
        match self.cause {
            Cause::Fall(..) | Cause::Short(..) => Label::Breakage,
            Cause::Rise(_, share) if share < JAMMED => Label::Breakage,
            Cause::Rise(..) => Label::Collision,
            Cause::Empty(_) => Label::MissingTool,
            Cause::Creep(..) => Label::Overload,
            Cause::Fine(Departure { measure, share, .. }) => match measure {
                Measure::Work => Label::MissingTool,
                Measure::Band(_) => Label::Chipping,
                _ if CHIPPED.contains(&share) => Label::Chipping,
                _ => Label::Breakage,
            },
        }
    }

    /// What the signal did.
    pub fn describe(&self, shape: &Shape) -> String {
        let percent = |share: f32| format!("{:.0}%", 100.0 * share);
        match self.cause {
            Cause::Fall(_, share) => format!("fell to {} of its reference", percent(share)),
            Cause::Rise(_, share) => format!("rose to {} of its reference", percent(share)),
            Cause::Empty(_) => "had shown no cut".into(),
            Cause::Short(_, share) => format!("had shown only {} of the cut", percent(share)),
            Cause::Creep(_, share) => {
                format!("had crept up to {} of what was taught", percent(share))
            }
            Cause::Fine(Departure { measure, share, .. }) => match measure {
                Measure::Work => format!("had averaged {} of its reference", percent(share)),
                Measure::Band(band) => {
                    let rate = time::to_seconds(shape.period_ns * shape.stride as i64).recip();
                    let ([low, high], share) =
                        (Measure::edges(band).map(|e| e * rate), percent(share));
                    format!("had {share} of its usual energy from {low:.0} to {high:.0} Hz")
                }
                Measure::Forecast => "departed from its forecast".into(),
                _ if share < 1.0 => format!("fell by {} of the cutting load", percent(1.0 - share)),
                _ => format!("rose by {} of the cutting load", percent(share - 1.0)),
            },
        }
    }
}
