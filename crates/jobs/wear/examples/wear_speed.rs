//! How many machines one core can follow: `wear_speed MODEL RECORDING RATE_HZ`.
//!
//! 200 machines each send the recording over and over, in readings of 0.1 s. The time covers
//! decoding those readings and all three steps, and no broker.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use takt_formats::{Recording, Timing};
use takt_learn::Failure;
use takt_pipeline::{Job, Trial};
use takt_wear::{Settings, Wear};
use takt_wire::{Message, Mode, Moment, Reading, time};

const MACHINES: usize = 200;
const ROUNDS: i64 = 5;

fn main() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, recording, rate] = &arguments[..] else {
        return Err("give a model, a recording and its rate".into());
    };
    let (model, rate) = (Arc::new(Wear::load(Path::new(model))?), rate.parse()?);
    let timing = Timing {
        rate: Some(rate),
        ..Timing::default()
    };
    let mut samples = Recording::read(Path::new(recording), &timing)?.samples;
    let (rows, each) = (samples.rows(), (rate / 10.0) as usize);
    let length_s = rows as f64 / rate;
    let mut messages = Vec::new();
    for _ in 0..ROUNDS {
        for start in (0..rows).step_by(each) {
            let reading = Reading::from(samples.slice(start..rows.min(start + each)));
            messages.push(reading.encode_to_vec());
        }
        (samples.time_ns.iter_mut()).for_each(|time_ns| *time_ns += time::from_seconds(length_s));
    }
    let mut machines = Vec::new();
    for _ in 0..MACHINES {
        let job = Wear::open(Settings::default(), Some(model.clone())).map_err(|m| m.join("; "))?;
        machines.push(Trial::new(job, "", Mode::Advisory));
    }

    let (started, mut estimates) = (Instant::now(), 0);
    for message in &messages {
        for machine in &mut machines {
            let decision = machine.reading(Reading::decode(&message[..])?, Moment::fresh(0));
            let verdicts = decision.rulings.iter().flat_map(|ruling| &ruling.verdicts);
            estimates += verdicts.filter(|verdict| verdict.value.is_some()).count();
        }
    }
    let signal_s = MACHINES as f64 * ROUNDS as f64 * length_s;
    let machines = signal_s / started.elapsed().as_secs_f64();
    println!(
        "{}",
        serde_json::json!({"machines": machines, "estimates": estimates})
    );
    Ok(())
}
