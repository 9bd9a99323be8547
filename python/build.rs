//! Puts the command where maturin takes it into the wheel from: maturin builds a module or a program, but never both.

use std::env;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names a command that is built already, which saves compiling everything a second time.
const BUILT: &str = "RECHUNK_BUILT_COMMAND";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_COMMAND").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-env-changed={BUILT}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let command = env::var_os(BUILT).map_or_else(|| build(&out.join("target")), |path| Ok(path.into()))?;
    println!("cargo::rerun-if-changed={}", command.display());
    let scripts = out.join(format!("rechunk-{}.data/scripts", env!("CARGO_PKG_VERSION")));
    fs::create_dir_all(&scripts)?;
    fs::copy(&command, scripts.join("rechunk")).map_err(|error| format!("{}: {error}", command.display()))?;
    Ok(())
}

/// The calling cargo has locked its own folder. Its linker and flags are in the environment.
fn build(folder: &Path) -> Result<PathBuf, Box<dyn Error>> {
    // Only cargo knows what the command depends on, and a file that does not exist has always changed.
    println!("cargo::rerun-if-changed=always");
    let target = env::var("TARGET")?;
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--release", "--manifest-path", "../Cargo.toml", "--bin", "rechunk"])
        .args(["--target", &target, "--target-dir"])
        .arg(folder)
        .env("CARGO_PROFILE_RELEASE_STRIP", "symbols")
        .status()?;
    if !status.success() {
        return Err(format!("building the command ended with {status}").into());
    }
    Ok(folder.join(target).join("release/rechunk"))
}
