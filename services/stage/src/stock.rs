//! The models that a process has in memory. Each is loaded once, however many assets use it.
//!
//! A version comes from the folder that its setup names or, if that holds another by now, from the
//! model store. What comes from S3 is cached on disk, for a start while that is away. A failure is remembered and tried again on another thread, so a store that is away
//! does not hold up the readings. Nothing here writes to the store.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use takt_model::{Folder, INPUTS};
use takt_pipeline::{Obstacle, Profile};
use takt_registry::{Error, Registry};
use takt_settings::{Location, Plant};
use takt_wire::JobSetup;

use crate::jobs;
use crate::kind::Model;

const RETRY: Duration = Duration::from_secs(5);
/// A model that no job has asked for or run for so long leaves memory when another comes.
const IDLE: Duration = Duration::from_secs(600);
const CACHE_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Loaded {
    pub model: Model,
    pub profile: Option<Arc<Profile>>,
}

struct Held {
    /// `None` until the first attempt has ended.
    outcome: Option<Result<Loaded, Obstacle>>,
    /// When the last attempt ended. `None` during one.
    tried: Option<Instant>,
    /// The latest change that has asked for it. A later one gets a new attempt.
    change: u64,
    asked: Instant,
    /// The settings file names it, and its folder may be overwritten.
    pinned: bool,
}

impl Held {
    fn is_needed(&self) -> bool {
        let runs = matches!(&self.outcome, Some(Ok(it)) if Arc::strong_count(&it.model) > 1);
        runs || self.pinned || self.asked.elapsed() < IDLE
    }
}

#[derive(Default)]
struct Memory {
    /// By job and version.
    models: HashMap<(String, String), Held>,
    /// The version that each folder of the settings file held at the start.
    filed: HashMap<(String, String), String>,
    /// When the store last failed, and how.
    outage: Option<(Instant, String)>,
}

impl Memory {
    fn held(&mut self, job: &str, version: &str) -> &mut Held {
        let held = self.models.entry((job.into(), version.into()));
        let held = held.or_insert(Held {
            outcome: None,
            tried: Some(Instant::now()),
            change: 0,
            asked: Instant::now(),
            pinned: false,
        });
        held.asked = Instant::now();
        held
    }
}

pub(crate) struct Stock {
    /// Models' paths are relative to this.
    folder: PathBuf,
    store: OnceLock<(Location, String)>,
    cache: OnceLock<Registry>,
    memory: Mutex<Memory>,
}

/// Jobs load from a path. They get a copy of what has been checked, which nobody else can change.
fn load(job: &str, folder: &Folder) -> Result<Loaded, Obstacle> {
    let kind = jobs::named(job).map_err(Obstacle::lasting)?;
    let copy = || {
        let copy = tempfile::tempdir()?;
        for (name, bytes) in folder.contents() {
            std::fs::write(copy.path().join(name), bytes)?;
        }
        std::io::Result::Ok(copy)
    };
    let unwritable = |error| format!("the folder for temporary files cannot be used: {error}");
    let copy = copy().map_err(|error| Obstacle::passing(unwritable(error)))?;
    let model = (kind.load)(copy.path()).map_err(|error| {
        let reason = (error.to_string()).replace(&*copy.path().to_string_lossy(), folder.version());
        // Without ONNX Runtime it is this machine that is at fault, and not the model.
        let lasting = !matches!(error.downcast_ref(), Some(takt_model::Error::Runtime(_)));
        Obstacle { reason, lasting }
    })?;
    Ok(loaded(model, folder))
}

fn loaded(model: Model, folder: &Folder) -> Loaded {
    let profile = folder.file(INPUTS).ok().and_then(Profile::from_json);
    let profile = profile.map(Arc::new);
    Loaded { model, profile }
}

impl Stock {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            store: OnceLock::new(),
            cache: OnceLock::new(),
            memory: Mutex::default(),
        }
    }

    pub fn use_store_of(&self, plant: &Plant) {
        (self.store).get_or_init(|| (plant.archive.store.clone(), plant.site.clone()));
        let cache = Location::Folder(plant.data_dir.join("cache"));
        if let Location::Bucket { .. } = plant.archive.store
            && let Ok(cache) = Registry::at(&cache, &plant.site)
        {
            self.cache.get_or_init(|| cache);
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opened only when it is needed, so that plain folders need none of its secrets.
    fn registry(&self) -> Result<Registry, Error> {
        let (location, site) = self.store.get().expect("the settings have been read");
        Registry::at(location, site)
    }

    /// Loads what a folder of the settings file holds, for good, and fills in its version.
    pub fn pin(&self, setup: &mut JobSetup) -> Result<Loaded, String> {
        let key = (setup.job.clone(), setup.model.clone());
        if !self.memory().filed.contains_key(&key) {
            let path = self.folder.join(&setup.model);
            let folder = Folder::open(&path).map_err(|error| error.to_string())?;
            if folder.job() != setup.job {
                return Err(format!("{} is a model for {}", setup.model, folder.job()));
            }
            let model = (jobs::named(&setup.job)?.load)(&path).map_err(|why| why.to_string())?;
            let mut memory = self.memory();
            let held = memory.held(&setup.job, folder.version());
            (held.outcome, held.pinned) = (Some(Ok(loaded(model, &folder))), true);
            memory.filed.insert(key.clone(), folder.version().into());
        }
        setup.model_version = self.memory().filed[&key].clone();
        self.load(setup).map_err(|obstacle| obstacle.reason)
    }

    pub fn find(&self, name: &str) -> Result<Folder, String> {
        let path = Path::new(name);
        if path.exists() || !name.chars().all(|letter| letter.is_ascii_hexdigit()) {
            return Folder::open(path).map_err(|error| error.to_string());
        }
        let fetch = |registry: Registry| registry.fetch(&registry.resolve(name)?);
        (self.registry().and_then(fetch)).map_err(|error| error.to_string())
    }

    pub fn folder(&self, setup: &JobSetup) -> Result<Folder, Obstacle> {
        let filed =
            (!setup.model.is_empty()).then(|| Folder::open(&self.folder.join(&setup.model)));
        if let Some(Ok(folder)) =
            filed.filter(|it| matches!(it, Ok(it) if it.version() == setup.model_version))
        {
            return Ok(folder);
        }
        if let Some((_, why)) = (self.memory().outage.clone()).filter(|it| it.0.elapsed() < RETRY) {
            return Err(Obstacle::passing(why));
        }
        let registry = self.registry();
        let registry = registry.map_err(|error| Obstacle::passing(error.to_string()))?;
        registry.fetch(&setup.model_version).map_err(|error| {
            let reason = error.to_string();
            let lasting = match error {
                Error::Store(_) => {
                    self.memory().outage = Some((Instant::now(), reason.clone()));
                    false
                }
                // A service that does not see the ledger either has been given the wrong store.
                // And the bridge may have yet to copy a folder.
                Error::Missing { .. } => {
                    let sees_ledger = || registry.history().is_ok_and(|it| it.next_number() > 1);
                    setup.model.is_empty() && sees_ledger()
                }
                Error::Damaged(_) | Error::Refused(_) => true,
            };
            Obstacle { reason, lasting }
        })
    }

    pub fn admit(&self, folder: &Folder) -> Result<(), String> {
        let outcome = self.keep(folder.job(), folder.version(), load(folder.job(), folder));
        outcome.map(drop).map_err(|obstacle| obstacle.reason)
    }

    fn keep(
        &self,
        job: &str,
        version: &str,
        outcome: Result<Loaded, Obstacle>,
    ) -> Result<Loaded, Obstacle> {
        let mut memory = self.memory();
        memory.models.retain(|_, held| held.is_needed());
        let held = memory.held(job, version);
        held.tried = Some(Instant::now());
        held.outcome.take_if(|before| before.is_err());
        held.outcome.get_or_insert(outcome).clone()
    }

    /// The store goes first, so that replicas with and without a cache agree while it answers.
    fn folder_or_cached(&self, setup: &JobSetup) -> Result<Folder, Obstacle> {
        match (self.folder(setup), self.cache.get()) {
            (Ok(folder), Some(cache)) => {
                // A service without a disk of its own does without.
                let _ = cache.keep(&folder).and_then(|_| cache.trim(CACHE_BYTES));
                Ok(folder)
            }
            (Err(obstacle), Some(cache)) if !obstacle.lasting => {
                cache.fetch(&setup.model_version).map_err(|_| obstacle)
            }
            (found, _) => found,
        }
    }

    fn attempt(&self, setup: &JobSetup) -> Result<Loaded, Obstacle> {
        let outcome = self.folder_or_cached(setup).and_then(|folder| {
            let attempt = std::panic::catch_unwind(|| load(&setup.job, &folder));
            attempt.unwrap_or_else(|_| Err(Obstacle::lasting("its job failed on loading it")))
        });
        self.keep(&setup.job, &setup.model_version, outcome)
    }

    /// Waits for the first attempt, and for no later one.
    pub fn load(&self, setup: &JobSetup) -> Result<Loaded, Obstacle> {
        let known = (self.memory().held(&setup.job, &setup.model_version).outcome).clone();
        known.unwrap_or_else(|| self.attempt(setup))
    }

    /// Never waits.
    pub fn load_meanwhile(self: &Arc<Self>, setup: &JobSetup) -> Result<Loaded, Obstacle> {
        let mut memory = self.memory();
        let held = memory.held(&setup.job, &setup.model_version);
        if setup.change_number() > held.change {
            held.change = setup.change_number();
            held.outcome.take_if(|outcome| outcome.is_err());
        }
        let due = held.tried.is_some_and(|tried| match &held.outcome {
            Some(outcome) => outcome.is_err() && tried.elapsed() > RETRY,
            None => true,
        });
        if due {
            held.tried = None;
            let (stock, setup) = (self.clone(), setup.clone());
            std::thread::spawn(move || drop(stock.attempt(&setup)));
        }
        (held.outcome.clone()).unwrap_or_else(|| Err(Obstacle::passing("it is being loaded")))
    }
}
