//! What the operator and the script do to a path.

use super::{Path, Place, Stop};
use crate::shop::tools::Tool;
use crate::shop::{Event, Fault, Motion, Nuisance, Setup, What};

/// How long the operator takes to look after a hold.
const LOOKING_S: f64 = 3.0;
const CLICK: f64 = 10.0;

impl Path {
    /// A `feed_hold` setpoint. Like the button, it lets a thread end first.
    pub fn hold(&mut self, time_ns: i64) {
        let mut stops = self.stops.iter().chain(&self.asked);
        if stops.all(|(stop, _)| *stop != Stop::Held) {
            self.tell(time_ns, "the machine stops on feed hold".into());
            self.note(Nuisance::FeedHold);
            match self.current().map(|step| step.motion) {
                Some(Motion::Thread) => self.asked = Some((Stop::Held, LOOKING_S)),
                _ => self.stops.push_front((Stop::Held, LOOKING_S)),
            }
        }
    }

    pub(super) fn turn_knob(&mut self, seconds: f64) {
        let (target, click_s, wait_s) = &mut self.knob;
        *wait_s -= seconds;
        if *wait_s <= 0.0 {
            self.feed_override += (*target - self.feed_override).clamp(-CLICK, CLICK);
            *wait_s = *click_s;
        }
    }

    /// Lets time pass in the present stop.
    pub(super) fn wait(&mut self, setup: &Setup, seconds: f64) {
        let Some((stop, left_s)) = self.stops.front_mut() else {
            return;
        };
        *left_s -= seconds;
        let (stop, over) = (*stop, *left_s < 0.0);
        match stop {
            Stop::FeedHold | Stop::Held | Stop::SingleBlock => {}
            Stop::Typing => self.spindles[0].told_rpm = 1000.0,
            _ => self.spindles.iter_mut().for_each(|s| s.told_rpm = 0.0),
        }
        if over {
            self.stops.pop_front();
        }
        if over && stop == Stop::Held {
            if self.tools.values().any(Tool::is_ruined) || self.part.absent.is_some() {
                self.note(Nuisance::Reset);
                self.close();
                self.give_up(setup);
            } else {
                let text = "the operator finds nothing wrong and goes on";
                self.tell(self.now_ns, text.into());
            }
        }
    }

    /// Scraps the part, and replaces what is ruined.
    pub(super) fn give_up(&mut self, setup: &Setup) {
        let ruined = self.tools.iter().filter(|(_, tool)| tool.is_ruined());
        for tool in ruined.map(|(number, _)| *number).collect::<Vec<_>>() {
            let text = format!("the operator changes T{tool} and loads a new part");
            self.tell(self.now_ns, text);
            self.replace(setup, tool);
        }
        if self.place.is_some() {
            self.stops = [(Stop::Reset, setup.loading_s.0)].into();
            self.end_cycle(setup);
        }
    }

    pub(super) fn replace(&mut self, setup: &Setup, tool: u32) {
        self.note(Nuisance::FreshTool);
        let fresh = Tool::fresh(setup.wears, &mut self.dice);
        self.tools.insert(tool, fresh);
    }

    /// What is done between two parts.
    pub(super) fn prepare(&mut self) {
        for event in self.due.clone() {
            match event.what {
                What::Program(index) if index < self.programs.len() => {
                    self.program = index;
                    self.tool = self.dice.count(1, 12);
                    let setting_up = [Stop::Jogging, Stop::Typing, Stop::Editing, Stop::Reset];
                    self.stops.extend(setting_up.map(|stop| (stop, 2.0)));
                }
                What::Edit => self
                    .stops
                    .extend([(Stop::Editing, 3.0), (Stop::Reset, 1.0)]),
                What::Cold(share) => {
                    self.spindles.iter_mut().for_each(|s| s.cold = share);
                    self.stops.push_back((Stop::Reset, 10.0));
                }
                What::Fault(fault @ (Fault::NoPart | Fault::DryRun(_))) => {
                    self.part.absent = Some(fault);
                }
                _ => {}
            }
        }
    }

    /// Lets happen what is due once this share of the operation's cutting is done.
    pub(super) fn happen(&mut self, setup: &Setup, share: f64) {
        let place = self.place.unwrap_or_default();
        let is_due = |event: &Event| event.operation == place.operation && event.at <= share;
        while let Some(at) = self.due.iter().position(is_due) {
            let (what, tool) = (self.due.remove(at).what, self.operation().tool);
            match what {
                What::Override(percent) => self.knob = (percent, self.dice.within(0.06, 0.3), 0.0),
                What::FeedHold(seconds) => {
                    self.note(Nuisance::FeedHold);
                    self.asked = Some((Stop::FeedHold, seconds));
                }
                What::SingleBlock => {
                    self.note(Nuisance::SingleBlock);
                    self.single_block = true;
                }
                What::OptionalStop(seconds) => self.optional_stop_s = Some(seconds),
                What::Restart { back } => return self.restart(place, back),
                What::FreshTool => self.replace(setup, tool),
                What::Edit => {
                    self.note(Nuisance::Edited);
                    self.programs[self.program].operations[place.operation].edit(&mut self.dice);
                }
                What::Fault(Fault::NoPart | Fault::DryRun(_))
                | What::Program(_)
                | What::Cold(_) => {}
                What::Fault(fault) => self.damage(tool, fault),
            }
        }
    }

    fn restart(&mut self, place: Place, back: usize) {
        self.note(Nuisance::Reset);
        self.close();
        self.part.cut_until = Some((place.operation, place.cut_s));
        self.place = Some(Place {
            operation: place.operation.saturating_sub(back),
            ..Place::default()
        });
        self.asked = None;
        let stops = [Stop::FeedHold, Stop::Reset, Stop::Jogging, Stop::Reset];
        let stops = stops.map(|stop| (stop, self.dice.within(1.0, 3.0)));
        self.stops.extend(stops);
    }

    fn damage(&mut self, number: u32, fault: Fault) {
        if let Some(tool) = self.tools.get_mut(&number) {
            tool.damage = Some((fault, 0.0, 0));
        }
        self.blame(fault);
        let verb = match fault {
            Fault::Break { .. } => "breaks",
            Fault::Chip(_) => "chips",
            Fault::Collision => "rams the part",
            Fault::Overload(_) => "begins to clog",
            _ => "is missing",
        };
        let process = format!("{:?}", self.operation().process).to_lowercase();
        self.tell(self.now_ns, format!("T{number} {verb} while {process}"));
    }
}
