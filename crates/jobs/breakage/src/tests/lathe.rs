//! The simulator's lathe.

use std::sync::Arc;

use takt_pipeline::Job;
use takt_simulator::Machine;
use takt_simulator::lathe::{Lathe, PERIOD_NS, Scenario};
use takt_wire::{Finding, Reading, Samples, time};

use super::rig::{Rig, tags, time_ns, trained};
use crate::settings::Tags;
use crate::{Breakage, Method, Model, Settings, judge};

fn model(tags: Tags, method: Method) -> Arc<Model> {
    let mut lathe = Lathe::new(Scenario::default(), 0);
    trained(tags, method, (0..12).map(|_| lathe.next_cycle()))
}

fn usual_model() -> Arc<Model> {
    model(tags(true, true), Method::Dtw)
}

fn lathe(seed: u64, break_in_cycle: Option<u32>, break_in_operation: usize) -> Lathe {
    let scenario = Scenario {
        seed,
        break_in_cycle,
        break_in_operation,
        ..Scenario::default()
    };
    Lathe::new(scenario, 0)
}

fn run(lathe: &mut Lathe, seconds: i64) -> Samples {
    lathe.advance(seconds * time::SECOND).samples.remove(0)
}

#[test]
fn a_break_in_any_operation_stops_the_lathe_within_five_samples() {
    let by_block = Tags {
        program: Some("block".into()),
        ..tags(false, true)
    };
    let all = [
        tags(true, true),
        tags(true, false),
        tags(false, true),
        tags(false, false),
        by_block,
    ];
    for (case, tags) in all.into_iter().enumerate() {
        let model = model(tags, Method::Dtw);
        for (operation, subject) in (1..).zip(["T1", "T3", "T1#2", "T5"]) {
            let (mut lathe, mut rig) = (lathe(7, Some(2), operation), Rig::new(&model));
            for step in 0..3000 {
                let holds = rig.holds.len();
                rig.stream(&lathe.advance(step * PERIOD_NS).samples[0]);
                if rig.holds.len() > holds {
                    lathe.apply("feed_hold", 1.0, None).unwrap();
                }
            }
            let alarms = rig.with(Finding::Alarm);
            assert_eq!(
                (alarms.len(), rig.holds.len()),
                (1, 1),
                "{case} {operation}: {:?}",
                rig.reasons()
            );
            let samples = (time_ns(alarms[0]) - lathe.news()[0].time_ns) / PERIOD_NS + 1;
            assert!((1..=5).contains(&samples), "{case} {operation}: {samples}");
            if model.tags.tell_tools() {
                assert!(rig.holds[0].subject.as_ref().unwrap().starts_with(subject));
            }
            assert_eq!(rig.verdicts.last().unwrap().verdict, Finding::Ok, "{case}");
        }
    }
}

#[test]
fn the_network_alone_catches_a_chipped_edge_and_passes_good_cycles() {
    let mut rig = Rig::new(&model(tags(true, true), Method::AttentionLstm));
    let mut lathe = lathe(9, None, 2);
    for _ in 0..9 {
        rig.stream(&lathe.next_cycle());
    }
    let mut cycle = lathe.next_cycle();
    let from = cycle.columns[1]
        .numbers
        .iter()
        .position(|tool| *tool == 3.0);
    let from = from.unwrap() + 60;
    let loads = &mut cycle.columns[0].numbers[from..from + 60];
    loads.iter_mut().for_each(|load| *load *= 1.35);
    let alarms = rig.stream(&cycle).with(Finding::Alarm);
    assert_eq!(alarms.len(), 1, "{alarms:?}");
    let expected = "T3: spindle_load departed from its forecast";
    assert!(alarms[0].reason.starts_with(expected), "{alarms:?}");
    assert!((0..16 * PERIOD_NS).contains(&(time_ns(alarms[0]) - cycle.time_ns[from])));
}

#[test]
fn each_good_operation_gets_one_ok() {
    let (mut lathe, mut rig) = (lathe(3, None, 1), Rig::new(&usual_model()));
    for _ in 0..100 {
        rig.stream(&lathe.next_cycle());
    }
    rig.stream(&lathe.next_cycle().slice(0..1));
    let subjects: Vec<_> = rig
        .verdicts
        .iter()
        .flat_map(|v| v.subject.as_deref())
        .collect();
    assert_eq!(subjects, ["T1", "T3", "T1#2", "T5"].repeat(100));
    assert_eq!(rig.with(Finding::Unknown), [] as [&takt_wire::Verdict; 0]);
    rig.assert_no_alarm();
}

#[test]
fn verdicts_do_not_depend_on_batches_tags_or_restarts() {
    let (model, samples) = (usual_model(), run(&mut lathe(5, Some(2), 2), 12));
    let (mut whole, mut apart) = (Rig::new(&model), Rig::new(&model));
    whole.stream(&samples);
    for row in 0..samples.rows() {
        let mut context = samples.slice(row..row + 1);
        let load = Samples {
            time_ns: context.time_ns.clone(),
            columns: vec![context.columns.remove(0)],
        };
        apart.stream(&context).stream(&load).trial.restart();
    }
    assert_eq!(whole.with(Finding::Alarm).len(), 1);
    assert_eq!(whole.verdicts, apart.verdicts);
}

#[test]
fn doubt_is_never_ok() {
    let model = usual_model();
    let cycle = lathe(4, None, 1).next_cycle();
    let verdict = |change: &dyn Fn(&mut Samples)| {
        let mut cycle = cycle.clone();
        change(&mut cycle);
        let verdict = judge::cycle(&model, "file", &cycle);
        format!("{}: {}", verdict.verdict, verdict.reason)
    };
    let shift = |cycle: &mut Samples, by| cycle.time_ns[230..].iter_mut().for_each(|t| *t += by);
    type Change<'a> = &'a dyn Fn(&mut Samples);
    let cases: [(Change, &str); 9] = [
        (&|_| (), "ok"),
        (
            &|c| c.columns[0].numbers[230] = f64::NAN,
            "unknown: T3: no good value",
        ),
        (
            &|c| c.columns[0].numbers.fill(f64::NAN),
            "unknown: no good value",
        ),
        (
            &|c| shift(c, time::SECOND),
            "unknown: T3: no sample for 1.01 s",
        ),
        (
            &|c| shift(c, -time::SECOND),
            "unknown: T3: time went backwards",
        ),
        (&|c| *c = c.slice(0..230), "unknown: T3: it ended early"),
        (
            &|c| *c = c.slice(0..10),
            "unknown: the machine does no work",
        ),
        (
            &|c| c.time_ns.iter_mut().for_each(|t| *t *= 2),
            "unknown: T1: samples come at 50.0 Hz",
        ),
        (&|c| c.columns[1].numbers[450..].fill(9.0), "unknown: T"),
    ];
    for (change, expected) in cases {
        assert!(
            verdict(change).starts_with(expected),
            "{expected} / {}",
            verdict(change)
        );
    }
}

#[test]
fn an_unknown_tool_is_reported_and_moves_nothing() {
    let mut samples = run(&mut lathe(4, None, 1), 16);
    let tools = samples.columns[1].numbers.iter_mut();
    tools
        .filter(|tool| **tool == 3.0)
        .for_each(|tool| *tool = 8.0);
    let mut rig = Rig::new(&usual_model());
    rig.stream(&samples).assert_no_alarm();
    let reasons: Vec<_> = rig
        .with(Finding::Unknown)
        .iter()
        .map(|v| &v.reason[..])
        .collect();
    assert_eq!(reasons, ["T8: the model has no reference for this tool"; 3]);
}

#[test]
fn a_missing_tool_alarms_before_its_operation_ends() {
    let mut samples = run(&mut lathe(4, None, 1), 10);
    let is_roughing = |row: &usize| *row > 500 && samples.columns[1].numbers[*row] == 3.0;
    let rows: Vec<_> = (0..samples.rows()).filter(is_roughing).collect();
    rows.iter()
        .for_each(|row| samples.columns[0].numbers[*row] = 6.0);
    let mut rig = Rig::new(&usual_model());
    rig.stream(&samples.slice(0..rows[rows.len() - 10]));
    assert_eq!(rig.holds.len(), 1);
}

#[test]
fn a_backlog_after_silence_is_still_judged() {
    let samples = run(&mut lathe(5, Some(1), 2), 5);
    let mut rig = Rig::new(&usual_model());
    rig.stream(&samples.slice(0..200));
    for second in 2..20 {
        let decision = rig.trial.tick(second * time::SECOND);
        rig.note(decision);
    }
    rig.stream(&samples.slice(200..samples.rows()));
    let said: Vec<_> = rig.verdicts.iter().map(|v| v.verdict).take(3).collect();
    assert_eq!(said, [Finding::Ok, Finding::Unknown, Finding::Alarm]);
}

#[test]
fn an_announced_gap_makes_its_operation_unknown() {
    let samples = run(&mut lathe(5, None, 2), 5);
    let mut rig = Rig::new(&usual_model());
    rig.stream(&samples.slice(0..200));
    let rest = Reading {
        gap: "the spool was full".into(),
        ..samples.slice(201..samples.rows()).into()
    };
    let decision = rig.trial.reading(rest, takt_wire::Moment::fresh(0));
    rig.note(decision);
    assert_eq!(
        rig.verdicts[1].reason,
        "T3: readings were lost: the spool was full"
    );
    assert_eq!(rig.with(Finding::Unknown).len(), 1);
}

#[test]
fn idle_time_in_a_file_raises_no_alarm() {
    let model = model(tags(false, false), Method::Dtw);
    let mut cycle = lathe(4, None, 1).next_cycle();
    let loads = [&[0.0; 900], &cycle.columns[0].numbers[..], &[0.0; 900]].concat();
    cycle.time_ns = (0..loads.len() as i64).map(|row| row * PERIOD_NS).collect();
    cycle.columns = vec![takt_wire::Column::of_numbers("spindle_load", loads)];
    assert_eq!(judge::cycle(&model, "file", &cycle).verdict, Finding::Ok);
}

#[test]
fn without_a_tag_it_says_why_it_cannot_judge() {
    let mut samples = run(&mut lathe(4, None, 1), 10);
    samples.columns.remove(1);
    let mut rig = Rig::new(&usual_model());
    let reasons: Vec<_> = rig
        .stream(&samples)
        .verdicts
        .iter()
        .map(|v| &v.reason[..])
        .collect();
    assert_eq!(reasons, ["no good value of \"tool\""; 2]);
}

#[test]
fn every_mistake_in_the_settings_is_told() {
    let settings = Settings {
        signals: vec!["a".into(), "b".into()],
        tool: Some("tool".into()),
        program: Some("block".into()),
        running: Some("running".into()),
        alarm_above: 0.0,
        ..Settings::default()
    };
    let mistakes = Breakage::open(settings, Some(usual_model())).err().unwrap();
    assert_eq!(mistakes.len(), 3, "{mistakes:?}");
}
