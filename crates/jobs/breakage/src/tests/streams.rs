//! Streams with no beginning or end, from many machines, with and without a tool or running tag.

use std::ops::Range;

use std::sync::{Arc, OnceLock};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use takt_pipeline::Job;
use takt_wire::time::MILLISECOND;
use takt_wire::{Column, Finding, Moment, Reading, Samples};

use super::rig::{Rig, Shop, on_seeds, tags, time_ns, trained};
use crate::{Breakage, Method, Model, Settings};

fn in_every_shop(check: impl Fn(&mut Shop, &Arc<Model>)) {
    static MODELS: [OnceLock<Arc<Model>>; 40] = [const { OnceLock::new() }; 40];
    on_seeds(0..40, |seed| {
        let mut shop = Shop::new(seed);
        let cycles = Vec::from_iter((0..12).map(|_| shop.cycle(None)));
        let tags = tags(seed & 1 == 1, seed & 2 == 2);
        let train = || trained(tags, Method::Dtw, cycles.into_iter());
        check(&mut shop, MODELS[seed as usize].get_or_init(train));
    });
}

/// Plays good cycles, of which the second and fifth are disturbed. None may alarm, and the last
/// must be watched again.
fn survives(disturb: impl Fn(&mut Shop, Samples) -> Vec<Samples>) {
    in_every_shop(|shop, model| {
        let mut rig = Rig::new(model);
        for cycle in 0..8 {
            let samples = shop.cycle(None);
            let parts = match cycle {
                1 | 4 => disturb(shop, samples),
                _ => vec![samples],
            };
            parts.iter().for_each(|part| _ = rig.stream(part));
        }
        rig.assert_no_alarm();
        let last = rig.verdicts.last().map(|verdict| verdict.verdict);
        assert_eq!(last, Some(Finding::Ok), "{:?}", rig.reasons());
    });
}

#[test]
fn good_cycles_pass_and_a_break_is_held_within_its_cut() {
    in_every_shop(|shop, model| {
        let mut rig = Rig::new(model);
        for _ in 0..20 {
            rig.stream(&shop.cycle(None));
        }
        rig.assert_no_alarm();
        let passed = rig.with(Finding::Ok).len();
        assert!(passed >= 18 * model.references.len(), "{:?}", rig.reasons());
        for pass in 0..shop.passes() {
            (rig.verdicts, rig.holds) = Default::default();
            rig.stream(&shop.cycle(Some(pass)))
                .stream(&shop.cycle(None));
            let alarms = rig.with(Finding::Alarm);
            assert_eq!(
                (alarms.len(), rig.holds.len()),
                (1, 1),
                "{pass} {:?}",
                rig.reasons()
            );
            let (broke_ns, ended_ns) = shop.broken_ns;
            assert!(
                (broke_ns..ended_ns).contains(&time_ns(alarms[0])),
                "{:?}",
                rig.reasons()
            );
        }
    });
}

#[test]
fn with_no_model_it_teaches_itself_whichever_tags_come() {
    on_seeds(0..20, |seed| {
        let mut shop = Shop::new(seed);
        let mut rig = Rig::of(Breakage::open(Settings::default(), None).unwrap());
        let last = shop.passes() - 1;
        for cycle in 0..16 {
            let mut samples = shop.cycle((cycle == 14).then_some(last));
            let comes = [true, seed & 1 == 1, seed & 2 == 2];
            let mut comes = comes.into_iter();
            samples.columns.retain(|_| comes.next().unwrap());
            if cycle == 14 {
                rig.assert_no_alarm();
            }
            rig.stream(&samples);
        }
        // By its load alone, a rest between passes may be taken for the end of a part.
        if seed & 3 > 0 || shop.is_plain() {
            assert_eq!(rig.holds.len(), 1, "{:?}", rig.reasons().rchunks(4).next());
        }
    });
}

#[test]
fn a_stream_that_begins_with_a_cycle_is_judged_from_its_first_row() {
    in_every_shop(|shop, model| {
        let mut rig = Rig::new(model);
        rig.stream(&shop.cycle(None)).stream(&shop.cycle(None));
        assert!(
            !rig.verdicts.is_empty() && rig.reasons().is_empty(),
            "{:?}",
            rig.reasons()
        );
        if shop.passes() == 1 {
            assert_eq!(Rig::new(model).stream(&shop.cycle(Some(0))).holds.len(), 1);
        }
    });
}

#[test]
fn joining_anywhere_brings_no_hold() {
    in_every_shop(|shop, model| {
        for _ in 0..10 {
            let first = shop.cycle(None);
            let mut rig = Rig::new(model);
            rig.stream(&first.slice(shop.below(first.rows())..first.rows()));
            for _ in 0..3 {
                rig.stream(&shop.cycle(None));
            }
            rig.assert_no_alarm();
            assert!(!rig.with(Finding::Ok).is_empty(), "{:?}", rig.reasons());
        }
    });
}

#[test]
fn a_gap_that_nobody_announces_brings_no_hold() {
    survives(|shop, cycle| {
        let from = shop.below(cycle.rows());
        let to = from + shop.below(cycle.rows() - from);
        vec![cycle.slice(0..from), cycle.slice(to..cycle.rows())]
    });
}

#[test]
fn dropped_messages_bring_no_hold() {
    survives(|shop, cycle| {
        let kept = (0..cycle.rows()).filter(|_| shop.below(8) > 0);
        kept.map(|row| cycle.slice(row..row + 1)).collect()
    });
}

#[test]
fn jittery_timestamps_bring_no_hold() {
    survives(|shop, mut cycle| {
        for time_ns in &mut cycle.time_ns {
            *time_ns += shop.below(shop.period_ns as usize * 9 / 10) as i64;
        }
        vec![cycle]
    });
}

#[test]
fn bad_values_bring_no_hold() {
    survives(|shop, mut cycle| {
        let (from, count) = (shop.below(cycle.rows()), 1 + shop.below(30));
        let loads = cycle.columns[0].numbers.iter_mut();
        loads
            .skip(from)
            .take(count)
            .for_each(|load| *load = f64::NAN);
        vec![cycle]
    });
}

#[test]
fn one_wild_sample_brings_no_hold() {
    survives(|shop, mut cycle| {
        let row = shop.below(cycle.rows());
        cycle.columns[0].numbers[row] = [0.0, 9999.0][row % 2];
        vec![cycle]
    });
}

#[test]
fn a_pause_brings_no_hold_whether_the_cut_goes_on_or_starts_over() {
    in_every_shop(|shop, model| {
        if model.tags.running.is_none() {
            return;
        }
        let mut rig = Rig::new(model);
        for round in 0..12 {
            let cycle = shop.cycle(None);
            let at = shop.below(cycle.rows());
            let mut pause = cycle.slice(at..at + 1);
            (pause.columns[0].numbers[0], pause.columns[2].numbers[0]) = (0.0, 0.0);
            let mut rest = cycle.slice(at..cycle.rows());
            if round % 3 == 1 {
                // The tool takes a moment to cut again.
                let loads = rest.columns[0].numbers.iter_mut().take(4);
                loads.for_each(|load| *load = 5.0);
            }
            rig.stream(&cycle.slice(0..at)).stream(&pause);
            if round % 3 != 2 {
                rig.stream(&rest);
            }
            rig.stream(&shop.cycle(None));
            rig.assert_no_alarm();
        }
        assert!(rig.with(Finding::Ok).len() >= 8);
    });
}

#[test]
fn a_short_dip_is_caught_in_a_long_operation_whose_state_stays_small() {
    const MINUTES: i64 = 4;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut cycle = |dip: Range<i64>| {
        let rows = 0..MINUTES * 60_000;
        let load = |row: i64| {
            let cutting = row % 50_000 > 3000 && !dip.contains(&row);
            random.random_range(4.0..6.0) + if cutting { 40.0 } else { 0.0 }
        };
        Samples {
            columns: vec![Column::of_numbers(
                "spindle_load",
                rows.clone().map(load).collect(),
            )],
            time_ns: rows.map(|row| row * MILLISECOND).collect(),
        }
    };
    let model = trained(tags(false, false), Method::Dtw, (0..3).map(|_| cycle(0..0)));
    let mut rig = Rig::new(&model);
    let samples = cycle(220_000..220_020);
    let begins = Reading {
        begins: "long".into(),
        ..Reading::default()
    };
    rig.trial.reading(begins, Moment::fresh(0));
    for start in (0..samples.rows()).step_by(10_000) {
        assert!(
            rig.stream(&samples.slice(start..start + 10_000))
                .trial
                .restart()
                < 32 * 1024
        );
    }
    let alarms: Vec<_> = rig.with(Finding::Alarm).into_iter().map(time_ns).collect();
    assert_eq!(alarms, [220_002 * MILLISECOND], "{:?}", rig.reasons());
}
