//! The score step: a lane for each path, and the commands that change what they have learned.

use serde::{Deserialize, Serialize};
use takt_pipeline::{Job, Shelf};
use takt_wire::Finding;

use crate::Breakage;
use crate::lane::{Alarm, Bench, Lane};
use crate::piece::{Choice, Order, Piece};
use crate::program::{Entry, Program};
use crate::verdict::Score;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scoring {
    lanes: Vec<Lane>,
    /// The latest first.
    alarms: Vec<Alarm>,
}

impl Choice {
    fn has_program(&self, program: &Program) -> bool {
        self.program.is_none() || program.is_trained || self.program == program.name
    }

    fn has_entry(&self, entry: &Entry) -> bool {
        self.tool.is_none() || self.tool == entry.key.tool
    }
}

impl Scoring {
    pub fn take(&mut self, job: &Breakage, piece: Piece, shelf: &mut Shelf, out: &mut Vec<Score>) {
        self.lanes.resize_with(job.wirings.len(), Lane::default);
        let (path, news) = match piece {
            Piece::Path(path, news) => (path, Some(news)),
            Piece::Order(order) => {
                self.obey(order, shelf);
                (0, None)
            }
        };
        let mut bench = Bench {
            path,
            signals: &job.wirings[path].signals,
            model: job.model_of(path),
            alarm_above: job.alarm_above,
            hold_at_end: &job.hold_at_end,
            has_other_paths: self.lanes[1..].iter().any(Lane::has_rows),
            shelf,
            alarms: &mut self.alarms,
            out,
        };
        match news {
            Some(news) => self.lanes[path].take(&mut bench, news),
            None => self.lanes[path].review_sight(&mut bench),
        }
    }

    pub fn hand_over(&mut self) {
        self.lanes.iter_mut().for_each(Lane::hand_over);
    }

    fn obey(&mut self, order: Order, shelf: &mut Shelf) {
        match order {
            Order::Relearn(choice) => self.change_programs(shelf, |program, shelf| {
                if choice.has_program(program) {
                    program.forget(|entry| choice.has_entry(entry), shelf);
                }
            }),
            Order::FreshTool(choice) => self.change_programs(shelf, |program, _| {
                let entries = program.entries.iter_mut();
                (entries.filter(|entry| choice.has_entry(entry))).for_each(Entry::has_fresh_tool);
            }),
            Order::FalseAlarm { asset, verdict } => {
                let is_meant = |alarm: &&mut Alarm| {
                    let (
                        job,
                        Alarm {
                            time_ns, subject, ..
                        },
                    ) = (Breakage::NAME, &**alarm);
                    let id =
                        || takt_wire::verdict_id(&asset, job, *time_ns, Finding::Alarm, subject);
                    verdict.as_ref().is_none_or(|verdict| *verdict == id())
                };
                let Some(alarm) = self.alarms.iter_mut().find(is_meant) else {
                    return;
                };
                if !std::mem::replace(&mut alarm.called_false, true) {
                    let (place, id) = (alarm.program.clone(), alarm.entry);
                    self.change_programs(shelf, |program, _| {
                        if program.place == place {
                            program.entry_mut(id).into_iter().for_each(Entry::widen);
                        }
                    });
                }
            }
        }
    }

    /// Both those that run and those on the shelf. Only one that has changed is written again.
    fn change_programs(&mut self, shelf: &mut Shelf, change: impl Fn(&mut Program, &mut Shelf)) {
        let mut places = Program::places(shelf);
        let apply = |program: &mut Program, shelf: &mut Shelf| {
            let before = program.entries.clone();
            change(program, shelf);
            if program.entries != before {
                program.save(shelf);
            }
        };
        for program in self
            .lanes
            .iter_mut()
            .filter_map(|lane| lane.program.as_mut())
        {
            places.retain(|place| *place != program.place);
            apply(program, shelf);
        }
        for place in places {
            if let Some(mut program) = shelf.get(&place) {
                apply(&mut program, shelf);
            }
        }
    }
}
