//! The job's section of `plant.toml`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use takt_pipeline::Limits;
use takt_wire::time;

use crate::layout::{Input, Layout};
use crate::model::Fitted;
use crate::steer::{Goal, Handle, MAX_HORIZON, Mpc, Steering};

/// The periods that are allowed, in seconds.
pub(crate) const PERIODS_S: std::ops::RangeInclusive<f64> = 0.001..=86_400.0;
const LONGEST_WAIT_S: f64 = 30.0 * 86_400.0;

/// Predicts a quantity from a machine's tags, and steers it through one of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The value to steer to. Without it, the job only predicts.
    pub target: Option<f64>,
    /// Further from the target than this, the verdict is `alarm`.
    pub tolerance: Option<f64>,
    /// The lowest setpoint.
    pub min: Option<f64>,
    /// The highest setpoint.
    pub max: Option<f64>,
    /// The largest change of the setpoint in one period.
    pub max_step: Option<f64>,
    /// The share of the tolerance, from 0 to 1, that is given up for a lower setpoint, such as
    /// less material.
    pub economy: f64,
    /// The cost of a squared move, where a squared error costs 1. Higher is calmer. By default it
    /// follows from the model's gain, lag and dead time.
    pub move_weight: Option<f64>,
    /// The periods that a plan looks ahead beyond the dead time. By default three lags, from 30
    /// to 300.
    pub horizon: Option<usize>,
    /// The tag whose readings correct the model, such as a laboratory's. By default the one that
    /// the model predicts.
    pub feedback: Option<String>,
    /// The usual interval between the readings of `feedback`. By default as in training.
    pub feedback_every_s: Option<f64>,
    /// `TAG` or `TAG=VALUE`: the machine runs while the tag is not zero, or has that value. By
    /// default as in training.
    pub running: Option<String>,
    /// Rows in which this tag is not zero are dropped. By default as in training.
    pub reject: Option<String>,
    /// A move of the read-back by more than this, if no setpoint explains it, is an operator's.
    /// By default half of `max_step`.
    pub override_step: Option<f64>,
    /// How long the handle is left to an operator who has moved it. By default 60 periods or
    /// 2 s, whichever is longer.
    pub override_hold_s: Option<f64>,
    /// A source that says nothing for this long has fallen silent. By default 5 s or three periods,
    /// whichever is longer.
    pub silence_s: Option<f64>,
    /// The manipulated tag, for a step test before there is a model.
    pub manipulated: Option<String>,
    /// The control period, for a step test before there is a model. By default 1 s.
    pub period_s: Option<f64>,
}

impl Settings {
    /// Every mistake in the settings, given the model.
    pub(crate) fn mistakes(&self, fitted: Option<&Fitted>) -> Vec<String> {
        let mut mistakes = Vec::new();
        let mut require =
            |holds: bool, mistake: &str| mistakes.extend((!holds).then(|| mistake.into()));
        for (name, value) in [
            ("target", self.target),
            ("min", self.min),
            ("max", self.max),
        ] {
            require(
                value.is_none_or(f64::is_finite),
                &format!("{name} must be finite"),
            );
        }
        for (name, value, most) in [
            ("tolerance", self.tolerance, f64::MAX),
            ("max_step", self.max_step, f64::MAX),
            ("move_weight", self.move_weight, f64::MAX),
            ("override_step", self.override_step, f64::MAX),
            ("override_hold_s", self.override_hold_s, LONGEST_WAIT_S),
            ("feedback_every_s", self.feedback_every_s, LONGEST_WAIT_S),
            ("silence_s", self.silence_s, LONGEST_WAIT_S),
        ] {
            let limit = if most < f64::MAX {
                "at most 30 days"
            } else {
                "finite"
            };
            let holds = value.is_none_or(|value| value > 0.0 && value <= most);
            require(holds, &format!("{name} must be above 0 and {limit}"));
        }
        if let (Some(min), Some(max)) = (self.min, self.max) {
            require(min <= max, &format!("min ({min}) is above max ({max})"));
        }
        require(
            (0.0..=1.0).contains(&self.economy),
            "economy must be from 0 to 1",
        );
        require(
            self.economy == 0.0 || self.tolerance.is_some(),
            "economy needs a tolerance",
        );
        require(
            self.tolerance.is_none() || self.target.is_some(),
            "tolerance needs a target",
        );
        let horizon = self
            .horizon
            .is_none_or(|it| (1..=MAX_HORIZON).contains(&it));
        require(horizon, &format!("horizon must be from 1 to {MAX_HORIZON}"));
        let period = self.period_s.is_none_or(|it| PERIODS_S.contains(&it));
        require(period, "period_s must be from 1 ms to a day");
        if let Some(Err(mistake)) = self
            .running
            .as_deref()
            .map(str::parse::<crate::layout::Running>)
        {
            require(false, &format!("running: {mistake}"));
        }

        let limited = self.min.or(self.max).or(self.max_step).is_some();
        let steers = fitted.is_some_and(|it| it.handle().is_some()) && self.target.is_some();
        let needs_limits =
            limited || self.manipulated.is_some() || steers && self.tolerance.is_none();
        require(
            !needs_limits || self.limits().is_some(),
            "to set the handle, give min, max and max_step",
        );
        let Some(Fitted { layout, .. }) = fitted else {
            require(
                !limited || self.manipulated.is_some(),
                "without a model, limits need `manipulated`",
            );
            return mistakes;
        };
        match (layout.handle(), &self.manipulated) {
            (Some(trained), Some(named)) => require(
                trained == named,
                &format!("manipulated is {named:?}, but the model steers {trained:?}"),
            ),
            (Some(_), None) => {}
            (None, _) => require(
                !needs_limits,
                "the model cannot steer: train it with --manipulated",
            ),
        }
        let trained_s = time::to_seconds(layout.period_ns);
        let agrees = self
            .period_s
            .is_none_or(|it| (it / trained_s - 1.0).abs() < 0.05);
        require(
            agrees,
            &format!("period_s differs from the model's {trained_s} s"),
        );
        mistakes
    }

    fn limits(&self) -> Option<Limits> {
        Some(Limits {
            min: self.min?,
            max: self.max?,
            max_step: self.max_step?,
        })
    }

    pub(crate) fn layout(&self, fitted: Option<&Fitted>) -> Layout {
        let untrained = || Layout {
            period_ns: time::from_seconds(self.period_s.unwrap_or(1.0)),
            inputs: self.manipulated.iter().map(|it| Input::named(it)).collect(),
            manipulated: self.manipulated.is_some(),
            ..Layout::default()
        };
        let trained = fitted.map_or_else(untrained, |it| it.layout.clone());
        let running = self.running.as_ref().and_then(|it| it.parse().ok());
        Layout {
            target: self.feedback.clone().or(trained.target),
            running: running.or(trained.running),
            reject: self.reject.clone().or(trained.reject),
            ..trained
        }
    }

    pub(crate) fn patience_ns(&self, period_ns: i64) -> i64 {
        let default_ns = (3 * period_ns).max(5 * time::SECOND);
        self.silence_s.map_or(default_ns, time::from_seconds)
    }

    pub(crate) fn steering(
        &self,
        layout: &Layout,
        fitted: Option<&Fitted>,
    ) -> Result<Steering, String> {
        let response = fitted.and_then(Fitted::handle);
        let mpc = response.map(|it| {
            let horizon = self.horizon.unwrap_or(Mpc::default_horizon(it));
            let move_weight = self.move_weight.unwrap_or(Mpc::default_move_weight(it));
            Mpc::new(it, horizon, move_weight).ok_or("move_weight does not suit the model's gain")
        });
        let (mpc, period_ns) = (mpc.transpose()?, layout.period_ns);
        let handle = layout
            .handle()
            .zip(self.limits())
            .map(|(tag, limits)| Handle {
                tag: tag.into(),
                limits,
                mpc,
                override_step: self.override_step.unwrap_or(limits.max_step / 2.0),
                override_hold_ns: self
                    .override_hold_s
                    .map_or((60 * period_ns).max(2 * time::SECOND), time::from_seconds),
            });
        Ok(Steering {
            period_ns,
            target_tag: layout.target.clone().unwrap_or_default(),
            goal: Goal {
                target: self.target,
                tolerance: self.tolerance,
            },
            economy: self.economy * response.map_or(0.0, |it| it.gain.signum()),
            handle,
        })
    }
}
