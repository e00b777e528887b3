//! Makes references from the machine's own cycles.
//!
//! Runs that are alike gather in one entry, and five make its reference. An odd run gathers no
//! others, and an edited operation gathers its own. A run that takes the usual time with another
//! load may be that of a broken tool, and founds nothing beside a reference.

use serde::{Deserialize, Serialize};
use takt_pipeline::Shelf;

use super::{DRIFT, Entry, Program};
use crate::example::Example;
use crate::history::{Context, Mark};
use crate::reference::{COARSE_NS, Key};
use crate::statistics::{mean, quantile};
use crate::teach::Lesson;

/// The cycles that make a reference.
pub const TEACHING: usize = 5;
/// It is made anew from this many, and the last is final.
const LESSONS: [usize; 5] = [TEACHING, 8, 12, 17, 24];
/// The values of one entry's examples, at most.
const MAX_VALUES: usize = 100_000;
const FOLDS: usize = 5;
const MAX_ENTRIES: usize = 256;
const MAX_CONTEXTS: usize = 6;
const MAX_VARIANTS: usize = 8;
/// An entry is dropped when others have run in its place this often: without a reference, and with.
const OUTLIVED: (u32, u32) = (12, 60);

/// A finished operation from which something may be learned.
pub struct Run {
    pub context: Context,
    pub key: Key,
    pub example: Example,
    /// Every cycle's start is told.
    pub starts_told: bool,
}

/// Enough of a run to tell it from a different one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    seconds: f32,
    /// The time that one new value takes.
    step: f32,
    /// From the first load to the last.
    busy: f32,
    /// The load over time: above its lowest, and in all.
    work: f32,
    total: f32,
}

impl Signature {
    fn of(example: &Example) -> Self {
        let period = example.period_ns as f32 / 1e9;
        let sample = period * example.stride as f32;
        let mut loads = Vec::new();
        example.rows(|row, _| {
            loads.push(row.iter().map(|value| value.abs()).sum::<f32>());
            true
        });
        let [low, high] = [0.05, 0.95].map(|share| quantile(loads.iter().copied(), share));
        let is_loaded = |load: &f32| *load > low + 0.25 * (high - low);
        let (first, last) = (
            loads.iter().position(is_loaded),
            loads.iter().rposition(is_loaded),
        );
        let seconds = sample * loads.len() as f32;
        Self {
            seconds,
            step: sample.max(period * example.grain as f32),
            busy: sample * (last.unwrap_or(0) - first.unwrap_or(0)) as f32,
            work: seconds * (mean(&loads) - low).max(0.0),
            total: seconds * mean(&loads),
        }
    }

    fn is_as_long(&self, other: &Self, share: f32) -> bool {
        let is_near =
            |a: f32, b: f32| (a - b).abs() <= share * a.max(b) + self.step.min(other.step);
        is_near(self.seconds, other.seconds)
    }

    /// `share` is by how much the times may differ. Loads may differ by twice that.
    fn is_like(&self, other: &Self, share: f32) -> bool {
        if self.step.max(other.step) * 1e9 > COARSE_NS as f32 {
            return self.is_as_long(other, 1.5 * share);
        }
        let busy = self.busy.max(other.busy);
        let is_as_busy = (self.busy - other.busy).abs() <= share * busy && busy > 20.0 * self.step;
        let allowed = share * (2.0 * self.work.max(other.work) + 0.5 * self.total.min(other.total));
        (self.is_as_long(other, share) || is_as_busy) && (self.work - other.work).abs() <= allowed
    }

    fn blend(&mut self, other: &Self, count: usize) {
        let pairs = [
            (&mut self.seconds, other.seconds),
            (&mut self.step, other.step),
            (&mut self.busy, other.busy),
            (&mut self.work, other.work),
            (&mut self.total, other.total),
        ];
        for (own, other) in pairs {
            *own += (other - *own) / count as f32;
        }
    }
}

impl Entry {
    /// Whether it is being learned, and has run often and lately enough to be taken for real.
    pub fn is_coming(&self) -> bool {
        !self.has_reference && self.cycles >= 2 && self.passed_over < 2
    }

    fn add_context(&mut self, context: Context) {
        if !self.contexts.contains(&context) {
            self.contexts.truncate(MAX_CONTEXTS - 1);
            self.contexts.insert(0, context);
        }
    }
}

impl Program {
    /// Which of its tool's uses a context is, by the order in which they were first met.
    pub fn turn(&self, context: &Context) -> u32 {
        let own = self.expected(context);
        let first = own.iter().map(|entry| entry.id).min().unwrap_or(u32::MAX);
        let cycles = own.iter().map(|entry| entry.cycles).max().unwrap_or(0);
        let mut earlier: Vec<&Entry> = Vec::new();
        for entry in self
            .entries
            .iter()
            .filter(|e| e.key.tool == context.tool && e.id < first)
        {
            let is_variant =
                |other: &&Entry| other.contexts.iter().any(|c| entry.contexts.contains(c));
            if entry.cycles >= cycles.min(2) && !earlier.iter().any(is_variant) {
                earlier.push(entry);
            }
        }
        1 + earlier.len() as u32
    }

    /// Takes a run that has passed an entry's limits with this cutting load. False if it is in a
    /// new context and unlike the entry's own runs.
    pub fn reinforce(&mut self, id: u32, run: &Run, load: Option<f32>, shelf: &mut Shelf) -> bool {
        let Some(entry) = self.entry_mut(id) else {
            return false;
        };
        if !entry.contexts.contains(&run.context) {
            if !entry.signature.is_like(&Signature::of(&run.example), 0.1) {
                return false;
            }
            entry.add_context(run.context);
        }
        let is_drifting =
            |load: f32| !(DRIFT.0..DRIFT.1 - 0.05).contains(&(load / entry.taught_load));
        if entry.cycles < LESSONS[LESSONS.len() - 1]
            && !load.is_some_and(|load| entry.taught_load > 0.0 && is_drifting(load))
        {
            self.gather(id, run, shelf);
        }
        true
    }

    /// Takes a run that has no reference, or has not gone as its reference did. Gives its entry.
    pub fn found(&mut self, run: &Run, edited: bool, shelf: &mut Shelf) -> Option<u32> {
        if run.context.before[1] == Mark::Unknown {
            return None;
        }
        let signature = Signature::of(&run.example);
        let expected = self.expected(&run.context);
        let may_be_damage = |entry: &&Entry| {
            let own = &entry.signature;
            let is_as_fast = (0.75..1.33).contains(&(own.step / signature.step));
            let is_emptied = signature.work < 0.2 * own.work && own.work > 0.3 * own.total;
            let is_proven = entry.has_cuts && !edited;
            let is_same_time = own.is_as_long(&signature, 0.05) && is_as_fast;
            is_proven && (is_same_time || is_emptied)
                || is_same_time && is_emptied && entry.cycles > 1
        };
        let is_like =
            |entry: &&&Entry| !entry.has_reference && entry.signature.is_like(&signature, 0.15);
        let known = expected.iter().find(is_like).map(|entry| entry.id);
        if known.is_none() && expected.iter().any(may_be_damage) {
            return None;
        }
        let is_new = expected.is_empty();
        let id = known.or_else(|| self.adopt(run, &signature).filter(|_| is_new));
        let id = id.unwrap_or_else(|| self.add(run, shelf));
        self.entry_mut(id)?.add_context(run.context);
        self.visit(id, &run.context, shelf);
        self.gather(id, run, shelf);
        Some(id)
    }

    /// An entry whose first run came before its context was wholly known.
    fn adopt(&mut self, run: &Run, signature: &Signature) -> Option<u32> {
        let is_early = |entry: &&mut Entry| {
            matches!(&entry.contexts[..], [own] if own.may_be(&run.context, run.starts_told))
                && !entry.has_reference
                && entry.signature.is_like(signature, 0.11)
        };
        self.entries.iter_mut().find(is_early).map(|entry| entry.id)
    }

    fn add(&mut self, run: &Run, shelf: &mut Shelf) -> u32 {
        let worth = |entry: &&Entry| (entry.has_reference, entry.seen);
        let variants = self.expected(&run.context);
        let spare = match (variants.len(), self.entries.len()) {
            (MAX_VARIANTS.., _) => variants.into_iter().min_by_key(worth),
            (_, MAX_ENTRIES..) => self.entries.iter().min_by_key(worth),
            _ => None,
        };
        let spare = spare.map(|entry| entry.id);
        self.forget(|entry| Some(entry.id) == spare, shelf);
        self.next_id += 1;
        (self.entries).push(Entry::new(self.next_id, run.key, vec![run.context]));
        self.next_id
    }

    /// Drops the entries that others have replaced.
    pub fn tidy(&mut self, shelf: &mut Shelf) {
        let is_outlived = |entry: &Entry| match entry.has_reference {
            true => entry.passed_over > OUTLIVED.1,
            false => entry.passed_over > OUTLIVED.0,
        };
        if !self.is_trained {
            self.forget(is_outlived, shelf);
        }
    }

    /// Adds an example to an entry, and teaches it if the time has come.
    fn gather(&mut self, id: u32, run: &Run, shelf: &mut Shelf) {
        let name = self.part(id, "examples");
        let mut examples: Vec<Example> = shelf.get(&name).unwrap_or_default();
        examples.push(run.example.clone());
        let stride = examples.iter().map(|e| e.stride).max().unwrap_or(1);
        for example in examples.iter_mut().filter(|e| e.stride < stride) {
            example.coarsen(stride / example.stride);
        }
        let values = |examples: &[Example]| -> usize {
            let of = |example: &Example| {
                example.samples() * example.series.len() + 2 * example.blocks.len()
            };
            examples.iter().map(of).sum()
        };
        let most = LESSONS[LESSONS.len() - 1];
        while examples.len() > most || values(&examples) > MAX_VALUES {
            examples.remove(0);
        }
        let Some(entry) = self.entry_mut(id) else {
            return;
        };
        entry.cycles = if entry.has_reference {
            entry.cycles + 1
        } else {
            examples.len()
        };
        entry
            .signature
            .blend(&Signature::of(&run.example), entry.cycles);
        let is_due =
            LESSONS.contains(&entry.cycles) || !entry.has_reference && entry.cycles >= TEACHING;
        let is_final = entry.has_reference && entry.cycles == most;
        if is_due {
            self.teach(id, &mut examples, shelf);
        }
        if is_final || shelf.put(&name, &examples).is_err() {
            shelf.retain(|known| known != name);
        }
        self.save(shelf);
    }

    /// Throws out the odd examples, and makes a reference of the rest if they are enough.
    fn teach(&mut self, id: u32, examples: &mut Vec<Example>, shelf: &mut Shelf) -> Option<()> {
        let (name, key) = (self.part(id, "reference"), self.entry(id)?.key);
        let mut lesson = Lesson::new(key, examples.clone(), FOLDS);
        if let Some(odd) = lesson
            .take_if(|lesson| !lesson.odd.is_empty())
            .map(|it| it.odd)
        {
            let mut places = 0..;
            examples.retain(|_| places.next().is_some_and(|at| !odd.contains(&at)));
            lesson = (examples.len() >= TEACHING)
                .then(|| Lesson::new(key, examples.clone(), FOLDS))
                .flatten();
        }
        let entry = self.entry_mut(id)?;
        if !entry.has_reference {
            entry.cycles = examples.len().min(TEACHING - 1);
        }
        let reference = lesson?.teach(None, true)(None);
        shelf.put(&name, &reference).ok()?;
        entry.cycles = entry.cycles.max(reference.cycles);
        (entry.taught_load, entry.has_cuts) =
            (reference.first_load, reference.shape.outline.has_cuts());
        entry.has_reference = true;
        self.references.insert(id, reference);
        Some(())
    }
}
