//! What a user tells the job: commands, and when to hold.

use serde_json::json;
use takt_simulator::shop::{Fault, What};
use takt_wire::time;

use super::scenario::*;
use super::shop_floor::Floor;

#[test]
fn relearn_starts_over_with_what_it_names() {
    let mut floor = floor(scripted(1, []));
    floor.until(6);
    assert_eq!(floor.send("relearn", json!({"tool": "T3"})), None);
    assert_eq!(floor.send("relearn", json!({"program": "O9"})), None);
    floor.until(7).assert_words(7, "ok learning ok ok ok");
    floor.until(12).assert_all_ok(12);
    assert_eq!(floor.send("relearn", json!({})), None);
    let story = floor.until(13);
    assert!((story.cycle(13)).all(|it| it.reason().ends_with("learning 1 of 5")));
    let refusal = floor.send("relearn", json!({"tool": "drill"})).unwrap();
    assert!(refusal.contains("not a tool's number"), "{refusal}");
}

#[test]
fn false_alarms_widen_their_operation_alone_and_within_a_bound() {
    on_every_seed(|seed| {
        let mut script = vec![chip(24, 1.15), chip(35, 1.15)];
        script.extend((25..34).map(|cycle| (cycle, DRILLING, 0.3, BREAK)));
        script.push((34, ROUGHING, 0.4, What::Fault(Fault::Chip(1.4))));
        let mut floor = floor(smooth(scripted(seed, script)));
        floor.until(25).assert_held(25, DRILLING);
        // However often a real break is called false, the next one alarms.
        for cycle in 26..34 {
            let refusal = floor.send("acknowledge", json!({"label": "false_alarm"}));
            assert_eq!(refusal, None);
            floor.until(cycle).assert_held(cycle, DRILLING);
        }
        let story = floor.until(35);
        let [before, after] = [24, 35].map(|cycle| story.of(cycle, DRILLING).score());
        assert!((0.2..0.8).contains(&(after / before)), "{before} {after}");
        assert!(story.of(34, ROUGHING).catch().is_some());
    });
}

#[test]
fn a_confirmed_alarm_widens_nothing() {
    let mut floor = floor(smooth(scripted(1, (25..30).map(|cycle| chip(cycle, 1.25)))));
    for cycle in 25..30 {
        floor.until(cycle).assert_held(cycle, DRILLING);
        assert_eq!(
            floor.send("acknowledge", json!({"label": "confirmed"})),
            None
        );
    }
}

#[test]
fn a_tool_change_forgets_the_load_of_the_tool_before() {
    let script = [(9, ROUGHING, 0.0, What::Fault(Fault::Overload(0.01)))];
    let mut floor = floor(scripted(1, script));
    floor.until(60).assert_held(60, ROUGHING);
    assert_eq!(floor.send("tool_change", json!({"tool": 3})), None);
    assert_ne!(floor.until(61).of(61, ROUGHING).word(), "overload");
}

#[test]
fn a_hold_comes_at_once_or_at_the_end_as_chosen_for_the_tool() {
    on_every_seed(|seed| {
        let setup = scripted(
            seed,
            [(7, TAPPING, 0.33, BREAK), (8, FINISHING, 0.3, BREAK)],
        );
        let mut floor = Floor::new(setup, json!({"hold_at_end": [9]}));
        floor.until(6);
        floor.monitor.batch_ns = 1;
        let story = floor.until(8);
        let (tap, insert) = (story.of(7, TAPPING), story.of(8, FINISHING));
        let alarm = tap.catch().unwrap();
        assert_eq!(alarm.verdict.details["hold"], "at_end");
        assert!(alarm.time_ns < tap.truth.end_ns - time::SECOND, "{tap}");
        let late_ns = alarm.held_ns.unwrap() - tap.truth.end_ns;
        assert!((0..time::SECOND / 4).contains(&late_ns), "{late_ns}");
        let alarm = insert.catch().unwrap();
        assert_eq!(alarm.held_ns, Some(alarm.time_ns));
    });
}
