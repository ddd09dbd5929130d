//! Builds the binary and the programs of `tests/`.

use std::{path::PathBuf, process::Command};

use anyhow::Result;

use crate::shell;

/// Builds the shipped binary, and returns it.
pub fn release_binary() -> Result<PathBuf> {
    build("release", &[])
}

/// Builds the binary and these programs of `tests/`, and returns the former.
///
/// One call with the same packages every time compiles each dependency once.
pub fn build(profile: &str, lab_programs: &[&str]) -> Result<PathBuf> {
    let mut cargo = shell::cargo();
    cargo.args(["build", "--locked", "--profile", profile, "--bin", "bot-filter"]);
    cargo.args(["--package", "bot-filter", "--package", "bot-filter-tests"]);
    for program in lab_programs {
        cargo.args(["--bin", program]);
    }
    shell::run(&mut cargo)?;
    Ok(shell::target_folder()?.join(profile).join("bot-filter"))
}

/// Builds a program of `tests/`, and returns the command that runs it as root.
pub fn lab_program(profile: &str, name: &str) -> Result<Command> {
    let binary = build(profile, &[name])?;
    let mut program = shell::privileged(binary.with_file_name(name));
    program.env("LAB_BINARY", binary);
    Ok(program)
}
