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
    Annexes, Command, Decision, Delivery, Drift, Echo, Envelope, Input, JobSetup, Mode, Notice,
    Objection, Part, Ruling, Setup, Status, time,
};

use crate::drift::Recent;
use crate::intake::{Intake, silent_after};
use crate::outlook::Outlook;
use crate::panel::{Answer, Panel};
use crate::slot::{Slot, find};
use crate::succession::{INTERRUPTED, Succession, suits};
use crate::{Catalogue, Coded, Event, Shelf};

const STATUS_LIFETIME_NS: i64 = 5 * time::SECOND;
/// What the jobs of one asset may checkpoint together. With the rest, that stays under 512 KiB.
const JOB_STATE_BYTES: usize = 416 * 1024;
/// A candidate gives way if the parts of an envelope would be larger, so that it fits the log.
const PARTS_BYTES: usize = 800_000;
const ECHOES: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
struct Memory {
    intake: Intake,
    /// The highest origin scored, and decided on.
    scored: Option<u64>,
    decided: Option<u64>,
    succession: Succession,
    /// What the jobs are to run, and do not yet.
    coming: Vec<JobSetup>,
    /// By job, and whether for its candidate.
    panels: BTreeMap<(String, bool), Panel>,
    outlook: Outlook,
    /// The gaps that the last tick counted.
    gaps: Option<u64>,
    echoes: Vec<Echo>,
    /// The checkpoint was lost, and no setup has come since.
    bereft: bool,
}

type SavedJobs = Vec<(JobSetup, Result<Vec<u8>, String>, Option<u128>, Recent)>;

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

    /// For an asset whose checkpoint is lost. What commands had lowered or narrowed is lost with it,
    /// so its jobs stay out of `auto` until a command says otherwise.
    pub fn start_over(name: &str, catalogue: Arc<dyn Catalogue>) -> Self {
        let mut asset = Self::new(name, catalogue);
        asset.memory.bereft = true;
        asset.memory.intake.count_gap();
        asset
    }

    pub fn save(&self) -> Vec<u8> {
        let mut room_bytes = JOB_STATE_BYTES;
        let save = |slot: &Slot| {
            (
                slot.setup.clone(),
                slot.worker.save(&mut room_bytes),
                slot.shelf.save(),
                slot.gauge.recent.clone(),
            )
        };
        let jobs: SavedJobs = self.slots.iter().map(save).collect();
        postcard::to_vec(&(&self.memory, jobs)).expect("postcard can write these types")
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
    ) -> Coded<Self> {
        let (memory, jobs): (Memory, SavedJobs) = postcard::from_bytes(saved)?;
        let restore = |(setup, state, shelf, recent)| {
            let mut slot = Slot::open(setup, &*catalogue);
            slot.worker.restore(state);
            slot.shelf = Shelf::restore(shelf, annexes);
            slot.gauge.recent = recent;
            slot
        };
        Ok(Self {
            slots: jobs.into_iter().map(restore).collect(),
            memory,
            ..Self::new(name, catalogue)
        })
    }

    /// The last setup record that the segment step took.
    pub fn setup(&self) -> Setup {
        let jobs = self.memory.succession.wanted.clone();
        Setup { jobs }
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
        let record = match &notice {
            Some(Kind::Setup(setup)) => Some(setup),
            _ => None,
        };
        let succession = &mut self.memory.succession;
        let setup = succession.lineup(record, &self.slots, &*self.catalogue);
        let ticks = matches!(notice, Some(Kind::Tick(_)));
        let overdue = if ticks { succession.tick() } else { Vec::new() };
        self.arrange(setup.as_ref());
        let mut events = delivery.as_ref().map(events).unwrap_or_default();
        let (shared, asset) = (events.len(), self.name.as_str());
        let parts = share(&mut self.slots, |Slot { setup, worker, .. }| {
            worker.run(None, |job| {
                events.truncate(shared);
                match &notice {
                    Some(Kind::Tick(tick)) => {
                        if tick.since_reading == Some(silent_after(job.patience_ns())) {
                            events.push(Event::Silence { spooled });
                        }
                        events.push(Event::Tick);
                        if !setup.candidate && overdue.contains(&setup.job) {
                            events.push(Event::Gap {
                                reason: INTERRUPTED,
                            });
                        }
                    }
                    Some(Kind::Command(command)) if command.is_for(&setup.job) => {
                        events.push(Event::Command { asset, command });
                    }
                    _ => {}
                }
                job.segment(&events, moment)
            })
        });
        let mut envelope = Envelope {
            origin: offset,
            moment: Some(moment),
            parts,
            notice: notice.map(|kind| Notice { kind: Some(kind) }),
            setup,
            ..Envelope::default()
        };
        self.object(&mut envelope);
        worth_sending(envelope)
    }

    pub fn score(&mut self, mut envelope: Envelope) -> Option<Envelope> {
        pass(&mut self.memory.scored, envelope.origin)?;
        self.arrange(envelope.setup.as_ref());
        envelope.parts = share(&mut self.slots, |slot| {
            let pieces = part_of(&envelope, &slot.setup);
            slot.worker.run(pieces, |job| match pieces {
                Some(pieces) => job.score(&pieces.payload, &mut slot.shelf, &mut slot.gauge),
                None => Ok(Vec::new()),
            })
        });
        self.object(&mut envelope);
        if is_tick(&envelope) {
            for Slot { setup, gauge, .. } in self.slots.iter().filter(|it| !it.setup.candidate) {
                envelope
                    .drifts
                    .extend(gauge.drifts().map(|(input, value)| Drift {
                        job: setup.job.clone(),
                        input: input.into(),
                        value,
                    }));
            }
        }
        worth_sending(envelope)
    }

    pub fn decide(&mut self, mut envelope: Envelope) -> Option<Decision> {
        pass(&mut self.memory.decided, envelope.origin)?;
        let moment = envelope.moment?;
        self.arrange(envelope.setup.as_ref());
        self.object(&mut envelope);
        let notice = kind(&envelope);
        let mut decision = Decision {
            origin: envelope.origin,
            born_ns: moment.born_ns,
            ..Decision::default()
        };
        if envelope.setup.is_some() {
            decision.switches = self.memory.outlook.switches(&self.slots, moment.now_ns);
        }
        let (mut answers, mut off) = (Vec::new(), Vec::new());
        for slot in &mut self.slots {
            let Some(panel) = self.memory.panels.get_mut(&place(&slot.setup)) else {
                continue;
            };
            let part = part_of(&envelope, &slot.setup);
            if !slot.setup.candidate {
                let (ruling, answer) = panel.decide(&self.name, slot, part, notice, moment);
                decision.rulings.extend(ruling);
                answers.push(answer);
                off.extend((panel.mode(&slot.setup) == Mode::Off).then(|| slot.setup.job.clone()));
                continue;
            }
            // Answers and test setpoints are the live model's affair.
            let notice = notice.filter(|notice| match notice {
                Kind::Command(command) => command.name != "setpoint",
                other => !matches!(other, Kind::Applied(_)),
            });
            let (ruling, _) = panel.decide(&self.name, slot, part, notice, moment);
            let ruling = ruling.filter(|ruling| !off.contains(&ruling.job));
            decision.shadows.extend(ruling.map(|ruling| Ruling {
                evidence: BTreeMap::new(),
                ..ruling
            }));
        }
        match notice {
            Some(Kind::Tick(tick)) => {
                self.memory.gaps = Some(tick.gaps);
                let waiting = waiting(&self.memory.coming, &self.slots, &envelope.objections);
                self.memory.outlook.tick(&envelope, waiting);
            }
            Some(Kind::Command(command)) => decision.command = Some(self.echo(command, answers)),
            _ => {}
        }
        decision.status = matches!(notice, Some(Kind::Tick(_) | Kind::Command(_)))
            .then(|| self.status(moment.now_ns));
        let silent = decision.rulings.is_empty() && decision.shadows.is_empty();
        (!silent || !decision.switches.is_empty() || decision.status.is_some()).then_some(decision)
    }

    /// Runs the jobs that the segment step has settled on. Live ones come first, so they are the
    /// first to get room in a checkpoint or an envelope.
    fn arrange(&mut self, lineup: Option<&Setup>) {
        let Some(Setup { jobs }) = lineup else {
            return;
        };
        let mut running: Vec<_>;
        (self.memory.coming, running) = jobs.iter().cloned().partition(|setup| setup.on_trial);
        running.sort_by_key(|setup| setup.candidate);
        let (mut before, catalogue) = (std::mem::take(&mut self.slots), &*self.catalogue);
        let bereft = std::mem::take(&mut self.memory.bereft);
        for setup in running {
            let at = before.iter().position(|it| it.setup.has_place_of(&setup));
            let present = at.map(|at| before.swap_remove(at));
            let present = present.filter(|it| !setup.candidate || it.setup.runs_as(&setup));
            let mut slot = match (present, find(&self.slots, &setup.job, false)) {
                (Some(present), _) => present.renew(setup, catalogue),
                (None, Some(live)) => {
                    self.memory.panels.remove(&place(&setup));
                    live.heir(setup, catalogue)
                }
                (None, None) => Slot::open(setup, catalogue),
            };
            let outputs = slot.worker.job().map(|job| job.outputs());
            let panel = self.memory.panels.entry(place(&slot.setup)).or_default();
            panel.configure(outputs.unwrap_or_default());
            if bereft {
                panel.hold_back();
                slot.worker.forget("the checkpoint was lost");
            }
            self.slots.push(slot);
        }
    }

    /// Adds to a tick why this step could not run what is coming, or cannot run what it should.
    fn object(&self, envelope: &mut Envelope) {
        if !is_tick(envelope) {
            return;
        }
        for setup in waiting(&self.memory.coming, &self.slots, &[]) {
            let prepared = self.catalogue.prepare(setup);
            let suited =
                prepared.and_then(|job| suits(setup, &*job, &self.slots, &self.memory.intake));
            envelope
                .objections
                .extend(suited.err().map(|obstacle| Objection {
                    id: setup.id(),
                    reason: format!("{:.400}", obstacle.reason),
                    lasting: obstacle.lasting,
                }));
        }
    }

    /// Gives the command with its answer.
    fn echo(&mut self, command: &Command, answers: Vec<Answer>) -> Command {
        let answers: Vec<_> = answers.into_iter().flatten().collect();
        let reason = if !command.refused.is_empty() {
            Some(command.refused.clone())
        } else if answers.is_empty() {
            Some("no job of this asset knows that command, job or setpoint".into())
        } else {
            answers.into_iter().find_map(Result::err)
        };
        let reason = reason.map(|reason| format!("{reason:.400}"));
        let echoes = &mut self.memory.echoes;
        echoes.drain(..echoes.len().saturating_sub(ECHOES - 1));
        echoes.push(Echo {
            id: command.id.clone(),
            command: format!("{:.64}", command.name),
            accepted: reason.is_none(),
            reason: reason.clone(),
        });
        Command {
            refused: reason.unwrap_or_default(),
            ..command.clone()
        }
    }

    fn status(&self, now_ns: i64) -> Status {
        let status = |slot: &Slot| {
            let (job, outlook) = (&slot.setup.job, &self.memory.outlook);
            let panel = self.memory.panels.get(&place(&slot.setup))?;
            let status = panel.status(slot, self.memory.gaps.is_some());
            (!slot.setup.candidate).then(|| (job.clone(), outlook.complete(job, status)))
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

fn is_tick(envelope: &Envelope) -> bool {
    matches!(kind(envelope), Some(Kind::Tick(_)))
}

fn place(setup: &JobSetup) -> (String, bool) {
    (setup.job.clone(), setup.candidate)
}

/// What is coming, and what should run but could not be opened, here or in an earlier step.
fn waiting<'a>(
    coming: &'a [JobSetup],
    slots: &'a [Slot],
    objections: &'a [Objection],
) -> impl Iterator<Item = &'a JobSetup> {
    let broken = slots.iter().filter(|slot| {
        slot.worker.job().is_none() || objections.iter().any(|it| it.id == slot.setup.id())
    });
    coming.iter().chain(broken.map(|slot| &slot.setup))
}

fn part_of<'a>(envelope: &'a Envelope, setup: &JobSetup) -> Option<&'a Part> {
    (envelope.parts.iter()).find(|part| part.job == setup.job && part.candidate == setup.candidate)
}

/// Runs a step of every job, and gives each one's share of the envelope.
fn share(
    slots: &mut [Slot],
    mut step: impl FnMut(&mut Slot) -> Result<Vec<u8>, String>,
) -> Vec<Part> {
    let mut bytes = 0;
    let part = |slot: &mut Slot| {
        let (payload, fault) = match step(slot) {
            Ok(payload) if payload.is_empty() => return None,
            Ok(payload) if slot.setup.candidate && bytes + payload.len() > PARTS_BYTES => (
                Vec::new(),
                "a reading was too large to be judged twice".into(),
            ),
            Ok(payload) => (payload, String::new()),
            Err(fault) => (Vec::new(), fault),
        };
        bytes += payload.len();
        Some(Part {
            job: slot.setup.job.clone(),
            payload,
            fault,
            candidate: slot.setup.candidate,
        })
    };
    slots.iter_mut().filter_map(part).collect()
}

fn worth_sending(envelope: Envelope) -> Option<Envelope> {
    let news = envelope.notice.is_some() || envelope.setup.is_some();
    (news || !envelope.parts.is_empty()).then_some(envelope)
}
