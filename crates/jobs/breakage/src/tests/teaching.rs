//! What the job learns from a machine's own cycles, and what it must not.

use takt_simulator::shop::{Fault, Setup, What};
use takt_wire::Finding;

use super::scenario::*;

#[test]
fn it_learns_from_five_cycles_and_then_catches_a_break() {
    on_every_seed(|seed| {
        let story = story(scripted(seed, [(6, FINISHING, 0.4, BREAK)]), 6);
        for cycle in 1..=5 {
            for outcome in story.cycle(cycle) {
                let learning = format!("T{}: learning {cycle} of 5", outcome.truth.tool);
                assert_eq!(outcome.reason(), learning);
                assert!(outcome.said[0].is(Finding::Unknown));
            }
        }
        story.assert_words(6, "ok ok ok ok breakage");
    });
}

#[test]
fn limits_tighten_as_evidence_grows() {
    on_every_seed(|seed| {
        let story = |cycle| story(smooth(scripted(seed, [chip(cycle, 1.15)])), cycle);
        let [early, late] = [6, 30].map(|cycle| story(cycle).of(cycle, DRILLING).score());
        assert!(late > 1.25 * early, "{early} {late}");
    });
}

#[test]
fn an_odd_teaching_cycle_is_thrown_out() {
    on_every_seed(|seed| {
        for odd in [
            (1, DRILLING, 0.3, BREAK),
            (3, DRILLING, 0.3, BREAK),
            chip(4, 1.6),
        ] {
            let story = story(scripted(seed, [odd, (8, DRILLING, 0.3, BREAK)]), 8);
            assert_eq!(story.of(6, DRILLING).word(), "learning", "{odd:?}");
            story.assert_no_false_alarm().assert_held(8, DRILLING);
        }
    });
}

#[test]
fn each_program_keeps_what_it_has_learned() {
    on_every_seed(|seed| {
        let script = [
            (7, FACING, 0.0, What::Program(1)),
            (13, FACING, 0.0, What::Program(0)),
            (13, FINISHING, 0.4, BREAK),
        ];
        let mut setup = scripted(seed, script);
        let mut other = Setup::plain(seed + 100).work.remove(0).programs.remove(0);
        other.name = "O5678".into();
        setup.work[0].programs.push(other);
        let story = story(setup, 13);
        story.assert_words(7, "learning learning learning learning learning");
        story.assert_no_false_alarm().assert_all_ok(12);
        story.assert_words(13, "ok ok ok ok breakage");
    });
}

/// The load grows by a third in 30 parts.
const WEARING: Line = (9, ROUGHING, 0.0, What::Fault(Fault::Overload(0.01)));

#[test]
fn references_follow_slow_drift_and_a_fresh_tool() {
    on_every_seed(|seed| {
        let script = [
            WEARING,
            (39, ROUGHING, 0.0, What::FreshTool),
            (42, ROUGHING, 0.4, BREAK),
        ];
        let story = story(scripted(seed, script), 42);
        (6..42).for_each(|cycle| story.assert_all_ok(cycle));
        story.assert_held(42, ROUGHING);
    });
}

#[test]
fn a_creeping_overload_is_not_learned() {
    on_every_seed(|seed| {
        let script = [WEARING, (70, ROUGHING, 0.0, What::FreshTool)];
        let story = story(scripted(seed, script), 70);
        let first = (9..70).find(|cycle| story.of(*cycle, ROUGHING).word() != "ok");
        assert!((45..58).contains(&first.unwrap()), "{first:?}");
        story.assert_held(first.unwrap(), ROUGHING);
        assert!((60..70).all(|cycle| story.of(cycle, ROUGHING).catch().is_some()));
        story.assert_all_ok(70);
    });
}

#[test]
fn a_broken_tool_that_stays_in_is_never_learned() {
    on_every_seed(|seed| {
        let setup = Setup {
            attended: false,
            ..scripted(seed, [(7, DRILLING, 0.4, BREAK)])
        };
        let story = story(setup, 25);
        for cycle in 7..=25 {
            let outcome = story.assert_no_false_alarm().of(cycle, DRILLING);
            assert!(outcome.catch().is_some(), "{outcome}");
        }
    });
}

#[test]
fn answers_are_the_same_however_batched_and_across_checkpoints() {
    for seed in [3, 4] {
        let said = |batch_ns, restarts: bool| {
            let mut floor = floor(Setup::mixed(seed, 20));
            floor.monitor.batch_ns = batch_ns;
            for _ in 0..20 {
                let samples = floor.cnc.next_cycle();
                for from in (0..samples.rows()).step_by(97) {
                    let rows = from..samples.rows().min(from + 97);
                    floor.monitor.watch(&samples.slice(rows));
                    assert!(!restarts || floor.monitor.trial.restart() < 128 * 1024);
                }
            }
            let said = floor.monitor.said.into_iter();
            Vec::from_iter(said.map(|said| (said.verdict, said.held_ns.is_some())))
        };
        let whole = said(takt_wire::time::SECOND, false);
        assert!(whole.iter().any(|(_, held)| *held), "{seed}");
        assert_eq!(whole, said(1, true), "{seed}");
    }
}
