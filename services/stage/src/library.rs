//! Opens jobs and their models. A model is loaded once, however many assets use it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use takt_model::Folder;
use takt_pipeline::{Catalogue, Running};
use takt_settings::{Document, Mistakes, Plant};
use takt_wire::JobSetup;
use takt_wire::topic::check_level;

use crate::kind::Model;
use crate::{Kind, jobs};

type Versioned = (String, Model);

pub struct Library {
    /// Models' paths are relative to this.
    folder: PathBuf,
    /// By job and path: the version last loaded.
    models: Mutex<HashMap<(&'static str, String), Versioned>>,
}

/// Reads `plant.toml`, and opens every job in it to find what is wrong.
pub fn load_plant(file: &Path) -> Result<(Plant, Library), Mistakes> {
    Document::load(file, |document| {
        let library = Library {
            folder: document.resolve(""),
            models: Mutex::default(),
        };
        let mut owners = HashMap::new();
        let plant = Plant::read(document, &jobs::names(), |document, path, setup| {
            for name in library.complete(document, path, setup).unwrap_or_default() {
                document.check(path, check_level(&name));
                if let Some(other) =
                    owners.insert((path[1].to_owned(), name.clone()), setup.job.clone())
                {
                    document.mistake(path, format!("{other} has a setpoint named {name} too"));
                }
            }
        })?;
        Some((plant, library))
    })
}

impl Library {
    /// Gives the names of the job's setpoints.
    fn complete(
        &self,
        document: &mut Document<'_>,
        path: &[&str],
        setup: &mut JobSetup,
    ) -> Option<Vec<String>> {
        let kind = jobs::named(&setup.job).ok()?;
        let settings = (kind.read_settings)(document, path);
        let model = document.check(&[path, &["model"]].concat(), self.model(kind, setup))?;
        setup.settings = settings?;
        let (version, model) = model.unzip();
        setup.model_version = version.unwrap_or_default();
        match (kind.open)(&setup.settings, model) {
            Ok(job) => Some(
                job.outputs()
                    .iter()
                    .map(|output| output.name().into())
                    .collect(),
            ),
            Err(mistakes) => {
                mistakes
                    .iter()
                    .for_each(|mistake| document.mistake(path, mistake));
                None
            }
        }
    }

    /// The model and its version. A setup that names a version gets that one or none.
    fn model(&self, kind: &Kind, setup: &JobSetup) -> Result<Option<(String, Model)>, String> {
        if setup.model.is_empty() {
            return Ok(None);
        }
        let wanted =
            |version: &str| setup.model_version.is_empty() || setup.model_version == version;
        let mut models = self.models.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (kind.name, setup.model.clone());
        if let Some(loaded) = models.get(&key).filter(|(version, _)| wanted(version)) {
            return Ok(Some(loaded.clone()));
        }
        let path = self.folder.join(&setup.model);
        let folder = Folder::open(&path).map_err(|error| error.to_string())?;
        if folder.job() != kind.name {
            return Err(format!("{} is a model for {}", setup.model, folder.job()));
        }
        if !wanted(folder.version()) {
            return Err(format!(
                "{} no longer holds version {}",
                setup.model, setup.model_version
            ));
        }
        let loaded = (
            folder.version().into(),
            (kind.load)(&path).map_err(|error| error.to_string())?,
        );
        models.insert(key, loaded.clone());
        Ok(Some(loaded))
    }
}

impl Catalogue for Library {
    fn open(&self, setup: &JobSetup) -> Result<Box<dyn Running>, String> {
        let kind = jobs::named(&setup.job)?;
        let model = self
            .model(kind, setup)
            .map_err(|why| format!("the model is missing: {why}"))?;
        (kind.open)(&setup.settings, model.map(|(_, model)| model)).map_err(|why| why.join("; "))
    }
}
