//! The project's own commands. Each installs what it needs, and uses sudo where it needs root.

mod bench;
mod demo;
mod ebpf;
mod fuzz;
mod kernels;
mod package;
mod set_up;
mod shell;
mod test;

use std::{ffi::OsString, os::unix::process::CommandExt, path::PathBuf};

use anyhow::Result;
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
    /// Build a .deb and a tarball in dist/
    Package,
    /// Fuzz each parser
    Fuzz {
        /// For each target
        #[arg(long, default_value_t = 180)]
        seconds: u32,
    },
    /// Rebuild the committed eBPF object
    BuildEbpf,
    /// The part of a task that runs as root
    #[command(subcommand, hide = true)]
    AsRoot(RootTask),
}

#[derive(clap::Subcommand)]
enum RootTask {
    Demo,
    Bench(bench::Options),
}

fn release_binary() -> Result<PathBuf> {
    shell::run(shell::cargo().args(["build", "--locked", "--release", "--package", "bot-filter"]))?;
    Ok(shell::target_folder()?.join("release/bot-filter"))
}

/// Runs this program again as root, with the release build as the binary under test.
fn as_root(path: Option<OsString>, arguments: impl IntoIterator<Item = OsString>) -> Result<()> {
    let mut task = shell::privileged(std::env::current_exe()?);
    task.env("LAB_BINARY", release_binary()?).envs(path.map(|path| ("LAB_PATH", path)));
    shell::run(task.arg("as-root").args(arguments))
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Run { options } if options.is_empty() => {
            set_up::packages(set_up::DEMO)?;
            as_root(None, ["demo".into()])
        }
        Task::Run { options } => {
            let binary = release_binary()?;
            Err(shell::privileged(binary).arg("run").args(options).exec().into())
        }
        Task::Test(options) => test::run_all(&options),
        Task::Bench(_) => {
            set_up::packages(&[set_up::DEMO, set_up::TESTS, set_up::BENCH].concat())?;
            ebpf::build()?;
            as_root(Some(set_up::path_with_traefik()?), std::env::args_os().skip(1))
        }
        Task::Package => package::build(&release_binary()?).map(drop),
        Task::Fuzz { seconds } => fuzz::run(seconds),
        Task::BuildEbpf => ebpf::commit(),
        Task::AsRoot(RootTask::Demo) => {
            demo::run();
            Ok(())
        }
        Task::AsRoot(RootTask::Bench(options)) => bench::run(&options),
    }
}
