//! The three steps of one asset.
//!
//! An input yields at most one envelope or decision, which carries the input's offset. A step drops
//! what does not pass its high-water mark, so work repeated after a crash takes effect once.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{
    Annexes, Command, Decision, Delivery, Echo, Envelope, Input, JobSetup, Notice, Part, Setup,
    Status, time,
};

use crate::intake::{Intake, silent_after};
use crate::panel::{Answer, Panel};
use crate::slot::Slot;
use crate::{Catalogue, Event, Shelf};

const STATUS_LIFETIME_NS: i64 = 5 * time::SECOND;
/// What the jobs of one asset may checkpoint together. With the rest, that stays under 512 KiB.
const JOB_STATE_BYTES: usize = 416 * 1024;
const ECHOES: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
struct Memory {
    intake: Intake,
    /// The highest origin scored, and decided on.
    scored: Option<u64>,
    decided: Option<u64>,
    panels: BTreeMap<String, Panel>,
    /// The gaps that the last tick counted.
    gaps: Option<u64>,
    echoes: Vec<Echo>,
}

type SavedJobs = Vec<(JobSetup, Result<Vec<u8>, String>, Option<u128>)>;

/// It has no jobs until a setup record names them.
pub struct Asset {
    name: String,
    catalogue: Arc<dyn Catalogue>,
    slots: Vec<Slot>,
    memory: Memory,
}

impl Asset {
    pub fn new(name: &str, catalogue: Arc<dyn Catalogue>) -> Self {
        Self {
            name: name.into(),
            catalogue,
            slots: Vec::new(),
            memory: Memory::default(),
        }
    }

    pub fn save(&self) -> Vec<u8> {
        let mut room_bytes = JOB_STATE_BYTES;
        let save = |slot: &Slot| {
            (
                slot.setup.clone(),
                slot.worker.save(&mut room_bytes),
                slot.shelf.save(),
            )
        };
        let jobs: SavedJobs = self.slots.iter().map(save).collect();
        postcard::to_stdvec(&(&self.memory, jobs)).expect("postcard can write these types")
    }

    /// The records that [`Self::save`] only names.
    pub fn annexes(&self) -> Annexes {
        self.slots
            .iter()
            .flat_map(|slot| slot.shelf.annexes())
            .collect()
    }

    pub fn restore(
        name: &str,
        catalogue: Arc<dyn Catalogue>,
        saved: &[u8],
        annexes: &Annexes,
    ) -> postcard::Result<Self> {
        let (memory, jobs): (Memory, SavedJobs) = postcard::from_bytes(saved)?;
        let restore = |(setup, state, shelf)| {
            let mut slot = Slot::open(setup, &*catalogue);
            slot.worker.restore(state);
            slot.shelf = Shelf::restore(shelf, annexes);
            slot
        };
        Ok(Self {
            slots: jobs.into_iter().map(restore).collect(),
            memory,
            ..Self::new(name, catalogue)
        })
    }

    /// Records before the next one are lost. The work in hand ends as `unknown`.
    pub fn lose(&mut self, reason: &str) {
        self.memory.intake.count_gap();
        for slot in &mut self.slots {
            slot.worker.forget(reason);
        }
    }

    /// Why jobs failed on the last record, which should go to the dead letters.
    pub fn take_failures(&mut self) -> Vec<String> {
        let failures = self.slots.iter_mut().map(|slot| &mut slot.worker.failures);
        failures.flat_map(std::mem::take).collect()
    }

    /// All three steps, one after the other.
    pub fn chain(&mut self, offset: u64, input: Input) -> Option<Decision> {
        let pieces = self.segment(offset, input)?;
        let scores = self.score(pieces)?;
        self.decide(scores)
    }

    pub fn segment(&mut self, offset: u64, input: Input) -> Option<Envelope> {
        let mut moment = input.moment?;
        let intake = &mut self.memory.intake;
        let (mut delivery, mut notice) = match input.body? {
            Body::Delivery(delivery) => (Some(delivery), None),
            Body::Notice(notice) => (None, notice.kind),
        };
        if delivery
            .as_mut()
            .is_some_and(|delivery| !intake.admit(delivery, moment))
        {
            return None;
        }
        match &mut notice {
            Some(Kind::Command(command)) if !intake.is_new_command(&command.id) => return None,
            // An outcome is there for the record. No decision depends on it.
            Some(Kind::Outcome(_)) => return None,
            Some(Kind::Tick(tick)) => {
                *tick = intake.tick();
                moment = intake.inherited(moment.now_ns);
            }
            Some(Kind::Applied(_)) => moment = intake.inherited(moment.now_ns),
            _ => {}
        }
        let spooled = intake.spooled;
        self.take_setup(notice.as_ref());
        let mut events = delivery.as_ref().map(events).unwrap_or_default();
        let shared = events.len();
        let parts = self
            .slots
            .iter_mut()
            .filter_map(|Slot { setup, worker, .. }| {
                let pieces = worker.run(None, |job| {
                    events.truncate(shared);
                    match &notice {
                        Some(Kind::Tick(tick)) => {
                            if tick.since_reading == Some(silent_after(job.patience_ns())) {
                                events.push(Event::Silence { spooled });
                            }
                            events.push(Event::Tick);
                        }
                        Some(Kind::Command(command)) if command.is_for(&setup.job) => {
                            events.push(Event::Command {
                                asset: &self.name,
                                command,
                            });
                        }
                        _ => {}
                    }
                    job.segment(&events, moment)
                });
                part(setup, pieces)
            });
        worth_sending(Envelope {
            origin: offset,
            moment: Some(moment),
            parts: parts.collect(),
            notice: notice.map(|kind| Notice { kind: Some(kind) }),
        })
    }

    pub fn score(&mut self, envelope: Envelope) -> Option<Envelope> {
        pass(&mut self.memory.scored, envelope.origin)?;
        self.take_setup(kind(&envelope));
        let parts = self.slots.iter_mut().filter_map(
            |Slot {
                 setup,
                 worker,
                 shelf,
             }| {
                let pieces = part_of(&envelope, setup);
                let scores = worker.run(pieces, |job| match pieces {
                    Some(pieces) => job.score(&pieces.payload, shelf),
                    None => Ok(Vec::new()),
                });
                part(setup, scores)
            },
        );
        worth_sending(Envelope {
            parts: parts.collect(),
            ..envelope
        })
    }

    pub fn decide(&mut self, envelope: Envelope) -> Option<Decision> {
        pass(&mut self.memory.decided, envelope.origin)?;
        let moment = envelope.moment?;
        let notice = kind(&envelope);
        self.take_setup(notice);
        let mut rulings = Vec::new();
        let mut answers = Vec::new();
        for slot in &mut self.slots {
            let Some(panel) = self.memory.panels.get_mut(&slot.setup.job) else {
                continue;
            };
            let part = part_of(&envelope, &slot.setup);
            let (ruling, answer) = panel.decide(&self.name, slot, part, notice, moment);
            rulings.extend(ruling);
            answers.push(answer);
        }
        match notice {
            Some(Kind::Tick(tick)) => self.memory.gaps = Some(tick.gaps),
            Some(Kind::Command(command)) => self.echo(command, answers),
            _ => {}
        }
        let status = matches!(notice, Some(Kind::Tick(_) | Kind::Command(_)))
            .then(|| self.status(moment.now_ns));
        (status.is_some() || !rulings.is_empty()).then_some(Decision {
            origin: envelope.origin,
            born_ns: moment.born_ns,
            rulings,
            status,
        })
    }

    fn take_setup(&mut self, notice: Option<&Kind>) {
        let Some(Kind::Setup(Setup { jobs })) = notice else {
            return;
        };
        let mut before = std::mem::take(&mut self.slots);
        for setup in jobs.iter().cloned() {
            let slot = match before.iter().position(|slot| slot.setup.job == setup.job) {
                Some(at) => before.swap_remove(at).renew(setup, &*self.catalogue),
                None => Slot::open(setup, &*self.catalogue),
            };
            let panel = self
                .memory
                .panels
                .entry(slot.setup.job.clone())
                .or_default();
            panel.configure(
                slot.worker
                    .job()
                    .map(|job| job.outputs())
                    .unwrap_or_default(),
            );
            self.slots.push(slot);
        }
    }

    fn echo(&mut self, command: &Command, answers: Vec<Answer>) {
        let answers: Vec<_> = answers.into_iter().flatten().collect();
        let reason = if !command.refused.is_empty() {
            Some(command.refused.clone())
        } else if answers.is_empty() {
            Some("no job of this asset knows that command, job or setpoint".into())
        } else {
            answers.into_iter().find_map(Result::err)
        };
        let echoes = &mut self.memory.echoes;
        echoes.drain(..echoes.len().saturating_sub(ECHOES - 1));
        echoes.push(Echo {
            id: command.id.clone(),
            command: format!("{:.64}", command.name),
            accepted: reason.is_none(),
            reason: reason.map(|reason| format!("{reason:.400}")),
        });
    }

    fn status(&self, now_ns: i64) -> Status {
        let status = |slot: &Slot| {
            let panel = self.memory.panels.get(&slot.setup.job)?;
            Some((
                slot.setup.job.clone(),
                panel.status(slot, self.memory.gaps.is_some()),
            ))
        };
        Status {
            time: time::to_timestamp(now_ns),
            expires_at: time::to_timestamp(now_ns + STATUS_LIFETIME_NS),
            jobs: self.slots.iter().filter_map(status).collect(),
            gaps: self.memory.gaps.unwrap_or_default(),
            commands: self.memory.echoes.clone(),
        }
    }
}

fn events(delivery: &Delivery) -> Vec<Event<'_>> {
    let Some(reading) = &delivery.reading else {
        return Vec::new();
    };
    let (source, untimed) = (delivery.source.as_str(), delivery.untimed);
    let (reason, recording) = (reading.gap.as_str(), reading.begins.as_str());
    let mut events = Vec::new();
    events.extend((!reason.is_empty()).then_some(Event::Gap { reason }));
    events.extend((!recording.is_empty()).then_some(Event::Begin { recording }));
    events.extend(reading.samples.iter().map(|samples| Event::Samples {
        source,
        samples,
        untimed,
    }));
    events.extend(reading.spectra.iter().map(Event::Spectrum));
    events.extend(reading.images.iter().map(Event::Image));
    events.extend(
        reading
            .samples
            .is_empty()
            .then_some(Event::Alive { source }),
    );
    events.extend(reading.ends.then_some(Event::End));
    events
}

/// Raises a high-water mark. `None` for a repeat.
fn pass(mark: &mut Option<u64>, origin: u64) -> Option<()> {
    (*mark < Some(origin)).then(|| *mark = Some(origin))
}

fn kind(envelope: &Envelope) -> Option<&Kind> {
    envelope.notice.as_ref()?.kind.as_ref()
}

fn part_of<'a>(envelope: &'a Envelope, setup: &JobSetup) -> Option<&'a Part> {
    envelope.parts.iter().find(|part| part.job == setup.job)
}

fn part(setup: &JobSetup, result: Result<Vec<u8>, String>) -> Option<Part> {
    let (payload, fault) = match result {
        Ok(payload) if payload.is_empty() => return None,
        Ok(payload) => (payload, String::new()),
        Err(fault) => (Vec::new(), fault),
    };
    Some(Part {
        job: setup.job.clone(),
        payload,
        fault,
    })
}

fn worth_sending(envelope: Envelope) -> Option<Envelope> {
    (envelope.notice.is_some() || !envelope.parts.is_empty()).then_some(envelope)
}
