//! What happens on a shop floor, and what the job makes of each.

use takt_simulator::shop::{Control, Fault, Process, Program, Setup, What, Work};
use takt_wire::{Finding, Role, time};

use super::scenario::*;

#[test]
fn an_override_raises_no_alarm_and_is_not_learned_from() {
    on_every_seed(|seed| {
        // Each percentage for a whole part, and then from the middle of one cut to that of the next.
        let turns = (0..).zip([50.0, 70.0, 120.0, 150.0]).map(|(at, percent)| {
            let (cycle, operation) = (9 + 2 * at, at as usize);
            [
                (cycle, FACING, 0.0, What::Override(percent)),
                (cycle + 1, FACING, 0.0, What::Override(100.0)),
                (cycle + 1, operation, 0.4, What::Override(percent)),
                (cycle + 1, operation + 1, 0.5, What::Override(100.0)),
            ]
        });
        let story = story(scripted(seed, turns.flatten()), 17);
        story.assert_no_false_alarm().assert_all_ok(17);
        for cycle in [9, 11, 13, 15] {
            story.assert_all_ok(cycle);
            let taught = |cycle| story.of(cycle, ROUGHING).taught();
            assert_eq!(taught(cycle), taught(cycle - 1));
        }
    });
}

#[test]
fn a_break_under_an_override_alarms() {
    on_every_seed(|seed| {
        for (percent, operation) in [(80.0, ROUGHING), (80.0, FINISHING), (130.0, DRILLING)] {
            let script = [
                (9, FACING, 0.0, What::Override(percent)),
                (9, operation, 0.4, BREAK),
            ];
            let story = story(scripted(seed, script), 9);
            story.assert_no_false_alarm().assert_held(9, operation);
        }
    });
}

#[test]
fn stops_and_restarts_raise_no_alarm() {
    on_every_seed(|seed| {
        let stops = [
            What::FeedHold(3.0),
            What::SingleBlock,
            What::OptionalStop(5.0),
            What::Restart { back: 0 },
            What::Restart { back: 1 },
        ];
        for stop in stops {
            let each = (FACING..=FINISHING).map(|at| (9 + at as u32, at, 0.45, stop));
            let story = story(scripted(seed, each.chain([(15, ROUGHING, 0.4, BREAK)])), 15);
            story.assert_no_false_alarm().assert_all_ok(14);
            story.assert_held(15, ROUGHING);
        }
    });
}

#[test]
fn run_up_reversals_cold_stock_and_heavy_loads_raise_no_alarm() {
    on_every_seed(|seed| {
        let mut setup = Setup {
            stock: 0.15,
            run_up_load: 170.0,
            ..scripted(seed, [(12, FACING, 0.0, What::Cold(0.8))])
        };
        let roughing = &mut setup.work[0].programs[0].operations[ROUGHING];
        let heavier = 120.0 / roughing.mean_load();
        for step in &mut roughing.moves {
            step.load = (heavier * step.load.0, heavier * step.load.1);
        }
        let story = story(setup, 30);
        story.assert_no_false_alarm();
        (8..=30).for_each(|cycle| story.assert_all_ok(cycle));
    });
}

#[test]
fn an_alarm_says_which_fault_it_is() {
    on_every_seed(|seed| {
        let faults = [
            (25, FINISHING, 0.35, Fault::Chip(1.45)),
            (27, DRILLING, 0.3, Fault::BREAK),
            (29, DRILLING, 0.3, Fault::Collision),
            (31, DRILLING, 0.0, Fault::MissingTool),
        ];
        let script = faults.map(|(cycle, tool, at, fault)| (cycle, tool, at, What::Fault(fault)));
        let story = story(smooth(scripted(seed, script)), 32);
        for (cycle, operation, ..) in faults {
            story.assert_no_false_alarm().assert_held(cycle, operation);
            story.assert_all_ok(cycle + 1);
        }
    });
}

#[test]
fn an_alarm_shows_the_cut_against_its_reference() {
    let mut floor = floor(scripted(1, [(7, FINISHING, 0.5, BREAK)]));
    floor.until(6);
    let samples = floor.cnc.next_cycle();
    let moment = takt_wire::Moment::fresh(*samples.time_ns.last().unwrap());
    let ruling = floor
        .monitor
        .trial
        .reading(samples, moment)
        .rulings
        .remove(0);
    let alarm = ruling.verdicts.iter().find(|v| v.verdict == Finding::Alarm);
    let chart = &ruling.evidence[alarm.unwrap().id.as_ref().unwrap()].charts[0];
    let last = |role| {
        let series = chart.series.iter().find(|series| series.role == role);
        *series.unwrap().points().last().unwrap()
    };
    let [measured, limit, expected] = [Role::Measured, Role::Limit, Role::Expected].map(last);
    assert!(measured.1 < limit.1 && limit.1 < expected.1, "{chart:?}");
    assert_eq!(chart.mark, Some(measured.0));
    assert!((measured.0 - expected.0).abs() < 0.2, "{chart:?}");
}

#[test]
fn no_part_and_a_dry_run_are_reported_as_that() {
    on_every_seed(|seed| {
        let script = [
            (9, FACING, 0.0, What::Fault(Fault::NoPart)),
            (11, FACING, 0.0, What::Fault(Fault::DryRun(3.0))),
        ];
        let story = story(scripted(seed, script), 12);
        // One tool that cuts nothing may itself be missing.
        story.assert_words(9, "missing_tool no_part no_part no_part no_part");
        story.assert_words(11, "dry_run dry_run dry_run dry_run dry_run");
        let mut dry = story.cycle(11).flat_map(|outcome| &outcome.said);
        assert!(dry.all(|said| said.held_ns.is_none()));
        story.assert_no_false_alarm().assert_all_ok(10);
        story.assert_all_ok(12);
    });
}

#[test]
fn a_drill_too_small_to_show_cannot_be_monitored() {
    on_every_seed(|seed| {
        let plan = [(1, Process::Facing), (2, Process::FineDrilling)];
        let mut setup = Setup::plain(seed);
        setup.work[0].programs = vec![Program::turning("O1", seed, &plan)];
        let story = story(setup, 8);
        story.assert_words(8, "ok cannot_monitor");
        assert!(story.of(8, 1).reason().contains("too light"));
    });
}

#[test]
fn an_operation_that_is_polled_too_slowly_cannot_be_monitored() {
    on_every_seed(|seed| {
        let plan = [(1, Process::Threading), (2, Process::Pecking)];
        let mut setup = Setup {
            control: Control::MtConnect,
            refresh_ns: [time::SECOND; 3],
            ..Setup::plain(seed)
        };
        setup.work[0].programs = vec![Program::turning("O1", seed, &plan)];
        let story = story(setup, 14);
        story.assert_no_false_alarm();
        story.assert_words(14, "cannot_monitor cannot_monitor");
        assert!(story.of(14, 0).reason().contains("polled too slowly"));
    });
}

#[test]
fn an_edited_operation_alone_is_learned_again() {
    on_every_seed(|seed| {
        let script = [(10, ROUGHING, 0.0, What::Edit), (17, ROUGHING, 0.4, BREAK)];
        let story = story(scripted(seed, script), 17);
        for cycle in 10..15 {
            story.assert_words(cycle, "ok changed ok ok ok");
        }
        story.assert_no_false_alarm().assert_all_ok(16);
        story.assert_held(17, ROUGHING);
    });
}

#[test]
fn macros_subprograms_names_and_a_stuck_counter_are_segmented_rightly() {
    use Process::*;
    on_every_seed(|seed| {
        let plan = [(4, Facing), (2, Pocketing), (8, Drilling), (2, Finishing)];
        let mut setup = Setup {
            counter_stuck: true,
            ..scripted(seed, [(9, 3, 0.4, BREAK)])
        };
        setup.work[0].programs = vec![Program::milling("<A-100-OP2>", seed, &plan)];
        let story = story(setup, 9);
        story.assert_no_false_alarm().assert_words(8, "ok ok ok ok");
        let said: Vec<_> = story.cycle(8).flat_map(|it| &it.said).collect();
        let subjects = said.iter().flat_map(|it| it.verdict.subject.as_deref());
        assert_eq!(Vec::from_iter(subjects), ["T4", "T2", "T8", "T2#2"]);
        assert!((said.iter()).all(|it| it.verdict.details["program"] == "A-100-OP2"));
        story.assert_held(9, 3);
    });
}

#[test]
fn a_second_spindle_and_a_second_path_are_watched_apart() {
    on_every_seed(|seed| {
        let mut setup = scripted(seed, [(9, FINISHING, 0.4, BREAK)]);
        setup.work[0].programs[0].operations[FINISHING].spindle = 1;
        let plan = [(3, Process::Roughing), (1, Process::Finishing)];
        setup.work.push(Work {
            programs: vec![Program::turning("O2", seed + 100, &plan)],
            ..scripted(seed, [(9, 1, 0.4, BREAK)]).work.remove(0)
        });
        let story = story(setup, 12);
        story.assert_no_false_alarm().assert_held(9, FINISHING);
        for outcome in story.0.iter().filter(|it| it.truth.cycle == 8) {
            assert!(outcome.is_watched(), "{outcome}");
        }
        let reasons = story
            .0
            .iter()
            .filter_map(|it| Some(&it.catch()?.verdict.reason));
        let mut alarms =
            Vec::from_iter(reasons.map(|it| it.split_inclusive("_load").next().unwrap()));
        alarms.sort_unstable();
        assert_eq!(alarms, ["P2:T1: path2_spindle_load", "T5: spindle2_load"]);
    });
}
