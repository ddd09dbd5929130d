//! Installs what a task needs and the machine lacks, and says so.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, find, privileged, run};

/// A program, and the Debian package that has it.
type Need = (&'static str, &'static str);

pub const DEMO: &[Need] = &[("ip", "iproute2")];
pub const TESTS: &[Need] = &[
    ("nft", "nftables"),
    ("nsd", "nsd"),
    ("redis-server", "redis-server"),
    ("openssl", "openssl"),
    ("promtool", "prometheus"),
    ("systemd-analyze", "systemd"),
    ("tmux", "tmux"),
    ("man", "man-db"),
    ("nginx", "nginx"),
    ("caddy", "caddy"),
    ("haproxy", "haproxy"),
    ("ethtool", "ethtool"),
    ("xdp-filter", "xdp-tools"),
    ("setpriv", "util-linux"),
    ("update-ca-certificates", "ca-certificates"),
];
pub const FUZZ: &[Need] = &[("c++", "g++")];
pub const BENCH: &[Need] = &[("goaccess", "goaccess"), ("wrk", "wrk")];

pub fn packages(needs: &[Need]) -> Result<()> {
    let missing: Vec<&str> = needs
        .iter()
        .filter(|(program, _)| find(program).is_none())
        .map(|(_, package)| *package)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(
        find("apt-get").is_some(),
        "install your distribution's equivalent of these Debian packages: {names}"
    );
    eprintln!("Installing with apt: {names}");
    run(privileged("apt-get").args(["update", "-qq"]))?;
    let install =
        "DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends";
    run(privileged("env").args(install.split(' ')).args(&missing))?;
    if Path::new("/run/systemd/system").exists() {
        // Debian starts the servers that it installs; the tests start their own.
        for server in missing.iter().filter(|package| SERVERS.contains(package)) {
            run(privileged("systemctl").args(["disable", "--now", server]))?;
        }
    }
    Ok(())
}

const SERVERS: [&str; 6] = ["nginx", "haproxy", "caddy", "nsd", "redis-server", "prometheus"];

/// Returns the folder that holds the crate's programs.
pub fn cargo_tool(name: &str, version: &str) -> Result<PathBuf> {
    let root = shell::tools_folder()?.join(format!("{name}-{version}"));
    if !root.join("bin").join(name).exists() {
        eprintln!("Installing {name} {version} into {}", root.display());
        run(shell::cargo()
            .args(["install", "--locked", &format!("{name}@{version}"), "--root"])
            .arg(&root))?;
    }
    Ok(root.join("bin"))
}

/// Returns the path of `file` within the installed package.
pub fn conda_package(name: &str, version: &str, file: &str) -> Result<PathBuf> {
    let root = shell::tools_folder()?.join(format!("{name}-{version}"));
    if !root.join(file).exists() {
        let micromamba = find("micromamba")
            .with_context(|| format!("install {name}, or micromamba to fetch it"))?;
        eprintln!("Installing conda-forge's {name} {version} into {}", root.display());
        let create = "create --yes --quiet --no-deps --channel conda-forge --prefix";
        run(Command::new(micromamba)
            .args(create.split(' '))
            .arg(&root)
            .arg(format!("{name}={version}")))?;
    }
    Ok(root.join(file))
}

/// Debian has no package of it.
pub fn can_get_traefik() -> bool {
    find("traefik").or_else(|| find("micromamba")).is_some()
}

pub fn path_with_traefik() -> Result<std::ffi::OsString> {
    let traefik =
        find("traefik").map_or_else(|| conda_package("traefik", "3.7.1", "bin/traefik"), Ok)?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths(std::env::split_paths(&path).chain(traefik.parent().map(Into::into)))?)
}

/// The standard library's source, from which `core` is built for the BPF target.
pub fn rust_source() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let own = Path::new(&shell::output(Command::new("rustc").args(["--print", "sysroot"]))?)
        .join(LIBRARY);
    let fetched = shell::tools_folder()?.join("rust-src-1.95.0");
    if !own.exists() && !fetched.exists() {
        eprintln!("Installing rust-src with rustup");
        // Where rustup cannot download, conda-forge has the same files.
        let _ = run(Command::new("rustup").args(["component", "add", "rust-src"]));
    }
    if own.exists() { Ok(own) } else { conda_package("rust-src", "1.95.0", LIBRARY) }
}
