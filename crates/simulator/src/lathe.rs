//! A lathe that turns one part after another, and reports what its control would.
//!
//! No two cycles are alike: the stock, the pace of each operation and the noise all vary.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::Deserialize;
use takt_wire::{Column, Reading, Samples, time};

use crate::{Machine, News};

/// The time between two samples.
pub const PERIOD_NS: i64 = 10 * time::MILLISECOND;

const PAUSE_SAMPLES: u32 = 50;
const REPAIR_SAMPLES: u32 = 300;
/// The load of the spindle turning in air, in percent.
const AIR_LOAD: f64 = 6.0;
/// The shares of an operation at which the tool enters the part and leaves it.
const CUT: (f64, f64) = (0.12, 0.92);
/// The share of an operation over which the load builds up, and falls again.
const ENTRY: f64 = 0.05;

struct Operation {
    tool: u32,
    name: &'static str,
    samples: f64,
    /// The cutting load at entry and at exit, in percent.
    load: (f64, f64),
    /// The blocks that call the tool, cut and retract.
    blocks: [&'static str; 3],
}

const PROGRAM: [Operation; 4] = [
    Operation {
        tool: 1,
        name: "facing",
        samples: 100.0,
        load: (44.0, 26.0),
        blocks: ["N10 T0101 (FACE)", "N12 G01 X-1.6 F0.25", "N14 G00 Z2."],
    },
    Operation {
        tool: 3,
        name: "roughing",
        samples: 160.0,
        load: (54.0, 62.0),
        blocks: ["N20 T0303 (ROUGH)", "N22 G01 Z-42. F0.35", "N24 G00 X90."],
    },
    Operation {
        tool: 1,
        name: "finishing",
        samples: 100.0,
        load: (22.0, 22.0),
        blocks: ["N30 T0101 (FINISH)", "N32 G01 Z-40. F0.12", "N34 G00 X90."],
    },
    Operation {
        tool: 5,
        name: "grooving",
        samples: 90.0,
        load: (30.0, 40.0),
        blocks: ["N40 T0505 (GROOVE)", "N42 G01 X52. F0.08", "N44 G00 X90."],
    },
];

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

#[derive(Clone, Copy)]
enum Phase {
    Loading {
        left: u32,
    },
    Turning {
        operation: usize,
        done: u32,
        of: u32,
    },
    Held {
        left: u32,
    },
}

struct Row {
    load: f64,
    running: bool,
    block: &'static str,
}

/// Its tags are `spindle_load` (percent), `tool`, `running` (0 or 1) and `block` (G-code). It takes
/// the setpoint `feed_hold`.
pub struct Lathe {
    scenario: Scenario,
    random: ChaCha8Rng,
    next_ns: i64,
    phase: Phase,
    cycle: u32,
    /// The hardness of the part in the chuck, 1 being usual.
    stock: f64,
    tool: u32,
    /// The broken tool, and for how many samples it has cut since.
    broken: Option<(u32, u32)>,
    news: Vec<News>,
}

impl Lathe {
    /// It begins in the pause before its first part.
    pub fn new(scenario: Scenario, start_ns: i64) -> Self {
        Self {
            random: ChaCha8Rng::seed_from_u64(scenario.seed),
            scenario,
            next_ns: start_ns,
            phase: Phase::Loading {
                left: PAUSE_SAMPLES,
            },
            cycle: 0,
            stock: 1.0,
            tool: PROGRAM[PROGRAM.len() - 1].tool,
            broken: None,
            news: Vec::new(),
        }
    }

    /// Runs through one pause and the part after it, and gives the recording of both.
    pub fn next_cycle(&mut self) -> Samples {
        let cycle = self.cycle;
        self.record(|lathe| lathe.cycle == cycle || !matches!(lathe.phase, Phase::Loading { .. }))
    }

    fn record(&mut self, goes_on: impl Fn(&Self) -> bool) -> Samples {
        let (mut time_ns, mut loads, mut tools) = (Vec::new(), Vec::new(), Vec::new());
        let (mut running, mut blocks) = (Vec::new(), Vec::new());
        while goes_on(self) {
            let row = self.step();
            time_ns.push(self.next_ns);
            // Controls report the load in tenths of a percent.
            loads.push((row.load.max(0.0) * 10.0).round() / 10.0);
            tools.push(f64::from(self.tool));
            running.push(f64::from(row.running));
            blocks.push(row.block.into());
            self.next_ns += PERIOD_NS;
        }
        let columns = vec![
            Column::of_numbers("spindle_load", loads),
            Column::of_numbers("tool", tools),
            Column::of_numbers("running", running),
            Column::of_texts("block", blocks),
        ];
        Samples { time_ns, columns }
    }

    fn step(&mut self) -> Row {
        let standing = |block| Row {
            load: 0.0,
            running: false,
            block,
        };
        match self.phase {
            Phase::Loading { left: 1 } => {
                self.cycle += 1;
                self.stock = 1.0 + self.scatter(0.02);
                self.phase = self.begin(0);
                standing("M30")
            }
            Phase::Loading { left } => {
                self.phase = Phase::Loading { left: left - 1 };
                standing("M30")
            }
            Phase::Held { left: 1 } => {
                self.tell(match self.broken {
                    Some((tool, _)) => format!("the operator changes T{tool} and loads a new part"),
                    None => "the operator finds nothing wrong and loads a new part".into(),
                });
                self.broken = None;
                self.phase = Phase::Loading {
                    left: PAUSE_SAMPLES,
                };
                standing("")
            }
            Phase::Held { left } => {
                self.phase = Phase::Held { left: left - 1 };
                standing("")
            }
            Phase::Turning {
                operation,
                done,
                of,
            } => {
                let row = self.turn(operation, f64::from(done) / f64::from(of));
                self.phase = if done + 1 < of {
                    Phase::Turning {
                        operation,
                        done: done + 1,
                        of,
                    }
                } else {
                    self.begin(operation + 1)
                };
                row
            }
        }
    }

    fn begin(&mut self, operation: usize) -> Phase {
        match PROGRAM.get(operation) {
            Some(next) => Phase::Turning {
                operation,
                done: 0,
                of: (next.samples * (1.0 + self.scatter(0.015))).round() as u32,
            },
            None => Phase::Loading {
                left: PAUSE_SAMPLES,
            },
        }
    }

    fn turn(&mut self, index: usize, share: f64) -> Row {
        let operation = &PROGRAM[index];
        self.tool = operation.tool;
        let due = self.scenario.break_in_cycle == Some(self.cycle)
            && self.scenario.break_in_operation == index + 1
            && share >= self.scenario.break_at;
        if due && self.broken.is_none() {
            self.broken = Some((self.tool, 0));
            self.tell(format!("T{} breaks while {}", self.tool, operation.name));
        }
        let engaged = ((share - CUT.0).min(CUT.1 - share) / ENTRY).clamp(0.0, 1.0);
        let (entry, exit) = operation.load;
        let mut cutting = engaged * self.stock * (entry + (exit - entry) * share);
        if let Some((_, since)) = self.broken.as_mut().filter(|(tool, _)| *tool == self.tool) {
            // The fragment jams for an instant, and then the stump only rubs.
            cutting *= if *since < 2 { 1.5 } else { 0.15 };
            *since += 1;
        }
        Row {
            load: AIR_LOAD + cutting + self.scatter(0.25 + 0.015 * cutting),
            running: true,
            block: operation.blocks[usize::from(share >= CUT.0) + usize::from(share >= CUT.1)],
        }
    }

    fn scatter(&mut self, deviation: f64) -> f64 {
        deviation * self.random.sample::<f64, _>(StandardNormal)
    }

    fn tell(&mut self, text: String) {
        let time_ns = self.next_ns;
        self.news.push(News { time_ns, text });
    }
}

impl Machine for Lathe {
    fn advance(&mut self, until_ns: i64) -> Reading {
        let samples = self.record(|lathe| lathe.next_ns <= until_ns);
        if samples.rows() == 0 {
            Reading::default()
        } else {
            samples.into()
        }
    }

    fn apply(&mut self, name: &str, value: f64, _subject: Option<&str>) -> Result<f64, String> {
        if name != "feed_hold" || value != 1.0 {
            return Err(format!("a lathe takes feed_hold = 1, not {name} = {value}"));
        }
        if !matches!(self.phase, Phase::Held { .. }) {
            self.phase = Phase::Held {
                left: REPAIR_SAMPLES,
            };
            self.tell("the lathe stops on feed hold".into());
        }
        Ok(value)
    }

    fn news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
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
