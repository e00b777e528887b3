//! Writes rows as new files, less those that their folder already has.
//!
//! A folder's rows must be written in the order of their offsets, starting at or before the first
//! that is missing. Writing them again does no harm.

use std::any::Any;
use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use parquet::errors::ParquetError;
use takt_store::Bytes;
use takt_wire::time::SECOND;

use crate::codec::{Encoder, narrow, places};
use crate::merge::{Thoroughness, plan};
use crate::part::{DAY_NS, arrange};
use crate::{Archive, Error, Folder, MICROSECOND, Part, Row, Selection, Table};

/// Rows of one folder, in whatever form they are cheap to gather in.
pub(crate) trait Pile: Any + Send + Sync {
    fn batches(&self) -> Vec<RecordBatch>;
}

impl<R: Row + Sync> Pile for Vec<R> {
    fn batches(&self) -> Vec<RecordBatch> {
        vec![R::batch(self)]
    }
}

/// By table and day.
type Piles = BTreeMap<(Table, i64), Box<dyn Pile>>;

/// Rows that wait to be written.
#[derive(Default)]
pub struct Rows {
    pub(crate) log: u64,
    pub(crate) bytes: usize,
    /// By asset.
    piles: BTreeMap<String, Piles>,
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.piles.is_empty()
    }

    pub(crate) fn push<R: Row + Sync>(&mut self, table: Table, asset: &str, row: R) {
        self.bytes += row.bytes();
        self.pile::<Vec<R>>(table, asset, row.time_ns()).push(row);
    }

    pub(crate) fn pile<P: Pile + Default>(
        &mut self,
        table: Table,
        asset: &str,
        time_ns: i64,
    ) -> &mut P {
        let piles = self.piles.entry(asset.into()).or_default();
        let pile = piles.entry((table, time_ns.div_euclid(DAY_NS)));
        let pile: &mut dyn Any = pile.or_insert_with(|| Box::new(P::default())).as_mut();
        pile.downcast_mut().expect("a table has one kind of pile")
    }
}

/// A folder that was written to.
pub struct Written {
    pub folder: Folder,
    pub rows: usize,
    pub bytes: u64,
    /// It has files to merge.
    pub untidy: bool,
}

impl Archive {
    pub fn write(&self, rows: &Rows) -> Result<Vec<Written>, Error> {
        self.prepare()?;
        let mut written = Vec::new();
        for (asset, piles) in &rows.piles {
            for (&(table, day), pile) in piles {
                let asset = asset.clone();
                let folder = Folder { table, asset, day };
                written.push(self.append(folder, rows.log, &pile.batches())?);
            }
        }
        Ok(written)
    }

    fn append(&self, folder: Folder, log: u64, batches: &[RecordBatch]) -> Result<Written, Error> {
        let mut parts = self.list(folder.table, &folder.key())?;
        let of_log = parts.iter().filter(|part| part.log == log);
        let next = of_log.map(|part| part.last.saturating_add(1)).max();
        let missing = Selection::default().offsets(next.unwrap_or(0)..u64::MAX);
        let file = encode(&folder, log, batches, &missing);
        let (mut rows, mut bytes) = (0, 0);
        if let Some((part, content, count)) = file.map_err(|error| self.store.error(error))? {
            (rows, bytes) = (count, content.len() as u64);
            self.store.put(&part.key(), content)?;
            parts.push(part);
            arrange(&mut parts);
        }
        Ok(Written {
            untidy: plan(&parts, Thoroughness::Thrifty, &|_| false).is_some(),
            folder,
            rows,
            bytes,
        })
    }
}

/// The file for the selected rows, with their count. `None` if there are none.
fn encode(
    folder: &Folder,
    log: u64,
    batches: &[RecordBatch],
    selection: &Selection,
) -> Result<Option<(Part, Bytes, usize)>, ParquetError> {
    let Some(any) = batches.first() else {
        return Ok(None);
    };
    let mut encoder = Encoder::new(any.schema())?;
    let (mut times_us, mut offsets, mut rows) = ((i64::MAX, i64::MIN), (i64::MAX, i64::MIN), 0);
    let widen = |(low, high): (i64, i64), value: &i64| (low.min(*value), high.max(*value));
    for batch in batches {
        let batch = narrow(batch, selection)?;
        let places = places(&batch)?;
        times_us = places.0.iter().fold(times_us, widen);
        offsets = places.1.iter().fold(offsets, widen);
        rows += batch.num_rows();
        encoder.push(&batch)?;
    }
    if rows == 0 {
        return Ok(None);
    }
    let second = |time_us: i64| time_us * MICROSECOND / SECOND * SECOND;
    let content = encoder.finish()?;
    let part = Part {
        folder: folder.clone(),
        log,
        first: offsets.0 as u64,
        last: offsets.1 as u64,
        times_ns: second(times_us.0)..second(times_us.1) + SECOND,
        bytes: content.len() as u64,
        modified_ns: 0,
        unique_from: offsets.0 as u64,
    };
    Ok(Some((part, content, rows)))
}
