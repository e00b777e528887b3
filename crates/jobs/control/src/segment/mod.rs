//! Aligns tags of any rate onto the control period.
//!
//! A period is passed on as soon as every tag that is due in it has spoken. It waits for one that
//! has not no longer than until the next period ends. Only the asset's own sources keep the time.

mod clock;
mod lots;
#[cfg(test)]
mod tests;
mod track;
mod work;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use takt_pipeline::Event;
use takt_wire::Moment;

use crate::layout::Layout;
use clock::{Clock, Close};
use lots::Lots;
pub use track::Cell;
use track::Track;
use work::Work;

/// One control period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub time_ns: i64,
    /// The periods since the frame before; 0 if what came before does not lead up to this one.
    pub periods: u32,
    pub inputs: Vec<Cell>,
    /// The target's mean in this period. It is never held.
    pub target: Cell,
    /// Readings of the target that came late, each with its age in periods.
    pub late: Vec<(u32, f64)>,
    /// Why the machine cannot be taken to run.
    pub stopped: Option<String>,
    /// A later period came in the same reading, so this one is history.
    pub superseded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Frame(Frame),
    /// The readings break off.
    Break {
        time_ns: i64,
        reason: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A lot's id.
    Id,
    Running,
    Handle,
    Measured,
    /// Filed under the id in the track `there`, and found by the id in the track `here`.
    Joined {
        there: usize,
        here: usize,
    },
    Target,
}

/// A layout, with a track for each tag.
pub struct Aligner {
    pub layout: Layout,
    /// A source that has been silent for longer no longer vouches for its tags.
    pub patience_ns: i64,
    /// Ids come first, so that a row's values find the row's ids. Inputs come last.
    tags: Vec<(String, Role)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Aligning {
    clock: Clock,
    /// When the clock last advanced, by the bridge's time.
    advanced_ns: i64,
    open: VecDeque<Close>,
    /// A tick has found a period open. The next one ends its wait.
    ticked: bool,
    closed: Option<Close>,
    tracks: Vec<Track>,
    late: Vec<(i64, f64)>,
    /// For each input, by its place in the layout.
    lots: Vec<Lots>,
    belts: Vec<VecDeque<Cell>>,
}

impl Aligner {
    pub fn new(layout: Layout, patience_ns: i64) -> Self {
        let mut tags = Vec::new();
        let mut inputs = Vec::new();
        for (index, input) in layout.inputs.iter().enumerate() {
            let role = match &input.join {
                Some(join) => {
                    let (there, here) = (tags.len(), tags.len() + 1);
                    tags.extend([&join.there, &join.here].map(|id| (id.clone(), Role::Id)));
                    Role::Joined { there, here }
                }
                None if index == 0 && layout.manipulated => Role::Handle,
                None => Role::Measured,
            };
            inputs.push((input.name.clone(), role));
        }
        tags.extend(layout.running.clone().map(|it| (it.tag, Role::Running)));
        tags.extend(layout.target.clone().map(|tag| (tag, Role::Target)));
        tags.extend(inputs);
        Self {
            layout,
            patience_ns,
            tags,
        }
    }

    pub fn handle(
        &self,
        state: &mut Aligning,
        event: Event<'_>,
        moment: Moment,
        pieces: &mut Vec<Piece>,
    ) {
        if matches!(event, Event::Begin { .. }) {
            *state = Aligning::default();
        }
        let inputs = self.layout.inputs.len();
        state.tracks.resize_with(self.tags.len(), Track::default);
        state.lots.resize_with(inputs, Lots::default);
        state.belts.resize_with(inputs, VecDeque::new);
        let mut work = Work {
            aligner: self,
            state,
            pieces,
            now_ns: moment.now_ns,
            scratch: Vec::new(),
        };
        match event {
            Event::Samples {
                source, samples, ..
            } => work.take(source, samples),
            Event::Alive { source } => drop(work.hear(source)),
            Event::End => work.flush(),
            Event::Tick if work.state.ticked => work.flush(),
            Event::Tick => work.state.ticked = !work.state.open.is_empty(),
            Event::Gap { reason } => work.break_off(format!("readings were lost: {reason}")),
            Event::Silence { .. } => work.break_off("the machine has fallen silent".into()),
            _ => {}
        }
    }

    fn first_input(&self) -> usize {
        self.tags.len() - self.layout.inputs.len()
    }
}
