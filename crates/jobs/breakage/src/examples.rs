//! Cuts recordings of good cycles into examples of their operations, with the live segment step.

use std::collections::BTreeMap;

use takt_formats::Recording;
use takt_learn::Failure;
use takt_pipeline::Event;
use takt_wire::Samples;

use crate::example::{Example, Grain, Recorder};
use crate::piece::{Manner, News};
use crate::reference::Key;
use crate::segment::Segmenting;
use crate::settings::{Tags, Wiring};
use crate::statistics::median;
use crate::teach::{MIN_EXAMPLES, MIN_SAMPLES};

/// The named columns, and those of the control that a recording has under their usual names.
pub fn select(recording: &Recording, tags: &Tags) -> Result<Samples, Failure> {
    let wiring = Wiring::new(tags.clone(), "", true);
    let usual = [wiring.feed_override, wiring.spindle_override, wiring.block];
    let mut context = tags.context();
    for name in usual.into_iter().chain(wiring.spindle_speed) {
        let is_new = !context.contains(&name) && !tags.signals.contains(&name);
        context.extend((is_new && recording.column(&name).is_ok()).then_some(name));
    }
    Ok(recording.select(&tags.signals, &context)?)
}

pub fn news(tags: &Tags, period_ns: i64, samples: &Samples) -> Vec<News> {
    let (mut state, mut news) = (Segmenting::default(), Vec::new());
    let wiring = Wiring::new(tags.clone(), "", true);
    let table = Event::Samples {
        source: "",
        samples,
        untimed: false,
    };
    for event in [table, Event::End] {
        state.take(&wiring, Some(period_ns), event, &mut news);
    }
    news
}

/// One run of one tool, as it was recorded.
struct Run {
    tool: Option<u32>,
    example: Example,
    /// It was paused or overridden, or samples were lost.
    disturbed: bool,
}

fn runs(news: Vec<News>, period_ns: i64) -> Vec<Run> {
    let (mut runs, mut grain) = (Vec::<(Run, Recorder)>::new(), Grain::default());
    let (mut tool, mut block, mut manner) = (None, None, Manner::default());
    let (mut is_new, mut stopped) = (true, false);
    for news in news {
        match news {
            News::Tool(number) => (tool, is_new) = (Some(number), true),
            News::Stop(_) | News::Lost(_) => stopped = true,
            News::Block(hash) => block = Some(hash),
            News::Manner(now) => manner = now,
            News::Rows {
                time_ns, values, ..
            } => {
                let signals = values.len() / time_ns.len();
                if std::mem::take(&mut is_new) {
                    let (example, disturbed) = Default::default();
                    runs.push((
                        Run {
                            tool,
                            example,
                            disturbed,
                        },
                        Recorder::new(signals, usize::MAX),
                    ));
                    stopped = false;
                }
                let Some((run, recorder)) = runs.last_mut() else {
                    continue;
                };
                run.disturbed |= std::mem::take(&mut stopped) || manner.is_overridden();
                for row in values.chunks(signals) {
                    recorder.take(row, manner.ramping, block);
                    grain.take(row);
                }
                recorder.example.grain = grain.rows();
            }
            _ => {}
        }
    }
    let finished = |(run, recorder): (Run, Recorder)| {
        let grain = recorder
            .example
            .grain
            .max(grain.rows().min(recorder.example.samples()));
        let example = Example {
            period_ns,
            grain,
            ..recorder.example
        };
        (example.samples() >= MIN_SAMPLES).then_some(Run { example, ..run })
    };
    runs.into_iter().filter_map(finished).collect()
}

/// The runs of some cycles.
#[derive(Default)]
pub struct Examples(Vec<Vec<Run>>);

fn tools(cycle: &[Run]) -> Vec<Option<u32>> {
    cycle.iter().map(|run| run.tool).collect()
}

impl Examples {
    /// Adds a cycle, and says whether it held any operation.
    pub fn add(&mut self, news: Vec<News>, period_ns: i64) -> bool {
        self.0.push(runs(news, period_ns));
        self.0.last().is_some_and(|cycle| !cycle.is_empty())
    }

    pub fn never_change(&self) -> bool {
        let examples = || self.0.iter().flatten().map(|run| &run.example.series);
        let Some(first) = examples().next() else {
            return true;
        };
        let is_still = |(own, first): (&Vec<f32>, &Vec<f32>)| own.iter().all(|v| *v == first[0]);
        examples().all(|series| series.iter().zip(first).all(is_still))
    }

    /// Each program's operations in the order of its cycle. A sequence of tools that enough cycles
    /// share is a program, unless it only lacks some of a commoner one's.
    pub fn programs(self) -> Vec<Vec<(Key, Vec<Example>)>> {
        let mut sequences = BTreeMap::<_, Vec<Vec<Run>>>::new();
        for cycle in self.0 {
            sequences.entry(tools(&cycle)).or_default().push(cycle);
        }
        let mut sequences: Vec<_> = sequences.into_iter().collect();
        sequences.sort_by_key(|(_, cycles)| std::cmp::Reverse(cycles.len()));
        let mut programs: Vec<(Vec<_>, Vec<Vec<Run>>)> = Vec::new();
        for (own, cycles) in sequences {
            let shared = |known: &[Option<u32>]| {
                let mut known = known.iter();
                own.iter()
                    .take_while(|tool| known.any(|other| other == *tool))
                    .count()
            };
            let nearest = programs
                .iter_mut()
                .rev()
                .max_by_key(|(known, _)| shared(known));
            let is_rare = cycles.len() < MIN_EXAMPLES;
            let is_part = |known: &[Option<u32>], count| {
                shared(known) == own.len() && 2 * cycles.len() < count
            };
            match nearest.filter(|(known, all)| is_rare || is_part(known, all.len())) {
                Some((_, all)) => all.extend(cycles),
                None => programs.push((own, cycles)),
            }
        }
        (programs.into_iter().map(|(_, cycles)| operations(cycles))).collect()
    }
}

/// Disturbed runs are left out where most are whole.
fn operations(cycles: Vec<Vec<Run>>) -> Vec<(Key, Vec<Example>)> {
    let mut operations = BTreeMap::<Key, Vec<(usize, Run)>>::new();
    for cycle in cycles {
        let mut turns = BTreeMap::new();
        for (place, run) in cycle.into_iter().enumerate() {
            let (tool, turn) = (
                run.tool,
                *turns.entry(run.tool).and_modify(|n| *n += 1).or_insert(1),
            );
            operations
                .entry(Key { tool, turn })
                .or_default()
                .push((place, run));
        }
    }
    let mut operations: Vec<_> = operations.into_iter().collect();
    let place = |runs: &[(usize, Run)]| median(runs.iter().map(|(at, _)| *at as f32)) as usize;
    operations.sort_by_cached_key(|(_, runs)| place(runs));
    let examples = |(key, runs): (Key, Vec<(usize, Run)>)| {
        let whole = runs.iter().filter(|(_, run)| !run.disturbed).count();
        let mostly_whole = 4 * whole >= 3 * runs.len() && whole > MIN_EXAMPLES;
        let kept = runs
            .into_iter()
            .filter(|(_, run)| !(run.disturbed && mostly_whole));
        (key, kept.map(|(_, run)| run.example).collect())
    };
    operations.into_iter().map(examples).collect()
}
