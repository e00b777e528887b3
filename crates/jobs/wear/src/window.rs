//! Cuts signals into windows on one grid in time, and measures each window.
//!
//! Every signal is cut by its own samples' times, so signals may come apart, from several sources
//! and at several rates. Training and the live steps both get their windows here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use takt_signal::spectrum::{Welch, even_edges};
use takt_wire::{Samples, time};

/// What is measured of each signal in each window.
pub const MEASURES: [&str; 8] = [
    "RMS",
    "deviation",
    "kurtosis",
    "peak",
    "lowest band",
    "low band",
    "high band",
    "highest band",
];
pub const RMS: usize = 0;
pub const DEVIATION: usize = 1;
const BANDS: usize = 4;
const FRAME: usize = 128;
/// A window holds this many of each signal's samples for the network to see.
pub const RAW_SAMPLES: usize = 256;
/// How long, in the signals' own time, a window waits for the slower sources.
const JOIN_WAIT_NS: i64 = time::SECOND / 2;
const MAX_WAITING_WINDOWS: i64 = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub name: String,
    /// How many samples a window holds.
    pub samples: usize,
}

/// How a model's windows are laid out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Framing {
    pub window_ns: i64,
    /// The rows in a window. A slower signal leaves some of its cells empty.
    pub rows: usize,
    pub signals: Vec<Signal>,
}

impl Framing {
    pub fn window_s(&self) -> f64 {
        time::to_seconds(self.window_ns)
    }

    /// Names one of a window's measures.
    pub fn measure_name(&self, at: usize) -> String {
        let signal = &self.signals[at / MEASURES.len()].name;
        format!("{} of {signal}", MEASURES[at % MEASURES.len()])
    }
}

/// All signals over one window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Window {
    /// The [`MEASURES`] of one signal after the other.
    pub measures: Vec<f32>,
    /// [`RAW_SAMPLES`] of one signal after the other, if they were asked for.
    pub raw: Vec<f32>,
}

/// A window's end, and the window or what is wrong with it.
pub type Closed = (i64, Result<Window, String>);

pub struct Meter {
    pub framing: Framing,
    spectra: Vec<Welch>,
    edges: Vec<f32>,
    keeps_raw: bool,
}

impl Meter {
    pub fn new(framing: Framing, keeps_raw: bool) -> Self {
        let frame = |signal: &Signal| FRAME.min(signal.samples.next_power_of_two() / 4);
        Self {
            spectra: (framing.signals.iter().map(frame).map(Welch::new)).collect(),
            edges: even_edges(BANDS),
            framing,
            keeps_raw,
        }
    }

    fn measure(&self, signal: usize, values: &[f32]) -> Window {
        let count = values.len() as f64;
        let mean = values.iter().map(|&v| f64::from(v)).sum::<f64>() / count;
        let (mut variance, mut fourth, mut peak) = (0.0, 0.0, 0f64);
        for &value in values {
            let square = (f64::from(value) - mean).powi(2);
            variance += square;
            fourth += square * square;
            peak = peak.max(square);
        }
        let (variance, fourth) = (variance / count, fourth / count);
        let kurtosis = fourth / (variance * variance).max(f64::MIN_POSITIVE);
        let rms = (mean * mean + variance).sqrt();
        let statistics = [rms, variance.sqrt(), kurtosis, peak.sqrt()].map(|v| v as f32);
        let bands = self.spectra[signal].bands(values, &self.edges);
        let bands = bands.unwrap_or(vec![0.0; BANDS]).into_iter().map(f32::sqrt);
        let raw = if self.keeps_raw { RAW_SAMPLES } else { 0 };
        Window {
            measures: statistics.into_iter().chain(bands).collect(),
            raw: values.iter().copied().cycle().take(raw).collect(),
        }
    }
}

/// One signal's share of a window.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Part {
    Whole(Window),
    /// The stream began or ended within it.
    Edge,
    Miscounted(usize),
    Bad,
}

/// One signal's window in the making.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Lane {
    last_ns: Option<i64>,
    index: i64,
    values: Vec<f32>,
    count: usize,
    bad: bool,
    /// An earlier window was closed.
    running: bool,
}

impl Lane {
    fn close(&mut self, meter: &Meter, signal: usize, last: bool) -> Part {
        let usual = meter.framing.signals[signal].samples;
        let part = if self.bad {
            Part::Bad
        } else if self.count > 0 && self.count.abs_diff(usual) <= tolerance(usual) {
            Part::Whole(meter.measure(signal, &self.values))
        } else if self.count < usual && (last || !self.running) {
            Part::Edge
        } else {
            Part::Miscounted(self.count)
        };
        self.values.clear();
        (self.count, self.bad, self.running) = (0, false, true);
        part
    }
}

fn tolerance(samples: usize) -> usize {
    1 + samples / 16
}

/// The windows of one unbroken stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Windows {
    /// Where the grid begins: at a recording's first sample, or else at the time 0.
    origin_ns: Option<i64>,
    recording: bool,
    lanes: Vec<Lane>,
    waiting: BTreeMap<i64, Vec<Option<Part>>>,
    released: Option<i64>,
}

impl Windows {
    pub fn of_recording() -> Self {
        Self {
            recording: true,
            ..Self::default()
        }
    }

    /// The time of the latest sample.
    pub fn head_ns(&self) -> Option<i64> {
        self.lanes.iter().filter_map(|lane| lane.last_ns).max()
    }

    /// Takes a table, and gives whether it held any signal. `untimed` rows are spaced as the
    /// model's were.
    pub fn push(
        &mut self,
        meter: &Meter,
        samples: &Samples,
        untimed: bool,
        closed: &mut Vec<Closed>,
    ) -> bool {
        let framing = &meter.framing;
        let signals = framing.signals.iter().enumerate();
        let columns: Vec<_> = signals
            .filter_map(|(at, signal)| Some((at, signal, samples.column(&signal.name)?)))
            .collect();
        self.lanes.resize_with(framing.signals.len(), Lane::default);
        for (row, &stated_ns) in samples.time_ns.iter().enumerate() {
            let mut crossed = false;
            for &(at, signal, column) in &columns {
                let value = column.numbers.get(row).map_or(f32::NAN, |&v| v as f32);
                // Squares of larger values would overflow.
                let good = value.abs() < 1e15;
                if !good && 2 * signal.samples <= framing.rows {
                    continue;
                }
                let last_ns = self.lanes[at].last_ns;
                let period_ns = || framing.window_ns / signal.samples as i64;
                let time_ns = match last_ns {
                    Some(last_ns) if untimed => last_ns + period_ns(),
                    _ => stated_ns,
                };
                if last_ns > Some(time_ns) {
                    self.flush(meter, closed);
                    closed.push((time_ns, Err("time went backwards".into())));
                }
                crossed |= self.add(meter, at, time_ns, good.then_some(value));
            }
            if let Some(head_ns) = crossed.then(|| self.head_ns()).flatten() {
                let wait_ns = JOIN_WAIT_NS.min(MAX_WAITING_WINDOWS * framing.window_ns);
                self.release(framing, head_ns - wait_ns, closed);
            }
        }
        !columns.is_empty() && samples.rows() > 0
    }

    /// Gives whether the sample began a new window.
    fn add(&mut self, meter: &Meter, at: usize, time_ns: i64, value: Option<f32>) -> bool {
        let Framing { window_ns, .. } = meter.framing;
        let start_ns = if self.recording { time_ns } else { 0 };
        let since_ns = time_ns - *self.origin_ns.get_or_insert(start_ns);
        let lane = &self.lanes[at];
        let crossed = lane.last_ns.is_none() || since_ns >= (lane.index + 1) * window_ns;
        if crossed {
            self.close(meter, at, false);
            self.lanes[at].index = since_ns.div_euclid(window_ns);
        }
        let (lane, usual) = (&mut self.lanes[at], meter.framing.signals[at].samples);
        lane.last_ns = Some(time_ns);
        lane.count += 1;
        lane.bad |= value.is_none();
        if lane.count <= usual + tolerance(usual) {
            lane.values.extend(value);
        }
        crossed
    }

    fn close(&mut self, meter: &Meter, at: usize, last: bool) {
        let signals = self.lanes.len();
        let lane = &mut self.lanes[at];
        if lane.last_ns.is_some() {
            let part = lane.close(meter, at, last);
            if Some(lane.index) > self.released {
                let parts = self.waiting.entry(lane.index);
                parts.or_insert_with(|| vec![None; signals])[at] = Some(part);
            }
        }
    }

    /// Gives up waiting for the windows that end by `until_ns`.
    pub fn release(&mut self, framing: &Framing, until_ns: i64, closed: &mut Vec<Closed>) {
        let origin_ns = self.origin_ns.unwrap_or_default();
        while let Some(entry) = self.waiting.first_entry() {
            let index = *entry.key();
            let end_ns = origin_ns + (index + 1) * framing.window_ns;
            if end_ns > until_ns {
                break;
            }
            let before = self.released.replace(index);
            if let Some(skipped) = before.map(|before| index - before - 1).filter(|n| *n > 0) {
                let missing_s = skipped as f64 * framing.window_s();
                let reason = format!("about {missing_s:.1} s of samples are missing");
                closed.push((end_ns - framing.window_ns, Err(reason)));
            }
            let window = join(framing, entry.remove()).transpose();
            closed.extend(window.map(|window| (end_ns, window)));
        }
    }

    /// Ends the stream. What comes next begins another.
    pub fn flush(&mut self, meter: &Meter, closed: &mut Vec<Closed>) {
        (0..self.lanes.len()).for_each(|at| self.close(meter, at, true));
        self.release(&meter.framing, i64::MAX, closed);
        *self = Self {
            recording: self.recording,
            lanes: vec![Lane::default(); self.lanes.len()],
            ..Self::default()
        };
    }
}

/// `None` for a window at the edge of the stream, which is no fault.
fn join(framing: &Framing, parts: Vec<Option<Part>>) -> Result<Option<Window>, String> {
    let at_edge = parts.iter().any(|part| matches!(part, Some(Part::Edge)));
    let mut window = Window::default();
    for (Signal { name, samples }, part) in framing.signals.iter().zip(parts) {
        match part {
            Some(Part::Bad) => return Err(format!("{name} has bad values")),
            _ if at_edge => {}
            Some(Part::Whole(part)) => {
                window.measures.extend(part.measures);
                window.raw.extend(part.raw);
            }
            Some(Part::Miscounted(count)) => {
                let [seen, usual] = [count, *samples].map(|n| n as f64 / framing.window_s());
                return Err(format!(
                    "{name} comes at {seen:.0} Hz, and the model needs {usual:.0} Hz"
                ));
            }
            _ => return Err(format!("no samples of {name}")),
        }
    }
    Ok((!at_edge).then_some(window))
}
