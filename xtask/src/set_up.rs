//! Installs what a task needs and the machine lacks, and says so.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, find, privileged, run};

/// A program or a file, and the Debian package that has it.
pub type Need = (&'static str, &'static str);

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
    ("/usr/lib/nginx/modules/ngx_http_lua_module.so", "libnginx-mod-http-lua"),
    ("luacheck", "lua-check"),
    ("curl", "curl"),
    ("apache2", "apache2"),
    ("/usr/share/lua/5.3/socket.lua", "lua-socket"),
    ("pip3", "python3-pip"),
    ("chromedriver", "chromium-driver"),
    ("/usr/lib/cgit/cgit.cgi", "cgit"),
    ("fcgiwrap", "fcgiwrap"),
    ("firefox-esr", "firefox-esr"),
    ("lynx", "lynx"),
    ("w3m", "w3m"),
    ("newsboat", "newsboat"),
    ("git", "git"),
    ("logrotate", "logrotate"),
    ("zstd", "zstd"),
    ("bzip2", "bzip2"),
    ("xz", "xz-utils"),
    ("php-fpm8.2", "php-fpm"),
    ("caddy", "caddy"),
    ("haproxy", "haproxy"),
    ("ethtool", "ethtool"),
    ("xdp-filter", "xdp-tools"),
    ("faketime", "faketime"),
    ("setpriv", "util-linux"),
    ("update-ca-certificates", "ca-certificates"),
];
pub const HOST: &[Need] = &[
    ("mmdebstrap", "mmdebstrap"),
    ("mke2fs", "e2fsprogs"),
    ("qemu-system-x86_64", "qemu-system-x86"),
];
pub const KERNELS: &[Need] = &[
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("mmdebstrap", "mmdebstrap"),
    ("cpio", "cpio"),
    ("xz", "xz-utils"),
];
pub const ARM64: &[Need] = &[
    ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
    ("/usr/aarch64-linux-gnu/include/stdio.h", "libc6-dev-arm64-cross"),
];
pub const ARM64_KERNEL: &[Need] = &[("qemu-system-aarch64", "qemu-system-arm")];
pub const DEB: &[Need] = &[("dpkg-deb", "dpkg"), ("readelf", "binutils")];
pub const RPM: &[Need] = &[("rpmbuild", "rpm")];
pub const IMAGE: &[Need] = &[
    ("buildah", "buildah"),
    ("newuidmap", "uidmap"),
    ("readelf", "binutils"),
    ("/etc/ssl/certs/ca-certificates.crt", "ca-certificates"),
];
pub const FUZZ: &[Need] = &[("c++", "g++")];
pub const BENCH: &[Need] =
    &[("goaccess", "goaccess"), ("wrk", "wrk"), ("fail2ban-server", "fail2ban")];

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

const SERVERS: [&str; 9] = [
    "fail2ban",
    "fcgiwrap",
    "nginx",
    "apache2",
    "haproxy",
    "caddy",
    "nsd",
    "redis-server",
    "prometheus",
];

/// Returns the folder that holds the crate's programs.
pub fn cargo_tool(name: &str, version: &str) -> Result<PathBuf> {
    let root = shell::tools_folder()?.join(format!("{name}-{version}"));
    if !root.join("bin").join(name).exists() {
        eprintln!("Installing {name} {version} into {}", root.display());
        // Optimising one of these tools takes far longer than all the work that it does here.
        run(shell::cargo()
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
            .env("CARGO_PROFILE_RELEASE_LTO", "off")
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

/// The folder of an independent signer of HTTP messages, for `PYTHONPATH`.
pub fn python_signer() -> Result<PathBuf> {
    let folder = shell::tools_folder()?.join("http-message-signatures-3.0.0");
    if !folder.join("http_message_signatures").exists() {
        eprintln!("Installing PyPI's http-message-signatures into {}", folder.display());
        let install = "-m pip install --quiet http-message-signatures==3.0.0 --target";
        run(Command::new("python3").args(install.split(' ')).arg(&folder))?;
    }
    Ok(folder)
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

/// The Debian mirror that this machine's apt uses.
pub fn debian_mirror() -> Result<String> {
    let known = || -> Result<Option<String>> {
        let query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"];
        Ok(shell::output(Command::new("apt-get").args(query))?.lines().next().map(String::from))
    };
    if let Some(mirror) = known()? {
        return Ok(mirror);
    }
    run(privileged("apt-get").args(["update", "-qq"]))?;
    known()?.context("apt has no Debian mirror; the guests need Debian 12 on x86-64")
}
