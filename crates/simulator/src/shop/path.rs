//! One path of a control: it carries out its program, and works out the true loads.

mod operator;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::dice::Dice;
use super::spindle::Spindle;
use super::tools::Tool;
use super::{Event, Fault, Motion, Move, Nuisance, Operation, Program, Setup, Truth, What, Work};
use crate::News;

/// How many truths and items of news wait for a caller.
const KEPT: usize = 4096;
/// The time over which the load's wandering forgets itself.
const WANDER_S: f64 = 0.15;
const AXIS_FRICTION: f64 = 4.0;
/// What the slanted X axis takes to hold the turret up.
const X_WEIGHT: f64 = 22.0;

/// Why no block is being carried out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stop {
    Loading,
    Reset,
    FeedHold,
    /// A feed hold that came as a setpoint.
    Held,
    SingleBlock,
    Optional,
    Jogging,
    /// The operator tries a tool and the spindle with typed blocks.
    Typing,
    Editing,
}

/// Where the program stands.
#[derive(Clone, Copy, Default)]
struct Place {
    operation: usize,
    step: usize,
    /// Of the move, and of the operation's cutting, in seconds at the programmed feed.
    done_s: f64,
    cut_s: f64,
}

/// The part in the chuck.
#[derive(Default)]
struct Part {
    stock: f64,
    /// `NoPart` or `DryRun`.
    absent: Option<Fault>,
    /// After a restart: the operation, and the seconds of it, up to which it is already cut.
    cut_until: Option<(usize, f64)>,
}

pub(super) struct Path {
    number: usize,
    dice: Dice,
    programs: Vec<Program>,
    program: usize,
    script: Vec<Event>,
    /// The script's events for this cycle that have yet to happen.
    due: Vec<Event>,
    tools: BTreeMap<u32, Tool>,
    part: Part,
    place: Option<Place>,
    /// Each with its seconds left. They come before any move.
    stops: VecDeque<(Stop, f64)>,
    /// A stop that waits for the end of a thread.
    asked: Option<(Stop, f64)>,
    single_block: bool,
    optional_stop_s: Option<f64>,
    /// Where the override is going, the time of a click, and that until the next.
    knob: (f64, f64, f64),
    /// The present move's speed over the usual.
    pace: f64,
    wander: f64,
    now_ns: i64,
    truth: Option<Truth>,
    cycle: u32,

    pub ended: u32,
    pub finished: u32,
    pub spindles: [Spindle; 2],
    pub tool: u32,
    pub feed_override: f64,
    /// Those of the two spindles, X and Z, in percent.
    pub loads: [f64; 4],
    pub truths: VecDeque<Truth>,
    pub news: VecDeque<News>,
}

fn keep<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == KEPT {
        queue.pop_front();
    }
    queue.push_back(item);
}

impl Path {
    pub fn new(number: usize, work: Work, setup: &Setup, mut dice: Dice) -> Self {
        let operations = work.programs.iter().flat_map(|p| &p.operations);
        let tools = operations.map(|o| (o.tool, Tool::used(setup.wears, &mut dice)));
        Self {
            tools: tools.collect(),
            tool: work.programs[0].operations.last().map_or(0, |o| o.tool),
            programs: work.programs,
            script: work.script,
            stops: [(Stop::Loading, setup.loading_s.0)].into(),
            program: 0,
            due: Vec::new(),
            part: Part::default(),
            place: None,
            asked: None,
            single_block: false,
            optional_stop_s: None,
            knob: (100.0, 0.0, 0.0),
            pace: 1.0,
            wander: 0.0,
            now_ns: 0,
            truth: None,
            cycle: 0,
            ended: 0,
            finished: 0,
            spindles: Default::default(),
            feed_override: 100.0,
            loads: [0.0; 4],
            truths: VecDeque::new(),
            news: VecDeque::new(),
            number,
            dice,
        }
    }

    pub fn stop(&self) -> Option<Stop> {
        let waiting = self.truth.is_none().then_some(Stop::Loading);
        self.stops.front().map(|(stop, _)| *stop).or(waiting)
    }

    pub fn name(&self) -> &Arc<str> {
        &self.programs[self.program].name
    }

    fn operation(&self) -> &Operation {
        let index = self.place.map_or(0, |place| place.operation);
        &self.programs[self.program].operations[index]
    }

    /// The move that is being carried out, or that a stop has broken into.
    pub fn current(&self) -> Option<&Move> {
        let place = self.place.filter(|_| self.truth.is_some())?;
        self.operation().moves.get(place.step)
    }

    /// The axes' speed over that of a usual feed.
    pub fn speed(&self) -> f64 {
        let motion = self.current().filter(|_| self.stops.is_empty());
        match (motion.map(|step| step.motion), self.part.absent) {
            (Some(Motion::Feed), Some(Fault::DryRun(pace))) => pace,
            (Some(Motion::Feed), _) => self.feed_override / 100.0,
            (Some(Motion::Thread), _) => 1.0,
            (Some(Motion::Rapid), _) => 40.0,
            _ => 0.0,
        }
    }

    pub fn step(&mut self, setup: &Setup, now_ns: i64, seconds: f64) {
        self.now_ns = now_ns;
        self.turn_knob(seconds);
        self.wait(setup, seconds);
        while self.stops.is_empty() && self.truth.is_none() {
            match self.place {
                None => self.begin_cycle(setup),
                Some(_) => self.begin_operation(setup),
            }
        }
        let [main, sub] = self.spindles.each_mut().map(|s| s.turn(setup, seconds));
        self.loads = [main, sub, X_WEIGHT, 0.0];
        if self.stops.is_empty() {
            self.carry_out(setup, seconds);
        }
    }

    fn begin_cycle(&mut self, setup: &Setup) {
        self.cycle += 1;
        // These are still to be done if the last part was given up before their operation.
        let lasts = |event: &Event| matches!(event.what, What::FreshTool | What::Edit);
        self.due.retain(lasts);
        let script = self.script.iter();
        self.due.extend(script.filter(|e| e.cycle == self.cycle));
        self.part = Part {
            stock: self.dice.about(setup.stock),
            ..Part::default()
        };
        self.place = Some(Place::default());
        self.prepare();
        let operations = self.programs[self.program].operations.iter();
        let used: Vec<_> = operations.map(|operation| operation.tool).collect();
        let tools = self.tools.iter_mut();
        tools
            .filter(|(number, _)| used.contains(number))
            .for_each(|(_, tool)| tool.count_part());
    }

    fn begin_operation(&mut self, setup: &Setup) {
        let (operation, index) = (self.operation(), self.place.unwrap_or_default().operation);
        let (tool, looks_ns) = (operation.tool, setup.period_ns.max(setup.refresh_ns[0]));
        self.truth = Some(Truth {
            path: self.number,
            program: self.name().clone(),
            cycle: self.cycle,
            operation: index,
            process: operation.process,
            start_ns: self.now_ns,
            end_ns: self.now_ns,
            fault: None,
            nuisances: Vec::new(),
            visible: operation.mean_load() >= 3.0
                && operation.cutting_s() >= 12.0 * takt_wire::time::to_seconds(looks_ns),
            tool,
        });
        if self.tools[&tool].is_spent() {
            self.replace(setup, tool);
        }
        self.happen(setup, 0.0);
        let damage = self.tools[&tool].damage.map(|(fault, ..)| fault);
        if let Some(fault) = self.part.absent.or(damage) {
            self.blame(fault);
        }
        if self.spindles[0].cold > 0.1 {
            self.note(Nuisance::Cold);
        }
        self.begin_move(setup);
    }

    fn begin_move(&mut self, setup: &Setup) {
        let Some(step) = self.current() else { return };
        let (motion, rpm) = (step.motion, step.rpm);
        let (tool, spindle) = (self.operation().tool, self.operation().spindle);
        // Servos keep time. Hydraulics and the ladder do not.
        self.pace = self.dice.about(match motion {
            Motion::Change | Motion::Wait => 0.1,
            _ => setup.pace,
        });
        if motion == Motion::Change {
            self.tool = tool;
        }
        if let Some(rpm) = rpm {
            self.spindles[spindle].told_rpm = rpm;
            self.spindles[1 - spindle].told_rpm = 0.0;
        }
    }

    fn carry_out(&mut self, setup: &Setup, seconds: f64) {
        let (Some(mut place), Some(step)) = (self.place, self.current().cloned()) else {
            return;
        };
        let operation = self.operation();
        let (spindle, total_s) = (operation.spindle, operation.cutting_s());
        let stock = 1.0 + (self.part.stock - 1.0) * operation.process.feels_stock();
        let feed = match step.motion {
            Motion::Feed => self.speed(),
            _ => 1.0,
        };
        let thickness = feed.powf(operation.feed_exponent);
        let roughness = operation.roughness;
        let (mut engaged, load) = step.cut(place.done_s, stock);
        let reached = (place.operation, place.cut_s);
        if self.part.cut_until.is_some_and(|until| reached < until) {
            self.note(Nuisance::Recut);
            engaged = 0.0;
        }
        if self.feed_override != 100.0 {
            self.note(Nuisance::Override);
        }
        if engaged > 0.9 {
            self.happen(setup, place.cut_s / total_s);
        }
        if self.part.absent.is_some() {
            engaged = 0.0;
        }
        let kept = (-seconds / WANDER_S).exp();
        self.wander = kept * self.wander + (1.0 - kept * kept).sqrt() * self.dice.normal();
        let (cutting, crash) = self.tools.get_mut(&self.tool).map_or((0.0, 0.0), |tool| {
            let uneven = 1.0 + roughness * tool.chatter() * self.wander;
            let sharp = engaged * load * stock * thickness * uneven;
            (tool.load(sharp, seconds), tool.crash())
        });
        let sliding = match step.motion {
            Motion::Rapid if place.done_s.min(step.seconds - place.done_s) < 0.08 => 70.0,
            Motion::Rapid => 3.0 * AXIS_FRICTION,
            Motion::Feed | Motion::Thread => AXIS_FRICTION,
            Motion::Change | Motion::Wait => 0.0,
        };
        self.loads[spindle] += cutting + crash;
        self.loads[2] += sliding + 0.15 * cutting + crash;
        self.loads[3] += sliding + 0.35 * cutting + crash;

        // A restart may just have taken the operation away.
        if self.truth.is_none() {
            return;
        }
        let progress_s = seconds * feed * self.pace;
        place.done_s += progress_s;
        if step.cutting_s() > 0.0 && place.done_s > step.lead_s {
            place.cut_s += progress_s;
        }
        self.place = Some(place);
        let waits = step.rpm.is_some() && !self.spindles.iter().all(Spindle::has_arrived);
        if place.done_s >= step.seconds && !waits {
            self.end_move(setup, place, &step);
        }
        if self.current().is_none_or(|s| s.motion != Motion::Thread) {
            self.stops.extend(self.asked.take());
        }
    }

    fn end_move(&mut self, setup: &Setup, place: Place, step: &Move) {
        let Some(next) = self.operation().moves.get(place.step + 1) else {
            return self.end_operation(setup, place.operation);
        };
        if self.single_block && next.block != step.block {
            let seconds = self.dice.within(0.4, 1.5);
            self.stops.push_back((Stop::SingleBlock, seconds));
        }
        self.place = Some(Place {
            step: place.step + 1,
            done_s: 0.0,
            ..place
        });
        self.begin_move(setup);
    }

    fn end_operation(&mut self, setup: &Setup, index: usize) {
        let last = index + 1 == self.programs[self.program].operations.len();
        if let Some(seconds) = self.optional_stop_s.take().filter(|_| !last) {
            self.note(Nuisance::OptionalStop);
            self.stops.push_back((Stop::Optional, seconds));
        }
        self.close();
        if setup.attended && self.tools.get(&self.tool).is_some_and(Tool::is_ruined) {
            self.give_up(setup);
        } else if last {
            self.finished += u32::from(!setup.counter_stuck);
            self.end_cycle(setup);
        } else {
            self.place = Some(Place {
                operation: index + 1,
                ..Place::default()
            });
            if self.stops.is_empty() {
                self.begin_operation(setup);
            }
        }
    }

    fn end_cycle(&mut self, setup: &Setup) {
        (self.place, self.asked) = (None, None);
        self.ended += 1;
        let seconds = self.dice.within(setup.loading_s.0, setup.loading_s.1);
        self.stops.push_back((Stop::Loading, seconds));
    }

    fn close(&mut self) {
        self.single_block = false;
        if let Some(truth) = self.truth.take() {
            let end_ns = self.now_ns;
            keep(&mut self.truths, Truth { end_ns, ..truth });
        }
    }

    fn note(&mut self, nuisance: Nuisance) {
        if let Some(truth) = &mut self.truth {
            truth.note(nuisance);
        }
    }

    fn blame(&mut self, fault: Fault) {
        if let Some(truth) = &mut self.truth {
            truth.fault = Some((fault, self.now_ns));
        }
    }

    fn tell(&mut self, time_ns: i64, text: String) {
        keep(&mut self.news, News { time_ns, text });
    }
}
