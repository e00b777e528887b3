//! The material check: is there too much of one element in this alloy?
//!
//! A spectrum is put on its energy axis, fitted, and turned into wt% with an uncertainty. A piece is
//! released only when it is the alloy that training saw, and surely below the limit.

mod assay;
mod axis;
mod check;
mod curve;
mod evidence;
mod files;
mod fit;
mod job;
mod judge;
mod lines;
mod model;
mod nnls;
mod record;
mod response;
mod rule;
mod sample;
mod settings;
mod standards;
#[cfg(test)]
mod tests;
mod train;
mod windows;

use std::path::{Path, PathBuf};

pub use job::Element;
pub use judge::Judging;
pub use settings::Settings;
use takt_learn::{Failure, Inputs, Progress, Trainable};
use takt_wire::Verdict;
pub use train::Training;

impl Trainable for Element {
    type Training = Training;
    type Judging = Judging;

    fn train(options: Training, progress: &dyn Progress) -> Result<String, Failure> {
        train::train(&options, progress)
    }

    fn trained_on(options: &Training) -> Option<(PathBuf, Inputs, Judging)> {
        let (plot, rig) = (None, options.rig.clone());
        Some((
            options.out.clone(),
            Inputs::of_labels(&options.labels),
            Judging { plot, rig },
        ))
    }

    fn judge(
        model: &Path,
        inputs: &Inputs,
        options: Judging,
        emit: &mut dyn FnMut(Verdict),
    ) -> Result<(), Failure> {
        judge::judge(model, inputs, options, emit)
    }
}
