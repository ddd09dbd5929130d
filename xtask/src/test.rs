//! Lints, then every test.

use std::{
    path::{Path, PathBuf},
    thread,
    thread::ScopedJoinHandle,
};

use anyhow::{Context, Result};

use crate::{
    binaries::release_binary,
    ebpf, host, kernels, package, set_up, shell,
    shell::{cargo, quick_cargo, run},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("guests").args(["kernels", "host", "arm64"]).multiple(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Options {
    /// Also run the tests on a folder of real lists, logs and captures
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// Also run the packet tests on Debian's 6.1 and 6.12 kernels, under QEMU
    #[arg(long)]
    kernels: bool,
    /// Also install each package in a Debian guest with systemd, under QEMU, and check it there
    #[arg(long)]
    host: bool,
    /// Also cross-build for arm64, and run the packet tests on an arm64 kernel, under QEMU
    #[arg(long)]
    arm64: bool,
    /// Run only what --kernels, --host and --arm64 add, with no lints and no other tests
    #[arg(long, requires = "guests")]
    only: bool,
    /// Run only the tests whose names hold this, and no lints
    filter: Option<String>,
}

fn lint() -> Result<()> {
    run(quick_cargo("clippy").args("--workspace --all-targets -- --deny warnings".split(' ')))?;
    run(ebpf::cargo("clippy")?.args(["--", "--deny", "warnings"]))?;
    ebpf::check()
}

/// Installs everything in one call, as apt cannot run twice at once.
fn install_packages(options: &Options) -> Result<()> {
    let mut needs = [set_up::DEMO, set_up::TESTS, set_up::FUZZ].concat();
    needs.extend([set_up::DEB, set_up::RPM, set_up::IMAGE].concat());
    if options.host {
        needs.extend(set_up::HOST);
    }
    if options.kernels || options.arm64 {
        needs.extend(set_up::KERNELS);
    }
    if options.arm64 {
        needs.extend([set_up::ARM64, set_up::ARM64_KERNEL].concat());
    }
    set_up::packages(&needs)
}

fn join<T>(step: ScopedJoinHandle<Result<T>>) -> Result<T> {
    step.join().expect("a step does not panic")
}

/// Steps that leave a core idle run beside those that compile. The cargo tests and the kernels'
/// guests have the machine to themselves.
pub fn run_all(options: &Options) -> Result<()> {
    let filter = options.filter.as_deref();
    let should_lint = filter.is_none() && !options.only;
    if should_lint {
        run(cargo().args(["fmt", "--all", "--check"]))?;
    }
    install_packages(options)?;

    let (guest, kernels, release) = thread::scope(|scope| {
        // Both may update apt's lists, so they share a thread.
        let downloads = scope.spawn(|| {
            let kernels = options.kernels.then(kernels::fetch).transpose()?;
            Ok((options.host.then(host::guest::build).transpose()?, kernels))
        });
        let release = release_binary()?;
        let (guest, kernels) = join(downloads)?;
        anyhow::Ok((guest, kernels, release))
    })?;
    let packages = package::build(&package::Options::default())?;

    let inputs =
        host::Inputs { packages: &packages.folder, corpus: options.corpus.as_deref(), filter };
    let host_result = thread::scope(|scope| {
        let checks = guest.as_ref().map(|guest| scope.spawn(|| host::test(guest, &inputs)));
        if !options.only {
            join(scope.spawn(|| compile_in_background(should_lint)))?;
        }
        anyhow::Ok(checks.map_or(Ok(()), join))
    })?;

    // A failure in the guest does not hide what the other tests would say.
    if let Err(error) = &host_result {
        eprintln!("{error:#}");
    }
    if !options.only {
        run_cargo_tests(options, &release, &packages.path(package::Kind::Deb))?;
    }
    if let Some(kernels) = kernels {
        kernels::test(&kernels, &release, filter)?;
    }
    if options.arm64 {
        kernels::test_arm64(filter)?;
    }
    host_result
}

/// Lints and builds the tests with the time that the guest leaves over, so that its checks do not
/// time out. It needs a thread of its own, whose priority stays low.
fn compile_in_background(should_lint: bool) -> Result<()> {
    shell::lower_thread_priority()?;
    if should_lint {
        lint()?;
    }
    run(quick_cargo("test").args(["--no-run", "--tests"]))
}

fn run_cargo_tests(options: &Options, binary: &Path, package: &Path) -> Result<()> {
    let mut tests = quick_cargo("test");
    tests.env("LAB_BINARY", binary);
    tests.env("LAB_PACKAGE", package).env("LAB_SIGNER", set_up::python_signer()?);
    tests.args(["--no-fail-fast", "--tests"]);
    if !shell::is_root() {
        tests.args(["--config", r#"target."cfg(unix)".runner = ["sudo", "--preserve-env"]"#]);
    }
    // Most tests wait on the network, so more of them run at once than there are cores.
    tests.args(["--", "--include-ignored", "--test-threads=4"]).args(&options.filter);
    if set_up::can_get_traefik() {
        tests.env("LAB_PATH", set_up::path_with_traefik()?);
    } else {
        eprintln!(
            "Skipping the tests in `traefik` modules, which need traefik, or micromamba to fetch \
             it"
        );
        tests.args(["--skip", "::traefik"]);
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
    run(&mut tests)
}
