//! What is known of one program on one path: an entry for each of its operations.
//!
//! A program, each reference and each entry's examples are separate values on the shelf. The one
//! that runs is also in the checkpoint, and its references are decoded when they are first needed.

mod learning;

use std::collections::BTreeMap;

pub use learning::{Run, TEACHING};
use serde::{Deserialize, Serialize};
use takt_pipeline::Shelf;

use crate::history::Context;
use crate::model::{Model, Slot};
use crate::reference::{Key, Reference};
use crate::statistics::median;
use learning::Signature;

/// Of what is on the shelf. Values of another version are passed over, and give way in time.
const FORMAT: &str = "1";
const PROGRAM: &str = "program";
/// Each false alarm widens an operation's limits by this factor, up to the bound.
const WIDENING: (f32, f32) = (1.25, 2.0);
/// The latest cycles by whose load a tool's wear is told.
const RECENT: usize = 5;
/// Limits follow the load between these shares of what was taught.
pub const DRIFT: (f32, f32) = (0.7, 1.35);
/// Beyond this share it is an overload.
const OVERLOAD: f32 = 1.5;
/// What is not learned, such as the wear, is saved after this many operations.
const SAVED_EVERY: u64 = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: u32,
    pub key: Key,
    pub contexts: Vec<Context>,
    /// The good cycles that it has been taught.
    pub cycles: usize,
    pub has_reference: bool,
    has_cuts: bool,
    signature: Signature,
    /// The program's clock when it last ran, and how often another has run in its place since.
    seen: u64,
    passed_over: u32,
    pub widening: f32,
    /// The cutting load when it was first taught and in the latest cycles, as shares of the
    /// reference's.
    taught_load: f32,
    loads: Vec<f32>,
    /// Above 0 if the machine usually stands before it, and if the program usually ends with it.
    pub follows_stop: u8,
    pub ends_cycle: u8,
}

/// Keeps a habit above 0 while it is met now and then.
pub fn note_habit(habit: &mut u8, is_met: bool) {
    *habit = if is_met {
        (*habit + 1).min(3)
    } else {
        habit.saturating_sub(1)
    };
}

impl Entry {
    fn new(id: u32, key: Key, contexts: Vec<Context>) -> Self {
        Self {
            id,
            key,
            contexts,
            cycles: 0,
            has_reference: false,
            has_cuts: false,
            signature: Signature::default(),
            seen: 0,
            passed_over: 0,
            widening: 1.0,
            taught_load: 0.0,
            loads: Vec::new(),
            follows_stop: 0,
            ends_cycle: 0,
        }
    }

    /// The least and the most of the reference's load that its tool may have now. A fresh tool may
    /// come at any time.
    pub fn gains(&self) -> (f32, f32) {
        if self.taught_load <= 0.0 {
            return (1.0, 1.0);
        }
        let recent = match self.loads.len() {
            ..3 => 1.0,
            _ => (median(self.loads.iter().copied()) / self.taught_load).clamp(DRIFT.0, DRIFT.1),
        };
        let taught = self.taught_load;
        (
            (taught * recent.min(1.0)).min(1.0),
            (taught * recent).max(1.0),
        )
    }

    /// Takes a good cycle's cutting load. If that has crept too far, gives its share of what was
    /// taught, and the limit of that.
    pub fn note_load(&mut self, load: f32, tolerance: f32) -> Option<(f32, f32)> {
        if self.loads.len() == RECENT {
            self.loads.remove(0);
        }
        self.loads.push(load);
        let limit = 1.0 + (OVERLOAD - 1.0) * tolerance;
        let share = median(self.loads.iter().copied()).min(load) / self.taught_load;
        let has_crept = self.loads.len() >= 3 && self.taught_load > 0.0 && share > limit;
        has_crept.then_some((share, limit))
    }

    /// Whether its load has lately been above all that the limits follow.
    pub fn has_crept(&self) -> bool {
        self.taught_load > 0.0 && median(self.loads.iter().copied()) > DRIFT.1 * self.taught_load
    }

    pub fn has_fresh_tool(&mut self) {
        self.loads.clear();
    }

    pub fn widen(&mut self) {
        self.widening = (self.widening * WIDENING.0).min(WIDENING.1);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// Its name on the shelf.
    pub place: String,
    pub name: Option<String>,
    /// Its references are a model's.
    pub is_trained: bool,
    pub entries: Vec<Entry>,
    next_id: u32,
    /// The operations that it has seen.
    clock: u64,
    #[serde(skip)]
    references: BTreeMap<u32, Reference>,
}

impl Program {
    /// The names on the shelf of all programs.
    pub fn places(shelf: &Shelf) -> Vec<String> {
        let names = shelf.names().filter(|name| name.ends_with(PROGRAM));
        names.map(Into::into).collect()
    }

    /// What was learned holds only for the same path, signals and model.
    pub fn place(
        path: usize,
        signals: &[String],
        model: Option<&Model>,
        name: Option<&str>,
    ) -> String {
        let source = model.map_or(name.unwrap_or_default(), |model| &model.version);
        let kind = if model.is_some() { "model" } else { "self" };
        let id = takt_wire::id(&[FORMAT, &path.to_string(), &signals.join("\n"), kind, source]);
        format!("{id}/{PROGRAM}")
    }

    pub fn open(place: String, name: Option<String>, model: Option<&Model>, shelf: &Shelf) -> Self {
        shelf.get(&place).unwrap_or_else(|| Self {
            place,
            name,
            is_trained: model.is_some(),
            entries: model.map(Self::entries_of).unwrap_or_default(),
            next_id: 0,
            clock: 0,
            references: BTreeMap::new(),
        })
    }

    fn entries_of(model: &Model) -> Vec<Entry> {
        let entry = |(id, (reference, slot)): (u32, (&Reference, &Slot))| Entry {
            cycles: reference.cycles,
            has_reference: true,
            taught_load: reference.first_load,
            follows_stop: 3 * u8::from(slot.is_first),
            ends_cycle: 3 * u8::from(slot.is_last),
            ..Entry::new(id, reference.key, slot.contexts.clone())
        };
        (0..)
            .zip(model.references.iter().zip(&model.slots))
            .map(entry)
            .collect()
    }

    pub fn save(&self, shelf: &mut Shelf) {
        if !self.entries.is_empty() || self.next_id > 0 {
            shelf
                .put(&self.place, self)
                .expect("a program's entries are bounded");
        }
    }

    fn part(&self, id: u32, kind: &str) -> String {
        format!("{}{id}/{kind}", self.place.trim_end_matches(PROGRAM))
    }

    pub fn entry(&self, id: u32) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == id)
    }

    pub fn entry_mut(&mut self, id: u32) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.id == id)
    }

    /// Has an entry's reference at hand, or else forgets the entry.
    pub fn fetch(&mut self, id: u32, shelf: &Shelf) -> bool {
        if self.is_trained || self.references.contains_key(&id) {
            return true;
        }
        let reference = shelf
            .get(&self.part(id, "reference"))
            .map(Reference::prepared);
        self.references
            .extend(reference.map(|reference| (id, reference)));
        let found = self.references.contains_key(&id);
        self.entries.retain(|entry| found || entry.id != id);
        found
    }

    /// It must have been fetched.
    pub fn reference<'a>(&'a self, id: u32, model: Option<&'a Model>) -> &'a Reference {
        model.map_or_else(
            || &self.references[&id],
            |model| &model.references[id as usize],
        )
    }

    /// The entries that have run in this context, the latest first.
    pub fn expected(&self, context: &Context) -> Vec<&Entry> {
        let entries = self.entries.iter();
        let mut entries: Vec<_> = entries.filter(|e| e.contexts.contains(context)).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.seen));
        entries
    }

    /// How many of its entries are of a tool.
    pub fn uses(&self, tool: Option<u32>) -> usize {
        self.entries.iter().filter(|e| e.key.tool == tool).count()
    }

    /// Notes that an entry has run in a context.
    pub fn visit(&mut self, id: u32, context: &Context, shelf: &mut Shelf) {
        self.clock += 1;
        for entry in &mut self.entries {
            if entry.id == id {
                (entry.seen, entry.passed_over) = (self.clock, 0);
            } else if entry.contexts.contains(context) {
                entry.passed_over += 1;
            }
        }
        if self.clock.is_multiple_of(SAVED_EVERY) {
            self.save(shelf);
        }
    }

    /// Starts over with the chosen entries. A model's keep their references.
    pub fn forget(&mut self, is_chosen: impl Fn(&Entry) -> bool, shelf: &mut Shelf) {
        if self.is_trained {
            for entry in self.entries.iter_mut().filter(|entry| is_chosen(entry)) {
                entry.widening = 1.0;
                entry.has_fresh_tool();
            }
            return;
        }
        let gone: Vec<Entry> = self.entries.extract_if(.., |e| is_chosen(e)).collect();
        for entry in gone {
            let stem = self.part(entry.id, "");
            shelf.retain(|name| !name.starts_with(&stem));
            self.references.remove(&entry.id);
        }
    }
}
