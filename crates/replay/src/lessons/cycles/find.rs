//! Tells from the verdicts on its operations where each cycle lies, and whether it may teach.

use std::collections::BTreeMap;
use std::ops::Range;

use takt_wire::{Finding, Verdict, time};

use super::GAP_NS;
use crate::lessons::{median, spelled};
use crate::pairing::{start_ns, time_ns};
use crate::truth::Truths;

/// The most idle time that is kept before a cycle.
const LEAD_NS: i64 = time::SECOND;

/// What an operation, or the worst operation of a cycle, is fit for. A later one outweighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Worth {
    Unwatchable,
    Good,
    FalseAlarm,
    Partial,
    Unknown,
    UnlabelledAlarm,
    Fault,
}

struct Operation<'a> {
    subject: &'a str,
    program: String,
    start_ns: i64,
    /// Of its verdict.
    time_ns: i64,
    /// The verdict came at its end.
    ended: bool,
    worth: Worth,
}

#[derive(Debug)]
pub(crate) struct Cycle {
    pub program: String,
    pub worth: Worth,
    /// All that may belong to it, and what surely does.
    pub outer: Range<i64>,
    pub inner: Range<i64>,
}

fn worth(verdict: &Verdict, truths: &Truths) -> Worth {
    let truth = verdict.id.as_ref().and_then(|id| truths.get(id));
    match (
        truth.and_then(|truth| truth.is_fault(verdict, "normal")),
        verdict.verdict,
    ) {
        (Some(true), _) => Worth::Fault,
        (Some(false), Finding::Alarm) => Worth::FalseAlarm,
        (None, Finding::Alarm) => Worth::UnlabelledAlarm,
        (_, Finding::Ok) => Worth::Good,
        _ if verdict.label.as_deref() == Some("cannot_monitor") => Worth::Unwatchable,
        _ => Worth::Unknown,
    }
}

/// Those of the first path. A verdict on no operation counts against the one before it.
fn operations<'a>(
    verdicts: impl Iterator<Item = &'a Verdict>,
    truths: &Truths,
) -> Vec<Operation<'a>> {
    let mut operations: Vec<Operation<'a>> = Vec::new();
    for verdict in verdicts {
        let mut worth = worth(verdict, truths);
        let own = verdict
            .subject
            .as_deref()
            .filter(|subject| !subject.contains(':'));
        let Some((subject, start_ns)) = own.zip(start_ns(verdict)) else {
            if let Some(last) = operations.last_mut().filter(|_| worth > Worth::Unknown) {
                last.worth = last.worth.max(worth);
            }
            continue;
        };
        // Where a clock was set back, the samples of two operations lie among each other.
        let overlaps = |other: &&mut Operation| other.time_ns > start_ns + GAP_NS;
        for other in operations.iter_mut().rev().take_while(overlaps) {
            (other.worth, worth) = (other.worth.max(Worth::Partial), worth.max(Worth::Partial));
        }
        operations.push(Operation {
            subject,
            program: verdict
                .details
                .get("program")
                .and_then(spelled)
                .unwrap_or_default(),
            start_ns,
            time_ns: time_ns(verdict),
            ended: verdict.verdict != Finding::Alarm,
            worth,
        });
    }
    operations
}

/// A cycle begins with the operation that the machine waits longest for, as a part is changed.
fn first_of_a_cycle<'a>(run: &[Operation<'a>]) -> &'a str {
    let mut waits = BTreeMap::<_, Vec<_>>::new();
    for pair in run
        .windows(2)
        .filter(|pair| pair[0].ended && !pair[1].subject.contains('#'))
    {
        waits
            .entry(pair[1].subject)
            .or_default()
            .push(pair[1].start_ns - pair[0].time_ns);
    }
    let most = waits.values().map(Vec::len).max().unwrap_or_default();
    waits.retain(|_, waits| 2 * waits.len() >= most);
    let wait = |(subject, waits): (&'a str, _)| (median(waits), subject == run[0].subject, subject);
    waits
        .into_iter()
        .map(wait)
        .max()
        .map_or(run[0].subject, |it| it.2)
}

pub(crate) fn find<'a>(verdicts: impl Iterator<Item = &'a Verdict>, truths: &Truths) -> Vec<Cycle> {
    let all = operations(verdicts, truths);
    // Between two operations, each has half of the wait. After an alarm, the wait is not known.
    let border_ns = |at: usize| {
        let before = at.checked_sub(1).map(|before| &all[before]);
        let wait_ns = before.map_or(i64::MAX, |before| all[at].start_ns - before.time_ns);
        all[at].start_ns - (wait_ns / 2).clamp(time::MILLISECOND, LEAD_NS)
    };
    let (mut cycles, mut at) = (Vec::new(), 0);
    for run in all.chunk_by(|one, next| one.program == next.program) {
        let head = first_of_a_cycle(run);
        let found: Vec<_> = run.chunk_by(|_, next| next.subject != head).collect();
        let subjects =
            |cycle: &[Operation<'a>]| cycle.iter().map(|it| it.subject).collect::<Vec<_>>();
        let mut orders = BTreeMap::<_, usize>::new();
        found
            .iter()
            .for_each(|cycle| *orders.entry(subjects(cycle)).or_default() += 1);
        let usual = orders
            .into_iter()
            .max_by_key(|(order, count)| (*count, order.len()));
        let usual = usual.map(|(order, _)| order).unwrap_or_default();
        let closing = run
            .iter()
            .filter(|it| it.ended && Some(&it.subject) == usual.last());
        let closing_ns = median(closing.map(|it| it.time_ns - it.start_ns).collect());
        for cycle in found {
            let (first, last, next) = (&cycle[0], &cycle[cycle.len() - 1], at + cycle.len());
            let length_ns = (last.time_ns - last.start_ns).max(closing_ns.unwrap_or_default());
            let end_ns = last.start_ns + 2 * length_ns + LEAD_NS;
            let next_ns = match all.get(next) {
                // The end of an operation that alarmed is not known, and may be just before the next.
                Some(following) if !last.ended => following.start_ns - time::MILLISECOND,
                Some(_) => border_ns(next),
                None => end_ns,
            };
            let partial = (subjects(cycle) != usual).then_some(Worth::Partial);
            cycles.push(Cycle {
                program: first.program.clone(),
                worth: cycle
                    .iter()
                    .map(|it| it.worth)
                    .chain(partial)
                    .max()
                    .unwrap_or(Worth::Partial),
                outer: border_ns(at)..end_ns.min(next_ns),
                inner: first.start_ns..last.time_ns,
            });
            at = next;
        }
    }
    cycles
}

/// The newest false alarms, up to half of `most`, and good cycles from all through the range.
pub(crate) fn choose<'a>(cycles: &[&'a Cycle], most: usize) -> Vec<&'a Cycle> {
    let of = |worth| cycles.iter().copied().filter(move |it| it.worth == worth);
    let good: Vec<_> = of(Worth::Good).collect();
    let room = (most / 2).max(most.saturating_sub(good.len()));
    let mut chosen: Vec<_> = of(Worth::FalseAlarm).rev().take(room).collect();
    let count = good.len().min(most - chosen.len());
    chosen.extend((0..count).map(|at| good[good.len() - 1 - at * good.len() / count]));
    chosen.sort_by_key(|cycle| cycle.inner.start);
    chosen
}
