//! A model folder that has been read whole and found unchanged.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::manifest::{self, Manifest};
use crate::{Error, Network};

const CHANGED: &str = "has changed since training";

#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    manifest: Manifest,
    files: BTreeMap<String, Vec<u8>>,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::gather(path, Manifest::read(path)?, |name| {
            let file = path.join(name);
            match std::fs::read(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                read => read.map(Some).map_err(|error| Error::at(&file, error)),
            }
        })
    }

    /// From files that are kept elsewhere, given `model.json`. Errors call the model `place`.
    pub fn assemble<E: From<Error>>(
        place: &Path,
        manifest: &[u8],
        read: impl FnMut(&str) -> Result<Option<Vec<u8>>, E>,
    ) -> Result<Self, E> {
        Self::gather(place, Manifest::parse(place, manifest)?, read)
    }

    fn gather<E: From<Error>>(
        path: &Path,
        manifest: Manifest,
        mut read: impl FnMut(&str) -> Result<Option<Vec<u8>>, E>,
    ) -> Result<Self, E> {
        let damaged = |name: &str, how: &str| {
            let cause = format!("the file {how}; restore it, or train again");
            E::from(Error::at(&path.join(name), cause))
        };
        if manifest.content_hash() != manifest.version {
            return Err(damaged(manifest::NAME, CHANGED));
        }
        let mut files = BTreeMap::new();
        for (name, hash) in &manifest.files {
            let bytes = read(name)?.ok_or_else(|| damaged(name, "is missing"))?;
            if manifest::sha256(&bytes) != *hash {
                return Err(damaged(name, CHANGED));
            }
            files.insert(name.clone(), bytes);
        }
        for name in manifest::UNHASHED {
            files.extend(read(name)?.map(|bytes| (name.into(), bytes)));
        }
        Ok(Self {
            path: path.into(),
            manifest,
            files,
        })
    }

    /// Every file, with `model.json` last: a copy that has that one is whole.
    pub fn contents(&self) -> impl Iterator<Item = (&str, Cow<'_, [u8]>)> {
        let json = serde_json::to_vec_pretty(&self.manifest).expect("a manifest is plain data");
        let files = self.files.iter();
        files
            .map(|(name, bytes)| (name.as_str(), bytes.into()))
            .chain([(manifest::NAME, json.into())])
    }

    /// The same model around another network, to which the figures and the report do not apply.
    pub fn with_network(mut self, onnx: Vec<u8>) -> Result<Self, Error> {
        let mut networks = (self.manifest.files.iter_mut()).filter(|(n, _)| n.ends_with(".onnx"));
        let (Some((name, hash)), None) = (networks.next(), networks.next()) else {
            let cause = "this model has no network to replace; train it with a --method that has";
            return Err(Error::at(&self.path, cause));
        };
        *hash = manifest::sha256(&onnx);
        self.files.insert(name.clone(), onnx);
        self.files.remove(manifest::REPORT);
        self.manifest.validation = json!({ "network_imported_into": self.manifest.version });
        self.manifest.version = self.manifest.content_hash();
        Ok(self)
    }

    /// The figures that training measured.
    pub fn validation(&self) -> &Value {
        &self.manifest.validation
    }

    pub fn job(&self) -> &str {
        &self.manifest.job
    }

    /// The hash of its content.
    pub fn version(&self) -> &str {
        &self.manifest.version
    }

    /// Fails if the model is another job's.
    pub fn parameters<P: DeserializeOwned>(&self, job: &str) -> Result<P, Error> {
        if job != self.job() {
            let cause = format!("this is a model for {}, not for {job}", self.job());
            return Err(Error::at(&self.path, cause));
        }
        P::deserialize(&self.manifest.parameters)
            .map_err(|error| Error::at(&self.path.join(manifest::NAME), error))
    }

    pub fn file(&self, name: &str) -> Result<&[u8], Error> {
        let missing = || Error::at(&self.path, format!("the model has no {name}"));
        self.files.get(name).map(Vec::as_slice).ok_or_else(missing)
    }

    pub fn network(&self, name: &str) -> Result<Network, Error> {
        Network::load(self.file(name)?).map_err(|error| match error {
            Error::Network(_) => Error::at(&self.path.join(name), error),
            other => other,
        })
    }

    /// Refuses a network that does not take examples of this shape, and give so many numbers each.
    pub fn network_shaped(
        &self,
        name: &str,
        example: &[usize],
        outputs: usize,
    ) -> Result<Network, Error> {
        let network = self.network(name)?;
        (network.check(example, outputs)).map_err(|why| Error::at(&self.path.join(name), why))?;
        Ok(network)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Draft;

    fn draft(limit: f32) -> Draft {
        let parameters = BTreeMap::from([("limit".to_owned(), limit)]);
        let draft = Draft::new("wear", &parameters).unwrap();
        draft.file("weights", b"123".to_vec()).report("<p>".into())
    }

    fn written() -> (tempfile::TempDir, PathBuf) {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("models/mill1");
        draft(0.3).write(&path).unwrap();
        (parent, path)
    }

    fn refusal_after(name: &str, from: &str, to: &str) -> String {
        let (_parent, path) = written();
        let text = fs::read_to_string(path.join(name)).unwrap();
        fs::write(path.join(name), text.replace(from, to)).unwrap();
        Folder::open(&path).unwrap_err().to_string()
    }

    #[test]
    fn a_model_opens_as_it_was_written_and_only_for_its_job() {
        let (_parent, path) = written();
        let folder = Folder::open(&path).unwrap();
        let parameters = |job| folder.parameters::<BTreeMap<String, f32>>(job);
        assert_eq!(parameters("wear").unwrap()["limit"], 0.3);
        assert_eq!(folder.file("weights").unwrap(), b"123");
        assert!(
            parameters("debris")
                .unwrap_err()
                .to_string()
                .contains("for wear, not for debris")
        );
    }

    #[test]
    fn the_version_follows_the_content() {
        let (_parent, path) = written();
        let first = Folder::open(&path).unwrap().version().to_owned();
        assert_eq!(draft(0.3).write(&path).unwrap(), first);
        assert_ne!(draft(0.2).write(&path).unwrap(), first);
        assert_ne!(
            draft(0.3).file("weights", vec![]).write(&path).unwrap(),
            first
        );
    }

    #[test]
    fn a_folder_of_format_1_always_opens() {
        let folder = tempfile::tempdir().unwrap();
        let manifest = r#"{"format": 1, "job": "wear", "version": "501b19ed11c6b2be", "validation": null,
            "parameters": {"limit": 0.3, "context": []}, "files": {"weights":
            "a665a45920422f9d417e4867efdc4fb8a04a1f3fff1fa07e998e86f7f7a27ae3"}}"#;
        fs::write(folder.path().join("model.json"), manifest).unwrap();
        fs::write(folder.path().join("weights"), "123").unwrap();
        assert_eq!(Folder::open(folder.path()).unwrap().job(), "wear");
    }

    #[test]
    fn a_changed_or_newer_model_is_refused_by_name() {
        assert!(
            refusal_after("model.json", "0.3", "0.4").contains("model.json: the file has changed")
        );
        assert!(refusal_after("weights", "1", "2").contains("weights: the file has changed"));
        assert!(refusal_after("model.json", "\"format\": 1", "\"format\": 2").contains("format 2"));
        assert!(
            refusal_after("model.json", "weights", "../weights").contains("no plain file name")
        );
    }

    #[test]
    fn training_again_replaces_the_model_and_keeps_the_users_own_files() {
        let (_parent, path) = written();
        fs::write(path.join("notes.txt"), "mine").unwrap();
        Draft::new("wear", &1).unwrap().write(&path).unwrap();
        assert_eq!(fs::read(path.join("notes.txt")).unwrap(), b"mine");
        assert_eq!(fs::read_dir(&path).unwrap().count(), 2);
        assert_eq!(fs::read_dir(path.join("..")).unwrap().count(), 1);
    }

    #[test]
    fn what_is_no_model_is_never_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let theirs = folder.path().join("model.json");
        fs::write(&theirs, "{}").unwrap();
        assert!(draft(0.3).write(folder.path()).is_err());
        assert!(draft(0.3).write(&theirs).is_err());
        assert_eq!(fs::read(&theirs).unwrap(), b"{}");
    }

    #[test]
    fn parameters_that_could_not_be_read_back_are_not_written() {
        assert!(Draft::new("wear", &f64::NAN).is_err());
    }
}
