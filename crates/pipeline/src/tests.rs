//! The promises that hold for every job, shown on a toy one.

use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::time::{MILLISECOND, SECOND};
use takt_wire::{
    Applied, AppliedStatus, Column, Decision, Delivery, Finding, Input, JobSetup, JobStatus, Link,
    Mode, Moment, Notice, Samples, Setup, Verdict,
};

use crate::{Asset, Catalogue, Desk, Event, Job, Limits, Output, Running, Shelf, Trial};

const NOW: i64 = 1_800_000_000 * SECOND;
const LIMITS: Limits = Limits {
    min: 630.0,
    max: 740.0,
    max_step: 4.0,
};

/// Does what its tags say: `want` proposes a level, `weight` is the read-back, `hold` raises an
/// event, `panic` fails, and `recall` counts on from what `learn` was told. Every other tag,
/// and every gap or silence, gets a numbered verdict.
struct Toy;

impl Job for Toy {
    const NAME: &'static str = "toy";
    type Settings = ();
    type Model = ();
    type Segmenting = ();
    type Piece = (String, f64);
    type Scoring = u32;
    type Score = (String, f64, u32);
    type Deciding = ();

    fn load(_: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(())
    }

    fn open((): (), _: Option<Arc<()>>) -> Result<Self, Vec<String>> {
        Ok(Self)
    }

    fn outputs(&self) -> Vec<Output> {
        let level = Output::Level {
            name: "weight".into(),
            limits: LIMITS,
            read_back_ns: 5 * SECOND,
        };
        vec![
            level,
            Output::Event {
                name: "hold".into(),
            },
        ]
    }

    fn segment(&self, (): &mut (), event: Event<'_>, _: Moment, pieces: &mut Vec<Self::Piece>) {
        match event {
            Event::Samples { samples, .. } => {
                pieces.extend(
                    samples
                        .columns
                        .iter()
                        .map(|column| (column.name.clone(), column.numbers[0])),
                );
            }
            Event::Gap { reason } => pieces.push((reason.into(), 0.0)),
            Event::Silence { .. } => pieces.push(("silence".into(), 0.0)),
            _ => {}
        }
    }

    fn score(
        &self,
        count: &mut u32,
        (tag, value): Self::Piece,
        shelf: &mut Shelf,
        scores: &mut Vec<Self::Score>,
    ) {
        assert_ne!(tag, "panic");
        match tag.as_str() {
            "learn" => shelf
                .put("lesson", &(value as u32, "x".repeat(500_000)))
                .unwrap(),
            "recall" => (*count, _) = shelf.get::<(u32, String)>("lesson").unwrap(),
            _ => {}
        }
        *count += 1;
        scores.push((tag, value, *count));
    }

    fn decide(&self, (): &mut (), (tag, value, count): Self::Score, desk: &mut Desk<'_>) {
        match tag.as_str() {
            "want" => drop(desk.set("weight", value, "")),
            "weight" => desk.read_back("weight", value, desk.moment()),
            "hold" => drop(desk.raise("hold", "T1", "")),
            _ => desk.verdict(0, Verdict::new(Finding::Ok, format!("{count} {tag}"))),
        }
    }

    fn blind(&self, (): &()) -> Option<String> {
        None
    }
}

fn tags(time_ns: i64, values: &[(&str, f64)]) -> Samples {
    let column = |(name, value): &(&str, f64)| Column::of_numbers(*name, vec![*value]);
    Samples {
        time_ns: vec![time_ns],
        columns: values.iter().map(column).collect(),
    }
}

fn toy() -> Trial {
    Trial::new(Toy, "v1", Mode::Auto)
}

fn feed(trial: &mut Trial, now_ns: i64, values: &[(&str, f64)]) -> Decision {
    trial.reading(tags(now_ns, values), Moment::fresh(now_ns))
}

fn reasons(decision: &Decision) -> Vec<&str> {
    decision
        .verdicts()
        .map(|verdict| verdict.reason.as_str())
        .collect()
}

fn status(decision: Decision) -> JobStatus {
    decision.status.unwrap().jobs.remove("toy").unwrap()
}

fn refusal(decision: Decision) -> Option<String> {
    decision.status.unwrap().commands.pop().unwrap().reason
}

fn delivery(link: Option<(u64, u64)>, samples: Samples) -> Body {
    Body::Delivery(Delivery {
        link: link.map(|(previous, number)| Link { number, previous }),
        reading: Some(samples.into()),
        ..Delivery::default()
    })
}

#[test]
fn what_a_job_has_learned_outlives_a_fault_and_a_restart_outside_the_checkpoint() {
    let mut trial = toy();
    feed(&mut trial, NOW, &[("learn", 41.0)]);
    feed(&mut trial, NOW + 1, &[("panic", 0.0)]);
    assert!(trial.restart() < 1000);
    let recalled = feed(&mut trial, NOW + 2, &[("recall", 0.0)]);
    assert_eq!(reasons(&recalled), ["42 recall"]);
}

#[test]
fn every_job_takes_a_remark_that_is_well_formed() {
    let mut trial = toy();
    let mut send = |name, arguments| refusal(trial.command(name, arguments, NOW));
    assert_eq!(send("acknowledge", json!({"label": "false_alarm"})), None);
    assert_eq!(send("label", json!({"verdict": "1", "value": 0.2})), None);
    let misspelt = send("acknowledge", json!({"label": "false"})).unwrap();
    assert!(misspelt.contains("false_alarm or confirmed"));
    assert!(send("label", json!({"value": 0.2})).unwrap().contains("id"));
}

#[test]
fn a_repeated_batch_is_dropped_and_a_broken_chain_is_a_gap() {
    let mut trial = toy();
    let mut send = |link| {
        trial.input(
            delivery(Some(link), tags(NOW, &[("a", 1.0)])),
            Moment::fresh(NOW),
        )
    };
    assert_eq!(reasons(&send((0, 1))), ["1 a"]);
    assert!(reasons(&send((0, 1))).is_empty());
    assert_eq!(reasons(&send((4, 5))), ["2 batches were lost", "3 a"]);
    assert_eq!(trial.tick(NOW).status.unwrap().gaps, 1);
}

#[test]
fn edges_that_take_turns_repeat_nothing_and_lose_nothing_even_on_copies_of_one_spool() {
    let mut trial = toy();
    let mut send = |spool, number: u64| {
        let Body::Delivery(sent) = delivery(Some((number - 1, number)), tags(NOW, &[("a", 1.0)]))
        else {
            unreachable!()
        };
        let decision = trial.input(
            Body::Delivery(Delivery { spool, ..sent }),
            Moment::fresh(NOW),
        );
        reasons(&decision).len()
    };
    let (repeat, plain, after_a_gap, copy) = (0, 1, 2, 1 << 41);
    assert_eq!([send(7, 1), send(8, 1)], [plain, after_a_gap]);
    assert_eq!([send(7, 1), send(7, 2)], [repeat, after_a_gap]);
    assert_eq!([send(7, copy), send(7, 2)], [after_a_gap, repeat]);
    assert_eq!([send(7, 3), send(7, 4)], [after_a_gap, plain]);
}

#[test]
fn after_a_lost_checkpoint_a_job_only_advises_and_says_so_until_it_is_told_its_mode() {
    let mut trial = toy();
    assert_eq!(reasons(&trial.start_over(NOW)), ["the checkpoint was lost"]);
    trial.restart();
    assert_eq!(
        feed(&mut trial, NOW, &[("hold", 1.0)]).rulings[0].mode,
        Mode::Advisory
    );
    let held = status(trial.tick(NOW));
    assert!(!held.watching && held.reason.unwrap().contains("`mode` command"));
    trial.command("mode", json!({"mode": "auto"}), NOW);
    let raised = status(trial.tick(NOW));
    assert!(raised.watching && raised.mode == Mode::Auto);
}

#[test]
fn json_repeats_are_dropped_by_tag_and_one_stamp_from_the_future_blocks_nothing() {
    let mut trial = toy();
    let mut send =
        |time_ns, values| trial.input(delivery(None, tags(time_ns, values)), Moment::fresh(NOW));
    assert_eq!(reasons(&send(NOW, &[("a", 1.0)])), ["1 a"]);
    assert_eq!(reasons(&send(NOW, &[("a", 1.0), ("b", 1.0)])), ["2 b"]);
    send(NOW + 86_400 * SECOND, &[("a", 1.0)]);
    assert_eq!(reasons(&send(NOW + 1, &[("a", 1.0)])), ["4 a"]);
}

#[test]
fn of_joined_json_readings_only_the_repeats_are_dropped() {
    let mut trial = toy();
    let mut send = |times: &[i64]| {
        let samples = Samples {
            time_ns: times.iter().map(|time_ns| NOW + time_ns).collect(),
            columns: vec![Column::of_numbers("a", vec![1.0; times.len()])],
        };
        trial.input(delivery(None, samples), Moment::fresh(NOW))
    };
    assert!(!reasons(&send(&[1, 2, 3])).is_empty());
    assert!(reasons(&send(&[2, 3])).is_empty());
    assert_eq!(reasons(&send(&[3, 4, 5])).len(), 2);
}

#[test]
fn a_late_sample_is_no_repeat_of_the_nulls_that_were_sent_meanwhile() {
    let mut trial = toy();
    let mut send = |time_ns, value| {
        let body = delivery(None, tags(time_ns, &[("lab", value)]));
        trial.input(body, Moment::fresh(NOW))
    };
    send(NOW, f64::NAN);
    assert_eq!(reasons(&send(NOW - SECOND, 106.0)), ["2 lab"]);
}

#[test]
fn silence_is_said_once_and_ends_the_watching() {
    let mut trial = toy();
    assert!(!status(trial.tick(NOW)).watching);
    feed(&mut trial, NOW, &[("a", 1.0)]);
    let ticks: Vec<_> = (1..=8)
        .map(|second| trial.tick(NOW + second * SECOND))
        .collect();
    assert_eq!(
        ticks.iter().flat_map(reasons).collect::<Vec<_>>(),
        ["2 silence"]
    );
    let watching: Vec<_> = ticks
        .into_iter()
        .map(|tick| status(tick).watching)
        .collect();
    assert_eq!(
        watching,
        [true, true, true, true, true, false, false, false]
    );
}

#[test]
fn an_event_repeats_under_one_id_until_it_is_answered_or_expires() {
    for answered in [true, false] {
        let mut trial = toy();
        let hold = feed(&mut trial, NOW, &[("hold", 1.0)])
            .setpoints()
            .next()
            .cloned()
            .unwrap();
        assert_eq!(
            trial.tick(NOW + 500 * MILLISECOND).rulings[0].repeats,
            std::slice::from_ref(&hold)
        );
        if answered {
            let status = AppliedStatus::Applied.into();
            let applied = Applied {
                id: hold.id,
                name: hold.name,
                status,
                value: None,
            };
            trial.notice(Kind::Applied(applied), NOW + 600 * MILLISECOND);
        }
        assert_eq!(
            trial.tick(NOW + 1500 * MILLISECOND).rulings.is_empty(),
            answered
        );
        let last = trial.tick(NOW + 2 * SECOND);
        assert!(last.rulings.is_empty());
        assert_eq!(status(last).unanswered, u64::from(!answered));
    }
}

#[test]
fn auto_needs_a_fresh_read_back_and_advice_does_not() {
    let mut trial = toy();
    assert_eq!(
        feed(&mut trial, NOW, &[("want", 700.0)])
            .setpoints()
            .count(),
        0
    );
    assert_eq!(
        feed(&mut trial, NOW, &[("weight", 698.0), ("want", 700.0)])
            .setpoints()
            .count(),
        1
    );
    assert_eq!(
        feed(&mut trial, NOW + 6 * SECOND, &[("want", 700.0)])
            .setpoints()
            .count(),
        0
    );
    trial.command("mode", json!({"mode": "advisory"}), NOW + 6 * SECOND);
    assert_eq!(
        feed(&mut trial, NOW + 6 * SECOND, &[("want", 700.0)])
            .setpoints()
            .count(),
        1
    );
}

#[test]
fn limits_narrow_by_command_and_widen_only_as_far_as_the_settings() {
    let mut trial = toy();
    let limit = |trial: &mut Trial, max| {
        refusal(trial.command("limits", json!({"name": "weight", "max": max}), NOW))
    };
    let sent = |trial: &mut Trial| {
        feed(trial, NOW, &[("weight", 699.0), ("want", 701.0)])
            .setpoints()
            .count()
    };
    assert_eq!(limit(&mut trial, 700), None);
    trial.restart();
    assert_eq!(sent(&mut trial), 0);
    assert!(limit(&mut trial, 741).unwrap().contains("only be narrowed"));
    assert_eq!(limit(&mut trial, 740), None);
    assert_eq!(sent(&mut trial), 1);
}

#[test]
fn a_job_that_fails_on_a_record_says_unknown_and_starts_anew() {
    let mut trial = toy();
    feed(&mut trial, NOW, &[("a", 1.0)]);
    let failed = feed(&mut trial, NOW, &[("panic", 1.0)]);
    assert_eq!(failed.verdicts().next().unwrap().verdict, Finding::Unknown);
    assert_eq!(reasons(&feed(&mut trial, NOW, &[("a", 1.0)])), ["1 a"]);
}

/// Has every model but the one named `lost`.
struct OnlyToy;

impl Catalogue for OnlyToy {
    fn open(&self, setup: &JobSetup) -> Result<Box<dyn Running>, String> {
        match setup.model_version.as_str() {
            "lost" => Err("the model is missing".into()),
            _ => Ok(crate::start(Arc::new(Toy))),
        }
    }
}

fn input(body: Body) -> Input {
    Input {
        moment: Some(Moment::fresh(NOW)),
        body: Some(body),
    }
}

fn setup(model_version: &str, mode: Mode) -> Input {
    let jobs = vec![JobSetup {
        job: "toy".into(),
        model_version: model_version.into(),
        mode: mode.to_string(),
        ..JobSetup::default()
    }];
    input(Body::Notice(Notice {
        kind: Some(Kind::Setup(Setup { jobs })),
    }))
}

fn reading(number: u64) -> Input {
    input(delivery(
        Some((number - 1, number)),
        tags(NOW, &[("a", 1.0)]),
    ))
}

#[test]
fn a_change_of_setup_takes_effect_at_its_place_in_the_stream() {
    let mut asset = Asset::new("toy1", Arc::new(OnlyToy));
    let inputs = [
        setup("lost", Mode::Auto),
        setup("v1", Mode::Auto),
        reading(1),
        setup("v1", Mode::Shadow),
        reading(2),
        setup("lost", Mode::Auto),
        reading(3),
        setup("v2", Mode::Auto),
        reading(4),
    ];
    let decisions: Vec<_> = (0..)
        .zip(inputs)
        .filter_map(|(offset, input)| asset.chain(offset, input))
        .collect();
    let story: Vec<_> = decisions
        .iter()
        .filter(|decision| !decision.rulings.is_empty())
        .map(|decision| (reasons(decision)[0], decision.rulings[0].mode))
        .collect();
    let expected = [
        ("the model is missing", Mode::Auto),
        ("1 a", Mode::Auto),
        ("2 a", Mode::Shadow),
        ("3 a", Mode::Auto),
        ("1 a", Mode::Auto),
    ];
    assert_eq!(story, expected);
}

#[test]
fn steps_apart_drop_what_a_step_before_them_repeats() {
    let [mut segment, mut score, mut decide] =
        [(); 3].map(|()| Asset::new("toy1", Arc::new(OnlyToy)));
    let inputs = [setup("v1", Mode::Auto), reading(1), reading(2), reading(3)];
    let pieces: Vec<_> = (0..)
        .zip(inputs)
        .filter_map(|(offset, input)| segment.segment(offset, input))
        .collect();
    let scores: Vec<_> = [0, 1, 2, 1, 2, 3]
        .iter()
        .filter_map(|at| score.score(pieces[*at].clone()))
        .collect();
    let decided: Vec<_> = [0, 1, 0, 1, 2, 3]
        .iter()
        .filter_map(|at| decide.decide(scores[*at].clone()))
        .collect();
    assert_eq!(
        decided.iter().flat_map(reasons).collect::<Vec<_>>(),
        ["1 a", "2 a", "3 a"]
    );
}

fn weight() -> impl Strategy<Value = f64> {
    prop_oneof![8 => 625.0..640.0, 1 => prop::num::f64::ANY, 1 => Just(f64::NAN)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_input_gets_a_bad_level_past_the_guard(
        steps in prop::collection::vec((weight(), weight(), -500..1500i64, 0..3000i64, any::<(bool, bool)>()), 1..60),
    ) {
        let mut trial = toy();
        let (mut now_ns, mut seq) = (NOW, 0);
        for (present, wanted, step_ms, age_ms, (stale, crash)) in steps {
            now_ns += step_ms * MILLISECOND;
            let moment = Moment { now_ns, born_ns: now_ns - age_ms * MILLISECOND, stale };
            for setpoint in trial.reading(tags(now_ns, &[("weight", present), ("want", wanted)]), moment).setpoints() {
                prop_assert!(!stale && age_ms < 2000);
                prop_assert!((LIMITS.min..=LIMITS.max).contains(&setpoint.value));
                prop_assert!((setpoint.value - present).abs() <= LIMITS.max_step);
                prop_assert!(setpoint.seq > std::mem::replace(&mut seq, setpoint.seq));
            }
            if crash {
                trial.restart();
            }
        }
    }
}
