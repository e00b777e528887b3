//! Cuts good cycles into examples of their operations, with the live segment step.

use std::collections::BTreeMap;

use takt_pipeline::Event;
use takt_wire::Samples;

use crate::reference::{Key, median};
use crate::segment::{Piece, Segmenting};
use crate::settings::Tags;
use crate::teach::{Example, MIN_SAMPLES};

pub fn pieces(tags: &Tags, period_ns: i64, samples: &Samples) -> Vec<Piece> {
    let (mut state, mut pieces) = (Segmenting::default(), Vec::new());
    let table = Event::Samples {
        source: "",
        samples,
        untimed: false,
    };
    for event in [table, Event::End] {
        state.take(tags, Some(period_ns), event, &mut pieces);
    }
    pieces
}

/// One run of one tool, as it was recorded.
struct Run {
    tool: Option<u32>,
    example: Example,
    /// It was paused, or samples were lost.
    broken: bool,
}

fn runs(pieces: Vec<Piece>, signals: usize) -> Vec<Run> {
    let begin = |tool| Run {
        tool,
        example: Example(vec![Vec::new(); signals]),
        broken: false,
    };
    let (mut runs, mut run, mut stopped) = (Vec::new(), begin(None), false);
    for piece in pieces {
        match piece {
            Piece::Tool(tool) => runs.push(std::mem::replace(&mut run, begin(Some(tool)))),
            Piece::Pause | Piece::Lost(_) => stopped = true,
            Piece::Rows { values, .. } => {
                run.broken |= std::mem::take(&mut stopped) && run.example.samples() > 0;
                for (signal, series) in run.example.0.iter_mut().enumerate() {
                    series.extend(values.iter().skip(signal).step_by(signals));
                }
            }
            _ => {}
        }
    }
    runs.push(run);
    runs.retain(|run| run.tool.is_some() || run.example.samples() > 0);
    runs
}

/// The operations of some cycles.
#[derive(Default)]
pub struct Examples {
    operations: BTreeMap<Key, Vec<(usize, Run)>>,
    /// Tools that were seen too briefly to be an operation.
    pub passing_tools: Vec<u32>,
}

impl Examples {
    /// Adds a cycle, and says whether it held any operation.
    pub fn add(&mut self, pieces: Vec<Piece>, signals: usize) -> bool {
        let mut turns = BTreeMap::new();
        for (place, run) in runs(pieces, signals).into_iter().enumerate() {
            if run.example.samples() < MIN_SAMPLES {
                let new = run.tool.filter(|tool| !self.passing_tools.contains(tool));
                self.passing_tools.extend(new);
                continue;
            }
            let turn = *turns.entry(run.tool).and_modify(|n| *n += 1).or_insert(1);
            let key = Key {
                tool: run.tool,
                turn,
            };
            self.operations.entry(key).or_default().push((place, run));
        }
        !turns.is_empty()
    }

    /// In the order of the cycle. Interrupted runs are left out where most are whole.
    pub fn operations(self) -> Vec<(Key, Vec<Example>)> {
        let mut operations: Vec<_> = self.operations.into_iter().collect();
        let place = |runs: &[(usize, Run)]| median(runs.iter().map(|(at, _)| *at as f32)) as usize;
        operations.sort_by_cached_key(|(_, runs)| place(runs));
        let examples = |(key, runs): (Key, Vec<(usize, Run)>)| {
            let whole = runs.iter().filter(|(_, run)| !run.broken).count();
            let mostly_whole = 4 * whole >= 3 * runs.len() && whole > crate::teach::MIN_EXAMPLES;
            let kept = runs
                .into_iter()
                .filter(|(_, run)| !(run.broken && mostly_whole));
            (key, kept.map(|(_, run)| run.example).collect())
        };
        operations.into_iter().map(examples).collect()
    }
}
