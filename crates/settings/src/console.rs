//! The `[console]` table.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Console {
    /// The file in which `takt user add` keeps logins and tokens, as hashes. A change takes effect
    /// within a second.
    pub users_file: PathBuf,
    /// Anybody who reaches the port may look, though not change anything. Otherwise that takes a
    /// login, unless the console listens on loopback.
    pub public: bool,
}

impl Default for Console {
    fn default() -> Self {
        Self {
            users_file: "users.toml".into(),
            public: false,
        }
    }
}
