//! Writes programs: what each process does, block by block, with sizes drawn by chance.

use std::sync::Arc;

use super::dice::Dice;
use super::program::{Motion, Move, Operation, Process, Program};

use Process::*;

const TURNING: [Process; 10] = [
    Facing, Roughing, Roughing, Finishing, Finishing, Grooving, Threading, Drilling, Pecking,
    Tapping,
];
const MILLING: [Process; 7] = [
    Facing, Pocketing, Pocketing, Finishing, Drilling, Pecking, Tapping,
];

/// A machine's kind, and its programmer's habits.
#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    /// A machining centre, in which `T` preselects and `M06` changes.
    pub changer: bool,
    pub sub_spindle: bool,
    /// Tools are called through variables and a macro, and cuts lie in subprograms.
    pub macros: bool,
}

impl Program {
    /// A lathe's program with these tools and processes.
    pub fn turning(name: &str, seed: u64, plan: &[(u32, Process)]) -> Self {
        Self::write(name, plan, Style::default(), &mut Dice::new(seed))
    }

    /// A machining centre's, written with macros and subprograms.
    pub fn milling(name: &str, seed: u64, plan: &[(u32, Process)]) -> Self {
        let style = Style {
            changer: true,
            macros: true,
            sub_spindle: false,
        };
        Self::write(name, plan, style, &mut Dice::new(seed))
    }

    pub(super) fn draw(style: Style, dice: &mut Dice) -> Self {
        let mut plan: Vec<(u32, Process)> = Vec::new();
        let mut free: Vec<u32> = (1..=12).collect();
        for at in 0..dice.count(3, 7) as usize {
            if at >= 2 && dice.chance(0.15) {
                let again = plan[dice.below(at - 1)];
                if again.0 != plan[at - 1].0 {
                    plan.push(again);
                    continue;
                }
            }
            let process = match style.changer {
                _ if dice.chance(0.06) => FineDrilling,
                true => dice.pick(&MILLING),
                false => dice.pick(&TURNING),
            };
            plan.push((free.swap_remove(dice.below(free.len())), process));
        }
        let number = dice.count(100, 7999);
        let name = match dice.below(3) {
            0 => format!("O{number:04}"),
            1 => format!("<A-{number}-OP2>"),
            _ => format!("SHAFT-{number}.MIN"),
        };
        Self::write(&name, &plan, style, dice)
    }

    fn write(name: &str, plan: &[(u32, Process)], style: Style, dice: &mut Dice) -> Self {
        let operations = plan.iter().enumerate().map(|(at, &(tool, process))| {
            let mut writer = Writer {
                moves: Vec::new(),
                inside: None,
                line: 100 * (at + 1),
                feed: dice.within(0.08, 0.4),
                dice,
            };
            let rpm = writer.call(tool, plan[(at + 1) % plan.len()].0, process, style);
            if style.macros && writer.dice.chance(0.6) {
                let number = 2000 + writer.dice.count(1, 4);
                writer.add(&format!("M98 P{number}"), Motion::Wait, 0.03);
                writer.inside = Some(format!("O{number}").into());
            }
            writer.work(process, rpm);
            writer.inside = None;
            writer.rapid("G28 U0. W0.");
            let last = at + 1 == plan.len();
            writer.add(if last { "M30" } else { "M01" }, Motion::Wait, 0.05);
            Operation {
                moves: writer.moves,
                spindle: usize::from(style.sub_spindle && 2 * at >= plan.len()),
                feed_exponent: dice.within(0.65, 0.85),
                roughness: dice.within(0.01, 0.02 + 0.03 * process.feels_stock()),
                tool,
                process,
            }
        });
        Self {
            name: name.into(),
            operations: operations.collect(),
        }
    }
}

struct Writer<'a> {
    dice: &'a mut Dice,
    moves: Vec<Move>,
    inside: Option<Arc<str>>,
    line: usize,
    feed: f64,
}

impl Writer<'_> {
    fn add(&mut self, block: &str, motion: Motion, seconds: f64) -> &mut Move {
        let at = self.moves.len();
        self.moves.push(Move {
            inside: self.inside.clone(),
            ..Move::new(block, motion, seconds)
        });
        &mut self.moves[at]
    }

    fn rapid(&mut self, block: &str) {
        let seconds = self.dice.within(0.2, 0.6);
        self.add(block, Motion::Rapid, seconds);
    }

    /// A block that feeds to some place.
    fn block(&mut self, code: &str) -> String {
        let place = self.dice.within(2.0, 90.0);
        match self.inside {
            Some(_) => format!("{code}#{} F{:.2}", 100 + place as u32, self.feed),
            None => format!("{code}-{place:.1} F{:.2}", self.feed),
        }
    }

    /// A feed through air into the part.
    fn cut(&mut self, block: &str, seconds: f64, load: (f64, f64)) -> &mut Move {
        let (lead_s, entry_s) = (self.dice.within(0.1, 0.4), self.dice.within(0.04, 0.25));
        let step = self.add(block, Motion::Feed, lead_s + seconds);
        (step.load, step.lead_s, step.entry_s) = (load, lead_s, entry_s);
        step
    }

    /// Brings the tool and starts the spindle, and gives the speed.
    fn call(&mut self, tool: u32, next: u32, process: Process, style: Style) -> f64 {
        let (line, seconds) = (self.line, self.dice.within(0.4, 1.0));
        if style.changer {
            self.add(&format!("N{line} M05"), Motion::Wait, 0.1).rpm = Some(0.0);
            self.inside = style.macros.then(|| "O9001".into());
            self.add(&format!("T{tool} M06"), Motion::Change, 1.0 + seconds);
            self.inside = None;
            self.add(&format!("T{next}"), Motion::Wait, 0.05);
        } else if style.macros {
            self.add(&format!("N{line} G65 P9010 T{tool}."), Motion::Wait, 0.03);
            self.inside = Some("O9010".into());
            self.add("T#101", Motion::Change, seconds);
            self.inside = None;
        } else {
            let block = format!("N{line} T{tool:02}{tool:02} ({process:?})").to_uppercase();
            self.add(&block, Motion::Change, seconds);
        }
        let hundreds = match process {
            Tapping | Threading => self.dice.count(4, 9),
            FineDrilling | Finishing => self.dice.count(18, 40),
            _ => self.dice.count(8, 25),
        };
        let rpm = f64::from(100 * hundreds);
        self.add(&format!("G97 S{rpm} M03"), Motion::Wait, 0.1).rpm = Some(rpm);
        self.rapid("G00 X82. Z2. M08");
        rpm
    }

    fn work(&mut self, process: Process, rpm: f64) {
        match process {
            Facing => self.passes("G01 X", (1, 2), (20.0, 70.0), 0.45),
            Roughing => self.passes("G01 Z", (2, 4), (35.0, 125.0), 1.0),
            Grooving => self.passes("G01 X", (1, 3), (12.0, 45.0), 0.8),
            Finishing => self.contour((2, 5), (6.0, 20.0), 0.25),
            Pocketing => self.contour((5, 12), (15.0, 70.0), 0.5),
            Drilling => self.holes((12.0, 60.0)),
            FineDrilling => self.holes((0.05, 0.3)),
            Pecking => self.pecks(),
            Threading => self.thread(),
            Tapping => self.tap(rpm),
        }
    }

    /// `taper` is the load at a pass's end over that at its start.
    fn passes(&mut self, code: &str, count: (u32, u32), load: (f64, f64), taper: f64) {
        let load = self.dice.within(load.0, load.1);
        let mut seconds = self.dice.within(1.2, 3.5);
        for _ in 0..self.dice.count(count.0, count.1) {
            let (block, load) = (self.block(code), load * self.dice.about(0.15));
            let end = load * taper * self.dice.about(0.1);
            self.cut(&block, seconds, (load, end));
            self.rapid("G00 U1. Z2.");
            seconds *= self.dice.within(0.75, 1.0);
        }
    }

    /// One unbroken cut of several blocks, whose loads differ by up to `spread`.
    fn contour(&mut self, count: (u32, u32), load: (f64, f64), spread: f64) {
        let load = self.dice.within(load.0, load.1);
        let block = self.block("G01 Z");
        self.cut(&block, 1.0, (load, load));
        for _ in 0..self.dice.count(count.0, count.1) {
            let code = self
                .dice
                .pick(&["G01 X", "G01 Z", "G02 R4. X", "G03 R2. Z"]);
            let (block, seconds) = (self.block(code), self.dice.within(0.15, 1.3));
            let from = load * self.dice.about(spread);
            let to = from * self.dice.about(spread / 2.0);
            self.add(&block, Motion::Feed, seconds).load = (from, to);
        }
    }

    fn holes(&mut self, load: (f64, f64)) {
        let (load, seconds) = (self.dice.within(load.0, load.1), self.dice.within(1.2, 3.0));
        let exit_s = self.dice.pick(&[0.0, 0.3]);
        for _ in 0..self.dice.count(1, 3) {
            let block = self.block("G81 R2. Z");
            let hole = self.cut(&block, seconds, (load, 1.15 * load));
            (hole.entry_s, hole.exit_s) = (0.35, exit_s);
            self.rapid(&block);
        }
    }

    fn pecks(&mut self) {
        let (load, seconds) = (self.dice.within(10.0, 45.0), self.dice.within(0.6, 1.3));
        let block = self.block("G83 Q4000 Z");
        for peck in 0..self.dice.count(3, 6) {
            // Chips leave a deep hole less freely.
            let load = load * (1.0 + 0.04 * f64::from(peck));
            self.cut(&block, seconds, (load, 1.08 * load));
            self.rapid(&block);
        }
    }

    fn thread(&mut self) {
        let (load, seconds) = (self.dice.within(10.0, 35.0), self.dice.within(0.6, 1.2));
        let block = self.block("G76 P920 Z");
        for pass in 0..self.dice.count(4, 6) {
            let load = load * (1.0 - 0.08 * f64::from(pass));
            self.cut(&block, seconds, (load, load)).motion = Motion::Thread;
            self.rapid(&block);
        }
    }

    fn tap(&mut self, rpm: f64) {
        let (load, seconds) = (self.dice.within(12.0, 45.0), self.dice.within(1.0, 2.0));
        for _ in 0..self.dice.count(1, 2) {
            let block = self.block("G84 R3. Z");
            self.cut(&block, seconds, (0.7 * load, load)).motion = Motion::Thread;
            self.add(&block, Motion::Thread, 0.05).rpm = Some(-rpm);
            self.add(&block, Motion::Thread, seconds);
            self.add(&block, Motion::Wait, 0.05).rpm = Some(rpm);
        }
    }
}
