//! The project's own commands. Each installs what it needs, and uses sudo where it needs root.

mod arm64;
#[path = "../../tests/bench/options.rs"]
mod bench;
mod binaries;
mod ebpf;
mod fuzz;
mod host;
mod kernels;
mod mutants;
mod package;
mod set_up;
mod shell;
mod test;

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::Result;
use binaries::{lab_program, release_binary};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build and run the daemon; with no arguments, show it at work on a private network
    Run {
        /// Options for `bot-filter run`, such as `--iface eth0`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Run rustfmt, clippy and every test
    Test(test::Options),
    /// Measure the filter beside its peers
    Bench(bench::Options),
    /// Build a .deb, an rpm, a tarball and a container image in dist/
    Package(package::Options),
    /// Fuzz each parser
    Fuzz {
        /// For each target
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
    /// Take safeguards out of a copy of the source, and show that the simulation notices
    Mutants,
    /// Rebuild the committed eBPF object
    BuildEbpf,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Run { options } if options.is_empty() => {
            set_up::packages(set_up::DEMO)?;
            // The demonstration needs no speed, and optimising would double its first build.
            shell::run(&mut lab_program("xtask", "demo")?)
        }
        Task::Run { options } => {
            let binary = release_binary()?;
            Err(shell::privileged(binary).arg("run").args(options).exec().into())
        }
        Task::Test(options) => test::run_all(&options),
        Task::Bench(_) => {
            set_up::packages(&[set_up::DEMO, set_up::TESTS, set_up::BENCH].concat())?;
            ebpf::build()?;
            shell::run(
                lab_program("release", "benchmarks")?
                    .env("LAB_PATH", set_up::path_with_traefik()?)
                    .env("LAB_SIGNER", set_up::python_signer()?)
                    .env("LAB_BENCH_OBJECT", ebpf::object("bench")?)
                    .args(std::env::args_os().skip(2)),
            )
        }
        Task::Package(options) => package::build(&options).map(drop),
        Task::Fuzz { seconds } => fuzz::run(seconds),
        Task::Mutants => mutants::run(),
        Task::BuildEbpf => ebpf::commit(),
    }
}
