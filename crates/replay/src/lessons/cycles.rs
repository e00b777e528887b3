//! For `breakage`: whole good cycles, found by their operations' verdicts.
//!
//! A cycle teaches only if each of its operations was judged `ok`, was labelled a false alarm, or
//! cannot be monitored at all. One with a confirmed or missed fault never does, nor one with an
//! alarm that nobody labelled.

mod find;

use std::collections::BTreeMap;
use std::ops::Range;

use takt_archive::{Only, Selection};
use takt_wire::{Column, Samples, Value, time};

pub(crate) use self::find::{Cycle, Worth, choose, find};
use super::{Lessons, condition, counted, median, names, table, tag_of};
use crate::Error;
use crate::pairing::time_ns;

const USUAL_DAYS: i64 = 7;
/// A longer wait between samples, around a cycle, is where its recording begins or ends.
const GAP_NS: i64 = 100 * time::MILLISECOND;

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
