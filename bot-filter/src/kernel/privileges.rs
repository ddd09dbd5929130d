//! The capabilities that filtering takes, and what to say when the kernel refuses.

use std::{io, path::Path};

use anyhow::{Result, ensure};
use caps::{CapSet, Capability, CapsHashSet};
use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags},
    unistd::{AccessFlags, faccessat},
};

const NEEDED: [Capability; 3] =
    [Capability::CAP_BPF, Capability::CAP_NET_ADMIN, Capability::CAP_PERFMON];

pub fn require() -> Result<()> {
    let held = caps::read(None, CapSet::Effective)?;
    let stands_in =
        |needed| needed != Capability::CAP_NET_ADMIN && held.contains(&Capability::CAP_SYS_ADMIN);
    let missing = NEEDED.into_iter().filter(|needed| !held.contains(needed) && !stands_in(*needed));
    let missing: Vec<String> = missing.map(|capability| capability.to_string()).collect();
    ensure!(
        missing.is_empty(),
        "filtering packets needs {}; run as root with sudo, or grant those capabilities",
        missing.join(", ")
    );
    Ok(())
}

/// Gives up every other capability, for good. Threads that already run would keep theirs.
pub fn shed(filters: bool, files: &[(&Path, AccessFlags)]) -> Result<()> {
    let held = caps::read(None, CapSet::Effective)?;
    let mut kept: CapsHashSet = NEEDED.into_iter().filter(|_| filters).collect();
    if !kept.is_subset(&held) {
        kept.insert(Capability::CAP_SYS_ADMIN);
    }
    // A reload can name a file in another user's folder, such as the web server's robots.txt.
    kept.insert(Capability::CAP_DAC_READ_SEARCH);
    // The wider capability stays only if one of today's files is out of reach without it.
    caps::drop(None, CapSet::Effective, Capability::CAP_DAC_OVERRIDE)?;
    let access = |(path, mode): &(&Path, AccessFlags)| {
        let mut attempts = path.ancestors().map(|path| {
            faccessat(AT_FDCWD, Path::new(".").join(path).as_path(), *mode, AtFlags::AT_EACCESS)
        });
        attempts.find(|attempt| *attempt != Err(Errno::ENOENT))
    };
    if files.iter().any(|file| access(file) == Some(Err(Errno::EACCES))) {
        kept.insert(Capability::CAP_DAC_OVERRIDE);
    }
    kept.retain(|capability| held.contains(capability));
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &kept)?;
    caps::set(None, CapSet::Permitted, &kept)?;
    Ok(nix::sys::prctl::set_no_new_privs()?)
}

/// Adds the fix to an error from creating a map or loading a program.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    let code = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    error.context(match code {
        Some(libc::EPERM | libc::ENOMEM) => {
            "the kernel gave no memory for BPF maps; raise the memlock limit (`ulimit -l \
             unlimited`) and the cgroup's MemoryMax, and in a container allow the bpf system call"
        }
        _ => "the kernel refused the filter; it needs Linux 6.1 or later, with BPF",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_little_memlock_names_its_fix() {
        let refusal = explain(io::Error::from_raw_os_error(libc::EPERM).into());
        assert!(refusal.to_string().contains("ulimit -l"));
    }
}
