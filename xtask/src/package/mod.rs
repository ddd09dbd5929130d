//! Builds the packages in `dist/`. They all hold the same files, except the image.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};
use clap::ValueEnum;

use crate::{
    arm64,
    binaries::release_binary,
    set_up, shell,
    shell::{output, run},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args, Default)]
pub struct Options {
    /// Build only these [default: all]
    #[arg(value_name = "KIND")]
    kinds: Vec<Kind>,
    /// Cross-build for arm64, into dist/arm64/
    #[arg(long)]
    arm64: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Deb,
    Rpm,
    Tarball,
    Image,
}

impl Kind {
    /// The script runs among the files to pack, and may change them. `build_one` sets its variables.
    fn script(self) -> &'static str {
        match self {
            Self::Deb => include_str!("deb.sh"),
            Self::Rpm => include_str!("rpm.sh"),
            Self::Tarball => include_str!("tarball.sh"),
            Self::Image => include_str!("image.sh"),
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Deb => "deb",
            Self::Rpm => "rpm",
            Self::Tarball => "tar.gz",
            Self::Image => "image.tar",
        }
    }

    fn needs(self) -> &'static [set_up::Need] {
        match self {
            Self::Deb => set_up::DEB,
            Self::Rpm => set_up::RPM,
            Self::Tarball => &[],
            Self::Image => set_up::IMAGE,
        }
    }
}

/// A binary to pack, and the machine that it is for.
pub struct Packages {
    pub folder: PathBuf,
    binary: PathBuf,
    /// The name that Linux and rpm use.
    machine: &'static str,
    /// The C compiler, which knows where that machine's libraries are.
    compiler: &'static str,
}

impl Packages {
    pub fn path(&self, kind: Kind) -> PathBuf {
        self.folder.join(format!("bot-filter-{VERSION}-{}.{}", self.machine, kind.extension()))
    }

    /// The name that Debian and container engines use.
    fn architecture(&self) -> Result<&'static str> {
        Ok(match self.machine {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => bail!("there are no packages for {other}; use `cargo install`"),
        })
    }

    fn build_one(&self, kind: Kind, native_binary: &Path) -> Result<()> {
        let work = tempfile::tempdir()?;
        let root = work.path().join("root");
        lay_out(&root, &self.binary, native_binary)?;
        run(Command::new("bash")
            .args(["-euo", "pipefail", "-c", kind.script()])
            .current_dir(root)
            .env("SOURCE", shell::workspace())
            .env("VERSION", VERSION)
            .env("MACHINE", self.machine)
            .env("ARCHITECTURE", self.architecture()?)
            .env("COMPILER", self.compiler)
            .env("PACKAGE", self.path(kind)))?;
        println!("{}", self.path(kind).display());
        Ok(())
    }

    /// An older version's file would match the manual's `bot-filter-*.deb` too.
    fn remove_old(&self, kind: Kind) -> Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with("bot-filter-") && name.ends_with(kind.extension()) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

pub fn build(options: &Options) -> Result<Packages> {
    let kinds = if options.kinds.is_empty() { Kind::value_variants() } else { &options.kinds };
    let needs: Vec<_> = kinds.iter().flat_map(|kind| kind.needs()).copied().collect();
    set_up::packages(&needs)?;
    let (native_binary, dist) = (release_binary()?, shell::workspace().join("dist"));
    let packages = if options.arm64 {
        Packages {
            folder: dist.join("arm64"),
            binary: arm64::release_binary()?,
            machine: "aarch64",
            compiler: arm64::COMPILER,
        }
    } else {
        let binary = native_binary.clone();
        Packages { folder: dist, binary, machine: env::consts::ARCH, compiler: "cc" }
    };
    fs::create_dir_all(&packages.folder)?;
    for kind in kinds {
        packages.remove_old(*kind)?;
        packages.build_one(*kind, &native_binary)?;
    }
    let checksums = "sha256sum bot-filter-* > SHA256SUMS";
    run(Command::new("sh").args(["-c", checksums]).current_dir(&packages.folder))?;
    Ok(packages)
}

/// Puts each file where it is installed. `native_binary` prints the man page and the completions.
fn lay_out(root: &Path, binary: &Path, native_binary: &Path) -> Result<()> {
    let place = |path: &str| -> Result<PathBuf> {
        let path = root.join(path);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        Ok(path)
    };
    fs::copy(binary, place("usr/bin/bot-filter")?)?;
    for (file, folder) in [
        ("bot-filter.service", "usr/lib/systemd/system"),
        ("config.toml", "etc/bot-filter"),
        ("alerts.yml", "usr/share/bot-filter"),
        ("dashboard.json", "usr/share/bot-filter"),
    ] {
        let source = shell::workspace().join("packaging").join(file);
        fs::copy(source, place(&format!("{folder}/{file}"))?)?;
    }
    run(Command::new("cp")
        .current_dir(shell::workspace())
        .args(["-r", "README.md", "CHANGELOG.md", "docs", "LICENSE-APACHE", "LICENSE-MIT"])
        .arg(place("usr/share/doc/bot-filter/docs")?.with_file_name("")))?;
    for (document, path) in [
        ("man", "man/man1/bot-filter.1"),
        ("bash", "bash-completion/completions/bot-filter"),
        ("zsh", "zsh/vendor-completions/_bot-filter"),
        ("fish", "fish/vendor_completions.d/bot-filter.fish"),
    ] {
        let text = output(Command::new(native_binary).args(["generate", document]))?;
        fs::write(place(&format!("usr/share/{path}"))?, text + "\n")?;
    }
    run(Command::new("gzip")
        .args(["-9", "--no-name"])
        .arg(place("usr/share/man/man1/bot-filter.1")?))?;
    // The modes must not depend on the builder's umask.
    run(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(root))
}
