use takt_wire::{Samples, time};

use super::*;

const ROUGHING: usize = 1;

/// The second cycle of the plain lathe, in whose roughing this happens.
fn befallen(at: f64, what: What) -> (Samples, Vec<Truth>) {
    let mut setup = Setup::plain(1);
    setup.work[0].script = vec![Event::new(2, ROUGHING, at, what)];
    let mut cnc = Cnc::new(setup, 0);
    cnc.next_cycle();
    cnc.truths();
    (cnc.next_cycle(), cnc.truths())
}

fn numbers<'a>(samples: &'a Samples, tag: &str) -> &'a [f64] {
    &samples.column(tag).unwrap().numbers
}

/// The time that the roughing tool spends under load, and its mean load then.
fn roughing(samples: &Samples, truth: &Truth) -> (f64, f64) {
    let (blocks, loads) = (samples.column("block"), numbers(samples, "spindle_load"));
    let cuts = |row: &usize| {
        (truth.start_ns..truth.end_ns).contains(&samples.time_ns[*row])
            && blocks.unwrap().texts[*row].starts_with("G01")
            && loads[*row] > 15.0
    };
    let loads: Vec<_> = (0..samples.rows()).filter(cuts).map(|r| loads[r]).collect();
    let count = loads.len() as f64;
    (count / 20.0, loads.iter().sum::<f64>() / count)
}

#[test]
fn readings_do_not_depend_on_how_often_they_are_asked_for() {
    let machine = || Cnc::new(Setup::mixed(5, 20), 0);
    let whole = machine().advance(300 * time::SECOND).samples.remove(0);
    let mut cnc = machine();
    let pieces = (1..=1000).flat_map(|step| cnc.advance(step * 300 * time::MILLISECOND).samples);
    let joined: Vec<_> = pieces.flat_map(|s| s.columns[0].numbers.clone()).collect();
    assert_eq!(whole.columns[0].numbers, joined);
}

#[test]
fn half_the_feed_takes_twice_the_time_at_more_than_half_the_load() {
    let [usual, slow] = [100.0, 50.0].map(|percent| {
        let (samples, truths) = befallen(0.0, What::Override(percent));
        roughing(&samples, &truths[ROUGHING])
    });
    assert!((1.9..2.1).contains(&(slow.0 / usual.0)), "{slow:?}");
    assert!((0.53..0.72).contains(&(slow.1 / usual.1)), "{slow:?}");
}

#[test]
fn a_thread_takes_no_notice_of_the_override() {
    let [usual, slow] = [100.0, 50.0].map(|percent| {
        let tapping = &befallen(0.0, What::Override(percent)).1[3];
        time::to_seconds(tapping.end_ns - tapping.start_ns)
    });
    assert!((slow - usual).abs() < 0.3, "{usual} {slow}");
}

#[test]
fn the_load_may_fall_before_the_control_tells_of_a_feed_hold() {
    let falls_first = (2..18).filter(|twentieths| {
        let (samples, _) = befallen(f64::from(*twentieths) / 20.0, What::FeedHold(2.0));
        let states = &samples.column("execution").unwrap().texts;
        let told = states.iter().position(|s| s == "FEED_HOLD").unwrap();
        let loads = numbers(&samples, "spindle_load");
        assert!(loads[told + 10] < 10.0);
        loads[told - 1] < 0.7 * loads[told - 3]
    });
    assert!(falls_first.count() > 2);
}

#[test]
fn after_a_restart_the_tool_meets_air_where_it_has_cut() {
    let (samples, truths) = befallen(0.6, What::Restart { back: 0 });
    let [first, again] = [1, 2].map(|at| roughing(&samples, &truths[at]).0);
    assert_eq!(truths[2].nuisances, [Nuisance::Recut]);
    assert!((0.5..0.7).contains(&(first / (first + again))));
}

#[test]
fn a_break_is_recorded_and_costs_the_part() {
    let (samples, truths) = befallen(0.2, What::Fault(Fault::BREAK));
    let (_, broke_ns) = truths[ROUGHING].fault.unwrap();
    let row = samples.time_ns.partition_point(|time| *time < broke_ns);
    let loads = numbers(&samples, "spindle_load");
    assert!(loads[row + 3] < 0.4 * loads[row - 1]);
    assert_eq!(truths.len(), 2);
}

#[test]
fn the_mix_holds_every_nuisance_and_fault() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..12 {
        let mut cnc = Cnc::new(Setup::mixed(seed, 60), 0);
        (0..60).for_each(|_| Reading::from(cnc.next_cycle()).check().unwrap());
        for truth in cnc.truths() {
            seen.extend(truth.nuisances.iter().map(|n| format!("{n:?}")));
            seen.extend(truth.fault.map(|(fault, _)| fault.label().to_owned()));
        }
    }
    assert_eq!(seen.len(), 9 + 7, "{seen:?}");
}
