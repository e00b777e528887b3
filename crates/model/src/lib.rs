//! Model folders, and the networks in them.

mod draft;
mod folder;
mod manifest;
mod network;
mod presets;
pub mod runtime;

pub use draft::Draft;
pub use folder::Folder;
pub use manifest::{INPUTS, NAME as MANIFEST, REPORT};
pub use network::Network;

use std::fmt::Display;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Folder { path: PathBuf, cause: String },
    #[error("{0}")]
    Runtime(String),
    #[error("the network cannot be run: {0}")]
    Network(String),
}

impl Error {
    fn at(path: &Path, cause: impl Display) -> Self {
        Self::Folder {
            path: path.into(),
            cause: cause.to_string(),
        }
    }
}
