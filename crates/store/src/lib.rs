//! Files under keys like `a/b/c`, in a folder or on S3.
//!
//! A file appears whole or not at all, and a write that has returned survives a power cut. Every
//! call blocks, and may be made from any thread.

mod bucket;
mod folder;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock, mpsc};

pub use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
pub use takt_settings::Location;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build();
    runtime.expect("a process can start a thread")
});

type Objects = Arc<dyn ObjectStore>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub bytes: u64,
    pub modified_ns: i64,
}

#[derive(Clone)]
pub struct Store {
    location: Arc<Location>,
    objects: Objects,
}

impl Store {
    /// Reads the secrets, and connects to nothing. A folder is made by the first write.
    pub fn open(location: &Location) -> Result<Self, Error> {
        let objects = match location {
            Location::Folder(folder) => folder::open(folder),
            Location::Bucket { bucket, prefix, s3 } => {
                bucket::open(bucket, s3, |name| std::env::var(name).ok()).and_then(|bucket| {
                    let prefix = Path::parse(prefix).map_err(|error| error.to_string())?;
                    Ok(Arc::new(PrefixStore::new(bucket, prefix)) as Objects)
                })
            }
        };
        Ok(Self {
            objects: objects.map_err(|error| Error(format!("{location}: {error}")))?,
            location: Arc::new(location.clone()),
        })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The same files, for a library that reads by itself.
    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    /// An error that names this store.
    pub fn error(&self, what: impl fmt::Display) -> Error {
        Error(format!("{}: {what}", self.location))
    }

    pub fn put(&self, key: &str, content: impl Into<Bytes>) -> Result<(), Error> {
        self.write(key, content.into(), PutMode::Overwrite)
            .map(drop)
    }

    /// Writes only if there is no such file, and says whether it did.
    pub fn create(&self, key: &str, content: impl Into<Bytes>) -> Result<bool, Error> {
        self.write(key, content.into(), PutMode::Create)
    }

    fn write(&self, key: &str, content: Bytes, mode: PutMode) -> Result<bool, Error> {
        let location = self.location.clone();
        self.run(key, |objects, path| async move {
            let written = match &*location {
                Location::Folder(_) => folder::write(&objects, &path, content, mode).await,
                Location::Bucket { .. } => {
                    let put = objects.put_opts(&path, content.into(), mode.into());
                    put.await.map(drop)
                }
            };
            match written {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                written => written.map(|()| true),
            }
        })
    }

    /// `None` if there is no such file.
    pub fn get(&self, key: &str) -> Result<Option<Bytes>, Error> {
        self.run(key, |objects, path| async move {
            found(async { objects.get(&path).await?.bytes().await }.await)
        })
    }

    pub fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>, Error> {
        self.run(key, |objects, path| async move {
            found(objects.get_range(&path, range).await)
        })
    }

    /// Every file below `prefix`, by key.
    pub fn list(&self, prefix: &str) -> Result<Vec<Entry>, Error> {
        let mut entries: Vec<_> = self.run(prefix, |objects, path| async move {
            let entries = objects.list(Some(&path)).map_ok(|file| Entry {
                key: file.location.into(),
                bytes: file.size,
                modified_ns: file.last_modified.timestamp_nanos_opt().unwrap_or_default(),
            });
            entries.try_collect().await
        })?;
        entries.retain(|entry| !entry.key.starts_with(folder::DRAFTS));
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(entries)
    }

    /// The names of the folders in `prefix`, in order.
    pub fn folders(&self, prefix: &str) -> Result<Vec<String>, Error> {
        let listed = self.run(prefix, |objects, path| async move {
            objects.list_with_delimiter(Some(&path)).await
        })?;
        let folders = listed.common_prefixes.iter();
        let mut names: Vec<_> = folders
            .filter(|folder| folder.as_ref() != folder::DRAFTS)
            .filter_map(|folder| folder.filename().map(String::from))
            .collect();
        names.sort();
        Ok(names)
    }

    /// A file that is not there is no error.
    pub fn delete(&self, key: &str) -> Result<(), Error> {
        self.run(key, |objects, path| async move {
            found(objects.delete(&path).await)
        })?;
        if let Location::Folder(root) = &*self.location {
            folder::remove_empty_parents(root, key);
        }
        Ok(())
    }

    fn run<T: Send + 'static, F>(
        &self,
        key: &str,
        work: impl FnOnce(Objects, Path) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let path = Path::parse(key).map_err(|error| self.error(error))?;
        let work = work(self.objects.clone(), path);
        let (done, result) = mpsc::sync_channel(1);
        RUNTIME.spawn(async move { drop(done.send(work.await)) });
        let result = result.recv().map_err(|error| self.error(error))?;
        result.map_err(|error| self.error(describe(&error)))
    }
}

fn found<T>(result: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// The deepest cause, since the layers above it add only what differs from one try to the next.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let cause = causes.last().unwrap_or(error).to_string();
    let element = |name: &str| {
        let (_, rest) = cause.split_once(&format!("<{name}>"))?;
        rest.split('<').next()
    };
    match (element("Code"), element("Message")) {
        (Some(code), Some(message)) => format!("the server says {code}: {message}"),
        _ => cause,
    }
}

/// Any name as one level of a key, or a part of one.
pub fn escape(name: &str) -> String {
    let mut level = String::new();
    for (at, letter) in name.char_indices() {
        let plain = letter.is_alphanumeric() || "-_".contains(letter) || letter == '.' && at > 0;
        match plain {
            true => level.push(letter),
            false => level.extend(percent_encoding::utf8_percent_encode(
                letter.encode_utf8(&mut [0; 4]),
                percent_encoding::NON_ALPHANUMERIC,
            )),
        }
    }
    level
}

pub fn unescape(level: &str) -> Option<String> {
    let name = percent_encoding::percent_decode_str(level).decode_utf8();
    name.ok().map(Into::into)
}

#[cfg(test)]
mod tests;
