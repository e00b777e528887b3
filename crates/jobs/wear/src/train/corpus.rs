//! The labelled recordings, cut and measured as the live steps would.

use std::collections::HashMap;

use takt_formats::{Error, Labels, Recording};
use takt_learn::{Failure, Progress};
use takt_wire::time;

use super::Training;
use crate::context::{self, Column, Context};
use crate::cut::Cut;
use crate::gate::Gate;
use crate::model::Lengths;
use crate::regress::{Evidence, Measured};
use crate::window::{Framing, Meter, Signal, Window, Windows};
use crate::{Settings, quantile};

const MAX_SIGNALS: usize = 16;
const MAX_WINDOW_ROWS: usize = 2048;
const LEAST_WINDOW_ROWS: usize = 16;
/// The network learns from no more of a recording's windows than this.
const MAX_KEPT_WINDOWS: usize = 256;

/// One recording.
pub struct Pass {
    pub tool: usize,
    /// The place of the tool's first pass.
    pub first: usize,
    pub wear: Option<f64>,
    pub context: Option<Context>,
    pub levels: Vec<f32>,
    /// The tool's time in cut, at the end of this pass.
    pub cutting_s: f64,
    /// Some of its windows of cutting.
    pub windows: Vec<Window>,
}

pub struct Corpus {
    /// In the table's order. Each tool has a pass whose wear was measured.
    pub passes: Vec<Pass>,
    /// At least two.
    pub tools: Vec<String>,
    pub context: Vec<Column>,
    pub framing: Framing,
    pub gate: Gate,
    pub lengths: Lengths,
    /// The recordings that hold too little cutting.
    pub left_out: Vec<String>,
}

/// The columns that look like sensors: numbers that go both up and down.
fn sensors(recording: &Recording, options: &Training) -> Vec<String> {
    let tags = Settings::default();
    let tags = [tags.tool, tags.speed, tags.tool_changed];
    let others = tags.iter().chain(&options.context).chain([&options.target]);
    let others: Vec<_> = others
        .filter_map(|name| recording.column(name).ok())
        .collect();
    let is_sensor = |column: &&takt_wire::Column| {
        let good = column.numbers.iter().filter(|value| value.is_finite());
        let steps = good.clone().zip(good.skip(1));
        others.iter().all(|other| other.name != column.name)
            && steps.clone().any(|(a, b)| a < b)
            && steps.clone().any(|(a, b)| a > b)
    };
    let columns = recording.samples.columns.iter().filter(is_sensor);
    columns.map(|column| column.name.clone()).collect()
}

fn framing(first: &Recording, options: &Training) -> Result<Framing, Error> {
    let names = match &options.signal[..] {
        [] => sensors(first, options),
        named => named.to_vec(),
    };
    if !(1..=MAX_SIGNALS).contains(&names.len()) {
        let count = names.len();
        let cause = format!("there are {count} signals; name 1 to {MAX_SIGNALS} with --signal");
        return Err(Error::new(&first.path, cause));
    }
    // A fifth of a second, or up to a second where that would be too few samples.
    let wanted = (first.rate_hz / 5.0).max(first.rate_hz.min(256.0)) as usize;
    let most = (first.samples.rows() / 16).clamp(LEAST_WINDOW_ROWS, MAX_WINDOW_ROWS);
    let rows = wanted.clamp(LEAST_WINDOW_ROWS, most).next_power_of_two();
    let signal = |name: String| {
        let values = first.numbers(&name)?;
        let good = values.iter().filter(|value| value.is_finite()).count();
        let samples = match (good * rows + values.len() / 2) / values.len() {
            0 | 1 => Err(Error::new(
                &first.path,
                format!("{name} has too few values"),
            )),
            sparse if 2 * sparse <= rows => Ok(sparse),
            _ => Ok(rows),
        }?;
        Ok(Signal { name, samples })
    };
    Ok(Framing {
        window_ns: time::from_seconds(rows as f64 / first.rate_hz).max(1),
        rows,
        signals: names.into_iter().map(signal).collect::<Result<_, _>>()?,
    })
}

/// At least one.
fn windows(recording: &Recording, meter: &Meter) -> Result<Vec<Window>, Error> {
    let names: Vec<_> = meter.framing.signals.iter().map(|s| &s.name).collect();
    let (mut stream, mut closed) = (Windows::of_recording(), Vec::new());
    stream.push(meter, &recording.select(&names, &[])?, false, &mut closed);
    stream.flush(meter, &mut closed);
    let fault = closed.iter().find_map(|(_, window)| window.as_ref().err());
    let fault = fault.map_or("the recording is too short", |fault| fault);
    let fault = Error::new(&recording.path, fault);
    let windows: Vec<_> = closed.into_iter().filter_map(|(_, w)| w.ok()).collect();
    (!windows.is_empty()).then_some(windows).ok_or(fault)
}

impl Corpus {
    pub fn read(options: &Training, raw: bool, progress: &dyn Progress) -> Result<Self, Failure> {
        let labels = Labels::read(&options.labels)?;
        let (wear, groups) = (
            labels.numbers(&options.target)?,
            labels.groups(&options.group)?,
        );
        if let Some(row) = wear.iter().position(|wear| wear.is_some_and(|w| w < 0.0)) {
            return Err(labels.error(row, "wear cannot be below 0").into());
        }
        let columns = context::discover(&labels, &options.context, &groups)?;
        let cells = columns.iter().map(|column| column.cells(&labels));
        let cells = cells.collect::<Result<Vec<_>, _>>()?;

        let files = labels.files();
        let first = Recording::read(&files[0], &options.timing)?;
        let meter = Meter::new(framing(&first, options)?, raw);
        let mut recordings = vec![windows(&first, &meter)?];
        for path in &files[1..] {
            progress.report("reading", recordings.len() + 1, files.len());
            recordings.push(windows(&Recording::read(path, &options.timing)?, &meter)?);
        }
        let gate = Gate::learn(&recordings);
        (recordings.iter_mut()).for_each(|windows| windows.retain(|w| gate.is_cutting(w)));
        let counts = recordings.iter().map(|windows| windows.len() as f64);
        let usual = quantile(counts.clone(), 0.5) as usize;
        let lengths = Lengths {
            fewest: (usual / 8).max(2),
            usual,
            longest: (2 * usual).max(quantile(counts, 1.0) as usize),
        };

        let usable: Vec<_> = recordings
            .iter()
            .map(|w| w.len() >= lengths.fewest)
            .collect();
        let measured = (0..files.len()).filter(|&row| usable[row] && wear[row].is_some());
        let mut tools = Vec::new();
        for group in measured.map(|row| &groups[row]) {
            tools.extend((!tools.contains(group)).then(|| group.clone()));
        }
        if tools.len() < 2 {
            let (count, group) = (tools.len(), &options.group);
            let cause = format!(
                "a model is checked on tools that it has not seen, so {group:?} must name at \
                 least 2 with cutting and measured wear, and it names {count}"
            );
            return Err(Error::new(&options.labels, cause).into());
        }
        let (mut passes, mut lives) = (Vec::new(), HashMap::new());
        for (row, windows) in recordings.into_iter().enumerate() {
            let tool = tools.iter().position(|tool| *tool == groups[row]);
            let Some(tool) = tool.filter(|_| usable[row]) else {
                continue;
            };
            let mut cut = Cut::default();
            windows.iter().for_each(|w| cut.push(w.measures.clone()));
            let (first, cutting_s) = lives.entry(tool).or_insert((passes.len(), 0.0));
            *cutting_s += cut.windows as f64 * meter.framing.window_s();
            let context = context::encode(&columns, |at| cells[at][row].clone()).ok();
            let kept = (windows.into_iter()).step_by(cut.windows.div_ceil(MAX_KEPT_WINDOWS));
            passes.push(Pass {
                tool,
                first: *first,
                wear: wear[row],
                context: context.filter(|_| !columns.is_empty()),
                levels: cut.levels(),
                cutting_s: *cutting_s,
                windows: kept.collect(),
            });
        }
        let unusable = files.iter().zip(usable).filter(|(_, usable)| !usable);
        Ok(Self {
            passes,
            tools,
            context: columns,
            framing: meter.framing,
            gate,
            lengths,
            left_out: unusable
                .map(|(file, _)| file.display().to_string())
                .collect(),
        })
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.passes.len()).collect()
    }

    pub fn evidence(&self, at: usize) -> Evidence<'_> {
        let pass = &self.passes[at];
        Evidence {
            levels: &pass.levels,
            first: &self.passes[pass.first].levels,
            context: pass.context.as_ref(),
        }
    }

    /// Those of the passes whose wear was measured.
    pub fn measured(&self, passes: &[usize]) -> Vec<Measured<'_>> {
        let measured = |&at: &usize| {
            Some(Measured {
                evidence: self.evidence(at),
                tool: self.passes[at].tool,
                wear: self.passes[at].wear?,
            })
        };
        passes.iter().filter_map(measured).collect()
    }

    /// The windows of those of the passes whose wear was measured, each with that wear.
    pub fn windows(&self, passes: &[usize]) -> Vec<(&Window, f64)> {
        let passes = passes.iter().map(|&at| &self.passes[at]);
        let measured = passes.filter_map(|pass| Some((&pass.windows, pass.wear?)));
        let each = measured.flat_map(|(windows, wear)| windows.iter().map(move |w| (w, wear)));
        each.collect()
    }
}
