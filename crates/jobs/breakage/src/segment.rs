//! Turns one path's tags into rows of its signals, cut wherever the tool changes, the machine stops
//! or samples are lost.
//!
//! Rows are passed on only while the machine runs with a tool. Their values are finite, and
//! neighbours are about one period apart. Whatever breaks that is said in news of its own.

mod control;
mod naming;

pub use naming::{MARKED_FOR, program_name};
use serde::{Deserialize, Serialize};
use takt_pipeline::Event;
use takt_wire::{Samples, Value, time};

use crate::piece::News;
use crate::settings::Wiring;
use control::Control;

/// A shorter wait for a sample is jitter, however fast the signal.
const JITTER_NS: i64 = 100 * time::MILLISECOND;
const GAP_PERIODS: i64 = 4;
/// Without a model, this many rows tell the period.
const ROWS_FOR_PERIOD: u32 = 8;
/// For this many rows, a bad value's last good one stands in.
const BRIDGED_ROWS: u32 = 2;
/// A tag that has not come for this long, while others have, is missing.
const MISSING_NS: i64 = 3 * time::SECOND;
/// Larger values are a device's code for an error, and would overflow sums.
const LARGEST_VALUE: f64 = 1e15;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Held {
    value: Option<f32>,
    time_ns: i64,
    /// It has come since the last row.
    fresh: bool,
    bad: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Segmenting {
    signals: Vec<Held>,
    control: Control,
    /// The signals' values during a stop.
    standing: Vec<f32>,
    last_row_ns: Option<i64>,
    /// The usual time between rows, and the rows behind that figure.
    period: (i64, u32),
    has_rows: bool,
    /// Since the last change of tool or stop.
    rows: u32,
    bad_rows: u32,
    /// Since when readings have come and made no row, and whether that has been said.
    unusable: Option<(i64, bool)>,
}

impl Segmenting {
    /// `period_ns` is the time between the samples that the model was trained on.
    pub fn take(
        &mut self,
        wiring: &Wiring,
        period_ns: Option<i64>,
        event: Event,
        out: &mut Vec<News>,
    ) {
        if let Some(period_ns) = period_ns {
            self.period = (period_ns, u32::MAX);
        }
        match event {
            Event::Samples {
                samples, untimed, ..
            } => self.table(wiring, samples, untimed, out),
            Event::Begin { .. } => {
                self.start_over();
                out.push(News::Begin);
            }
            Event::End => {
                if !self.has_rows || self.bad_rows > BRIDGED_ROWS {
                    self.tell_unusable(wiring, out);
                }
                self.start_over();
                out.push(News::End);
            }
            _ if wiring.optional && self.signals.is_empty() => {}
            Event::Gap { reason } => {
                self.last_row_ns = None;
                self.standing.clear();
                out.push(News::Lost(format!("readings were lost: {reason}")));
            }
            Event::Silence { spooled } => out.push(News::Silence { spooled }),
            _ => {}
        }
    }

    /// Whether no operation is under way, or one has only just begun.
    pub fn is_between_operations(&self) -> bool {
        self.rows < 3
    }

    fn start_over(&mut self) {
        *self = Self {
            control: Control::new(std::mem::take(&mut self.control.naming)),
            ..Self::default()
        };
    }

    fn gap_ns(&self) -> Option<i64> {
        let (period_ns, rows) = self.period;
        (rows >= ROWS_FOR_PERIOD).then(|| period_ns.saturating_mul(GAP_PERIODS).max(JITTER_NS))
    }

    fn table(&mut self, wiring: &Wiring, samples: &Samples, untimed: bool, out: &mut Vec<News>) {
        let signals: Vec<_> = wiring.signals.iter().map(|s| samples.column(s)).collect();
        if wiring.optional && self.signals.is_empty() && signals[0].is_none() {
            return;
        }
        if self.last_row_ns.is_none() && !self.has_rows {
            let came = signals.iter().take_while(|column| column.is_some()).count();
            let count = wiring.named.signals.len().max(came).max(self.signals.len());
            self.signals.resize(count.max(1), Held::default());
        }
        let columns = self.control.columns(wiring, samples);
        for (row, &time_ns) in samples.time_ns.iter().enumerate() {
            // A signal has come again before a slower one did, whose last value must serve.
            let mut present = signals.iter().zip(&self.signals);
            if present.any(|(column, held)| column.is_some() && held.fresh) {
                self.row(wiring, untimed, out);
            }
            if signals[0].is_some() && !untimed {
                self.mind_the_gap(time_ns, out);
            }
            (self.control).take(wiring, &columns, (row, time_ns), self.period.0);
            for (held, column) in self.signals.iter_mut().zip(&signals) {
                if let Some(column) = column {
                    let value = number(column.value(row)).filter(|v| v.abs() < LARGEST_VALUE);
                    *held = Held {
                        value: value.map(|value| value as f32).or(held.value),
                        time_ns,
                        fresh: true,
                        bad: value.is_none(),
                    };
                }
            }
            if let (Some(_), Some(load)) = (signals[0], self.signals[0].value) {
                self.control.take_load(load.abs(), time_ns);
            }
            let (since_ns, _) = *self.unusable.get_or_insert((time_ns, false));
            self.control.tell(|news| {
                if matches!(news, News::Tool(_) | News::Stop(_)) {
                    self.rows = 0;
                }
                out.push(news);
            });
            if self.control.stop().is_some() {
                self.unusable = None;
            }
            if self.signals.iter().all(|held| held.fresh) {
                self.row(wiring, untimed, out);
            }
            let patience_ns = self.gap_ns().unwrap_or(0).max(MISSING_NS);
            if time_ns.abs_diff(since_ns) > patience_ns.unsigned_abs() {
                self.tell_unusable(wiring, out);
            }
        }
    }

    /// Why the values at hand make no row.
    fn lacking(&self, wiring: &Wiring) -> Option<String> {
        let newest_ns = self.signals.iter().map(|held| held.time_ns).max()?;
        let lacks =
            |held: &Held| held.value.is_none() || held.bad || newest_ns - held.time_ns > MISSING_NS;
        match self.signals.iter().position(lacks) {
            Some(at) => Some(format!("no good value of {:?}", wiring.signals[at])),
            None => self.control.lacking(wiring),
        }
    }

    fn tell_unusable(&mut self, wiring: &Wiring, out: &mut Vec<News>) {
        if let Some((time_ns, false)) = self.unusable {
            self.unusable = Some((time_ns, true));
            let signals = &wiring.signals[..self.signals.len()];
            let stopped = || format!("no value of {:?}", signals.join(", "));
            let reason = self.lacking(wiring).unwrap_or_else(stopped);
            out.push(News::Unusable { time_ns, reason });
        }
    }

    /// A gap is told before whatever has changed during it.
    fn mind_the_gap(&mut self, time_ns: i64, out: &mut Vec<News>) {
        let step_ns = self
            .last_row_ns
            .map(|last_ns| time_ns.saturating_sub(last_ns));
        if let Some((step_ns, gap_ns)) = step_ns.zip(self.gap_ns())
            && step_ns > gap_ns
        {
            let seconds = time::to_seconds(step_ns);
            self.standing.clear();
            out.push(News::Lost(format!("no sample for {seconds:.2} s")));
        }
    }

    fn keep_time(&mut self, step_ns: i64, out: &mut Vec<News>) {
        if self
            .gap_ns()
            .is_some_and(|gap_ns| step_ns < -gap_ns / GAP_PERIODS)
        {
            out.push(News::Lost("time went backwards".into()));
        }
        match &mut self.period {
            (_, u32::MAX) => {}
            _ if step_ns <= 0 => {}
            (period_ns, rows) if *rows < ROWS_FOR_PERIOD => {
                *rows += 1;
                *period_ns += (step_ns - *period_ns) / i64::from(*rows);
            }
            (period_ns, _) => {
                *period_ns += (step_ns.min(period_ns.saturating_mul(3)) - *period_ns) / 16;
            }
        }
    }

    fn row(&mut self, wiring: &Wiring, untimed: bool, out: &mut Vec<News>) {
        let newest = self.signals.iter().filter(|held| held.fresh);
        let now_ns = newest.map(|held| held.time_ns).max().unwrap_or_default();
        self.signals.iter_mut().for_each(|held| held.fresh = false);
        if let Some(last_ns) = self.last_row_ns.replace(now_ns).filter(|_| !untimed) {
            self.keep_time(now_ns.saturating_sub(last_ns), out);
        }
        let row = self.signals.iter().map(|held| held.value.unwrap_or(0.0));
        if self.control.stop().is_some() {
            self.standing.clear();
            return self.standing.extend(row);
        }
        if let Some(reason) = self.lacking(wiring) {
            self.bad_rows = self.bad_rows.saturating_add(1);
            // A recording may begin before its program calls a tool.
            let has_begun = self.has_rows || self.signals.iter().any(|held| held.bad);
            if self.bad_rows == BRIDGED_ROWS + 1 && has_begun {
                return out.push(News::Lost(reason));
            }
            if self.bad_rows > BRIDGED_ROWS || !self.has_rows {
                return;
            }
            out.push(News::Flaw(reason));
        } else {
            self.bad_rows = 0;
        }
        (self.has_rows, self.unusable) = (true, None);
        self.rows = self.rows.saturating_add(1);
        if !self.standing.is_empty() {
            out.push(News::Standing(std::mem::take(&mut self.standing)));
        }
        if let Some(News::Rows {
            time_ns, values, ..
        }) = out.last_mut()
        {
            time_ns.push(now_ns);
            values.extend(row);
        } else {
            out.push(News::Rows {
                time_ns: vec![now_ns],
                values: row.collect(),
                untimed,
            });
        }
    }
}

/// Some gateways send every number as text.
pub fn number(value: Value) -> Option<f64> {
    match value {
        Value::Number(number) => Some(number),
        Value::Text(text) => text.trim().parse().ok().filter(|n: &f64| n.is_finite()),
        Value::Bad => None,
    }
}
