//! Fills a plant's archive with a simulated lathe's inputs and their results, in virtual time.
//!
//! `lathe_archive plant.toml SECONDS`. The asset is `lathe1`, and each sample is an input.

use std::sync::Arc;

use takt_archive::{Archive, Recorder};
use takt_pipeline::Asset;
use takt_simulator::Machine;
use takt_simulator::lathe::{Lathe, PERIOD_NS, Scenario};
use takt_wire::input::Body;
use takt_wire::notice::Kind;
use takt_wire::{Delivery, Input, Message, Moment, Notice, Tick, time};

const ASSET: &str = "lathe1";
const START_NS: i64 = 1_798_761_600 * time::SECOND;
const FILE_BYTES: usize = 32 << 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, config, seconds] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a settings file and the seconds".into());
    };
    let (plant, library) = takt_stage::load_plant(config.as_ref())?;
    let archive = Archive::open(&plant.archive.store)?;
    archive.prepare()?;
    let mut lathe = Lathe::new(Scenario::default(), START_NS);
    let mut asset = Asset::new(ASSET, Arc::new(library));
    let (mut inputs, mut results) = (Recorder::default(), Recorder::default());
    let (mut offset, mut verdicts) = (0, 0);
    let end_ns = START_NS + seconds.parse::<i64>()? * time::SECOND;
    for now_ns in (START_NS..=end_ns).step_by(PERIOD_NS as usize) {
        let every = |seconds: i64| now_ns % (seconds * time::SECOND) == 0;
        let setup = every(10).then(|| Kind::Setup(plant.assets[ASSET].setup.clone()));
        let tick = every(1).then(|| Kind::Tick(Tick::default()));
        let notices = [setup, tick].into_iter().flatten();
        let delivery = Delivery {
            reading: Some(lathe.advance(now_ns)),
            ..Delivery::default()
        };
        let notices = notices.map(|kind| Body::Notice(Notice { kind: Some(kind) }));
        for body in notices.chain([Body::Delivery(delivery)]) {
            let input = Input {
                moment: Some(Moment::fresh(now_ns)),
                body: Some(body),
            };
            inputs.input(ASSET, offset, &input.encode_to_vec())?;
            if let Some(decision) = asset.chain(offset, input) {
                verdicts += decision.verdicts().count();
                results.decision(ASSET, &decision);
            }
            offset += 1;
        }
        if inputs.bytes() > FILE_BYTES || now_ns == end_ns {
            archive.write(&inputs.take())?;
            archive.write(&results.take())?;
        }
    }
    println!(
        "{}",
        serde_json::json!({"inputs": offset, "verdicts": verdicts})
    );
    Ok(())
}
