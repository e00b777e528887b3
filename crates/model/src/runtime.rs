//! Finds ONNX Runtime, and installs it.
//!
//! Nothing is downloaded unless [`install`] or [`allow_download`] was called, and nothing is
//! installed unless its hash is the pinned one. The library's telemetry is off.

use std::env::consts::{ARCH, DLL_EXTENSION, OS};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use ort::environment::Environment;
use ort::logging::LogLevel;

use crate::Error;

const VERSION: &str = "1.32.0";
/// The library is the same in the wheels for every Python, so one wheel serves them all.
const WHEEL_PYTHON: &str = "3.12";

static MAY_DOWNLOAD: AtomicBool = AtomicBool::new(false);

/// Lets the first network that is loaded install ONNX Runtime, if it is missing.
pub fn allow_download() {
    MAY_DOWNLOAD.store(true, Ordering::Relaxed);
}

/// Installs ONNX Runtime unless there is a copy, checks that it loads, and gives its path.
pub fn install() -> Result<PathBuf, Error> {
    let library = find(true)?;
    environment()?;
    Ok(library)
}

pub(crate) fn environment() -> Result<&'static Environment, Error> {
    static LOADED: OnceLock<Environment> = OnceLock::new();
    static LOADING: Mutex<()> = Mutex::new(());

    let _turn = LOADING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(environment) = LOADED.get() {
        return Ok(environment);
    }
    let library = find(MAY_DOWNLOAD.load(Ordering::Relaxed))?;
    let unusable = |cause: String| Error::Runtime(format!("ONNX Runtime cannot be used: {cause}"));
    let builder = ort::init_from(library).map_err(|error| unusable(error.to_string()))?;
    let environment = builder.with_telemetry(false).build();
    let environment = environment.map_err(|error| unusable(error.to_string()))?;
    // Its errors come back as results, and are said once.
    environment.set_log_level(LogLevel::Fatal);
    Ok(LOADED.get_or_init(|| environment))
}

fn find(may_download: bool) -> Result<PathBuf, Error> {
    let name = format!("libonnxruntime.{DLL_EXTENSION}");
    let named = std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty());
    if let Some(path) = named.map(PathBuf::from) {
        let cause = format!("ORT_DYLIB_PATH names {}, which is no file", path.display());
        let file = fs::canonicalize(path).ok().filter(|path| path.is_file());
        return file.ok_or(Error::Runtime(cause));
    }
    let beside = std::env::current_exe().map(|program| program.with_file_name(&name));
    let own = dirs::data_dir().map(|data| data.join(format!("takt/onnxruntime-{VERSION}/{name}")));
    if let Some(library) = beside
        .into_iter()
        .chain(own.clone())
        .find(|path| path.is_file())
    {
        return Ok(library);
    }
    let elsewhere = format!("or set ORT_DYLIB_PATH to a copy of {name}");
    match own.filter(|_| may_download) {
        Some(library) => download(&library).map(|()| library).map_err(|error| {
            Error::Runtime(format!(
                "ONNX Runtime could not be installed: {error}\nMend that and run `takt setup`, {elsewhere}"
            ))
        }),
        None => Err(Error::Runtime(format!(
            "ONNX Runtime is not installed; run `takt setup`, {elsewhere}"
        ))),
    }
}

struct Wheel {
    platform: &'static str,
    sha256: &'static str,
    library: String,
}

impl Wheel {
    fn for_this_machine() -> io::Result<Self> {
        let (platform, sha256) = match (OS, ARCH) {
            ("linux", "x86_64") => (
                "manylinux_2_28_x86_64",
                "99e1074c4b2197accd5073052a465361be17b89c093b8ffb6e6bd8f986c52df8",
            ),
            ("linux", "aarch64") => (
                "manylinux_2_28_aarch64",
                "e36c187006e7a7c8b8d6d57f1a209dd63f52430dca6c282b177718ad6b841054",
            ),
            ("macos", "aarch64") => (
                "macosx_14_0_arm64",
                "d52510bbbcc880c13b826f7d75cdf33ac5cf0bb864d960000fc29ce73f0cb83e",
            ),
            _ => {
                return Err(io::Error::other(format!(
                    "Takt knows no build of it for {OS} on {ARCH}"
                )));
            }
        };
        let library = match OS {
            "macos" => format!("libonnxruntime.{VERSION}.dylib"),
            _ => format!("libonnxruntime.so.{VERSION}"),
        };
        Ok(Self {
            platform,
            sha256,
            library,
        })
    }

    /// Has pip check the wheel's hash, and unpack it into `work`.
    fn unpack(&self, work: &Path) -> io::Result<PathBuf> {
        let requirements = work.join("requirements.txt");
        let pinned = format!("onnxruntime=={VERSION} --hash=sha256:{}\n", self.sha256);
        fs::write(&requirements, pinned)?;
        let mut python = PathBuf::from("python3");
        if run(Command::new(&python).args(["-m", "pip", "--version"])).is_err() {
            // A Python without pip can often put one in a virtual environment.
            run(Command::new(&python)
                .args(["-m", "venv"])
                .arg(work.join("venv")))
            .map_err(|_| io::Error::other("it takes `python3` with pip"))?;
            python = work.join("venv/bin/python");
        }
        let target = work.join("wheel");
        run(Command::new(python)
            .args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--disable-pip-version-check",
            ])
            .args([
                "--require-hashes",
                "--no-deps",
                "--no-compile",
                "--only-binary=:all:",
            ])
            .args(["--implementation=cp", "--python-version", WHEEL_PYTHON])
            .args(["--platform", self.platform, "--requirement"])
            .arg(requirements)
            .arg("--target")
            .arg(&target)
            .envs([("PIP_USER", "0"), ("PIP_REQUIRE_VIRTUALENV", "0")]))?;
        Ok(target.join("onnxruntime"))
    }
}

/// Processes take turns, and the library appears last and whole.
fn download(library: &Path) -> io::Result<()> {
    let wheel = Wheel::for_this_machine()?;
    let folder = library.parent().expect("the library lies in a folder");
    let in_folder = |error| io::Error::other(format!("{}: {error}", folder.display()));
    fs::create_dir_all(folder).map_err(in_folder)?;
    let turn = File::create(folder.join(".lock")).map_err(in_folder)?;
    turn.lock()?;
    if library.is_file() {
        return Ok(());
    }
    eprintln!(
        "Installing ONNX Runtime {VERSION} with pip, once, into {}",
        folder.display()
    );
    let work = tempfile::tempdir_in(folder)?;
    let package = wheel.unpack(work.path())?;
    for notice in ["LICENSE", "ThirdPartyNotices.txt"] {
        fs::rename(package.join(notice), folder.join(notice))?;
    }
    let unpacked = package.join("capi").join(wheel.library);
    File::open(&unpacked)?.sync_all()?;
    fs::rename(unpacked, library)
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("pip says: {}", said.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Network;

    #[test]
    fn the_runtime_loads_and_refuses_what_is_no_network() {
        assert!(install().unwrap().is_file());
        assert!(matches!(Network::load(b"not onnx"), Err(Error::Network(_))));
    }
}
