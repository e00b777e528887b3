//! The two usual detectors, for comparison.
//!
//! Both get help that Takt does not: they are told where each operation begins and ends, are taught
//! with undisturbed cycles only, and are taught again after an edit. Neither reads the override.

use std::collections::BTreeMap;

use takt_simulator::shop::{Nuisance, Truth};
use takt_wire::{Finding, Samples, Verdict};

use crate::shop_floor::{Outcome, Said};

const TAUGHT_BY: usize = 5;
/// The envelope spans the taught loads of this many rows either way, and a margin.
const REACH: usize = 3;
const MARGIN_SHARE: f32 = 0.25;
const MARGIN_PERCENT: f32 = 3.0;
const ROWS_OUTSIDE: usize = 3;
/// DTW's limit over the largest distance of a taught cycle.
const DISTANCE_MARGIN: f32 = 2.0;

/// A machine's rows: for each path the sum of its spindle loads, while it runs.
#[derive(Default)]
pub struct Trace {
    pub time_ns: Vec<i64>,
    loads: [Vec<(i64, f32)>; 2],
}

impl Trace {
    pub fn extend(&mut self, samples: &Samples) {
        self.time_ns.extend(&samples.time_ns);
        for (prefix, loads) in ["", "path2_"].into_iter().zip(&mut self.loads) {
            let column = |tag| samples.column(&format!("{prefix}{tag}"));
            let spindles = [column("spindle_load"), column("spindle2_load")];
            let states = column("execution").map_or(&[][..], |states| &states.texts);
            for row in (0..states.len()).filter(|row| states[*row] == "ACTIVE") {
                let load: f64 = spindles.iter().flatten().map(|s| s.numbers[row]).sum();
                loads.push((samples.time_ns[row], load as f32));
            }
        }
    }

    fn of(&self, truth: &Truth) -> &[(i64, f32)] {
        let loads = &self.loads[truth.path];
        let row = |when_ns| loads.partition_point(|(time_ns, _)| *time_ns < when_ns);
        &loads[row(truth.start_ns)..row(truth.end_ns)]
    }
}

fn is_undisturbed(truth: &Truth) -> bool {
    let harmless = [Nuisance::Cold, Nuisance::FreshTool, Nuisance::Edited];
    truth.fault.is_none() && truth.nuisances.iter().all(|n| harmless.contains(n))
}

/// `judged` is `None` while it is being taught, and else holds the alarm's time.
fn outcome(truth: &Truth, judged: Option<Option<i64>>) -> Outcome {
    let said = judged.map(|alarm_ns| Said {
        verdict: Verdict::new(alarm_ns.map_or(Finding::Ok, |_| Finding::Alarm), ""),
        time_ns: alarm_ns.unwrap_or(truth.end_ns),
        held_ns: alarm_ns,
    });
    Outcome {
        truth: truth.clone(),
        said: said.into_iter().collect(),
    }
}

/// Upper and lower limits against the time since the tool's call.
pub fn envelope(trace: &Trace, truths: &[Truth]) -> Vec<Outcome> {
    let mut lessons = BTreeMap::<_, Vec<&[(i64, f32)]>>::new();
    let judge = |truth: &Truth| {
        let key = (truth.path, truth.program.clone(), truth.operation);
        let (taught, rows) = (lessons.entry(key).or_default(), trace.of(truth));
        if truth.nuisances.contains(&Nuisance::Edited) {
            taught.clear();
        }
        if taught.len() < TAUGHT_BY {
            taught.extend(is_undisturbed(truth).then_some(rows));
            return outcome(truth, None);
        }
        let mut outside = 0;
        let alarm = rows.iter().enumerate().find(|(row, (_, load))| {
            let skipped = taught
                .iter()
                .map(|t| t.iter().skip(row.saturating_sub(REACH)));
            let near = skipped.flat_map(|t| t.take(2 * REACH + 1)).map(|r| r.1);
            let (low, high) = (near.clone().reduce(f32::min), near.reduce(f32::max));
            let low = low.map_or(0.0, |low| low * (1.0 - MARGIN_SHARE) - MARGIN_PERCENT);
            let high = high.map_or(f32::MAX, |high| {
                high * (1.0 + MARGIN_SHARE) + MARGIN_PERCENT
            });
            outside = (outside + 1) * usize::from(!(low..=high).contains(load));
            outside == ROWS_OUTSIDE
        });
        outcome(truth, Some(alarm.map(|(_, (time_ns, _))| *time_ns)))
    };
    truths.iter().map(judge).collect()
}

/// The distance of a whole cycle from the first good one, as far as the cycle went.
pub fn dtw(trace: &Trace, truths: &[Truth]) -> Vec<Outcome> {
    let loads = |cycle: &[&Truth]| -> Vec<f32> {
        let rows = cycle.iter().flat_map(|truth| trace.of(truth));
        rows.map(|(_, load)| *load).collect()
    };
    let mut cycles = BTreeMap::<_, Vec<&Truth>>::new();
    for truth in truths {
        let key = (truth.path, truth.cycle);
        cycles.entry(key).or_default().push(truth);
    }
    let (mut lessons, mut outcomes) = (BTreeMap::<_, Vec<&[&Truth]>>::new(), Vec::new());
    for cycle in cycles.values() {
        let (first, last) = (cycle[0], cycle[cycle.len() - 1]);
        let taught = lessons.entry((first.path, &first.program)).or_default();
        if cycle
            .iter()
            .any(|t| t.nuisances.contains(&Nuisance::Edited))
        {
            taught.clear();
        }
        if taught.len() < TAUGHT_BY {
            taught.extend(
                cycle
                    .iter()
                    .all(|t| is_undisturbed(t))
                    .then_some(&cycle[..]),
            );
            outcomes.extend(cycle.iter().map(|truth| outcome(truth, None)));
            continue;
        }
        let as_far = |other: &[&Truth]| loads(&other[..other.len().min(last.operation + 1)]);
        let reference = as_far(taught[0]);
        let distance =
            |loads: Vec<f32>| takt_signal::dtw::distance(&reference, &loads, reference.len() / 10);
        let usual = taught[1..].iter().map(|other| distance(as_far(other)));
        let alarms = distance(loads(cycle)) > DISTANCE_MARGIN * usual.fold(0.0, f32::max);
        let blamed = cycle.iter().find(|t| t.fault.is_some()).unwrap_or(&last);
        let alarm_ns = |truth| (alarms && truth == blamed).then_some(last.end_ns);
        outcomes.extend(cycle.iter().map(|t| outcome(t, Some(alarm_ns(t)))));
    }
    outcomes
}
