//! For `element` and `debris`: the spectra and images that someone labelled.
//!
//! A verdict alone teaches nothing here, since a model would only learn its own mistakes again.

use std::fmt::Write;
use std::path::PathBuf;

use takt_archive::ArchivedVerdict;
use takt_formats::image;
use takt_wire::input::Body;
use takt_wire::{Finding, Reading, Spectrum, time};

use super::{Lessons, Row, counted, spelled};
use crate::Error;
use crate::pairing::time_ns;

/// Columns in which a labels table may calibrate its spectra.
pub const GAIN: &str = "keV_per_ch";
pub const OFFSET: &str = "offset_keV";
/// A reading is never born later than this after its arrival.
const AHEAD_NS: i64 = 60 * time::SECOND;

/// The reading that gave a verdict, if the archive still has it.
fn reading(lessons: &Lessons<'_>, verdict: &ArchivedVerdict) -> Result<Reading, Error> {
    let since = (verdict.born_ns - AHEAD_NS).max(0)..time::VALID.end;
    for logged in lessons.archive.inputs(lessons.asset, since)? {
        let logged = logged?;
        match logged.input.body {
            _ if logged.offset < verdict.offset => {}
            Some(Body::Delivery(delivery)) if logged.offset == verdict.offset => {
                return Ok(delivery.reading.unwrap_or_default());
            }
            _ => break,
        }
    }
    Ok(Reading::default())
}

fn write_spectrum(
    lessons: &Lessons<'_>,
    verdict: &ArchivedVerdict,
) -> Result<Option<PathBuf>, Error> {
    let is_meant =
        |it: &Spectrum| it.time_ns == time_ns(&verdict.verdict) && it.unreadable.is_empty();
    let Some(spectrum) = reading(lessons, verdict)?
        .spectra
        .into_iter()
        .find(is_meant)
    else {
        return Ok(None);
    };
    let mut emsa = format!(
        "#FORMAT : EMSA/MAS Spectral Data File\n#NPOINTS : {}\n#XUNITS : keV\n#DATATYPE : Y\n\
         #XPERCHAN : {}\n#OFFSET : {}\n#LIVETIME : {}\n#SPECTRUM :\n",
        spectrum.counts.len(),
        spectrum.gain_kev.unwrap_or_default(),
        spectrum.offset_kev,
        spectrum.live_time_s.unwrap_or_default(),
    );
    spectrum
        .counts
        .iter()
        .try_for_each(|count| writeln!(emsa, "{count}"))?;
    let path = lessons.path(spectrum.time_ns, "msa");
    std::fs::write(&path, emsa + "#ENDOFDATA :\n")?;
    Ok(Some(path))
}

pub fn spectra(lessons: &mut Lessons<'_>) -> Result<String, Error> {
    let (verdicts, truths) = lessons.verdicts(lessons.range())?;
    for option in ["element", "limit"] {
        let newest = verdicts
            .iter()
            .rev()
            .find_map(|it| it.verdict.details.get(option));
        lessons.offer(option, newest.and_then(spelled));
    }
    lessons.offer(
        "base",
        spelled(&lessons.model["atlas"]["families"][1]["symbol"]),
    );
    let is_blank = |it: &&ArchivedVerdict| {
        it.verdict.verdict == Finding::Ok && it.verdict.label.as_deref() == Some("blank")
    };
    if let Some(blank) = verdicts.iter().rfind(is_blank) {
        let path = write_spectrum(lessons, blank)?;
        lessons.offer("blank", path.as_ref().map(|path| path.display()));
    }
    if lessons.option("blank").is_none() && !lessons.model["blank"].is_null() {
        return Err(
            "the live model was trained with a blank, and the archive holds none: give --blank"
                .into(),
        );
    }
    let (target, group) = (
        lessons.column("target", "wt"),
        lessons.column("group", "sample"),
    );
    let content = |it: &ArchivedVerdict| truths.get(it.verdict.id.as_ref()?)?.value;
    let labelled: Vec<_> = verdicts
        .iter()
        .filter_map(|it| Some((it, content(it)?)))
        .collect();
    let mut rows = Vec::new();
    for (verdict, wt) in &labelled {
        (lessons.progress)(rows.len(), labelled.len());
        let Some(path) = write_spectrum(lessons, verdict)? else {
            continue;
        };
        let file = path.display().to_string();
        rows.push(Row::from([
            (
                group.clone(),
                verdict.verdict.subject.clone().unwrap_or(file.clone()),
            ),
            (target.clone(), wt.to_string()),
            (GAIN.into(), String::new()),
            (OFFSET.into(), String::new()),
            ("file".into(), file),
        ]));
    }
    conclude(
        lessons,
        rows,
        labelled.len(),
        "with the `value` that a laboratory found",
    )
}

pub fn images(lessons: &mut Lessons<'_>) -> Result<String, Error> {
    let (verdicts, truths) = lessons.verdicts(lessons.range())?;
    let normal = lessons.model["normal"]
        .as_u64()
        .map(|at| &lessons.model["classes"][at as usize]);
    lessons.offer("normal", normal.and_then(spelled));
    let (target, normal) = (
        lessons.column("target", "class"),
        lessons.option("normal").unwrap_or("normal"),
    );
    let class = |it: &ArchivedVerdict| {
        let truth = truths.get(it.verdict.id.as_ref()?)?;
        truth
            .class
            .clone()
            .or(match (truth.faulty, it.verdict.verdict) {
                (Some(false), _) => Some(normal.into()),
                (Some(true), Finding::Alarm) => it.verdict.label.clone(),
                // That a fault was missed does not say which.
                _ => None,
            })
    };
    let labelled: Vec<_> = verdicts
        .iter()
        .filter_map(|it| Some((it, class(it)?)))
        .collect();
    let mut rows = Vec::new();
    for (verdict, class) in &labelled {
        (lessons.progress)(rows.len(), labelled.len());
        let (time_ns, images) = (time_ns(&verdict.verdict), reading(lessons, verdict)?.images);
        let Some(image) = images
            .iter()
            .find(|it| it.time_ns == time_ns && it.unreadable.is_empty())
        else {
            continue;
        };
        let path = lessons.path(time_ns, "png");
        std::fs::write(&path, image::to_png(image)?)?;
        let mut row = Row::from([
            ("file".into(), path.display().to_string()),
            (target.clone(), class.clone()),
        ]);
        // The images of one hour are likely to be of one slide.
        let hour = time::to_timestamp(time_ns).strftime("%F %H h").to_string();
        row.extend(lessons.option("group").map(|group| (group.into(), hour)));
        rows.push(row);
    }
    conclude(lessons, rows, labelled.len(), "with its class")
}

fn conclude(
    lessons: &mut Lessons<'_>,
    rows: Vec<Row>,
    labelled: usize,
    how: &str,
) -> Result<String, Error> {
    let mut summary = format!(
        "Of {} in the archive, {} teach.",
        counted(labelled, "labelled verdict"),
        rows.len()
    );
    if rows.len() < labelled {
        summary += " The others' readings were unreadable, or are no longer kept.";
    }
    if rows.is_empty() {
        return Err(format!("{summary} Label a verdict {how}.").into());
    }
    lessons.write_labels(rows)?;
    Ok(summary)
}
