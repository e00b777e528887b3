//! A job's part in `takt train` and `takt score`.

use std::path::{Path, PathBuf};

use takt_formats::Timing;
use takt_pipeline::Job;
use takt_wire::Verdict;

/// Shown to the user as it is.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Told how far long work has come.
pub trait Progress: Sync {
    fn report(&self, work: &str, done: usize, total: usize);
}

/// For callers that show no progress.
impl Progress for () {
    fn report(&self, _: &str, _: usize, _: usize) {}
}

/// What `takt score` is to judge.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Inputs {
    /// The files to judge
    #[arg(value_name = "FILE", required_unless_present = "labels")]
    pub files: Vec<PathBuf>,
    /// A table whose `file` column names the files, relative to the table
    #[arg(long, value_name = "TABLE", conflicts_with = "files")]
    pub labels: Option<PathBuf>,
    #[command(flatten)]
    pub timing: Timing,
}

impl Inputs {
    pub fn of_labels(table: &Path) -> Self {
        Self {
            labels: Some(table.into()),
            ..Self::default()
        }
    }
}

pub trait Trainable: Job {
    /// The options of `takt train NAME`, `--out` included. Its doc comment is the command's help.
    type Training: clap::Args;
    /// Options of `takt score` that only this job has. No two jobs use one name.
    type Judging: clap::Args;

    /// Writes a model folder, and gives the summary to print.
    fn train(options: Self::Training, progress: &dyn Progress) -> Result<String, Failure>;

    /// The model's folder, and how to judge the files that it is trained on. `takt train` does
    /// that afterwards, to learn what [`Job::inputs`] are usually like.
    fn trained_on(_options: &Self::Training) -> Option<(PathBuf, Inputs, Self::Judging)> {
        None
    }

    /// Judges files with the live steps, and emits their verdicts in order.
    fn judge(
        model: &Path,
        inputs: &Inputs,
        options: Self::Judging,
        emit: &mut dyn FnMut(Verdict),
    ) -> Result<(), Failure>;
}
