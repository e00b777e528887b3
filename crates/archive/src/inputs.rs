//! Streams an asset's inputs in the order of the log.
//!
//! A clock that was set back can put later inputs in the folder of an earlier day, so files whose
//! offsets interleave are read side by side.

use std::cmp::Reverse;
use std::ops::Range;

use takt_wire::{Input, Message, Moment};

use crate::codec::{Batches, Hint};
use crate::rows::InputRow;
use crate::{Archive, Error, Part, Selection, Table};

#[derive(Clone, Debug, PartialEq)]
pub struct Logged {
    /// It changes only where the log was made anew, and its offsets began again.
    pub log: u64,
    pub offset: u64,
    pub input: Input,
}

/// A log, and an offset in it.
type Place = (u64, u64);

struct Cursor {
    part: Part,
    batches: Batches,
    /// The rest of the present batch, backwards.
    rows: Vec<InputRow>,
}

struct Inputs {
    archive: Archive,
    selection: Selection,
    /// The files not yet opened, backwards.
    waiting: Vec<Part>,
    open: Vec<Cursor>,
    /// Of the last input given.
    given: Option<Place>,
}

impl Archive {
    /// Each input that the bridge received within `times_ns`, exactly as the log held it.
    pub fn inputs(
        &self,
        asset: &str,
        times_ns: Range<i64>,
    ) -> Result<impl Iterator<Item = Result<Logged, Error>> + Send + use<>, Error> {
        let mut inputs = Inputs {
            archive: self.clone(),
            selection: Selection::of(asset).during(times_ns.clone()),
            waiting: Vec::new(),
            open: Vec::new(),
            given: None,
        };
        inputs.list()?;
        let read = std::iter::from_fn(move || {
            let next = inputs.next();
            if next.is_err() {
                (inputs.waiting, inputs.open) = Default::default();
            }
            next.transpose()
        });
        let exactly = move |moment: Moment| times_ns.contains(&moment.now_ns);
        Ok(read.filter(move |it| {
            it.as_ref()
                .map_or(true, |it| it.input.moment.is_some_and(&exactly))
        }))
    }
}

impl Inputs {
    fn list(&mut self) -> Result<(), Error> {
        self.open.clear();
        self.waiting = self.archive.parts(Table::Inputs, &self.selection)?;
        let given = self.given;
        self.waiting.retain(|it| Some((it.log, it.last)) > given);
        self.waiting.sort_by_key(|it| Reverse((it.log, it.first)));
        Ok(())
    }

    /// The place of the lowest input in the open files, and which of them has it.
    fn lowest(&mut self) -> Result<Option<(Place, usize)>, Error> {
        for cursor in &mut self.open {
            while cursor.rows.is_empty() {
                let Some(batch) = cursor.batches.next() else {
                    break;
                };
                cursor.rows = self.archive.typed(&cursor.part, &batch?)?;
                cursor.rows.reverse();
            }
        }
        self.open.retain(|cursor| !cursor.rows.is_empty());
        let place = |(at, it): (_, &Cursor)| Some(((it.part.log, it.rows.last()?.offset), at));
        Ok(self.open.iter().enumerate().filter_map(place).min())
    }

    /// Opens the next file. If that is gone, it starts again from a new listing.
    fn open_next(&mut self) -> Result<Option<()>, Error> {
        let Some(part) = self.waiting.pop() else {
            return Ok(Some(()));
        };
        let batches = self
            .archive
            .batches(&part, &self.selection, Hint::default());
        let Some(batches) = batches? else {
            return self.list().map(|()| None);
        };
        self.open.push(Cursor {
            part,
            batches,
            rows: Vec::new(),
        });
        Ok(Some(()))
    }

    fn next(&mut self) -> Result<Option<Logged>, Error> {
        loop {
            let lowest = self.lowest()?;
            let due = |part: &Part| lowest.is_none_or(|(place, _)| (part.log, part.first) < place);
            if self.waiting.last().is_some_and(due) {
                self.archive.clone().despite_merges(|| self.open_next())?;
                continue;
            }
            let Some((place @ (log, offset), at)) = lowest else {
                return Ok(None);
            };
            let cursor = &mut self.open[at];
            if let Some(row) = cursor.rows.pop().filter(|_| Some(place) > self.given) {
                self.given = Some(place);
                let input = Input::decode(row.protobuf.as_slice());
                let input = input.map_err(|error| self.archive.damaged(&cursor.part, error))?;
                return Ok(Some(Logged { log, offset, input }));
            }
        }
    }
}
