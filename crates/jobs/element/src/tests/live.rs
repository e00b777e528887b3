use serde_json::{Value, json};
use takt_pipeline::Trial;
use takt_wire::Finding::{Alarm, Ok as Passed, Unknown};
use takt_wire::{Column, Decision, Finding, Mode, Moment, Reading, Samples, time};

use super::*;

/// A goods-in bench in mode `auto`, which crashes after every record. A piece takes a minute.
struct Bench {
    trial: Trial,
    now_ns: i64,
}

impl Bench {
    fn new(settings: Value) -> Self {
        let job = Element::open(
            serde_json::from_value(settings).unwrap(),
            Some(MODEL.clone()),
        );
        Self {
            trial: Trial::new(job.unwrap(), "v1", Mode::Auto),
            now_ns: 0,
        }
    }

    fn send(&mut self, reading: impl Into<Reading>) -> Decision {
        let decision = self.trial.reading(reading, Moment::fresh(self.now_ns));
        assert!(self.trial.restart() < 8 << 10);
        decision
    }

    fn tag(&mut self, id: &str) {
        let columns = vec![Column::of_texts("sample", vec![id.into()])];
        self.send(Samples {
            time_ns: vec![self.now_ns],
            columns,
        });
    }

    fn count(&mut self, spectrum: Spectrum) -> Decision {
        self.now_ns += 60 * time::SECOND;
        self.send(reading(Spectrum {
            time_ns: self.now_ns,
            ..spectrum
        }))
    }

    fn blind(&mut self) -> Option<String> {
        self.send(Reading::default());
        self.trial.tick(self.now_ns).status.unwrap().jobs["element"]
            .reason
            .clone()
    }
}

fn reading(spectrum: Spectrum) -> Reading {
    Reading {
        spectra: vec![spectrum],
        ..Reading::default()
    }
}

fn piece(id: &str, wt: f64) -> Spectrum {
    Spectrum {
        sample: id.into(),
        ..measure(&Instrument::default(), wt, 11)
    }
}

/// The only verdict's finding, and each setpoint with its subject.
#[track_caller]
fn outcome(decision: &Decision) -> (Finding, String) {
    assert_eq!(decision.verdicts().count(), 1);
    let setpoints = decision
        .setpoints()
        .map(|s| format!("{} {}", s.name, s.subject.as_ref().unwrap()));
    (
        decision.verdicts().next().unwrap().verdict,
        setpoints.collect(),
    )
}

fn only(finding: Finding) -> (Finding, String) {
    (finding, String::new())
}

#[test]
fn a_piece_is_released_or_rejected_by_name_and_doubt_does_neither() {
    let mut bench = Bench::new(json!({}));
    assert_eq!(
        outcome(&bench.count(piece("P-1", 0.01))),
        (Passed, "material_release P-1".into())
    );
    assert_eq!(
        outcome(&bench.count(piece("P-2", 0.3))),
        (Alarm, "material_reject P-2".into())
    );
    assert_eq!(outcome(&bench.count(piece("P-3", 0.095))), only(Unknown));
    assert_eq!(outcome(&bench.count(piece("", 0.01))), only(Passed));
    let unreadable = Spectrum {
        unreadable: "cut short".into(),
        ..piece("P-4", 0.01)
    };
    assert_eq!(outcome(&bench.count(unreadable)), only(Unknown));
}

#[test]
fn only_a_rejected_piece_comes_with_its_spectrum_in_which_the_line_stands_out() {
    let mut bench = Bench::new(json!({}));
    let mut evidence = |wt| bench.count(piece("P", wt)).rulings.remove(0).evidence;
    assert!(evidence(0.01).is_empty() && evidence(0.095).is_empty());
    let close_up = evidence(0.5).into_values().next().unwrap().charts.remove(0);
    let [measured, fitted, without] = [0, 1, 2].map(|series| {
        let points = close_up.series[series].points().iter();
        let on_the_line = points.filter(|(kev, _)| (kev - 4.51).abs() < 0.08);
        on_the_line.map(|(_, counts)| counts).sum::<f32>()
    });
    assert!((measured / fitted - 1.0).abs() < 0.1, "{measured} {fitted}");
    assert!(fitted > 1.3 * without, "{fitted} {without}");
}

#[test]
fn verdicts_do_not_depend_on_how_spectra_are_cut_into_readings() {
    let spectra = [0.0, 0.3, 0.1].map(|wt| piece(&format!("P-{wt}"), wt));
    let together = Bench::new(json!({})).send(Reading {
        spectra: spectra.to_vec(),
        ..Reading::default()
    });
    let mut bench = Bench::new(json!({}));
    let apart = spectra.map(|spectrum| bench.send(reading(spectrum)));
    assert_eq!(together.verdicts().count(), 3);
    assert!(
        together
            .verdicts()
            .eq(apart.iter().flat_map(Decision::verdicts))
    );
}

#[test]
fn an_id_comes_from_the_tag_once_then_from_the_header_or_the_name() {
    let subject = |bench: &mut Bench, header| {
        let spectrum = Spectrum {
            file: r"C:\in\lot 7.2.mca".into(),
            ..piece(header, 0.0)
        };
        bench
            .count(spectrum)
            .verdicts()
            .next()
            .unwrap()
            .subject
            .clone()
            .unwrap()
    };
    let mut bench = Bench::new(json!({}));
    bench.tag("T-1");
    assert_eq!(subject(&mut bench, "H-1"), "T-1");
    assert_eq!(subject(&mut bench, "H-2"), "H-2");
    assert_eq!(subject(&mut bench, "Control Program v6"), "lot 7.2");
    bench.tag("T-2");
    bench.now_ns += 3600 * time::SECOND;
    assert_eq!(subject(&mut bench, ""), "lot 7.2");
    assert_eq!(
        subject(&mut Bench::new(json!({"sample_from": "name"})), "H-3"),
        "lot 7.2"
    );
}

#[test]
fn a_piece_named_during_anothers_counting_is_not_released_on_its_spectrum() {
    let mut bench = Bench::new(json!({}));
    bench.tag("T-1");
    bench.now_ns += 50 * time::SECOND;
    bench.tag("T-2");
    bench.now_ns -= 50 * time::SECOND;
    assert_eq!(outcome(&bench.count(piece("", 0.0))), only(Unknown));
    // A control that repeats its tag is no cause for doubt, however quick the next piece is.
    bench.tag("T-2");
    bench.tag("T-3");
    bench.now_ns -= 59 * time::SECOND;
    assert_eq!(
        outcome(&bench.count(piece("", 0.0))),
        (Passed, "material_release T-3".into())
    );
}

#[test]
fn gaps_silence_old_spectra_and_a_backlog_release_nothing() {
    let mut bench = Bench::new(json!({}));
    bench.tag("T-1");
    let gap = Reading {
        gap: "the spool was full".into(),
        ..Reading::default()
    };
    assert_eq!(outcome(&bench.send(gap)), only(Unknown));
    assert_eq!(outcome(&bench.count(piece("", 0.0))), only(Passed));
    assert_eq!(
        outcome(&bench.send(reading(piece("P-1", 0.0)))),
        only(Unknown)
    );
    let late = Moment {
        born_ns: 0,
        ..Moment::fresh(bench.now_ns)
    };
    let backlog = bench.trial.reading(reading(piece("P-2", 0.0)), late);
    assert_eq!(outcome(&backlog), only(Passed));
    assert!(
        backlog
            .verdicts()
            .all(|verdict| verdict.details.contains_key("withheld"))
    );
    let ticks: Vec<_> = (0..20).map(|_| bench.trial.tick(bench.now_ns)).collect();
    let findings: Vec<_> = ticks
        .iter()
        .flat_map(Decision::verdicts)
        .map(|v| v.verdict)
        .collect();
    assert_eq!(findings, [Unknown]);
}

#[test]
fn pieces_are_judged_only_while_the_check_standard_holds() {
    let mut bench = Bench::new(json!({"check": {"sample": "CHECK", "wt": 0.4}}));
    let released = (Passed, "material_release P-1".to_owned());
    assert_eq!(outcome(&bench.count(piece("P-1", 0.0))), only(Unknown));
    assert_eq!(outcome(&bench.count(piece("check-mon", 0.4))), only(Passed));
    assert_eq!(bench.blind(), None);
    assert_eq!(outcome(&bench.count(piece("P-1", 0.0))), released);

    bench.now_ns += 27 * 3600 * time::SECOND;
    assert!(bench.blind().unwrap().contains("over 26 h old"));
    assert_eq!(outcome(&bench.count(piece("CHECK-tue", 0.28))), only(Alarm));
    assert!(bench.blind().unwrap().contains("has drifted"));
    assert_eq!(outcome(&bench.count(piece("P-1", 0.0))), only(Unknown));
    bench.count(piece("CHECK-again", 0.4));
    assert_eq!(outcome(&bench.count(piece("P-1", 0.0))), released);
}

#[test]
fn a_blank_measured_at_the_bench_serves_the_pieces_after_it() {
    let mut bench = Bench::new(json!({"blank": "BLANK"}));
    assert_eq!(outcome(&bench.count(piece("P-1", 0.2))).0, Alarm);
    assert_eq!(outcome(&bench.count(piece("BLANK", 0.2))), only(Unknown));
    assert_eq!(outcome(&bench.count(piece("P-1", 0.2))).0, Passed);
}

#[test]
fn without_a_model_it_says_so() {
    let job = Element::open(Default::default(), None).unwrap();
    let mut bench = Bench {
        trial: Trial::new(job, "", Mode::Auto),
        now_ns: 0,
    };
    assert_eq!(outcome(&bench.count(piece("P-1", 0.0))), only(Unknown));
    assert!(bench.blind().unwrap().starts_with("no model"));
}

#[test]
fn every_mistake_in_the_settings_is_named() {
    let settings = json!({"limit": -1, "release_sigmas": 0, "offset_kev": 0.1, "blank": " "});
    let opened = Element::open(serde_json::from_value(settings).unwrap(), None);
    assert_eq!(opened.err().unwrap().len(), 4);
}

#[test]
fn a_check_and_a_blank_outlast_new_settings_but_a_check_vouches_for_no_other_model() {
    let settings =
        |limit| json!({"check": {"sample": "CHECK", "wt": 0.4}, "blank": "BLANK", "limit": limit});
    let mut bench = Bench::new(settings(0.1));
    let switch = |bench: &mut Bench, model: &Arc<Model>| {
        let job = Element::open(
            serde_json::from_value(settings(0.09)).unwrap(),
            Some(model.clone()),
        );
        bench.trial.switch(job.unwrap(), &model.version, Mode::Auto);
    };
    bench.count(piece("CHECK", 0.4));
    bench.count(piece("BLANK", 0.2));
    switch(&mut bench, &MODEL);
    assert_eq!(outcome(&bench.count(piece("P-1", 0.2))).0, Passed);

    let folder = tempfile::tempdir().unwrap();
    write_standards(folder.path(), Analyser::standards(2, 20));
    train(folder.path(), "--element Ti --limit 0.1 --method fit").unwrap();
    switch(
        &mut bench,
        &Arc::new(Element::load(&folder.path().join("model")).unwrap()),
    );
    assert!(bench.blind().unwrap().contains("unchecked"));
}
