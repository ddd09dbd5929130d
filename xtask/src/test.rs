//! Lints, then every test.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{
    ebpf, set_up,
    shell::{self, cargo, run},
};

#[derive(clap::Args)]
pub struct Options {
    /// Also run the tests on a folder of real lists, logs and captures
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// Also run the packet tests on Debian's 6.1 and 6.12 kernels, under QEMU
    #[arg(long)]
    kernels: bool,
    /// Run only the tests whose names hold this, and no lints
    filter: Option<String>,
}

fn lint() -> Result<()> {
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo().args("clippy --locked --workspace --all-targets -- --deny warnings".split(' ')))?;
    run(ebpf::cargo("clippy")?.args(["--", "--deny", "warnings"]))?;
    ebpf::check()
}

pub fn run_all(options: &Options) -> Result<()> {
    set_up::packages(&[set_up::DEMO, set_up::TESTS, set_up::FUZZ].concat())?;
    if options.filter.is_none() {
        lint()?;
    }
    let release = crate::release_binary()?;
    let mut tests = cargo();
    tests.env("LAB_PACKAGE", crate::package::build(&release)?);
    tests.args(["test", "--locked", "--no-fail-fast", "--tests"]);
    if !shell::is_root() {
        tests.args(["--config", r#"target."cfg(unix)".runner = ["sudo", "--preserve-env"]"#]);
    }
    // Most tests wait on the network, so more of them run at once than there are cores.
    tests.args(["--", "--include-ignored", "--test-threads=4"]).args(&options.filter);
    if set_up::can_get_traefik() {
        tests.env("LAB_PATH", set_up::path_with_traefik()?);
    } else {
        eprintln!(
            "Skipping the tests in `proxies::traefik`, which need traefik, or micromamba to fetch \
             it"
        );
        tests.args(["--skip", "proxies::traefik"]);
    }
    if let Some(corpus) = &options.corpus {
        tests.env(
            "LAB_CORPUS",
            corpus.canonicalize().with_context(|| corpus.display().to_string())?,
        );
    } else {
        eprintln!("Skipping the tests in `corpus` modules, which need --corpus DIR");
        tests.args(["--skip", "corpus::"]);
    }
    run(&mut tests)?;
    if options.kernels {
        crate::kernels::test(&release, options.filter.as_deref())?;
    }
    Ok(())
}
