//! Boots a Debian guest with systemd under QEMU, where `tests/host` installs and checks the packages.

pub mod guest;

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, run};

const TIMEOUT_SECONDS: &str = "1800";
/// On a busy machine an emulated timer fails the kernel's check at boot, so that is turned off.
const KERNEL_OPTIONS: &str =
    "root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet mitigations=off no_timer_check";
/// `-snapshot` sends every write to a temporary overlay. The checks print to the second serial port.
/// The CPU lacks `cx16` for the same reason as in [`crate::kernels`].
const QEMU_OPTIONS: &str = "-accel tcg -cpu qemu64,-cx16 -smp 2 -m 1024 -nodefaults -display none \
    -snapshot -kernel guest/vmlinuz -initrd guest/initrd.img -device virtio-rng-pci \
    -drive file=guest/disk.img,format=raw,if=virtio -drive file=project.img,format=raw,if=virtio \
    -serial file:console.log -serial stdio";

/// What the checks are given.
pub struct Inputs<'a> {
    /// The folder that holds one package of each kind.
    pub packages: &'a Path,
    pub corpus: Option<&'a Path>,
    /// Only the checks whose names hold this are run, after the one that installs the package.
    pub filter: Option<&'a str>,
}

pub fn test(guest: &Path, inputs: &Inputs) -> Result<()> {
    let work = tempfile::tempdir()?;
    std::os::unix::fs::symlink(guest, work.path().join("guest"))?;
    lay_out(&work.path().join("project"), inputs)?;
    run(Command::new(shell::find("mke2fs").context("install e2fsprogs")?)
        .args("-q -t ext4 -d project project.img 512M".split(' '))
        .stdout(Stdio::null())
        .current_dir(&work))?;

    eprintln!("Booting the Debian guest");
    let mut qemu = qemu().current_dir(&work).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut passed = false;
    for line in BufReader::new(qemu.stdout.take().context("QEMU has no output")?).lines() {
        let line = line?;
        println!("{line}");
        passed |= line.starts_with("host result: ok.");
    }
    let status = qemu.wait()?;
    ensure!(
        passed && status.success(),
        "the checks in the guest failed (QEMU's {status}); its console:\n{}",
        String::from_utf8_lossy(&fs::read(work.path().join("console.log")).unwrap_or_default())
    );
    Ok(())
}

fn qemu() -> Command {
    let mut qemu = shell::privileged("unshare");
    qemu.args(["--net", "timeout", "--foreground", TIMEOUT_SECONDS, "qemu-system-x86_64"]);
    qemu.args(QEMU_OPTIONS.split_whitespace()).args(["-append", KERNEL_OPTIONS]);
    // Two devices on one hub form a cable with no way out: eth0 to eth2, and eth1 to eth3.
    for (device, hub) in [0, 1, 0, 1].into_iter().enumerate() {
        qemu.args(["-netdev", &format!("hubport,id=eth{device},hubid={hub}")]);
        qemu.args(["-device", &format!("virtio-net-pci,netdev=eth{device},romfile=")]);
    }
    qemu
}

/// Fills the folder that the guest sees as `/project`.
fn lay_out(project: &Path, inputs: &Inputs) -> Result<()> {
    fs::create_dir_all(project.join("dist"))?;
    run(Command::new("cp")
        .current_dir(shell::workspace())
        .args(["-r", "--parents", "docs", "tests/host"])
        .arg(project))?;
    run(Command::new("sh")
        .current_dir(inputs.packages)
        .args(["-c", r#"cp bot-filter-* SHA256SUMS "$0""#])
        .arg(project.join("dist")))?;
    fs::write(project.join("common-crawlers.json"), google_list(inputs.corpus)?)?;
    Ok(fs::write(project.join("filter"), inputs.filter.unwrap_or_default())?)
}

/// Google's real list from the corpus, or else the built-in list in Google's format.
fn google_list(corpus: Option<&Path>) -> Result<String> {
    if let Some(corpus) = corpus {
        let path = corpus.join("lists/google-common-crawlers.json");
        return fs::read_to_string(&path).with_context(|| path.display().to_string());
    }
    let built_in =
        fs::read_to_string(shell::workspace().join("bot-filter-policy/data/google-common.txt"))?;
    let entry = |prefix: &str| {
        let key = if prefix.contains(':') { "ipv6Prefix" } else { "ipv4Prefix" };
        format!(r#"{{"{key}":"{prefix}"}}"#)
    };
    let prefixes: Vec<_> =
        built_in.lines().filter(|line| !line.starts_with('#')).map(entry).collect();
    let prefixes = prefixes.join(",");
    Ok(format!(r#"{{"creationTime":"2026-09-04T14:46:55.000000","prefixes":[{prefixes}]}}"#))
}
