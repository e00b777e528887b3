//! For `control`: the tags' history. The target's own readings are its labels.

use takt_archive::Table;
use takt_wire::{Samples, time};

use super::{Lessons, condition, counted, median, names, spelled, table};
use crate::Error;

/// The trainer uses no more periods than this.
const PERIODS: i64 = 100_000;

pub fn gather(lessons: &mut Lessons<'_>) -> Result<String, Error> {
    let follows = offer_recipe(lessons);
    let target = lessons
        .option("target")
        .ok_or("there is no live model to follow, so give --target")?
        .to_owned();
    let held = lessons.archive.span(Table::Readings, lessons.asset)?;
    let end_ns = held.map_or(0, |held| held.end.min(lessons.to_ns));
    let period_ns = lessons
        .option("period")
        .and_then(|it| it.parse().ok())
        .map_or(time::SECOND, time::from_seconds);
    let usual_ns = end_ns.saturating_sub(PERIODS.saturating_mul(period_ns));
    let mut tags = lessons.read(&[], lessons.from_ns.unwrap_or(usual_ns)..lessons.to_ns)?;
    // A tag that the live model does not read may have been ignored for a reason.
    if follows && lessons.option("ignore").is_none() {
        let mut known = names(&lessons.model["layout"]["inputs"]);
        for option in [
            "target",
            "manipulated",
            "running",
            "reject",
            "join",
            "delay",
        ] {
            let values = lessons.list(option);
            known.extend(
                values
                    .iter()
                    .flat_map(|it| it.split([':', '=']))
                    .map(Into::into),
            );
            known.extend(values);
        }
        tags.retain(|name, _| known.contains(name));
    }
    let target_rows = tags.get(&target).map(Samples::rows);
    let target_rows = target_rows.ok_or(format!(
        "the archive holds no readings of {target:?} on {} in that range",
        lessons.asset
    ))?;

    // Most tags come together, and their times make the rows. Others are faster, or sent on change.
    let mut by_rate: Vec<_> = tags.values().collect();
    by_rate.sort_by_key(|tag| tag.rows());
    let time_ns = by_rate[by_rate.len() * 3 / 4].time_ns.clone();
    let row_ns = median(time_ns.windows(2).map(|pair| pair[1] - pair[0]).collect());
    let delay = lessons.model["target_delay"]
        .as_i64()
        .filter(|_| follows)
        .zip(row_ns);
    let period_ns = lessons.model["layout"]["period_ns"]
        .as_i64()
        .unwrap_or(period_ns);
    let in_rows = |(periods, row_ns): (i64, i64)| {
        ((periods * period_ns) as f64 / row_ns.max(1) as f64).round()
    };
    lessons.offer("target-delay", delay.map(in_rows));
    let column = |(name, tag): (&String, &Samples)| match *name == target {
        true => table::once(tag, &time_ns),
        false => table::held(tag, &time_ns),
    };
    let columns = tags.iter().map(column).collect();
    let summary = format!(
        "The archive gives {} of {}, from {} to {}, with {} of {target}.",
        counted(time_ns.len(), "row"),
        counted(tags.len(), "tag"),
        time::to_timestamp(time_ns[0]),
        time::to_timestamp(time_ns[time_ns.len() - 1]),
        counted(target_rows, "reading"),
    );
    let path = lessons.path(time_ns[0], "parquet");
    table::write(&path, Samples { time_ns, columns })?;
    lessons.add_file(&path);
    Ok(summary)
}

/// What the live model was trained with. False if there is none, or another target is asked for.
fn offer_recipe(lessons: &mut Lessons<'_>) -> bool {
    let (layout, settings) = (lessons.model["layout"].clone(), lessons.settings.clone());
    let live = settings["feedback"].as_str().or(layout["target"].as_str());
    if lessons
        .option("target")
        .is_some_and(|target| live.is_some_and(|live| live != target))
    {
        return false;
    }
    let period_s = layout["period_ns"].as_i64().map(time::to_seconds);
    let handle = layout["inputs"][0]["name"]
        .as_str()
        .filter(|_| layout["manipulated"] == true);
    lessons.offer("target", live);
    lessons.offer("manipulated", handle.or(settings["manipulated"].as_str()));
    lessons.offer("period", period_s.or(settings["period_s"].as_f64()));
    lessons.offer(
        "running",
        condition(&settings["running"]).or(condition(&layout["running"])),
    );
    lessons.offer(
        "reject",
        spelled(&settings["reject"]).or(spelled(&layout["reject"])),
    );
    let inputs = layout["inputs"].as_array().cloned().unwrap_or_default();
    let join = |input: &serde_json::Value| {
        let [name, there, here] = [
            &input["name"],
            &input["join"]["there"],
            &input["join"]["here"],
        ]
        .map(spelled);
        Some(format!("{}:{}={}", name?, there?, here?))
    };
    let delay = |input: &serde_json::Value| {
        let periods = input["delay"].as_f64().filter(|periods| *periods > 0.0)?;
        Some(format!(
            "{}={}",
            input["name"].as_str()?,
            periods * period_s?
        ))
    };
    lessons.offer("join", inputs.iter().filter_map(join));
    lessons.offer("delay", inputs.iter().filter_map(delay));
    !layout.is_null()
}
