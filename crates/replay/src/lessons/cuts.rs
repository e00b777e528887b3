//! For `wear`: the cuts of each tool's life that was seen from its start and measured at least once.

use std::collections::BTreeMap;

use takt_wire::{Finding, Samples, Value, time};

use super::{Lessons, Row, counted, names, spelled, table};
use crate::Error;
use crate::pairing::time_ns;

/// Of a longer time since the cut before, only the end is read.
const LONGEST_NS: i64 = 120 * time::SECOND;
/// Of more lives, the newest are taken.
const MAX_LIVES: usize = 24;

struct Cut {
    /// From the end of the cut before, so it holds some air too.
    from_ns: i64,
    to_ns: i64,
    wear: Option<f64>,
}

pub fn gather(lessons: &mut Lessons<'_>) -> Result<String, Error> {
    let (verdicts, truths) = lessons.verdicts(lessons.range())?;
    // By tool: its cuts so far, and its place among the lives if it was seen from new.
    let mut tools = BTreeMap::<_, (u64, Option<usize>)>::new();
    let (mut lives, mut last_ns) = (Vec::<(String, Vec<Cut>)>::new(), 0);
    for verdict in verdicts.iter().map(|it| &it.verdict) {
        let (to_ns, tool) = (
            time_ns(verdict),
            verdict.subject.as_deref().unwrap_or_default(),
        );
        let cuts = verdict
            .details
            .get("cuts")
            .and_then(|it| it.as_u64())
            .unwrap_or_default();
        let wear = verdict.id.as_ref().and_then(|id| truths.get(id)?.value);
        let (seen, life) = tools.entry(tool).or_default();
        let is_cut = cuts > 0 && (cuts != *seen || verdict.verdict == Finding::Ok);
        if cuts < *seen || is_cut && cuts == 1 {
            *life = (cuts == 1).then_some(lives.len());
            let name = format!("{tool} from {}", time::to_timestamp(to_ns));
            lives.extend(life.map(|_| (name, Vec::new())));
        }
        *seen = cuts;
        let own = life.map(|life| &mut lives[life].1);
        if is_cut {
            let from_ns = (std::mem::replace(&mut last_ns, to_ns) + 1).max(to_ns - LONGEST_NS);
            own.into_iter().for_each(|own| {
                own.push(Cut {
                    from_ns,
                    to_ns,
                    wear,
                })
            });
        } else if let Some(last) = own.and_then(|own| own.last_mut()) {
            // The tool is measured while the machine stands, which has a verdict of its own.
            last.wear = wear.or(last.wear);
        }
    }
    let seen = lives.len();
    lives.retain(|(_, cuts)| cuts.iter().any(|cut| cut.wear.is_some()));
    lives.drain(..lives.len().saturating_sub(MAX_LIVES));

    let model = lessons.model.clone();
    lessons.offer("signal", names(&model["framing"]["signals"]));
    lessons.offer("context", names(&model["context"]));
    lessons.offer(
        "limit",
        spelled(&lessons.settings["limit"]).or(spelled(&model["limit"])),
    );
    let (target, group) = (
        lessons.column("target", "wear_mm"),
        lessons.column("group", "life"),
    );
    let (mut rows, mut measured, mut whole) = (Vec::new(), 0, 0);
    for (done, (name, cuts)) in lives.iter().enumerate() {
        (lessons.progress)(done, lives.len());
        for (at, cut) in cuts.iter().enumerate() {
            let Some(mut row) = write(lessons, cut)? else {
                // Every cut is compared with the tool's first.
                if at == 0 { break } else { continue }
            };
            row.insert(
                target.clone(),
                cut.wear.map(|mm| mm.to_string()).unwrap_or_default(),
            );
            row.insert(group.clone(), name.clone());
            rows.push(row);
            measured += usize::from(cut.wear.is_some());
            whole += usize::from(at == 0);
        }
    }
    let summary = format!(
        "Of {} that the archive holds from new, {whole} teach, with {} and {}.",
        counted(seen, "tool"),
        counted(rows.len(), "cut"),
        counted(measured, "measurement"),
    );
    if rows.is_empty() {
        return Err(format!(
            "{summary} Label a cut's verdict with the `value` that was measured after it."
        )
        .into());
    }
    lessons.write_labels(rows)?;
    Ok(summary)
}

/// Gives the cut's file and context. `None` if its readings are gone.
fn write(lessons: &Lessons<'_>, cut: &Cut) -> Result<Option<Row>, Error> {
    let (signals, range) = (lessons.list("signal"), cut.from_ns..cut.to_ns + 1);
    let tags = lessons.read(&signals, range.clone())?;
    let fastest = tags.values().max_by_key(|tag| tag.rows());
    let Some(clock) = fastest.filter(|_| tags.len() >= signals.len()) else {
        return Ok(None);
    };
    let samples = Samples {
        columns: tags
            .values()
            .map(|tag| table::once(tag, &clock.time_ns))
            .collect(),
        time_ns: clock.time_ns.clone(),
    };
    let path = lessons.path(cut.to_ns, "parquet");
    table::write(&path, samples)?;
    let mut row = Row::from([("file".into(), path.display().to_string())]);
    for name in lessons.list("context") {
        let mut cell = spelled(&lessons.settings["context"][&name]);
        if cell.is_none() {
            let tag = lessons.read_state(&name, cut.to_ns..range.end)?;
            let missing = format!(
                "the context {name:?} is neither a setting nor a tag in the archive: give --context without it"
            );
            cell = match table::held(&tag.ok_or(missing)?, &[cut.to_ns]).value(0) {
                Value::Number(number) => Some(number.to_string()),
                Value::Text(text) => Some(text.into()),
                Value::Bad => None,
            };
        }
        row.insert(name, cell.unwrap_or_default());
    }
    Ok(Some(row))
}
