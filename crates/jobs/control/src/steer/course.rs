//! The loop's recent past, and its excursions out of tolerance.
//!
//! Every period of an excursion has an alarm. The first comes with the trend and the plan, and the
//! others say since when it lasts, so that people have one alarm to answer.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use takt_wire::{Chart, Evidence, Mode, Role, Series, time};

use super::mpc::Future;
use super::{Goal, Steering};
use crate::sensor::Score;

const PERIODS: usize = 120;
/// An excursion is over after this many periods with no alarm.
const CALM_PERIODS: u32 = 10;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Course {
    /// The time, the target's level and the handle; NaN where one was not known.
    past: VecDeque<(i64, [f32; 2])>,
    excursion: Option<Excursion>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Excursion {
    since_ns: i64,
    /// An alarm in a lower mode may have reached nobody.
    mode: Mode,
    calm_periods: u32,
}

impl Course {
    /// When the excursion began that an alarm would now continue.
    pub fn since_ns(&self, mode: Mode) -> Option<i64> {
        let lasts = |it: &&Excursion| it.calm_periods < CALM_PERIODS && it.mode >= mode;
        self.excursion.as_ref().filter(lasts).map(|it| it.since_ns)
    }

    pub fn take(&mut self, score: &Score, alarm: bool, mode: Mode) {
        let level = score
            .estimate
            .or(score.value)
            .filter(|_| score.doubt.is_none());
        let values = [level, score.handle.as_ref().ok().copied()];
        if self.past.len() == PERIODS {
            self.past.pop_front();
        }
        (self.past).push_back((
            score.time_ns,
            values.map(|it| it.unwrap_or(f64::NAN) as f32),
        ));
        if alarm {
            self.excursion = Some(Excursion {
                since_ns: self.since_ns(mode).unwrap_or(score.time_ns),
                mode,
                calm_periods: 0,
            });
        } else if let Some(excursion) = &mut self.excursion {
            excursion.calm_periods = excursion.calm_periods.saturating_add(1);
        }
    }

    pub fn evidence(&self, steering: &Steering, goal: Goal, future: &Future) -> Evidence {
        let now_ns = self.past.back().map_or(0, |(time_ns, _)| *time_ns);
        let seconds = |ns: i64| time::to_seconds(ns) as f32;
        let ahead = |periods: usize| periods as f32 * seconds(steering.period_ns);
        let began = self
            .past
            .front()
            .map_or(0.0, |(ns, _)| seconds(ns - now_ns));
        let ends = ahead(future.delay + future.target.len());
        let past = |name, of: usize| {
            let points = self
                .past
                .iter()
                .map(|(ns, values)| (seconds(ns - now_ns), values[of]));
            Series::new(name, Role::Measured, points)
        };
        let level =
            |name, role, y: f64| Series::new(name, role, [began, ends].map(|x| (x, y as f32)));
        let planned = |name, first: usize, values: &[f64]| {
            let points = (first..).zip(values).map(|(at, y)| (ahead(at), *y as f32));
            (!values.is_empty()).then(|| Series::new(name, Role::Planned, points))
        };
        let chart = |title: &str, series: Vec<Option<Series>>| Chart {
            title: title.into(),
            x_label: "seconds from the alarm".into(),
            series: series.into_iter().flatten().collect(),
            mark: Some(0.0),
            ..Chart::default()
        };
        let bound = |side: f64| {
            Some(level(
                "tolerance",
                Role::Limit,
                goal.target? + side * goal.tolerance?,
            ))
        };
        let of_target = vec![
            Some(past("estimate", 0)),
            planned("with the plan", future.delay + 1, &future.target),
            goal.target
                .map(|target| level("target", Role::Expected, target)),
            bound(-1.0),
            bound(1.0),
        ];
        let of_handle = steering.handle.iter().map(|handle| {
            let padding = future
                .handle
                .last()
                .map(|last| vec![*last; future.delay + 1]);
            let plan = [&future.handle[..], &padding.unwrap_or_default()].concat();
            chart(
                &handle.tag,
                vec![Some(past("read back", 1)), planned("plan", 0, &plan)],
            )
        });
        Evidence {
            charts: [chart(&steering.target_tag, of_target)]
                .into_iter()
                .chain(of_handle)
                .collect(),
            ..Evidence::default()
        }
    }
}
