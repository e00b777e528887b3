//! Times the controller's steps in a closed loop, for the comparison with other solvers.
//!
//! It prints the problem, what each step was given, the moves, and the time of a step. The
//! disturbance jumps so that both the step limit and the value limits come to bind.

use std::hint::black_box;
use std::time::Instant;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use takt_control::{Mpc, Response, Situation};
use takt_learn::Failure;
use takt_pipeline::Limits;

const STEPS: usize = 600;
const ROUNDS: usize = 50;
/// The handle and the target are deviations from the brand's.
const LIMITS: Limits = Limits {
    min: -53.0,
    max: 57.0,
    max_step: 4.0,
};
const HANDLE: Response = Response {
    gain: 0.15,
    lag: 2.0,
    second_lag: 0.0,
    dead_time: 0,
    smoothing: 0.0,
};

fn memory() -> f64 {
    (-HANDLE.lag.recip()).exp()
}

/// The lag's state, the handle and the disturbance.
type State = (f64, f64, f64);

fn step(mpc: &Mpc, (lagged, present, disturbance): State) -> Result<f64, String> {
    let (memory, mut left) = (memory(), lagged - present);
    let ahead = |_| {
        left *= memory;
        HANDLE.gain * (present + left) + disturbance
    };
    let Limits { min, max, max_step } = LIMITS;
    let plan = mpc.plan(&Situation {
        forecast: &(0..mpc.horizon()).map(ahead).collect::<Vec<_>>(),
        aim: 0.0,
        present,
        limits: LIMITS,
        allowed: min.max(present - max_step)..=max.min(present + max_step),
    })?;
    Ok(plan.next)
}

fn main() -> Result<(), Failure> {
    let (horizon, move_weight) = (
        Mpc::default_horizon(&HANDLE),
        Mpc::default_move_weight(&HANDLE),
    );
    let mpc = Mpc::new(&HANDLE, horizon, move_weight).ok_or("the problem has no solution")?;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let (mut lagged, mut present, mut level) = (0.0, 0.0, 0.0);
    let (mut states, mut moves) = (Vec::new(), Vec::new());
    for count in 0..STEPS {
        if count % 40 == 0 {
            level = rng.random_range(-10.0..10.0);
        }
        let state = (lagged, present, level + rng.random_range(-0.2..0.2));
        present = step(&mpc, state)?;
        lagged = present + memory() * (lagged - present);
        states.push(state);
        moves.push(present);
    }
    let started = Instant::now();
    for state in states.iter().cycle().take(ROUNDS * STEPS) {
        black_box(step(&mpc, black_box(*state))?);
    }
    let line = serde_json::json!({
        "step_us": started.elapsed().as_secs_f64() * 1e6 / (ROUNDS * STEPS) as f64,
        "gain": HANDLE.gain,
        "memory": memory(),
        "horizon": horizon,
        "move_weight": move_weight,
        "limits": LIMITS,
        "states": states,
        "moves": moves,
    });
    println!("{line}");
    Ok(())
}
