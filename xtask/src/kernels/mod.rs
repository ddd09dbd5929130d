//! Runs the packet tests on other kernels, under QEMU's software emulation, with no network device.

mod debian;

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{
    arm64,
    shell::{self, output, run},
};

const SERIES: [&str; 2] = ["6.1", "6.12"];
/// These guests do not hold the corpus.
const TESTS: &str = "packets:: model:: attach:: interfaces:: limit:: lifetime:: bans::bans_drop bans::a_short --skip corpus:: --skip a_large --skip only_new";

struct Machine {
    qemu: &'static str,
    console: &'static str,
}

/// QEMU 7.2's `cmpxchg16b` can corrupt the flags and crash the guest, so the CPU lacks it (`cx16`).
const X86_64: Machine =
    Machine { qemu: "qemu-system-x86_64 -cpu max,-cx16 -smp 1", console: "ttyS0" };
const ARM64: Machine = Machine {
    qemu: "qemu-system-aarch64 -machine virt -cpu neoverse-n1 -smp 2",
    console: "ttyAMA0",
};

pub struct Guest {
    machine: Machine,
    /// The folder that Debian's kernel package is unpacked in.
    kernel: PathBuf,
    /// The folder of the programs that the tests call, and their libraries.
    programs: PathBuf,
}

impl Guest {
    fn boot(&self, binary: &Path, suite: &Path, filter: Option<&str>) -> Result<()> {
        let work = tempfile::tempdir()?;
        run(Command::new("bash")
            .args(["-c", include_str!("initramfs.sh"), "initramfs"])
            .args([&self.kernel, &self.programs, binary, suite])
            .env("TESTS", filter.unwrap_or(TESTS))
            .current_dir(&work))?;
        let options = "-accel tcg -m 2048 -nic none -nographic -no-reboot -kernel vmlinuz -initrd initramfs -append";
        let mut qemu = Command::new("timeout");
        qemu.arg("1800").args(self.machine.qemu.split(' ')).args(options.split(' '));
        // On a busy machine an emulated timer fails the kernel's check at boot.
        qemu.arg(format!("console={} quiet panic=-1 no_timer_check", self.machine.console));
        let console = output(qemu.current_dir(&work).stdin(Stdio::null()))?;
        let console = console.split_once("Booted ").map_or(&*console, |(_, tests)| tests);
        println!("{console}");
        ensure!(
            console.contains("test result: ok.") && !console.contains(" 0 passed"),
            "the tests failed on {}",
            self.kernel.display()
        );
        Ok(())
    }
}

/// Returns the program that holds the tests of `tests/suite`.
fn build_suite(cargo_test: &mut Command) -> Result<PathBuf> {
    // With `echo` as the runner, cargo prints each test program's path instead of running it.
    let programs = output(cargo_test.args(["--config", r#"target."cfg(unix)".runner = "echo""#]))?;
    let suite = programs.lines().find(|path| path.contains("/deps/suite-"));
    Ok(suite.context("cargo built no suite")?.into())
}

pub fn fetch() -> Result<Vec<Guest>> {
    let programs = debian::programs("amd64")?;
    let guest = |series| {
        Ok(Guest { machine: X86_64, kernel: debian::kernel(series)?, programs: programs.clone() })
    };
    SERIES.into_iter().map(guest).collect()
}

pub fn test(guests: &[Guest], binary: &Path, filter: Option<&str>) -> Result<()> {
    let suite = &build_suite(shell::quick_cargo("test").arg("--tests"))?;
    eprintln!("Booting Linux {}", SERIES.join(" and "));
    std::thread::scope(|scope| {
        let boots: Vec<_> =
            guests.iter().map(|guest| scope.spawn(|| guest.boot(binary, suite, filter))).collect();
        boots.into_iter().try_for_each(|boot| boot.join().expect("booting does not panic"))
    })
}

pub fn test_arm64(filter: Option<&str>) -> Result<()> {
    let guest = Guest {
        machine: ARM64,
        kernel: debian::arm64_kernel()?,
        programs: debian::programs("arm64")?,
    };
    let suite = build_suite(arm64::cargo("test")?.args(["--test", "suite"]))?;
    let binary = arm64::release_binary()?;
    eprintln!("Booting Linux on arm64");
    guest.boot(&binary, &suite, filter)
}
