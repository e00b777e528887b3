//! Why a file cannot be used, said to whoever must mend it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Shown as `path:line: cause`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub cause: String,
}

impl Error {
    pub fn new(path: &Path, cause: impl Display) -> Self {
        Self {
            path: path.into(),
            line: None,
            cause: cause.to_string(),
        }
    }

    pub fn at(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }
}

/// What is wrong with one cell of a column.
#[derive(Clone, Debug)]
pub(crate) struct Flaw {
    pub row: usize,
    pub cause: String,
}

/// A user's text for a message: quoted, short, and without control characters.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
