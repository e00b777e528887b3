use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use takt_wire::time::{MILLISECOND, SECOND};
use takt_wire::{Column, Samples};

use super::*;
use crate::layout::{Input, Join};
use crate::tests::row;
use Cell::Good;

struct Bench {
    aligner: Aligner,
    state: Aligning,
}

impl Bench {
    /// With a period of a second, the inputs `a` and `b`, and the target `y`.
    fn new(change: impl FnOnce(&mut Layout)) -> Self {
        let mut layout = Layout {
            period_ns: SECOND,
            inputs: vec![Input::named("a"), Input::named("b")],
            target: Some("y".into()),
            ..Layout::default()
        };
        change(&mut layout);
        Self {
            aligner: Aligner::new(layout, 5 * SECOND),
            state: Aligning::default(),
        }
    }

    fn event(&mut self, event: Event<'_>, now_ns: i64) -> Vec<Frame> {
        let mut pieces = Vec::new();
        self.aligner
            .handle(&mut self.state, event, Moment::fresh(now_ns), &mut pieces);
        let frames = pieces.into_iter().filter_map(|piece| match piece {
            Piece::Frame(frame) => Some(Frame {
                superseded: false,
                ..frame
            }),
            Piece::Break { .. } => None,
        });
        frames.collect()
    }

    fn send_from(&mut self, source: &str, samples: &Samples) -> Vec<Frame> {
        let untimed = false;
        self.event(
            Event::Samples {
                source,
                samples,
                untimed,
            },
            samples.time_ns[0],
        )
    }

    fn send(&mut self, second: i64, values: &[(&str, f64)]) -> Vec<Frame> {
        self.send_from("tags", &row(second * SECOND, values))
    }
}

#[test]
fn a_row_a_period_is_passed_on_at_once_despite_jitter_and_a_slow_publisher() {
    let (mut bench, mut rng) = (Bench::new(|_| ()), ChaCha8Rng::seed_from_u64(1));
    for count in 1..500 {
        let time_ns = (count * 1050 + rng.random_range(-200..200)) * MILLISECOND;
        let value = count as f64;
        let frames = bench.send_from(
            "tags",
            &row(time_ns, &[("a", value), ("b", 0.0), ("y", 0.0)]),
        );
        assert_eq!(
            (frames[0].inputs[0], frames[0].periods),
            (Good(value), u32::from(count > 1))
        );
    }
}

#[test]
fn frames_are_the_same_however_the_tags_are_cut_into_messages() {
    let values = |second: i64| {
        [
            ("a", second as f64),
            ("b", -second as f64),
            ("y", 0.5 * second as f64),
        ]
    };
    let (mut whole, mut cut) = (Bench::new(|_| ()), Bench::new(|_| ()));
    for second in 1..20 {
        let one_by_one = values(second).map(|value| cut.send(second, &[value]));
        assert_eq!(one_by_one.concat(), whole.send(second, &values(second)));
    }
}

#[test]
fn single_rods_are_averaged_without_rejects_and_outliers_however_they_are_cut() {
    let column =
        |name, value: fn(i64) -> f64| Column::of_numbers(name, (0..1001).map(value).collect());
    let rods = Samples {
        time_ns: (0..1001).map(|rod| rod * 5 * MILLISECOND).collect(),
        columns: vec![
            column("a", |rod| {
                if rod % 100 == 7 {
                    1e6
                } else {
                    [9.0, 10.0, 11.0][rod as usize % 3]
                }
            }),
            column("b", |rod| if rod % 10 == 3 { 0.0 } else { 5.0 }),
            column("rejected", |rod| f64::from(u8::from(rod % 10 == 3))),
        ],
    };
    let in_parts_of = |rows: usize| {
        let mut bench = Bench::new(|it| (it.reject, it.target) = (Some("rejected".into()), None));
        let parts = (0..1001)
            .step_by(rows)
            .map(|at| rods.slice(at..1001.min(at + rows)));
        parts
            .flat_map(|part| bench.send_from("rods", &part))
            .collect::<Vec<_>>()
    };
    let frames = in_parts_of(1001);
    assert_eq!(
        (frames.len(), &frames, &frames),
        (6, &in_parts_of(1), &in_parts_of(37))
    );
    for frame in &frames[1..] {
        assert!((frame.inputs[0].value().unwrap() - 10.0).abs() < 0.05);
        assert_eq!(frame.inputs[1], Good(5.0));
    }
}

#[test]
fn a_tag_reported_on_change_holds_while_its_source_lives() {
    let mut bench = Bench::new(|it| it.target = None);
    let source = "utilities/tags";
    bench.send_from(source, &row(0, &[("b", 7.0)]));
    for second in 1..40 {
        if second <= 30 {
            bench.event(Event::Alive { source }, second * SECOND);
        }
        let frames = bench.send(second, &[("a", second as f64)]);
        let expected = if second <= 35 { Good(7.0) } else { Cell::Stale };
        assert_eq!(frames.last().map_or(expected, |it| it.inputs[1]), expected);
        assert!(second < 3 || frames.len() == 1);
    }
}

#[test]
fn a_late_sample_keeps_its_own_time() {
    let mut bench = Bench::new(|_| ());
    (1..=200).for_each(|second| drop(bench.send(second, &[("a", 0.0), ("b", 0.0)])));
    assert_eq!(bench.send(20, &[("y", 3.0)]), []);
    let frames = bench.send(201, &[("a", 0.0), ("b", 0.0)]);
    assert_eq!(
        (&frames[0].late[..], frames[0].periods),
        (&[(181, 3.0)][..], 1)
    );
}

#[test]
fn a_target_that_always_comes_a_period_late_is_not_waited_for() {
    for target_first in [false, true] {
        let mut bench = Bench::new(|_| ());
        for second in 1..20 {
            let mut messages = [
                row(second * SECOND, &[("a", 0.0), ("b", 0.0)]),
                row((second - 1) * SECOND, &[("y", 1.0)]),
            ];
            messages.rotate_left(usize::from(target_first));
            let (source, untimed) = ("tags", false);
            let frames = messages.each_ref().map(|samples| {
                bench.event(
                    Event::Samples {
                        source,
                        samples,
                        untimed,
                    },
                    second * SECOND,
                )
            });
            let times: Vec<i64> = frames.concat().iter().map(|it| it.time_ns).collect();
            assert!(second < 4 || times == [second * SECOND], "{times:?}");
        }
    }
}

#[test]
fn upstream_tags_are_joined_by_transport_delay_and_by_tray() {
    let mut bench = Bench::new(|layout| {
        let (there, here) = ("made".into(), "fed".into());
        (layout.inputs[0].delay, layout.inputs[1].join) = (3, Some(Join { there, here }));
        layout.target = None;
    });
    for second in 0..30 {
        let tray = second / 2;
        let mut row = row(
            second * SECOND,
            &[("a", second as f64), ("b", second as f64)],
        );
        for (name, tray) in [("made", tray), ("fed", tray - 4)] {
            row.columns
                .push(Column::of_texts(name, vec![format!("T{tray}")]));
        }
        let made = (tray >= 4).then(|| Good(2.0 * (tray - 4) as f64 + 0.5));
        let expected = [
            Good((second - 3).max(0) as f64),
            made.unwrap_or(Cell::Unlisted),
        ];
        assert_eq!(bench.send_from("tags", &row)[0].inputs, expected);
    }
}

#[test]
fn what_waits_for_a_period_is_bounded() {
    let mut bench = Bench::new(|it| it.period_ns = 3600 * SECOND);
    for count in 0..50_000 {
        bench.send_from(
            "tags",
            &row(count * MILLISECOND, &[("a", 1.0), ("b", 2.0), ("y", 3.0)]),
        );
    }
    assert!(serde_json::to_vec(&bench.state).unwrap().len() < 100_000);
}
