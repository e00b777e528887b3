//! Trains or runs a network on data from `tests/bench/networks.py`, and prints how long that took.
//!
//!     network_speed lstm FOLDER STEPS FEATURES HIDDEN EPOCHS
//!     network_speed dbn FOLDER CLASSES PRETRAIN_BATCHES TUNE_BATCHES INPUTS UNITS...
//!     network_speed run FOLDER EXAMPLES_A_CALL VALUES_AN_EXAMPLE
//!
//! The folder has `inputs` and `targets` in 32-bit floats. Training writes `network.onnx` there, and
//! running it `outputs`.

use std::fs;
use std::path::Path;
use std::time::Instant;

use takt_learn::Failure;
use takt_learn::dbn::{Dbn, Labelled, Recipe};
use takt_learn::lstm::{Design, Examples, Lstm, Targets};
use takt_learn::training::Schedule;
use takt_model::Network;

fn floats(file: &Path) -> Result<Vec<f32>, Failure> {
    let bytes = fs::read(file)?;
    Ok(bytes
        .as_chunks()
        .0
        .iter()
        .map(|it| f32::from_le_bytes(*it))
        .collect())
}

fn main() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [work, folder, sizes @ ..] = &arguments[..] else {
        return Err("see the head of network_speed.rs".into());
    };
    let sizes: Vec<usize> = sizes
        .iter()
        .map(|it| it.parse())
        .collect::<Result<_, _>>()?;
    let (folder, onnx) = (Path::new(folder), Path::new(folder).join("network.onnx"));
    let inputs = floats(&folder.join("inputs"))?;
    let seconds;
    match (work.as_str(), &sizes[..]) {
        ("lstm", &[steps, features, hidden, epochs]) => {
            let design = Design {
                steps,
                features,
                hidden,
                attention: false,
                outputs: 1,
            };
            let examples = Examples {
                sequences: &inputs,
                targets: Targets::Values(&floats(&folder.join("targets"))?),
            };
            let schedule = Schedule {
                epochs,
                ..Schedule::default()
            };
            let started = Instant::now();
            let lstm = Lstm::train(design, examples, None, &schedule, &())?;
            seconds = started.elapsed();
            fs::write(onnx, lstm.to_onnx()?)?;
        }
        (
            "dbn",
            &[
                classes,
                pretrain_batches,
                tune_batches,
                width,
                ref hidden @ ..,
            ],
        ) => {
            let targets = floats(&folder.join("targets"))?;
            let examples = Labelled {
                classes: targets.iter().map(|class| *class as usize).collect(),
                inputs,
            };
            let recipe = Recipe {
                inputs: width,
                hidden: hidden.into(),
                classes,
                dropout: 0.4,
                batch: 64,
                pretrain_batches,
                pretrain_rate: 0.1,
                tune_batches,
                tune_rate: 1e-4,
                seed: 0,
            };
            let started = Instant::now();
            let dbn = Dbn::train(&recipe, &examples, &Labelled::default(), "", &());
            seconds = started.elapsed();
            fs::write(onnx, dbn.to_onnx())?;
        }
        ("run", &[examples, values]) => {
            let network = Network::load(&fs::read(onnx)?)?;
            let pass = || -> Result<Vec<_>, _> {
                inputs
                    .chunks(examples * values)
                    .map(|some| network.run(some))
                    .collect()
            };
            pass()?;
            let started = Instant::now();
            let outputs = pass()?;
            seconds = started.elapsed();
            let bytes = outputs.iter().flatten().flat_map(|it| it.to_le_bytes());
            fs::write(folder.join("outputs"), bytes.collect::<Vec<_>>())?;
        }
        _ => return Err("see the head of network_speed.rs".into()),
    }
    println!("{}", seconds.as_secs_f64());
    Ok(())
}
