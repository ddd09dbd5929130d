//! Builds a .deb and a tarball of the same files, in `dist/`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    set_up,
    shell::{self, output, run},
};

/// Returns the .deb.
pub fn build(binary: &Path) -> Result<PathBuf> {
    set_up::packages(&[("dpkg-shlibdeps", "dpkg-dev")])?;
    let (source, dist) = (shell::workspace(), shell::workspace().join("dist"));
    let root = dist.join("root");
    if root.exists() {
        fs::remove_dir_all(&root)?;
    }
    let place = |path: &str| -> Result<PathBuf> {
        let path = root.join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        Ok(path)
    };
    fs::copy(binary, place("usr/bin/bot-filter")?)?;
    fs::copy(
        source.join("packaging/bot-filter.service"),
        place("usr/lib/systemd/system/bot-filter.service")?,
    )?;
    fs::copy(source.join("packaging/config.toml"), place("etc/bot-filter/config.toml")?)?;
    fs::copy(source.join("packaging/alerts.yml"), place("usr/share/bot-filter/alerts.yml")?)?;
    run(Command::new("cp")
        .current_dir(source)
        .args(["-r", "README.md", "docs", "LICENSE-APACHE", "LICENSE-MIT"])
        .arg(place("usr/share/doc/bot-filter/docs")?.with_file_name("")))?;
    for (document, path) in [
        ("man", "man/man1/bot-filter.1"),
        ("bash", "bash-completion/completions/bot-filter"),
        ("zsh", "zsh/vendor-completions/_bot-filter"),
        ("fish", "fish/vendor_completions.d/bot-filter.fish"),
    ] {
        fs::write(
            place(&format!("usr/share/{path}"))?,
            output(Command::new(binary).args(["generate", document]))? + "\n",
        )?;
    }

    let name = format!("bot-filter-{}-{}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let (tarball, deb) = (dist.join(format!("{name}.tar.gz")), dist.join(format!("{name}.deb")));
    run(Command::new("tar")
        .current_dir(&root)
        .args(["--owner=0", "--group=0", "--sort=name", "-czf"])
        .arg(&tarball)
        .args(["etc", "usr"]))?;
    let mut cargo_deb = Command::new(set_up::cargo_tool("cargo-deb", "3.8.0")?.join("cargo-deb"));
    run(cargo_deb
        .current_dir(source)
        .args("--package bot-filter --no-build --no-strip --fast --output".split(' '))
        .arg(&deb))?;
    println!("{}", tarball.display());
    fs::remove_dir_all(root)?;
    Ok(deb)
}
