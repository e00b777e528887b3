//! The steps' memory at certain times, from which a replay can start. To the archive it is bytes.

use takt_store::{escape, unescape};

use crate::part::{DAY_NS, parse_asset, parse_day};
use crate::{Archive, Error, Folder, Table};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Saved {
    pub time_ns: i64,
    pub name: String,
    asset: String,
}

impl Saved {
    fn key(&self) -> String {
        let folder = folder(&self.asset, self.time_ns.div_euclid(DAY_NS));
        format!("{folder}/{}_{}.zst", self.time_ns, escape(&self.name))
    }

    pub(crate) fn parse(key: &str) -> Option<Self> {
        let [_, day, asset, file] = key.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (time_ns, name) = file.strip_suffix(".zst")?.split_once('_')?;
        parse_day(day)?;
        Some(Self {
            time_ns: time_ns.parse().ok()?,
            name: unescape(name)?,
            asset: parse_asset(asset)?,
        })
    }
}

fn folder(asset: &str, day: i64) -> String {
    let (table, asset) = (Table::Checkpoints, asset.into());
    Folder { table, asset, day }.key()
}

impl Archive {
    pub fn put_checkpoint(
        &self,
        asset: &str,
        time_ns: i64,
        name: &str,
        content: &[u8],
    ) -> Result<(), Error> {
        let saved = Saved {
            time_ns,
            name: name.into(),
            asset: asset.into(),
        };
        let packed = zstd::bulk::Compressor::new(1).and_then(|mut compressor| {
            compressor.include_checksum(true)?;
            compressor.compress(content)
        });
        let packed = packed.map_err(|error| self.store.error(error))?;
        self.prepare()?;
        self.store.put(&saved.key(), packed)
    }

    /// Oldest first.
    pub fn checkpoints(&self, asset: &str) -> Result<Vec<Saved>, Error> {
        let mut saved = Vec::new();
        for day in self.days(Table::Checkpoints)? {
            let entries = self.store.list(&folder(asset, day))?;
            saved.extend(entries.iter().filter_map(|entry| Saved::parse(&entry.key)));
        }
        saved.sort();
        Ok(saved)
    }

    /// `None` if retention has removed it since.
    pub fn checkpoint(&self, saved: &Saved) -> Result<Option<Vec<u8>>, Error> {
        let key = saved.key();
        let packed = self.store.get(&key)?;
        let content = packed.map(|packed| zstd::decode_all(&packed[..]));
        let damaged = |error| self.store.error(format!("{key} is damaged: {error}"));
        content.transpose().map_err(damaged)
    }
}
