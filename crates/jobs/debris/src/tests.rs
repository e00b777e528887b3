//! The job as a whole, on the simulated gearbox.

use std::fmt::Write;
use std::fs;
use std::sync::LazyLock;

use clap::Parser;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use takt_simulator::gearbox::{Gearbox, Scenario, Wear};
use tempfile::TempDir;

use super::*;
use crate::plane::Plane;

fn gearbox(seed: u64) -> Gearbox {
    let scenario = Scenario {
        seed,
        ..Scenario::default()
    };
    Gearbox::new(scenario, 0)
}

/// Slides of each wear, with `labels.csv`.
fn photographed(each: usize) -> TempDir {
    let (folder, mut gearbox) = (tempfile::tempdir().unwrap(), gearbox(5));
    let mut labels = String::from("file,wear,sample\n");
    for (number, wear) in (0..each).flat_map(|number| Wear::ALL.map(|wear| (number, wear))) {
        let (name, png) = (wear.name(), image::to_png(&gearbox.slide(wear)).unwrap());
        fs::write(folder.path().join(format!("{name}{number}.png")), png).unwrap();
        writeln!(labels, "{name}{number}.png,{name},{}", number / 2).unwrap();
    }
    fs::write(folder.path().join("labels.csv"), labels).unwrap();
    folder
}

/// Writes the folder `model` beside the slides.
fn train(folder: &TempDir, options: &str) -> Result<String, Failure> {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        training: Training,
    }
    let fixed = "train --out - --labels - --target wear";
    let line = Line::parse_from(fixed.split(' ').chain(options.split(' ')));
    let training = Training {
        out: folder.path().join("model"),
        labels: folder.path().join("labels.csv"),
        ..line.training
    };
    Debris::train(training, &())
}

static MODEL: LazyLock<Arc<Model>> = LazyLock::new(|| {
    let folder = photographed(12);
    train(&folder, "--method texture --group sample").unwrap();
    Arc::new(Debris::load(&folder.path().join("model")).unwrap())
});

fn verdicts(model: Option<Arc<Model>>, reading: Reading) -> Vec<Verdict> {
    let job = Debris::open(Settings::default(), model).unwrap();
    let mut trial = Trial::new(job, "1", Mode::Auto);
    trial.restart();
    trial
        .reading(reading, Moment::fresh(0))
        .rulings
        .remove(0)
        .verdicts
}

fn judged(image: Image) -> Verdict {
    let reading = Reading {
        images: vec![image],
        ..Reading::default()
    };
    verdicts(Some(MODEL.clone()), reading).remove(0)
}

fn altered(image: &Image, change: impl Fn(Plane) -> Plane) -> Image {
    let plane = change(Plane::of(image.width, image.height, &image.pixels).unwrap());
    Image {
        width: plane.width as u32,
        height: plane.height as u32,
        pixels: plane
            .levels
            .iter()
            .map(|level| level.round() as u8)
            .collect(),
        ..Image::default()
    }
}

#[test]
fn unseen_slides_get_their_class_and_only_the_normal_one_is_ok() {
    let mut gearbox = gearbox(6);
    for wear in Wear::ALL.repeat(4) {
        let verdict = judged(gearbox.slide(wear));
        assert_eq!(verdict.label.as_deref(), Some(wear.name()), "{verdict:?}");
        let normal = wear == Wear::Normal;
        assert_eq!(
            verdict.verdict,
            if normal { Finding::Ok } else { Finding::Alarm }
        );
        assert_eq!(verdict.score.unwrap() < 0.5, normal);
    }
}

#[test]
fn a_larger_dimmer_or_turned_picture_gets_the_same_class() {
    let slide = gearbox(7).slide(Wear::Cutting);
    let changes: [fn(Plane) -> Plane; 3] = [
        |plane| plane.resized(448, 336),
        |plane| plane.zip(&plane, |level, _| 0.6 * level),
        |plane| Plane::from_fn(plane.height, plane.width, |x, y| plane.row(x)[y]),
    ];
    for change in changes {
        assert_eq!(judged(altered(&slide, change)).label.unwrap(), "cutting");
    }
}

#[test]
fn an_empty_blurred_alien_or_broken_image_gets_no_class() {
    let slide = gearbox(8).slide(Wear::Normal);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let noise = slide.pixels.iter().map(|_| random.random()).collect();
    let chequered = |x: usize, y: usize| 80.0 + 100.0 * ((x / 5 + y / 5) % 2) as f32;
    let cases = [
        (
            altered(&slide, |plane| plane.zip(&plane, |_, _| 200.0)),
            "empty",
        ),
        (
            altered(&slide, |plane| (0..10).fold(plane, |p, _| p.blurred())),
            "blurred",
        ),
        (
            altered(&slide, |_| Plane::from_fn(200, 200, chequered)),
            "unlike",
        ),
        (
            Image {
                pixels: noise,
                ..slide.clone()
            },
            "unlike",
        ),
        (altered(&slide, |plane| plane.resized(20, 20)), "too small"),
        (
            Image {
                width: u32::MAX,
                ..slide.clone()
            },
            "do not fill",
        ),
        (
            Image {
                unreadable: "cut short".into(),
                ..slide.clone()
            },
            "cut short",
        ),
    ];
    for (image, reason) in cases {
        let verdict = judged(image);
        assert_eq!((verdict.verdict, verdict.label), (Finding::Unknown, None));
        assert!(verdict.reason.contains(reason), "{}", verdict.reason);
    }
}

#[test]
fn doubt_about_normal_is_unknown_and_doubt_between_faults_is_an_alarm() {
    let job = Debris::open(Settings::default(), None).unwrap();
    assert_eq!(MODEL.learned.normal, Some(1));
    let finding = |probabilities: [f64; 4]| job.verdict(&MODEL, &probabilities).verdict;
    assert_eq!(finding([0.4, 0.6, 0.0, 0.0]), Finding::Unknown);
    assert_eq!(finding([0.4, 0.1, 0.3, 0.2]), Finding::Alarm);
}

#[test]
fn a_gap_and_a_missing_model_give_unknown() {
    let reading = Reading {
        gap: "the spool was full".into(),
        images: vec![gearbox(9).slide(Wear::Normal)],
        ..Reading::default()
    };
    let [gap, slide] = verdicts(None, reading).try_into().unwrap();
    assert!(gap.verdict == Finding::Unknown && gap.reason.contains("spool"));
    assert!(slide.verdict == Finding::Unknown && slide.reason == NO_MODEL);
}

#[test]
fn training_compares_the_methods_keeps_the_better_and_reports_both() {
    let folder = photographed(6);
    let summary = train(&folder, "--layers 16,8 --batches 10").unwrap();
    let rows = ["commonest class", "dbn  ", "texture (kept)"];
    assert!(rows.iter().all(|row| summary.contains(row)), "{summary}");
    let page = fs::read_to_string(folder.path().join("model/report.html")).unwrap();
    let counts = ["Confusion", "Learning curve", "Map of"].map(|part| page.matches(part).count());
    assert_eq!(counts, [1, 2, 2]);
}

#[test]
fn score_gives_each_file_a_verdict_with_a_dbn_in_onnx_runtime() {
    takt_model::runtime::allow_download();
    let folder = photographed(3);
    train(&folder, "--method dbn --layers 16,8 --batches 10").unwrap();
    let inputs = Inputs {
        files: ["cutting0.png", "labels.csv"]
            .map(|file| folder.path().join(file))
            .into(),
        ..Inputs::default()
    };
    let (model, mut verdicts) = (folder.path().join("model"), Vec::new());
    Debris::judge(&model, &inputs, Judging {}, &mut |v| verdicts.push(v)).unwrap();
    assert!(model.join("dbn.onnx").exists());
    let probabilities = verdicts[0].details["probabilities"].as_object().unwrap();
    let total: f64 = probabilities.values().map(|p| p.as_f64().unwrap()).sum();
    assert!((total - 1.0).abs() < 1e-4);
    assert!(verdicts[1].reason.contains("not a PNG"));
}

#[test]
fn training_refuses_what_it_could_not_validate() {
    let folder = photographed(2);
    let refusal = |options| train(&folder, options).unwrap_err().to_string();
    assert!(refusal("--group sample").contains("too few groups"));
    assert!(refusal("--normal healthy").contains("none of the classes"));
}

#[test]
fn an_alarm_comes_with_its_image_and_a_good_slide_with_none() {
    let job = Debris::open(Settings::default(), Some(MODEL.clone())).unwrap();
    let (mut trial, mut gearbox) = (Trial::new(job, "1", Mode::Auto), gearbox(8));
    let shown = Wear::ALL.map(|wear| {
        let slide = gearbox.slide(wear);
        let reading = Reading {
            images: vec![slide.clone()],
            ..Reading::default()
        };
        let ruling = trial.reading(reading, Moment::fresh(0)).rulings.remove(0);
        let image = (ruling.evidence.values().next()).map(|it| image::decode(&it.image_png));
        let pixels = image.map(|image| image.unwrap().pixels);
        let alarm = ruling.verdicts[0].verdict == Finding::Alarm;
        assert!(pixels == alarm.then_some(slide.pixels), "{}", wear.name());
        alarm
    });
    assert!(shown.contains(&true) && shown.contains(&false));
}
