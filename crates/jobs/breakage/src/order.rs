//! Reads the job's own commands.

use serde::Deserialize;
use serde_json::Value;
use takt_wire::{Command, Remark};

use crate::piece::{Choice, Order};
use crate::segment::program_name;
use takt_formats::gcode::ToolCalls;

const RELEARN: &str = "relearn";
/// The wear job takes the same command, so one message serves both.
const TOOL_CHANGE: &str = "tool_change";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    program: Option<Value>,
    tool: Option<Value>,
}

fn choice(command: &Command) -> Result<Choice, String> {
    let Arguments { program, tool } = command.arguments()?;
    let text = |value: Value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let number = |tool: String| {
        let number = tool
            .parse()
            .ok()
            .or_else(|| ToolCalls::default().read(&tool, false));
        number.ok_or_else(|| format!("tool: {tool:.32} is not a tool's number"))
    };
    Ok(Choice {
        program: program.map(|name| program_name(&text(name))),
        tool: tool.map(text).map(number).transpose()?,
    })
}

/// `None` unless the command is one of the job's own.
pub fn own(command: &Command) -> Option<Result<Order, String>> {
    match command.name.as_str() {
        RELEARN => Some(choice(command).map(Order::Relearn)),
        // A tool that has a name in place of a number is none of this job's.
        TOOL_CHANGE => choice(command).ok().map(Order::FreshTool).map(Ok),
        _ => None,
    }
}

pub fn read(asset: &str, command: &Command) -> Option<Order> {
    match Remark::of(command) {
        Some(remark) => {
            let remark = remark.ok().filter(Remark::is_false_alarm)?;
            Some(Order::FalseAlarm {
                asset: asset.into(),
                verdict: remark.verdict,
            })
        }
        None => own(command)?.ok(),
    }
}
