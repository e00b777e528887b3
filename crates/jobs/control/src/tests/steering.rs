use serde_json::json;

use super::*;

#[test]
fn a_measured_disturbance_is_cancelled_before_it_shows() {
    let mut open = Rig::new();
    open.obeys = false;
    let (open, closed) = (rms(&open.run(2000)), rms(&Rig::new().run(2000)));
    // Feedback alone could not beat what the load does within the dead time: 0.3 × √5.
    assert!(closed < 0.4 && open > 1.2, "{closed} against {open}");
}

#[test]
fn a_hidden_disturbance_leaves_no_offset() {
    let mut rig = Rig::new();
    rig.plant.hidden = 5.0;
    let errors = rig.run(400);
    assert!(mean(&errors[40..80]).abs() < 0.3, "{errors:.1?}");
    assert!(mean(&errors[100..]).abs() < 0.05, "{errors:.1?}");
}

#[test]
fn the_loop_is_stable_with_the_gain_and_the_dead_time_wrong() {
    for (gain, dead_time) in [(-1.0, 2), (-1.0, 4), (-1.0, 6), (-0.25, 2), (-0.25, 6)] {
        let mut rig = Rig::new();
        (rig.plant.gain, rig.plant.dead_time, rig.plant.hidden) = (gain, dead_time, 3.0);
        rig.plant.load_swings = 0.0;
        let errors = &rig.run(1000)[300..];
        let calm = errors.iter().all(|error| error.abs() < 0.3);
        assert!(calm, "{gain}, {dead_time}: {}", rms(errors));
    }
}

#[test]
fn setpoints_that_arrive_periods_late_do_no_harm() {
    let mut rig = Rig::new();
    (rig.obeys, rig.plant.hidden) = (false, 3.0);
    let mut on_the_way = VecDeque::from([None, None]);
    let error = |_| {
        on_the_way.push_back(rig.step());
        rig.plant.valve = on_the_way.pop_front().flatten().unwrap_or(rig.plant.valve);
        assert_eq!(rig.hold(), "");
        rig.plant.temperature - TARGET
    };
    let errors: Vec<f64> = (0..1500).map(error).collect();
    assert!(rms(&errors[200..]) < 0.8, "{}", rms(&errors[200..]));
}

#[test]
fn late_laboratory_samples_alone_remove_an_offset() {
    let settings = Settings {
        feedback: Some("laboratory".into()),
        feedback_every_s: Some(1.0),
        ..settings()
    };
    let mut rig = Rig::with(settings, Some(MODEL.clone()));
    rig.plant.hidden = 4.0;
    let mut errors = Vec::new();
    for _ in 0..30 {
        let sample = row(rig.plant.now_ns, &[("laboratory", rig.plant.temperature)]);
        errors.extend(rig.run(50));
        rig.trial.reading(sample, rig.moment());
        rig.plant.hidden -= if errors.len() == 500 { 7.0 } else { 0.0 };
    }
    assert!(rms(&errors[1000..]) < 0.4, "{}", rms(&errors[1000..]));
}

#[test]
fn a_brand_change_sets_the_target_and_narrows_the_limits() {
    let mut rig = Rig::new();
    let wider = rig.command("brand", json!({"target": 63, "max": 90}));
    assert!(wider.unwrap().contains("only be narrowed"));
    assert!(mean(&rig.run(200)).abs() < 0.1);

    assert_eq!(rig.command("brand", json!({"target": 63})), None);
    rig.trial.restart();
    assert!((mean(&rig.run(300)[100..]) - 3.0).abs() < 0.1);

    assert_eq!(rig.command("brand", json!({"target": 80, "min": 35})), None);
    rig.run(100);
    assert!((rig.plant.valve - 35.0).abs() < 1e-6);
}

#[test]
fn economy_spends_its_share_of_the_tolerance_on_a_lower_handle() {
    let settings = Settings {
        tolerance: Some(4.0),
        economy: 0.5,
        ..settings()
    };
    let errors = Rig::with(settings, Some(MODEL.clone())).run(600);
    // Less cooling leaves it warmer.
    assert!((mean(&errors[100..]) - 2.0).abs() < 0.1);
}

#[test]
fn an_excursion_shows_its_trend_and_the_plan_in_force_once() {
    let settings = Settings {
        tolerance: Some(2.0),
        ..settings()
    };
    let mut rig = Rig::with(settings, Some(MODEL.clone()));
    rig.plant.load_swings = 0.0;
    rig.run(200);
    rig.plant.hidden = 8.0;
    let (mut shown, mut continued, mut valves) = (Vec::new(), 0, Vec::new());
    for _ in 0..100 {
        let row = rig.plant.step();
        let decision = rig.trial.reading(row, Moment::fresh(rig.plant.now_ns));
        (decision.setpoints()).for_each(|setpoint| rig.plant.valve = setpoint.value);
        let continues = |it: &&Verdict| it.details.contains_key(Verdict::ALARM_SINCE);
        continued += decision.verdicts().filter(continues).count();
        shown.extend(
            decision
                .rulings
                .into_iter()
                .flat_map(|it| it.evidence.into_values()),
        );
        valves.extend((!shown.is_empty()).then_some(rig.plant.valve));
        rig.trial.restart();
    }
    assert!(
        shown.len() == 1 && continued > 2,
        "{} {continued}",
        shown.len()
    );
    let last = |chart: usize, series: usize| {
        shown[0].charts[chart].series[series]
            .points()
            .last()
            .unwrap()
            .1
    };
    assert!(last(0, 0) > 62.0 && (last(0, 1) - 60.0).abs() < 0.3);
    let first_move = shown[0].charts[1].series[1].points()[0].1;
    assert!((f64::from(first_move) - valves[0]).abs() < 1e-3);
}

fn without_a_model() -> Rig {
    let settings = Settings {
        manipulated: Some("valve".into()),
        period_s: Some(0.02),
        ..settings()
    };
    let mut rig = Rig::with(settings, None);
    assert_eq!((rig.step(), &rig.hold()[..]), (None, "there is no model"));
    rig
}

#[test]
fn a_step_test_needs_no_model_stays_in_bounds_and_gives_a_history_to_train_on() {
    let mut rig = without_a_model();
    let too_wide = rig.command("step-test", json!({"amplitude": 31}));
    assert!(too_wide.unwrap().contains("amplitude"));
    assert_eq!(rig.command("step-test", json!({"amplitude": 5})), None);
    let record = |_| {
        let (before, mut kept) = (rig.plant.valve, Samples::default());
        rig.step_with(|row| kept = row.clone());
        assert!((rig.plant.valve - 50.0).abs() <= 5.0 && (rig.plant.valve - before).abs() <= 2.0);
        kept
    };
    let model = train(&recipe(), table((0..850).map(record))).unwrap();
    assert_eq!((rig.step(), rig.plant.valve), (None, 50.0));
    assert!((model.fitted.handle().unwrap().gain + 0.5).abs() < 0.03);
}

#[test]
fn a_step_test_returns_when_it_is_stopped_and_yields_to_an_operator() {
    let mut rig = without_a_model();
    assert!(rig.command("stop-test", json!({})).is_some());
    rig.command("step-test", json!({}));
    rig.run(10);
    assert_eq!(rig.plant.valve, 56.0);
    assert_eq!(rig.command("stop-test", json!({})), None);
    rig.run(10);
    assert_eq!((rig.step(), rig.plant.valve), (None, 50.0));

    rig.command("step-test", json!({}));
    rig.run(10);
    rig.plant.valve = 30.0;
    assert!((0..200).all(|_| rig.step().is_none()));
}

#[test]
fn every_mistake_in_the_settings_is_named() {
    let settings = Settings {
        min: Some(90.0),
        max_step: None,
        economy: 0.5,
        manipulated: Some("pump".into()),
        ..settings()
    };
    let mistakes = Control::open(settings, Some(MODEL.clone())).err().unwrap();
    let expected = [
        "min (90) is above max (80)",
        "economy needs a tolerance",
        "to set the handle, give min, max and max_step",
        r#"manipulated is "pump", but the model steers "valve""#,
    ];
    assert_eq!(mistakes, expected);
}

#[test]
fn another_model_takes_over_the_brand_without_a_bump() {
    let mut rig = Rig::new();
    assert_eq!(rig.command("brand", json!({"target": 63})), None);
    rig.run(300);
    let mut other =
        Arc::into_inner(train(&recipe(), Plant::new(3).step_test(2000)).unwrap()).unwrap();
    other.version = "2".into();
    let job = Control::open(settings(), Some(Arc::new(other))).unwrap();
    rig.trial.switch(job, "2", Mode::Auto);
    let errors: Vec<_> = rig.run(200).iter().map(|error| error - 3.0).collect();
    assert!(errors.iter().all(|error| error.abs() < 1.5), "{errors:?}");
    assert!(mean(&errors).abs() < 0.1 && rig.hold().is_empty());
}
