//! Builds the kernel programs, the same to the byte in any checkout.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{set_up, shell};

const COMMITTED: &str = "bot-filter/bpf/filter.o";

pub fn cargo(subcommand: &str) -> Result<Command> {
    let linker = set_up::cargo_tool("bpf-linker", "0.10.4")?.join("bpf-linker");
    let source = set_up::rust_source()?;
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut flags = vec![format!("-Clinker={}", linker.display()), "-Ctarget-cpu=v3".into()];
    let registries =
        cargo_home.iter().flat_map(|home| home.join("registry/src").read_dir()).flatten().flatten();
    let folders = registries.map(|registry| (registry.path(), "crates"));
    for (folder, name) in
        [(shell::workspace().into(), "."), (source.clone(), "library")].into_iter().chain(folders)
    {
        flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
    }
    let mut cargo = shell::cargo();
    cargo
        .arg(subcommand)
        .args("--locked --package bot-filter-ebpf --features bpf --profile ebpf".split(' '))
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core", "--target-dir"])
        .arg(shell::target_folder()?.join("bpf"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(cargo)
}

/// `name` is `filter` or `bench`.
pub fn object(name: &str) -> Result<PathBuf> {
    Ok(shell::target_folder()?.join("bpf/bpfel-unknown-none/ebpf").join(name))
}

pub fn build() -> Result<()> {
    shell::run(&mut cargo("build")?)
}

fn committed() -> PathBuf {
    shell::workspace().join(Path::new(COMMITTED))
}

pub fn commit() -> Result<()> {
    build()?;
    Ok(fs::write(committed(), fs::read(object("filter")?)?)?)
}

pub fn check() -> Result<()> {
    build()?;
    let same = fs::read(object("filter")?)? == fs::read(committed())?;
    ensure!(same, "{COMMITTED} is not what its source builds; run `cargo xtask build-ebpf`");
    Ok(())
}
