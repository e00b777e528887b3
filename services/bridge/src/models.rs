//! Brings the model store's ledger into the assets' streams.
//!
//! Another model enters a stream on trial, which makes each step load it and changes nothing. Only
//! when the status says that all three have it is it named for real. If a step refuses it, that is
//! written to the ledger, which then names the old one again.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use takt_model::Folder;
use takt_registry::{Action, Entry, Error, Ledger, Registry};
use takt_settings::Plant;
use takt_telemetry::clock;
use takt_telemetry::metrics::{METRICS, Sampler, sample_with, set};
use takt_wire::{Coming, Decision, JobSetup, JobStatus, Readiness, Setup, Status, time};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

const POLL: Duration = Duration::from_secs(1);
/// How long a start waits for the ledger.
const FIRST_READ: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Rollout {
    plant: Arc<Plant>,
    known: Arc<Shared>,
}

#[derive(Default)]
struct Shared(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// `None` until it has been read.
    ledger: Option<Arc<Ledger>>,
    /// The last of each asset.
    statuses: HashMap<String, Status>,
}

impl Sampler for Shared {
    fn sample(self: Arc<Self>) {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = time::to_timestamp(clock());
        for (asset, status) in known.statuses.iter().filter(|it| it.1.expires_at > now) {
            for (job, status) in &status.jobs {
                let pending = f64::from(!status.coming.is_empty());
                set(&METRICS.model_pending, &[asset, job], Some(pending));
                for (role, version) in [("live", &status.model), ("candidate", &status.candidate)] {
                    let labels = [asset, job, role, version.as_deref().unwrap_or_default()];
                    set(&METRICS.model_info, &labels, version.as_ref().map(|_| 1.0));
                }
                for (input, drift) in &status.drift {
                    set(&METRICS.input_drift, &[asset, job, input], Some(*drift));
                }
            }
        }
    }
}

fn runs(status: &JobStatus, setup: &JobSetup) -> bool {
    let running = [&status.model, &status.candidate][usize::from(setup.candidate)];
    running.as_deref() == setup.version()
}

fn refusals(status: &JobStatus) -> impl Iterator<Item = &Coming> {
    (status.coming.iter()).filter(|coming| coming.state == Readiness::Refused)
}

impl Rollout {
    pub async fn start(plant: Arc<Plant>, stop: CancellationToken) -> Self {
        let rollout = Self {
            plant,
            known: sample_with(Shared::default()),
        };
        let mut clerk = Clerk::new(rollout.clone());
        let (first, read) = tokio::sync::oneshot::channel::<()>();
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let mut first = Some(first);
            while let Ok(rested) = spawn_blocking(move || clerk.work()).await {
                clerk = rested;
                first.take();
                tokio::time::sleep(POLL).await;
            }
        }));
        let _ = tokio::time::timeout(FIRST_READ, read).await;
        rollout
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The asset's setup record as of now. Without the ledger all is on trial, so no model changes.
    pub fn setup(&self, asset: &str) -> Setup {
        let (known, filed) = (self.known(), &self.plant.assets[asset].setup);
        let ledger = known.ledger.as_ref();
        let mut setup = ledger.map_or_else(|| filed.clone(), |it| it.setup(asset, filed));
        for job in &mut setup.jobs {
            let ready = |it: &Coming| it.state == Readiness::Ready && it.id == job.id();
            let status = ledger
                .and(known.statuses.get(asset))
                .and_then(|it| it.jobs.get(&job.job));
            job.on_trial = !status.is_some_and(|it| runs(it, job) || it.coming.iter().any(ready));
        }
        setup
    }

    /// Takes each decision of the assets that this replica serves.
    pub fn see(&self, asset: &str, decision: &Decision) {
        for verdict in decision.shadows.iter().flat_map(|ruling| &ruling.verdicts) {
            let labels = [asset, &verdict.job, &verdict.verdict.to_string()];
            METRICS.candidate_verdicts.with_label_values(&labels).inc();
        }
        for switch in &decision.switches {
            let role = if switch.candidate {
                "candidate"
            } else {
                "model"
            };
            let (to, job) = (switch.to.as_deref().unwrap_or("none"), &switch.job);
            let by = switch.by.as_ref().map(|by| format!(" by {by:?}"));
            let (action, by) = (&switch.action, by.unwrap_or_default());
            tracing::info!("{asset}: the {role} of {job} is now {to} ({action}{by})");
        }
        let Some(status) = &decision.status else {
            return;
        };
        let before = self.known().statuses.insert(asset.into(), status.clone());
        let before = before.map(|it| it.jobs).unwrap_or_default();
        for (job, status) in &status.jobs {
            let earlier = || before.get(job).into_iter().flat_map(refusals);
            let count = METRICS.model_refusals.with_label_values(&[asset, job]);
            for coming in refusals(status).filter(|new| earlier().all(|old| old.id != new.id)) {
                let [model, why] =
                    [&coming.model, &coming.reason].map(|it| it.as_deref().unwrap_or("none"));
                tracing::warn!("{asset}: {job} refuses model {model}: {why}");
                count.inc();
            }
        }
    }

    /// For assets that move to another replica.
    pub fn forget(&self, leaves: impl Fn(&str) -> bool) {
        self.known().statuses.retain(|asset, _| !leaves(asset));
    }

    /// The entry for the first refusal that the ledger does not have yet.
    fn refusal(&self, ledger: &Ledger) -> Option<Entry> {
        let known = self.known();
        let entry = |asset: &String, filed: &JobSetup, status: &JobStatus, coming: &Coming| {
            let standing = ledger.standing(asset, &filed.job);
            let wanted = |standing: &takt_registry::Standing| match coming.candidate {
                true => standing.shadow(filed),
                false => Some(standing.live(filed)),
            };
            let refused = wanted(&standing).filter(|wanted| wanted.id() == coming.id)?;
            let mut entry = Entry {
                number: 0,
                time: time::to_timestamp(clock()),
                asset: asset.clone(),
                job: filed.job.clone(),
                action: Action::Refuse,
                candidate: coming.candidate,
                from: coming.model.clone(),
                to: status.model.clone(),
                by: "takt".into(),
                comment: coming.reason.clone()?,
            };
            let then = wanted(&standing.after(&entry));
            entry.to = then.as_ref().and_then(JobSetup::version).map(Into::into);
            // The ledger cannot take back the settings file's own model.
            then.is_none_or(|then| !then.runs_as(&refused))
                .then_some(entry)
        };
        known
            .statuses
            .iter()
            .find_map(|(asset, Status { jobs, .. })| {
                self.plant
                    .assets
                    .get(asset)?
                    .setup
                    .jobs
                    .iter()
                    .find_map(|filed| {
                        let status = jobs.get(&filed.job)?;
                        refusals(status).find_map(|coming| entry(asset, filed, status, coming))
                    })
            })
    }
}

/// Does all that needs the store, off the way of the readings.
struct Clerk {
    rollout: Rollout,
    opened: Option<(Registry, Ledger)>,
    /// The settings file's models that the store may lack.
    uncopied: BTreeMap<String, String>,
    complaint: Option<String>,
}

impl Clerk {
    fn new(rollout: Rollout) -> Self {
        let setups = rollout.plant.assets.values().flat_map(|it| &it.setup.jobs);
        let filed = |setup: &JobSetup| Some((setup.version()?.into(), setup.model.clone()));
        Self {
            uncopied: setups.filter_map(filed).collect(),
            rollout,
            opened: None,
            complaint: None,
        }
    }

    fn work(mut self) -> Self {
        let complaint = self.try_work().err().map(|error| error.to_string());
        if let Some(why) = complaint.as_ref().filter(|_| self.complaint.is_none()) {
            tracing::warn!("the model store cannot be used, so the models stay as they are: {why}");
        }
        let up = METRICS.model_store_up.with_label_values(&[""; 0]);
        up.set(complaint.is_none().into());
        Self { complaint, ..self }
    }

    fn try_work(&mut self) -> Result<(), Error> {
        let Rollout { plant, .. } = &self.rollout;
        let (registry, ledger) = match &mut self.opened {
            Some(opened) => opened,
            unopened => {
                let registry = Registry::open(plant)?;
                let ledger = registry.history()?;
                for (asset, settings) in &plant.assets {
                    for JobSetup { job, .. } in &settings.setup.jobs {
                        if let Some(version) = ledger.standing(asset, job).promoted.last() {
                            tracing::info!(
                                "{asset}: {job} is to run {version}, which was promoted over the settings file's model"
                            );
                        }
                    }
                }
                unopened.insert((registry, ledger))
            }
        };
        let refuse = |ledger: &Ledger| Ok::<_, Error>(self.rollout.refusal(ledger));
        let recorded = registry.record(ledger, refuse);
        let mut known = self.rollout.known();
        if known.ledger.as_ref().map(|it| it.next_number()) != Some(ledger.next_number()) {
            known.ledger = Some(Arc::new(ledger.clone()));
        }
        drop(known);
        recorded?;
        // A rollback or a replay needs them after their folders have been overwritten.
        while let Some(filed) = self.uncopied.first_entry() {
            if let Ok(folder) = Folder::open(&plant.folder.join(filed.get())) {
                registry.keep(&folder)?;
            }
            filed.remove();
        }
        Ok(())
    }
}
