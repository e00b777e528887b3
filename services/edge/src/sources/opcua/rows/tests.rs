use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use takt_wire::Value;
use takt_wire::time::MILLISECOND as MS;

use super::*;

const HOUR_MS: i64 = 3_600_000;

/// A server that reports every 100 ms on tags with a period of 100 ms. Times are in ms.
struct Bench {
    rows: Rows,
    made: Vec<(i64, Vec<f64>)>,
    set_back: bool,
}

impl Bench {
    fn new(tags: usize) -> Self {
        let names = (0..tags).map(|tag| tag.to_string());
        let mut rows = Rows::new(names, 100 * MS, 100 * MS);
        (0..tags).for_each(|tag| rows.hold(tag, Cell::Number(0.0)));
        let (made, set_back) = (Vec::new(), false);
        Self {
            rows,
            made,
            set_back,
        }
    }

    fn publish(&mut self, now: i64, changes: &[(usize, i64, f64)]) {
        let change = |&(tag, time, value): &(usize, i64, f64)| Change {
            tag,
            time_ns: time * MS,
            value: Cell::Number(value),
        };
        let (tables, set_back) = self
            .rows
            .take(changes.iter().map(change).collect(), now * MS);
        self.set_back |= set_back;
        for table in tables {
            for (row, time_ns) in table.time_ns.iter().enumerate() {
                let values = table.columns.iter().map(|column| column.numbers[row]);
                self.made.push((time_ns / MS, values.collect()));
            }
        }
    }

    fn times(&self) -> Vec<i64> {
        self.made.iter().map(|(time, _)| *time).collect()
    }
}

#[test]
fn a_scan_is_one_row_at_its_source_time_and_waits_for_nothing() {
    let mut bench = Bench::new(2);
    for (count, time) in [1000, 1093, 1208, 1299].into_iter().enumerate() {
        let value = count as f64;
        bench.publish(time + 50, &[(1, time + 2, -value), (0, time, value)]);
        assert_eq!(bench.made[count..], [(time, vec![value, -value])]);
    }
}

#[test]
fn a_constant_is_repeated_each_period_on_the_clock_of_its_source() {
    let mut bench = Bench::new(1);
    bench.publish(HOUR_MS + 1000, &[(0, 1000, 7.0)]);
    (1..10).for_each(|count| bench.publish(HOUR_MS + 1000 + count * 100, &[]));
    assert_eq!(bench.times().last(), Some(&1700));
    bench.publish(HOUR_MS + 2000, &[(0, 1990, 8.0)]);
    let mut expected: Vec<_> = (10..20).map(|count| (count * 100, vec![7.0])).collect();
    expected.push((1990, vec![8.0]));
    assert_eq!(bench.made, expected);
}

#[test]
fn tags_with_phases_of_their_own_make_one_row_a_period() {
    let mut bench = Bench::new(10);
    for count in 1..=100 {
        let change = |tag| (tag, count * 100 + tag as i64 * 10, count as f64);
        bench.publish(count * 100 + 95, &(0..10).map(change).collect::<Vec<_>>());
    }
    assert_eq!(
        bench.times(),
        (1..=100).map(|count| count * 100).collect::<Vec<_>>()
    );
}

#[test]
fn no_value_is_lost_and_time_rises_however_changes_come() {
    for seed in 0..50 {
        let (mut bench, mut rng) = (Bench::new(4), ChaCha8Rng::seed_from_u64(seed));
        let (mut due, mut counts) = ([0; 4], [0.0; 4]);
        for now in (100..20_000).step_by(100) {
            let mut changes = Vec::new();
            for (tag, longest) in [30, 110, 400, 3000].into_iter().enumerate() {
                let reported_until = now - rng.random_range(0..400);
                while due[tag] < reported_until {
                    counts[tag] += 1.0;
                    changes.push((tag, due[tag], counts[tag]));
                    due[tag] += rng.random_range(0..longest);
                }
            }
            bench.publish(now, &changes);
        }
        bench.publish(21_000, &[]);
        assert!(bench.times().is_sorted() && !bench.set_back);
        for (tag, count) in counts.into_iter().enumerate() {
            let mut seen: Vec<f64> = bench.made.iter().map(|(_, row)| row[tag]).collect();
            seen.retain(|value| *value > 0.0);
            seen.dedup();
            assert_eq!(seen, (1..=count as u32).map(f64::from).collect::<Vec<_>>());
        }
    }
}

#[test]
fn one_tag_with_an_old_stamp_moves_no_clock() {
    let mut bench = Bench::new(2);
    bench.publish(HOUR_MS, &[(0, HOUR_MS, 1.0)]);
    bench.publish(HOUR_MS + 100, &[(0, HOUR_MS + 100, 2.0), (1, 0, 9.0)]);
    assert_eq!(bench.made[1..], [(HOUR_MS + 100, vec![2.0, 9.0])]);
    assert!(!bench.set_back);
}

#[test]
fn a_clock_that_jumps_makes_up_no_rows() {
    let mut bench = Bench::new(1);
    bench.publish(1000, &[(0, 1000, 1.0)]);
    bench.publish(1050, &[(0, HOUR_MS, 2.0)]);
    bench.publish(5 * HOUR_MS, &[]);
    assert!(!bench.set_back);
    bench.publish(5 * HOUR_MS + 100, &[(0, 500, 3.0)]);
    assert_eq!(
        (bench.times(), bench.set_back),
        (vec![1000, HOUR_MS, 500], true)
    );
}

#[test]
fn a_bad_text_or_array_is_bad_in_its_own_columns_only() {
    let names = ["state", "zones", "load"].map(String::from);
    let mut rows = Rows::new(names.into_iter(), MS, MS);
    rows.hold(0, Cell::Text("RUN".into()));
    rows.hold(1, Cell::Array(vec![1.0, 2.0]));
    rows.hold(2, Cell::Number(3.0));
    let bad = |tag| Change {
        tag,
        time_ns: (1 + tag as i64) * MS,
        value: Cell::BAD,
    };
    let (tables, _) = rows.take(
        vec![
            bad(1),
            Change {
                time_ns: 3 * MS,
                ..bad(0)
            },
        ],
        3 * MS,
    );
    let cells = |table: usize| {
        ["state", "zones[1]", "load"].map(|name| tables[table].column(name).unwrap().value(0))
    };
    assert_eq!(
        cells(0),
        [Value::Text("RUN"), Value::Bad, Value::Number(3.0)]
    );
    assert_eq!(cells(1), [Value::Bad, Value::Bad, Value::Number(3.0)]);
}
