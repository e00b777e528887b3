use takt_learn::validation::rmse;
use takt_wire::Finding;

use super::*;
use crate::judge;

fn names(model: &Model) -> Vec<&str> {
    model
        .fitted
        .layout
        .inputs
        .iter()
        .map(|it| &it.name[..])
        .collect()
}

fn verdicts(model: &Arc<Model>, samples: &Samples) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    judge::rows(model, samples, &mut |verdict| verdicts.push(verdict));
    verdicts
}

fn values(model: &Arc<Model>, samples: &Samples) -> Vec<f64> {
    verdicts(model, samples)
        .iter()
        .map(|it| it.value.unwrap())
        .collect()
}

fn numbers<'a>(samples: &'a mut Samples, tag: &str) -> &'a mut Vec<f64> {
    &mut samples
        .columns
        .iter_mut()
        .find(|it| it.name == tag)
        .unwrap()
        .numbers
}

fn soft_sensor(target_delay: Option<usize>) -> Recipe {
    Recipe {
        manipulated: None,
        target_delay,
        ..recipe()
    }
}

#[test]
fn of_91_tags_it_finds_those_that_matter_and_not_the_one_that_follows_the_handle() {
    let mut plant = Plant::new(3);
    plant.idle = vec![0.0; 88];
    let model = train(&recipe(), plant.step_test(2000)).unwrap();
    assert_eq!(names(&model), ["valve", "load"]);
    let [valve, load] = model.fitted.process().unwrap().responses[..] else {
        unreachable!()
    };
    assert_eq!((valve.dead_time, load.dead_time), (4, 8));
    assert!(
        (valve.gain + 0.5).abs() < 0.02 && (valve.lag - 6.0).abs() < 0.5,
        "{valve:?}"
    );
    assert!((load.gain - 1.0).abs() < 0.05 && load.lag < 0.5, "{load:?}");
}

#[test]
fn a_history_that_does_not_show_the_handles_effect_is_refused_with_a_way_out() {
    let still = Plant::new(4).history(1000, |_, _, _| ());
    let mut deaf = Plant::new(4);
    deaf.gain = 0.0;
    for (history, why) in [
        (still, "never moves"),
        (deaf.step_test(1000), "does not show"),
    ] {
        let refusal = train(&recipe(), history).err().unwrap();
        assert!(
            refusal.contains(why) && refusal.contains("step-test"),
            "{refusal}"
        );
    }
}

#[test]
fn a_history_under_feedback_is_refused_unless_the_handle_has_moves_of_its_own() {
    for (seed, every, share) in [(5, 1, 0.1), (6, 1, 0.03), (7, 30, 1.0)] {
        let under_feedback = |dither: f64| {
            Plant::new(seed).history(3000, |count, reading, plant| {
                plant.hidden = 0.995 * plant.hidden + plant.noise(0.1);
                if count % every == 0 {
                    plant.valve += share * (reading - TARGET);
                }
                if count % 40 == 7 {
                    plant.valve += plant.noise(dither);
                }
            })
        };
        let gain = |history| train(&recipe(), history).map(|it| it.fitted.handle().unwrap().gain);
        match gain(under_feedback(0.0)) {
            // Adjustments that are far apart are a step test of sorts.
            Ok(gain) => assert!(every > 1 && (gain + 0.5).abs() < 0.1, "{gain}"),
            Err(refusal) => assert!(refusal.contains("under feedback"), "{refusal}"),
        }
        let gain = gain(under_feedback(4.0)).unwrap();
        assert!((gain + 0.5).abs() < 0.1, "{gain}");
    }
}

#[test]
fn feedback_from_a_better_gauge_than_the_history_has_never_gives_the_wrong_sign() {
    for (seed, dead_time) in [(20, 4), (21, 8), (22, 15), (23, 15)] {
        let mut plant = Plant::new(seed);
        (plant.dead_time, plant.load_swings) = (dead_time, 0.0);
        let mut history = plant.history(2000, |_, _, plant| {
            plant.hidden = 0.99 * plant.hidden + plant.noise(0.2);
            plant.valve = 50.0 + 1.2 * (plant.temperature - TARGET);
        });
        for reading in numbers(&mut history, "temperature") {
            *reading += plant.noise(0.7);
        }
        match train(&recipe(), history) {
            Ok(model) => assert!(model.fitted.handle().unwrap().gain < 0.0, "{seed}"),
            Err(refusal) => assert!(refusal.contains("step-test"), "{refusal}"),
        }
    }
}

#[test]
fn a_handle_that_wanders_of_its_own_accord_is_not_taken_for_feedback() {
    let wander =
        |_, _, plant: &mut Plant| plant.valve += 0.02 * (50.0 - plant.valve) + plant.noise(0.5);
    let model = train(&recipe(), Plant::new(24).history(1000, wander)).unwrap();
    assert!((model.fitted.handle().unwrap().gain + 0.5).abs() < 0.05);
}

#[test]
fn a_second_lag_is_found_and_does_not_bend_the_gain() {
    let mut history = Plant::new(14).step_test(2000);
    let mut lagged = TARGET;
    for temperature in numbers(&mut history, "temperature") {
        lagged += (1.0 - (-1.0 / 15.0_f64).exp()) * (*temperature - lagged);
        *temperature = lagged;
    }
    let found = *train(&recipe(), history).unwrap().fitted.handle().unwrap();
    let errors = [found.gain / -0.5, found.lag / 15.0, found.second_lag / 6.0].map(|it| it - 1.0);
    assert!(errors.iter().all(|error| error.abs() < 0.2), "{found:?}");
}

#[test]
fn a_regular_square_wave_is_not_taken_for_its_own_opposite() {
    let square = |count: usize, _, plant: &mut Plant| plant.valve = [45.0, 55.0][count / 30 % 2];
    let model = train(&recipe(), Plant::new(8).history(2000, square)).unwrap();
    assert_eq!(model.fitted.handle().unwrap().dead_time, 4);
}

#[test]
fn fault_codes_and_sparse_or_held_readings_do_not_spoil_the_gain() {
    for held in [false, true] {
        let mut history = Plant::new(9).step_test(6000);
        numbers(&mut history, "load")[1234] = -9999.0;
        numbers(&mut history, "temperature")[2100] = 0.0;
        for readings in numbers(&mut history, "temperature").chunks_mut(7) {
            let filler = if held { readings[0] } else { f64::NAN };
            readings[1..].fill(filler);
        }
        let model = train(&recipe(), history).unwrap();
        assert_eq!(
            (model.fitted.target.every, model.fitted.target_is_held),
            (7, held)
        );
        assert!((model.fitted.handle().unwrap().gain + 0.5).abs() < 0.05);
    }
}

#[test]
fn a_prediction_uses_neither_the_future_nor_readings_younger_than_the_delay() {
    let steering = |target_delay| Recipe {
        target_delay,
        ..recipe()
    };
    for recipe in [
        soft_sensor(None),
        soft_sensor(Some(8)),
        steering(None),
        steering(Some(8)),
    ] {
        let model = train(&recipe, Plant::new(1).step_test(1500)).unwrap();
        let later = Plant::new(10).step_test(400);
        let plain = values(&model, &later);
        let first_change = |tag| {
            let mut changed = later.clone();
            numbers(&mut changed, tag)[200..]
                .iter_mut()
                .for_each(|it| *it += 0.2);
            values(&model, &changed)
                .iter()
                .zip(&plain)
                .position(|(a, b)| a != b)
        };
        assert_eq!(
            first_change("temperature"),
            recipe.target_delay.map(|it| 200 + it)
        );
        assert!(first_change("load") >= Some(200));
        let error = rmse(
            &plain[50..],
            &later.column("temperature").unwrap().numbers[50..],
        );
        assert!(error < 0.4, "{recipe:?}: {error}");
    }
}

#[test]
fn every_row_gets_a_verdict_and_those_in_doubt_are_unknown() {
    let mut samples = Plant::new(11).step_test(300);
    numbers(&mut samples, "load")[100] = f64::NAN;
    samples.time_ns[150..]
        .iter_mut()
        .for_each(|it| *it += 5 * PERIOD_NS);
    samples.time_ns[200..]
        .iter_mut()
        .for_each(|it| *it -= 50 * PERIOD_NS);
    samples.time_ns[250] = samples.time_ns[249];
    let verdicts = verdicts(&MODEL, &samples);
    assert!(verdicts.len() == 300 && verdicts.iter().all(|it| it.value.is_some()));
    let unknown = (0..300).filter(|row| verdicts[*row].verdict == Finding::Unknown);
    assert_eq!(
        unknown.collect::<Vec<_>>(),
        [0, 1, 2, 3, 100, 150, 200, 201, 202, 203]
    );
}

#[test]
fn the_lstm_learns_what_the_linear_model_leaves_and_runs_from_its_folder() {
    takt_model::runtime::allow_download();
    let curved = |seed| {
        let mut history = Plant::new(seed).step_test(2500);
        let load = numbers(&mut history, "load").clone();
        for (temperature, load) in numbers(&mut history, "temperature")[8..]
            .iter_mut()
            .zip(load)
        {
            *temperature += 0.6 * load.abs();
        }
        history
    };
    let (folder, later) = (tempfile::tempdir().unwrap(), curved(13));
    let [linear, chosen] = [Some(Method::Linear), None].map(|method| {
        let trained = Recipe { method, ..recipe() }.fit(&[curved(12)], PERIOD_NS, &());
        trained.unwrap().write(folder.path()).unwrap();
        let model = Arc::new(Control::load(folder.path()).unwrap());
        rmse(
            &values(&model, &later),
            &later.column("temperature").unwrap().numbers,
        )
    });
    assert!(chosen < 0.8 * linear, "{chosen} against {linear}");
    let report = std::fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert_eq!(report.matches("<svg").count(), 5);
}
