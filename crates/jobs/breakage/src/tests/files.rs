//! `train` and `judge`, from files to verdicts.

use std::path::{Path, PathBuf};

use takt_learn::{Inputs, Trainable};
use takt_simulator::lathe::{Lathe, Scenario};
use takt_wire::{Finding, time};

use crate::{Breakage, Judging, Method, Training};

/// Twelve cycles, in the last of which T3 breaks.
fn recordings(folder: &Path) -> Vec<PathBuf> {
    let scenario = Scenario {
        break_in_cycle: Some(12),
        ..Scenario::default()
    };
    let mut lathe = Lathe::new(scenario, 0);
    let write = |number| {
        let cycle = lathe.next_cycle();
        let mut text = String::from("time,Spindle Load,tool,running,block,still\n");
        for (row, time_ns) in cycle.time_ns.iter().enumerate() {
            let [load, tool, running] = [0, 1, 2].map(|at| cycle.columns[at].numbers[row]);
            let (time, block) = (time::to_timestamp(*time_ns), &cycle.columns[3].texts[row]);
            text += &format!("{time},{load},{tool},{running},{block},0\n");
        }
        let path = folder.join(format!("{number}.csv"));
        std::fs::write(&path, text).unwrap();
        path
    };
    (1..=12).map(write).collect()
}

fn training(folder: &Path, files: &[PathBuf]) -> Training {
    Training {
        out: folder.join("model"),
        signal: vec!["spindle_load".into()],
        program_column: Some("block".into()),
        running: "running=1".parse().ok(),
        files: files.to_vec(),
        ..Training::default()
    }
}

#[test]
fn every_method_gives_a_model_that_tells_which_tool_broke_and_when() {
    takt_model::runtime::allow_download();
    let folder = tempfile::tempdir().unwrap();
    let files = recordings(folder.path());
    for method in [None, Some(Method::AttentionLstm), Some(Method::Combined)] {
        let options = Training {
            method,
            ..training(folder.path(), &files[..10])
        };
        let summary = Breakage::train(options.clone(), &()).unwrap();
        assert!(
            summary.contains("fixed envelope") && summary.contains("T1#2"),
            "{summary}"
        );
        let inputs = Inputs {
            files: files[10..].to_vec(),
            ..Inputs::default()
        };
        let mut verdicts = Vec::new();
        Breakage::judge(&options.out, &inputs, Judging {}, &mut |v| verdicts.push(v)).unwrap();
        let findings: Vec<_> = verdicts.iter().map(|verdict| verdict.verdict).collect();
        assert_eq!(findings, [Finding::Ok, Finding::Alarm]);
        let details = &verdicts[1].details;
        assert_eq!(
            (&details["tool"], &details["tools"]),
            (&3.into(), &vec![1, 3, 1, 5].into())
        );
        assert!((2.15..2.4).contains(&details["alarm_s"].as_f64().unwrap()));
    }
}

#[test]
fn training_says_why_it_cannot_learn() {
    let folder = tempfile::tempdir().unwrap();
    let usual = training(folder.path(), &recordings(folder.path())[..4]);
    let fails = |change: fn(&mut Training), cause: &str| {
        let mut options = usual.clone();
        change(&mut options);
        let error = Breakage::train(options, &()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    };
    fails(|t| t.files.truncate(2), "at least 3 good cycles");
    fails(|t| t.signal = vec!["still".into()], "still never changes");
    fails(|t| t.signal.push("block".into()), "named twice");
    fails(
        |t| t.running = "running=yes".parse().ok(),
        "running is never yes",
    );
    fails(
        |t| t.program_column = Some("tool".into()),
        "has called no tool",
    );
}
