//! Runs the host's own programs, such as `systemctl` and `apt-get`.

use std::{
    env,
    fs::File,
    io::{ErrorKind, Read, Seek},
    os::unix::process::CommandExt,
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result, ensure};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// Runs the program to its end. `None` if it is not installed.
///
/// Neither Ctrl-C nor this process's death cuts the program short, which could leave dpkg half done:
/// it has a process group of its own, and writes to files in place of pipes.
pub fn output(program: &str, arguments: &[&str]) -> Result<Option<Output>> {
    let (stdout, stderr) = (file_in_memory()?, file_in_memory()?);
    // After a plain `su`, root's own folders are not in the path.
    let path = env::var("PATH").unwrap_or("/usr/bin:/bin".into()) + ":/usr/sbin:/sbin";
    let status = Command::new(program)
        .args(arguments)
        .envs([("PATH", &*path), ("LC_ALL", "C"), ("DEBIAN_FRONTEND", "noninteractive")])
        // Ubuntu's needrestart would otherwise restart other services after an install.
        .env("NEEDRESTART_SUSPEND", "1")
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .status();
    let status = match status {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        status => status.with_context(|| format!("cannot run {program}"))?,
    };
    Ok(Some(Output { status, stdout: contents(stdout)?, stderr: contents(stderr)? }))
}

/// Runs a program that must be there, and returns what it printed.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output = output(program, arguments)?.with_context(|| format!("there is no {program}"))?;
    printed(&output, &format!("`{program} {}` failed", arguments.join(" ")))
}

/// What a program printed. If it failed, the error is `failure` and then the program's own words.
pub fn printed(output: &Output, failure: &str) -> Result<String> {
    ensure!(
        output.status.success(),
        "{failure}:\n{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn file_in_memory() -> Result<File> {
    Ok(memfd_create("output", MFdFlags::MFD_CLOEXEC)?.into())
}

fn contents(mut file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
