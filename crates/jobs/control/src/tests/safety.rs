use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use takt_wire::notice::Kind;
use takt_wire::{Applied, AppliedStatus, Finding, Reading};

use super::*;

#[test]
fn it_starts_from_the_machines_value_without_a_bump() {
    let mut rig = Rig::with(settings(), Some(MODEL.clone()));
    // The plant is on target, far from where the model expects that.
    (rig.plant.valve, rig.plant.cooling, rig.plant.hidden) = (70.0, 20.0, 10.0);
    rig.plant.past.iter_mut().for_each(|past| past.0 = 70.0);
    let first = (0..10).find_map(|_| rig.step()).unwrap();
    assert!((first - 70.0).abs() <= 2.0);
    assert!(rig.run(100).iter().all(|error| error.abs() < 1.2));
}

#[test]
fn it_holds_at_once_says_why_and_resumes() {
    for (tag, value, why) in [
        ("running", 0.0, "the machine is stopped"),
        ("load", f64::NAN, "load has a bad value"),
        ("load", 99.0, "load is 99.00, far outside"),
        ("valve", f64::INFINITY, "valve has a bad value"),
        ("temperature", f64::NAN, "the target has a bad value"),
        ("temperature", -9999.0, "the target has a bad value"),
    ] {
        let mut rig = Rig::new();
        for _ in 0..30 {
            assert_eq!(rig.step_with(|row| set(row, tag, value)), None, "{why}");
            assert!(rig.hold().starts_with(why), "{}", rig.hold());
            assert_eq!(rig.verdict.as_ref().unwrap().verdict, Finding::Unknown);
        }
        let status = rig.trial.tick(rig.plant.now_ns).status.unwrap();
        assert!(
            status.jobs["control"]
                .reason
                .as_ref()
                .unwrap()
                .contains(why)
        );
        assert!(rms(&rig.run(200)[30..]) < 0.4, "{why}");
    }
}

#[test]
fn a_tag_that_stops_coming_stops_the_setpoints() {
    for (tag, why) in [
        ("load", "load is stale"),
        ("valve", "valve is stale"),
        ("temperature", "the target has not been read"),
    ] {
        let mut rig = Rig::new();
        let without = |_| rig.step_with(|row| row.columns.retain(|it| it.name != tag));
        let setpoints: Vec<_> = (0..200).map(without).collect();
        assert!(setpoints[12..].iter().all(Option::is_none), "{tag}");
        assert!(rig.hold().starts_with(why), "{}", rig.hold());
    }
}

#[test]
fn a_backlog_is_scored_but_moves_nothing() {
    let mut rig = Rig::new();
    let row = rig.plant.step();
    let now_ns = rig.plant.now_ns + 3 * time::SECOND;
    let decision = rig.trial.reading(
        row,
        Moment {
            now_ns,
            ..rig.moment()
        },
    );
    assert_eq!(rig.take(&decision), None);
    assert!(rig.hold().contains("stale") && rig.verdict.unwrap().value.is_some());
}

#[test]
fn of_several_periods_in_one_reading_only_the_last_moves_the_handle() {
    let mut rig = Rig::new();
    let rows = table((0..4).map(|_| rig.plant.step()));
    let decision = rig.trial.reading(rows, rig.moment());
    assert_eq!(
        (decision.verdicts().count(), decision.setpoints().count()),
        (4, 1)
    );
}

#[test]
fn an_operator_or_a_rejection_makes_it_leave_the_handle_alone_for_a_while() {
    let mut rig = Rig::new();
    rig.plant.valve = 65.0;
    assert!((0..100).all(|_| rig.step().is_none()));
    assert!(rig.hold().starts_with("an operator moved the handle"));
    assert_eq!(rig.step(), Some(63.0));

    let rejected = Applied {
        name: "valve".into(),
        status: AppliedStatus::Rejected.into(),
        ..Applied::default()
    };
    rig.trial.notice(Kind::Applied(rejected), rig.plant.now_ns);
    assert_eq!(
        (rig.step(), &rig.hold()[..]),
        (None, "the machine rejected a setpoint")
    );
    assert!(rms(&rig.run(200)[60..]) < 0.4);
}

#[test]
fn it_winds_up_neither_at_a_limit_nor_while_it_is_ignored() {
    let recovery = |obeys: bool, periods: usize| {
        let mut rig = Rig::new();
        (rig.obeys, rig.plant.hidden) = (obeys, 25.0);
        rig.run(periods);
        assert_eq!(rig.hold().contains("does not follow"), !obeys);
        (rig.obeys, rig.plant.hidden) = (true, 0.0);
        rig.run(100)
            .iter()
            .rposition(|error| error.abs() > 1.5)
            .unwrap_or(0)
    };
    for obeys in [true, false] {
        let (short, long) = (recovery(obeys, 100), recovery(obeys, 3000));
        assert!(short < 50 && long < 50, "{short}, {long}");
    }
}

#[test]
fn a_restart_in_every_period_changes_nothing() {
    let (mut steady, mut restarted) = (Rig::new(), Rig::new());
    for _ in 0..200 {
        assert!(restarted.trial.restart() < 16 * 1024);
        assert_eq!(steady.step(), restarted.step());
        assert_eq!(steady.verdict, restarted.verdict);
    }
}

#[derive(Clone, Debug)]
enum Mishap {
    None(usize),
    Value(&'static str, f64),
    Absent(&'static str),
    TimeJump(i64),
    Gap,
    Silence,
    Restart,
    Disturbance(f64),
    Target(f64),
    StepTest(f64),
}

fn mishap() -> impl Strategy<Value = Mishap> {
    let tag = || prop::sample::select(vec!["valve", "load", "temperature", "running"]);
    let wild = || prop_oneof![prop::num::f64::ANY, -200.0..200.0];
    let jump = prop_oneof![-10..10_i64, -100_000..100_000_i64];
    prop_oneof![
        6 => (1..20_usize).prop_map(Mishap::None),
        4 => (tag(), wild()).prop_map(|(tag, value)| Mishap::Value(tag, value)),
        1 => tag().prop_map(Mishap::Absent),
        2 => jump.prop_map(Mishap::TimeJump),
        1 => Just(Mishap::Gap),
        1 => Just(Mishap::Silence),
        1 => Just(Mishap::Restart),
        2 => (-50.0..50.0).prop_map(Mishap::Disturbance),
        1 => wild().prop_map(Mishap::Target),
        1 => wild().prop_map(Mishap::StepTest),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_input_yields_a_setpoint_outside_its_limits_or_step(mishaps in prop::collection::vec(mishap(), 1..40)) {
        let mut rig = Rig::new();
        let (mut skew_ns, mut seq, mut reported) = (0, 0, rig.plant.valve);
        for mishap in mishaps.into_iter().chain([Mishap::None(400)]) {
            let mut periods = 1;
            match mishap {
                Mishap::None(count) => periods = count,
                Mishap::TimeJump(by) => skew_ns += by * PERIOD_NS,
                Mishap::Silence => (0..7).for_each(|_| drop(rig.trial.tick(rig.plant.now_ns))),
                Mishap::Restart => drop(rig.trial.restart()),
                Mishap::Disturbance(size) => rig.plant.hidden = size,
                Mishap::Target(target) => drop(rig.command("brand", json!({"target": target}))),
                Mishap::StepTest(size) => drop(rig.command("step-test", json!({"amplitude": size}))),
                _ => {}
            }
            for _ in 0..periods {
                let mut row = rig.plant.step();
                row.time_ns[0] += skew_ns;
                match mishap {
                    Mishap::Value(tag, value) => set(&mut row, tag, value),
                    Mishap::Absent(tag) => row.columns.retain(|it| it.name != tag),
                    _ => {}
                }
                let before = reported;
                reported = row.column("valve").map_or(reported, |it| it.numbers[0]);
                let gap = if matches!(mishap, Mishap::Gap) { "lost" } else { "" }.into();
                let decision = rig.trial.reading(Reading { gap, ..row.into() }, rig.moment());
                for verdict in decision.verdicts() {
                    prop_assert!(!verdict.reason.contains("the job failed"));
                    prop_assert!(verdict.value.is_none_or(f64::is_finite));
                }
                for setpoint in decision.setpoints() {
                    let step = [before, reported].map(|it| (setpoint.value - it).abs());
                    prop_assert!((20.0..=80.0).contains(&setpoint.value));
                    prop_assert!(step[0].min(step[1]) <= 2.0 + 1e-9);
                    prop_assert!(setpoint.seq > std::mem::replace(&mut seq, setpoint.seq));
                }
                rig.take(&decision);
            }
        }
        // Holding for ever would keep the promise too.
        rig.command("brand", json!({"target": TARGET}));
        let resumed = (0..5).any(|_| rig.step_with(|row| row.time_ns[0] += skew_ns).is_some());
        prop_assert!(resumed, "{:?}", rig.verdict);
    }
}
