//! What a control tells of a path, under the names that takt-edge gives it.

use takt_wire::{Column, time};

use super::dice::Dice;
use super::path::{Path, Stop};
use super::{Control, Motion, Setup, Work};

const NUMBERS: [&str; 10] = [
    "spindle_load",
    "spindle2_load",
    "x_load",
    "z_load",
    "spindle_motor_speed",
    "tool",
    "feed_override",
    "part_count",
    "feed",
    "spindle_speed",
];
const TEXTS: [&str; 4] = ["execution", "mode", "block", "program"];
/// The feed that stands for any programmed one, in mm/min.
const USUAL_FEED: f64 = 250.0;

pub(super) struct Report {
    prefix: String,
    has_sub_spindle: bool,
    dice: Dice,
    meters: [f64; 4],
    /// When each group of `Setup::refresh_ns` is next read.
    due_ns: [i64; 3],
    numbers: [(f64, Vec<f64>); 10],
    texts: [(String, Vec<String>); 4],
}

impl Report {
    pub fn new(path: usize, work: &Work, dice: Dice) -> Self {
        let mut operations = work.programs.iter().flat_map(|p| &p.operations);
        Self {
            prefix: match path {
                0 => String::new(),
                _ => format!("path{}_", path + 1),
            },
            has_sub_spindle: operations.any(|operation| operation.spindle == 1),
            meters: [0.0; 4],
            due_ns: [i64::MIN; 3],
            numbers: Default::default(),
            texts: Default::default(),
            dice,
        }
    }

    pub fn follow(&mut self, setup: &Setup, path: &Path, now_ns: i64, step_ns: i64) {
        let kept = (-time::to_seconds(step_ns) / setup.meter_lag_s).exp();
        for (meter, load) in self.meters.iter_mut().zip(path.loads) {
            *meter = load + kept * (*meter - load);
        }
        let [loads, context, slow] = [0, 1, 2].map(|group| {
            let due = self.due_ns[group] <= now_ns;
            if due {
                self.due_ns[group] = (self.due_ns[group] + setup.refresh_ns[group]).max(now_ns);
            }
            due
        });
        let rpm = path.spindles[0].rpm.abs().round();
        if loads {
            for (at, meter) in self.meters.into_iter().enumerate() {
                // A drive that is off shows a plain zero.
                let noise = setup.noise * meter.min(1.0) * self.dice.normal();
                let steps = ((meter + noise).max(0.0) / setup.resolution).round();
                self.numbers[at].0 = steps / setup.resolution.recip();
            }
            self.numbers[4].0 = rpm;
        }
        let (step, fanuc) = (path.current(), setup.control == Control::Fanuc);
        if context {
            let changing = step.is_some_and(|step| step.motion == Motion::Change);
            self.numbers[5].0 = f64::from(if changing && !fanuc { 0 } else { path.tool });
            self.numbers[6].0 = path.feed_override;
            let (execution, mode) = state(path.stop(), fanuc);
            let block = match (path.stop(), step) {
                (Some(Stop::Typing), _) => "S1000 M03",
                (Some(Stop::Optional), _) => "M01",
                (_, Some(step)) => &step.block,
                _ => path.name(),
            };
            for (at, text) in [execution, mode, block].into_iter().enumerate() {
                text.clone_into(&mut self.texts[at].0);
            }
        }
        if slow {
            self.numbers[7].0 = f64::from(path.finished);
            self.numbers[8].0 = (USUAL_FEED * path.speed()).round();
            self.numbers[9].0 = rpm;
            let inside = step.and_then(|step| step.inside.as_ref()).filter(|_| fanuc);
            (**inside.unwrap_or(path.name())).clone_into(&mut self.texts[3].0);
        }
    }

    /// Adds a row of the values that were read last.
    pub fn row(&mut self) {
        self.numbers
            .iter_mut()
            .for_each(|(now, all)| all.push(*now));
        let texts = self.texts.iter_mut();
        texts.for_each(|(now, all)| all.push(now.clone()));
    }

    /// Takes the rows so far.
    pub fn columns(&mut self) -> Vec<Column> {
        let tag = |name| format!("{}{name}", self.prefix);
        let mut columns = Vec::new();
        for (name, (_, all)) in NUMBERS.into_iter().zip(&mut self.numbers) {
            let all = std::mem::take(all);
            if name != "spindle2_load" || self.has_sub_spindle {
                columns.push(Column::of_numbers(tag(name), all));
            }
        }
        for (name, (_, all)) in TEXTS.into_iter().zip(&mut self.texts) {
            columns.push(Column::of_texts(tag(name), std::mem::take(all)));
        }
        columns
    }
}

/// The tags `execution` and `mode`.
fn state(stop: Option<Stop>, fanuc: bool) -> (&'static str, &'static str) {
    let execution = match stop {
        None | Some(Stop::Typing) => "ACTIVE",
        Some(Stop::FeedHold | Stop::Held) => "FEED_HOLD",
        Some(Stop::SingleBlock | Stop::Optional) if fanuc => "STOPPED",
        Some(Stop::SingleBlock) => "INTERRUPTED",
        Some(Stop::Optional) => "OPTIONAL_STOP",
        Some(Stop::Loading) if !fanuc => "PROGRAM_COMPLETED",
        Some(Stop::Loading | Stop::Reset | Stop::Jogging | Stop::Editing) => "READY",
    };
    let mode = match stop {
        Some(Stop::Jogging) => "MANUAL",
        Some(Stop::Typing) => "MANUAL_DATA_INPUT",
        Some(Stop::Editing) => "EDIT",
        _ => "AUTOMATIC",
    };
    (execution, mode)
}
