//! Finds the files that may hold certain rows, from their names.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::part::{Part, arrange, asset_level, date, day_ns, parse_asset, parse_day};
use crate::{Archive, Error, MICROSECOND, Table};

/// How often a reader starts again because a file was merged away under it.
const TRIES: usize = 8;

/// Which rows of a table are wanted. By default all.
#[derive(Clone, Debug)]
pub struct Selection {
    pub assets: Option<BTreeSet<String>>,
    pub times_ns: Range<i64>,
    pub offsets: Range<u64>,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            assets: None,
            times_ns: i64::MIN..i64::MAX,
            offsets: 0..u64::MAX,
        }
    }
}

impl Selection {
    pub fn of(asset: &str) -> Self {
        Self {
            assets: Some([asset.into()].into()),
            ..Self::default()
        }
    }

    /// It starts with a whole microsecond, like the rows' times.
    pub fn during(self, mut times_ns: Range<i64>) -> Self {
        times_ns.start -= times_ns.start % MICROSECOND;
        Self { times_ns, ..self }
    }

    pub fn offsets(self, offsets: Range<u64>) -> Self {
        Self { offsets, ..self }
    }

    pub(crate) fn touches(&self, times_ns: &Range<i64>) -> bool {
        self.times_ns.start.max(times_ns.start) < self.times_ns.end.min(times_ns.end)
    }
}

impl Archive {
    /// The files to read for a selection, by asset, day and offset. Together they hold each row
    /// once, from their `unique_from` on.
    pub fn parts(&self, table: Table, selection: &Selection) -> Result<Vec<Part>, Error> {
        let mut parts = Vec::new();
        for day in self.days(table)? {
            if !selection.touches(&day_ns(day)) {
                continue;
            }
            let of_day = format!("{table}/day={}", date(day));
            let of_asset = |asset: &String| format!("{of_day}/{}", asset_level(asset));
            let prefixes = match &selection.assets {
                Some(assets) => assets.iter().map(of_asset).collect(),
                None => vec![of_day.clone()],
            };
            for prefix in prefixes {
                parts.extend(self.list_surely(table, &prefix)?);
            }
        }
        let Range { start, end } = selection.offsets;
        parts.retain(|part| {
            let wanted = start <= part.last && part.unique_from < end;
            wanted && !part.is_covered() && selection.touches(&part.times_ns)
        });
        parts.sort_by(|a, b| a.folder.cmp(&b.folder));
        Ok(parts)
    }

    /// Every file below `prefix`, in order. It may miss those of a merge that is going on.
    pub(crate) fn list(&self, table: Table, prefix: &str) -> Result<Vec<Part>, Error> {
        let entries = self.store.list(prefix)?;
        let parse = |entry| Part::parse(table, entry);
        let mut parts = entries.iter().filter_map(parse).collect();
        arrange(&mut parts);
        Ok(parts)
    }

    /// A listing is no snapshot: it can pass the place of a merged file before that is there, and
    /// come to its sources after they are gone. A second one then has the merged file.
    pub(crate) fn list_surely(&self, table: Table, prefix: &str) -> Result<Vec<Part>, Error> {
        let mut parts = self.list(table, prefix)?;
        parts.extend(self.list(table, prefix)?);
        arrange(&mut parts);
        Ok(parts)
    }

    /// The days, counted from 1970, that a table has a folder for.
    pub fn days(&self, table: Table) -> Result<Vec<i64>, Error> {
        self.exists()?;
        let levels = self.store.folders(&table.to_string())?;
        Ok(levels.iter().filter_map(|level| parse_day(level)).collect())
    }

    /// Whole seconds that hold the times of all an asset's rows. `None` if it has none.
    pub fn span(&self, table: Table, asset: &str) -> Result<Option<Range<i64>>, Error> {
        let parts = self.parts(table, &Selection::of(asset))?.into_iter();
        let times = parts.map(|part| part.times_ns);
        Ok(times.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)))
    }

    pub fn assets(&self, table: Table) -> Result<BTreeSet<String>, Error> {
        let mut assets = BTreeSet::new();
        for day in self.days(table)? {
            let levels = self.store.folders(&format!("{table}/day={}", date(day)))?;
            assets.extend(levels.iter().filter_map(|level| parse_asset(level)));
        }
        Ok(assets)
    }

    /// Repeats `read` while it gives `None`, which says that a file it had listed is gone.
    pub fn despite_merges<T, E: From<Error>>(
        &self,
        mut read: impl FnMut() -> Result<Option<T>, E>,
    ) -> Result<T, E> {
        let result = (0..TRIES).find_map(|_| read().transpose());
        let restless = "files keep being merged or removed while they are read; try again";
        result.unwrap_or_else(|| Err(self.store.error(restless).into()))
    }
}
