//! For `breakage`: whole good cycles, found by their operations' verdicts.
//!
//! A cycle teaches only if each of its operations was judged `ok`, was labelled a false alarm, or
//! cannot be monitored at all. One with a confirmed or missed fault never does, nor one with an
//! alarm that nobody labelled.

use std::collections::BTreeMap;
use std::ops::Range;

use takt_archive::{Only, Selection};
use takt_wire::{Column, Finding, Samples, Value, Verdict, time};

use super::{Lessons, condition, counted, median, names, spelled, table, tag_of};
use crate::Error;
use crate::pairing::{start_ns, time_ns};
use crate::truth::Truths;

const USUAL_DAYS: i64 = 7;
/// The most idle time that is kept before a cycle.
const LEAD_NS: i64 = time::SECOND;
/// A longer wait between samples, around a cycle, is where its recording begins or ends.
const GAP_NS: i64 = 100 * time::MILLISECOND;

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

pub fn gather(lessons: &mut Lessons<'_>) -> Result<String, Error> {
    let newest = lessons.archive.latest_verdicts(
        &Selection::of(lessons.asset).during(lessons.range()),
        Only::All,
        1,
    )?;
    let newest_ns = time_ns(&newest.first().ok_or_else(|| lessons.no_verdicts())?.verdict);
    let usual_ns = (newest_ns - USUAL_DAYS * 86_400 * time::SECOND).max(0);
    let (verdicts, truths) =
        lessons.verdicts(lessons.from_ns.unwrap_or(usual_ns)..lessons.to_ns)?;
    let cycles = find(verdicts.iter().map(|it| &it.verdict), &truths);
    let mut programs = BTreeMap::<_, Vec<_>>::new();
    for cycle in &cycles {
        programs
            .entry(cycle.program.as_str())
            .or_default()
            .push(cycle);
    }
    if programs.is_empty() {
        return Err("no verdict in that range is on an operation, so there is no cycle".into());
    }
    if let Some(name) = lessons.program.as_deref() {
        if !programs.contains_key(name) {
            let ran = Vec::from_iter(programs.keys());
            return Err(format!("no program {name:?} ran in that range, only {ran:?}").into());
        }
        programs.retain(|own, _| *own == name);
    }
    let each = programs.values().map(|own| choose(own, lessons.cycles));
    let mut chosen: Vec<_> = each.flatten().collect();
    chosen.sort_by_key(|cycle| cycle.inner.start);
    let cycles: Vec<_> = programs.into_values().flatten().collect();
    offer_tags(
        lessons,
        chosen
            .last()
            .or(cycles.last())
            .map_or(0..0, |it| it.outer.clone()),
    )?;

    let (mut taught, mut left_out) = (Vec::new(), BTreeMap::<_, usize>::new());
    for (done, cycle) in chosen.iter().enumerate() {
        (lessons.progress)(done, chosen.len());
        match samples(lessons, cycle)? {
            Ok(samples) => {
                let path = lessons.path(cycle.inner.start, "parquet");
                table::write(&path, samples)?;
                lessons.add_file(&path);
                taught.push(cycle.worth);
            }
            Err(why) => *left_out.entry(why).or_default() += 1,
        }
    }
    for cycle in &cycles {
        let why = match cycle.worth {
            Worth::Good | Worth::FalseAlarm => continue,
            Worth::Fault => "with a confirmed or missed fault",
            Worth::UnlabelledAlarm => "with an alarm that nobody labelled",
            Worth::Unknown | Worth::Unwatchable => "not judged",
            Worth::Partial => "not whole, or not as usual",
        };
        *left_out.entry(why.into()).or_default() += 1;
    }
    let false_alarms = taught.iter().filter(|it| **it == Worth::FalseAlarm).count();
    let (found, good) = (counted(cycles.len(), "cycle"), taught.len() - false_alarms);
    let mut summary = format!(
        "Of {found} in the archive, {} teach: {good} judged ok, and {false_alarms} with a false alarm.",
        taught.len()
    );
    if !left_out.is_empty() {
        let reasons: Vec<_> = left_out
            .iter()
            .map(|(why, count)| format!("{count} {why}"))
            .collect();
        summary += &format!("\nLeft out: {}.", reasons.join("; "));
    }
    if taught.is_empty() {
        return Err(summary.into());
    }
    Ok(summary)
}

/// The tags of the settings, else of the model, else those of the usual names that came in `range`.
fn offer_tags(lessons: &mut Lessons<'_>, range: Range<i64>) -> Result<(), Error> {
    let tells_tools = |lessons: &Lessons<'_>| {
        lessons
            .option("tool-column")
            .or(lessons.option("program-column"))
            .is_some()
    };
    for tags in [lessons.settings.clone(), lessons.model["tags"].clone()] {
        lessons.offer("signal", names(&tags["signals"]));
        lessons.offer("running", condition(&tags["running"]));
        for (option, key) in [("tool-column", "tool"), ("program-column", "program")] {
            if !tells_tools(lessons) {
                lessons.offer(option, tags[key].as_str());
            }
        }
    }
    if !lessons.model.is_null() {
        return Ok(());
    }
    let mut signals = vec!["spindle_load"];
    signals.extend(
        lessons
            .read_state("spindle2_load", range.clone())?
            .map(|_| "spindle2_load"),
    );
    lessons.offer("signal", signals);
    let usual = [
        ("tool-column", "tool"),
        ("program-column", "block"),
        ("running", "execution=ACTIVE"),
        ("running", "running=1"),
    ];
    for (option, value) in usual {
        let wanted = option == "running" || !tells_tools(lessons);
        if wanted && lessons.read_state(tag_of(value), range.clone())?.is_some() {
            lessons.offer(option, [value]);
        }
    }
    Ok(())
}

/// A row for each sample of the first signal, or why the cycle cannot teach after all.
fn samples(lessons: &Lessons<'_>, cycle: &Cycle) -> Result<Result<Samples, String>, Error> {
    let signals = lessons.list("signal");
    let lacking = |tag: &str| Ok(Err(format!("with no readings of {tag:?}")));
    let Some(clock) = lessons
        .read(&signals[..1], cycle.outer.clone())?
        .into_values()
        .next()
    else {
        return lacking(&signals[0]);
    };
    let mut samples = Samples {
        time_ns: clock.time_ns,
        columns: Vec::new(),
    };
    let states = ["tool-column", "program-column", "running"]
        .map(|option| lessons.option(option).map(tag_of));
    for name in signals
        .iter()
        .map(String::as_str)
        .chain(states.into_iter().flatten())
    {
        let Some(tag) = lessons.read_state(name, cycle.outer.clone())? else {
            return lacking(name);
        };
        samples.columns.push(table::held(&tag, &samples.time_ns));
    }
    // The trainer knows these by their usual names.
    for key in ["block", "spindle_speed"] {
        let name = lessons.settings[key].as_str().unwrap_or(key);
        if samples.column(key).is_none()
            && let Some(tag) = lessons.read_state(name, cycle.outer.clone())?
        {
            let (name, column) = (key.into(), table::held(&tag, &samples.time_ns));
            samples.columns.push(Column { name, ..column });
        }
    }
    let rows = own_rows(&samples, &cycle.inner, states[0]);
    if rows.is_empty() {
        return lacking(&signals[0]);
    }
    for key in ["feed_override", "spindle_override"] {
        let name = lessons.settings[key].as_str().unwrap_or(key);
        let tag = lessons.read_state(name, cycle.inner.clone())?;
        let percent = tag.map(|tag| table::held(&tag, &samples.time_ns[rows.clone()]).numbers);
        if percent
            .iter()
            .flatten()
            .any(|percent| (percent - 100.0).abs() > 0.5)
        {
            return Ok(Err("run with an override".into()));
        }
    }
    Ok(Ok(samples.slice(rows)))
}

/// The rows of `inner`, and those around it up to a gap or to another tool.
pub(crate) fn own_rows(samples: &Samples, inner: &Range<i64>, tool: Option<&str>) -> Range<usize> {
    let times = &samples.time_ns;
    // `elapsed_s` is rounded to the millisecond.
    let first = times.partition_point(|ns| *ns < inner.start + time::MILLISECOND / 2);
    let mut rows = first..times.partition_point(|ns| *ns < inner.end);
    if rows.is_empty() {
        return 0..0;
    }
    let period_ns = median(times.windows(2).map(|pair| pair[1] - pair[0]).collect());
    let gap_ns = GAP_NS.max(4 * period_ns.unwrap_or_default());
    let tool = |row| {
        tool.and_then(|name| samples.column(name))
            .map_or(Value::Bad, |it| it.value(row))
    };
    let joined = |row: usize| times[row] - times[row - 1] <= gap_ns && tool(row) == tool(row - 1);
    while rows.start > 0 && joined(rows.start) {
        rows.start -= 1;
    }
    while rows.end < times.len() && joined(rows.end) {
        rows.end += 1;
    }
    rows
}
