use takt_wire::Finding::{self, Alarm, Ok};
use takt_wire::Verdict;

use super::{labelled, on};
use crate::Outcome;
use crate::tally::Tally;
use crate::truth::Truths;

/// Each verdict comes of an input of its time, and the tally settles every `settle_ms`.
fn outcome(runs: [&[Verdict]; 2], truths: &Truths, settle_ms: u64) -> Outcome {
    let offset = |verdict: &Verdict| verdict.time.unwrap().as_millisecond() as u64;
    let mut all: Vec<_> = (0..2)
        .flat_map(|run| runs[run].iter().map(move |it| (run, it)))
        .collect();
    all.sort_by_key(|(_, verdict)| offset(verdict));
    let mut tally = Tally::new(truths);
    for stretch in all.chunk_by(|a, b| offset(a.1) / settle_ms == offset(b.1) / settle_ms) {
        for &(run, verdict) in stretch {
            tally.push(run, offset(verdict), verdict.clone());
        }
        tally.settle(false);
    }
    tally.finish()
}

/// Operations of 10 s, back to back. An alarm comes that many seconds in.
fn run(alarms_s: &[Option<f64>]) -> Vec<Verdict> {
    let verdict = |(at, alarm_s): (usize, &Option<f64>)| {
        let finding = if alarm_s.is_some() { Alarm } else { Ok };
        on(
            ["T1", "T2"][at % 2],
            finding,
            10.0 * at as f64,
            alarm_s.unwrap_or(10.0),
        )
    };
    alarms_s.iter().enumerate().map(verdict).collect()
}

#[test]
fn both_runs_are_held_against_the_same_labels() {
    let live = run(&[
        Some(1.0),
        Some(2.0),
        None,
        None,
        Some(5.0),
        Some(6.0),
        None,
        None,
    ]);
    let other = run(&[
        None,
        Some(9.5),
        Some(4.0),
        Some(3.0),
        Some(5.0),
        None,
        None,
        None,
    ]);
    let truths = labelled([
        (&live[0], "false_alarm", None),
        (&live[1], "confirmed", Some(1.5)),
        (&live[2], "missed", Some(3.0)),
        (&live[5], "confirmed", None),
    ]);
    let Outcome {
        before,
        after,
        compared,
        identical,
        changed,
        ..
    } = outcome([&live, &other], &truths, u64::MAX);
    assert_eq!((compared, identical, changed), (8, 3, 5));
    let counts = |it: &crate::Figures| {
        [
            it.false_alarms,
            it.presumed_false,
            it.unlabelled_alarms,
            it.faults,
            it.misses,
        ]
    };
    assert_eq!(counts(&before), [1, 0, 1, 3, 1]);
    assert_eq!(counts(&after), [1, 1, 1, 3, 1]);
    assert_eq!(before.false_alarms_per_1000, Some(125.0));
    assert_eq!(
        (before.median_delay_s, after.median_delay_s),
        (Some(0.5), Some(4.5))
    );
}

#[test]
fn the_figures_do_not_depend_on_where_the_runs_are_cut() {
    let alarms = |every: usize| Vec::from_iter((0..500).map(|at| (at % every == 0).then_some(0.5)));
    let (live, other) = (run(&alarms(3)), run(&alarms(5)));
    let truths = labelled(live.iter().step_by(6).map(|it| (it, "confirmed", None)));
    let [whole, cut] = [u64::MAX, 7000].map(|ms| outcome([&live, &other], &truths, ms));
    assert_eq!((whole.compared, whole.after.misses), (500, 67));
    assert_eq!(serde_json::json!(whole), serde_json::json!(cut));
}

#[test]
fn paths_that_cut_at_once_are_told_apart() {
    let pair = |findings: [(Finding, f64); 2]| {
        [
            on("T1", findings[0].0, 0.0, findings[0].1),
            on("P2:T1", findings[1].0, 0.0, findings[1].1),
        ]
    };
    let (live, other) = (
        pair([(Alarm, 1.0), (Ok, 9.0)]),
        pair([(Ok, 9.0), (Alarm, 8.0)]),
    );
    let after = outcome(
        [&live, &other],
        &labelled([(&live[0], "confirmed", None)]),
        u64::MAX,
    )
    .after;
    assert_eq!((after.misses, after.false_alarms), (1, 1));
}

#[test]
fn a_measured_value_says_whether_an_estimate_should_have_alarmed() {
    let estimate = |seconds: f64, value: f64| {
        let mut verdict = on("T1", if value >= 0.3 { Alarm } else { Ok }, seconds, 0.0);
        verdict.details = [("limit".into(), 0.3.into())].into_iter().collect();
        Verdict {
            value: Some(value),
            ..verdict
        }
    };
    let (live, other) = (
        [estimate(60.0, 0.35), estimate(120.0, 0.2)],
        [estimate(60.2, 0.25), estimate(120.2, 0.4)],
    );
    let mut truths = Truths::new();
    for (verdict, mm) in live.iter().zip([0.25, 0.4]) {
        truths
            .entry(verdict.id.clone().unwrap())
            .or_default()
            .take(None, Some(mm));
    }
    let Outcome { before, after, .. } = outcome([&live, &other], &truths, u64::MAX);
    assert_eq!(
        [
            before.false_alarms,
            before.misses,
            after.false_alarms,
            after.misses
        ],
        [1, 1, 0, 0]
    );
    assert!((before.mean_error.unwrap() - 0.15).abs() < 1e-9 && after.mean_error == Some(0.0));
}

#[test]
fn a_reason_cannot_command_the_terminal() {
    let mut live = run(&[Some(1.0)]);
    live[0].reason = "T1\u{1b}[2J broke".into();
    let text =
        outcome([&live, &run(&[None])], &Truths::new(), 1).describe(&jiff::tz::TimeZone::UTC);
    assert!(text.contains("T1 [2J broke"), "{text}");
}
