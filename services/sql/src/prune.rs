//! Finds the files that a query's filters can match, by their names alone.
//!
//! Days are ruled out before anything in them is listed.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Date32Array, Int64Array, StringViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Column;
use datafusion::common::pruning::PruningStatistics;
use datafusion::error::Result;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::scalar::ScalarValue;
use takt_archive::{Archive, MICROSECOND, Part, Selection, Table, day_ns};

use crate::files::external;

/// What is known of a day, or of a file.
struct Bounds<'a> {
    day: i64,
    times_ns: Range<i64>,
    part: Option<&'a Part>,
}

struct Known<'a> {
    schema: &'a SchemaRef,
    bounds: Vec<Bounds<'a>>,
}

impl Known<'_> {
    /// Each one's lowest value of a column, or its highest.
    fn extremes(&self, column: &Column, highest: bool) -> Option<ArrayRef> {
        let each = self.bounds.iter();
        let values: ArrayRef = match column.name() {
            "day" => Arc::new(Date32Array::from_iter_values(each.map(|it| it.day as i32))),
            "asset" => Arc::new(StringViewArray::from_iter(
                each.map(|it| Some(&it.part?.folder.asset)),
            )),
            "offset" => Arc::new(Int64Array::from_iter(each.map(|it| {
                let part = it.part?;
                Some(if highest { part.last } else { part.first } as i64)
            }))),
            "time" => Arc::new(Int64Array::from_iter_values(each.map(|it| {
                let Range { start, end } = it.times_ns;
                (if highest { end - 1 } else { start }) / MICROSECOND
            }))),
            _ => return None,
        };
        let field = self.schema.field_with_name(column.name()).ok()?;
        cast(&values, field.data_type()).ok()
    }
}

impl PruningStatistics for Known<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.extremes(column, false)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.extremes(column, true)
    }

    fn num_containers(&self) -> usize {
        self.bounds.len()
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

fn matching<'a>(
    filter: &PruningPredicate,
    bounds: impl Iterator<Item = Bounds<'a>>,
) -> Result<Vec<bool>> {
    let (schema, bounds) = (filter.schema(), bounds.collect());
    filter.prune(&Known { schema, bounds })
}

/// It blocks.
pub fn parts(archive: &Archive, table: Table, filter: &PruningPredicate) -> Result<Vec<Part>> {
    let mut days = archive.days(table).map_err(external)?;
    let bounds = days.iter().map(|&day| Bounds {
        day,
        times_ns: day_ns(day),
        part: None,
    });
    let mut kept = matching(filter, bounds)?.into_iter();
    days.retain(|_| kept.next() == Some(true));
    let (Some(first), Some(last)) = (days.first(), days.last()) else {
        return Ok(Vec::new());
    };
    let mut selection = Selection::default().during(day_ns(*first).start..day_ns(*last).end);
    let names = |it: &LiteralGuarantee| {
        let names = it
            .literals
            .iter()
            .map(|name| Some(name.try_as_str()??.into()));
        let of_assets = it.column.name() == "asset" && it.guarantee == Guarantee::In;
        names.collect::<Option<_>>().filter(|_| of_assets)
    };
    selection.assets = filter.literal_guarantees().iter().find_map(names);
    let mut parts = archive.parts(table, &selection).map_err(external)?;
    let bounds = parts.iter().map(|part| Bounds {
        day: part.folder.day,
        times_ns: part.times_ns.clone(),
        part: Some(part),
    });
    let mut kept = matching(filter, bounds)?.into_iter();
    parts.retain(|_| kept.next() == Some(true));
    Ok(parts)
}
