//! `takt train JOB --from-archive`: what the archive can teach, written out as the files and options
//! that the job's own trainer takes.
//!
//! An option that the user gave always stands. The rest follow the live settings and model.

mod cuts;
pub(crate) mod cycles;
mod history;
mod specimens;
mod table;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;
use takt_archive::{Archive, ArchivedVerdict, Selection};
use takt_formats::Labels;
use takt_wire::time;

pub use self::table::States;
use crate::Error;
use crate::truth::{self, Truths};

/// The key of a trainer's files among its options.
pub const FILES: &str = "";

/// One training set in the making.
pub struct Lessons<'a> {
    pub archive: &'a Archive,
    pub asset: &'a str,
    pub job: &'a str,
    /// In the device's time. Left out, the job chooses how far back to go.
    pub from_ns: Option<i64>,
    pub to_ns: i64,
    /// The job's live settings, and its live model's parameters, if it has one.
    pub settings: Value,
    pub model: Value,
    /// The trainer's options, by their long names.
    pub options: BTreeMap<String, Vec<String>>,
    /// For cycles: the one part program, and how many to take of each.
    pub program: Option<String>,
    pub cycles: usize,
    pub states: States,
    /// An empty folder for the files.
    pub folder: &'a Path,
    /// Told how many files are written, of how many.
    pub progress: &'a dyn Fn(usize, usize),
}

type Gather = fn(&mut Lessons<'_>) -> Result<String, Error>;

/// The jobs that can learn from the archive, each with the options that it can then do without.
const JOBS: [(&str, Gather, &[&str]); 5] = [
    ("breakage", cycles::gather, &[FILES, "signal"]),
    ("control", history::gather, &[FILES, "target"]),
    ("debris", specimens::images, &["labels", "target"]),
    (
        "element",
        specimens::spectra,
        &["labels", "target", "group", "limit", "element"],
    ),
    (
        "wear",
        cuts::gather,
        &["labels", "target", "group", "limit"],
    ),
];

/// `None` for a job that cannot learn from the archive.
pub fn supplied_options(job: &str) -> Option<&'static [&'static str]> {
    JOBS.iter().find(|(name, ..)| *name == job).map(|it| it.2)
}

/// A row of a labels table, by column.
type Row = BTreeMap<String, String>;

impl Lessons<'_> {
    /// Writes the files, completes the options, and says what was found.
    pub fn gather(&mut self) -> Result<String, Error> {
        let job = JOBS.iter().find(|(name, ..)| *name == self.job);
        (job.ok_or("this job cannot learn from the archive")?.1)(self)
    }

    fn option(&self, name: &str) -> Option<&str> {
        Some(self.options.get(name)?.first()?)
    }

    fn list(&self, name: &str) -> Vec<String> {
        self.options.get(name).cloned().unwrap_or_default()
    }

    /// Sets an option that has no value yet.
    fn offer(&mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) {
        let values: Vec<_> = values.into_iter().map(|it| it.to_string()).collect();
        if !values.is_empty() {
            self.options.entry(name.into()).or_insert(values);
        }
    }

    fn add_file(&mut self, path: &Path) {
        let files = self.options.entry(FILES.into()).or_default();
        files.push(path.display().to_string());
    }

    /// A trainer's messages name files, so each is named after its time.
    fn path(&self, time_ns: i64, extension: &str) -> PathBuf {
        let time = time::to_timestamp(time_ns).strftime("%Y-%m-%dT%H.%M.%S%.3fZ");
        let names = (1..).map(|number| match number {
            1 => format!("{time}.{extension}"),
            _ => format!("{time}-{number}.{extension}"),
        });
        let free = names
            .map(|name| self.folder.join(name))
            .find(|path| !path.exists());
        free.expect("the names never end")
    }

    fn range(&self) -> Range<i64> {
        self.from_ns.unwrap_or(0)..self.to_ns
    }

    /// The job's verdicts, oldest first, and the labels.
    fn verdicts(&self, range: Range<i64>) -> Result<(Vec<ArchivedVerdict>, Truths), Error> {
        let mut verdicts = self
            .archive
            .verdicts(&Selection::of(self.asset).during(range))?;
        verdicts.retain(|it| it.verdict.job == self.job);
        verdicts.iter_mut().for_each(|it| it.evidence = None);
        let since_ns = verdicts
            .iter()
            .map(|it| it.born_ns)
            .min()
            .ok_or_else(|| self.no_verdicts())?;
        Ok((
            verdicts,
            truth::of_operators(self.archive, self.asset, since_ns.max(0))?,
        ))
    }

    fn no_verdicts(&self) -> Error {
        let (asset, job) = (self.asset, self.job);
        format!("the archive holds no verdict of {job} on {asset} in that range").into()
    }

    /// The name of a column of the labels table, which `option` gives.
    fn column(&mut self, option: &str, default: &str) -> String {
        self.offer(option, [default]);
        self.option(option).unwrap_or(default).into()
    }

    /// Writes the labels table: the rows of the user's own, if there is one, and then `rows`.
    fn write_labels(&mut self, rows: Vec<Row>) -> Result<(), Error> {
        let columns: Vec<_> = rows.iter().take(1).flat_map(Row::keys).cloned().collect();
        let path = self.folder.join("labels.csv");
        let mut out = csv::Writer::from_path(&path)?;
        out.write_record(&columns)?;
        if let Some(table) = self.option("labels") {
            let labels = Labels::read(&std::path::absolute(table)?)?;
            let cells = columns.iter().map(|name| cells(&labels, name));
            let cells = cells.collect::<Result<Vec<_>, _>>()?;
            for row in 0..labels.files().len() {
                out.write_record(cells.iter().map(|column| &column[row]))?;
            }
        }
        for row in &rows {
            out.write_record(row.values())?;
        }
        out.flush()?;
        self.options
            .insert("labels".into(), vec![path.display().to_string()]);
        Ok(())
    }
}

/// One column of the user's labels table.
fn cells(labels: &Labels, name: &str) -> Result<Vec<String>, Error> {
    let blank = || vec![String::new(); labels.files().len()];
    let name = match name {
        "file" => {
            return Ok(labels
                .files()
                .iter()
                .map(|it| it.display().to_string())
                .collect());
        }
        specimens::GAIN if labels.has("gain_kev") => "gain_kev",
        specimens::GAIN | specimens::OFFSET if !labels.has(name) => return Ok(blank()),
        name => name,
    };
    // Numbers are read as the trainer would have, with any decimal commas.
    let spell = |number: Option<f64>| number.map(|number| number.to_string());
    let numbers = labels
        .numbers(name)
        .map(|it| it.into_iter().map(spell).collect());
    let texts: Vec<_> = numbers.or_else(|_| labels.texts(name))?;
    Ok(texts.into_iter().map(Option::unwrap_or_default).collect())
}

/// The texts in a JSON list: its items, or else their `name`s.
fn names(list: &Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    let names = items.filter_map(|item| item.as_str().or(item["name"].as_str()));
    names.map(Into::into).collect()
}

/// A text or a number, as an option or a cell would have it.
fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// `TAG=VALUE` or `TAG`, from a setting or from a model's `{tag, value}`.
fn condition(value: &Value) -> Option<String> {
    spelled(value).or_else(|| {
        let tag = value["tag"].as_str()?;
        Some(spelled(&value["value"]).map_or(tag.into(), |value| format!("{tag}={value}")))
    })
}

fn tag_of(condition: &str) -> &str {
    condition.split('=').next().unwrap_or_default().trim()
}

fn median(mut values: Vec<i64>) -> Option<i64> {
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
