//! Finds the commit that `rechunk --version` names.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let commit = packaged_commit().or_else(checked_out_commit);
    let commit = commit.as_deref().and_then(|hash| hash.get(..12)).unwrap_or("unknown commit");
    println!("cargo::rustc-env=RECHUNK_COMMIT={commit}");
}

/// `cargo package` leaves the commit in this file.
fn packaged_commit() -> Option<String> {
    let info = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    info.split('"').skip_while(|word| *word != "sha1").nth(2).map(str::to_owned)
}

fn checked_out_commit() -> Option<String> {
    // Sources unpacked inside some other repository must not claim its commit.
    if !Path::new(".git").exists() {
        return None;
    }
    for moves_with_head in ["HEAD", "logs/HEAD"] {
        let path = git(&["rev-parse", "--git-path", moves_with_head])?;
        if Path::new(&path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "HEAD"])
}

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
