//! What the decide step keeps for each job besides the job's own state: its mode and its guards.
//!
//! A panel outlives a change of settings or model, so a lowered mode stays and `seq` goes on rising.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use takt_wire::notice::Kind;
use takt_wire::{
    Command, Finding, JobSetup, JobStatus, Mode, Moment, Part, Remark, Ruling, Tick, Verdict,
};

use crate::guard::{Guard, Occasion};
use crate::intake::silent_after;
use crate::slot::Slot;
use crate::{Desk, Limits, Output, Refusal};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Panel {
    lowered: Option<Mode>,
    /// No command lowered it, but the loss of the checkpoint.
    held_back: bool,
    guards: Vec<Guard>,
    /// Why the job cannot run. The next tick that passes all three steps clears it.
    fault: Option<String>,
    /// Why no fresh readings reach the job, as of the last tick.
    starved: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChangeMode {
    mode: Mode,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestSetpoint {
    name: String,
    value: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChangeLimits {
    name: String,
    min: Option<f64>,
    max: Option<f64>,
    max_step: Option<f64>,
}

/// Whether a command was carried out. `None` if it is not this job's.
pub(crate) type Answer = Option<Result<(), String>>;

impl Panel {
    pub fn configure(&mut self, outputs: Vec<Output>) {
        for output in outputs {
            let named = |guard: &&mut Guard| guard.output().name() == output.name();
            match self.guards.iter_mut().find(named) {
                Some(guard) => guard.reconfigure(output),
                None => self.guards.push(Guard::new(output)),
            }
        }
    }

    pub fn hold_back(&mut self) {
        (self.lowered, self.held_back) = (Some(Mode::Advisory), true);
    }

    pub fn mode(&self, setup: &JobSetup) -> Mode {
        let lowered = if setup.candidate {
            Some(Mode::Shadow)
        } else {
            self.lowered
        };
        setup.ceiling().min(lowered.unwrap_or(Mode::Auto))
    }

    /// Runs the decide step of one job on one envelope.
    pub fn decide(
        &mut self,
        asset: &str,
        slot: &mut Slot,
        part: Option<&Part>,
        notice: Option<&Kind>,
        moment: Moment,
    ) -> (Option<Ruling>, Answer) {
        let Slot { setup, worker, .. } = slot;
        let command = match notice {
            Some(Kind::Command(command)) if command.is_for(&setup.job) => Some(command),
            _ => None,
        };
        let mut answer = command
            .filter(|command| command.name == "mode")
            .map(|command| self.change_mode(command, setup));
        let remark = command.and_then(Remark::of).map(|remark| remark.map(drop));
        answer = answer.or(remark.clone().filter(Result::is_err));
        let mode = self.mode(setup);
        let mut ruling = Ruling {
            job: setup.job.clone(),
            mode,
            verdicts: Vec::new(),
            setpoints: Vec::new(),
            repeats: Vec::new(),
            evidence: BTreeMap::new(),
        };
        let mut desk = Desk {
            occasion: Occasion {
                asset,
                model: setup.version(),
                mode,
                lifetime_ns: setup.lifetime_ns,
                moment,
            },
            guards: &mut self.guards,
            ruling: &mut ruling,
        };
        let worked = worker.run(part, |job| {
            if let Some(part) = part {
                job.decide(&part.payload, &mut desk)?;
            }
            if let Some(command) = command.filter(|_| answer.is_none()) {
                answer =
                    operate_guard(command, &mut desk).or_else(|| job.command(command, &mut desk));
            }
            match notice {
                Some(Kind::Applied(applied)) => {
                    if let Ok(guard) = desk.guard(&applied.name) {
                        guard.answer(applied);
                        job.applied(applied, &mut desk);
                    }
                }
                Some(Kind::Tick(tick)) => {
                    self.starved = starvation(tick, job.patience_ns());
                    self.fault = None;
                }
                _ => {}
            }
            Ok(())
        });
        // A remark is there for the record, whether or not the job can use it.
        answer = answer.or(remark);
        if let Err(fault) = worked {
            if self.fault.as_ref() != Some(&fault) {
                desk.verdict(moment.now_ns, Verdict::new(Finding::Unknown, &fault));
            }
            answer = answer.or(command.map(|_| Err(fault.clone())));
            self.fault = Some(fault);
        }
        for guard in &mut self.guards {
            guard.repeat(mode, moment.now_ns, &mut ruling.repeats);
        }
        let empty =
            ruling.verdicts.is_empty() && ruling.setpoints.is_empty() && ruling.repeats.is_empty();
        ((mode != Mode::Off && !empty).then_some(ruling), answer)
    }

    fn change_mode(&mut self, command: &Command, setup: &JobSetup) -> Result<(), String> {
        let ChangeMode { mode } = command.arguments()?;
        let ceiling = setup.ceiling();
        if mode > ceiling {
            return Err(format!(
                "the settings file allows {} no more than {ceiling}",
                setup.job
            ));
        }
        self.lowered = Some(mode).filter(|mode| *mode < ceiling);
        self.held_back = false;
        Ok(())
    }

    pub fn status(&self, slot: &Slot, ticked: bool) -> JobStatus {
        let mode = self.mode(&slot.setup);
        let reason = (mode == Mode::Off)
            .then(|| Refusal::Off.to_string())
            // The machine's heartbeat must stop, since nobody has chosen to do without setpoints.
            .or_else(|| (self.held_back && mode < slot.setup.ceiling()).then(|| HELD_BACK.into()))
            .or_else(|| self.fault.clone())
            .or_else(|| (!ticked).then(|| NO_READINGS.into()))
            .or_else(|| self.starved.clone())
            .or_else(|| slot.worker.blind());
        JobStatus {
            mode,
            watching: reason.is_none(),
            reason,
            model: slot.setup.version().map(Into::into),
            unanswered: self.guards.iter().map(|guard| guard.unanswered).sum(),
            ..JobStatus::default()
        }
    }
}

const HELD_BACK: &str = "its checkpoint was lost, so it only advises until a `mode` command comes";
const NO_READINGS: &str = "no readings yet";

fn starvation(tick: &Tick, patience_ns: i64) -> Option<String> {
    let limit = silent_after(patience_ns);
    match (tick.since_reading, tick.since_fresh) {
        (None, _) => Some(NO_READINGS.into()),
        (Some(ticks), _) if ticks >= limit => Some(format!("no readings for {} s", ticks - 1)),
        (_, Some(ticks)) if ticks < limit => None,
        _ => Some("the readings are stale: a backlog, a wrong clock, or no `time`".into()),
    }
}

/// The commands that speak to a guard.
fn operate_guard(command: &Command, desk: &mut Desk<'_>) -> Answer {
    let done = match command.name.as_str() {
        "setpoint" => command
            .arguments()
            .map(|test| send_test(test, command, desk)),
        "limits" => command
            .arguments()
            .map(|change| change_limits(change, desk)),
        _ => return None,
    };
    match done {
        Ok(Err(Refusal::NoSuchOutput)) => None,
        Ok(done) => Some(done.map_err(|refusal| refusal.to_string())),
        Err(mistake) => Some(Err(mistake)),
    }
}

fn send_test(test: TestSetpoint, command: &Command, desk: &mut Desk<'_>) -> Result<(), Refusal> {
    let is_event = matches!(desk.guard(&test.name)?.output(), Output::Event { .. });
    let reason = format!("test setpoint, by command {}", command.id);
    desk.propose(&test.name, test.value, is_event.then_some("test"), &reason)
}

fn change_limits(change: ChangeLimits, desk: &mut Desk<'_>) -> Result<(), Refusal> {
    let present = desk.limits(&change.name)?;
    let limits = Limits {
        min: change.min.unwrap_or(present.min),
        max: change.max.unwrap_or(present.max),
        max_step: change.max_step.unwrap_or(present.max_step),
    };
    desk.narrow(&change.name, limits)
}
