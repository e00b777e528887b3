//! A range of the archive through the steps, against the verdicts that it gave live.
//!
//! The steps start from the last checkpoint before the range, and run up to it unheard. Both runs
//! are cut by the inputs' offsets, so a device's wrong clock changes nothing.

use std::ops::Range;

use takt_archive::{Archive, Logged, Selection};
use takt_wire::input::Body;
use takt_wire::{Decision, Delivery, time};

use crate::steps::{Steps, Tallies};
use crate::{Error, Outcome, Replay, checkpoint, pairing, truth};

const HOUR_NS: i64 = 3600 * time::SECOND;
/// A day's checkpoint follows its first tick, and still counts as that day's start.
const FIRST_TICK_NS: i64 = 2 * time::SECOND;
/// Inputs are not in the order of their times by more than this.
const DISORDER_NS: i64 = 60 * time::SECOND;
/// Results may reach the archive this much later than their inputs.
const LAG_NS: i64 = 60 * time::SECOND;
/// The live verdicts are fetched and compared after this long, or this many decisions.
const STRETCH_NS: i64 = 6 * HOUR_NS;
const STRETCH_DECISIONS: usize = 50_000;

/// Inputs that have been replayed, but whose live results have not been fetched.
struct Stretch {
    offsets: Range<u64>,
    began_ns: i64,
    /// What its inputs' times span, by any clock.
    times_ns: Range<i64>,
    /// When they were measured. A log that was made anew has the same offsets at other times.
    born_ns: Range<i64>,
    /// Each with its input's offset and time.
    decisions: Vec<(u64, i64, Decision)>,
}

fn widen(range: &mut Range<i64>, to_ns: i64) {
    *range = range.start.min(to_ns)..range.end.max(to_ns);
}

fn padded(range: &Range<i64>, by_ns: i64) -> Range<i64> {
    range.start.saturating_sub(by_ns)..range.end.saturating_add(by_ns)
}

impl Stretch {
    fn add(&mut self, Logged { offset, input, .. }: &Logged) {
        self.offsets.end = offset + 1;
        let moment = input.moment.unwrap_or_default();
        widen(&mut self.times_ns, moment.now_ns);
        widen(&mut self.born_ns, moment.born_ns);
        widen(&mut self.born_ns, moment.now_ns);
        let Some(Body::Delivery(Delivery {
            reading: Some(reading),
            ..
        })) = &input.body
        else {
            return;
        };
        let rows = reading.samples.iter().flat_map(|samples| &samples.time_ns);
        let spectra = reading.spectra.iter().map(|spectrum| &spectrum.time_ns);
        let images = reading.images.iter().map(|image| &image.time_ns);
        rows.chain(spectra)
            .chain(images)
            .for_each(|ns| widen(&mut self.times_ns, *ns));
    }

    fn keep(&mut self, offset: u64, now_ns: i64, mut decision: Decision) {
        decision
            .rulings
            .iter_mut()
            .for_each(|ruling| ruling.evidence.clear());
        decision
            .verdicts()
            .for_each(|it| widen(&mut self.times_ns, pairing::time_ns(it)));
        self.decisions.push((offset, now_ns, decision));
    }
}

impl Replay<'_> {
    /// `range` is in the bridge's time. There is an outcome for each job that ran in it.
    pub fn history(&self, archive: &Archive, range: Range<i64>) -> Result<Vec<Outcome>, Error> {
        let time_of = |logged: &Logged| logged.input.moment.map_or(0, |moment| moment.now_ns);
        let Some(first) = archive.inputs(self.asset, range.clone())?.next() else {
            return Ok(Vec::new());
        };
        let first = first?;
        let (from_ns, mut steps) = (time_of(&first), Steps::new(self, self.revision));
        let mut latest = |until_ns| {
            checkpoint::latest(
                archive,
                self.asset,
                &self.catalogue,
                until_ns,
                &mut steps.notes,
            )
        };
        let mut start = latest((from_ns + FIRST_TICK_NS).min(range.end - 1))?;
        // Only a day's start is worth skipping inputs for: the day before may have been deleted.
        let is_day_start = from_ns.rem_euclid(24 * HOUR_NS) < FIRST_TICK_NS;
        let is_late = (start.as_ref()).is_some_and(|it| it.time_ns > from_ns && !is_day_start);
        if is_late {
            start = latest(from_ns)?;
        }
        let mut resumed = start.as_ref().map(|start| (start.time_ns, start.offset));
        let read_from_ns = resumed.map_or(0, |(time_ns, _)| (time_ns - DISORDER_NS).max(0));
        match start {
            Some(start) => steps.resume(start.steps, start.offset, start.time_ns)?,
            // An asset's first tick brings its first checkpoint, so it was new.
            None if is_late => {}
            None => steps.note(
                "there is no checkpoint before this range, so the steps began with no memory at the archive's first input".into(),
            ),
        }

        let truths = truth::of_operators(archive, self.asset, from_ns)?;
        let mut tallies = Tallies::new(self, &truths);
        let (mut stretch, mut log, mut counted) = (None::<Stretch>, None, None::<Range<i64>>);
        let mut began_ns = None;
        for (count, logged) in archive
            .inputs(self.asset, read_from_ns..range.end)?
            .enumerate()
        {
            let logged = logged?;
            let (now_ns, offset) = (time_of(&logged), logged.offset);
            if let Some((time_ns, reflected)) = resumed {
                if now_ns < time_ns || offset <= reflected && now_ns < time_ns + DISORDER_NS {
                    // What follows the checkpoint's tick in the log counts, whatever its time.
                    resumed = resumed.filter(|_| (now_ns, offset) != (time_ns, reflected));
                    continue;
                }
                resumed = None;
            }
            let anew = log.replace(logged.log).is_some_and(|log| log != logged.log);
            let is_due = |stretch: &mut Stretch| {
                anew || now_ns - stretch.began_ns > STRETCH_NS
                    || stretch.decisions.len() > STRETCH_DECISIONS
            };
            if let Some(due) = stretch.take_if(is_due) {
                self.compare(archive, due, &mut tallies, None)?;
            }
            if anew {
                tallies.settle(true);
                steps.forget();
            }
            if count % 4096 == 0 {
                let began_ns = *began_ns.get_or_insert(now_ns);
                (self.progress)((now_ns - began_ns) as f64 / (range.end - began_ns) as f64);
            }
            if now_ns < range.start && counted.is_none() {
                steps.take(logged.input)?;
                continue;
            }
            counted.get_or_insert(now_ns..now_ns).end = now_ns;
            let stretch = stretch.get_or_insert_with(|| Stretch {
                offsets: offset..offset,
                began_ns: now_ns,
                times_ns: now_ns..now_ns,
                born_ns: now_ns..now_ns,
                decisions: Vec::new(),
            });
            stretch.add(&logged);
            let Some(decision) = steps.take(logged.input)? else {
                continue;
            };
            // A tick is as old as the last fresh reading.
            widen(&mut stretch.born_ns, decision.born_ns);
            if decision.rulings.is_empty() {
                tallies.take(1, offset, decision, None);
            } else {
                stretch.keep(offset, now_ns, decision);
            }
        }
        let Some((stretch, counted)) = stretch.zip(counted) else {
            return Ok(Vec::new());
        };
        let later = counted.end + LAG_NS..time::VALID.end;
        let is_newest = archive.inputs(self.asset, later)?.next().is_none();
        self.compare(
            archive,
            stretch,
            &mut tallies,
            is_newest.then_some(counted.end - LAG_NS),
        )?;
        let mut outcomes = tallies.finish(&steps.notes);
        for outcome in &mut outcomes {
            outcome.from = Some(time::to_timestamp(counted.start));
            outcome.to = Some(time::to_timestamp(counted.end));
        }
        Ok(outcomes)
    }

    /// From `unsure_ns` on, live results may not be archived yet.
    fn compare(
        &self,
        archive: &Archive,
        stretch: Stretch,
        tallies: &mut Tallies<'_>,
        unsure_ns: Option<i64>,
    ) -> Result<(), Error> {
        let selection = Selection::of(self.asset).during(padded(&stretch.times_ns, 24 * HOUR_NS));
        let (selection, born_ns) = (
            selection.offsets(stretch.offsets),
            padded(&stretch.born_ns, DISORDER_NS),
        );
        let mut last = None;
        for live in archive.verdicts(&selection)? {
            if let Some(tally) = tallies
                .of(&live.verdict.job)
                .filter(|_| born_ns.contains(&live.born_ns))
            {
                last = last.max(Some(live.offset));
                tally.push(0, live.offset, live.verdict);
            }
        }
        for live in archive.setpoints(&selection.during(padded(&stretch.born_ns, DISORDER_NS)))? {
            tallies
                .of(&live.job)
                .into_iter()
                .for_each(|tally| tally.count_setpoints(0, 1));
        }
        for (offset, now_ns, mut decision) in stretch.decisions {
            let is_late = unsure_ns.is_some_and(|from_ns| now_ns >= from_ns);
            if is_late && Some(offset) > last {
                for ruling in &mut decision.rulings {
                    ruling.setpoints.clear();
                    if let Some(tally) = tallies.of(&ruling.job) {
                        tally.unsure_from.get_or_insert(offset);
                    }
                }
            }
            tallies.take(1, offset, decision, None);
        }
        tallies.settle(false);
        Ok(())
    }
}
