use std::collections::BTreeMap;

use serde_json::{Value, json};
use takt_telemetry::metrics::Collector;
use takt_wire::{Delivery, JobSetup, Mode, Moment, Samples, Setup, time};

use super::outlook::{Outlook, State};
use super::sight::MAX_TOOLS;

const START_NS: i64 = 1_800_000_000 * time::SECOND;

/// One asset with one job, on a virtual clock.
struct Rig {
    outlook: Outlook,
    now_ns: i64,
}

impl Rig {
    fn new() -> Self {
        let mut outlook = Outlook::default();
        outlook.served_ns = Some(START_NS);
        Self {
            outlook,
            now_ns: START_NS,
        }
    }

    /// Lets time pass, and then has a status arrive.
    fn after(&mut self, seconds: i64, watching: bool) {
        self.now_ns += seconds * time::SECOND;
        let status = json!({
            "time": time::to_timestamp(self.now_ns),
            "expires_at": time::to_timestamp(self.now_ns + 5 * time::SECOND),
            "jobs": {"j": {"mode": "auto", "watching": watching, "unanswered": 0}},
            "gaps": 0,
            "commands": [],
        });
        self.outlook
            .take_status(&serde_json::from_value(status).unwrap());
    }

    fn judge(&mut self, finding: &str, mut verdict: Value) {
        (verdict["job"], verdict["verdict"], verdict["reason"]) =
            ("j".into(), finding.into(), "".into());
        let ruling = json!({"job": "j", "mode": "auto", "verdicts": [verdict], "setpoints": [], "repeats": []});
        let ruling = serde_json::from_value(ruling).unwrap();
        self.outlook.take_ruling(&ruling, Mode::Auto, self.now_ns);
    }

    fn read(&mut self, source: &str, ahead_s: i64) {
        let time_ns = vec![self.now_ns + ahead_s * time::SECOND];
        let delivery = Delivery {
            source: source.into(),
            reading: Some(
                Samples {
                    time_ns,
                    columns: Vec::new(),
                }
                .into(),
            ),
            ..Delivery::default()
        };
        self.outlook
            .take_delivery(&delivery, Moment::fresh(self.now_ns), false);
    }

    /// By name, with the labels after the asset and the job.
    fn gauges(&self) -> BTreeMap<String, f64> {
        let job = JobSetup {
            job: "j".into(),
            mode: "auto".into(),
            ..JobSetup::default()
        };
        let mut gauges = BTreeMap::new();
        let setup = Setup { jobs: vec![job] };
        self.outlook
            .show("a", &setup, self.now_ns, &mut |gauge, labels, value| {
                let own = labels
                    .iter()
                    .filter(|label| !["a", "j", ""].contains(label));
                let name = own.fold(gauge.desc()[0].fq_name.clone(), |name, label| {
                    name + " " + label
                });
                gauges.extend(value.map(|value| (name, value)));
            });
        gauges
    }

    fn shows(&self, name: &str) -> Option<f64> {
        self.gauges().get(name).copied()
    }

    fn is(&self, state: State) -> bool {
        self.shows("takt_state") == Some((state as u8).into())
    }
}

#[test]
fn a_dead_machine_and_a_dead_step_show_as_dead_and_never_as_the_last_value() {
    let mut rig = Rig::new();
    rig.read("tags", 0);
    rig.judge("ok", json!({"score": 0.4, "value": 7.0}));
    rig.after(100, true);
    assert!(rig.is(State::Watching));
    assert_eq!(rig.shows("takt_estimate"), Some(7.0));

    let lasting = [
        "takt_last_reading_timestamp_seconds",
        "takt_mode",
        "takt_state",
        "takt_watching",
    ];
    rig.now_ns += 6 * time::SECOND;
    assert!(rig.is(State::NoStatus) && rig.gauges().keys().eq(lasting));
    rig.after(1, false);
    assert!(rig.is(State::Silent) && rig.gauges().keys().eq(lasting));
    rig.read("tags", 0);
    assert!(rig.is(State::Unsure));
}

#[test]
fn an_alarm_and_its_score_outlast_the_next_verdict_but_not_a_minute() {
    let mut rig = Rig::new();
    rig.judge("alarm", json!({"score": 3.0}));
    rig.judge("ok", json!({"score": 0.2}));
    rig.after(29, true);
    assert!(rig.is(State::Alarm));
    assert_eq!(
        (rig.shows("takt_score"), rig.shows("takt_peak_score")),
        (Some(0.2), Some(3.0))
    );
    rig.after(32, true);
    assert!(rig.is(State::Watching) && rig.shows("takt_peak_score").is_none());
    assert_eq!(rig.shows("takt_last_alarm_timestamp_seconds"), Some(1.8e9));
}

#[test]
fn neither_doubt_nor_a_standard_passes_for_the_product() {
    let mut rig = Rig::new();
    rig.after(0, true);
    rig.judge("ok", json!({"value": 0.01}));
    rig.judge("ok", json!({"value": 0.5, "label": "check_standard"}));
    assert_eq!(rig.shows("takt_estimate"), Some(0.01));
    rig.judge("unknown", json!({"value": 0.09}));
    assert!(rig.is(State::Unsure) && rig.shows("takt_estimate").is_none());
}

#[test]
fn only_the_tools_that_cut_last_have_a_series() {
    let mut rig = Rig::new();
    rig.after(0, true);
    for tool in (0..1000).chain([999]) {
        rig.judge(
            "ok",
            json!({"subject": format!("T{tool}"), "value": 0.1, "remaining_s": tool}),
        );
    }
    let gauges = rig.gauges();
    let count = |name| gauges.keys().filter(|key| key.starts_with(name)).count();
    assert_eq!(
        (count("takt_estimate"), count("takt_tool_life")),
        (MAX_TOOLS, MAX_TOOLS)
    );
    assert_eq!(gauges["takt_tool_life_seconds T999"], 999.0);
}

#[test]
fn cpk_needs_thirty_measurements_of_one_product() {
    let mut rig = Rig::new();
    rig.after(0, true);
    let measure = |rig: &mut Rig, target: f64, values: [f64; 2], count| {
        for measured in values.into_iter().cycle().take(count) {
            rig.judge(
                "ok",
                json!({"target": target, "tolerance": 10.0, "measured": measured}),
            );
            rig.judge("ok", json!({"target": target, "tolerance": 10.0}));
        }
        rig.shows("takt_cpk")
    };
    assert_eq!(measure(&mut rig, 100.0, [99.0, 103.0], 28), None);
    // The mean is 9 from the nearer limit, and the deviation 2 √(30/29).
    let cpk = measure(&mut rig, 100.0, [99.0, 103.0], 2).unwrap();
    assert!((cpk - 1.47479).abs() < 1e-5, "{cpk}");
    assert!(measure(&mut rig, 100.0, [87.0, 89.0], 125).unwrap() < -0.6);
    assert_eq!(measure(&mut rig, 110.0, [109.0, 111.0], 29), None);
    assert_eq!(
        measure(&mut rig, 120.0, [120.1, 120.1], 60),
        None,
        "a stuck gauge"
    );
}

#[test]
fn a_wrong_clock_shows_but_a_late_sample_does_not() {
    let mut rig = Rig::new();
    rig.read("tags", 0);
    rig.read("tags", -1800);
    assert_eq!(rig.shows("takt_clock_skew_seconds"), Some(0.0));
    rig.read("plc", -40);
    assert_eq!(rig.shows("takt_clock_skew_seconds"), Some(-40.0));
}

#[test]
fn the_values_move_with_the_checkpoint_and_show_only_where_the_asset_is_served() {
    let mut rig = Rig::new();
    rig.judge(
        "ok",
        json!({"subject": "T1", "value": 0.21, "remaining_s": 60}),
    );
    rig.after(100, true);
    let before = rig.gauges();
    rig.outlook = postcard::from_bytes(&postcard::to_vec(&rig.outlook).unwrap()).unwrap();
    assert!(rig.gauges().is_empty());
    rig.outlook.served_ns = Some(rig.now_ns);
    assert_eq!(before["takt_estimate T1"], 0.21);
    assert_eq!(rig.gauges(), before);
}
