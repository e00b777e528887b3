//! The job as a whole, on the simulated mill.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use clap::Parser;
use serde_json::json;
use takt_pipeline::Trial;
use takt_simulator::Machine;
use takt_simulator::mill::{LIMIT_MM, Mill, Scenario};
use takt_wire::{Column, Decision, Evidence, Finding, Mode, Reading, Samples, Setpoint, time};
use tempfile::TempDir;

use super::*;

const PASS_NS: i64 = 2 * time::SECOND;

fn mill(seed: u64) -> Mill {
    let life_passes = 5;
    Mill::new(Scenario { seed, life_passes }, 0)
}

/// Three tools' lives as recordings, with `labels.csv`.
fn recorded() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut labels = String::from("file,cutter,pass,stock,vb\n");
    for seed in 10..13 {
        let mut mill = mill(seed);
        for pass in 1..=7 {
            let (samples, mut text) = (mill.next_pass(), String::from("vib_x,power\n"));
            let [vibration, power] = [0, 3].map(|at| &samples.columns[at].numbers);
            for (vibration, power) in vibration.iter().zip(power).skip(2500) {
                writeln!(text, "{vibration},{power}").unwrap();
            }
            let (file, wear) = (format!("{seed}-{pass}.csv"), mill.flank_wear_mm());
            fs::write(folder.path().join(&file), text).unwrap();
            writeln!(labels, "{file},c{seed},{pass},Ti64,{wear}").unwrap();
        }
    }
    fs::write(folder.path().join("labels.csv"), labels).unwrap();
    folder
}

fn train(folder: &TempDir, options: &str) -> Result<(PathBuf, String), Failure> {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        training: Training,
    }
    let fixed = "train --out - --labels - --target vb --limit 0.3 --rate 5000";
    let line = Line::parse_from(fixed.split(' ').chain(options.split(' ')));
    let out = folder.path().join("model");
    let training = Training {
        out: out.clone(),
        labels: folder.path().join("labels.csv"),
        ..line.training
    };
    Ok((out, Wear::train(training, &())?))
}

fn model(options: &str) -> Arc<Model> {
    let folder = recorded();
    Arc::new(Wear::load(&train(&folder, options).unwrap().0).unwrap())
}

static MODEL: LazyLock<Arc<Model>> = LazyLock::new(|| model("--group cutter --method features"));

/// The job beside a mill.
struct Rig {
    trial: Trial,
    mill: Mill,
    now_ns: i64,
    verdicts: Vec<Verdict>,
    setpoints: Vec<Setpoint>,
    evidence: Vec<Evidence>,
}

impl Rig {
    fn with(settings: Settings, model: Option<Arc<Model>>) -> Self {
        Self {
            trial: Trial::new(Wear::open(settings, model).unwrap(), "1", Mode::Auto),
            mill: mill(1),
            now_ns: 0,
            verdicts: Vec::new(),
            setpoints: Vec::new(),
            evidence: Vec::new(),
        }
    }

    fn new() -> Self {
        Self::with(Settings::default(), Some(MODEL.clone()))
    }

    fn note(&mut self, decision: Decision) {
        for ruling in decision.rulings {
            self.verdicts.extend(ruling.verdicts);
            self.setpoints.extend(ruling.setpoints);
            self.evidence.extend(ruling.evidence.into_values());
        }
    }

    fn send(&mut self, reading: impl Into<Reading>) {
        let decision = self.trial.reading(reading, Moment::fresh(self.now_ns));
        self.note(decision);
    }

    /// Runs for some passes, in readings of 0.1 s that `change` may alter.
    fn run_with(&mut self, passes: i64, mut change: impl FnMut(&mut Reading)) {
        for _ in 0..passes * 20 {
            self.now_ns += PASS_NS / 20;
            let mut reading = self.mill.advance(self.now_ns - 1);
            change(&mut reading);
            self.send(reading);
        }
    }

    fn run(&mut self, passes: i64) {
        self.run_with(passes, |_| {});
    }

    /// The verdicts' first letters.
    fn findings(&self) -> String {
        let first = |verdict: &Verdict| verdict.verdict.to_string().remove(0);
        self.verdicts.iter().map(first).collect()
    }

    fn values(&self) -> Vec<f64> {
        self.verdicts.iter().filter_map(|v| v.value).collect()
    }

    fn last(&self) -> &Verdict {
        self.verdicts.last().unwrap()
    }
}

fn column<'a>(reading: &'a mut Reading, name: &str) -> &'a mut Vec<f64> {
    let mut columns = reading.samples.iter_mut().flat_map(|s| &mut s.columns);
    &mut columns.find(|column| column.name == name).unwrap().numbers
}

#[test]
fn a_new_tool_is_followed_to_the_limit_and_its_change_is_asked_for_once() {
    let (mut rig, mut truth) = (Rig::new(), Vec::new());
    for _ in 0..9 {
        rig.run(1);
        truth.push(rig.mill.flank_wear_mm());
    }
    let findings = rig.findings();
    assert!(
        ["ooooaaaa", "oooooaaa"].contains(&&findings[..]),
        "{findings}"
    );
    assert!(rig.values().is_sorted());
    for (verdict, truth) in rig.verdicts.iter().zip(truth).take(6) {
        let [low, high] = ["low", "high"].map(|key| verdict.details[key].as_f64().unwrap());
        assert!(low < verdict.value.unwrap() && verdict.value.unwrap() < high);
        assert!((verdict.value.unwrap() - truth).abs() < 0.04, "{verdict:?}");
    }
    let remaining = rig.verdicts[1].details["remaining_cuts"].as_f64().unwrap();
    assert!((2.0..4.0).contains(&remaining), "{remaining}");
    assert_eq!(rig.evidence.len(), findings.matches('a').count());
    let trend = rig.evidence.last().unwrap().charts[0].series[0].points();
    assert_eq!(trend.len(), rig.values().len());
    let drawn = |(value, (_, mm)): (&f64, &(f32, f32))| (value - f64::from(*mm)).abs() < 1e-5;
    assert!(rig.values().iter().zip(trend).all(drawn), "{trend:?}");
    let [setpoint] = &rig.setpoints[..] else {
        panic!("{:?}", rig.setpoints);
    };
    assert_eq!(
        (&setpoint.name[..], setpoint.subject.as_deref()),
        ("tool_change", Some("T7"))
    );
}

#[test]
fn the_tag_or_the_command_of_a_tool_change_begins_a_new_life() {
    for by_tag in [true, false] {
        let mut rig = Rig::new();
        rig.run(7);
        rig.mill.apply("tool_change", 1.0, None).unwrap();
        if by_tag {
            rig.run(2);
        } else {
            let decision = rig
                .trial
                .command("tool_change", json!({"tool": 7}), rig.now_ns);
            assert!(decision.status.unwrap().commands[0].accepted);
            rig.run_with(2, |reading| column(reading, "tool_changes").fill(0.0));
        }
        assert!(rig.findings().ends_with("ao"), "{}", rig.findings());
        assert!(rig.last().value.unwrap() < LIMIT_MM / 2.0 && rig.last().details["cuts"] == 1);
        assert_eq!(rig.setpoints.len(), 1);
    }
}

#[test]
fn a_tool_that_comes_back_goes_on_with_its_own_life() {
    let mut rig = Rig::new();
    rig.run(3);
    rig.run_with(1, |reading| column(reading, "tool").fill(8.0));
    rig.run(2);
    let life = |v: &Verdict| format!("{}:{}", v.subject.as_ref().unwrap(), v.details["cuts"]);
    let lives: Vec<_> = rig.verdicts.iter().map(life).collect();
    assert_eq!(lives, ["T7:1", "T7:2", "T7:3", "T8:1", "T7:4"]);
}

#[test]
fn a_change_of_speed_is_not_taken_for_wear() {
    let mut rig = Rig::new();
    rig.run(2);
    rig.run_with(2, |reading| {
        column(reading, "spindle_speed").fill(2400.0);
        for name in ["vib_x", "power"] {
            column(reading, name).iter_mut().for_each(|v| *v *= 1.3);
        }
    });
    assert_eq!(
        (&rig.findings()[..], &rig.last().details["speed"]),
        ("ooo", &json!(2400.0))
    );
}

#[test]
fn results_do_not_depend_on_readings_sources_or_restarts() {
    let mut plain = Rig::new();
    plain.run(3);
    let mut chopped = Rig::new();
    let mut late: Vec<Samples> = Vec::new();
    while chopped.now_ns < 3 * PASS_NS - 1 {
        chopped.now_ns = (chopped.now_ns + 37 * time::MILLISECOND).min(3 * PASS_NS - 1);
        for samples in std::mem::take(&mut late) {
            chopped.send(samples);
        }
        // Each tag comes alone, and all but one of them come late.
        for Samples { time_ns, columns } in chopped.mill.advance(chopped.now_ns).samples {
            for column in columns {
                let (time_ns, is_late) = (time_ns.clone(), column.name != "power");
                let columns = vec![column];
                match is_late {
                    true => late.push(Samples { time_ns, columns }),
                    false => chopped.send(Samples { time_ns, columns }),
                }
            }
        }
        assert!(chopped.trial.restart() < 64 << 10);
    }
    assert_eq!(plain.findings(), "oo");
    assert_eq!(plain.verdicts, chopped.verdicts);
}

#[test]
fn a_cut_with_anything_missing_is_not_ok_and_the_next_one_is() {
    type Fault = fn(&mut Reading);
    let faults: [(Fault, &str); 5] = [
        (|r| r.gap = "the spool was full".into(), "spool"),
        (|r| column(r, "power")[9] = f64::NAN, "power has bad values"),
        (
            |r| r.samples[1].time_ns[9] -= time::MILLISECOND,
            "backwards",
        ),
        (|r| drop(r.samples[1].columns.remove(0)), "vib_x comes at"),
        (|r| r.samples.clear(), "comes at"),
    ];
    for (fault, reason) in faults {
        let (mut rig, mut readings) = (Rig::new(), 0);
        rig.run_with(4, |reading| {
            readings += 1;
            if readings == 35 {
                fault(reading);
            }
        });
        assert_eq!(rig.findings(), "ouuo", "{reason}");
        assert!(
            rig.verdicts[2].reason.contains(reason),
            "{:?}",
            rig.verdicts[2]
        );
    }
}

#[test]
fn a_stuck_or_wild_sensor_gives_unknown_and_does_not_raise_the_estimate() {
    type Fault = fn(&mut f64);
    let faults: [(&str, Fault, &str); 2] = [
        ("power", |v| *v = 2.0, "stuck"),
        ("vib_x", |v| *v *= 50.0, "far from"),
    ];
    for (signal, fault, reason) in faults {
        let mut rig = Rig::new();
        rig.run(1);
        rig.run_with(1, |reading| {
            let in_cut = reading.samples[1].time_ns[0] % PASS_NS >= 9 * PASS_NS / 20;
            column(reading, signal)
                .iter_mut()
                .filter(|_| in_cut)
                .for_each(fault);
        });
        rig.run(2);
        assert_eq!(rig.findings(), "ouo");
        assert!(
            rig.verdicts[1].reason.contains(reason),
            "{:?}",
            rig.verdicts[1]
        );
    }
}

#[test]
fn silent_sensors_are_noticed_while_the_control_talks_on_and_an_alarm_stays() {
    for (passes, finding) in [(2, Finding::Unknown), (8, Finding::Alarm)] {
        let (mut rig, mut status) = (Rig::new(), None);
        rig.run(passes);
        for _ in 0..3 {
            rig.run_with(1, |reading| reading.samples.truncate(1));
            for _ in 0..2 {
                let mut decision = rig.trial.tick(rig.now_ns);
                status = decision.status.take();
                rig.note(decision);
            }
        }
        assert_eq!(rig.last().verdict, finding);
        assert_eq!(
            rig.verdicts.len() as i64,
            passes + 1,
            "the last cut is judged too"
        );
        assert!(rig.last().reason.contains("no samples of vib_x, power"));
        assert!(!status.unwrap().jobs["wear"].watching);
    }
}

#[test]
fn an_outage_that_the_spool_makes_good_changes_no_estimate() {
    let (mut plain, mut interrupted) = (Rig::new(), Rig::new());
    plain.run(2);
    let first = interrupted.mill.advance(3 * PASS_NS / 4);
    interrupted.send(first);
    for _ in 0..8 {
        let decision = interrupted.trial.tick(PASS_NS);
        interrupted.note(decision);
    }
    interrupted.run(2);
    assert_eq!(interrupted.findings(), "uo");
    assert_eq!(interrupted.last(), plain.last());
}

#[test]
fn a_worn_tool_found_in_a_backlog_is_asked_for_once_readings_are_fresh() {
    let mut rig = Rig::new();
    rig.now_ns = 8 * PASS_NS;
    let moment = Moment {
        born_ns: 0,
        ..Moment::fresh(rig.now_ns)
    };
    let decision = rig.trial.reading(rig.mill.advance(rig.now_ns - 1), moment);
    rig.note(decision);
    assert!(rig.findings().ends_with('a') && rig.setpoints.is_empty());
    rig.run(1);
    assert_eq!(rig.setpoints.len(), 1);
}

#[test]
fn context_comes_from_tags_or_settings_and_its_lack_is_said() {
    let model = model("--group cutter --method features --context pass,stock");
    let settings = |json| serde_json::from_value::<Settings>(json).unwrap();
    let mut counted = Rig::with(
        settings(json!({"count_age_in": "cuts", "context": {"stock": "ti64"}})),
        Some(model.clone()),
    );
    counted.run(4);
    let mut tagged = Rig::with(Settings::default(), Some(model.clone()));
    tagged.run_with(4, |reading| {
        let control = &mut reading.samples[0];
        // The pass is counted when the cutter enters the part.
        let pass = (control.time_ns[0] + PASS_NS / 2) / PASS_NS;
        control
            .columns
            .push(Column::of_numbers("pass", vec![pass as f64]));
        control
            .columns
            .push(Column::of_texts("stock", vec!["Ti64".into()]));
    });
    let mut bare = Rig::with(Settings::default(), Some(model.clone()));
    bare.run(4);
    assert_eq!(counted.values(), tagged.values());
    assert_ne!(counted.values(), bare.values());
    assert!(
        bare.last()
            .reason
            .ends_with("sensors alone, since pass is not known")
    );

    let wrong = settings(json!({"limit": 0, "context": {"stock": "steel", "feed": 1}}));
    assert_eq!(Wear::open(wrong, Some(model)).err().unwrap().len(), 3);
}

#[test]
fn without_a_model_it_says_unknown_once() {
    let mut rig = Rig::with(Settings::default(), None);
    rig.run(1);
    assert_eq!(
        (&rig.findings()[..], &rig.last().reason[..]),
        ("u", NO_MODEL)
    );
}

fn judged(model: &Path, inputs: Inputs) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    Wear::judge(model, &inputs, Judging {}, &mut |v| verdicts.push(v)).unwrap();
    verdicts
}

#[test]
fn score_takes_each_group_as_a_life_and_does_not_count_cuts() {
    let folder = recorded();
    let (model, _) = train(&folder, "--group cutter --method features").unwrap();
    let table = folder.path().join("mixed.csv");
    fs::write(folder.path().join("short.csv"), "vib_x,power\n1,2\n3,4\n").unwrap();
    let rows = "10-1.csv,a\n11-1.csv,b\n10-7.csv,a\n11-1.csv,b\n10-1.csv,a\nshort.csv,b\n";
    fs::write(&table, format!("file,cutter\n{rows}")).unwrap();
    let labels = Some(table);
    let verdicts = judged(
        &model,
        Inputs {
            labels,
            ..Inputs::default()
        },
    );
    let findings: Vec<_> = verdicts.iter().map(|v| v.verdict.to_string()).collect();
    assert_eq!(findings, ["ok", "ok", "alarm", "ok", "alarm", "unknown"]);
    assert_eq!(verdicts[1].value, verdicts[3].value);
    assert!(verdicts[2].file.as_ref().unwrap().ends_with("10-7.csv"));
}

#[test]
fn the_dbn_tells_a_worn_tool_through_onnx_runtime_and_is_reported() {
    takt_model::runtime::allow_download();
    let folder = recorded();
    let options = "--group cutter --method dbn --batches 60 --published-protocol";
    let (model, summary) = train(&folder, options).unwrap();
    assert!(summary.contains("dbn (kept)") && summary.contains("These figures leak"));
    let page = fs::read_to_string(model.join("report.html")).unwrap();
    assert!(
        ["Confusion", "Learning curve", "Map of"]
            .iter()
            .all(|part| page.contains(part))
    );
    let files = ["10-1.csv", "10-7.csv"]
        .map(|file| folder.path().join(file))
        .into();
    let verdicts = judged(
        &model,
        Inputs {
            files,
            ..Inputs::default()
        },
    );
    assert_eq!(
        [verdicts[0].verdict, verdicts[1].verdict],
        [Finding::Ok, Finding::Alarm]
    );
}

#[test]
fn training_refuses_one_tool_and_the_target_as_context() {
    let folder = recorded();
    let refusal = |options| train(&folder, options).unwrap_err().to_string();
    assert!(refusal("--group stock").contains("at least 2"));
    assert!(refusal("--group cutter --context vb").contains("is the target"));
}

#[test]
fn tools_keep_their_lives_when_the_model_changes_between_cuts() {
    let mut unchanged = Rig::new();
    unchanged.run(8);
    let same_signals = "--group cutter --method features --context pass";
    for options in [
        same_signals,
        "--group cutter --method features --signal power",
    ] {
        let mut rig = Rig::new();
        rig.run(3);
        let other = Wear::open(Settings::default(), Some(model(options))).unwrap();
        rig.trial.switch(other, "2", Mode::Auto);
        rig.run(5);
        assert!(!rig.findings().contains('u'), "{:#?}", rig.verdicts);
        assert_eq!(rig.last().model.as_deref(), Some("2"));
        assert_eq!(rig.last().details["cuts"], unchanged.last().details["cuts"]);
        assert!(
            rig.values()[3] >= 0.9 * rig.values()[2],
            "{:?}",
            rig.values()
        );
        assert_eq!(
            (rig.last().verdict, rig.setpoints.len()),
            (Finding::Alarm, 1)
        );
    }
}
