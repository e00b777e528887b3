//! The segment step: windows of cutting and of air, with the control's tags put between them in the
//! order of their times.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use takt_pipeline::Event;
use takt_wire::{Command, Moment, Samples, Value, time};

use crate::score::PAUSE_WINDOWS;
use crate::window::{Closed, Window, Windows};
use crate::{Model, TOOL_CHANGE};

/// The tags that are followed. The model's context columns come after these.
pub const TOOL: usize = 0;
pub const SPEED: usize = 1;
pub const TOOL_CHANGED: usize = 2;
pub const CONTEXT: usize = 3;

/// As many as the pipeline counts before [`Event::Silence`].
const PATIENCE_TICKS: u32 = 6;
const MAX_WAITING_TAGS: usize = 512;
/// A tag that is further ahead of the signals is on another clock, and holds from its arrival.
const MAX_LEAD_NS: i64 = 60 * time::SECOND;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    Cutting(Window),
    Air,
    /// Something is missing here, for this reason.
    Doubt(String),
    /// The signals have stopped. If `spooled`, they may only be late.
    Silence {
        spooled: bool,
    },
    /// A followed tag has a new value, or a bad one.
    Tag(usize, Option<String>),
    /// A command says that this tool, or else the one in the spindle, is new.
    Replace(Option<String>),
    Begin,
    End,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub time_ns: i64,
    pub kind: Kind,
}

/// The tool that a `tool_change` command names, if it names one.
pub fn replaced_tool(command: &Command) -> Result<Option<String>, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        tool: Option<crate::Setting>,
    }
    let Arguments { tool } = command.arguments()?;
    Ok(tool.map(|tool| shortened(&tool.to_string())))
}

fn shortened(text: &str) -> String {
    format!("{:.64}", text.trim())
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Segmenting {
    windows: Windows,
    /// Changes of tags that wait for the windows before them.
    tags: VecDeque<Piece>,
    latest: Vec<Option<String>>,
    quiet_ticks: u32,
    spooled: bool,
    last_ns: Option<i64>,
    /// The windows of air that must yet come to end the cut.
    air_to_come: u32,
}

impl Segmenting {
    pub fn is_between_cuts(&self) -> bool {
        self.air_to_come == 0
    }

    /// `places` says where each tag that is followed now was before.
    pub fn inherit(&mut self, places: &[Option<usize>], measures_alike: bool) {
        if !measures_alike {
            self.windows = Windows::default();
        }
        self.latest = crate::rearranged(&self.latest, places);
        self.tags.retain_mut(|piece| match &mut piece.kind {
            Kind::Tag(slot, _) => {
                let place = places.iter().position(|place| *place == Some(*slot));
                place.map(|place| *slot = place).is_some()
            }
            _ => true,
        });
    }

    /// For a job with no model: whether these are the first samples of the stream or of a recording.
    pub fn is_news(&mut self, event: Event<'_>) -> bool {
        match event {
            Event::Samples { .. } => self.last_ns.replace(0).is_none(),
            Event::End => {
                self.last_ns = None;
                false
            }
            _ => false,
        }
    }

    /// `followed` names the tags at [`TOOL`] and onwards.
    pub fn take(
        &mut self,
        model: &Model,
        followed: &[String],
        event: Event<'_>,
        moment: Moment,
        pieces: &mut Vec<Piece>,
    ) {
        let (meter, mut closed) = (&model.meter, Vec::new());
        let then = match event {
            Event::Samples {
                samples, untimed, ..
            } => {
                if self.windows.push(meter, samples, untimed, &mut closed) {
                    (self.quiet_ticks, self.spooled) = (0, false);
                    self.last_ns = samples.time_ns.last().copied();
                }
                self.follow(followed, samples, untimed);
                None
            }
            Event::Begin { .. } | Event::End => {
                self.windows.flush(meter, &mut closed);
                let (windows, kind) = match event {
                    Event::End => (Windows::default(), Kind::End),
                    _ => (Windows::of_recording(), Kind::Begin),
                };
                self.windows = windows;
                Some(kind)
            }
            Event::Gap { reason } => {
                self.windows.flush(meter, &mut closed);
                self.last_ns = None;
                Some(Kind::Doubt(format!("readings were lost: {reason:.200}")))
            }
            Event::Silence { spooled } => {
                self.spooled = spooled;
                None
            }
            // Counted here, since the control may talk on while the sensors are silent.
            Event::Tick => {
                self.quiet_ticks = self.quiet_ticks.saturating_add(1);
                (self.quiet_ticks == PATIENCE_TICKS).then(|| {
                    let spooled = self.spooled;
                    if !spooled {
                        self.windows.flush(meter, &mut closed);
                    }
                    Kind::Silence { spooled }
                })
            }
            Event::Command { command, .. } if command.name == TOOL_CHANGE => {
                replaced_tool(command).ok().map(|tool| {
                    self.windows.release(&meter.framing, i64::MAX, &mut closed);
                    Kind::Replace(tool)
                })
            }
            _ => None,
        };
        self.merge(model, closed, pieces);
        if matches!(then, Some(Kind::End | Kind::Silence { spooled: false })) {
            self.air_to_come = 0;
        }
        // With no signals to wait for, tags hold at once.
        let waits = match then {
            None => self.spooled || self.quiet_ticks < PATIENCE_TICKS,
            Some(Kind::Silence { spooled }) => spooled,
            Some(_) => false,
        };
        let due = self
            .tags
            .len()
            .saturating_sub(if waits { MAX_WAITING_TAGS } else { 0 });
        pieces.extend(self.tags.drain(..due));
        let time_ns = self.last_ns.unwrap_or(moment.now_ns);
        pieces.extend(then.map(|kind| Piece { time_ns, kind }));
    }

    fn follow(&mut self, followed: &[String], samples: &Samples, untimed: bool) {
        self.latest.resize(followed.len(), None);
        let head_ns = self.windows.head_ns();
        for (slot, name) in followed.iter().enumerate() {
            let Some(column) = samples.column(name) else {
                continue;
            };
            for (row, &stated_ns) in samples.time_ns.iter().enumerate() {
                if row > 0 && column.value(row - 1) == column.value(row) {
                    continue;
                }
                let value = match column.value(row) {
                    // A measured speed is never steady in its last digits.
                    Value::Number(rpm) if slot == SPEED => Some(format!("{rpm:.2e}")),
                    Value::Number(number) => Some(number.to_string()),
                    Value::Text(text) => Some(shortened(text)).filter(|text| !text.is_empty()),
                    Value::Bad => None,
                };
                // A control that drops out for a moment has not changed the tool.
                if value == self.latest[slot] || (value.is_none() && slot < CONTEXT) {
                    continue;
                }
                self.latest[slot].clone_from(&value);
                let time_ns = head_ns.filter(|_| untimed).unwrap_or(stated_ns);
                let place = self.tags.partition_point(|tag| tag.time_ns <= time_ns);
                let kind = Kind::Tag(slot, value);
                self.tags.insert(place, Piece { time_ns, kind });
            }
        }
        if let Some(head_ns) = head_ns {
            let near = (self.tags).partition_point(|tag| tag.time_ns - head_ns <= MAX_LEAD_NS);
            let far = self.tags.split_off(near).into_iter();
            let time_ns = self
                .tags
                .back()
                .map_or(head_ns, |tag| tag.time_ns.max(head_ns));
            self.tags.extend(far.map(|tag| Piece { time_ns, ..tag }));
        }
    }

    fn merge(&mut self, model: &Model, closed: Vec<Closed>, pieces: &mut Vec<Piece>) {
        let half_ns = model.meter.framing.window_ns / 2;
        for (time_ns, window) in closed {
            let due = (self.tags).partition_point(|tag| tag.time_ns <= time_ns - half_ns);
            pieces.extend(self.tags.drain(..due));
            let kind = match window {
                Ok(window) if model.learned.gate.is_cutting(&window) => Kind::Cutting(window),
                Ok(_) => Kind::Air,
                Err(reason) => Kind::Doubt(reason),
            };
            self.air_to_come = match kind {
                Kind::Cutting(_) => PAUSE_WINDOWS,
                _ => self.air_to_come.saturating_sub(1),
            };
            pieces.push(Piece { time_ns, kind });
        }
    }
}
