//! Lets a query read an archive that is being written.
//!
//! Small new files are soon merged away, so they are copied into memory as the query is planned.
//! So are files that overlap others, less the rows that they share. If any other file goes, the
//! query starts again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::path::Path;
use datafusion::prelude::SessionContext;
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};
use takt_archive::{Archive, Part, Selection};
use takt_wire::time;

const SMALL_BYTES: u64 = 2 << 20;
const NEW_NS: i64 = 3 * 3600 * time::SECOND;
/// What is copied without need, at most.
const COPIED_BYTES: u64 = 256 << 20;
const FOLDERS_AT_ONCE: usize = 8;

pub struct Files {
    pub archive: Archive,
    /// Where DataFusion finds the archive's files, and the copies.
    pub urls: [ObjectStoreUrl; 2],
    copies: Arc<InMemory>,
    copied_bytes: AtomicU64,
}

/// A file as DataFusion is to read it.
pub struct Held {
    pub part: Part,
    /// Which of [`Files::urls`] has it.
    pub store: usize,
    pub path: Path,
    pub bytes: u64,
}

pub fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Some layers pass on only the words of an error.
pub fn was_merged_away(error: &anyhow::Error) -> bool {
    let words = format!("{error:#}");
    words.contains("Object at location") && words.contains("not found")
}

impl Files {
    pub fn register(archive: Archive, context: &SessionContext) -> Result<Self> {
        let urls = [
            ObjectStoreUrl::parse("takt://archive")?,
            ObjectStoreUrl::parse("takt://copies")?,
        ];
        let copies = Arc::new(InMemory::new());
        context.register_object_store(urls[0].as_ref(), archive.store().objects());
        context.register_object_store(urls[1].as_ref(), copies.clone());
        Ok(Self {
            copied_bytes: AtomicU64::new(0),
            archive,
            urls,
            copies,
        })
    }

    /// Files that have at least the rows of `parts`, each row once.
    pub async fn hold(self: &Arc<Self>, parts: Vec<Part>) -> Result<Vec<Held>> {
        let folders = parts.chunk_by(|a, b| a.folder == b.folder);
        let folders: Vec<_> = folders.map(<[_]>::to_vec).collect();
        let work = stream::iter(folders).map(|parts| {
            let files = self.clone();
            let task = tokio::task::spawn_blocking(move || files.hold_folder(parts));
            async {
                task.await
                    .map_err(external)?
                    .map_err(|error| DataFusionError::External(error.into()))
            }
        });
        work.buffered(FOLDERS_AT_ONCE).try_concat().await
    }

    fn hold_folder(&self, parts: Vec<Part>) -> anyhow::Result<Vec<Held>> {
        let folder = parts[0].folder.clone();
        let mut listed = Some(parts);
        self.archive.despite_merges(|| {
            let whole = Selection::of(&folder.asset).during(takt_archive::day_ns(folder.day));
            let anew = || self.archive.parts(folder.table, &whole);
            let parts = listed.take().map_or_else(anew, Ok)?;
            parts.into_iter().map(|part| self.hold_file(part)).collect()
        })
    }

    /// `None` if it is gone.
    fn hold_file(&self, part: Part) -> anyhow::Result<Option<Held>> {
        let new = takt_telemetry::clock() - part.modified_ns < NEW_NS;
        let room = self.copied_bytes.load(Ordering::Relaxed) < COPIED_BYTES;
        let (mut store, mut path, mut bytes) = (0, Path::parse(part.key())?, part.bytes);
        if part.overlaps() || new && room && bytes < SMALL_BYTES {
            let Some(content) = self.archive.unique_content(&part)? else {
                return Ok(None);
            };
            (store, bytes) = (1, content.len() as u64);
            path = path.join(part.unique_from.to_string());
            self.copied_bytes.fetch_add(bytes, Ordering::Relaxed);
            block_on(self.copies.put(&path, content.into()))?;
        }
        Ok(Some(Held {
            part,
            store,
            path,
            bytes,
        }))
    }
}
