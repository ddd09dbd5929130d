//! The folder in the BPF file system where links and maps outlive the daemon.

use std::{
    fs::{self, DirBuilder, File},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{fs::DirBuilderExt, net::UnixDatagram},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use aya::maps::MapInfo;
use bot_filter_common::PIN_LAYOUT;
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::{
    maps::{self, Maps},
    sys,
};
use crate::files;

const BPFFS: &str = "/sys/fs/bpf";

pub fn require_bpffs() -> Result<()> {
    ensure!(
        statfs(BPFFS).is_ok_and(|info| info.filesystem_type() == BPF_FS_MAGIC),
        "--persist needs a BPF file system; run `mount -t bpf bpf {BPFFS}`"
    );
    Ok(())
}

/// This network namespace's folder, since namespaces can share one file system.
fn folder() -> Result<PathBuf> {
    let namespace = sys::namespace_cookie(UnixDatagram::unbound()?.as_fd())?;
    Ok(Path::new(BPFFS).join(format!("bot-filter/v{PIN_LAYOUT}/net-{namespace}")))
}

pub struct Pins {
    folder: PathBuf,
    _lock: File,
}

impl Pins {
    pub fn create() -> Result<Self> {
        require_bpffs()?;
        let folder = folder()?;
        (DirBuilder::new().recursive(true).mode(0o700).create(&folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        Self::existing()?.context("the pins have just been removed")
    }

    /// Fails if a running daemon holds them.
    pub fn existing() -> Result<Option<Self>> {
        let folder = folder()?;
        let Ok(lock) = File::open(&folder) else {
            return Ok(None);
        };
        ensure!(
            lock.try_lock().is_ok(),
            "another bot-filter is already running with --persist; stop it first"
        );
        Ok(Some(Self { folder, _lock: lock }))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        // The file system forbids dots, and interface names forbid colons.
        self.folder.join(name.replace('.', ":"))
    }

    /// Replaces any older pin of that name.
    pub fn pin(&self, name: &str, object: BorrowedFd) -> Result<()> {
        let (staged, path) = (self.path("staged"), self.path(name));
        files::remove(&staged)?;
        (sys::pin(object, &staged).and_then(|()| fs::rename(&staged, &path)))
            .with_context(|| format!("cannot pin {}", path.display()))
    }

    /// The pinned maps, without those whose size is no longer `max_bans`.
    pub fn maps(&self, max_bans: u32) -> Result<Maps> {
        let mut found = Maps::default();
        for name in maps::pinned() {
            let sized = maps::BAN_HOSTS.contains(&name) || maps::BAN_RANGES.contains(&name);
            if let Ok(info) = MapInfo::from_pin(self.path(name))
                && (!sized || info.max_entries() == max_bans)
            {
                found.insert(name, sys::open_pin(&self.path(name))?.as_fd())?;
            }
        }
        Ok(found)
    }

    /// Every pinned link, by name.
    pub fn links(&self) -> Result<Vec<(String, OwnedFd)>> {
        let mut links = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().replace(':', ".");
            if name.starts_with("link-") {
                links.push((name, sys::open_pin(&entry.path())?));
            }
        }
        Ok(links)
    }

    pub fn remove(self) -> Result<()> {
        fs::remove_dir_all(&self.folder)
            .with_context(|| format!("cannot remove {}", self.folder.display()))?;
        for parent in self.folder.ancestors().skip(1).take(2) {
            // It stays if another namespace uses it.
            let _ = fs::remove_dir(parent);
        }
        Ok(())
    }
}
