//! Runs the packet tests on Debian's older kernels, under QEMU's software emulation, with no network device.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    set_up,
    shell::{self, output, run},
};

const SERIES: [&str; 2] = ["6.1", "6.12"];
const TESTS: &str = "packets:: model:: attach:: limit:: lifetime:: bans::bans_drop bans::a_short --skip corpus:: --skip a_large --skip only_new";
const PROGRAMS: [&str; 5] = ["ip", "nft", "ethtool", "setpriv", "bash"];

/// Returns the unpacked package.
fn kernel(series: &str) -> Result<PathBuf> {
    let folder = shell::tools_folder()?.join(format!("linux-{series}"));
    if folder.join("boot").exists() {
        return Ok(folder);
    }
    run(shell::privileged("apt-get").args(["update", "-qq"]))?;
    let newest = format!(
        "apt-cache search --names-only '^linux-image-{series}[.][0-9].*-cloud-amd64$' | cut -d' ' -f1 | sort -V | tail -1"
    );
    let package = output(Command::new("sh").args(["-c", &newest]))?;
    ensure!(
        !package.is_empty(),
        "apt has no Debian {series} cloud kernel; --kernels needs Debian 12 on x86-64"
    );
    eprintln!("Unpacking {package} into {}", folder.display());
    let download = tempfile::tempdir_in(shell::tools_folder()?)?;
    let unpack = format!("apt-get download -qq {package} && dpkg-deb --extract *.deb root");
    run(Command::new("sh").args(["-c", &unpack]).current_dir(&download))?;
    fs::rename(download.path().join("root"), &folder)?;
    Ok(folder)
}

fn boot(kernel: &Path, binary: &Path, suite: &Path, tests: &str) -> Result<()> {
    let work = tempfile::tempdir()?;
    let programs = PROGRAMS
        .map(|name| shell::find(name).context(name))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let mut pack = Command::new("bash");
    pack.args(["-c", include_str!("initramfs.sh"), "initramfs"])
        .args([kernel, binary, suite, &lab::xdp_filter()])
        .args(programs);
    run(pack.env("TESTS", tests).current_dir(&work))?;
    let options = "-accel tcg -cpu max -smp 1 -m 2048 -nic none -nographic -no-reboot -kernel vmlinuz -initrd initramfs -append";
    let mut qemu = Command::new("timeout");
    qemu.args(["1800", "qemu-system-x86_64"])
        .args(options.split(' '))
        .arg("console=ttyS0 quiet panic=-1")
        .current_dir(&work);
    let console = output(qemu.stdin(std::process::Stdio::null()))?;
    let console = console.split_once("Booted ").map_or(&*console, |(_, tests)| tests);
    println!("{console}");
    ensure!(
        console.contains("test result: ok.") && !console.contains(" 0 passed"),
        "the tests failed on {}",
        kernel.display()
    );
    Ok(())
}

pub fn test(binary: &Path, filter: Option<&str>) -> Result<()> {
    set_up::packages(&[
        ("qemu-system-x86_64", "qemu-system-x86"),
        ("busybox", "busybox-static"),
        ("cpio", "cpio"),
        ("xz", "xz-utils"),
    ])?;
    let built = output(
        shell::cargo().args("test --locked --no-run --tests --message-format json".split(' ')),
    )?;
    let mut messages =
        built.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let suite = messages
        .find(|message| message["target"]["name"] == "suite")
        .context("cargo built no suite")?;
    let suite = Path::new(suite["executable"].as_str().context("cargo built no suite")?);
    let kernels = SERIES.into_iter().map(kernel).collect::<Result<Vec<_>>>()?;
    eprintln!("Booting Linux {}", SERIES.join(" and "));
    std::thread::scope(|scope| {
        let boots: Vec<_> = kernels
            .iter()
            .map(|kernel| scope.spawn(|| boot(kernel, binary, suite, filter.unwrap_or(TESTS))))
            .collect();
        boots.into_iter().try_for_each(|boot| boot.join().expect("booting does not panic"))
    })
}
