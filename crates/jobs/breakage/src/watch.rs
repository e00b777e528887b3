//! Holds one operation against one reference.
//!
//! The corridor finds gross faults whatever the timing. Finer measures count only where it is sure
//! of a cut, and only once nothing but a fault can explain them.

mod conclusion;

use serde::{Deserialize, Serialize};
use takt_wire::time;

use crate::conditions::{Conditions, LOAD_BY_FEED};
use crate::corridor::{Corridor, Gross};
use crate::fault::{Cause, Departure, Fault};
use crate::forecast::{Forecaster, Forecasting};
use crate::measure::{Measure, RUNNING, Totals};
use crate::reference::{Reference, Shape};
use crate::statistics::Mean;
use crate::track::Track;

/// The running measures of one signal.
pub const MEASURES: usize = RUNNING + Forecasting::DISTANCES;
/// After a stop or a turn of a knob, the load takes this long and this many samples to settle.
const SETTLING: (i64, usize) = (300 * time::MILLISECOND, 4);
/// The time that the load may take to come back after a stop in a cut.
const RESUMING_NS: i64 = time::SECOND;
/// The shares of its load that an override can leave a cut.
const BY_OVERRIDE: std::ops::Range<f32> = 0.45..1.5;
/// The time that a restart may save, with its tool in place.
const INDEXING_NS: i64 = time::SECOND / 2;
const MAX_TRAIL: usize = 400;

/// All that is measured on an operation as it goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gauge {
    pub corridor: Corridor,
    pub track: Track,
    pub forecasting: Forecasting,
    totals: Vec<Totals>,
    frame: Mean,
    skipped: f32,
    pub frames: usize,
    /// The same, each times the feed.
    pub fed: f32,
    /// The present cut has been under an override, or was stopped.
    is_disturbed: bool,
    /// Whether the last sample was.
    pub is_measured: bool,
}

impl Gauge {
    pub fn new(shape: &Shape, start_seen: bool, circular: bool) -> Self {
        Self {
            corridor: Corridor::new(&shape.outline, start_seen, circular),
            track: Track::new(shape),
            forecasting: Forecasting::default(),
            totals: vec![Totals::default(); shape.scales.len()],
            frame: Mean::default(),
            skipped: 0.0,
            frames: 0,
            fed: 0.0,
            is_disturbed: false,
            is_measured: false,
        }
    }

    /// Takes a sample.
    pub fn take(
        &mut self,
        shape: &Shape,
        forecaster: Option<&Forecaster>,
        row: &[f32],
        now: &Conditions,
    ) -> Option<Gross> {
        let (outline, mut gross) = (&shape.outline, None);
        self.skipped += now.skipped;
        if let Some(frame) = self.frame.take(row, shape.frame) {
            let skipped = std::mem::take(&mut self.skipped);
            let now = &Conditions { skipped, ..*now };
            self.frames += 1;
            self.fed += now.feed.unwrap_or(1.0);
            gross = self.corridor.take(outline, frame, now);
            // What an override does to the load and the pace is only roughly known.
            self.is_disturbed |= now.is_overridden();
            let is_sure = !self.corridor.adrift && !self.is_disturbed && !now.ramping;
            self.is_disturbed &= !self.corridor.is_between_cuts(outline);
            if self.track.is_following() {
                if self.corridor.is_idle(outline) || !is_sure {
                    self.track.leave();
                }
                self.track.warp(shape, frame, now);
            } else if let Some((position, behind)) = self.corridor.cutting(outline)
                && is_sure
            {
                self.track.follow(shape, position - 1.0, behind);
            }
        }
        if !outline.has_cuts() || !self.corridor.is_idle(outline) {
            for ((totals, value), scale) in self.totals.iter_mut().zip(row).zip(&shape.scales) {
                totals.take(*value, *scale, shape);
            }
        }
        self.is_measured =
            !now.ramping && (self.track).measure(shape, row, &self.corridor.offsets, now);
        match forecaster {
            Some(forecaster) if self.is_measured => {
                self.forecasting.take(forecaster, shape, &self.track);
            }
            Some(_) => self.forecasting.interrupt(),
            None => {}
        }
        gross
    }

    /// Calls `take` with the index and the value of each running measure.
    pub fn measures(&self, mut take: impl FnMut(usize, f32)) {
        for (signal, averages) in self.track.averages.iter().enumerate() {
            let measures = averages.running().chain(self.forecasting.distances(signal));
            (measures.enumerate()).for_each(|(at, value)| take(signal * MEASURES + at, value));
        }
    }

    pub fn totals(&self) -> impl Iterator<Item = f32> {
        self.totals.iter().flat_map(Totals::values)
    }
}

/// A fine departure that waits to be confirmed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Suspicion {
    departure: Departure,
    /// The samples for which it has yet to last. Then only the operation's timing can confirm it.
    waiting: usize,
    /// The time under load before it, and when it was last seen.
    cut_before: f32,
    cut_until: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// The entry whose reference this is.
    pub entry: u32,
    pub gauge: Gauge,
    sample: Mean,
    skipped: f32,
    /// The highest score so far.
    pub peak: f32,
    suspicion: Option<Suspicion>,
    pub fault: Option<Fault>,
    /// The rows for which the present block has been an unknown one.
    strange_rows: Option<u32>,
    pub edited: bool,
    /// There has been more load than a blip.
    has_begun: bool,
    /// So the part is a fresh one.
    began_on_time: bool,
    /// The position at every so many frames, for the evidence.
    pub trail: (usize, Vec<f32>),
}

impl Watch {
    pub fn new(entry: u32, shape: &Shape, start_seen: bool, circular: bool) -> Self {
        Self {
            entry,
            gauge: Gauge::new(shape, start_seen, circular),
            sample: Mean::default(),
            skipped: 0.0,
            peak: 0.0,
            suspicion: None,
            fault: None,
            strange_rows: None,
            edited: false,
            has_begun: false,
            began_on_time: false,
            trail: (1, Vec::new()),
        }
    }

    pub fn block(&mut self, reference: &Reference, block: u32) {
        let blocks = reference.blocks.as_ref();
        let is_strange = blocks.is_some_and(|blocks| blocks.known.binary_search(&block).is_err());
        self.strange_rows = is_strange.then_some(0);
    }

    /// Its fault, unless an edit may be the cause.
    pub fn sure_fault(&self) -> Option<Fault> {
        (self.fault).filter(|_| !self.edited && self.strange_rows.is_none())
    }

    /// An override was changed, or the machine stopped.
    pub fn unsettle(&mut self, shape: &Shape) {
        let samples = shape.frames(SETTLING.0) * shape.frame as f32;
        self.gauge.track.unsettle(samples as usize + SETTLING.1);
        self.gauge.corridor.own_gain = (0.0, 0.0);
        self.suspicion = None;
    }

    pub fn stop(&mut self, shape: &Shape) {
        let patience = shape.frames(RESUMING_NS).max(6.0);
        self.gauge.corridor.stop(&shape.outline, patience);
        self.gauge.is_disturbed = true;
        self.gauge.track.leave();
        self.unsettle(shape);
    }

    pub fn lose_place(&mut self, shape: &Shape) {
        self.gauge.corridor.scatter(&shape.outline);
        self.gauge.track.leave();
        self.unsettle(shape);
    }

    /// Takes a row. If the part may have been cut already, a lack of load is no fault.
    pub fn take(
        &mut self,
        reference: &Reference,
        forecaster: Option<&Forecaster>,
        (row, now): (&[f32], &Conditions),
        recut: bool,
    ) {
        let shape = &reference.shape;
        if let (Some(rows), Some(blocks)) = (&mut self.strange_rows, &reference.blocks) {
            *rows += 1;
            self.edited |= *rows >= blocks.lasting;
        }
        self.skipped += now.skipped;
        let Some(sample) = self.sample.take(row, shape.stride) else {
            return;
        };
        let skipped = std::mem::take(&mut self.skipped);
        let now = &Conditions { skipped, ..*now };
        let had_entered = self.gauge.corridor.has_entered();
        let gross = self.gauge.take(shape, forecaster, sample, now);
        if !had_entered && self.gauge.corridor.has_entered() && !now.is_overridden() {
            self.note_entry(shape, recut);
        }
        let outline = &shape.outline;
        // What passed for the first cut may have been none, if a later one is late.
        if let Some((rest, age)) = self.gauge.corridor.waiting(outline)
            && recut
            && rest < outline.last()
        {
            let usual = outline.steps[rest].end - outline.steps[rest].start;
            self.began_on_time &= rest == 0 || age <= 1.2 * usual + outline.edges();
        }
        self.has_begun |=
            self.gauge.corridor.cut_time.1 > (0.02 * outline.cut_time.0).max(outline.grain as f32);
        let recut = self.is_recut(recut);
        if let Some(gross) = gross.filter(|gross| gross.is_rise || !recut) {
            self.find(Fault::of_gross(gross, &shape.outline));
        }
        if self.gauge.is_measured && !recut {
            self.judge(reference, now);
        } else {
            self.suspicion.take_if(|suspicion| suspicion.waiting > 0);
        }
        self.leave_trail();
    }

    /// Whether some of its cut may have been made before, given that the program `was_restarted`.
    pub fn is_recut(&self, was_restarted: bool) -> bool {
        was_restarted && !self.began_on_time || self.gauge.corridor.restarted
    }

    /// After a restart, a tool meets a fresh part on time, and one that it has begun to cut later.
    fn note_entry(&mut self, shape: &Shape, was_restarted: bool) {
        let (outline, frames) = (&shape.outline, self.gauge.frames as f32);
        let Some(first) = outline.cuts().next() else {
            return;
        };
        let length = outline.steps[first.end].start - outline.steps[first.start].start;
        let (earliest, latest) = outline.entry;
        self.began_on_time |= frames <= latest + 0.5 * length;
        if was_restarted && self.began_on_time {
            let late = (frames - earliest).max(0.0);
            self.gauge.corridor.skip(late + shape.frames(INDEXING_NS));
            self.gauge.is_disturbed = true;
        }
    }

    fn find(&mut self, fault: Fault) {
        self.peak = self.peak.max(fault.score);
        self.fault.get_or_insert(fault);
    }

    fn leave_trail(&mut self) {
        let (Gauge { frames, track, .. }, (every, trail)) = (&self.gauge, &mut self.trail);
        if *frames > trail.len() * *every {
            trail.push(match track.is_following() {
                true => track.position as f32,
                false => self.gauge.corridor.position(),
            });
        }
        if trail.len() == MAX_TRAIL {
            *trail = trail.iter().step_by(2).copied().collect();
            *every *= 2;
        }
    }

    /// The running measure that is furthest beyond its limit.
    fn departure(&self, reference: &Reference) -> Departure {
        let (shape, position) = (&reference.shape, self.gauge.track.position);
        let stretch = shape.stretch(position);

        let (mut score, mut index, mut size) = (0.0, 0, 0.0);
        self.gauge.measures(|at, value| {
            // A measure that is not in use has no limits.
            let Some(limit) = reference.limits[at].get(stretch) else {
                return;
            };
            if value.abs() > score * limit {
                (score, index, size) = (value.abs() / limit, at, value);
            }
        });
        let (signal, measure) = (index / MEASURES, Measure::running(index % MEASURES));
        let (expected, span) = (shape.means[signal][position], shape.scales[signal].span);
        let cut = (expected.abs() - shape.outline.levels[signal].air).max(0.1 * span);
        let stepping = self.gauge.track.averages[signal].stepping.step();
        let change = match measure {
            Measure::Step | Measure::Forecast => stepping,
            _ => size * span * expected.signum() / cut,
        };
        Departure {
            score,
            signal,
            measure,
            share: 1.0 + change,
        }
    }

    fn judge(&mut self, reference: &Reference, now: &Conditions) {
        let (shape, corridor) = (&reference.shape, &self.gauge.corridor);
        let mut departure = self.departure(reference);
        // An average lags, so how far the load has gone is read from the sample itself.
        let (signal, position) = (departure.signal, self.gauge.track.position);
        let levels = shape.outline.levels[signal];
        let cut = shape.means[signal][position].abs() - levels.air;
        let share = (self.sample.row[signal].abs() - levels.air) / cut.max(0.1 * levels.top);
        let is_beyond = departure.score > now.tolerance;
        if is_beyond && share < 0.9 && corridor.may_end(&shape.outline) {
            return;
        }
        if levels.top > 0.0 && departure.measure == Measure::Level {
            departure.share = match departure.share < 1.0 {
                true => departure.share.min(share),
                false => departure.share.max(share),
            };
        }
        self.peak = self.peak.max(departure.score);
        let suspicion = match &mut self.suspicion {
            Some(suspicion) if suspicion.waiting == 0 && is_beyond => suspicion,
            Some(Suspicion { waiting: 0, .. }) => return,
            Some(suspicion) if departure.score > 0.8 * now.tolerance => suspicion,
            None if is_beyond => {
                let mut frames = now.lag.unwrap_or(0.0);
                if reference.self_taught {
                    frames = frames
                        .max(shape.frames(SETTLING.0))
                        .max(5.0 * shape.outline.grain as f32);
                }
                self.suspicion.insert(Suspicion {
                    departure,
                    waiting: 1 + (frames * shape.frame as f32).ceil() as usize,
                    cut_before: corridor.cut_time.1,
                    cut_until: 0.0,
                })
            }
            _ => return self.suspicion = None,
        };
        if departure.score > suspicion.departure.score {
            suspicion.departure = departure;
        }
        suspicion.cut_until = corridor.cut_time.1;
        suspicion.waiting = suspicion.waiting.saturating_sub(1);
        let departure = suspicion.departure;
        let may_be_feed = now.is_feed_unknown()
            && departure.measure != Measure::Forecast
            && BY_OVERRIDE.contains(&departure.share);
        if suspicion.waiting == 0 && !may_be_feed {
            self.find(Fault::new(departure.score, Cause::Fine(departure)));
        }
    }

    /// Confirms a departure if an override would have changed the cut's time, and that is as usual.
    fn confirm(&mut self, shape: &Shape) {
        let Some(suspicion) = self.suspicion.filter(|suspicion| suspicion.waiting == 0) else {
            return;
        };
        let (departure, (usual, scatter)) = (suspicion.departure, shape.outline.cut_time);
        let time = self.gauge.corridor.cut_time.1;
        let feed = departure.share.max(0.1).powf(LOAD_BY_FEED.recip());
        let shift = (suspicion.cut_until - suspicion.cut_before) * (feed - 1.0).abs();
        if shift > 2.0 * (time - usual).abs() + 0.5 * scatter {
            self.find(Fault::new(departure.score, Cause::Fine(departure)));
        }
    }
}
