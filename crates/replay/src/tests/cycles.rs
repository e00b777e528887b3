use takt_wire::Finding::{Alarm, Ok, Unknown};
use takt_wire::{Column, Samples, Verdict, time};

use super::{labelled, on};
use crate::lessons::cycles::{Worth, choose, find, own_rows};
use crate::truth::Truths;

/// Cycles of 40 s: T1, T2 and T1 again for 10 s each, and a change of part.
fn parts(count: usize) -> Vec<Verdict> {
    let verdict = |at: usize| {
        on(
            ["T1", "T2", "T1#2"][at % 3],
            Ok,
            (40 * (at / 3) + 10 * (at % 3)) as f64 + 100.0,
            9.99,
        )
    };
    (0..3 * count).map(verdict).collect()
}

#[test]
fn only_whole_cycles_that_were_good_or_falsely_stopped_teach() {
    let mut verdicts = parts(8);
    for (at, finding) in [
        (7, Alarm),
        (10, Alarm),
        (13, Alarm),
        (19, Unknown),
        (22, Unknown),
    ] {
        verdicts[at].verdict = finding;
    }
    verdicts[22].label = Some("cannot_monitor".into());
    let truths = labelled([
        (&verdicts[7], "false_alarm", None),
        (&verdicts[10], "confirmed", None),
        (&verdicts[17], "missed", None),
    ]);
    // The archive begins in mid-cycle.
    let cycles = find(verdicts[1..].iter(), &truths);
    use Worth::{FalseAlarm, Fault, Good, Partial, UnlabelledAlarm};
    let worths: Vec<_> = cycles.iter().map(|cycle| cycle.worth).collect();
    assert_eq!(
        worths,
        [
            Partial,
            Good,
            FalseAlarm,
            Fault,
            UnlabelledAlarm,
            Fault,
            Worth::Unknown,
            Good
        ]
    );
    let starts = |most| {
        Vec::from_iter(
            choose(&Vec::from_iter(&cycles), most)
                .iter()
                .map(|it| it.inner.start / time::SECOND),
        )
    };
    assert_eq!(
        (starts(40), starts(2)),
        (vec![140, 180, 380], vec![180, 380])
    );
}

#[test]
fn a_cycle_whose_last_operation_alarmed_keeps_the_rest_of_it_and_none_of_the_next() {
    let mut verdicts = parts(4);
    verdicts[5] = on("T1#2", Alarm, 160.0, 1.0);
    let cycle = &find(verdicts.iter(), &Truths::new())[1];
    assert!(
        (170..180).contains(&(cycle.outer.end / time::SECOND)),
        "{cycle:?}"
    );
}

#[test]
fn rows_of_another_tool_or_beyond_a_gap_are_not_the_cycles() {
    let samples = Samples {
        time_ns: [0, 1, 2, 3, 4, 5, 6, 50, 51]
            .map(|at| at * 10 * time::MILLISECOND)
            .into(),
        columns: vec![Column::of_numbers(
            "tool",
            vec![5.0, 1.0, 1.0, 1.0, 5.0, 5.0, 5.0, 5.0, 5.0],
        )],
    };
    assert_eq!(
        own_rows(
            &samples,
            &(samples.time_ns[2]..samples.time_ns[5]),
            Some("tool")
        ),
        1..7
    );
}

#[test]
fn a_cycle_that_shares_its_time_with_another_does_not_teach() {
    let mut verdicts = parts(6);
    // The clock is set back by 15 s between the third part and the fourth.
    for verdict in &mut verdicts[9..] {
        verdict.time = verdict
            .time
            .map(|it| time::to_timestamp(time::from_timestamp(it) - 15 * time::SECOND));
    }
    let cycles = find(verdicts.iter(), &Truths::new());
    let teach = Vec::from_iter(cycles.iter().map(|cycle| cycle.worth == Worth::Good));
    assert_eq!(teach, [true, true, false, false, true, true]);
}
