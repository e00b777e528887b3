//! The job's promises, on simulated spectra.

mod commands;
mod live;
mod physics;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use clap::{Args, Command, FromArgMatches};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use takt_learn::{Failure, Trainable};
use takt_pipeline::Job;
use takt_simulator::analyser::{Analyser, Instrument, Steel, mca_file};
use takt_wire::Spectrum;

use crate::Element;
use crate::model::Model;

/// Trained once, on the default instrument, with a limit of 0.1 wt% Ti.
static MODEL: LazyLock<Arc<Model>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    write_standards(folder.path(), Analyser::standards(1, 40));
    train(folder.path(), "--element Ti --limit 0.1 --method fit").unwrap();
    Arc::new(Element::load(&folder.path().join("model")).unwrap())
});

fn random(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

fn measure(instrument: &Instrument, titanium_wt: f64, seed: u64) -> Spectrum {
    let mut random = random(seed);
    let steel = Steel::stainless(titanium_wt, &mut random);
    instrument.measure(Some(&steel), &mut random)
}

fn write_mca(folder: &Path, name: &str, spectrum: &Spectrum) -> PathBuf {
    fs::write(folder.join(name), mca_file(spectrum)).unwrap();
    folder.join(name)
}

fn write_standards(folder: &Path, standards: Vec<(Spectrum, f64)>) {
    let mut table = String::from("file,heat,wt\n");
    for (heat, (spectrum, wt)) in standards.iter().enumerate() {
        write_mca(folder, &format!("{heat}.mca"), spectrum);
        table += &format!("{heat}.mca,{heat},{wt}\n");
    }
    fs::write(folder.join("labels.csv"), table).unwrap();
}

/// Options as they are typed, with `@` for the folder.
fn options<T: Args + FromArgMatches>(folder: &Path, line: &str) -> T {
    let words = line
        .split_whitespace()
        .map(|word| word.replace('@', &folder.to_string_lossy()));
    let command = T::augment_args(Command::new("takt").no_binary_name(true));
    T::from_arg_matches(&command.try_get_matches_from(words).unwrap()).unwrap()
}

fn train(folder: &Path, more: &str) -> Result<String, Failure> {
    let line = format!("--out @/model --labels @/labels.csv --target wt --group heat {more}");
    Element::train(options(folder, &line), &())
}
