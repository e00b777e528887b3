//! The simplest machine of the [shop](crate::shop): a quick lathe with one short program, whose
//! control tells everything at once.

use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::{Column, Reading, Samples, time};

use crate::shop::{
    Cnc, Event, Fault, Motion, Move, Operation, Process, Program, Setup, What, Work,
};
use crate::{Machine, News};

/// The time between two samples.
pub const PERIOD_NS: i64 = 10 * time::MILLISECOND;

/// The shares of an operation at which the tool enters the part and leaves it.
const CUT: (f64, f64) = (0.12, 0.92);

/// What befalls a simulated lathe. A part takes about 5 s: T1 faces, T3 roughs, T1 finishes and
/// T5 grooves.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// The same seed gives the same readings.
    pub seed: u64,
    /// The cycle in which a tool breaks, counted from 1. Left out, none does.
    pub break_in_cycle: Option<u32>,
    /// The operation in which it breaks, from 1 to 4.
    #[schemars(range(min = 1, max = 4))]
    pub break_in_operation: usize,
    /// How far through that operation it breaks, from 0 to 1.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub break_at: f64,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            seed: 1,
            break_in_cycle: None,
            break_in_operation: 2,
            break_at: 0.45,
        }
    }
}

fn operation(
    (tool, process): (u32, Process),
    seconds: f64,
    load: (f64, f64),
    [call, cut, retract]: [&str; 3],
) -> Operation {
    let call = Move {
        rpm: Some(1000.0),
        ..Move::new(call, Motion::Change, CUT.0 * seconds)
    };
    let cut = Move {
        load,
        entry_s: 0.05 * seconds,
        exit_s: 0.05 * seconds,
        ..Move::new(cut, Motion::Feed, (CUT.1 - CUT.0) * seconds)
    };
    let retract = Move::new(retract, Motion::Rapid, (1.0 - CUT.1) * seconds);
    Operation {
        tool,
        process,
        spindle: 0,
        feed_exponent: 0.75,
        roughness: 0.004,
        moves: vec![call, cut, retract],
    }
}

fn program() -> Program {
    let face = ["N10 T0101 (FACE)", "N12 G01 X-1.6 F0.25", "N14 G00 Z2."];
    let rough = ["N20 T0303 (ROUGH)", "N22 G01 Z-42. F0.35", "N24 G00 X90."];
    let finish = ["N30 T0101 (FINISH)", "N32 G01 Z-40. F0.12", "N34 G00 X90."];
    let groove = ["N40 T0505 (GROOVE)", "N42 G01 X52. F0.08", "N44 G00 X90."];
    Program {
        name: "O0001".into(),
        operations: vec![
            operation((1, Process::Facing), 1.0, (42.0, 27.0), face),
            operation((3, Process::Roughing), 1.6, (55.0, 61.0), rough),
            operation((1, Process::Finishing), 1.0, (22.0, 22.0), finish),
            operation((5, Process::Grooving), 0.9, (31.0, 39.0), groove),
        ],
    }
}

/// Its tags are `spindle_load` (percent), `tool`, `running` (0 or 1) and `block` (G-code). It takes
/// the setpoint `feed_hold`.
pub struct Lathe(Cnc);

impl Lathe {
    /// It begins in the pause before its first part.
    pub fn new(scenario: Scenario, start_ns: i64) -> Self {
        let operation = scenario.break_in_operation.saturating_sub(1);
        let at = ((scenario.break_at - CUT.0) / (CUT.1 - CUT.0)).min(0.9);
        let breaks = |cycle| Event::new(cycle, operation, at, What::Fault(Fault::BREAK));
        let setup = Setup {
            period_ns: PERIOD_NS,
            jitter: 0.0,
            refresh_ns: [0; 3],
            resolution: 0.1,
            noise: 0.6,
            meter_lag_s: 0.0,
            air_load: 6.0,
            run_up_s: 0.0,
            stock: 0.035,
            pace: 0.025,
            loading_s: (0.5, 0.5),
            attended: false,
            work: vec![Work {
                programs: vec![program()],
                script: scenario.break_in_cycle.map(breaks).into_iter().collect(),
            }],
            ..Setup::plain(scenario.seed)
        };
        Self(Cnc::new(setup, start_ns))
    }

    /// Runs through one pause and the part after it, and gives the recording of both.
    pub fn next_cycle(&mut self) -> Samples {
        four_tags(self.0.next_cycle())
    }
}

fn four_tags(all: Samples) -> Samples {
    let column = |tag| all.column(tag).cloned().unwrap_or_default();
    let states = column("execution").texts.into_iter();
    let running = states.map(|state| f64::from(state == "ACTIVE")).collect();
    let running = Column::of_numbers("running", running);
    let columns = vec![
        column("spindle_load"),
        column("tool"),
        running,
        column("block"),
    ];
    Samples { columns, ..all }
}

impl Machine for Lathe {
    fn advance(&mut self, until_ns: i64) -> Reading {
        let mut reading = self.0.advance(until_ns);
        reading.samples = reading.samples.into_iter().map(four_tags).collect();
        reading
    }

    fn apply(&mut self, name: &str, value: f64, subject: Option<&str>) -> Result<f64, String> {
        self.0.apply(name, value, subject)
    }

    fn news(&mut self) -> Vec<News> {
        self.0.news()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn breaking() -> Lathe {
        let scenario = Scenario {
            break_in_cycle: Some(1),
            ..Scenario::default()
        };
        Lathe::new(scenario, 0)
    }

    fn numbers(reading: &Reading, tag: &str) -> Vec<f64> {
        let columns = reading.samples.iter().filter_map(|s| s.column(tag));
        columns.flat_map(|column| column.numbers.clone()).collect()
    }

    #[test]
    fn readings_do_not_depend_on_how_often_they_are_asked_for() {
        let whole = numbers(&breaking().advance(7 * time::SECOND), "spindle_load");
        let mut lathe = breaking();
        let pieces = (1..=1000).map(|step| lathe.advance(step * 7 * time::MILLISECOND));
        let joined: Vec<_> = pieces.flat_map(|r| numbers(&r, "spindle_load")).collect();
        assert_eq!(whole, joined);
    }

    #[test]
    fn a_cycle_uses_one_tool_twice() {
        let mut lathe = Lathe::new(Scenario::default(), 0);
        for _ in 0..2 {
            let mut tools = numbers(&lathe.next_cycle().into(), "tool");
            tools.dedup();
            assert_eq!(tools, [5.0, 1.0, 3.0, 1.0, 5.0]);
        }
    }

    #[test]
    fn the_news_of_a_break_has_the_time_of_its_first_sample() {
        let mut lathe = breaking();
        let loads = numbers(&lathe.advance(5 * time::SECOND), "spindle_load");
        let news = lathe.news();
        assert_eq!(news.len(), 1);
        let row = (news[0].time_ns / PERIOD_NS) as usize;
        assert!(loads[row] > 1.3 * loads[row - 1] && loads[row + 2] < 0.4 * loads[row - 1]);
    }

    #[test]
    fn a_hold_stops_it_until_the_tool_is_changed() {
        let mut lathe = breaking();
        lathe.advance(2400 * time::MILLISECOND);
        assert_eq!(lathe.apply("feed_hold", 1.0, None), Ok(1.0));
        assert!(!numbers(&lathe.advance(5 * time::SECOND), "running").contains(&1.0));
        let loads = numbers(&lathe.advance(11 * time::SECOND), "spindle_load");
        assert!(loads.iter().filter(|load| **load > 55.0).count() > 100);
        assert_eq!(lathe.news().len(), 3);
    }
}
