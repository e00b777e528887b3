//! What is asked of a control, and the tags that each answer gives.

use takt_vendor::focas::{Control, Error};

use super::address::Address;
use takt_wire::Cell;

const PART_COUNT_PARAMETER: i16 = 6711;
const FEED_OVERRIDE: u16 = 12;
const SPINDLE_OVERRIDE: u16 = 30;
const SIGNALS_PER_PATH: u16 = 1000;

pub(super) enum Item {
    Spindles,
    Axes,
    State,
    /// With the number of its last digits that choose an offset.
    Tool(u32),
    Block,
    Speed,
    Feed,
    FeedOverride,
    SpindleOverride,
    Program,
    PartCount,
    Own(String, Address),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    Load,
    /// It says which operation a load belongs to.
    Context,
    Slow,
}

impl Item {
    pub fn standard(offset_digits: u32) -> [Self; 11] {
        use Item::*;
        let tool = Tool(offset_digits);
        [
            Spindles,
            Axes,
            State,
            tool,
            Block,
            Speed,
            Feed,
            FeedOverride,
            SpindleOverride,
            Program,
            PartCount,
        ]
    }

    /// Its tag, or the first of them.
    pub fn tag(&self) -> &str {
        match self {
            Self::Spindles => "spindle_load",
            Self::Axes => "axis loads",
            Self::State => "execution",
            Self::Tool(_) => "tool",
            Self::Block => "block",
            Self::Speed => "spindle_speed",
            Self::Feed => "feed",
            Self::FeedOverride => "feed_override",
            Self::SpindleOverride => "spindle_override",
            Self::Program => "program",
            Self::PartCount => "part_count",
            Self::Own(tag, _) => tag,
        }
    }

    pub fn pace(&self) -> Pace {
        match self {
            Self::Spindles | Self::Axes => Pace::Load,
            // A turn of the override changes the load at once, and must not pass for a break.
            Self::FeedOverride => Pace::Context,
            _ if matches!(self.tag(), "execution" | "tool" | "block") => Pace::Context,
            _ => Pace::Slow,
        }
    }

    pub fn read(&self, control: &Control, path: i16) -> Result<Vec<(String, Cell)>, Error> {
        let number = |value: i32| Cell::Number(value.into());
        let signal =
            |first| Address::signal(first + SIGNALS_PER_PATH * (path as u16 - 1)).read(control);
        let cell = |value: Option<f64>| value.map_or(Cell::Bad, Cell::Number);
        let only = match self {
            Self::Spindles => return spindles(control),
            Self::Axes => return axes(control),
            Self::State => return state(control),
            Self::Tool(offset_digits) => number(tool(control.tool_code()?, *offset_digits)),
            Self::Block => Cell::Text(control.block()?),
            Self::Speed => number(control.speed()?),
            Self::Feed => number(control.feed()?),
            // The control takes this signal inverted.
            Self::FeedOverride => cell(signal(FEED_OVERRIDE)?.map(|inverted| 255.0 - inverted)),
            Self::SpindleOverride => cell(signal(SPINDLE_OVERRIDE)?),
            Self::Program => Cell::Text(control.program()?),
            Self::PartCount => number(control.parameter(PART_COUNT_PARAMETER)?),
            Self::Own(_, address) => cell(address.read(control)?),
        };
        Ok(vec![(self.tag().into(), only)])
    }
}

/// A code too short to hold an offset is the tool itself.
fn tool(code: i32, offset_digits: u32) -> i32 {
    match code / 10i32.pow(offset_digits) {
        0 => code,
        tool => tool,
    }
}

fn spindles(control: &Control) -> Result<Vec<(String, Cell)>, Error> {
    let tags = |(number, (load, rpm)): (u8, (f64, f64))| {
        let name = match number {
            1 => "spindle".into(),
            _ => format!("spindle{number}"),
        };
        [("load", load), ("motor_speed", rpm)]
            .map(|(what, value)| (format!("{name}_{what}"), Cell::Number(value)))
    };
    Ok((1..).zip(control.spindles()?).flat_map(tags).collect())
}

fn axes(control: &Control) -> Result<Vec<(String, Cell)>, Error> {
    let axes = control.axes()?.into_iter();
    let tagged = axes.map(|axis| (axis.name.to_lowercase() + "_load", Cell::Number(axis.value)));
    Ok(tagged.collect())
}

/// In MTConnect's words, so that one `running` setting suits every make.
fn state(control: &Control) -> Result<Vec<(String, Cell)>, Error> {
    let state = control.state()?;
    let execution = match state.run {
        0 => "READY",
        1 => "STOPPED",
        2 => "FEED_HOLD",
        3 => "ACTIVE",
        _ => "INTERRUPTED",
    };
    let mode = match state.mode {
        0 => "MANUAL_DATA_INPUT",
        1 | 10 => "AUTOMATIC",
        3 => "EDIT",
        _ => "MANUAL",
    };
    let flag = |on: bool| Cell::Number(on.into());
    Ok(vec![
        ("execution".into(), Cell::Text(execution.into())),
        ("mode".into(), Cell::Text(mode.into())),
        ("emergency".into(), flag(state.emergency == 1)),
        ("alarm".into(), flag(matches!(state.alarm, 1 | 8))),
    ])
}
