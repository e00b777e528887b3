//! Draws machines, and what befalls them, from a seed.
//!
//! Nuisances and faults come far more often than in any real shop, so that a short run holds many.

use takt_wire::time::{MILLISECOND, SECOND};

use super::dice::Dice;
use super::writer::Style;
use super::{Control, Event, Fault, Process, Program, Setup, What, Work};

/// Faults spare a program's first cycles, and those after an edit: nothing could know them yet.
const SPARED_CYCLES: u32 = 10;

impl Setup {
    /// A FANUC lathe, read 20 times a second, to which nothing happens. T1 faces, T3 roughs,
    /// T7 drills, T9 taps and T5 finishes.
    pub fn plain(seed: u64) -> Self {
        use Process::*;
        let plan = [
            (1, Facing),
            (3, Roughing),
            (7, Drilling),
            (9, Tapping),
            (5, Finishing),
        ];
        Self {
            seed,
            control: Control::Fanuc,
            period_ns: SECOND / 20,
            jitter: 0.1,
            refresh_ns: [0, SECOND / 10, SECOND / 2],
            resolution: 1.0,
            noise: 0.3,
            meter_lag_s: 0.03,
            air_load: 4.0,
            run_up_load: 130.0,
            run_up_s: 0.3,
            stock: 0.03,
            pace: 0.003,
            loading_s: (2.0, 5.0),
            wears: false,
            attended: true,
            counter_stuck: false,
            work: vec![Work {
                programs: vec![Program::turning("O1234", seed, &plan)],
                script: Vec::new(),
            }],
        }
    }

    /// Any machine, with a script of every nuisance and fault for so many cycles.
    pub fn mixed(seed: u64, cycles: u32) -> Self {
        // The machine's own dice begin from `seed`.
        let mut dice = Dice::new(!seed);
        let (control, period_ns, refresh_ns) = if dice.chance(0.7) {
            let rate = dice.pick(&[10, 20, 20, 25, 50]);
            (Control::Fanuc, SECOND / rate, Self::plain(0).refresh_ns)
        } else {
            let usual = [100, 100, 100, 100, 200, 200, 200, 1000];
            let refresh_ns = dice.pick(&usual) * MILLISECOND;
            let period_ns = dice.pick(&[SECOND / 10, refresh_ns]);
            (Control::MtConnect, period_ns, [refresh_ns; 3])
        };
        let changer = dice.chance(0.35);
        let style = Style {
            sub_spindle: !changer && dice.chance(0.25),
            macros: dice.chance(0.35),
            changer,
        };
        let paths = 1 + usize::from(!changer && dice.chance(0.15));
        Self {
            control,
            period_ns,
            refresh_ns,
            jitter: match control {
                Control::Fanuc => dice.within(0.0, 0.2),
                Control::MtConnect => 0.0,
            },
            resolution: dice.pick(&[1.0, 1.0, 0.1]),
            noise: dice.within(0.15, 0.6),
            meter_lag_s: dice.within(0.01, 0.06),
            air_load: dice.within(2.0, 7.0),
            run_up_load: dice.within(90.0, 170.0),
            run_up_s: dice.within(0.15, 0.5),
            stock: dice.pick(&[0.04, 0.08, 0.15]),
            wears: true,
            counter_stuck: dice.chance(0.33),
            work: (0..paths).map(|_| work(style, cycles, &mut dice)).collect(),
            ..Self::plain(seed)
        }
    }
}

fn work(style: Style, cycles: u32, dice: &mut Dice) -> Work {
    let programs = (0..dice.count(1, 3)).map(|_| Program::draw(style, dice));
    let programs: Vec<_> = programs.collect();
    let mut author = Author {
        script: Vec::new(),
        cycle: 1,
        operations: 0,
        dice,
    };
    let mut known = vec![0; programs.len()];
    let (mut program, mut batch_ends, mut calm_from) = (0, author.dice.count(20, 50), 0);
    for cycle in 1..=cycles {
        author.cycle = cycle;
        // A batch does not end while a tool is clogged, since another program would inherit it.
        if cycle > batch_ends.max(calm_from) && programs.len() > 1 {
            program = (program + 1 + author.dice.below(programs.len() - 1)) % programs.len();
            batch_ends = cycle + author.dice.count(15, 50);
            author.add(0, 0.0, What::Program(program));
        }
        author.operations = programs[program].operations.len();
        known[program] += 1;
        let taught = known[program] > SPARED_CYCLES;
        if taught && cycle > calm_from && author.dice.chance(0.01) {
            let operation = author.dice.below(author.operations);
            author.add(operation, 0.0, What::Edit);
            known[program] = 0;
        } else if taught && cycle > calm_from && author.dice.chance(0.004) {
            calm_from = author.overload();
        } else if taught && author.dice.chance(0.2) {
            author.fault();
        }
        author.nuisances();
    }
    let script = author.script;
    Work { programs, script }
}

struct Author<'a> {
    dice: &'a mut Dice,
    script: Vec<Event>,
    cycle: u32,
    operations: usize,
}

impl Author<'_> {
    fn add(&mut self, operation: usize, at: f64, what: What) {
        self.script
            .push(Event::new(self.cycle, operation, at, what));
    }

    fn in_some_cut(&mut self, what: What) {
        let operation = self.dice.below(self.operations);
        let at = self.dice.within(0.05, 0.9);
        self.add(operation, at, what);
    }

    fn later(&mut self, cycles: u32, operation: usize, what: What) {
        let event = Event::new(self.cycle + cycles, operation, 0.0, what);
        self.script.push(event);
    }

    fn nuisances(&mut self) {
        if self.dice.chance(0.08) {
            let tens = self.dice.pick(&[5, 6, 7, 8, 9, 11, 12, 13, 14, 15]);
            let turned = What::Override(f64::from(10 * tens));
            match self.dice.chance(0.6) {
                true => self.in_some_cut(turned),
                false => self.add(0, 0.0, turned),
            }
            if self.dice.chance(0.5) {
                self.in_some_cut(What::Override(100.0));
            }
            let cycles = self.dice.count(1, 2);
            self.later(cycles, 0, What::Override(100.0));
        }
        let seconds = self.dice.within(0.5, 6.0);
        let back = self.dice.below(2);
        let pauses = [
            (0.06, What::FeedHold(seconds)),
            (0.02, What::SingleBlock),
            (0.04, What::OptionalStop(2.0 + seconds)),
            (0.02, What::Restart { back }),
        ];
        for (share, what) in pauses {
            if self.dice.chance(share) {
                self.in_some_cut(what);
            }
        }
        if self.dice.chance(if self.cycle == 1 { 0.5 } else { 0.015 }) {
            let cold = What::Cold(self.dice.within(0.3, 0.8));
            self.add(0, 0.0, cold);
        }
    }

    fn fault(&mut self) {
        let dice = &mut *self.dice;
        let fault = match dice.below(20) {
            0..12 => Fault::Break {
                spike: dice.within(1.3, 2.5),
                spike_s: dice.within(-0.12, 0.12).max(0.0),
                rest: match dice.chance(0.2) {
                    true => dice.within(1.7, 2.5),
                    false => dice.within(0.0, 0.25),
                },
            },
            12..14 => Fault::Chip(dice.within(1.2, 1.45)),
            14..16 => Fault::Collision,
            16..18 => Fault::MissingTool,
            18 => Fault::NoPart,
            _ => Fault::DryRun(dice.within(2.0, 4.0)),
        };
        if fault == Fault::MissingTool {
            let operation = self.dice.below(self.operations);
            self.add(operation, 0.0, What::Fault(fault));
        } else {
            self.in_some_cut(What::Fault(fault));
        }
    }

    /// Gives the cycle in which the tool is replaced.
    fn overload(&mut self) -> u32 {
        let (share, cycles) = (self.dice.within(0.02, 0.04), self.dice.count(20, 30));
        let operation = self.dice.below(self.operations);
        self.add(operation, 0.0, What::Fault(Fault::Overload(share)));
        self.later(cycles, operation, What::FreshTool);
        self.cycle + cycles
    }
}
