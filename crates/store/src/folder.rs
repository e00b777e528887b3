//! A store in a folder.
//!
//! A file is written in a folder of drafts and then moved to its place, so a crash leaves nothing
//! half written where another program would read it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStoreExt, PutMode};

use crate::{Location, Objects, Store};

pub(crate) const DRAFTS: &str = ".drafts";
const ABANDONED: Duration = Duration::from_secs(3600);

pub(crate) fn open(folder: &std::path::Path) -> Result<Objects, String> {
    let folder = std::path::absolute(folder).map_err(|error| error.to_string())?;
    // Keys cannot hold `..`, and only what exists can be resolved.
    let resolved = folder.ancestors().find_map(|existing| {
        let rest = folder.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.join(rest))
    });
    let prefix = Path::from_absolute_path(resolved.unwrap_or(folder));
    Ok(Arc::new(PrefixStore::new(
        LocalFileSystem::new().with_fsync(true),
        prefix.map_err(|error| error.to_string())?,
    )))
}

pub(crate) async fn write(
    objects: &Objects,
    path: &Path,
    content: Bytes,
    mode: PutMode,
) -> object_store::Result<()> {
    let draft = Path::from(format!("{DRAFTS}/{:x}", RandomState::new().hash_one(path)));
    objects.put(&draft, content.into()).await?;
    let moved = match mode {
        PutMode::Create => objects.rename_if_not_exists(&draft, path).await,
        _ => objects.rename(&draft, path).await,
    };
    if moved.is_err() {
        let _ = objects.delete(&draft).await;
    }
    moved
}

pub(crate) fn remove_empty_parents(root: &std::path::Path, key: &str) {
    for (end, _) in key.rmatch_indices('/') {
        if std::fs::remove_dir(root.join(&key[..end])).is_err() {
            break;
        }
    }
}

impl Store {
    /// Removes what writers left behind when they crashed.
    pub fn remove_abandoned_drafts(&self) {
        let Location::Folder(root) = self.location() else {
            return;
        };
        let drafts = std::fs::read_dir(root.join(DRAFTS));
        for draft in drafts.into_iter().flatten().flatten() {
            let modified = draft.metadata().and_then(|about| about.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED)) {
                let _ = std::fs::remove_file(draft.path());
            }
        }
    }
}
