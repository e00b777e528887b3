use takt_wire::{Finding, Verdict};

use super::*;

fn score(folder: &Path, inputs: &str, judging: &str) -> Result<Vec<Verdict>, Failure> {
    let mut verdicts = Vec::new();
    let (inputs, judging) = (options(folder, inputs), options(folder, judging));
    Element::judge(&folder.join("model"), &inputs, judging, &mut |verdict| {
        verdicts.push(verdict)
    })?;
    Ok(verdicts)
}

fn findings(verdicts: &[Verdict]) -> Vec<Finding> {
    verdicts.iter().map(|verdict| verdict.verdict).collect()
}

fn trained(standards: usize, more: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    write_standards(folder.path(), Analyser::standards(2, standards));
    let summary = train(folder.path(), &format!("--element Ti --limit 0.1 {more}")).unwrap();
    for (name, wt) in [("free.mca", 0.0), ("wrong.mca", 0.5)] {
        write_mca(
            folder.path(),
            name,
            &measure(&Instrument::default(), wt, 12),
        );
    }
    (folder, summary)
}

#[test]
fn each_file_gets_one_verdict_in_order_even_if_it_cannot_be_read() {
    let (folder, _) = trained(12, "--method fit");
    let verdicts = score(
        folder.path(),
        "@/wrong.mca @/absent.mca @/labels.csv @/free.mca",
        "",
    )
    .unwrap();
    assert_eq!(
        findings(&verdicts),
        [
            Finding::Alarm,
            Finding::Unknown,
            Finding::Unknown,
            Finding::Ok
        ]
    );
    let last = &verdicts[3];
    assert!(last.file.as_ref().unwrap().ends_with("free.mca") && last.model.is_some());
    assert_eq!(
        (last.subject.as_deref(), &last.id, last.time),
        (Some("free"), &None, None)
    );
    assert!(last.details["detection_limit"].as_f64() > last.details["uncertainty"].as_f64());
}

#[test]
fn both_methods_are_compared_and_the_network_can_be_chosen() {
    let (_, summary) = trained(30, "");
    assert!(
        summary.contains("fit") && summary.contains("lstm"),
        "{summary}"
    );
    let (folder, _) = trained(60, "--method lstm");
    let verdicts = score(folder.path(), "@/free.mca @/wrong.mca", "").unwrap();
    assert_eq!(findings(&verdicts), [Finding::Ok, Finding::Alarm]);
    assert!(verdicts[1].details["probability"].as_f64() > Some(0.9));
}

#[test]
fn any_element_with_k_lines_can_be_trained_on_files_with_no_calibration() {
    for element in ["V", "Mn", "Cu", "Mo"] {
        let mut random = random(13);
        let mut measured = |wt| {
            let steel = Steel::stainless(0.2, &mut random).with(element, wt);
            Spectrum {
                gain_kev: None,
                ..Instrument::default().measure(Some(&steel), &mut random)
            }
        };
        let folder = tempfile::tempdir().unwrap();
        let contents = (0..14).map(|step| 0.15 * f64::from(step));
        write_standards(
            folder.path(),
            contents.map(|wt| (measured(wt), wt)).collect(),
        );
        train(
            folder.path(),
            &format!("--element {element} --limit 0.5 --method fit"),
        )
        .unwrap();
        write_mca(folder.path(), "piece.mca", &measured(1.0));
        let verdict = &score(folder.path(), "@/piece.mca", "").unwrap()[0];
        assert!((verdict.value.unwrap() - 1.0).abs() < 0.12, "{verdict:?}");
    }
}

#[test]
fn a_calibration_comes_from_an_option_before_the_table_before_the_file() {
    let (folder, _) = trained(12, "--method fit");
    let table = "file,offset_keV,keV_per_ch\nfree.mca,,\nfree.mca,0.15,0.02\n";
    fs::write(folder.path().join("lot.csv"), table).unwrap();
    let drifts = |judging| -> Vec<i64> {
        let verdicts = score(folder.path(), "--labels @/lot.csv", judging).unwrap();
        verdicts
            .iter()
            .map(|verdict| verdict.details["drift_ev"].as_i64().unwrap())
            .collect()
    };
    let (listed, given) = (drifts(""), drifts("--gain-kev 0.02 --offset-kev -0.1"));
    assert!((listed[1] - listed[0] - 150).abs() < 3 && (given[1] - listed[0] + 100).abs() < 3);
    assert!(score(folder.path(), "@/free.mca", "--gain-kev 20").is_err());
}

#[test]
fn an_empty_rig_without_a_calibration_borrows_the_samples() {
    let (folder, _) = trained(12, "--method fit");
    let rig = Instrument {
        own_titanium_wt: 0.2,
        gain_kev: 0.013,
        ..Instrument::default()
    };
    for (name, spectrum) in [
        ("air.mca", rig.measure(None, &mut random(1))),
        ("piece.mca", measure(&rig, 0.0, 1)),
    ] {
        write_mca(
            folder.path(),
            name,
            &Spectrum {
                gain_kev: None,
                ..spectrum
            },
        );
    }
    let finding = |judging| score(folder.path(), "@/piece.mca", judging).unwrap()[0].verdict;
    assert_eq!(
        [finding(""), finding("--blank @/air.mca")],
        [Finding::Alarm, Finding::Ok]
    );
}

#[test]
fn a_record_names_the_lines_and_keeps_an_id_as_text() {
    let (folder, _) = trained(12, "--method fit");
    let spectrum = Spectrum {
        sample: "<b>7</b>".into(),
        ..measure(&Instrument::default(), 0.5, 1)
    };
    write_mca(folder.path(), "wrong.mca", &spectrum);
    score(
        folder.path(),
        "@/wrong.mca @/wrong.mca @/absent.mca",
        "--plot @/plots",
    )
    .unwrap();
    assert_eq!(
        fs::read_dir(folder.path().join("plots")).unwrap().count(),
        3
    );
    let html = fs::read_to_string(folder.path().join("plots/wrong.html")).unwrap();
    for text in ["Ti Kα", "Cr Kα", "Fe escape", "reject", "&lt;b&gt;7"] {
        assert!(html.contains(text), "{text}");
    }
    assert!(!html.contains("<b>"));
}

#[test]
fn standards_that_cannot_calibrate_are_refused_with_the_cause() {
    let refusal = |standards: Vec<(Spectrum, f64)>, more: &str| {
        let folder = tempfile::tempdir().unwrap();
        write_standards(folder.path(), standards);
        train(folder.path(), &format!("--method fit {more}"))
            .unwrap_err()
            .to_string()
    };
    let standards = |count| Analyser::standards(3, count);
    let upside_down = standards(12)
        .into_iter()
        .map(|(spectrum, wt)| (spectrum, 1.0 - wt));
    for (refusal, cause) in [
        (
            refusal(upside_down.collect(), "--element Ti --limit 0.5"),
            "does not grow",
        ),
        (
            refusal(standards(3), "--element Ti --limit 0.1"),
            "at least",
        ),
        (refusal(standards(12), "--element Ti --limit 0"), "--limit"),
        (
            refusal(standards(12), "--element Ti --limit 0.1 --base Cu"),
            "--base",
        ),
    ] {
        assert!(refusal.contains(cause), "{refusal}");
    }
}
