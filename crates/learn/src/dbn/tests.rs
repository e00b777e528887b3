use rand_distr::StandardNormal;

use super::pretrain::Machine;
use super::*;
use crate::classes::likeliest;

const INPUTS: usize = 24;

/// A noisy wave in any phase, whose class is its frequency. No linear rule tells them apart.
struct Waves;

impl Examples for Waves {
    fn draw(&self, random: &mut ChaCha8Rng, input: &mut [f32]) -> usize {
        let (class, phase) = (random.random_range(0..3), random.random_range(0.0..6.3));
        for (at, value) in input.iter_mut().enumerate() {
            let wave = (phase + 0.5 * (class + 1) as f32 * at as f32).sin();
            *value = 1.3 * wave + 0.4 * random.sample::<f32, _>(StandardNormal);
        }
        class
    }
}

fn waves(count: usize) -> Labelled {
    let (mut inputs, mut random) = (vec![0.0; count * INPUTS], ChaCha8Rng::seed_from_u64(9));
    let draw = |input| Waves.draw(&mut random, input);
    let classes = inputs.chunks_mut(INPUTS).map(draw).collect();
    Labelled { inputs, classes }
}

fn trained(pretrain_batches: usize, tune_batches: usize) -> Dbn {
    let recipe = Recipe {
        inputs: INPUTS,
        hidden: vec![32, 16],
        classes: 3,
        dropout: 0.2,
        batch: 32,
        pretrain_batches,
        pretrain_rate: 0.1,
        tune_batches,
        tune_rate: 0.01,
        seed: 1,
    };
    Dbn::train(&recipe, &Waves, &waves(60), "", &())
}

#[test]
fn it_learns_what_no_linear_rule_can_with_or_without_pretraining() {
    let fresh = waves(200);
    for network in [trained(0, 150), trained(40, 150)] {
        let found = network
            .logits(&fresh.inputs)
            .into_iter()
            .zip(&fresh.classes);
        let right = found.filter(|(logits, class)| likeliest(logits) == **class);
        assert!(right.count() >= 194);
        let [first, .., last] = network.losses[..] else {
            panic!("the curve has many points");
        };
        assert!(last.batches == 150 && last.held_out < first.held_out);
    }
}

#[test]
fn contrastive_divergence_learns_to_reconstruct_and_stays_finite_in_a_wide_layer() {
    let seen = Batch::from_vec(INPUTS, 32, waves(32).inputs);
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let mut machine = Machine::new(INPUTS, 200, true, &mut random);
    let error = |machine: &Machine| {
        (machine.reconstruct(&machine.layer.rectified(&seen)) - &seen).norm() / seen.norm()
    };
    assert!(error(&machine) > 1.0);
    for done in 0..60 {
        machine.step(&seen, 0.1, 1.0 - done as f32 / 60.0, &mut random);
    }
    assert!(error(&machine) < 0.6, "{}", error(&machine));
}

#[test]
fn the_same_recipe_gives_the_same_network() {
    assert_eq!(trained(3, 3), trained(3, 3));
}

#[test]
fn onnx_runtime_gives_the_logits_of_the_trainer() {
    let (network, fresh) = (trained(5, 20), waves(7));
    takt_model::runtime::allow_download();
    let exported = takt_model::Network::load(&network.to_onnx()).unwrap();
    let theirs = exported.run(&fresh.inputs).unwrap();
    let ours = network.logits(&fresh.inputs).concat();
    assert_eq!(theirs.len(), ours.len());
    assert!((theirs.iter().zip(ours)).all(|(a, b)| (f64::from(*a) - b).abs() < 1e-4));
}
