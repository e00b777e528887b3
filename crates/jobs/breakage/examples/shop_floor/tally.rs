//! Counts what a detector got right and wrong.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use takt_simulator::shop::{Fault, Truth};
use takt_wire::Finding;

use crate::shop_floor::{Outcome, Said};

#[derive(Default, serde::Serialize)]
struct Faults {
    count: u32,
    caught: u32,
    /// With the right label.
    named: u32,
}

#[derive(Default)]
pub struct Tally {
    operations: u32,
    false_alarms: u32,
    false_holds: u32,
    /// Good operations that show in the load, and those of them that got `ok` or `alarm`.
    visible: u32,
    watched: u32,
    /// Those that do not show, and those of them that were passed as `ok` all the same.
    hidden: u32,
    hidden_ok: u32,
    faults: BTreeMap<&'static str, Faults>,
    /// In samples, with the first of the break and the one that decides.
    delays: Vec<usize>,
}

impl Tally {
    /// Names the detector's blunder, if it made one.
    pub fn count(&mut self, outcome: &Outcome, time_ns: &[i64]) -> Option<&'static str> {
        self.operations += 1;
        let truth = &outcome.truth;
        let mut blunder = None;
        for alarm in outcome.false_alarms() {
            self.count_stray(alarm);
            blunder = Some("FALSE");
        }
        let Some((fault, onset_ns)) = truth.fault else {
            self.visible += u32::from(truth.visible);
            self.watched += u32::from(truth.visible && outcome.is_watched());
            self.hidden += u32::from(!truth.visible);
            let passed = outcome.said.iter().any(|said| said.is(Finding::Ok));
            self.hidden_ok += u32::from(!truth.visible && passed);
            return blunder;
        };
        let is_break = matches!(fault, Fault::Break { .. });
        if is_left_over(truth) {
            return blunder;
        }
        let name = match truth.visible {
            true => fault.label(),
            false if is_break => "hidden_breakage",
            false => return blunder,
        };
        let catch = outcome.catch();
        let catch = catch.filter(|alarm| !is_break || alarm.held_ns.is_some());
        let faults = self.faults.entry(name).or_default();
        faults.count += 1;
        faults.caught += u32::from(catch.is_some());
        faults.named += u32::from(catch.is_some_and(|alarm| alarm.label() == fault.label()));
        match catch {
            _ if name != "breakage" => blunder,
            None => Some("MISS"),
            Some(alarm) => {
                let row = |when_ns| time_ns.partition_point(|time_ns| *time_ns < when_ns);
                self.delays.push(row(alarm.time_ns) - row(onset_ns) + 1);
                blunder
            }
        }
    }

    /// Counts a verdict on no fault. True if it is an alarm.
    pub fn count_stray(&mut self, said: &Said) -> bool {
        self.false_alarms += u32::from(said.is(Finding::Alarm));
        self.false_holds += u32::from(said.held_ns.is_some());
        said.is(Finding::Alarm)
    }

    pub fn summary(mut self, detector: &str) -> Value {
        self.delays.sort_unstable();
        let delay = |percent| self.delays.get(self.delays.len() * percent / 100);
        json!({
            "detector": detector, "operations": self.operations,
            "false_alarms": self.false_alarms, "false_holds": self.false_holds,
            "visible": self.visible, "watched": self.watched,
            "hidden": self.hidden, "hidden_ok": self.hidden_ok,
            "delay_median": delay(50), "delay_90": delay(90), "faults": self.faults,
        })
    }
}

/// The tool was damaged in an earlier run, where it has been counted.
fn is_left_over(truth: &Truth) -> bool {
    matches!(
        truth.fault,
        Some((Fault::Break { .. } | Fault::Chip(_) | Fault::Collision, onset_ns))
            if onset_ns == truth.start_ns
    )
}
