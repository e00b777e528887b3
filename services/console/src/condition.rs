//! How a job stands, in one word. Nothing looks well unless a current status says so.

use takt_wire::{Finding, JobStatus, Mode, time};

use crate::board::{Alarm, Asset, Board, Job};

/// After this long without an answer, the log counts as lost.
const SILENCE_NS: i64 = 5 * time::SECOND;

/// The earlier, the more it needs somebody.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    Dead,
    Alarm,
    Blind,
    /// The latest verdict is an alarm that waits for nobody.
    Known,
    Unsure,
    Watching,
    Off,
}

pub(crate) struct Standing<'a> {
    pub asset: &'a str,
    pub name: &'a str,
    pub job: &'a Job,
    pub condition: Condition,
    /// `None` if it has expired.
    pub status: Option<&'a JobStatus>,
    pub reported_ns: Option<i64>,
    /// Newest first.
    pub open: Vec<&'a Alarm>,
}

impl Board {
    pub fn hears_the_log(&self, now_ns: i64) -> bool {
        self.heard_ns.is_some_and(|it| now_ns - it < SILENCE_NS)
    }

    pub fn standings(&self, now_ns: i64) -> Vec<Standing<'_>> {
        let heard = self.hears_the_log(now_ns);
        let mut standings = Vec::new();
        for (asset, known) in &self.assets {
            for (name, job) in &known.jobs {
                let last = known.status.as_ref().map(|(_, status)| status);
                let status = last
                    .filter(|it| heard && now_ns < time::from_timestamp(it.expires_at))
                    .and_then(|status| status.jobs.get(name));
                let open: Vec<_> = Asset::open(known, job).collect();
                standings.push(Standing {
                    condition: condition(status, job, !open.is_empty()),
                    reported_ns: last.map(|status| time::from_timestamp(status.time)),
                    asset,
                    name,
                    job,
                    status,
                    open,
                });
            }
        }
        standings
    }
}

fn condition(status: Option<&JobStatus>, job: &Job, open: bool) -> Condition {
    match (status, job.latest.as_ref().map(|verdict| verdict.verdict)) {
        (None, _) => Condition::Dead,
        _ if open => Condition::Alarm,
        (Some(status), _) if status.mode == Mode::Off => Condition::Off,
        (Some(status), _) if !status.watching => Condition::Blind,
        (_, Some(Finding::Alarm)) => Condition::Known,
        (_, Some(Finding::Unknown)) => Condition::Unsure,
        _ => Condition::Watching,
    }
}
