//! One job on one asset in virtual time, with the three steps chained in memory.

use std::sync::{Arc, Mutex, PoisonError};

use takt_wire::notice::Kind;
use takt_wire::{
    Command, Decision, Delivery, Input, JobSetup, Link, Mode, Moment, Notice, Reading, Samples,
    Setup, Tick, Verdict, input, time,
};

use crate::{Asset, Catalogue, Job, Running};

const ASSET: &str = "trial";
const ROWS_PER_READING: usize = 4096;

type Start = Box<dyn Fn() -> Box<dyn Running> + Send>;

/// The jobs that were given. A setup has the place of one for its settings.
#[derive(Default)]
struct Given(Mutex<Vec<Start>>);

impl Catalogue for Given {
    fn open(&self, setup: &JobSetup) -> Result<Box<dyn Running>, String> {
        let place: usize = setup.settings.parse().map_err(|_| "no such job")?;
        Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner)[place]())
    }
}

/// Runs the very code that the services run.
pub struct Trial {
    catalogue: Arc<Given>,
    asset: Asset,
    inputs: u64,
    readings: u64,
}

impl Trial {
    /// Setpoints live for 2 s.
    pub fn new<J: Job>(job: J, model_version: &str, mode: Mode) -> Self {
        let catalogue = Arc::new(Given::default());
        let mut trial = Self {
            asset: Asset::new(ASSET, catalogue.clone()),
            catalogue,
            inputs: 0,
            readings: 0,
        };
        trial.switch(job, model_version, mode);
        trial
    }

    /// Has another job take over between operations, as after a change of settings or model.
    pub fn switch<J: Job>(&mut self, job: J, model_version: &str, mode: Mode) {
        let job = Arc::new(job);
        let mut given = self
            .catalogue
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let place = given.len();
        given.push(Box::new(move || crate::start(job.clone())));
        drop(given);
        let jobs = vec![JobSetup {
            job: J::NAME.into(),
            settings: place.to_string(),
            model_version: model_version.into(),
            mode: mode.to_string(),
            lifetime_ns: 2 * time::SECOND,
            ..JobSetup::default()
        }];
        self.notice(Kind::Setup(Setup { jobs }), 0);
    }

    pub fn input(&mut self, body: input::Body, moment: Moment) -> Decision {
        self.inputs += 1;
        let input = Input {
            moment: Some(moment),
            body: Some(body),
        };
        self.asset.chain(self.inputs, input).unwrap_or_default()
    }

    /// The next reading from takt-edge.
    pub fn reading(&mut self, reading: impl Into<Reading>, moment: Moment) -> Decision {
        self.readings += 1;
        let delivery = Delivery {
            source: ASSET.into(),
            reading: Some(reading.into()),
            link: Some(Link {
                number: self.readings,
                previous: self.readings - 1,
            }),
            ..Delivery::default()
        };
        self.input(input::Body::Delivery(delivery), moment)
    }

    pub fn notice(&mut self, kind: Kind, now_ns: i64) -> Decision {
        let notice = Notice { kind: Some(kind) };
        self.input(input::Body::Notice(notice), Moment::fresh(now_ns))
    }

    pub fn tick(&mut self, now_ns: i64) -> Decision {
        self.notice(Kind::Tick(Tick::default()), now_ns)
    }

    /// The status that comes back echoes the command last.
    pub fn command(&mut self, name: &str, arguments: serde_json::Value, now_ns: i64) -> Decision {
        let command = Command {
            id: self.inputs.to_string(),
            name: name.into(),
            arguments: arguments.to_string(),
            ..Command::default()
        };
        self.notice(Kind::Command(command), now_ns)
    }

    /// Plays a whole recording as takt-edge does, and gives its verdicts.
    pub fn play(&mut self, recording: &str, samples: &Samples) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for start in (0..samples.rows().max(1)).step_by(ROWS_PER_READING) {
            let end = samples.rows().min(start + ROWS_PER_READING);
            let rows = samples.slice(start..end);
            let moment = Moment::fresh(rows.time_ns.last().copied().unwrap_or_default());
            let reading = Reading {
                begins: if start == 0 { recording } else { "" }.into(),
                ends: end == samples.rows(),
                ..rows.into()
            };
            let rulings = self.reading(reading, moment).rulings;
            verdicts.extend(rulings.into_iter().flat_map(|ruling| ruling.verdicts));
        }
        verdicts
    }

    /// Loses the checkpoint, and gets the setup again.
    #[cfg(test)]
    pub(crate) fn start_over(&mut self, now_ns: i64) -> Decision {
        let (setup, fresh) = (
            self.asset.setup(),
            Asset::start_over(ASSET, self.catalogue.clone()),
        );
        self.asset = fresh;
        self.notice(Kind::Setup(setup), now_ns)
    }

    /// Goes through a checkpoint, as after a crash, and gives its size in bytes.
    pub fn restart(&mut self) -> usize {
        let saved = self.asset.save();
        self.asset = Asset::restore(ASSET, self.catalogue.clone(), &saved, &self.asset.annexes())
            .expect("a checkpoint opens in the program that wrote it");
        saved.len()
    }
}
