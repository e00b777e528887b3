//! Opens jobs with their models, and checks those that a settings file names.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use takt_model::Folder;
use takt_pipeline::{Catalogue, Obstacle, Profile, Running, may_replace};
use takt_settings::{Document, Mistakes, Plant};
use takt_wire::JobSetup;
use takt_wire::topic::check_level;

use crate::jobs;
use crate::stock::{Loaded, Stock};

pub struct Library {
    stock: Arc<Stock>,
}

/// Reads `plant.toml`, and opens every job in it to find what is wrong.
pub fn load_plant(file: &Path) -> Result<(Plant, Library), Mistakes> {
    Document::load(file, |document| {
        let library = Library {
            stock: Arc::new(Stock::new(document.resolve(""))),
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
        library.stock.use_store_of(&plant);
        Some((plant, library))
    })
}

fn start(setup: &JobSetup, model: Option<Loaded>) -> Result<Box<dyn Running>, Obstacle> {
    let kind = jobs::named(&setup.job).map_err(Obstacle::lasting)?;
    (kind.open)(&setup.settings, model.map(|loaded| loaded.model))
        .map_err(|mistakes| Obstacle::lasting(mistakes.join("; ")))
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
        let model = (!setup.model.is_empty()).then(|| self.stock.pin(setup));
        let model = document.check(&[path, &["model"]].concat(), model.transpose())?;
        setup.settings = settings?;
        match (kind.open)(&setup.settings, model.map(|loaded| loaded.model)) {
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

    /// The model that a user means: a folder, or else a stored version or its first digits.
    pub fn find(&self, name: &str) -> Result<Folder, String> {
        self.stock.find(name)
    }

    /// The very version that a setup names.
    pub fn folder(&self, setup: &JobSetup) -> Result<Folder, String> {
        self.stock.folder(setup).map_err(|obstacle| obstacle.reason)
    }

    /// Fails unless the model's job can load it.
    pub fn admit(&self, folder: &Folder) -> Result<(), String> {
        self.stock.admit(folder)
    }

    /// The job with another model, if that is sound and may take the place of the job's own.
    pub fn fit(&self, setup: &JobSetup, folder: &Folder) -> Result<JobSetup, String> {
        let fitted = setup.with_version(folder.version());
        let refused = |why: &str| format!("model {} is refused: {why}", folder.version());
        if folder.job() != setup.job {
            let why = format!("it is for {}, not for {}", folder.job(), setup.job);
            return Err(refused(&why));
        }
        self.admit(folder).map_err(|why| refused(&why))?;
        let coming = self.open(&fitted).map_err(|why| refused(&why))?;
        if let Ok(present) = self.open(setup) {
            may_replace(&*coming, &*present).map_err(|why| refused(&why))?;
        }
        Ok(fitted)
    }

    /// [`Self::fit`], for the model that a user means.
    pub fn with_model(&self, setup: &JobSetup, name: &str) -> Result<JobSetup, String> {
        self.fit(setup, &self.find(name)?)
    }
}

impl Catalogue for Library {
    fn open(&self, setup: &JobSetup) -> Result<Box<dyn Running>, String> {
        let model = setup.version().map(|_| self.stock.load(setup)).transpose();
        let model = model.map_err(|why| format!("the model is missing: {}", why.reason))?;
        start(setup, model).map_err(|obstacle| obstacle.reason)
    }

    fn prepare(&self, setup: &JobSetup) -> Result<Box<dyn Running>, Obstacle> {
        let model = setup.version().map(|_| self.stock.load_meanwhile(setup));
        start(setup, model.transpose()?)
    }

    fn profile(&self, setup: &JobSetup) -> Option<Arc<Profile>> {
        setup.version()?;
        self.stock.load(setup).ok()?.profile
    }
}
