//! Turns each period's score into a verdict and, unless there is a reason to hold, a setpoint.
//!
//! Every move starts from the value that the machine reports. No sum of errors or of moves is kept,
//! so a hold, a limit, a restart or an operator leaves nothing to unwind.

mod course;
mod mpc;
mod operator;
mod qp;
mod step_test;

use serde::{Deserialize, Serialize};
use takt_pipeline::{Desk, Limits};
use takt_wire::{Applied, AppliedStatus, Command, Finding, Mode, Verdict, time};

use crate::figure;
use crate::sensor::Score;
use course::Course;
use mpc::Future;
pub use mpc::{MAX_HORIZON, Mpc, Plan, Situation};
use operator::Watch;
use step_test::StepTest;

/// How long the handle is left alone after the machine has rejected a setpoint.
const REJECTED_PERIODS: i64 = 10;

pub struct Steering {
    pub period_ns: i64,
    pub target_tag: String,
    pub goal: Goal,
    /// The share of the tolerance that is given up for a lower handle; negative if that raises
    /// the target.
    pub economy: f64,
    pub handle: Option<Handle>,
}

pub struct Handle {
    pub tag: String,
    pub limits: Limits,
    /// Without one, only a step test moves the handle.
    pub mpc: Option<Mpc>,
    pub override_step: f64,
    pub override_hold_ns: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub target: Option<f64>,
    pub tolerance: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Deciding {
    /// What a brand change has put in place of the settings' goal.
    brand: Option<Goal>,
    watch: Watch,
    present: Option<f64>,
    test: Option<StepTest>,
    course: Course,
    pub blind: Option<String>,
}

impl Default for Deciding {
    fn default() -> Self {
        Self {
            brand: None,
            watch: Watch::default(),
            present: None,
            test: None,
            course: Course::default(),
            blind: Some("none of the job's tags has been reported".into()),
        }
    }
}

/// The arguments of the command `brand`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Brand {
    target: f64,
    tolerance: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    max_step: Option<f64>,
}

impl Steering {
    /// A brand stays until the settings name another goal, and so does an operator's pause.
    /// A step test goes on only with the same handle and limits.
    pub fn inherit(&self, before: &Self, state: &mut Deciding) {
        let [now, then] =
            [self, before].map(|it| it.handle.as_ref().map(|it| (&it.tag, it.limits)));
        state.brand.take_if(|_| self.goal != before.goal);
        state.test.take_if(|_| now != then);
        if now.map(|(tag, _)| tag) != then.map(|(tag, _)| tag) {
            (state.watch, state.present) = Default::default();
        }
    }

    pub fn decide(&self, state: &mut Deciding, score: Score, desk: &mut Desk<'_>) {
        let goal = state.brand.unwrap_or(self.goal);
        let mut verdict = judge(&score, goal);
        state.blind.clone_from(&score.doubt);
        let (mode, mut future) = (desk.mode(), Future::default());
        let shows = verdict.verdict == Finding::Alarm && state.course.since_ns(mode).is_none();
        if let Some(handle) = &self.handle {
            let hold = self
                .steer(handle, state, &score, shows.then_some(&mut future), desk)
                .err();
            let ignored = || {
                format!(
                    "the machine does not follow the setpoints of {}",
                    handle.tag
                )
            };
            if let Some(hold) = hold.or(state.watch.is_ignored().then(ignored)) {
                if score.doubt.is_none() && score.forecast.is_err() {
                    verdict.verdict = Finding::Unknown;
                }
                if !verdict.reason.contains(&hold) {
                    verdict.reason = format!("{}; {hold}", verdict.reason);
                }
                state.blind = Some(format!("holding: {hold}"));
                verdict.details.insert("hold".into(), hold.into());
            } else if state.test.is_some() {
                verdict.reason += "; a step test is running";
            }
        }
        let alarm = verdict.verdict == Finding::Alarm;
        if let Some(since_ns) = state.course.since_ns(mode).filter(|_| alarm) {
            let since = time::to_timestamp(since_ns).to_string();
            verdict
                .details
                .insert(Verdict::ALARM_SINCE.into(), since.into());
        }
        state.course.take(&score, alarm, mode);
        desk.verdict(score.time_ns, verdict);
        if alarm && shows {
            desk.show(state.course.evidence(self, goal, &future));
        }
    }

    /// Proposes the next setpoint, or says why the handle stays where it is. The whole plan goes
    /// to `future`.
    fn steer(
        &self,
        handle: &Handle,
        state: &mut Deciding,
        score: &Score,
        future: Option<&mut Future>,
        desk: &mut Desk<'_>,
    ) -> Result<(), String> {
        let (tag, moment, auto) = (&handle.tag, desk.moment(), desk.mode() == Mode::Auto);
        state.present = score.handle.as_ref().ok().copied();
        desk.read_back(tag, state.present.unwrap_or(f64::NAN), moment);
        if !auto {
            state.watch.stand_by();
        }
        let present = score.handle.clone()?;
        if let Some(reason) = state.watch.read(present, handle.override_step) {
            let until_ns = moment.now_ns.saturating_add(handle.override_hold_ns);
            state.watch.pause(reason, until_ns);
            state.test = None;
        }
        state.watch.check(moment.now_ns)?;
        let testing = state
            .test
            .as_mut()
            .and_then(|it| it.aim(present, moment.now_ns));
        state.test.take_if(|_| testing.is_none());

        let refused = |refusal: takt_pipeline::Refusal| refusal.to_string();
        let (value, reason) = if let Some(aim) = testing {
            let allowed = desk.range(tag).map_err(refused)?;
            (
                aim.clamp(*allowed.start(), *allowed.end()),
                "step test".into(),
            )
        } else {
            let forecast = score.forecast.as_ref()?;
            let Goal { target, tolerance } = state.brand.unwrap_or(self.goal);
            let (mpc, target) = handle
                .mpc
                .as_ref()
                .zip(target)
                .ok_or("there is no target")?;
            let aim = target - self.economy * tolerance.unwrap_or(0.0);
            let situation = Situation {
                forecast,
                aim,
                present,
                limits: desk.limits(tag).map_err(refused)?,
                allowed: desk.range(tag).map_err(refused)?,
            };
            if let Some(future) = future {
                *future = mpc.future(&situation).unwrap_or_default();
            }
            let Plan { next, last } = mpc
                .plan(&situation)
                .map_err(|cause| format!("the solver failed: {cause}"))?;
            (
                next,
                format!("heading for {}, to reach {}", figure(last), figure(aim)),
            )
        };
        if !score.superseded {
            desk.set(tag, value, &reason).map_err(refused)?;
            state.watch.sent(value);
        }
        Ok(())
    }

    pub fn command(
        &self,
        state: &mut Deciding,
        command: &Command,
        desk: &mut Desk<'_>,
    ) -> Option<Result<(), String>> {
        Some(match command.name.as_str() {
            "brand" => self.change_brand(state, command, desk),
            "step-test" => self.start_test(state, command, desk),
            "stop-test" => {
                let test = state.test.as_mut().ok_or("no step test is running".into());
                test.map(|test| test.stop(desk.moment().now_ns))
            }
            _ => return None,
        })
    }

    /// What a brand leaves out stays as it is, so no limit widens unasked.
    fn change_brand(
        &self,
        state: &mut Deciding,
        command: &Command,
        desk: &mut Desk<'_>,
    ) -> Result<(), String> {
        let brand: Brand = command.arguments()?;
        if brand.tolerance.is_some_and(|tolerance| tolerance <= 0.0) {
            return Err("tolerance must be above 0".into());
        }
        if let Some(Handle { tag, .. }) = &self.handle {
            let limits = desk.limits(tag).map_err(|it| it.to_string())?;
            let limits = Limits {
                min: brand.min.unwrap_or(limits.min),
                max: brand.max.unwrap_or(limits.max),
                max_step: brand.max_step.unwrap_or(limits.max_step),
            };
            desk.narrow(tag, limits).map_err(|it| it.to_string())?;
        } else if brand.min.or(brand.max).or(brand.max_step).is_some() {
            return Err(NO_HANDLE.into());
        }
        state.brand = Some(Goal {
            target: Some(brand.target),
            tolerance: brand
                .tolerance
                .or(state.brand.unwrap_or(self.goal).tolerance),
        });
        state.test = None;
        Ok(())
    }

    fn start_test(
        &self,
        state: &mut Deciding,
        command: &Command,
        desk: &mut Desk<'_>,
    ) -> Result<(), String> {
        let request = command.arguments()?;
        let Handle { tag, .. } = self.handle.as_ref().ok_or(NO_HANDLE)?;
        if desk.mode() < Mode::Advisory {
            return Err("a step test needs the mode advisory or auto".into());
        }
        if state.test.is_some() {
            return Err("a step test is running already".into());
        }
        let now_ns = desk.moment().now_ns;
        state.watch.check(now_ns)?;
        let unread = || format!("the machine is not running, or does not report {tag}");
        let base = state.present.ok_or_else(unread)?;
        let limits = desk
            .range(tag)
            .and(desk.limits(tag))
            .map_err(|it| it.to_string())?;
        state.test = Some(StepTest::start(
            &request,
            base,
            limits,
            self.period_ns,
            now_ns,
        )?);
        Ok(())
    }

    pub fn applied(&self, state: &mut Deciding, applied: &Applied, desk: &Desk<'_>) {
        if applied.status() == AppliedStatus::Rejected {
            let until_ns = desk.moment().now_ns + REJECTED_PERIODS * self.period_ns;
            state
                .watch
                .pause("the machine rejected a setpoint".into(), until_ns);
        }
    }
}

const NO_HANDLE: &str = "the settings give no manipulated tag with min, max and max_step";

fn judge(score: &Score, goal: Goal) -> Verdict {
    let level = score.estimate.or(score.value);
    let off = level
        .zip(goal.target)
        .map(|(level, target)| (level - target).abs());
    let tolerances = off
        .zip(goal.tolerance)
        .map(|(off, tolerance)| off / tolerance);
    let level = figure(level.unwrap_or(f64::NAN));
    let mut verdict = match (&score.doubt, goal.target.map(figure)) {
        (Some(doubt), _) => Verdict::new(Finding::Unknown, doubt),
        (_, Some(target)) if tolerances > Some(1.0) => Verdict::new(
            Finding::Alarm,
            format!("{level} is out of tolerance of {target}"),
        ),
        (_, Some(target)) => Verdict::new(Finding::Ok, format!("{level} for a target of {target}")),
        (_, None) => Verdict::new(Finding::Ok, format!("estimated at {level}")),
    };
    (verdict.value, verdict.score) = (score.value, tolerances);
    if goal.target.is_some() {
        let figures = [
            ("estimate", score.estimate),
            ("measured", score.measured),
            ("target", goal.target),
            ("tolerance", goal.tolerance),
        ];
        let known = |(name, figure): (&str, Option<f64>)| Some((name.into(), figure?.into()));
        verdict
            .details
            .extend(figures.into_iter().filter_map(known));
    }
    verdict
}
