//! How long a decoded image takes through all three steps: `debris_speed MODEL IMAGE`.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use takt_debris::{Debris, Settings};
use takt_learn::Failure;
use takt_pipeline::{Job, Trial};
use takt_wire::{Mode, Moment, Reading};

const ROUNDS: usize = 300;

fn main() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, image] = &arguments[..] else {
        return Err("give a model and an image".into());
    };
    let model = Arc::new(Debris::load(Path::new(model))?);
    let job = Debris::open(Settings::default(), Some(model)).map_err(|m| m.join("; "))?;
    let mut trial = Trial::new(job, "", Mode::Advisory);
    let reading = Reading {
        images: vec![takt_formats::image::read(Path::new(image))?],
        ..Reading::default()
    };
    let (mut times_ms, mut label) = (Vec::new(), None);
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let mut decision = trial.reading(reading.clone(), Moment::fresh(0));
        times_ms.push(1e3 * started.elapsed().as_secs_f64());
        label = decision.rulings.remove(0).verdicts.remove(0).label;
    }
    times_ms.sort_by(f64::total_cmp);
    println!(
        "{}",
        serde_json::json!({"median_ms": times_ms[ROUNDS / 2], "label": label})
    );
    Ok(())
}
