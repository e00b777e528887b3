//! `takt sql`: becomes `takt-sql`, which alone has DataFusion inside.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::bail;

const PROGRAM: &str = "takt-sql";

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// A query and its options, which `takt sql --help` and sql.md list
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let beside = std::env::current_exe()?.with_file_name(PROGRAM);
    let program = if beside.is_file() {
        beside
    } else {
        PROGRAM.into()
    };
    let error = Command::new(&program).args(&options.arguments).exec();
    if error.kind() == ErrorKind::NotFound {
        bail!(
            "{PROGRAM} is neither beside takt nor on the PATH. The release archive and the image \
             have it; from the source, build it with `cargo build --release -p {PROGRAM}`"
        );
    }
    bail!("{}: {error}", program.display())
}
